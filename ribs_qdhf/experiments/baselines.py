"""Best-of-n: spend the whole budget on random solutions, and keep the best."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase
from ribs.emitters import EmitterBase

from qd_envs import Task
from ribs_qdhf.archives.populations import FitnessPopulation
from ribs_qdhf.experiments.parts import Parts, Search
from ribs_qdhf.rows import Rows, distinct, take


class BestArchive(FitnessPopulation):
    """Keeps the ``capacity`` best different solutions."""

    def add(
        self, solution: ArrayLike, objective: ArrayLike | None, measures: ArrayLike, **fields: Any
    ) -> Rows:
        """Offers a batch. Returns each one's ``status``, 2 if it stays or else 0, and its objective."""
        given = {"solution": solution, "objective": objective, "measures": measures, **fields}
        rows = {name: np.asarray(values) for name, values in given.items()}
        # A run reports a copy of another solution in the place of an invalid one.
        ties = np.flatnonzero(np.isin(self.data("objective"), rows["objective"]))
        held = self.data("solution")[ties] if len(ties) else rows["solution"][:0]
        new = distinct(np.concatenate([held, rows["solution"]])) - len(held)
        new = new[new >= 0]
        status = np.zeros(len(rows["solution"]), np.int32)
        status[new] = super().add(**take(rows, new))["status"]
        return {"status": status, "value": rows["objective"]}


class RandomEmitter(EmitterBase):
    """Draws from the task's ``initial_solutions``, whatever the archive holds.

    Args:
        initial: The first batch.
        candidates: Each later solution is the one, of this many, that is furthest from the one before it.
    """

    def __init__(
        self,
        archive: ArchiveBase,
        task: Task,
        initial: np.ndarray,
        batch_size: int,
        candidates: int,
        seed: int,
    ) -> None:
        super().__init__(
            archive, solution_dim=task.solution_dim, bounds=None, lower_bounds=None, upper_bounds=None
        )
        self.batch_size = batch_size
        self._task = task
        self._initial = initial
        self._candidates = candidates
        self._rng = np.random.default_rng(seed)
        self._previous: np.ndarray | None = None

    def ask(self) -> np.ndarray:
        """Returns the next batch."""
        if self._previous is None and self._candidates == 1:
            # The start of every other method with this seed, so a task with a cache evaluates it once.
            batch = self._initial.copy()
        elif self._previous is None:
            batch = self._chain(self._initial[0], len(self._initial) - 1)
        elif self._candidates == 1:
            batch = self._draw(self.batch_size)
        else:
            batch = self._chain(self._previous, self.batch_size)[1:]
        self._previous = batch[-1].copy()
        return batch

    def _chain(self, start: np.ndarray, count: int) -> np.ndarray:
        chain = [start]
        for _ in range(count):
            candidates = self._draw(self._candidates)
            chain.append(candidates[np.square(candidates - chain[-1]).sum(axis=1).argmax()].copy())
        return np.array(chain)

    def _draw(self, count: int) -> np.ndarray:
        return np.array(
            self._task.initial_solutions(count, int(self._rng.integers(2**32))), self._initial.dtype
        )


def best_of_n(parts: Parts, candidates: int = 1) -> Search:
    """Keeps as many solutions as a learned archive could hold."""
    settings = parts.settings
    archive = BestArchive(capacity=math.prod(settings.dims), measure_dim=0, **parts.archive_options())
    emitter = RandomEmitter(archive, parts.task, parts.initial, settings.batch_size, candidates, parts.seed())
    return parts.hand_made(archive, [], emitter)


METHODS: dict[str, Callable[[Parts], Search]] = {
    "best-of-n": best_of_n,
    "best-of-n-plus": partial(best_of_n, candidates=100),
}
