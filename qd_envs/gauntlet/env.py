"""The gauntlet as a Gymnasium environment."""

from typing import Any

from qd_envs.gauntlet.stepping import GauntletSimulator
from qd_envs.gauntlet.task import GauntletTask
from qd_envs.gym import SimulatorEnv, SimulatorVectorEnv


def _simulator(count: int, **options: Any) -> GauntletSimulator:
    return GauntletSimulator(GauntletTask(**options), count)


class GauntletEnv(SimulatorEnv):
    """``qd_envs/Gauntlet-v0``: drive the robot tick by tick. It takes ``GauntletTask``'s options.

    Action: turn anticlockwise by up to 12°, and accelerate by up to 1, each from -1 to 1. Speed stays within
    ±6. A move into a wall is undone, and the new heading and speed are kept.
    Observation: six rangefinders at -90, -45, 0, 45, 90 and 180°, each ``1 - distance / 100`` or 0; then a 1
    for the quarter that holds the goal, out of ahead, right, behind and left.
    Reward: the gain in straight-line closeness to the goal, which is the task's objective.
    Start: at the bottom, at rest, facing north. Nothing is random.
    End: terminated within 20 of the goal, and truncated after ``max_episode_steps`` or ``episode_length``
    ticks. That step has ``objective``, ``features`` and ``measures`` in ``info``.
    """

    simulator_class = _simulator


class GauntletVectorEnv(SimulatorVectorEnv):
    """Many copies of ``GauntletEnv``, stepped by one kernel."""

    simulator_class = _simulator
    has_episode_length = True
