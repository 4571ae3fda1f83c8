"""One step of a block of robots, for kernels. ``state`` has the pose, then a row for each name below."""

import numpy as np

from qd_envs.maze.rules import (
    World,
    bumper_sides,
    laser_reading,
    tick_reward,
    touches,
    wheel_speed,
)
from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, where
from qd_envs.robot.geometry import cast_ray, nearest_point, ray_scale, rotate
from qd_envs.robot.kinematics import COS, SIN, X, Y, differential_drive
from qd_envs.robot.lanes import any_lane, broadcast, load, store
from qd_envs.robot.noise import draw_normals, normal_rows

TICK = SIN + 1
# What the robot touches, as 1 or -1: any wall, and the two bumpers. Kheperax reports the bumpers one tick
# late, so each has a second row with its value before the last move.
STUCK, BUMPER_CW, BUMPER_CCW, WAS_STUCK, WAS_BUMPER_CW, WAS_BUMPER_CCW = range(5, 11)
# Then each laser's ray x, ray y and nearness, and last the noise: on each wheel, and on each laser.
RAYS = 11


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
            store(state, STUCK, where(touch, 1.0, load(state, STUCK)))
            store(state, BUMPER_CW, where(touch & clockwise, 1.0, load(state, BUMPER_CW)))
            store(state, BUMPER_CCW, where(touch & anticlockwise, 1.0, load(state, BUMPER_CCW)))
        for laser in range(len(lasers)):
            row = RAYS + 3 * laser
            ray_x, ray_y, nearness = load(state, row), load(state, row + 1), load(state, row + 2)
            store(state, row + 2, cast_ray(nearness, ray_x, ray_y, ax, ay, bx, by, scale))

    if len(world.quantiles):
        draw_normals(world.quantiles, keys, state, TICK, _noise_row(world), 2 + len(lasers))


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
def _move(world: World, state: np.ndarray, left_action: Value, right_action: Value) -> tuple[Value, Value]:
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
    return tick_reward(world, x, y, left, right)


@inlined
def act(world: World, state: np.ndarray, keys: np.ndarray, left: Value, right: Value) -> tuple[Value, ...]:
    """After ``sense``, takes an action. Returns its ticks' rewards, "at the target" and "out of time"."""
    total, repeats = broadcast(0.0), 0
    while True:
        reward, reached = _move(world, state, left, right)
        total, repeats = total + reward, repeats + 1
        if repeats == world.action_repeat:
            break
        sense(world, state, keys)
    return total, reached, load(state, TICK) >= world.steps * world.action_repeat


@inlined
def pad_path(paths: np.ndarray, robot: int, steps: int) -> None:
    """Repeats the last of a robot's first ``steps`` positions to the end of its row."""
    x, y = paths[robot, 2 * steps - 2], paths[robot, 2 * steps - 1]
    rest = paths[robot, 2 * steps :]
    for step in range(len(rest) // 2):
        rest[2 * step], rest[2 * step + 1] = x, y
