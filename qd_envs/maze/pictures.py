"""Pictures of the maze's elites."""

from pathlib import Path

import numpy as np

from qd_envs.robot.drawing import Scene, spread_out
from qd_envs.task import Evaluation

PATHS_SHOWN = 40


def save_paths(path: Path, scene: Scene, elites: Evaluation) -> None:
    """Draws the paths of elites that end far apart."""
    from matplotlib.figure import Figure  # Slow to import, and evaluating does not need it.

    shown = spread_out(elites.measures["endpoint"], PATHS_SHOWN)
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    ax = figure.subplots()
    lines = scene.draw_paths(ax, elites.features[shown].reshape(len(shown), -1, 2), elites.objective[shown])
    figure.colorbar(lines, label="objective")
    ax.set(title=f"Paths of {len(shown)} of {len(elites.objective):,} elites", xlabel="x", ylabel="y")
    figure.savefig(path, dpi=110)


def best_to_film(scene: Scene, ends: np.ndarray) -> int:
    """One that ends at the target, or else the farthest. Nearness would often pick a robot in a dead end."""
    if scene.target and (gaps := np.linalg.norm(ends - scene.target[:2], axis=1)).min() < 2 * scene.target[2]:
        return int(gaps.argmin())
    return int(np.linalg.norm(ends - scene.start, axis=1).argmax())
