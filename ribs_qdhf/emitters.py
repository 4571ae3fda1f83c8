"""Emitters for solutions that may need their own mutation operator."""

from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase
from ribs.emitters import EmitterBase

from ribs_qdhf.archives.hand_made.multi_measure import MultiMeasureArchive
from ribs_qdhf.archives.hand_made.parent_pool import ParentPool
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count

Mutate = Callable[[np.ndarray, float, np.random.Generator], ArrayLike]

# The ways to make a child, what `sigma` is multiplied by, and their odds when exploring and when refining.
# The crossovers come last, so that leaving them out changes no other's number.
_WAYS = [
    ("mutate", 6, 0.7, 0.4),
    ("refine", 0.12, 0, 2),
    ("refine", 0.6, 0.3, 2),
    ("refine", 3, 0.5, 0.3),
    ("refine", 12, 1.3, 0.2),
    ("mix", 0, 1, 0.4),
    ("line", 0, 0.5, 1.5),
]
# When exploring and when refining.
_PRESSURE = (2, 5)  # What the whole range of the objective adds to the log of a parent's weight.
_GUIDED = (0.45, 0.2)  # The share of parents from the guide.
_LINE_SIGMA = 0.3  # Of the way to the mate.
_GROUP = 64  # Children that one call of an operator makes.
_MATES = 8  # Of which the most similar is taken.


class MutationEmitter(EmitterBase):
    """Draws parents from the archive, and returns ``mutate(parents, sigma, rng)``.

    Args:
        archive: Gives the parents.
        mutate: Returns one child for each row of ``parents``. A task's ``mutate`` method is one. None adds
            Gaussian noise.
        sigma: Passed to ``mutate``.
        initial_solutions: ``(n, solution_dim)`` to return while the archive is empty.
        batch_size: The number of children per ``ask``.
        seed: Seeds the generator that ``mutate`` is given.
    """

    state_tag = "mutation emitter"

    def __init__(
        self,
        archive: ArchiveBase,
        *,
        mutate: Mutate | None,
        sigma: float,
        initial_solutions: ArrayLike,
        batch_size: int = 64,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            archive, solution_dim=archive.solution_dim, bounds=None, lower_bounds=None, upper_bounds=None
        )
        if mutate is not None and not callable(mutate):
            raise TypeError(f"mutate must be a function of parents, sigma and rng, but got {mutate!r}.")
        if mutate is None and archive.dtypes["solution"].kind == "O":
            raise ValueError("Noise can't be added to text or other data: give mutate(parents, sigma, rng).")
        self.mutate = mutate
        self.sigma = sigma
        self.batch_size = check_count("batch_size", batch_size)
        self.initial_solutions = self._checked("initial_solutions", initial_solutions, None).copy()
        check_count("The number of initial_solutions", len(self.initial_solutions))
        self._rng = np.random.default_rng(seed)

    def ask(self) -> np.ndarray:
        """Returns ``(batch_size, solution_dim)`` children, or at first the initial solutions."""
        if self.archive.empty:
            return self.initial_solutions.copy()
        return self._children(
            self.mutate, self.archive.sample_elites(self.batch_size)["solution"], self.sigma
        )

    def state_dict(self) -> State:
        """The generator."""
        return {"rng": self._rng}

    def load_state_dict(self, state: State) -> None:
        self._rng = state["rng"]

    def _children(self, mutate: Mutate | None, parents: np.ndarray, sigma: float) -> np.ndarray:
        if parents.dtype.hasobject:  # They are the elites' own lists and dicts, which `mutate` may change.
            parents = np.frompyfunc(deepcopy, 1, 1)(parents)
        children = self._rng.normal(parents, sigma) if mutate is None else mutate(parents, sigma, self._rng)
        return self._checked("mutate's result", children, len(parents))

    def _checked(self, name: str, solutions: ArrayLike, rows: int | None) -> np.ndarray:
        return check_array(
            name, solutions, self.lower_bounds.shape, dtype=self.archive.dtypes["solution"], rows=rows
        )


