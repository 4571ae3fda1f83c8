"""A planar robot arm."""

from qd_envs.arm.task import ArmTask

__all__ = ["ArmTask"]
