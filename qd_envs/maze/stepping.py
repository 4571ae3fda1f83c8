"""Many robots stepped one action at a time, by the same code that runs whole episodes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from qd_envs.gym.simulator import Simulator
from qd_envs.maze.rules import World, step_reward
from qd_envs.maze.simulation import COS, RAYS, SIN, X, Y, act, observe, pad_path, restart, sense, state_rows
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.direction import PERIODS, measure_direction, quadrant
from qd_envs.robot.elementwise import where
from qd_envs.robot.lanes import WIDTH, copy_from_lanes, copy_to_lane, lane_blocks, lane_rows, load, store
from qd_envs.task import Evaluation

if TYPE_CHECKING:
    from qd_envs.maze.task import MazeTask


@inlined
def _look(world: World, state: np.ndarray, keys: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    sense(world, state, keys)
    observe(world, state, scratch)
    copy_from_lanes(scratch, 0, out)


@kernel
def _reset(
    world: World, states: np.ndarray, keys: np.ndarray, rows: np.ndarray, observations: np.ndarray
) -> None:
    scratch = lane_rows(observations.shape[1])
    for block in range(len(states)):
        first, changed = block * WIDTH, False
        for lane in range(min(WIDTH, len(rows) - first)):
            if rows[first + lane]:
                restart(world, states[block], lane)
                changed = True
        if changed:
            _look(world, states[block], keys[first:], scratch, observations[first : first + WIDTH])


@kernel
def _step(
    world: World,
    states: np.ndarray,
    keys: np.ndarray,
    actions: np.ndarray,
    steps: np.ndarray,
    paths: np.ndarray,
    quadrants: np.ndarray,
    returns: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
) -> None:
    scratch = lane_rows(max(observations.shape[1], 3))
    for block in range(len(states)):
        state, first = states[block], block * WIDTH
        count = min(WIDTH, len(actions) - first)
        store(scratch, 2, quadrant(load(state, COS), load(state, SIN)))
        for lane in range(count):
            robot = first + lane
            copy_to_lane(scratch, lane, actions, robot)
            # A robot whose episode has ended takes one more step before its reset.
            step = min(steps[robot], world.steps - 1)
            paths[robot, 2 * step], paths[robot, 2 * step + 1] = state[X, lane], state[Y, lane]
            quadrants[robot, step] = np.int32(scratch[2, lane])
            steps[robot] += 1
        ticks, reached, timed_out = act(world, state, keys[first:], load(scratch, 0), load(scratch, 1))
        store(scratch, 0, step_reward(world, ticks, reached | timed_out))
        store(scratch, 1, where(reached, 1.0, 0.0))
        store(scratch, 2, where(timed_out, 1.0, 0.0))
        for lane in range(count):
            rewards[first + lane] = scratch[0, lane]
            returns[first + lane] += scratch[0, lane]
            ends[0, first + lane], ends[1, first + lane] = scratch[1, lane] > 0, scratch[2, lane] > 0
        _look(world, state, keys[first:], scratch, observations[first : first + WIDTH])


@kernel
def _finish(paths: np.ndarray, quadrants: np.ndarray, steps: np.ndarray, directions: np.ndarray) -> None:
    for robot in range(len(paths)):
        pad_path(paths, robot, steps[robot])
        measure_direction(quadrants[robot], steps[robot], directions[robot])


class MazeSimulator(Simulator):
    """``count`` robots in the maze of ``task``."""

    def __init__(self, task: "MazeTask", count: int) -> None:
        self.task, self._world = task, task.world
        _, _, ranges, misses = task.world.lasers.T
        low, high = np.r_[np.minimum(misses, 0), -1, -1], np.r_[ranges, 1, 1]
        self.observation_space = Box(low.astype(np.float32), high.astype(np.float32))
        self.action_space = Box(-1.0, 1.0, (2,))
        blocks = -(-count // WIDTH)
        self.states = lane_blocks(blocks, state_rows(task.world))
        self._keys = np.zeros(blocks * WIDTH, np.uint64)
        self._steps, self._returns = np.zeros(count, np.int64), np.zeros(count)
        self._paths = np.zeros((count, task.feature_dim), np.float32)
        self._quadrants = np.zeros((count, task.world.steps), np.uint8)
        self._observations = np.zeros((count, len(low)), np.float32)

    def reset(self, rows: np.ndarray, rng: np.random.Generator, options: dict[str, Any]) -> None:
        if unknown := set(options) - {"noise_keys"}:
            raise ValueError(f"The maze's only reset option is noise_keys, but got {sorted(unknown)}.")
        robots = np.flatnonzero(rows)
        if "noise_keys" in options:
            keys = np.asarray(options["noise_keys"], np.uint64)
            if keys.shape not in [(), (1,), rows.shape]:
                raise ValueError(f"Expected 1 or {len(rows)} noise_keys, but got shape {keys.shape}.")
            self._keys[robots] = np.broadcast_to(keys, rows.shape)[robots]
        elif len(self._world.quantiles):
            self._keys[robots] = rng.integers(2**64, size=len(robots), dtype=np.uint64)
        self._steps[robots] = self._returns[robots] = 0
        _reset(self._world, self.states, self._keys, rows, self._observations)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, ends = np.empty(len(rows)), np.empty((2, len(rows)), bool)
        robots = self.states, self._keys, actions, self._steps, self._paths, self._quadrants
        _step(self._world, *robots, self._returns, self._observations, rewards, ends)
        return rewards, ends[0], ends[1]

    def observe(self) -> np.ndarray:
        return self._observations.copy()

    def evaluation(self, rows: np.ndarray) -> Evaluation:
        paths, directions = self._paths[rows], np.empty((rows.sum(), PERIODS))
        _finish(paths, self._quadrants[rows], self._steps[rows], directions)
        return self.task.evaluation(self._returns[rows], paths, directions)

    def render(self, row: int) -> np.ndarray:
        state = self.states[row // WIDTH, :, row % WIDTH]
        ranges = self._world.lasers[:, 2:3]
        rays = state[RAYS : RAYS + 3 * len(ranges)].reshape(-1, 3)
        path = np.vstack([self._paths[row].reshape(-1, 2)[: self._steps[row]], state[[X, Y]]])
        return self.task.scene.frame(
            path, state[[COS, SIN]], rays[:, :2] / np.maximum(rays[:, 2:], 1 / ranges)
        )
