"""Steady-state populations, as pyribs archives: novelty search and its kin, and plain fitness."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.archives.capacity_archive import CapacityArchive
from ribs_qdhf.archives.hand_made.novelty import Novelty
from ribs_qdhf.archives.ranking import pareto_ranks
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.rows import Rows, State, distinct, take
from ribs_qdhf.validation import check_array, check_places, check_rows, layout_of


class _Population(CapacityArchive):
    """Children join the members, all are weighed, and the lightest leave. Among equals, the oldest leaves."""

    def __init__(self, *, capacity: int, **options: Any) -> None:
        super().__init__(capacity=capacity, **options)
        self._layout = layout_of(self) | {"measures": ((int(self.measure_dim),), self.dtypes["measures"])}
        self._forget()

    def _forget(self) -> None:
        # For each member, oldest first.
        self._slots, self._objective, self._weights = np.empty(0, np.int64), np.empty(0), np.empty(0)

    def _weigh(self, children: Rows, objective: np.ndarray) -> tuple[np.ndarray, Rows]:
        """The chance to breed of the members and then the children, and more to report about each."""
        raise NotImplementedError

    def _keep(self, stays: np.ndarray) -> None:
        """Follows ``_weigh``, with a mask over the same rows."""

    def add(
        self, solution: ArrayLike, objective: ArrayLike | None, measures: ArrayLike, **fields: Any
    ) -> Rows:
        """Offers a batch. Each one's ``status`` is 2 if it stays, or else 0. Its ``value`` is its weight."""
        given = {"solution": solution, "objective": objective, "measures": measures, **fields}
        children = check_rows(self._layout, given, also_finite=("measures",))
        members = len(self)
        objectives = np.concatenate([self._objective, children["objective"]])
        weights, details = self._weigh(children, objectives)
        stays = np.ones(len(weights), bool)
        if (excess := len(weights) - self.capacity) > 0:
            cutoff = np.partition(weights, excess - 1)[excess - 1]
            stays = weights >= cutoff
            stays[(weights == cutoff).nonzero()[0][: stays.sum() - self.capacity]] = False
        self._keep(stays)

        joining = stays[members:]
        free = np.concatenate(
            [self._slots[~stays[:members]], np.arange(members, min(len(stays), self.capacity))]
        )
        self._store.add(free, take(children, joining))
        self._slots = np.concatenate([self._slots[stays[:members]], free])
        self._objective, self._weights = objectives[stays], weights[stays]
        return {"status": joining * np.int32(2), **take({"value": weights, **details}, slice(members, None))}

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` members by roulette, on their weights as of the last ``add``."""
        return self._store.retrieve(self._slots[roulette(self._rng, self._weights, n, replace)])[1]

    def clear(self) -> None:
        """Drops every member."""
        self._store.clear()
        self._forget()

    def state_dict(self) -> State:
        """The members, their slots from the oldest on, and their weights in that order."""
        return super().state_dict() | {"by_age": self._slots, "weights": self._weights}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        slots = check_array("by_age", state["by_age"], (), dtype=np.int64, rows=len(self))
        self._slots = check_places("by_age", slots, len(self))
        self._objective = self.data("objective")[slots].astype(float)
        self._weights = check_array("weights", state["weights"], (), rows=len(self))


class FitnessPopulation(_Population):
    """Keeps the best solutions, and breeds them in proportion to their objective.

    If any objective is negative, weights are counted up from the lowest. Measures are stored, and not used.

    Args:
        capacity: The size of the population.
        options: ``solution_dim``, ``measure_dim``, and optionally ``seed``, ``extra_fields`` and the dtypes.
    """

    state_tag = "fitness population"

    def __init__(self, *, capacity: int = 500, **options: Any) -> None:
        super().__init__(capacity=capacity, **options)

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(**cls._options_for(state))

    def _weigh(self, children: Rows, objective: np.ndarray) -> tuple[np.ndarray, Rows]:
        return objective - objective.min(initial=0), {}


class DistinctPopulation(FitnessPopulation):
    """Keeps the ``capacity`` best different solutions."""

    state_tag = "distinct population"

    def add(
        self, solution: ArrayLike, objective: ArrayLike | None, measures: ArrayLike, **fields: Any
    ) -> Rows:
        """Offers a batch. Returns each one's ``status``, 2 if it stays or else 0, and its objective."""
        given = {"solution": solution, "objective": objective, "measures": measures, **fields}
        rows = {name: np.asarray(values) for name, values in given.items()}
        ties = np.flatnonzero(np.isin(self.data("objective"), rows["objective"]))
        held = self.data("solution")[ties] if len(ties) else rows["solution"][:0]
        new = distinct(np.concatenate([held, rows["solution"]])) - len(held)
        new = new[new >= 0]
        status = np.zeros(len(rows["solution"]), np.int32)
        status[new] = super().add(**take(rows, new))["status"]
        return {"status": status, "value": rows["objective"]}


class NoveltyPopulation(_Population):
    """Keeps and breeds the most novel solutions: NS, NSLC, NS-NS or NS-NSLC.

    With one novelty, a member's weight is that novelty. With several, or with local competition, members are
    Pareto-ranked on them all: the last front weighs 1, the one before it 2, and so on.

    Args:
        novelties: One for each measure. The archive's measures are theirs side by side, in this order.
        local_competition: The name of the measure in whose neighbourhoods members also compete on objective.
        capacity: The size of the population.
        options: ``solution_dim``, and optionally ``seed``, ``extra_fields`` and the dtypes.
    """

    state_tag = "novelty population"

    def __init__(
        self,
        novelties: Mapping[str, Novelty],
        *,
        local_competition: str | None = None,
        capacity: int = 500,
        **options: Any,
    ) -> None:
        if not (
            isinstance(novelties, Mapping)
            and novelties
            and all(isinstance(n, Novelty) for n in novelties.values())
        ):
            raise ValueError(f"novelties must be a dict of at least one Novelty, but got {novelties!r}.")
        if local_competition is not None and local_competition not in novelties:
            raise ValueError(
                f"local_competition must be one of {list(novelties)}, but got {local_competition!r}."
            )
        self.novelties = {name: deepcopy(novelty) for name, novelty in novelties.items()}
        self.local_competition = local_competition
        self.lower_bounds = np.concatenate([novelty.lower_bounds for novelty in novelties.values()])
        self.upper_bounds = np.concatenate([novelty.upper_bounds for novelty in novelties.values()])
        super().__init__(capacity=capacity, measure_dim=len(self.lower_bounds), **options)

    def state_dict(self) -> State:
        """The population, each novelty, and the members' ids there from the oldest on."""
        state = super().state_dict()
        state["options"]["local_competition"] = self.local_competition
        return state | {"novelties": self.novelties, "ids": self._ids}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        options = cls._options_for(state)
        del options["measure_dim"]
        return cls(state["novelties"], local_competition=state["options"]["local_competition"], **options)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for name in self.novelties:
            self.novelties[name] = novelty = state["novelties"][name]
            self._ids[name] = novelty.check_members(state["ids"][name], len(self))

    def _forget(self) -> None:
        super()._forget()
        self._ids = {name: np.empty(0, np.int64) for name in self.novelties}
        for novelty in self.novelties.values():
            novelty.clear()

    def _weigh(self, children: Rows, objective: np.ndarray) -> tuple[np.ndarray, Rows]:
        scores, start = {}, 0
        for name, novelty in self.novelties.items():
            new = novelty.add(children["measures"][:, start : start + novelty.measure_dim])
            start += novelty.measure_dim
            self._ids[name] = ids = np.concatenate([self._ids[name], new])
            scores["novelty" if len(self.novelties) == 1 else f"novelty_{name}"] = novelty.scores(ids)
            if name == self.local_competition:
                scores["local_competition"] = novelty.local_competition(ids, objective)
        if len(scores) == 1:
            return scores["novelty"].astype(float), scores
        ranks = pareto_ranks(np.array(list(scores.values()), float).T)
        return ranks.max(initial=0) + 1.0 - ranks, scores

    def _keep(self, stays: np.ndarray) -> None:
        for name, novelty in self.novelties.items():
            novelty.release(self._ids[name][~stays])
            self._ids[name] = self._ids[name][stays]
