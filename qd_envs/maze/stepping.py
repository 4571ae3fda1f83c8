"""The maze's robots, stepped one action at a time."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from qd_envs.maze.rules import World
from qd_envs.maze.simulation import RAYS, act, observe, restart, sense, state_rows
from qd_envs.robot.elementwise import where
from qd_envs.robot.lanes import WIDTH, load, store
from qd_envs.robot.stepping import ARRIVED, REWARD, RobotSimulator, RobotTask, look
from qd_envs.task import Evaluation


class MazeDriver(NamedTuple):
    """A ``Driver`` whose total is the sum of the rewards. ``keys`` fix each robot's noise."""

    world: World
    keys: np.ndarray

    def restart_robot(self, state: np.ndarray, lane: int) -> None:
        restart(self.world, state, lane)

    def look(self, state: np.ndarray, first: int, count: int, seen: np.ndarray) -> None:
        sense(self.world, state, self.keys[first:])
        observe(self.world, state, seen)

    def advance(
        self, state: np.ndarray, first: int, count: int, signals: np.ndarray, seen: np.ndarray
    ) -> None:
        reward, reached, _ = act(self.world, state, self.keys[first:], load(signals, 0), load(signals, 1))
        store(signals, REWARD, reward)
        store(signals, ARRIVED, where(reached, 1.0, 0.0))
        look(self, state, first, count, seen)

    def settle(self, state: np.ndarray, signals: np.ndarray, lane: int, total: float) -> tuple[float, float]:
        return signals[REWARD, lane], total + signals[REWARD, lane]


class MazeSimulator(RobotSimulator):
    """``count`` robots in the maze of ``task``."""

    def __init__(self, task: RobotTask, count: int) -> None:
        self._world = world = task.world
        _, _, ranges, misses = world.lasers.T
        low, high = np.r_[np.minimum(misses, 0), -1, -1], np.r_[ranges, 1, 1]
        self.observation_space = Box(low.astype(np.float32), high.astype(np.float32))
        self._keys = np.zeros(-(-count // WIDTH) * WIDTH, np.uint64)
        super().__init__(
            task, MazeDriver(world, self._keys), count, state_rows=state_rows(world), steps=world.steps
        )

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
        self._restart(rows)

    def evaluation(self, rows: np.ndarray) -> Evaluation:
        # The features are the positions before each step, so the last position is not among them.
        return self.task.evaluation(
            self._totals[rows], *self._episodes(rows, np.arange(self._world.steps), skipped=1)
        )

    def _rays(self, state: np.ndarray, observation: np.ndarray) -> np.ndarray:
        ranges = self._world.lasers[:, 2:3]
        rays = state[RAYS : RAYS + 3 * len(ranges)].reshape(-1, 3)
        return rays[:, :2] / np.maximum(rays[:, 2:], 1 / ranges)
