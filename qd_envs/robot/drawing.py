"""Pictures of a robot among walls: frames with Pillow, which is quick, and charts with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.canvas import BODY, HIGHLIGHT, INK, TRAIL, Canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection

TARGET = "#4cbb6c"
MAX_FRAMES = 125


@dataclass(frozen=True, eq=False)
class Scene:
    """What stays still while a robot drives.

    Attributes:
        walls: ``(n, 4)`` segments, the border among them.
        bounds: ``x1, y1, x2, y2``.
        start: ``x, y``.
        target: ``x, y, radius``, if there is one to show.
        radius: The robot's.
    """

    walls: np.ndarray
    bounds: Sequence[float]
    start: Sequence[float]
    target: Sequence[float] | None
    radius: float

    @property
    def legend(self) -> str:
        """What a :meth:`frame` shows."""
        robot = "A robot (blue) drives from the black dot, and the line is its path. Black lines are walls"
        return robot + (", and green is its goal." if self.target else ".")

    @cached_property
    def _background(self) -> Canvas:
        canvas = Canvas(self.bounds)
        if self.target:
            canvas.disc(self.target[:2], self.target[2], TARGET)
        for wall in self.walls:
            canvas.line(wall, INK, 2.5)
        return canvas

    def frame(self, path: np.ndarray, heading: ArrayLike | None = None, rays: ArrayLike = ()) -> np.ndarray:
        """Draws the robot at the end of an ``(n, 2)`` path, as a ``(height, width, 3)`` uint8 picture.

        ``heading`` is its cosine and sine, and ``rays`` is ``(k, 2)``: where its sensors end, relative to it.
        """
        canvas, position = self._background.copy(), path[-1]
        canvas.line(np.vstack([self.start, path]), TRAIL, 5)
        canvas.disc(self.start, self.radius / 2, INK)
        for ray in np.reshape(rays, (-1, 2)):
            canvas.line([position, position + ray], HIGHLIGHT, 1)
        canvas.disc(position, self.radius, BODY)
        if heading is not None:
            canvas.line([position, position + self.radius * np.asarray(heading)], "white", 1.5)
        return canvas.picture()

    def draw(self, ax: Axes) -> None:
        """Draws the walls, start and target above whatever else is on the axes."""
        from matplotlib.collections import LineCollection
        from matplotlib.patches import Circle

        ax.add_collection(
            LineCollection(list(self.walls.reshape(-1, 2, 2)), colors=INK, linewidths=2, zorder=3)
        )
        ax.plot(*self.start, "o", color="white", markeredgecolor=INK, zorder=4)
        if self.target:
            x, y, radius = self.target
            ax.add_patch(Circle((x, y), radius, fill=False, color=HIGHLIGHT, linewidth=2, zorder=4))
        ax.set(xlim=self.bounds[0::2], ylim=self.bounds[1::2], aspect="equal")

    def draw_paths(self, ax: Axes, paths: np.ndarray, values: np.ndarray) -> LineCollection:
        """Draws ``(n, steps, 2)`` paths among the walls, coloured by ``values``, for a colour bar."""
        from matplotlib.collections import LineCollection

        lines = LineCollection(list(paths), array=values, linewidths=1.2, alpha=0.8)
        ax.add_collection(lines)
        ax.scatter(paths[:, -1, 0], paths[:, -1, 1], c=values, s=18, edgecolors=INK, linewidths=0.5, zorder=4)
        self.draw(ax)
        return lines


def frame_steps(steps: int) -> np.ndarray:
    """The steps of an episode, from 0 to ``steps``, that an animation shows: at most 125, evenly spaced."""
    return np.linspace(0, steps, min(steps + 1, MAX_FRAMES)).round().astype(int)


def spread_out(points: np.ndarray, count: int) -> list[int]:
    """Picks up to ``count`` rows of ``points``, each as far as possible from those before it."""
    chosen: list[int] = []
    gaps = np.full(len(points), np.inf)
    while len(chosen) < count and gaps.any():
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
