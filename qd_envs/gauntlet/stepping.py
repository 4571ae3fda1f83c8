"""Many robots stepped one action at a time, by the same code that runs whole episodes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from qd_envs.gauntlet.rules import FEATURE_STRIDE, INPUTS, OUTPUTS, RANGEFINDER_DEGREES, SENSOR_RANGE
from qd_envs.gauntlet.simulation import (
    COS,
    SIN,
    World,
    X,
    Y,
    act,
    at_goal,
    closeness,
    fetch_walls,
    observe,
    restart,
    state_rows,
)
from qd_envs.gym.simulator import Simulator
from qd_envs.robot.compiling import kernel
from qd_envs.robot.direction import PERIODS, measure_direction, quadrant
from qd_envs.robot.elementwise import where
from qd_envs.robot.geometry import rotate
from qd_envs.robot.lanes import WIDTH, copy_from_lanes, copy_to_lane, lane_blocks, lane_rows, load, store
from qd_envs.task import Evaluation

if TYPE_CHECKING:
    from qd_envs.gauntlet.task import GauntletTask


@kernel
def _reset(world: World, states: np.ndarray, rows: np.ndarray, observations: np.ndarray) -> None:
    scratch = lane_rows(INPUTS)
    for block in range(len(states)):
        state, first, changed = states[block], block * WIDTH, False
        count = min(WIDTH, len(rows) - first)
        for lane in range(count):
            if rows[first + lane]:
                restart(world, state, lane)
                changed = True
        if changed:
            observe(world, state, fetch_walls(world, state, count)[1], scratch)
            copy_from_lanes(scratch, 0, observations[first : first + WIDTH])


@kernel
def _step(
    world: World,
    states: np.ndarray,
    actions: np.ndarray,
    ticks: np.ndarray,
    paths: np.ndarray,
    quadrants: np.ndarray,
    scores: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
) -> None:
    scratch = lane_rows(INPUTS)
    for block in range(len(states)):
        state, first = states[block], block * WIDTH
        count = min(WIDTH, len(actions) - first)
        store(scratch, 2, quadrant(load(state, COS), load(state, SIN)))
        for lane in range(count):
            copy_to_lane(scratch, lane, actions, first + lane)
        touched, seen = fetch_walls(world, state, count)
        act(world, state, touched, load(scratch, 0), load(scratch, 1))
        store(scratch, 0, where(at_goal(world, load(state, X), load(state, Y)), 1.0, 0.0))
        for lane in range(count):
            robot, x, y = first + lane, state[X, lane], state[Y, lane]
            # A robot whose episode has ended takes one more step before its reset.
            tick = min(ticks[robot], world.ticks - 1)
            paths[tick, robot, 0], paths[tick, robot, 1] = x, y
            quadrants[robot, tick], ticks[robot] = np.int32(scratch[2, lane]), tick + 1
            score = closeness(world, np.float64(x), np.float64(y))
            rewards[robot], scores[robot] = score - scores[robot], score
            ends[0, robot], ends[1, robot] = scratch[0, lane] > 0, tick + 1 >= world.ticks
        observe(world, state, seen, scratch)
        copy_from_lanes(scratch, 0, observations[first : first + WIDTH])


@kernel
def _directions(quadrants: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    directions = np.empty((len(ticks), PERIODS))
    for robot in range(len(ticks)):
        measure_direction(quadrants[robot], ticks[robot], directions[robot])
    return directions


class GauntletSimulator(Simulator):
    """``count`` robots in the gauntlet of ``task``."""

    def __init__(self, task: "GauntletTask", count: int) -> None:
        self.task, self._world = task, task.world
        self.observation_space = Box(0.0, 1.0, (INPUTS,))
        self.action_space = Box(-1.0, 1.0, (OUTPUTS,))
        self.states = lane_blocks(-(-count // WIDTH), state_rows(task.world))
        self._ticks, self._closeness = np.zeros(count, np.int64), np.zeros(count)
        # By tick first, so that a step writes to neighbouring places.
        self._paths = np.zeros((task.world.ticks, count, 2), np.float32)
        self._quadrants = np.zeros((count, task.world.ticks), np.uint8)
        self._observations = np.zeros((count, INPUTS), np.float32)
        self._start_closeness = task.closeness(np.array([task.course.start]))[0]
        self._restart(np.ones(count, bool))

    def reset(self, rows: np.ndarray, rng: np.random.Generator, options: dict[str, Any]) -> None:
        if options:
            raise ValueError(f"The gauntlet has no reset options, but got {sorted(options)}.")
        self._restart(rows)

    def _restart(self, rows: np.ndarray) -> None:
        self._ticks[rows], self._closeness[rows] = 0, self._start_closeness
        _reset(self._world, self.states, rows, self._observations)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, ends = np.empty(len(rows)), np.empty((2, len(rows)), bool)
        robots = self._ticks, self._paths, self._quadrants, self._closeness
        _step(self._world, self.states, actions, *robots, self._observations, rewards, ends)
        return rewards, ends[0], ends[1]

    def observe(self) -> np.ndarray:
        return self._observations.copy()

    def evaluation(self, rows: np.ndarray) -> Evaluation:
        ticks = self._ticks[rows]
        samples = (
            np.minimum(FEATURE_STRIDE * np.arange(1, self.task.feature_dim // 2 + 1), ticks[:, None]) - 1
        )
        paths = self._paths[samples, np.flatnonzero(rows)[:, None]].reshape(len(ticks), -1)
        return self.task.evaluation(paths, _directions(self._quadrants[rows], ticks))

    def render(self, row: int) -> np.ndarray:
        heading = self.states[row // WIDTH, [COS, SIN], row % WIDTH]
        angles = np.radians(RANGEFINDER_DEGREES)
        lengths = SENSOR_RANGE * (1 - self._observations[row, : len(angles)])
        rays = lengths * rotate(*heading, np.cos(angles), np.sin(angles))
        path = np.vstack([self.task.course.start, self._paths[: self._ticks[row], row]])
        return self.task.scene.frame(path, heading, rays.T)
