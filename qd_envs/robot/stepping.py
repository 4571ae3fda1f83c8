"""Many robots stepped one action at a time. A ``Driver`` brings the rules that also run whole episodes."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Box

from qd_envs.robot.compiling import kernel, method
from qd_envs.robot.direction import PERIODS, measure_direction, quadrant
from qd_envs.robot.drawing import Scene, frame_steps
from qd_envs.robot.kinematics import COS, SIN, X, Y
from qd_envs.robot.lanes import WIDTH, copy_from_lanes, copy_to_lane, lane_blocks, lane_rows, load, store
from qd_envs.simulator import Simulator
from qd_envs.task import Evaluation

Driver = Any
"""A named tuple whose class has the four methods below. ``first`` and ``count`` give a block's robots."""

# The rows of ``signals``. The first two come in as the action.
REWARD, ARRIVED, _QUADRANT = range(3)


@method
def restart_robot(driver: Driver, state: np.ndarray, lane: int) -> None:
    """Puts a robot at the start."""


@method
def look(driver: Driver, state: np.ndarray, first: int, count: int, seen: np.ndarray) -> None:
    """Writes the observation to ``seen``."""


@method
def advance(
    driver: Driver, state: np.ndarray, first: int, count: int, signals: np.ndarray, seen: np.ndarray
) -> None:
    """Takes the action in ``signals``, writes what it led to there, and looks."""


@method
def settle(driver: Driver, state: np.ndarray, signals: np.ndarray, lane: int, total: float) -> Any:
    """Returns a robot's reward for its step, and its new total."""


@kernel
def _reset(driver: Driver, states: np.ndarray, rows: np.ndarray, observations: np.ndarray) -> None:
    seen = lane_rows(observations.shape[1])
    for block in range(len(states)):
        first, changed = block * WIDTH, False
        count = min(WIDTH, len(rows) - first)
        for lane in range(count):
            if rows[first + lane]:
                restart_robot(driver, states[block], lane)
                changed = True
        if changed:
            look(driver, states[block], first, count, seen)
            copy_from_lanes(seen, 0, observations[first : first + WIDTH])


@kernel
def _step(
    driver: Driver,
    states: np.ndarray,
    actions: np.ndarray,
    steps: np.ndarray,
    paths: np.ndarray,
    quadrants: np.ndarray,
    totals: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
) -> None:
    signals, seen, most = lane_rows(3), lane_rows(observations.shape[1]), quadrants.shape[1]
    for block in range(len(states)):
        state, first = states[block], block * WIDTH
        count = min(WIDTH, len(actions) - first)
        store(signals, _QUADRANT, quadrant(load(state, COS), load(state, SIN)))
        for lane in range(count):
            copy_to_lane(signals, lane, actions, first + lane)
        advance(driver, state, first, count, signals, seen)
        for lane in range(count):
            robot = first + lane
            # A robot whose episode has ended takes one more step before its reset.
            steps[robot] = step = min(steps[robot] + 1, most)
            paths[step, robot, 0], paths[step, robot, 1] = state[X, lane], state[Y, lane]
            quadrants[robot, step - 1] = np.int32(signals[_QUADRANT, lane])
            rewards[robot], totals[robot] = settle(driver, state, signals, lane, totals[robot])
            ends[0, robot], ends[1, robot] = signals[ARRIVED, lane] > 0, step == most
        copy_from_lanes(seen, 0, observations[first : first + WIDTH])


@kernel
def _directions(quadrants: np.ndarray, steps: np.ndarray) -> np.ndarray:
    directions = np.empty((len(steps), PERIODS))
    for robot in range(len(steps)):
        measure_direction(quadrants[robot], steps[robot], directions[robot])
    return directions


@kernel
def _sample_paths(
    paths: np.ndarray, robots: np.ndarray, samples: np.ndarray, lasts: np.ndarray
) -> np.ndarray:
    sampled = np.empty((len(robots), 2 * len(samples)), np.float32)
    for first in range(
        0, len(robots), WIDTH
    ):  # A block at a time, so that reads and writes stay in the cache.
        for at in range(len(samples)):
            for row in range(first, min(first + WIDTH, len(robots))):
                step, robot = np.uint64(min(samples[at], lasts[row])), np.uint64(robots[row])
                sampled[row, 2 * at], sampled[row, 2 * at + 1] = paths[step, robot, 0], paths[step, robot, 1]
    return sampled


class RobotTask(Protocol):
    """What a simulator needs of its task."""

    scene: Scene

    @property
    def world(self) -> Any: ...

    @property
    def evaluation(self) -> Callable[..., Evaluation]: ...


class RobotSimulator(Simulator):
    """``count`` robots, each with ``state_rows`` numbers, in episodes of at most ``steps``.

    Args:
        first_total: The total that ``settle`` starts from.
    """

    def __init__(
        self,
        task: RobotTask,
        driver: Driver,
        count: int,
        *,
        state_rows: int,
        steps: int,
        first_total: float = 0.0,
    ) -> None:
        self.task, self._driver, self._first_total = task, driver, first_total
        self.action_space, self.episode_steps = Box(-1.0, 1.0, (2,)), steps
        self.states = lane_blocks(-(-count // WIDTH), state_rows)
        self._steps, self._totals = np.zeros(count, np.int64), np.zeros(count)
        # By step first, so that a step writes to neighbouring places.
        self._paths = np.zeros((steps + 1, count, 2), np.float32)
        self._paths[0] = task.scene.start
        self._quadrants = np.zeros((count, steps), np.uint8)
        self._observations = np.zeros((count, *self.observation_space.shape), np.float32)
        self._restart(np.ones(count, bool))

    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, ends = np.empty(len(rows)), np.empty((2, len(rows)), bool)
        robots = self._steps, self._paths, self._quadrants, self._totals
        _step(self._driver, self.states, actions, *robots, self._observations, rewards, ends)
        return rewards, ends[0], ends[1]

    def observe(self) -> np.ndarray:
        return self._observations.copy()

    def positions(self) -> np.ndarray:
        """Returns every robot's ``x, y``."""
        return self._paths[self._steps, np.arange(len(self._steps))]

    def render(self, row: int) -> np.ndarray:
        state = self.states[row // WIDTH, :, row % WIDTH]
        path = self._paths[: self._steps[row] + 1, row]
        return self.task.scene.frame(path, state[[COS, SIN]], self._rays(state, self._observations[row]))

    def film(self, policy: Callable[[np.ndarray], np.ndarray], steps: int) -> np.ndarray:
        """Drives a lone robot from the start for ``steps``. Returns its ``frame_steps``."""
        shown, rows = set(frame_steps(steps)), np.ones(1, bool)
        frames = [self.render(0)]
        for step in range(1, steps + 1):
            self.step(rows, policy(self.observe()).astype(float))
            if step in shown:
                frames.append(self.render(0))
        return np.stack(frames)

    @abstractmethod
    def _rays(self, state: np.ndarray, observation: np.ndarray) -> np.ndarray:
        """``(sensors, 2)`` from one robot to where each of its sensors ends."""

    def _restart(self, rows: np.ndarray) -> None:
        self._steps[rows], self._totals[rows] = 0, self._first_total
        _reset(self._driver, self.states, rows, self._observations)

    def _episodes(
        self, rows: np.ndarray, samples: np.ndarray, skipped: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions after ``samples`` steps, up to ``skipped`` before the end, and the directions."""
        steps = self._steps[rows]
        paths = _sample_paths(self._paths, np.flatnonzero(rows), samples, steps - skipped)
        return paths, _directions(self._quadrants[rows], steps)
