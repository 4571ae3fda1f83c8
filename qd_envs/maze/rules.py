"""The maze's rules, as elementwise functions that the Numba kernels and the JAX path share."""

from typing import NamedTuple

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, clip, maximum, mul_add, sqrt, where
from qd_envs.robot.geometry import cross, dot

OBJECTIVES = ("energy", "target", "final_distance")
ENERGY, TARGET, FINAL_DISTANCE = range(3)
# What a unit of distance from the target costs under the final-distance objective, in steps.
DISTANCE_COST = 100.0


class World(NamedTuple):
    """A maze's constants, in the form that kernels take."""

    walls: np.ndarray  # As `wall_table` gives them.
    lasers: np.ndarray  # Rows of cosine, sine, range, and the reading when nothing is in range.
    quantiles: np.ndarray  # Of the unit normal. Empty without noise.
    start_x: float
    start_y: float
    start_cos: float
    start_sin: float
    target_x: float
    target_y: float
    target_radius: float
    radius: float
    max_speed: float
    sensor_noise: float
    wheel_noise: float
    objective: int
    steps: int
    action_repeat: int


@inlined
def wheel_speed(action: Value, noise: Value, max_speed: float) -> Value:
    return clip(mul_add(clip(action, -1.0, 1.0), max_speed, noise), -max_speed, max_speed)


@inlined
def laser_reading(nearness: Value, noise: Value, reach: Value, out_of_range: Value) -> Value:
    """Noise can push a wall out of a laser's range, but cannot bring one into it."""
    distance = 1.0 / nearness
    reading = maximum(distance + noise, 0.0)
    return where(maximum(distance, reading) <= reach, reading, out_of_range)


@inlined
def touches(point_x: Value, point_y: Value, radius: float) -> Value:
    """Whether the robot covers this point, which is relative to its centre."""
    return dot(point_x, point_y, point_x, point_y) <= radius * radius


@inlined
def bumper_sides(point_x: Value, point_y: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    """Whether a touch at this point is in the quarter clockwise of the heading, or anticlockwise of it."""
    ahead, side = dot(cos, sin, point_x, point_y) > 0.0, cross(cos, sin, point_x, point_y)
    return ahead & (side <= 0.0), ahead & (side >= 0.0)


@inlined
def tick_reward(world: World, x: Value, y: Value, left: Value, right: Value) -> tuple[Value, Value]:
    """The reward for a move to ``x, y`` at these wheel speeds, and whether it reached the target."""
    dx, dy = x - world.target_x, y - world.target_y
    distance2 = dot(dx, dy, dx, dy)
    reached = distance2 < world.target_radius * world.target_radius
    if world.objective == ENERGY:
        return -dot(left, right, left, right), reached
    if world.objective == TARGET:
        return -sqrt(distance2), reached
    return where(reached, 0.0, -DISTANCE_COST * sqrt(distance2)), reached


@inlined
def step_reward(world: World, tick_rewards: Value, is_last: Value) -> Value:
    """The reward for one action, from the sum over the ticks that repeated it."""
    if world.objective == FINAL_DISTANCE:
        return where(is_last, tick_rewards, 0.0) - 1.0
    return tick_rewards
