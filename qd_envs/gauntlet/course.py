"""Where a gauntlet's walls, legs, start and goal are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from qd_envs.gauntlet.rules import RADIUS
from qd_envs.robot.geometry import nearest_point, wall_table
from qd_envs.robot.layout import Layout

MAX_SIDE = 2_000
MAX_WALLS = 500
MAX_LEGS = 10
# The gauntlet's robot is this many times as large as the maze's.
_MAZE_SCALE = RADIUS / 0.015

Lines = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Course:
    """An arena with a corner at 0, 0. It holds only tuples, so that equal courses share cached tables.

    Attributes:
        wall_ends: ``x1, y1, x2, y2`` of each wall, with the border.
        entrances: The same of a line across the way into each leg. With none, the whole course is one leg.
        heading: The robot's at the start, in radians anticlockwise from +x.
    """

    width: float
    height: float
    wall_ends: Lines
    entrances: Lines
    start: tuple[float, float]
    heading: float
    goal: tuple[float, float]
    goal_radius: float

    @property
    def legs(self) -> int:
        return max(len(self.entrances), 1)

    @cached_property
    def walls(self) -> np.ndarray:
        """``wall_ends`` as ``(n, 4)``."""
        table = np.array(self.wall_ends, float)
        table.flags.writeable = False
        return table

    def wall_distances(self, x: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
        """How far the points are from each wall in turn."""
        x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
        for ax, ay, _, _, *edge in wall_table(self.walls):
            yield np.hypot(*nearest_point(ax - x, ay - y, *edge))

    def clearance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How far each point is from the nearest wall."""
        return reduce(np.minimum, self.wall_distances(x, y))


def course_of(layout: Layout) -> Course:
    """Moves a layout's corner to 0, 0. One too small for the robot is in the maze's units, and is scaled."""
    if layout.target is None:
        raise ValueError("A gauntlet needs a target: its x, y and radius.")
    corner, size = np.array(layout.bounds[:2]), np.subtract(layout.bounds[2:], layout.bounds[:2])
    scale = _MAZE_SCALE if size.max() <= 2 * RADIUS else 1.0
    width, height = (size * scale).tolist()
    if max(width, height) > MAX_SIDE:
        raise ValueError(
            f"A gauntlet is at most {MAX_SIDE:,} across, for a robot of radius {RADIUS:g} "
            f"({MAX_SIDE / _MAZE_SCALE:g} in the maze's units), but the bounds are {layout.bounds}."
        )
    for kind, lines, most in [("walls", layout.walls, MAX_WALLS), ("legs", layout.legs, MAX_LEGS)]:
        if len(lines) > most:
            raise ValueError(f"A gauntlet has at most {most} {kind}, but got {len(lines):,}.")

    def moved(rows: np.ndarray) -> Lines:
        return tuple(map(tuple, ((rows - np.resize(corner, rows.shape[1])) * scale).tolist()))

    (x, y), (goal_x, goal_y) = moved(np.array([layout.start[:2], layout.target[:2]]))
    course = Course(
        width=width,
        height=height,
        wall_ends=moved(layout.all_walls),
        entrances=moved(layout.legs),
        start=(x, y),
        heading=layout.start[2],
        goal=(goal_x, goal_y),
        goal_radius=layout.target[2] * scale,
    )
    if course.clearance(np.array(x), np.array(y)) < RADIUS:
        raise ValueError(
            f"The start {layout.start[:2]} is within the robot's radius, {RADIUS / scale:g}, of a wall."
        )
    if np.hypot(x - goal_x, y - goal_y) <= course.goal_radius:
        raise ValueError(f"The start {layout.start[:2]} is inside the target {layout.target}.")
    return course
