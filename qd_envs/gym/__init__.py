"""Between tasks and Gymnasium, in both directions."""

from qd_envs.gym.base import SimulatorEnv, SimulatorVectorEnv
from qd_envs.gym.task import GymTask
from qd_envs.simulator import OneStepSimulator, Simulator

__all__ = ["GymTask", "OneStepSimulator", "Simulator", "SimulatorEnv", "SimulatorVectorEnv"]
