"""What the learned grid and CVT archives share: cells within bounds that follow the data."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.archives.learned.base import LearnedArchiveBase, check_selection, with_features
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.pyribs_internals import archive_options, archive_state, load_archive_state, rng_of, store_of
from ribs_qdhf.rows import Rows, State, take
from ribs_qdhf.validation import check_array, check_ranges

_GROWTH_MARGIN = 0.01  # Of the width. Without it, every step outward would re-insert all elites.
_OUTLIER_WIDTHS = 5


class LearnedCells(LearnedArchiveBase):
    """Stretches a pyribs archive over the unit box to bounds that follow the data."""

    cells: int
    threshold_min: float
    index_of: Callable[[ArrayLike], np.ndarray]
    _STOCK: ClassVar[type]
    _grow_bounds: bool
    _box: np.ndarray | None = None  # (2, measure_dim): lower and upper bounds, once there is data.

    @property
    def lower_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the current lower bounds."""
        return np.full(self.measure_dim, -1.0) if self._box is None else self._box[0]

    @property
    def upper_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the current upper bounds."""
        return np.full(self.measure_dim, 1.0) if self._box is None else self._box[1]

    @property
    def interval_size(self) -> np.ndarray:
        """``(measure_dim,)`` the distance between the bounds."""
        return self.upper_bounds - self.lower_bounds

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites, as ``selection`` says."""
        if self._selection == "uniform" or self.empty:
            return super(LearnedArchiveBase, self).sample_elites(n, replace)
        chances = np.zeros(len(self))
        chances[self._territory.local_bests(*self._points(), rng_of(self))] = 1
        store = store_of(self)
        return store.retrieve(store.occupied_list[roulette(rng_of(self), chances, n, replace)])[1]

    def _stock_options(self, feature_dim: int, selection: str, options: dict[str, Any]) -> dict[str, Any]:
        """pyribs takes a ``threshold_min`` only for CMA-MAE. Alone, it is a floor of ours."""
        self._selection = check_selection(selection)
        alone = options.get("learning_rate") is None
        return with_features(feature_dim, options | {"threshold_min": -np.inf} if alone else options)

    def _start_cells(
        self,
        model: MeasureModel | None,
        grow_bounds: bool,
        align: bool,
        reserve: int | None,
        quality: float,
        options: dict[str, Any],
    ) -> None:
        """Follows the stock archive's ``__init__``. ``options`` are as the user gave them."""
        self._grow_bounds = grow_bounds
        floor = options.get("threshold_min", -np.inf)
        self._start_learning(model, self.cells, reserve, align, options.get("seed"), quality, floor)

    def state_dict(self) -> State:
        """The stock archive over the unit box, the bounds, the models and the reserve."""
        state = self._learning_state(archive_state(self._STOCK, vars(self)))
        state["options"]["grow_bounds"] = self._grow_bounds
        return state | {"bounds": self._box}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        options = cls._learning_options(state, archive_options(cls._STOCK, state))
        if "centroids" in options:
            options["measure_dim"] = options["centroids"].shape[1]
        return cls(**options | {"grow_bounds": state["options"]["grow_bounds"]})

    def load_state_dict(self, state: State) -> None:
        load_archive_state(self._STOCK, self, state)
        self._load_learning(state)
        if state["bounds"] is not None:
            check_ranges(check_array("bounds", state["bounds"], (self.measure_dim,), rows=2).T)
            self._set_box(state["bounds"])

    def _clipped(self, measures: ArrayLike) -> np.ndarray:
        return check_array("measures", measures, (self.measure_dim,)).clip(
            self.lower_bounds, self.upper_bounds
        )

    def _set_box(self, box: np.ndarray) -> None:
        self._box = box

    def _cover(self, measures: np.ndarray) -> None:
        box = _extent(measures, 0)
        size = np.abs(box).max()
        flat = box[1] - box[0] <= 1e-9 * size
        self._set_box(box + np.outer([-1, 1], flat) * (1e-3 * size or 1))

    def _grow(self, measures: np.ndarray) -> None:
        if ((measures >= self.lower_bounds) & (measures <= self.upper_bounds)).all():
            return
        low, high = _extent(measures, self.interval_size)
        below, above = low < self.lower_bounds, high > self.upper_bounds
        if below.any() or above.any():
            margin = _GROWTH_MARGIN * self.interval_size
            lower = np.where(below, low - margin, self.lower_bounds)
            self._set_box(np.stack([lower, np.where(above, high + margin, self.upper_bounds)]))
            self._reinsert(self._held())

    def _add(self, rows: Rows, floor: float) -> Rows:
        if self._box is None:
            self._cover(rows["measures"])
        elif self._grow_bounds:
            self._grow(rows["measures"])
        return super(LearnedArchiveBase, self).add(**rows)

    def _fill(self, rows: Rows) -> np.ndarray:
        cells = self.index_of(rows["measures"])
        kept = first_best_per_cell(cells, rows["objective"])
        elites = take(rows, kept)
        super(LearnedArchiveBase, self).add(**elites)
        if self.threshold_min > -np.inf:
            # add() starts each threshold afresh, which would make CMA-MAE explore everything again.
            store_of(self).add(cells[kept], {**elites})
        return kept

    def _clear_elites(self) -> None:
        super(LearnedArchiveBase, self).clear()


def _extent(measures: np.ndarray, known_width: np.ndarray | float) -> np.ndarray:
    """The ``(2, measure_dim)`` extremes, less far outliers, which would squeeze the rest into one cell."""
    ordered = np.sort(measures, axis=0).astype(float)
    trim = (len(ordered) + 15) // 20
    low, high = ordered[trim], ordered[-1 - trim]
    width = np.maximum(high - low, known_width)
    reach = np.where(width > 0, _OUTLIER_WIDTHS * width, np.inf)
    near = (ordered >= low - reach) & (ordered <= high + reach)
    return np.stack([ordered.min(0, where=near, initial=np.inf), ordered.max(0, where=near, initial=-np.inf)])
