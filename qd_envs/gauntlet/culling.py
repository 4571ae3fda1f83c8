"""Which walls a robot could see or touch in the next few ticks, from each small square of the arena.

A wall is left out only if that is certain to change no reading, so the simulation stays exact.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from qd_envs.gauntlet.course import Course
from qd_envs.gauntlet.rules import MAX_SPEED, RADIUS, SENSOR_RANGE
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.geometry import cross

# A tick takes a robot no further than the next square.
SQUARE = MAX_SPEED + 0.125
# How many ticks a list of walls stays good for.
LIST_TICKS = 4
_HALF_DIAGONAL = SQUARE / math.sqrt(2) + 0.01
_FAR_WALL = (-1e4, -1e4, -1e4, -2e4)


class WallLists(NamedTuple):
    """Squares that need the same walls share a list."""

    of_square: np.ndarray  # (columns, rows): the number of each square's list.
    walls: np.ndarray  # (lists, 4 * longest): ends of walls, those within touch first, padded with far ones.
    counts: np.ndarray  # (lists, 2): how many are within touch, and how many there are in all.


@inlined
def _narrow(low: float, high: float, at_start: float, at_end: float) -> tuple[float, float]:
    """The part of ``low`` to ``high`` where a linear function, given at 0 and at 1, is not negative."""
    if at_start < 0 and at_end < 0:
        return 1.0, 0.0
    if at_start < 0:
        return max(low, at_start / (at_start - at_end)), high
    if at_end < 0:
        return low, min(high, at_start / (at_start - at_end))
    return low, high


@inlined
def _shadow(walls: np.ndarray, wall: int, screen: int, x: float, y: float) -> tuple[float, float]:
    """The stretch of ``wall``, from 0 to 1, that ``screen`` hides from all of the square around ``x, y``."""
    ax, ay, bx, by = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3]
    px, py, qx, qy = walls[screen, 0], walls[screen, 1], walls[screen, 2], walls[screen, 3]
    if cross(qx - px, qy - py, x - px, y - py) < 0:
        px, py, qx, qy = qx, qy, px, py
    ex, ey = qx - px, qy - py
    low, high = _narrow(0.0, 1.0, cross(ax - px, ay - py, ex, ey), cross(bx - px, by - py, ex, ey))
    for corner in range(4):
        cx, cy = x + (corner % 2 - 0.5) * SQUARE, y + (corner // 2 - 0.5) * SQUARE
        if low >= high or cross(ex, ey, cx - px, cy - py) <= 0:
            return 1.0, 0.0
        ux, uy, vx, vy = ax - cx, ay - cy, bx - cx, by - cy
        low, high = _narrow(low, high, cross(px - cx, py - cy, ux, uy), cross(px - cx, py - cy, vx, vy))
        low, high = _narrow(low, high, cross(ux, uy, qx - cx, qy - cy), cross(vx, vy, qx - cx, qy - cy))
    return low, high


@kernel
def _drop_hidden(walls: np.ndarray, xs: np.ndarray, ys: np.ndarray, seen: np.ndarray) -> None:
    """Clears ``seen[square, wall]`` where shadows cover all of the wall that is in range."""
    reach = SENSOR_RANGE + _HALF_DIAGONAL
    nearby, shadows = np.empty(len(walls), np.int64), np.empty((len(walls), 2))
    for square in range(len(xs)):
        x, y, count = xs[square], ys[square], 0
        for wall in range(len(walls)):
            nearby[count] = wall
            count += seen[square, wall]
        for wall in nearby[:count]:
            ax, ay = walls[wall, 0] - x, walls[wall, 1] - y
            ex, ey = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
            length2 = ex * ex + ey * ey
            middle = -(ax * ex + ay * ey) / length2
            half = math.sqrt(max(reach**2 * length2 - cross(ax, ay, ex, ey) ** 2, 0.0)) / length2
            for index in range(count):
                screen = nearby[index]
                low, high = (1.0, 0.0) if screen == wall else _shadow(walls, wall, screen, x, y)
                shadows[index, 0], shadows[index, 1] = low, high
            covered, before = max(middle - half, 0.0), -1.0
            while covered > before:
                before = covered
                for index in range(count):
                    if shadows[index, 0] <= covered:
                        covered = max(covered, shadows[index, 1])
            seen[square, wall] = covered < min(middle + half, 1.0)


@lru_cache(maxsize=4)
def wall_lists(course: Course) -> WallLists:
    """Works out the lists for a course."""
    centres = [(np.arange(math.ceil(size / SQUARE)) + 0.5) * SQUARE for size in (course.width, course.height)]
    xs, ys = np.meshgrid(*centres, indexing="ij")
    distances = np.stack(list(course.wall_distances(xs, ys)), axis=2)
    # The squares that a robot's centre can be in. No two of them are neighbours across a wall.
    free = distances.min(axis=2, keepdims=True) >= RADIUS - _HALF_DIAGONAL
    seen = free & (distances <= SENSOR_RANGE + _HALF_DIAGONAL)
    _drop_hidden(course.walls, xs.ravel(), ys.ravel(), seen.reshape(xs.size, -1))
    touched = free & (distances <= RADIUS + MAX_SPEED + _HALF_DIAGONAL)

    needs = np.concatenate([touched, seen], axis=2)
    needs = binary_dilation(
        needs, np.ones((3, 3, 1), bool), LIST_TICKS - 1, np.broadcast_to(free, needs.shape)
    )
    needs = needs.reshape(xs.size, -1)
    keys = np.packbits(needs, axis=1)
    _, first, of_square = np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True, return_inverse=True)
    touched, seen = np.split(needs[first], 2, axis=1)
    counts = np.column_stack([touched.sum(axis=1), (touched | seen).sum(axis=1)])
    order = np.lexsort([~seen, ~touched])[:, : counts.max()]
    padding = np.arange(counts.max()) >= counts[:, 1:]
    walls = np.where(padding[..., None], _FAR_WALL, course.walls[order]).astype(np.float32)
    return WallLists(of_square.reshape(xs.shape).astype(np.int32), walls.reshape(len(first), -1), counts)
