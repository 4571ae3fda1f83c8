"""The paper's two metrics. They use the shortest drivable path, which a search never sees."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.gauntlet.layout import HALL_HEIGHT, LEGS, Course, leg_at
from qd_envs.gauntlet.routes import ANY_LEG, distance_fields, distance_to_go
from qd_envs.gauntlet.rules import GOAL_RADIUS
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.direction import DIRECTION_DIMS
from qd_envs.task import Evaluation

_CELL_STRIDES = np.cumprod((1, *DIRECTION_DIMS[:0:-1]))[::-1]


@inlined
def _share_covered(fields: np.ndarray, leg: int, start: tuple[float, float], x: float, y: float) -> float:
    left = max(distance_to_go(fields, leg, x, y), 0.01)  # The lattice can overshoot the goal's rim.
    return max(100 * (1 - left / distance_to_go(fields, leg, start[0], start[1])), 0.0)


@kernel
def _grade(
    fields: np.ndarray, start: tuple[float, float], goal: tuple[float, float], paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    legs, progress, quality = np.full(len(paths), -1), np.zeros(len(paths)), np.zeros(len(paths))
    for row, path in enumerate(paths):
        x, y = path[-2], path[-1]
        for at in range(len(path) - 2, -1, -2):
            if path[at + 1] < HALL_HEIGHT:
                break
            legs[row] = min(int(leg_at(path[at])), LEGS - 1)
        # The allowance covers the kernel's float32 test.
        solved = math.hypot(x - goal[0], y - goal[1]) < GOAL_RADIUS + 1e-4
        quality[row] = 100.0 if solved else _share_covered(fields, ANY_LEG, start, x, y)
        if legs[row] >= 0:
            progress[row] = 100.0 if solved else _share_covered(fields, legs[row], start, x, y)
    return legs, progress, quality


def grade(course: Course, features: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each path: the leg by which it last left the start hall or -1, its progress there, and its quality.

    Progress and quality are the percentage of the drivable distance to the goal that its end point has
    covered: by that leg, and by any leg.
    """
    paths = np.ascontiguousarray(features, np.float32)
    return _grade(distance_fields(course), course.start, course.goal, paths)


class Scoreboard:
    """Scores everything evaluated, in constant memory.

    Attributes:
        leg_progress: ``(4,)`` the best progress on each leg, from 0 to 100.
        leg_solutions: ``(4, solution_dim)`` the solutions that made it.
        direction_quality: The best quality in each cell of the direction grid, or NaN.
    """

    state_tag = "gauntlet scoreboard"

    def __init__(self, course: Course, solution_dim: int) -> None:
        self._course = course
        self.leg_progress = np.zeros(LEGS)
        self.leg_solutions = np.zeros((LEGS, solution_dim))
        self.direction_quality = np.full(DIRECTION_DIMS, np.nan)

    def add(self, evaluation: Evaluation, solutions: ArrayLike) -> None:
        """Takes in one batch."""
        legs, progress, quality = grade(self._course, evaluation.features)
        cells = (evaluation.measures["direction"] * DIRECTION_DIMS[0]).astype(int) @ _CELL_STRIDES
        np.fmax.at(self.direction_quality.reshape(-1), cells, quality)
        for row in np.flatnonzero(progress > self.leg_progress[legs]):
            if progress[row] > self.leg_progress[legs[row]]:
                self.leg_progress[legs[row]] = progress[row]
                self.leg_solutions[legs[row]] = np.asarray(solutions)[row]

    def scores(self) -> dict[str, float]:
        """``maze_progress`` out of 400, ``legs_solved``, and the direction grid's QD score and coverage."""
        return {
            "maze_progress": float(self.leg_progress.sum()),
            "legs_solved": int((self.leg_progress == 100).sum()),
            "direction_qd_score": float(np.nansum(self.direction_quality) / self.direction_quality.size),
            "direction_coverage": float(100 * np.isfinite(self.direction_quality).mean()),
        }

    def state_dict(self) -> dict[str, np.ndarray]:
        """The three arrays, for a checkpoint."""
        return {name: getattr(self, name) for name in ("leg_progress", "leg_solutions", "direction_quality")}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        for name, values in self.state_dict().items():
            values[:] = state[name]
