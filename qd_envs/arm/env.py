"""The arm as a Gymnasium environment."""

import math
from typing import Any

from qd_envs.arm.task import ArmTask
from qd_envs.gym import OneStepSimulator, SimulatorEnv, SimulatorVectorEnv


def _simulator(count: int, **options: Any) -> OneStepSimulator:
    return OneStepSimulator(ArmTask(**options), count, action_scale=math.pi)


class ArmEnv(SimulatorEnv):
    """``qd_envs/Arm-v0``: pose the arm, in an episode of one step. It takes ``ArmTask``'s options.

    Action: each joint's angle divided by π. Values beyond ±1 are not clipped.
    Observation: zeros at the start, then the task's features.
    Reward: the task's objective.
    End: the first step terminates, with ``objective``, ``features`` and ``measures`` in ``info``.
    """

    simulator_class = _simulator


class ArmVectorEnv(SimulatorVectorEnv):
    """Many copies of ``ArmEnv``, evaluated as one batch."""

    simulator_class = _simulator
