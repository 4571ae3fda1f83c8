"""Best-of-n: spend the whole budget on random solutions, and keep the best or a varied pick."""

from dataclasses import replace
from functools import partial

import numpy as np
from ribs.archives import ArchiveBase
from ribs.emitters import EmitterBase

from qd_envs import Task
from qd_envs.task import FullTask
from ribs_qdhf.archives.hand_made.populations import DistinctPopulation
from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.experiments.tasks import initial_solutions
from ribs_qdhf.picking.picks import pick
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

PICKED_FROM = 4  # A varied pick takes its choice from the best, this many times its size.
SCORE_GIVEN_UP = 1.0  # By a varied pick, against best-of-n's mean objective.


class RandomEmitter(EmitterBase):
    """Draws from the task's ``initial_solutions``, whatever the archive holds.

    Args:
        initial: The first batch.
        candidates: Each later solution is the one, of this many, that is furthest from the one before it.
    """

    state_tag = "random emitter"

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
        if candidates > 1 and initial.dtype.hasobject:
            raise ValueError("best-of-n-plus needs solutions that are numbers. For text, use best-of-n.")
        self.batch_size = batch_size
        self._task = FullTask.of(task)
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
        # Only a chain goes on from its last solution.
        self._previous = batch[-1].copy() if self._candidates > 1 else np.empty(0)
        return batch

    def state_dict(self) -> State:
        """The generator, and the last solution."""
        return {"rng": self._rng, "previous": self._previous}

    def load_state_dict(self, state: State) -> None:
        self._rng, self._previous = state["rng"], state["previous"]
        if self._previous is not None and self._candidates > 1:
            check_array("previous", [self._previous], self._task.solution_shape)

    def _chain(self, start: np.ndarray, count: int) -> np.ndarray:
        chain = [start]
        for _ in range(count):
            candidates = self._draw(self._candidates)
            chain.append(candidates[np.square(candidates - chain[-1]).sum(axis=1).argmax()].copy())
        return np.array(chain)

    def _draw(self, count: int) -> np.ndarray:
        drawn = initial_solutions(self._task, count, int(self._rng.integers(2**32)))
        return drawn.astype(self._initial.dtype)


def best_of_n(parts: Parts, candidates: int = 1, depth: int = 1) -> Search:
    """Keeps as many solutions as a learned archive could hold, times ``depth``."""
    archive = DistinctPopulation(capacity=depth * parts.capacity(), measure_dim=0, **parts.archive_options())
    emitter = RandomEmitter(
        archive, parts.task, parts.initial, parts.use("batch_size"), candidates, parts.seed()
    )
    return parts.hand_made(archive, [], emitter)


def most_varied(objective: np.ndarray, features: np.ndarray, count: int) -> np.ndarray:
    """The rows of the most varied `pick` whose mean objective is nearly that of the best ``count``."""
    count = min(count, len(np.unique(features, axis=0)))
    lowest = np.sort(objective)[-count:].mean() - SCORE_GIVEN_UP
    for quality in np.linspace(0, 1, 41):
        if objective[rows := pick(features, objective, count, quality=quality)].mean() >= lowest:
            break
    return rows


def varied_pick(parts: Parts) -> Search:
    """Gives up a little of best-of-n's objective for variety, by plain distance between features."""
    count = parts.capacity()
    return replace(best_of_n(parts, depth=PICKED_FROM), choose=partial(most_varied, count=count))


METHODS: dict[str, Method] = {
    "best-of-n": best_of_n,
    "best-of-n-plus": partial(best_of_n, candidates=100),
    "varied-pick": varied_pick,
}
