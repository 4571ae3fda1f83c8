"""Between tasks and Gymnasium, in both directions."""

from qd_envs.gym.base import SimulatorEnv, SimulatorVectorEnv
from qd_envs.gym.simulator import OneStepSimulator, Simulator

__all__ = ["OneStepSimulator", "Simulator", "SimulatorEnv", "SimulatorVectorEnv"]
