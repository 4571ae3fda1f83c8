"""The parents that a ``FrontierEmitter`` draws from: one for each cell of each member of its archive.

Merits and weights are in logs. The constants were tuned on the standard gauntlet and on layouts from 1000 up.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from ribs.archives import CVTArchive, GridArchive

from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.rows import Rows, State
from ribs_qdhf.validation import check_places

_PRIOR_VISITS = 3.0  # Added to every count, so that a first visit does not outweigh all else.
_PRIOR_CHILDREN = 4.0  # How many children the inherited yield counts as.
_HEREDITY = 0.8  # The power of its parent's yield that a child starts with.
_GUIDE_PRESSURE = 3.0
_LATENESS = 0.45  # What took long to reach is likely to be good, even where the objective deceives.
_GUIDE_SLACK, _SLACK = 0.4, 0.6  # How much less merit than a parent a child can have, and still take over.


class ParentPool:
    """The cells of all members are numbered in one run. The first member's, the guide's, come first."""

    def __init__(self, archive: Any, solution_shape: tuple[int, ...]) -> None:
        self._members = _checked_members(getattr(archive, "archives", {}))
        self._starts = np.cumsum([0, *(member.cells for member in self._members)])
        self._columns = list(pairwise(np.cumsum([0, *(member.measure_dim for member in self._members)])))
        guide, cells = self._members[0], self._starts[-1]
        self._learned = guide if isinstance(guide, LearnedArchiveBase) else None
        self._visits = np.full(cells, _PRIOR_VISITS)
        self._first_reached = np.zeros(cells)  # The log of the number of evaluations by then.
        # The objective and `first_reached` of the best that each cell has seen. The guide's are not used.
        self._records = np.tile([-np.inf, 0], (cells, 1))
        self._parents: Rows = {
            "parents": np.zeros((cells, *solution_shape), archive.dtypes["solution"]),
            "objective": np.full(cells, -np.inf),
            "guide_cell": np.zeros(cells, np.int64),
            "children": np.zeros(cells),
            "credit": np.full(cells, _PRIOR_CHILDREN),
        }
        if self._learned is not None:
            self._parents["features"] = np.zeros((cells, guide.feature_dim), guide.dtypes["features"])
        self._lowest, self._highest, self._evaluations = np.inf, -np.inf, 0
        self._frame = self._guide_frame()

    def draw(self, rng: np.random.Generator, guided: int, others: int, pressure: float) -> np.ndarray:
        """The cells of ``guided`` parents from the guide, and then of ``others`` from the other members."""
        self._follow_guide()
        parents, split, crowding = self._parents, self._starts[1], np.log(self._visits)
        objective, guide_cell = parents["objective"], parents["guide_cell"][split:]
        weights = 2 * self._log_yield(slice(None)) - 0.6 * np.log1p(parents["children"])
        weights[:split] += self._scaled(objective[:split], _GUIDE_PRESSURE) - crowding[:split]
        weights[split:] += self._merit(objective[split:], self._first_reached[guide_cell], pressure)
        weights[split:] -= 0.25 * crowding[split:] + 0.45 * crowding[guide_cell]
        weights = np.exp(weights)
        counts = [guided, *np.bincount(rng.integers(len(self._members) - 1, size=others))]
        drawn = zip(pairwise(self._starts), counts, strict=False)
        return np.concatenate([start + roulette(rng, weights[start:stop], n) for (start, stop), n in drawn])

    def solutions(self, cells: np.ndarray) -> np.ndarray:
        """Copies of these parents."""
        return self._parents["parents"][cells]

    def offer(self, rows: Rows, drawn: np.ndarray | None, pressure: float) -> None:
        """Takes in evaluated solutions, which are children of the ``drawn`` parents, or of none."""
        moves, parents, objective = self._follow_guide(), self._parents, rows["objective"].astype(float)
        cells = self._count_visits(rows["measures"])
        self._lowest, self._highest = min(self._lowest, objective.min()), max(self._highest, objective.max())

        over_records = self._set_records(cells, objective, pressure)
        inherited = np.zeros(len(objective))
        if drawn is not None:
            drawn = drawn if moves is None else moves[drawn]
            # For a child that sets a record, or lands where few have in the guide.
            credit = 0.05 + 8 * (2 * over_records).clip(0, 1).mean(axis=0) + 30 / self._visits[cells[0]]
            np.add.at(parents["credit"], drawn, credit)
            np.add.at(parents["children"], drawn, 1)
            inherited = _HEREDITY * self._log_yield(drawn)

        held, gains = parents["objective"][cells], np.empty(cells.shape)
        gains[0] = self._scaled(objective, _GUIDE_PRESSURE) - self._scaled(held[0], _GUIDE_PRESSURE)
        gains[1:] = self._merit(objective, self._first_reached[cells[0]], pressure)
        gains[1:] -= self._merit(held[1:], self._first_reached[parents["guide_cell"][cells[1:]]], pressure)
        gains += 0.6 * (inherited - self._log_yield(cells))
        gains[0] += _GUIDE_SLACK
        gains[1:] += _SLACK
        member, row = np.nonzero(gains >= 0)
        taken, first = np.unique(cells[member, row], return_index=True)
        row = row[first]  # Of several children for one cell, the first is kept.
        new = {"parents": rows["solution"], "objective": objective, "guide_cell": cells[0]}
        new |= {"children": np.zeros(len(objective)), "credit": _PRIOR_CHILDREN * np.exp(inherited)}
        for name, values in parents.items():
            values[taken] = (new[name] if name in new else rows[name])[row]

    def state_dict(self) -> State:
        """The visits and the parent of each cell that was reached."""
        self._follow_guide()
        cells = np.flatnonzero(self._visits > _PRIOR_VISITS)
        return {
            "cells": cells,
            **{name: values[cells] for name, values in self._by_cell().items()},
            "objective_range": [float(self._lowest), float(self._highest)],
            "evaluations": self._evaluations,
        }

    def load_state_dict(self, state: State) -> None:
        """The archive must be loaded first."""
        cells = check_places("cells", state["cells"], len(self._visits))
        check_places("guide_cell", np.unique(state["guide_cell"]), self._starts[1])
        for name, values in self._by_cell().items():
            values[cells] = state[name]
        (self._lowest, self._highest), self._evaluations = state["objective_range"], state["evaluations"]
        self._frame = self._guide_frame()

    def _by_cell(self) -> Rows:
        counts = {"visits": self._visits, "first_reached": self._first_reached, "records": self._records}
        return counts | self._parents

    def _count_visits(self, measures: np.ndarray) -> np.ndarray:
        """Returns the ``(members, n)`` cells."""
        members = zip(self._members, self._columns, strict=True)
        cells = np.array([member.index_of(measures[:, slice(*own)]) for member, own in members])
        cells = cells + self._starts[:-1, None]
        self._evaluations += len(measures)
        self._first_reached[cells[self._visits[cells] == _PRIOR_VISITS]] = np.log(self._evaluations)
        np.add.at(self._visits, cells.ravel(), 1)
        return cells

    def _set_records(self, cells: np.ndarray, objective: np.ndarray, pressure: float) -> np.ndarray:
        """Returns by how much each solution's merit beats the record, in each member but the guide."""
        reached, records = self._first_reached[cells[0]], self._records[cells[1:]]
        record = self._merit(records[..., 0], records[..., 1], pressure)
        over = self._merit(objective, reached, pressure) - record
        member, row = np.nonzero(over > 0)
        if len(row):
            taken = cells[1 + member, row]
            best = first_best_per_cell(taken, self._merit(objective[row], reached[row], pressure))
            self._records[taken[best]] = np.column_stack([objective, reached])[row[best]]
        return over

    def _scaled(self, objective: np.ndarray, pressure: float) -> np.ndarray:
        """It runs from ``-pressure`` to 0, whatever the objective's scale."""
        return (objective - self._highest) * (pressure / (self._highest - self._lowest or 1))

    def _merit(self, objective: np.ndarray, first_reached: np.ndarray, pressure: float) -> np.ndarray:
        return self._scaled(objective, pressure) + _LATENESS * first_reached

    def _log_yield(self, cells: Any) -> np.ndarray:
        """Of the mean credit that these parents have had for a child."""
        return np.log(self._parents["credit"][cells] / (_PRIOR_CHILDREN + self._parents["children"][cells]))

    def _guide_frame(self) -> tuple[Any, bytes]:
        """What decides a learned guide's cells."""
        guide: Any = self._learned
        return (
            (None, b"")
            if guide is None
            else (guide.encoder, np.r_[guide.lower_bounds, guide.upper_bounds].tobytes())
        )

    def _follow_guide(self) -> np.ndarray | None:
        """If the guide's cells have changed, moves its parents and counts. Returns where each went."""
        before, self._frame = self._frame, self._guide_frame()
        if (before[0] is self._frame[0] and before[1] == self._frame[1]) or not self._evaluations:
            return None
        held = np.flatnonzero(self._parents["objective"] > -np.inf)
        guide, parents, split = self._members[0], self._parents, self._starts[1]
        measures = guide.encode(parents["features"][held])
        self._move_counts(parents["guide_cell"][held], measures)
        parents["guide_cell"][held] = new = guide.index_of(measures)
        taken, first = np.unique(new, return_index=True)
        moved = {name: values[held[first]] for name, values in parents.items()}
        for name, empty in [("objective", -np.inf), ("children", 0), ("credit", _PRIOR_CHILDREN)]:
            parents[name][:split] = empty
        for name, values in parents.items():
            values[taken] = moved[name]
        moves = np.arange(len(self._visits))
        moves[held] = np.where(held < split, new, held)
        return moves

    def _move_counts(self, old: np.ndarray, measures: np.ndarray) -> None:
        """Each parent takes along the counts of its ``old`` guide cell, to its new ``measures``."""
        guide, split = self._members[0], self._starts[1]
        log_visits, first_reached = np.log(self._visits[old]), self._first_reached[old]
        self._visits[:split], self._first_reached[:split] = _PRIOR_VISITS, 0
        # First to half a cell around it. Otherwise the cells that none falls in would pass for new ground.
        steps = np.diag(guide.interval_size) / guide.cells ** (1 / guide.measure_dim) / 2
        for step in (*steps, *-steps, 0):
            cells, places = np.unique(guide.index_of(measures + step), return_inverse=True)
            sizes = np.bincount(places)
            self._visits[cells] = np.exp(np.bincount(places, log_visits) / sizes)
            self._first_reached[cells] = np.bincount(places, first_reached) / sizes


def _checked_members(members: dict[str, Any]) -> list[Any]:
    if len(members) < 2:
        raise ValueError("FrontierEmitter needs a MultiMeasureArchive with at least two members.")
    for at, (name, member) in enumerate(members.items()):
        if not isinstance(member, GridArchive | CVTArchive):
            raise ValueError(
                f"Member {name!r} must be a grid or a CVT archive, but is a {type(member).__name__}."
            )
        if at and isinstance(member, LearnedArchiveBase):
            raise ValueError(f"Member {name!r} has learned measures, so it must come first, as the guide.")
    return list(members.values())
