"""Shortest drivable paths to the goal."""

import math
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from qd_envs.gauntlet.layout import HALL_HEIGHT, LEGS, Course, leg_at
from qd_envs.gauntlet.rules import GOAL_RADIUS, RADIUS
from qd_envs.robot.compiling import inlined

SPACING = 4.0
ANY_LEG = LEGS
# With their opposites, 32 directions, which keeps a straight run within 1.4% of its length. No step is as
# long as the robot is wide, so none between two free points crosses a wall.
_STEPS = [(dx, dy) for dx in range(4) for dy in range(-3, 4) if math.gcd(dx, dy) == 1 and (dx, dy) != (0, -1)]


@lru_cache(maxsize=4)
def distance_fields(course: Course) -> np.ndarray:
    """``(LEGS + 1, columns, rows)``: how far the robot must drive from each lattice point to the goal's rim.

    Field ``k`` has the other legs' entrances closed, and field ``ANY_LEG`` has none closed. Points that the
    robot cannot be at are infinitely far.
    """
    axes = [np.arange(0, size + SPACING, SPACING) for size in (course.width, course.height)]
    xs, ys = np.meshgrid(*axes, indexing="ij")
    free = course.wall_distances(xs, ys).min(axis=2) >= RADIUS
    columns, rows = np.nonzero(free)
    numbers = np.full(np.add(free.shape, 3), -1, np.int32)  # The margin also catches negative indices.
    numbers[columns, rows] = np.arange(len(rows))
    dx, dy = np.transpose(_STEPS)
    neighbours = numbers[columns[:, None] + dx, rows[:, None] + dy]
    tails, steps = np.nonzero(neighbours >= 0)
    heads, lengths = neighbours[tails, steps], SPACING * np.hypot(dx, dy)[steps]

    x, y = xs[free], ys[free]
    enters = (y[tails] < HALL_HEIGHT) != (y[heads] < HALL_HEIGHT)
    legs = leg_at(x[tails])
    goal = np.hypot(x - course.goal[0], y - course.goal[1]).argmin()
    fields = np.full((LEGS + 1, *free.shape), np.inf)
    for leg, field in enumerate(fields):
        passable = ~enters | (legs == leg) | (leg == ANY_LEG)
        graph = csr_array((lengths[passable], (tails[passable], heads[passable])), shape=(len(x), len(x)))
        field[free] = dijkstra(graph, directed=False, indices=goal)
    fields -= GOAL_RADIUS
    fields.flags.writeable = False
    return fields


@inlined
def distance_to_go(fields: np.ndarray, leg: int, x: float, y: float) -> float:
    """The drivable distance from any point, by way of the lattice points around it."""
    best = np.inf
    column, row = int(x / SPACING), int(y / SPACING)
    for i in range(max(column, 0), min(column + 2, fields.shape[1])):
        for j in range(max(row, 0), min(row + 2, fields.shape[2])):
            best = min(best, fields[leg, i, j] + math.sqrt((i * SPACING - x) ** 2 + (j * SPACING - y) ** 2))
    return best
