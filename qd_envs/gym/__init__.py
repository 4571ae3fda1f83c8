"""Between tasks and Gymnasium, in both directions."""

from qd_envs.gym.base import SimulatorEnv, SimulatorVectorEnv
from qd_envs.gym.simulator import OneStepSimulator, Simulator
from qd_envs.gym.task import GymTask

__all__ = ["GymTask", "OneStepSimulator", "Simulator", "SimulatorEnv", "SimulatorVectorEnv"]
