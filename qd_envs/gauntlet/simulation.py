"""One tick of a block of robots, for kernels and JAX. ``state`` has the pose, then the rows named below."""

import math
from typing import NamedTuple

import numpy as np

from qd_envs.gauntlet.course import Course
from qd_envs.gauntlet.culling import SQUARE, WallLists, wall_lists
from qd_envs.gauntlet.rules import MAX_ACCELERATION, MAX_SPEED, MAX_TURN, RADIUS, SENSOR_RANGE
from qd_envs.robot.compiling import inlined
from qd_envs.robot.direction import quadrant
from qd_envs.robot.elementwise import Value, clip, cos_sin, hypot, maximum, minimum, mul_add, where
from qd_envs.robot.geometry import cross, dot, nearest_point, rotate
from qd_envs.robot.kinematics import COS, SIN, X, Y, turn
from qd_envs.robot.lanes import broadcast, greatest, least, load, store
from qd_envs.robot.policies import Network, run_policies

SPEED = SIN + 1
# The number of the list of walls that the lane holds, plus one. After it come the ends of those walls.
LIST, WALLS = 5, 6


class World(NamedTuple):
    """A course's constants, in the form that kernels take."""

    lists: WallLists
    start_x: float
    start_y: float
    start_cos: float
    start_sin: float
    goal_x: float
    goal_y: float
    goal_radius: float
    farthest: float  # From the goal to a corner.
    ticks: int


def world_of(course: Course, ticks: int) -> World:
    (x, y), heading = course.goal, course.heading
    farthest = math.hypot(max(x, course.width - x), max(y, course.height - y))
    facing = round(math.cos(heading), 12), round(math.sin(heading), 12)  # So that north is exact.
    return World(wall_lists(course), *course.start, *facing, x, y, course.goal_radius, farthest, ticks)


@inlined
def state_rows(world: World) -> int:
    return WALLS + world.lists.walls.shape[1]


@inlined
def restart(world: World, state: np.ndarray, lane: int) -> None:
    state[X, lane], state[Y, lane] = world.start_x, world.start_y
    state[COS, lane], state[SIN, lane], state[SPEED, lane] = world.start_cos, world.start_sin, 0.0


@inlined
def fetch_walls(world: World, state: np.ndarray, count: int) -> tuple[int, int]:
    """Gives ``count`` lanes the walls for their next ``LIST_TICKS``. Returns the most to touch and to see."""
    of_square, walls, counts = world.lists
    most_touched = most_seen = 0
    for lane in range(count):
        column, row = np.uint32(state[X, lane] * (1 / SQUARE)), np.uint32(state[Y, lane] * (1 / SQUARE))
        needed, held = np.uint32(of_square[column, row]), np.int32(state[LIST, lane]) - 1
        most_touched, most_seen = max(most_touched, counts[needed, 0]), max(most_seen, counts[needed, 1])
        if needed != held:
            state[LIST, lane] = needed + 1
            stale = walls.shape[1] // 4 if held < 0 else max(counts[held, 1], counts[needed, 1])
            for wall in range(stale):
                for end in range(4):
                    at = np.uint64(4 * wall + end)
                    state[np.uint64(WALLS) + at, lane] = walls[needed, at]
    return most_touched, most_seen


@inlined
def _ends(state: np.ndarray, wall: int, x: Value, y: Value) -> tuple[Value, Value, Value, Value]:
    row = WALLS + 4 * wall
    return load(state, row) - x, load(state, row + 1) - y, load(state, row + 2) - x, load(state, row + 3) - y


@inlined
def _straddles(side_a: Value, side_b: Value) -> Value:
    return (side_a > 0.0) ^ (side_b > 0.0)


@inlined
def _reading(nearness: Value) -> Value:
    return maximum(1.0 - (1 / SENSOR_RANGE) / abs(nearness), 0.0)


