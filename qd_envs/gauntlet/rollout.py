"""The kernel that runs whole episodes. Few robots stop early, so each block of lanes runs in step."""

import numpy as np

from qd_envs.gauntlet.culling import LIST_TICKS
from qd_envs.gauntlet.neat import nodes_in_use, run_genomes
from qd_envs.gauntlet.rules import INPUTS, OUTPUTS
from qd_envs.gauntlet.simulation import (
    COS,
    SIN,
    World,
    X,
    Y,
    act,
    at_goal,
    fetch_walls,
    observe,
    restart,
    state_rows,
)
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.direction import measure_direction, quadrant
from qd_envs.robot.elementwise import where
from qd_envs.robot.lanes import WIDTH, any_lane, lane_rows, load, store
from qd_envs.robot.mlp import forward, put_weights, unit_count
from qd_envs.robot.threads import claim

_QUADRANT, _TICKS = range(2)


@inlined
def _think(weights: np.ndarray, sizes: np.ndarray, capacity: int, nodes: int, units: np.ndarray) -> int:
    if len(sizes):
        return forward(weights, sizes, units)
    return run_genomes(weights, capacity, nodes, units)


@inlined
def _unit_rows(sizes: np.ndarray, capacity: int) -> int:
    return max(unit_count(sizes), INPUTS + capacity + OUTPUTS)


@kernel
def run_episodes(
    queue: np.ndarray,
    world: World,
    sizes: np.ndarray,
    capacity: int,
    solutions: np.ndarray,
    stride: int,
    paths: np.ndarray,
    directions: np.ndarray,
    ticks: np.ndarray,
) -> None:
    """Fills ``paths``, ``directions`` and ``ticks`` for each block that it claims from ``queue``.

    Solutions are MLPs with these layer ``sizes``, or if there are none, genomes of this ``capacity``. A path
    is the ``x, y`` after every ``stride`` ticks, and after the last.
    """
    state, log = lane_rows(state_rows(world)), lane_rows(2)
    weights, units = lane_rows(solutions.shape[1]), lane_rows(_unit_rows(sizes, capacity))
    quadrants = np.empty((world.ticks, WIDTH), np.uint8)
    while True:
        first = claim(queue) * WIDTH
        count = min(WIDTH, len(solutions) - first)
        if count <= 0:
            return
        # Spare lanes wait at the goal.
        store(state, X, world.goal_x)
        store(state, Y, world.goal_y)
        for lane in range(count):
            restart(world, state, lane)
            put_weights(weights, lane, solutions, first + lane)
        nodes = nodes_in_use(weights, capacity)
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
                observe(world, state, seen, units)
                outputs = _think(weights, sizes, capacity, nodes, units)
                act(world, state, touched, load(units, outputs), load(units, outputs + 1))
            for lane in range(count):
                paths[first + lane, 2 * sample] = state[X, lane]
                paths[first + lane, 2 * sample + 1] = state[Y, lane]
        for lane in range(count):
            ticks[first + lane] = log[_TICKS, lane]
            measure_direction(quadrants[:, lane], ticks[first + lane], directions[first + lane])


@kernel
def choose_actions(
    sizes: np.ndarray, capacity: int, solutions: np.ndarray, observations: np.ndarray, actions: np.ndarray
) -> None:
    """Runs each solution on one observation. It rounds exactly as ``run_episodes`` does."""
    weights, units = lane_rows(solutions.shape[1]), lane_rows(_unit_rows(sizes, capacity))
    for first in range(0, len(solutions), WIDTH):
        count = min(WIDTH, len(solutions) - first)
        for lane in range(count):
            put_weights(weights, lane, solutions, first + lane)
            put_weights(units, lane, observations, first + lane)
        outputs = _think(weights, sizes, capacity, nodes_in_use(weights, capacity), units)
        for lane in range(count):
            for index in range(OUTPUTS):
                actions[first + lane, index] = units[outputs + index, lane]
