"""The Kheperax maze."""

from qd_envs.maze.kheperax import kheperax_options
from qd_envs.maze.task import MazeTask
from qd_envs.robot.layout import Layout

__all__ = ["Layout", "MazeTask", "kheperax_options"]
