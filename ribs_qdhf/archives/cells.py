"""Learned measures over pyribs' grid and CVT archives."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArrayStore, CVTArchive, GridArchive
from scipy.spatial import KDTree

from ribs_qdhf.archives.learned import LearnedArchiveBase, with_features
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.rows import Rows, take
from ribs_qdhf.validation import check_array, check_count, check_dims

_GROWTH_MARGIN = 0.01  # Of the width. Without it, every step outward would re-insert all elites.
_OUTLIER_WIDTHS = 5


class _LearnedCells(LearnedArchiveBase):
    """Stretches a pyribs archive over the unit box to bounds that follow the data."""

    cells: int
    threshold_min: float
    index_of: Callable[[ArrayLike], np.ndarray]
    _store: ArrayStore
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

    def _add(self, rows: Rows) -> Rows:
        if self._box is None and len(rows["measures"]):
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
            self._store.add(cells[kept], {**elites})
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


class LearnedMeasureArchive(_LearnedCells, GridArchive):
    """A :class:`~ribs.archives.GridArchive` whose axes are learned from its solutions' features.

    A fit sets the bounds to the elites' extremes and re-inserts every elite. Under CMA-MAE each elite takes
    its cell's threshold along to its new cell, and cells left empty go back to ``threshold_min``.

    Args:
        feature_dim: The number of features per solution, in place of ``ranges``.
        dims: The number of cells along each learned axis.
        model: The measure model. The default is a :class:`TripletMeasure`.
        grow_bounds: Whether the bounds widen for a solution outside them. If not, and for far outliers, it
            goes to the nearest cell at the edge.
        align: Whether each fit's axes are turned to match the last one's.
        reserve: How many displaced elites to keep and offer again. The default is the number of cells.
        options: ``solution_dim`` and the other keyword arguments of ``GridArchive``.
    """

    def __init__(
        self,
        *,
        feature_dim: int,
        dims: Collection[int],
        model: MeasureModel | None = None,
        grow_bounds: bool = True,
        align: bool = True,
        reserve: int | None = None,
        **options: Any,
    ) -> None:
        check_dims(dims)
        GridArchive.__init__(
            self, dims=dims, ranges=[(0, 1)] * len(dims), **with_features(feature_dim, options)
        )
        self._grow_bounds = grow_bounds
        self._start_learning(model, self.cells if reserve is None else reserve, align, options.get("seed"))

    @property
    def boundaries(self) -> list[np.ndarray]:
        """The current edges of the cells along each axis."""
        return list(map(np.linspace, self.lower_bounds, self.upper_bounds, self.dims + 1))

    def index_of(self, measures: ArrayLike) -> np.ndarray:
        """Returns the cells of ``(n, measure_dim)`` measures."""
        return GridArchive.index_of(self, (self._clipped(measures) - self.lower_bounds) / self.interval_size)

    def retessellate(self, new_dims: Collection[int]) -> None:
        """Changes the number of cells along each axis, and re-inserts the elites."""
        check_dims(new_dims)
        held = self._held()
        GridArchive.retessellate(self, new_dims)
        self._reinsert(held)  # GridArchive leaves the elites counted twice in its statistics.


class LearnedMeasureCVTArchive(_LearnedCells, CVTArchive):
    """A :class:`~ribs.archives.CVTArchive` with learned axes, for when there are more than two or three.

    It behaves as :class:`LearnedMeasureArchive` does, and takes its arguments, with two in place of ``dims``.

    Args:
        measure_dim: The number of learned axes.
        centroids: The number of cells, or their ``(cells, measure_dim)`` centres in the unit box. They are
            stretched to the current bounds.
    """

    def __init__(
        self,
        *,
        feature_dim: int,
        measure_dim: int,
        centroids: int | ArrayLike,
        model: MeasureModel | None = None,
        grow_bounds: bool = True,
        align: bool = True,
        reserve: int | None = None,
        **options: Any,
    ) -> None:
        unit_box = [(0, 1)] * check_count("measure_dim", measure_dim)
        CVTArchive.__init__(self, centroids=centroids, ranges=unit_box, **with_features(feature_dim, options))
        self._grow_bounds = grow_bounds
        self._start_learning(model, self.cells if reserve is None else reserve, align, options.get("seed"))
        self._tree = KDTree(self.centroids)

    @property
    def centroids(self) -> np.ndarray:
        """``(cells, measure_dim)`` the current centres of the cells."""
        return self.lower_bounds + super().centroids * self.interval_size

    def index_of(self, measures: ArrayLike) -> np.ndarray:
        """Returns the cells of ``(n, measure_dim)`` measures."""
        return self._tree.query(self._clipped(measures))[1].astype(np.int32)

    def _set_box(self, box: np.ndarray) -> None:
        super()._set_box(box)
        self._tree = KDTree(self.centroids)
