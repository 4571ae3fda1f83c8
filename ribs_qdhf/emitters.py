"""Emitters for solutions that may need their own mutation operator."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase, CVTArchive, GridArchive
from ribs.emitters import EmitterBase

from ribs_qdhf.archives.hand_made.multi_measure import MultiMeasureArchive
from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count, check_places

Mutate = Callable[[np.ndarray, float, np.random.Generator], ArrayLike]
# Added to every count, so that a first visit does not outweigh all else.
_PRIOR_VISITS = 3.0
# How much less merit than a parent a child can have, and still take over.
_SLACK = 0.2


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
    """Breeds from good solutions in cells that few evaluations have reached, and later refines them.

    For each member of the archive it counts the evaluations that land in each cell, and keeps one parent a
    cell. The first member is the guide, whose measure should be aligned with quality. A parent's weight grows
    with its objective, and falls with the visits to its own cell and to its cell in the guide. A child takes
    over as parent unless it is clearly worse, so lineages can drift out of dead ends.

    While exploring, half the parents come from the guide, and every child comes from ``mutate``. After that a
    quarter do, the objective counts for more, and half the children come from ``refine``.

    Args:
        archive: Has at least two members, all with fixed cells, such as grids.
        explore: The number of iterations to explore for.
        mutate: As for :class:`MutationEmitter`. Each batch has a sigma from 2 to 10 times the given one.
        refine: Like ``mutate``, but makes only small changes. Each batch has 0.1 to 2 times the given sigma.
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
        **options: Any,
    ) -> None:
        super().__init__(archive, mutate=mutate, **options)
        members: dict[str, Any] = getattr(archive, "archives", {})
        if len(members) < 2:
            raise ValueError("FrontierEmitter needs a MultiMeasureArchive with at least two members.")
        for name, member in members.items():
            if not isinstance(member, GridArchive | CVTArchive) or isinstance(member, LearnedArchiveBase):
                raise ValueError(
                    f"Member {name!r} must be a GridArchive or CVTArchive with hand-made measures."
                )
        self.explore = check_count("explore", explore, minimum=0)
        self.refine = refine
        self._members = list(members.values())
        # The cells of all members are numbered in one run, the guide's first.
        self._starts = np.cumsum([0, *(member.cells for member in self._members)])
        cells = self._starts[-1]
        self._visits = np.full(cells, _PRIOR_VISITS)
        self._parents = np.zeros((cells, *self.lower_bounds.shape), archive.dtypes["solution"])
        self._objective, self._guide_cell = np.full(cells, -np.inf), np.zeros(cells, np.int64)
        self._lowest, self._highest, self._iteration = np.inf, -np.inf, 0

    def ask(self) -> np.ndarray:
        """Returns ``(batch_size, solution_dim)`` children, or at first the initial solutions."""
        if self._iteration == 0:
            return self.initial_solutions.copy()
        exploring, log_visits = self._iteration <= self.explore, np.log(self._visits)
        weights = np.exp(self._merit(self._objective) - (log_visits + log_visits[self._guide_cell]) / 2)
        # Rounded by chance, so that the shares hold for batches of any size.
        guided = int(self.batch_size * (0.5 if exploring else 0.25) + self._rng.random())
        others = np.bincount(self._rng.integers(len(self._members) - 1, size=self.batch_size - guided))
        drawn = zip(pairwise(self._starts), [guided, *others], strict=False)
        cells = [start + roulette(self._rng, weights[start:stop], count) for (start, stop), count in drawn]
        parents = self._parents[np.concatenate(cells)]

        coarse, fine = self.sigma * np.exp(self._rng.uniform(np.log([2, 0.1]), np.log([10, 2])))
        refined = np.zeros(self.batch_size, bool)
        refined[guided:] = self._rng.random(self.batch_size - guided) < (0 if exploring else 2 / 3)
        for rows, operator, sigma in [
            (~refined, self.mutate, coarse),
            (refined, self.refine or self.mutate, fine),
        ]:
            if rows.any():
                parents[rows] = self._children(operator, parents[rows], sigma)
        return parents

    def tell(
        self, solution: ArrayLike, objective: ArrayLike, measures: ArrayLike, add_info: Any, **fields: Any
    ) -> None:
        """Counts the visits, and updates the parents."""
        valid = add_info.get("valid", slice(None))
        solution, objective = np.asarray(solution)[valid], np.asarray(objective, float)[valid]
        columns = np.split(
            np.asarray(measures)[valid], np.cumsum([m.measure_dim for m in self._members[:-1]]), axis=1
        )
        cells = np.array([m.index_of(own) for m, own in zip(self._members, columns, strict=True)])
        cells = cells + self._starts[:-1, None]
        np.add.at(self._visits, cells.ravel(), 1)
        self._lowest, self._highest = min(self._lowest, objective.min()), max(self._highest, objective.max())
        self._iteration += 1

        crowding = np.log(self._visits[cells[0]] / self._visits[self._guide_cell[cells]]) / 4
        member, row = np.nonzero(
            self._merit(objective) - crowding >= self._merit(self._objective[cells]) - _SLACK
        )
        # Of several children for one cell, the first is kept.
        taken, first = np.unique(cells[member, row], return_index=True)
        row = row[first]
        self._parents[taken], self._objective[taken] = solution[row], objective[row]
        self._guide_cell[taken] = cells[0, row]

    def state_dict(self) -> State:
        """The generator, and the visits and parent of each cell that was reached."""
        cells = np.flatnonzero(self._visits > _PRIOR_VISITS)
        return super().state_dict() | {
            "cells": cells,
            **{name: values[cells] for name, values in self._by_cell().items()},
            "objective_range": [float(self._lowest), float(self._highest)],
            "iteration": self._iteration,
        }

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        cells = check_places("cells", state["cells"], len(self._visits))
        check_places("guide_cell", np.unique(state["guide_cell"]), self._starts[1])
        for name, values in self._by_cell().items():
            values[cells] = state[name]
        (self._lowest, self._highest), self._iteration = state["objective_range"], state["iteration"]

    def _by_cell(self) -> dict[str, np.ndarray]:
        return {
            "visits": self._visits,
            "parents": self._parents,
            "objective": self._objective,
            "guide_cell": self._guide_cell,
        }

    def _merit(self, objective: np.ndarray) -> np.ndarray:
        """The objective's part in the log of a weight. It does not depend on the objective's scale."""
        pressure = 2 if self._iteration <= self.explore else 5
        return (objective - self._highest) * (pressure / (self._highest - self._lowest or 1))
