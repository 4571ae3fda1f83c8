"""The paper's two metrics. They use the shortest drivable path, which a search never sees."""

import math

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.gauntlet.course import Course
from qd_envs.gauntlet.routes import ANY_LEG, BEYOND, SPACING, START_HALL, Routes, distance_to_go, find_routes
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.direction import DIRECTION_DIMS
from qd_envs.task import Evaluation

_CELL_STRIDES = np.cumprod((1, *DIRECTION_DIMS[:0:-1]))[::-1]


@inlined
def _share_covered(fields: np.ndarray, leg: int, start: tuple[float, float], x: float, y: float) -> float:
    left = max(distance_to_go(fields, leg, x, y), 0.01)  # The lattice can overshoot the goal's rim.
    return max(100 * (1 - left / distance_to_go(fields, leg, start[0], start[1])), 0.0)


@inlined
def _leg_taken(zones: np.ndarray, path: np.ndarray) -> int:
    """Looks back along a path until it was in the start's hall, or went through it from mouth to mouth."""
    leg, later = -1, BEYOND
    for at in range(len(path) - 2, -1, -2):
        column = min(max(int(path[at] / SPACING), 0), zones.shape[0] - 1)
        zone = zones[column, min(max(int(path[at + 1] / SPACING), 0), zones.shape[1] - 1)]
        if zone == START_HALL or (zone != later and min(zone, later) >= 0):
            break
        leg, later = leg if zone == BEYOND else zone, zone
    return leg


@kernel
def _grade(
    routes: Routes, start: tuple[float, float], goal: tuple[float, float, float], paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fields = routes.fields
    legs, progress, quality = np.empty(len(paths), np.int64), np.zeros(len(paths)), np.zeros(len(paths))
    for row, path in enumerate(paths):
        x, y, legs[row] = path[-2], path[-1], _leg_taken(routes.zones, path)
        # The allowance covers the kernel's float32 test.
        solved = math.hypot(x - goal[0], y - goal[1]) < goal[2] + 1e-4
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
    return _grade(find_routes(course), course.start, (*course.goal, course.goal_radius), paths)


class Scoreboard:
    """Scores everything evaluated, in constant memory.

    Attributes:
        leg_progress: ``(legs,)`` the best progress on each leg, from 0 to 100.
        leg_solutions: ``(legs, solution_dim)`` the solutions that made it.
        direction_quality: The best quality in each cell of the direction grid, or NaN.
    """

    state_tag = "gauntlet scoreboard"

    def __init__(self, course: Course, solution_dim: int) -> None:
        self._course = course
        self.leg_progress = np.zeros(course.legs)
        self.leg_solutions = np.zeros((course.legs, solution_dim))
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
        """``maze_progress`` (100 a leg), ``legs_solved``, and the direction grid's QD score and coverage."""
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
