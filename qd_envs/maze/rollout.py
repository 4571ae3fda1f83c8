"""The kernel that runs whole episodes.

Each thread steps one block of lanes. Between chunks of steps it copies out the paths, and gives the lane of
each finished robot to the next one in the queue. A robot that is stuck on a wall counts as finished.
"""

import numpy as np

from qd_envs.maze.rules import World, step_reward
from qd_envs.maze.simulation import TICK_REWARDS, WAS_STUCK, pad_path, restart, state_rows, take_step
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.direction import measure_direction, quadrant
from qd_envs.robot.elementwise import where
from qd_envs.robot.kinematics import COS, SIN, X, Y
from qd_envs.robot.lanes import WIDTH, any_lane, lane_rows, load, store
from qd_envs.robot.policies import Network, put_policy
from qd_envs.robot.threads import claim

CHUNK = 32
# Rows of a chunk's log: the robot's tag while its episode goes on, the steps run, their reward, and whether
# the last step will only repeat. Then x, y and the heading's quadrant before each step.
RUNNING, STEPS, REWARD, STEADY, HISTORY = range(5)


@inlined
def _run_chunk(
    world: World,
    network: Network,
    weights: np.ndarray,
    units: np.ndarray,
    state: np.ndarray,
    keys: np.ndarray,
    log: np.ndarray,
) -> None:
    running = load(log, RUNNING) > 0.0
    store(log, STEPS, 0.0)
    store(log, REWARD, 0.0)
    for step in range(CHUNK):
        store(log, HISTORY + 3 * step, load(state, X))
        store(log, HISTORY + 3 * step + 1, load(state, Y))
        store(log, HISTORY + 3 * step + 2, quadrant(load(state, COS), load(state, SIN)))
        # Once the bumpers have caught up with a stuck robot, every later step is the same as this one.
        store(log, STEADY, load(state, WAS_STUCK))
        tags = where(running, load(log, RUNNING), 0.0)
        reward, ended = take_step(world, network, weights, units, state, keys, tags)
        store(log, REWARD, load(log, REWARD) + where(running, reward, 0.0))
        store(log, STEPS, load(log, STEPS) + where(running, 1.0, 0.0))
        running = running & ~ended
        if not any_lane(running):
            break
    store(log, RUNNING, where(running, load(log, RUNNING), 0.0))


@kernel
def run_episodes(
    queue: np.ndarray,
    world: World,
    network: Network,
    solutions: np.ndarray,
    noise_keys: np.ndarray,
    returns: np.ndarray,
    paths: np.ndarray,
    directions: np.ndarray,
) -> None:
    """Fills ``returns``, ``paths`` and ``directions`` for each solution that it claims from ``queue``."""
    state, log = lane_rows(state_rows(world)), lane_rows(HISTORY + 3 * CHUNK)
    weights, units = lane_rows(network.weight_rows), lane_rows(network.unit_rows)
    keys = np.zeros(WIDTH, np.uint64)
    quadrants = np.empty((WIDTH, world.steps), np.uint8)
    robots, steps, totals = np.zeros(WIDTH, np.int64), np.zeros(WIDTH, np.int64), np.zeros(WIDTH)
    noisy = len(world.quantiles) > 0
    waiting = True

    while True:
        for lane in range(network.lanes):
            if waiting and log[RUNNING, lane] == 0:
                robot = claim(queue)
                waiting = robot < len(solutions)
                if waiting:
                    restart(world, state, lane)
                    put_policy(network, weights, lane, solutions, robot)
                    if noisy:
                        keys[lane] = noise_keys[robot]
                    robots[lane], steps[lane], totals[lane], log[RUNNING, lane] = robot, 0, 0.0, robot + 1
        if not any_lane(load(log, RUNNING) > 0.0):
            return
        _run_chunk(world, network, weights, units, state, keys, log)

        for lane in range(network.lanes):
            count = int(log[STEPS, lane])
            if count == 0:
                continue
            robot, done = robots[lane], steps[lane]
            for step in range(count):
                paths[robot, np.uint64(2 * (done + step))] = log[HISTORY + 3 * step, lane]
                paths[robot, np.uint64(2 * (done + step) + 1)] = log[HISTORY + 3 * step + 1, lane]
                quadrants[lane, np.uint64(done + step)] = np.int32(log[HISTORY + 3 * step + 2, lane])
            steps[lane] = done = done + count
            totals[lane] += log[REWARD, lane]
            if log[RUNNING, lane] > 0:
                if noisy or log[STEADY, lane] < 0:
                    continue
                # It is stuck: its last step, repeated, completes the episode.
                ticks = np.float64(state[TICK_REWARDS, lane])
                totals[lane] += (world.steps - done - 1) * step_reward(world, ticks, False)
                totals[lane] += step_reward(world, ticks, True)
                last = quadrants[lane, done - 1]
                for step in range(done, world.steps):
                    quadrants[lane, np.uint64(step)] = last
                steps[lane], log[RUNNING, lane] = world.steps, 0.0
            pad_path(paths, robot, done)
            returns[robot] = totals[lane]
            measure_direction(quadrants[lane], steps[lane], directions[robot])
