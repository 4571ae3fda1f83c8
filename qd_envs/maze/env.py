"""The maze as a Gymnasium environment."""

from typing import Any

from qd_envs.gym import SimulatorEnv, SimulatorVectorEnv
from qd_envs.maze.stepping import MazeSimulator
from qd_envs.maze.task import MazeTask


def _simulator(count: int, **options: Any) -> MazeSimulator:
    return MazeSimulator(MazeTask(**options), count)


class MazeEnv(SimulatorEnv):
    """``qd_envs/Maze-v0``: drive the robot step by step. It takes ``MazeTask``'s options.

    Action: the left and right wheel speeds, as shares of ``max_speed``, clipped to ±1.
    Observation: each laser's distance, or -1 with nothing in range; then two bumpers, 1 if pressed, else -1.
    Reward: Kheperax's. By default, minus the sum of the squared wheel speeds, so standing still earns most.
    To train an agent that goes somewhere, pass ``objective="target"``.
    Start: the layout's. ``reset(seed=...)`` seeds the noise. ``options={"noise_keys": ...}`` replays the
    noise that ``evaluate`` gives a solution.
    End: truncated after ``max_episode_steps`` actions or ``episode_length`` ticks, and terminated at the
    target if the objective has one. That step has ``objective``, ``features`` and ``measures`` in ``info``.
    """

    simulator_class = _simulator


class MazeVectorEnv(SimulatorVectorEnv):
    """Many copies of ``MazeEnv``, stepped by one kernel."""

    simulator_class = _simulator
    has_episode_length = True
