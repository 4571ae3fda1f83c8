"""An archive without cells or bounds, whose elites are evenly spread over learned measures."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ribs_qdhf.archives.learned import LearnedArchiveBase, with_features
from ribs_qdhf.archives.ranking import check_sample, roulette
from ribs_qdhf.archives.spacing import Spacing
from ribs_qdhf.archives.stored import StoredArchive
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.rows import Rows, take
from ribs_qdhf.validation import check_array, check_count

MAX_CAPACITY = 200_000
_BEST_SHARE = 0.2  # Of the elites.
_BEST_PARENTS = 0.2  # The share of parents drawn from those alone.


class SpreadArchive(LearnedArchiveBase, StoredArchive):
    """Keeps ``capacity`` elites evenly spread over learned measures, whatever shape they cover.

    Every new solution goes in. If that makes one too many, the worse of the two closest elites goes out. So
    no room is spent on regions that nothing reaches, as it is in the corners of a grid. The time to offer one
    solution grows in proportion to ``capacity``.

    Args:
        feature_dim: The number of features per solution.
        capacity: The most elites.
        measure_dim: The number of learned axes.
        model: The measure model. The default is a :class:`TripletMeasure`.
        selection: How :meth:`sample_elites` draws. ``"frontier"`` favours elites that have room around them
            and have seldom been drawn, and takes a fifth of its draws from the best fifth. ``"uniform"``
            draws as pyribs does.
        align: Whether each fit's axes are turned to match the last one's.
        reserve: How many displaced elites to keep and offer again at a fit. The default is ``capacity``.
        options: ``solution_dim``, ``extra_fields``, ``seed``, ``qd_score_offset`` and dtypes, as for a grid.
    """

    def __init__(
        self,
        *,
        feature_dim: int,
        capacity: int = 2500,
        measure_dim: int = 2,
        model: MeasureModel | None = None,
        selection: Literal["frontier", "uniform"] = "frontier",
        align: bool = True,
        reserve: int | None = None,
        **options: Any,
    ) -> None:
        capacity = check_count("capacity", capacity, maximum=MAX_CAPACITY)
        measure_dim = check_count("measure_dim", measure_dim)
        if selection not in ("frontier", "uniform"):
            raise ValueError(f"selection must be 'frontier' or 'uniform', but got {selection!r}.")
        StoredArchive.__init__(
            self, capacity=capacity, measure_dim=measure_dim, **with_features(feature_dim, options)
        )
        self._spacing = Spacing(capacity, measure_dim)
        self._draws = np.zeros(capacity)
        self._selection = selection
        self._start_learning(model, capacity if reserve is None else reserve, align, options.get("seed"))

    @property
    def lower_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the lowest measures of the elites, for plots and rankers. -1 while empty."""
        return np.full(self.measure_dim, -1.0) if self.empty else self.data("measures").min(axis=0)

    @property
    def upper_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the highest measures of the elites. 1 while empty."""
        return np.full(self.measure_dim, 1.0) if self.empty else self.data("measures").max(axis=0)

    def retrieve(self, measures: ArrayLike) -> tuple[np.ndarray, Rows]:
        """Returns all True, and the elite nearest to each of ``(n, measure_dim)`` measures."""
        check_sample(len(self), 1, replace=True)
        nearest = KDTree(self.data("measures")).query(check_array("measures", measures, (self.measure_dim,)))[
            1
        ]
        return self._store.retrieve(nearest)

    def retrieve_single(self, measures: ArrayLike) -> tuple[bool, dict[str, Any]]:
        """Returns True, and the elite nearest to ``(measure_dim,)`` measures."""
        return True, take(self.retrieve(np.asarray(measures)[None])[1], 0)

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites, as ``selection`` says."""
        check_sample(len(self), n, replace)
        chances = self._frontier_chances() if self._selection == "frontier" else np.ones(len(self))
        drawn = roulette(self._rng, chances, n, replace)
        np.add.at(self._draws, drawn, 1)
        return self._rows(drawn)

    def _frontier_chances(self) -> np.ndarray:
        room = self._spacing.gaps.astype(float) + 1e-30
        # The cap stops one far outlier from taking every draw.
        room = np.minimum(room, 1e4 * _at_share(room, 0.5))
        weights = room / (1 + self._draws[: len(self)]) ** 3
        objective = self._spacing.objective
        among_best = weights * (objective >= _at_share(objective, 1 - _BEST_SHARE))
        return weights * ((1 - _BEST_PARENTS) / weights.sum()) + among_best * (
            _BEST_PARENTS / among_best.sum()
        )

    def _rows(self, slots: ArrayLike) -> Rows:
        return self._store.retrieve(slots)[1]

    def _offer(self, rows: Rows) -> tuple[np.ndarray, Rows]:
        holders, status, value = self._spacing.offer(rows["measures"], rows["objective"])
        slots = np.flatnonzero(holders >= 0)
        self.reserve.put(self._rows(slots[slots < len(self)]))
        self._store.add(slots, take(rows, holders[slots]))
        self._draws[slots] = 0
        return holders[slots], {"status": status, "value": value.astype(self.dtypes["objective"])}

    def _add(self, rows: Rows) -> Rows:
        return self._offer(rows)[1]

    def _fill(self, rows: Rows) -> np.ndarray:
        return self._offer(rows)[0]

    def _clear_elites(self) -> None:
        self._store.clear()
        self._spacing.count = 0


def _at_share(values: np.ndarray, share: float) -> float:
    """A quantile, without the overhead of ``np.quantile``."""
    rank = int(share * len(values))
    return np.partition(values, rank)[rank]