@inlined
def observe(world: World, state: np.ndarray, seen: int, observation: np.ndarray) -> None:
    """Writes the rangefinders and the goal sensors to the first rows of ``observation``."""
    x, y, cos, sin = load(state, X), load(state, Y), load(state, COS), load(state, SIN)
    # This is `cast_ray` in the robot's frame, where the six rays lie on the axes and diagonals and share
    # most of their arithmetic. Each variable is 1 / distance, negative for the two that point down an axis.
    right = ahead_right = ahead = ahead_left = left = behind = broadcast(0.0)
    for wall in range(seen):
        ax, ay, bx, by = _ends(state, wall, x, y)
        (ax, ay), (bx, by) = rotate(ax, ay, cos, -sin), rotate(bx, by, cos, -sin)
        scale = 1.0 / cross(ax, ay, bx, by)
        along_x, along_y = (by - ay) * scale, (ax - bx) * scale
        on_x, on_y = _straddles(ay, by), _straddles(ax, bx)
        ahead, behind = (
            where(on_x, maximum(along_x, ahead), ahead),
            where(on_x, minimum(along_x, behind), behind),
        )
        left, right = where(on_y, maximum(along_y, left), left), where(on_y, minimum(along_y, right), right)
        ahead_left = where((ay > ax) ^ (by > bx), maximum(along_x + along_y, ahead_left), ahead_left)
        ahead_right = where((ay > -ax) ^ (by > -bx), maximum(along_x - along_y, ahead_right), ahead_right)
    store(observation, 0, _reading(least(right)))
    store(observation, 1, _reading(greatest(ahead_right) * math.sqrt(0.5)))
    store(observation, 2, _reading(greatest(ahead)))
    store(observation, 3, _reading(greatest(ahead_left) * math.sqrt(0.5)))
    store(observation, 4, _reading(greatest(left)))
    store(observation, 5, _reading(least(behind)))

    goal_ahead, goal_left = rotate(world.goal_x - x, world.goal_y - y, cos, -sin)
    side = quadrant(-goal_left, goal_ahead)
    for sensor in range(4):
        store(observation, 6 + sensor, where(abs(side - sensor) < 0.5, 1.0, 0.0))


@inlined
def at_goal(world: World, x: Value, y: Value) -> Value:
    dx, dy = x - world.goal_x, y - world.goal_y
    return dot(dx, dy, dx, dy) < world.goal_radius * world.goal_radius


@inlined
def closeness(world: World, x: Value, y: Value) -> Value:
    """The objective, of scalars or arrays."""
    beyond_rim = maximum(hypot(x - world.goal_x, y - world.goal_y) - world.goal_radius, 0.0)
    return 100 - beyond_rim * (100 / (world.farthest - world.goal_radius))


@inlined
def act(world: World, state: np.ndarray, touched: int, steer: Value, throttle: Value) -> None:
    """Turns, accelerates and moves. A move into a wall is undone, and a robot at the goal stays there."""
    x, y = load(state, X), load(state, Y)
    by_cos, by_sin = cos_sin(clip(steer, -1.0, 1.0) * MAX_TURN)
    cos, sin = turn(load(state, COS), load(state, SIN), by_cos, by_sin)
    speed = clip(
        mul_add(clip(throttle, -1.0, 1.0), MAX_ACCELERATION, load(state, SPEED)), -MAX_SPEED, MAX_SPEED
    )
    new_x, new_y = mul_add(speed, cos, x), mul_add(speed, sin, y)
    nearest2 = broadcast(np.inf)
    for wall in range(touched):
        ax, ay, bx, by = _ends(state, wall, new_x, new_y)
        edge_x, edge_y = bx - ax, by - ay
        point_x, point_y = nearest_point(ax, ay, edge_x, edge_y, 1.0 / dot(edge_x, edge_y, edge_x, edge_y))
        nearest2 = minimum(dot(point_x, point_y, point_x, point_y), nearest2)
    stays = (least(nearest2) < RADIUS**2) | at_goal(world, x, y)
    store(state, X, where(stays, x, new_x))
    store(state, Y, where(stays, y, new_y))
    store(state, COS, cos)
    store(state, SIN, sin)
    store(state, SPEED, speed)


@inlined
def take_tick(
    world: World,
    network: Network,
    weights: np.ndarray,
    units: np.ndarray,
    state: np.ndarray,
    touched: int,
    seen: int,
    tags: Value,
) -> None:
    """Lets each robot's controller act once, among the walls that it has fetched."""
    observe(world, state, seen, units)
    run_policies(network, weights, units, tags)
    act(world, state, touched, load(units, len(units) - 2), load(units, len(units) - 1))
