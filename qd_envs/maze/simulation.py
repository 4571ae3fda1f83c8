"""One step of a block of robots, for kernels and JAX. ``state`` has the pose, then the rows named below."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qd_envs.maze.rules import (
    World,
    bumper_sides,
    laser_reading,
    step_reward,
    tick_reward,
    touches,
    wheel_speed,
)
from qd_envs.robot.compiling import inlined, replaced_in_jax
from qd_envs.robot.elementwise import Value, where
from qd_envs.robot.geometry import cast_ray, nearest_point, ray_scale, rotate
from qd_envs.robot.kinematics import COS, SIN, X, Y, differential_drive
from qd_envs.robot.lanes import any_lane, greatest, load, store
from qd_envs.robot.noise import draw_normals, normal_rows
from qd_envs.robot.policies import Network, run_policies

TICK = SIN + 1
# What the robot touches, as 1 or -1: any wall, and the two bumpers. Kheperax reports the bumpers one tick
# late, so each has a second row with its value before the last move.
STUCK, BUMPER_CW, BUMPER_CCW, WAS_STUCK, WAS_BUMPER_CW, WAS_BUMPER_CCW = range(5, 11)
# The rewards of the latest action's ticks.
TICK_REWARDS = 11
# Then each laser's ray x, ray y and nearness, and last the noise: on each wheel, and on each laser.
RAYS = 12


@inlined
def _noise_row(world: World) -> int:
    return RAYS + 3 * len(world.lasers)


@inlined
def state_rows(world: World) -> int:
    return _noise_row(world) + normal_rows(2 + len(world.lasers))


@inlined
def restart(world: World, state: np.ndarray, lane: int) -> None:
    state[X, lane], state[Y, lane] = world.start_x, world.start_y
    state[COS, lane], state[SIN, lane] = world.start_cos, world.start_sin
    state[TICK, lane] = 0.0
    state[WAS_STUCK, lane] = state[WAS_BUMPER_CW, lane] = state[WAS_BUMPER_CCW, lane] = -1.0


@inlined
def sense(world: World, state: np.ndarray, keys: np.ndarray) -> None:
    """Finds what the lasers hit and the robots touch, and draws this tick's noise."""
    walls, lasers = world.walls, world.lasers
    x, y, cos, sin = load(state, X), load(state, Y), load(state, COS), load(state, SIN)
    # Walls beyond this distance from every robot change nothing. The margin covers rounding.
    horizon = world.radius
    for laser in range(len(lasers)):
        horizon = max(horizon, lasers[laser, 2] * 1.01)
        ray_x, ray_y = rotate(cos, sin, lasers[laser, 0], lasers[laser, 1])
        store(state, RAYS + 3 * laser, ray_x)
        store(state, RAYS + 3 * laser + 1, ray_y)
        store(state, RAYS + 3 * laser + 2, 0.0)
    for row in range(STUCK, WAS_STUCK):
        store(state, row, -1.0)

    for wall in range(len(walls)):
        ax, ay, bx, by = walls[wall, 0] - x, walls[wall, 1] - y, walls[wall, 2] - x, walls[wall, 3] - y
        edge_x, edge_y = walls[wall, 4], walls[wall, 5]
        point_x, point_y = nearest_point(ax, ay, edge_x, edge_y, walls[wall, 6])
        if not any_lane(touches(point_x, point_y, horizon)):
            continue
        scale = ray_scale(ax, ay, edge_x, edge_y)
        touch = touches(point_x, point_y, world.radius)
        if any_lane(touch):
            clockwise, anticlockwise = bumper_sides(point_x, point_y, load(state, COS), load(state, SIN))
            store(state, STUCK, greatest(where(touch, 1.0, load(state, STUCK))))
            store(state, BUMPER_CW, greatest(where(touch & clockwise, 1.0, load(state, BUMPER_CW))))
            store(state, BUMPER_CCW, greatest(where(touch & anticlockwise, 1.0, load(state, BUMPER_CCW))))
        for laser in range(len(lasers)):
            row = RAYS + 3 * laser
            ray_x, ray_y, nearness = load(state, row), load(state, row + 1), load(state, row + 2)
            store(state, row + 2, greatest(cast_ray(nearness, ray_x, ray_y, ax, ay, bx, by, scale)))

    if len(world.quantiles):
        draw_normals(state, world.quantiles, keys, TICK, _noise_row(world), 2 + len(lasers))


