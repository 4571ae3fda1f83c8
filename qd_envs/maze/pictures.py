"""Pictures of the maze's solutions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.canvas import save_gif
from qd_envs.maze.stepping import MazeSimulator
from qd_envs.robot.drawing import film, spread_out
from qd_envs.task import as_batch_of_one

if TYPE_CHECKING:
    from qd_envs.maze.task import MazeTask

PATHS_SHOWN = 40


def _paths(task: "MazeTask", solutions: ArrayLike) -> np.ndarray:
    return task.evaluate(solutions).features.reshape(-1, task.world.steps, 2)


def render_path(task: "MazeTask", solution: ArrayLike) -> np.ndarray:
    return task.scene.frame(_paths(task, as_batch_of_one(solution, task.solution_dim))[0])


def animate_rollout(task: "MazeTask", solution: ArrayLike) -> np.ndarray:
    solutions = as_batch_of_one(solution, task.solution_dim)
    path = _paths(task, solutions)[0]
    # The film stops where the robot does, at the target or against a wall.
    moves = np.flatnonzero(np.diff(path, axis=0).any(axis=1))
    last = moves[-1] + 2 if len(moves) else 1
    simulator = MazeSimulator(task, 1)
    simulator.reset(np.ones(1, bool), np.random.default_rng(0), {"noise_keys": task.noise_keys(solutions)})
    return film(simulator, task.policy(solutions), last)


def save_pictures(task: "MazeTask", folder: str | os.PathLike[str], elites: Mapping[str, np.ndarray]) -> None:
    from matplotlib.figure import Figure  # Slow to import, and evaluating does not need it.

    solutions = elites["solution"]
    if not len(solutions):
        return
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    result = task.evaluate(solutions)
    ends, scene = result.measures["endpoint"], task.scene

    shown = spread_out(ends, PATHS_SHOWN)
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    ax = figure.subplots()
    lines = scene.draw_paths(ax, result.features[shown].reshape(len(shown), -1, 2), result.objective[shown])
    figure.colorbar(lines, label="objective")
    ax.set(title=f"Paths of {len(shown)} of {len(solutions):,} elites", xlabel="x", ylabel="y")
    figure.savefig(folder / "paths.png", dpi=110)

    # Nearness to the target would often pick a robot in a dead end.
    filmed = np.linalg.norm(ends - scene.start, axis=1).argmax()
    if scene.target and (gaps := np.linalg.norm(ends - scene.target[:2], axis=1)).min() < 2 * scene.target[2]:
        filmed = gaps.argmin()
    save_gif(folder / "rollout.gif", animate_rollout(task, solutions[filmed]))
