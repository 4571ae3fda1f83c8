"""What a task provides to become a Gymnasium environment, single and vector alike."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from qd_envs.task import Evaluation


class Simulator(ABC):
    """Several copies of an episode. ``rows`` is always a boolean mask over the copies."""

    # Of one copy.
    observation_space: Box
    action_space: Box
    # The task whose `evaluate` the episodes reproduce.
    task: Any

    @abstractmethod
    def reset(self, rows: np.ndarray, rng: np.random.Generator, options: dict[str, Any]) -> None:
        """Starts a new episode in these rows."""

    @abstractmethod
    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Steps these rows with their finite float64 ``actions``, which has a row for every copy.

        Returns new arrays of every copy's reward, termination and truncation. The other rows are about to be
        reset, so their state and their results do not matter.
        """

    @abstractmethod
    def observe(self) -> np.ndarray:
        """Returns a new array of every copy's observation."""

    @abstractmethod
    def evaluation(self, rows: np.ndarray) -> Evaluation:
        """Describes the episodes in these rows, which have just ended, in new arrays."""

    @abstractmethod
    def render(self, row: int) -> np.ndarray:
        """Returns one copy as a ``(height, width, 3)`` uint8 picture."""


class OneStepSimulator(Simulator):
    """Episodes of one step, whose action is a solution, reward its objective, and observation its features.

    Args:
        task: A task with a ``render`` method.
        count: The number of copies.
        action_scale: The solution is the action times this, so that actions can lie within ±1. They are not
            clipped.
        feature_bound: The largest magnitude of a feature.
    """

    def __init__(self, task: Any, count: int, *, action_scale: float, feature_bound: float = 1.0) -> None:
        self.task = task
        self.action_space = Box(-1.0, 1.0, (task.solution_dim,))
        self.observation_space = Box(-feature_bound, feature_bound, (task.feature_dim,))
        self._action_scale = action_scale
        self._solutions = np.zeros((count, task.solution_dim))
        self._observations = np.zeros((count, task.feature_dim), np.float32)

    def reset(self, rows: np.ndarray, rng: np.random.Generator, options: dict[str, Any]) -> None:
        self._solutions[rows] = self._observations[rows] = 0

    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        solutions = actions[rows] * self._action_scale
        self._evaluation = self.task.evaluate(solutions)
        self._solutions[rows], self._observations[rows] = solutions, self._evaluation.features
        rewards = np.zeros(len(rows))
        rewards[rows] = self._evaluation.objective
        return rewards, rows.copy(), np.zeros(len(rows), bool)

    def observe(self) -> np.ndarray:
        return self._observations.copy()

    def evaluation(self, rows: np.ndarray) -> Evaluation:
        return self._evaluation

    def render(self, row: int) -> np.ndarray:
        return self.task.render(self._solutions[row])
