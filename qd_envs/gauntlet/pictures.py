"""Pictures of the gauntlet's solutions. The ``plot_`` functions draw on matplotlib axes."""

from pathlib import Path
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from qd_envs.gauntlet.scoreboard import Scoreboard
from qd_envs.robot.drawing import Scene
from qd_envs.task import Evaluation

_QUALITY = "quality (% of the drivable path)"
_COMPASS = "NESW"


class Gauntlet(Protocol):
    """What the plots use of a ``GauntletTask``."""

    scene: Scene

    def evaluate(self, solutions: ArrayLike) -> Evaluation: ...

    def quality(self, evaluation: Evaluation) -> np.ndarray: ...

    def paths(self, solutions: ArrayLike) -> list[np.ndarray]: ...


def plot_endpoints(ax: Axes, task: Gauntlet, solutions: ArrayLike) -> None:
    """Where each robot ends, over the maze."""
    result = task.evaluate(solutions)
    x, y = result.features[:, -2:].T
    dots = ax.scatter(x, y, c=task.quality(result), s=10, vmin=0, vmax=100)
    task.scene.draw(ax)
    ax.figure.colorbar(dots, ax=ax, label=_QUALITY, shrink=0.85)
    ax.set(title=f"End points of {len(result.objective):,} solutions", xticks=[], yticks=[])


def plot_best_paths(ax: Axes, task: Gauntlet, board: Scoreboard) -> None:
    """The path that got furthest on each leg."""
    for leg, path in enumerate(task.paths(board.leg_solutions)):
        if progress := board.leg_progress[leg]:
            # Rounded down, so that 100 means solved.
            ax.plot(*path.T, f"C{leg}-o", markevery=[-1], label=f"leg {leg + 1}: {int(progress)}")
    task.scene.draw(ax)
    if board.leg_progress.any():
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False, columnspacing=1)
    total, most = board.leg_progress.sum(), 100 * len(board.leg_progress)
    ax.set(title=f"Best path on each leg: {total:.0f} of {most}", xticks=[], yticks=[])


def plot_direction_grid(ax: Axes, quality: np.ndarray) -> None:
    """Lays a ``(4, 4, 4, 4, 4)`` grid flat: two fifths pick the row, and the other three the column."""
    image = ax.imshow(quality.reshape(16, 64), vmin=0, vmax=100)
    pairs = [first + second for first in _COMPASS for second in _COMPASS]
    ax.set_yticks(range(16), pairs, fontsize=8)
    ax.set_xticks(np.arange(16) * 4 + 1.5, pairs, fontsize=8)
    ax.tick_params(length=0)
    for edge in range(4, 64, 4):
        ax.axvline(edge - 0.5, color="white", linewidth=2 if edge % 16 == 0 else 0.6)
    for edge in range(4, 16, 4):
        ax.axhline(edge - 0.5, color="white", linewidth=2)
    ax.set_ylabel("1st and 2nd fifths")
    ax.set_xlabel("3rd and 4th fifths. Within each, the last runs N, E, S, W")
    ax.set_title(f"Direction grid: QD score {np.nansum(quality) / quality.size:.1f}")
    ax.figure.colorbar(image, ax=ax, label=_QUALITY, shrink=0.85, pad=0.02)


def save_plots(task: Gauntlet, folder: Path, solutions: np.ndarray, board: Scoreboard) -> None:
    """Writes each of the three plots."""
    for name, size, plot in [
        ("endpoints", (6.4, 5), lambda ax: plot_endpoints(ax, task, solutions)),
        ("legs", (5.6, 5.7), lambda ax: plot_best_paths(ax, task, board)),
        ("directions", (11, 3.4), lambda ax: plot_direction_grid(ax, board.direction_quality)),
    ]:
        figure = Figure(figsize=size, layout="constrained")
        plot(figure.subplots())
        figure.savefig(folder / f"{name}.png", dpi=100)
