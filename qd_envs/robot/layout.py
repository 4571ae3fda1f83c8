"""Where a maze's walls, start and target are."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.checks import real_numbers

MAX_WALLS = 10_000
MAX_COORDINATE = 1e6
MIN_LENGTH = 1e-6


@dataclass(frozen=True, init=False, eq=False)
class Layout:
    """A maze's geometry. The defaults are Kheperax's.

    Args:
        walls: ``(n, 4)`` segments, each ``x1, y1, x2, y2``. Four more always run round ``bounds``.
        start: The robot's ``x, y`` and heading, in radians anticlockwise from +x.
        target: The goal's ``x, y`` and radius. Only the energy objective works without one.
        bounds: The arena's lower left and upper right corners, ``x1, y1, x2, y2``.
        legs: ``(k, 4)`` lines, each across the entrance of a leg. Only the gauntlet's scores use them.
    """

    walls: np.ndarray
    start: tuple[float, ...]
    target: tuple[float, ...] | None
    bounds: tuple[float, ...]
    legs: np.ndarray

    def __init__(
        self,
        walls: ArrayLike,
        start: ArrayLike = (0.15, 0.15, math.pi / 2),
        target: ArrayLike | None = None,
        bounds: ArrayLike = (0.0, 0.0, 1.0, 1.0),
        legs: ArrayLike = (),
    ) -> None:
        vars(self).update(
            walls=_checked_lines("wall", walls),
            legs=_checked_lines("leg", legs),
            start=_numbers("start", start, "x, y, heading"),
            target=None if target is None else _numbers("target", target, "x, y, radius"),
            bounds=_numbers("bounds", bounds, "x1, y1, x2, y2"),
        )
        left, bottom, right, top = np.array(self.bounds, np.float32)
        if min(right - left, top - bottom) < MIN_LENGTH:
            raise ValueError(
                f"bounds must be x1, y1, x2, y2 with x1 < x2 and y1 < y2, but got {self.bounds}."
            )
        for name, point in [("start", self.start), ("target", self.target)]:
            if point and not (left <= point[0] <= right and bottom <= point[1] <= top):
                raise ValueError(f"The {name} {point[:2]} is outside the bounds {self.bounds}.")
        if self.target and self.target[2] <= 0:
            raise ValueError(f"The target's radius must be positive, but got {self.target[2]}.")
        # One wall may overhang the border, but one wholly beyond it means that the bounds were forgotten.
        xs, ys = self.walls[:, 0::2].T.astype(np.float32), self.walls[:, 1::2].T.astype(np.float32)
        beyond = (xs < left).all(0) | (xs > right).all(0) | (ys < bottom).all(0) | (ys > top).all(0)
        if beyond.any():
            wall = self.walls[beyond][0].tolist()
            raise ValueError(f"The wall {wall} is outside the bounds {self.bounds}. Give larger bounds.")

    @property
    def all_walls(self) -> np.ndarray:
        """The walls and the border, each once."""
        left, bottom, right, top = self.bounds
        corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
        border = np.hstack([corners, np.roll(corners, 1, axis=0)])
        return np.unique(np.vstack([self.walls, border]) + 0.0, axis=0)

    def quad(self) -> Layout:
        """Mirrors the maze in both axes, and starts the robot at the origin, where the four copies meet."""
        left, bottom, right, top = self.bounds
        if (left, bottom) != (0, 0):
            raise ValueError(f"A quad maze mirrors one whose bounds start at 0, 0, but got {self.bounds}.")
        mirrored = [self.walls * [x, y, x, y] for x in (1, -1) for y in (1, -1)]
        return replace(
            self, walls=np.vstack(mirrored), start=(0, 0, self.start[2]), bounds=(-right, -top, right, top)
        )


def _numbers(name: str, values: ArrayLike, meaning: str) -> tuple[float, ...]:
    numbers = real_numbers(name, values)
    if numbers.shape != (len(meaning.split()),) or not (abs(numbers) <= MAX_COORDINATE).all():
        raise ValueError(
            f"{name} must be {meaning}, finite and within ±{MAX_COORDINATE:g}, but got {numbers.tolist()}."
        )
    return tuple(numbers.tolist())


def check_line(kind: str, line: ArrayLike) -> None:
    """Refuses a wall or a leg that the float32 simulation cannot hold."""
    ends = _numbers(f"A {kind}", line, "x1, y1, x2, y2")
    if math.dist(*np.array(ends, np.float32).reshape(2, 2)) < MIN_LENGTH:
        raise ValueError(f"The {kind} {list(ends)} has no length.")


def _checked_lines(kind: str, lines: ArrayLike) -> np.ndarray:
    table = real_numbers(f"{kind}s", lines)
    if table.size == 0:
        table = table.reshape(0, 4)
    if table.ndim != 2 or table.shape[1] != 4:
        raise ValueError(f"Expected {kind}s with shape (n, 4), but got shape {table.shape}.")
    if len(table) > MAX_WALLS:
        raise ValueError(f"A maze has at most {MAX_WALLS:,} {kind}s, but got {len(table):,}.")
    for line in table:
        check_line(kind, line)
    table.flags.writeable = False
    return table
