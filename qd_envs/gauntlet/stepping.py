"""The gauntlet's robots, stepped one action at a time."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from qd_envs.gauntlet.rules import FEATURE_STRIDE, INPUTS, RANGEFINDER_DEGREES, SENSOR_RANGE
from qd_envs.gauntlet.simulation import (
    World,
    act,
    at_goal,
    closeness,
    fetch_walls,
    observe,
    restart,
    state_rows,
)
from qd_envs.robot.elementwise import where
from qd_envs.robot.geometry import rotate
from qd_envs.robot.kinematics import COS, SIN, X, Y
from qd_envs.robot.lanes import load, store
from qd_envs.robot.stepping import ARRIVED, RobotSimulator, RobotTask
from qd_envs.task import Evaluation


class GauntletDriver(NamedTuple):
    """A ``Driver`` whose total is the closeness to the goal."""

    world: World

    def restart_robot(self, state: np.ndarray, lane: int) -> None:
        restart(self.world, state, lane)

    def look(self, state: np.ndarray, first: int, count: int, seen: np.ndarray) -> None:
        observe(self.world, state, fetch_walls(self.world, state, count)[1], seen)

    def advance(
        self, state: np.ndarray, first: int, count: int, signals: np.ndarray, seen: np.ndarray
    ) -> None:
        to_touch, to_see = fetch_walls(self.world, state, count)
        act(self.world, state, to_touch, load(signals, 0), load(signals, 1))
        store(signals, ARRIVED, where(at_goal(self.world, load(state, X), load(state, Y)), 1.0, 0.0))
        observe(self.world, state, to_see, seen)

    def settle(self, state: np.ndarray, signals: np.ndarray, lane: int, total: float) -> tuple[float, float]:
        score = closeness(self.world, np.float64(state[X, lane]), np.float64(state[Y, lane]))
        return score - total, score


class GauntletSimulator(RobotSimulator):
    """``count`` robots in the gauntlet of ``task``."""

    def __init__(self, task: RobotTask, count: int) -> None:
        world = task.world
        self.observation_space = Box(0.0, 1.0, (INPUTS,))
        self._samples = np.arange(0, world.ticks, FEATURE_STRIDE) + FEATURE_STRIDE
        start = closeness(world, world.start_x, world.start_y)
        super().__init__(
            task,
            GauntletDriver(world),
            count,
            state_rows=state_rows(world),
            steps=world.ticks,
            first_total=start,
        )

    def reset(self, rows: np.ndarray, rng: np.random.Generator, options: dict[str, Any]) -> None:
        if options:
            raise ValueError(f"The gauntlet has no reset options, but got {sorted(options)}.")
        self._restart(rows)

    def evaluation(self, rows: np.ndarray) -> Evaluation:
        return self.task.evaluation(*self._episodes(rows, self._samples))

    def _rays(self, state: np.ndarray, observation: np.ndarray) -> np.ndarray:
        angles = np.radians(RANGEFINDER_DEGREES)
        lengths = SENSOR_RANGE * (1 - observation[: len(angles)])
        return (lengths * rotate(*state[[COS, SIN]], np.cos(angles), np.sin(angles))).T