@inlined
def observe(world: World, state: np.ndarray, observation: np.ndarray) -> None:
    """After ``sense``, writes the lasers and then the bumpers to the first rows of ``observation``."""
    lasers = world.lasers
    for laser in range(len(lasers)):
        noise = load(state, _noise_row(world) + 2 + laser) * world.sensor_noise
        nearness = load(state, RAYS + 3 * laser + 2)
        store(observation, laser, laser_reading(nearness, noise, lasers[laser, 2], lasers[laser, 3]))
    store(observation, len(lasers), load(state, WAS_BUMPER_CW))
    store(observation, len(lasers) + 1, load(state, WAS_BUMPER_CCW))


@inlined
def _move(world: World, state: np.ndarray, left_action: Value, right_action: Value) -> Value:
    left = wheel_speed(left_action, load(state, _noise_row(world)) * world.wheel_noise, world.max_speed)
    right = wheel_speed(right_action, load(state, _noise_row(world) + 1) * world.wheel_noise, world.max_speed)
    x, y, cos, sin = load(state, X), load(state, Y), load(state, COS), load(state, SIN)
    new_x, new_y, new_cos, new_sin = differential_drive(x, y, cos, sin, left, right, 2 * world.radius)
    # Kheperax tests the pose before the move, so a robot that touches a wall never moves again.
    stuck = load(state, STUCK) > 0.0
    x, y = where(stuck, x, new_x), where(stuck, y, new_y)
    store(state, X, x)
    store(state, Y, y)
    store(state, COS, where(stuck, cos, new_cos))
    store(state, SIN, where(stuck, sin, new_sin))
    store(state, TICK, load(state, TICK) + 1.0)
    for row in range(WAS_STUCK - STUCK):
        store(state, WAS_STUCK + row, load(state, STUCK + row))
    reward, reached = tick_reward(world, x, y, left, right)
    store(state, TICK_REWARDS, load(state, TICK_REWARDS) + reward)
    return reached


@inlined
def _move_and_sense(state: np.ndarray, world: World, keys: np.ndarray, left: Value, right: Value) -> None:
    _move(world, state, left, right)
    sense(world, state, keys)


@replaced_in_jax
def repeat(state: np.ndarray, times: int, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    for _ in range(times):
        function(state, *arguments)


@inlined
def act(world: World, state: np.ndarray, keys: np.ndarray, left: Value, right: Value) -> tuple[Value, ...]:
    """After ``sense``, takes an action. Returns its reward, "at the target" and "the episode is over"."""
    store(state, TICK_REWARDS, 0.0)
    repeat(state, world.action_repeat - 1, _move_and_sense, (world, keys, left, right))
    reached = _move(world, state, left, right)
    ended = reached | (load(state, TICK) >= world.steps * world.action_repeat)
    return step_reward(world, load(state, TICK_REWARDS), ended), reached, ended


@inlined
def take_step(
    world: World,
    network: Network,
    weights: np.ndarray,
    units: np.ndarray,
    state: np.ndarray,
    keys: np.ndarray,
    tags: Value,
) -> tuple[Value, Value]:
    """Lets each robot's policy act once. Returns the reward, and whether the episode is over."""
    sense(world, state, keys)
    observe(world, state, units)
    run_policies(network, weights, units, tags)
    reward, _, ended = act(world, state, keys, load(units, len(units) - 2), load(units, len(units) - 1))
    return reward, ended


@inlined
def pad_path(paths: np.ndarray, robot: int, steps: int) -> None:
    """Repeats the last of a robot's first ``steps`` positions to the end of its row."""
    x, y = paths[robot, 2 * steps - 2], paths[robot, 2 * steps - 1]
    rest = paths[robot, 2 * steps :]
    for step in range(len(rest) // 2):
        rest[2 * step], rest[2 * step + 1] = x, y
