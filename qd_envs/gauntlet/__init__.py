"""A reconstruction of Pugh, Soros and Stanley's QD-Gauntlet."""

from qd_envs.gauntlet.task import GauntletTask

__all__ = ["GauntletTask"]