class FrontierEmitter(MutationEmitter):
    """Breeds from good solutions in rarely reached cells, and from lineages that keep finding better ones.

    It keeps one parent for each cell of each member of the archive. The first member is the guide, whose
    measure should be aligned with quality. A parent's weight grows with its objective, with how late its cell
    in the guide was first reached, and with its yield: how much its children and its ancestors' have improved
    on what was known. The weight falls with the evaluations that have landed in its cells.

    It turns by degrees from exploring to refining. Then fewer parents come from the guide, the objective
    counts for more, and the other parents' children take smaller steps.

    Args:
        archive: Has at least two members, all grids or CVT archives. The guide's measures may be learned.
        explore: The iteration at which it is half way from exploring to refining.
        mutate: As for :class:`MutationEmitter`. It is given 6 times ``sigma``.
        refine: Like ``mutate``, but changes no structure. It is given from 0.12 to 12 times ``sigma``.
        crossover: Whether some children mix two similar parents' numbers, or lie on the line through them.
        options: ``sigma``, ``initial_solutions``, ``batch_size`` and ``seed``.
    """

    state_tag = "frontier emitter"

    def __init__(
        self,
        archive: MultiMeasureArchive,
        *,
        explore: int,
        mutate: Mutate | None = None,
        refine: Mutate | None = None,
        crossover: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(archive, mutate=mutate, **options)
        if crossover and archive.dtypes["solution"].kind == "O":
            raise ValueError("crossover needs solutions that are numbers.")
        self.explore = check_count("explore", explore, minimum=0)
        self.refine = refine
        odds = np.array([odds for way, _, *odds in _WAYS if crossover or way in ("mutate", "refine")]).T
        self._odds = odds / odds.sum(axis=1, keepdims=True)
        self._pool = ParentPool(archive, self.lower_bounds.shape)
        self._drawn = np.empty(0, np.int64)  # The cell of each child's parent, until `tell`.
        self._iteration = 0

    def ask(self) -> np.ndarray:
        """Returns ``(batch_size, solution_dim)`` children, or at first the initial solutions."""
        if self._iteration == 0:
            return self.initial_solutions.copy()
        # Rounded by chance, so that the shares hold for batches of any size.
        guided = int(self.batch_size * self._now(_GUIDED) + self._rng.random())
        self._drawn = self._pool.draw(self._rng, guided, self.batch_size - guided, self._now(_PRESSURE))
        parents, children = self._pool.solutions(self._drawn), []
        for start, stop, odds in [(0, guided, self._odds[0]), (guided, len(parents), self._now(self._odds))]:
            firsts = range(start, stop, max(_GROUP, self.batch_size // 100))
            ways = roulette(self._rng, odds, len(firsts))
            for rows, way in zip(pairwise([*firsts, stop]), ways, strict=True):
                children.append(self._varied(way, parents[slice(*rows)], parents))
        return np.concatenate(children)

    def tell(
        self, solution: ArrayLike, objective: ArrayLike, measures: ArrayLike, add_info: Any, **fields: Any
    ) -> None:
        """Counts the visits, credits the parents, and lets children take their places."""
        valid = add_info.get("valid", slice(None))
        told = {"solution": solution, "objective": objective, "measures": measures, **fields}
        rows = {name: np.asarray(values)[valid] for name, values in told.items()}
        drawn = self._drawn[valid] if len(self._drawn) == len(np.asarray(objective)) else None
        self._pool.offer(rows, drawn, self._now(_PRESSURE))
        self._drawn, self._iteration = self._drawn[:0], self._iteration + 1

    def state_dict(self) -> State:
        """The generator, and the parents."""
        return super().state_dict() | self._pool.state_dict() | {"iteration": self._iteration}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._pool.load_state_dict(state)
        self._iteration = state["iteration"]

    def _now(self, ends: Any) -> Any:
        """What lies between a value for exploring and one for refining, at this iteration."""
        share = min(1, self._iteration / (2 * self.explore or 1))
        return (1 - share) * ends[0] + share * ends[1]

    def _varied(self, number: int, parents: np.ndarray, batch: np.ndarray) -> np.ndarray:
        way, scale, _, _ = _WAYS[number]
        if way in ("mutate", "refine"):
            operator = self.refine if way == "refine" and self.refine else self.mutate
            return self._children(operator, parents, self.sigma * scale)
        count = len(parents)
        offered = batch[self._rng.integers(len(batch), size=(count, _MATES))]
        gaps = np.square(offered - parents[:, None], dtype=float).reshape(count, _MATES, -1).sum(axis=2)
        mates = offered[np.arange(count), np.where(gaps > 0, gaps, np.inf).argmin(axis=1)]
        if way == "mix":
            return np.where(self._rng.random(parents.shape) < 0.5, mates, parents)
        steps = self._rng.normal(0, _LINE_SIGMA, count)
        return (parents + ((mates - parents).T * steps).T).astype(parents.dtype)
