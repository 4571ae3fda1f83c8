"""Shortest drivable paths to the goal."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from qd_envs.gauntlet.course import Course
from qd_envs.gauntlet.rules import FEATURE_STRIDE, MAX_SPEED, RADIUS
from qd_envs.robot.compiling import inlined
from qd_envs.robot.geometry import cross

SPACING = 4.0
ANY_LEG = -1
# The zones that are not the mouth of a leg: on the start's side of every entrance, and all the rest.
START_HALL, BEYOND = -1, -2
# A leg's mouth is too deep to drive through between two features.
_MOUTH = FEATURE_STRIDE * MAX_SPEED + 6 * SPACING
# With their opposites, 32 directions, which keeps a straight run within 1.4% of its length. No step is as
# long as the robot is wide, so none between two free points crosses a wall.
_STEPS = [(dx, dy) for dx in range(4) for dy in range(-3, 4) if math.gcd(dx, dy) == 1 and (dx, dy) != (0, -1)]


class Routes(NamedTuple):
    """What is known of each point of a lattice over the course.

    Attributes:
        fields: ``(legs + 1, columns, rows)``: how far the robot must drive to the goal's rim. Field ``k`` has
            the other legs' entrances closed, and field ``ANY_LEG`` has none closed. Points that the robot
            cannot be at are infinitely far.
        zones: ``(columns, rows)``: the leg whose mouth the point is in, or ``START_HALL`` or ``BEYOND``.
    """

    fields: np.ndarray
    zones: np.ndarray


@lru_cache(maxsize=4)
def find_routes(course: Course) -> Routes:
    """Searches the lattice. Raises a ``ValueError`` if a leg does not lead from the start to the goal."""
    axes = [np.arange(0, size + SPACING, SPACING) for size in (course.width, course.height)]
    xs, ys = np.meshgrid(*axes, indexing="ij")
    free = course.clearance(xs, ys) >= RADIUS
    columns, rows = np.nonzero(free)
    numbers = np.full(np.add(free.shape, 3), -1, np.int32)  # The margin also catches negative indices.
    numbers[columns, rows] = np.arange(len(rows))
    dx, dy = np.transpose(_STEPS)
    neighbours = numbers[columns[:, None] + dx, rows[:, None] + dy]
    tails, steps = np.nonzero(neighbours >= 0)
    heads, lengths = neighbours[tails, steps], SPACING * np.hypot(dx, dy)[steps]

    x, y = xs[free], ys[free]
    to_goal = np.hypot(x - course.goal[0], y - course.goal[1])
    if to_goal.min(initial=np.inf) > course.goal_radius + SPACING:
        raise ValueError("The robot does not fit between the walls round the target.")
    start, goal = np.hypot(x - course.start[0], y - course.start[1]).argmin(), to_goal.argmin()
    enters = np.full(len(tails), ANY_LEG)
    for leg, line in enumerate(course.entrances):
        enters[_crossings(line, x, y, tails, heads)] = leg
    inside = enters == ANY_LEG

    def distances(passable: np.ndarray, sources: np.ndarray, limit: float = np.inf) -> np.ndarray:
        graph = csr_array((lengths[passable], (tails[passable], heads[passable])), shape=(len(x), len(x)))
        return dijkstra(graph, directed=False, indices=sources, min_only=True, limit=limit)

    fields = np.full((course.legs + 1, *free.shape), np.inf)
    for leg in (ANY_LEG, *range(course.legs)):
        fields[leg, free] = distances(inside | (enters == leg) | (leg == ANY_LEG), goal) - course.goal_radius
        if distance_to_go(fields, leg, *course.start) == np.inf:
            by = "" if leg == ANY_LEG else f" by leg {leg + 1}"
            raise ValueError(f"No way{by} from the start to the target is wide enough for the robot.")

    zones = np.zeros(free.shape, np.int8)
    if course.entrances:
        hall = np.isfinite(distances(inside, start))
        if hall[goal]:
            raise ValueError("There is a way from the start to the target that crosses no leg's line.")
        mouths = [np.r_[tails[enters == leg], heads[enters == leg]] for leg in range(course.legs)]
        depths = np.array([distances(inside, points, _MOUTH) for points in mouths])
        zones[free] = np.select(
            [hall, np.isinf(depths.min(axis=0))], [START_HALL, BEYOND], depths.argmin(axis=0)
        )
        zones = zones[tuple(distance_transform_edt(~free, return_distances=False, return_indices=True))]
    fields.flags.writeable = zones.flags.writeable = False
    return Routes(fields, zones)


def _crossings(
    line: tuple[float, ...], x: np.ndarray, y: np.ndarray, tails: np.ndarray, heads: np.ndarray
) -> np.ndarray:
    """The numbers of the steps, each from a tail to a head among the points, that cross a line."""
    ax, ay, bx, by = line
    right = cross(bx - ax, by - ay, x - ax, y - ay) < 0
    steps = np.flatnonzero(right[tails] != right[heads])
    (x, to_x), (y, to_y) = (axis[[tails[steps], heads[steps]]] for axis in (x, y))
    return steps[cross(to_x - x, to_y - y, ax - x, ay - y) * cross(to_x - x, to_y - y, bx - x, by - y) <= 0]


@inlined
def distance_to_go(fields: np.ndarray, leg: int, x: float, y: float) -> float:
    """The drivable distance from any point, by way of the lattice points around it."""
    best = np.inf
    column, row = int(x / SPACING), int(y / SPACING)
    for i in range(max(column, 0), min(column + 2, fields.shape[1])):
        for j in range(max(row, 0), min(row + 2, fields.shape[2])):
            best = min(best, fields[leg, i, j] + math.sqrt((i * SPACING - x) ** 2 + (j * SPACING - y) ** 2))
    return best
