"""Rays and discs against walls.

A wall runs from ``a`` to ``b``. These functions take its ends relative to the robot, as ``a - position``
and ``b - position``, so that the differences are shared between all of a robot's sensors.
"""

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, clip, maximum, mul_add, where


def wall_table(walls: np.ndarray) -> np.ndarray:
    """Turns ``(n, 4)`` walls into float32 rows of ``ax, ay, bx, by, edge_x, edge_y, 1 / length²``."""
    ends = np.asarray(walls, np.float32)
    edges = ends[:, 2:] - ends[:, :2]
    return np.column_stack([ends, edges, 1 / np.square(edges).sum(axis=1)])


@inlined
def dot(ax: Value, ay: Value, bx: Value, by: Value) -> Value:
    return mul_add(ax, bx, ay * by)


@inlined
def cross(ax: Value, ay: Value, bx: Value, by: Value) -> Value:
    """Positive when ``b`` is anticlockwise of ``a``."""
    return mul_add(ax, by, -(ay * bx))


@inlined
def rotate(x: Value, y: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    """Turns a vector anticlockwise by the angle with this cosine and sine."""
    return cross(x, y, sin, cos), dot(x, y, sin, cos)


@inlined
def nearest_point(
    ax: Value, ay: Value, edge_x: Value, edge_y: Value, inverse_length2: Value
) -> tuple[Value, Value]:
    """The point of a wall that is nearest to the robot, relative to the robot."""
    along = clip(dot(ax, ay, -edge_x * inverse_length2, -edge_y * inverse_length2), 0.0, 1.0)
    return mul_add(along, edge_x, ax), mul_add(along, edge_y, ay)


@inlined
def ray_scale(ax: Value, ay: Value, edge_x: Value, edge_y: Value) -> Value:
    """The part of ``cast_ray`` that is the same for every ray: one division for each wall."""
    return 1.0 / cross(ax, ay, edge_x, edge_y)


@inlined
def cast_ray(
    nearness: Value, ray_x: Value, ray_y: Value, ax: Value, ay: Value, bx: Value, by: Value, scale: Value
) -> Value:
    """Casts a unit ray at one more wall. ``nearness`` is 1 / the distance to the nearest hit so far, or 0.

    Walls that share an end compute its side alike, so no ray slips through a corner.
    """
    side_a, side_b = cross(ray_x, ray_y, ax, ay), cross(ray_x, ray_y, bx, by)
    # A hit behind the robot is negative, and so never the maximum.
    return where((side_a > 0.0) ^ (side_b > 0.0), maximum((side_b - side_a) * scale, nearness), nearness)
