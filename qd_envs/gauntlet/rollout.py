"""The kernel that runs whole episodes. Few robots stop early, so each block of lanes runs in step."""

import numpy as np

from qd_envs.gauntlet.culling import LIST_TICKS
from qd_envs.gauntlet.simulation import World, at_goal, fetch_walls, restart, state_rows, take_tick
from qd_envs.robot.compiling import kernel
from qd_envs.robot.direction import measure_direction, quadrant
from qd_envs.robot.elementwise import where
from qd_envs.robot.kinematics import COS, SIN, X, Y
from qd_envs.robot.lanes import WIDTH, any_lane, lane_rows, load, store
from qd_envs.robot.policies import Network, put_policy
from qd_envs.robot.threads import claim

_QUADRANT, _TICKS = range(2)


@kernel
def run_episodes(
    queue: np.ndarray,
    world: World,
    network: Network,
    solutions: np.ndarray,
    stride: int,
    paths: np.ndarray,
    directions: np.ndarray,
    ticks: np.ndarray,
) -> None:
    """Fills ``paths``, ``directions`` and ``ticks`` for each block that it claims from ``queue``.

    A path is the ``x, y`` after every ``stride`` ticks, and after the last.
    """
    state, log = lane_rows(state_rows(world)), lane_rows(2)
    weights, units = lane_rows(network.weight_rows), lane_rows(network.unit_rows)
    quadrants = np.empty((world.ticks, WIDTH), np.uint8)
    while True:
        first = claim(queue) * network.lanes
        count = min(network.lanes, len(solutions) - first)
        if count <= 0:
            return
        # Spare lanes wait at the goal.
        store(state, X, world.goal_x)
        store(state, Y, world.goal_y)
        for lane in range(count):
            restart(world, state, lane)
            put_policy(network, weights, lane, solutions, first + lane)
        store(log, _TICKS, 0.0)
        touched = seen = 0
        for sample in range(paths.shape[1] // 2):
            for tick in range(sample * stride, min((sample + 1) * stride, world.ticks)):
                running = ~at_goal(world, load(state, X), load(state, Y))
                if not any_lane(running):
                    break
                if tick % LIST_TICKS == 0:
                    touched, seen = fetch_walls(world, state, count)
                store(log, _TICKS, load(log, _TICKS) + where(running, 1.0, 0.0))
                store(log, _QUADRANT, quadrant(load(state, COS), load(state, SIN)))
                for lane in range(WIDTH):
                    quadrants[np.uint64(tick), lane] = np.int32(log[_QUADRANT, lane])
                take_tick(
                    world, network, weights, units, state, touched, seen, where(running, first + 1, 0.0)
                )
            for lane in range(count):
                paths[first + lane, 2 * sample] = state[X, lane]
                paths[first + lane, 2 * sample + 1] = state[Y, lane]
        for lane in range(count):
            ticks[first + lane] = log[_TICKS, lane]
            measure_direction(quadrants[:, lane], ticks[first + lane], directions[first + lane])
