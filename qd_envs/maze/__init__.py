"""The Kheperax maze."""

from qd_envs.maze.kheperax import kheperax_options
from qd_envs.maze.layout import Layout
from qd_envs.maze.task import MazeTask

__all__ = ["Layout", "MazeTask", "kheperax_options"]
