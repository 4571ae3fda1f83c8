"""Learned measures over pyribs' grid."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import GridArchive

from ribs_qdhf.archives.learned.moving_bounds import LearnedCells
from ribs_qdhf.archives.learned.quality_floor import DEFAULT_QUALITY
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.validation import check_dims


class LearnedMeasureArchive(LearnedCells, GridArchive):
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
        quality: As for :class:`SpreadArchive`.
        selection: How :meth:`sample_elites` draws. ``"regions"`` takes the best elite of a random region of
            up to 48 cells. ``"uniform"`` draws as pyribs does.
        options: ``solution_dim`` and the other keyword arguments of ``GridArchive``. ``threshold_min``
            without a ``learning_rate`` is a floor on the objective.
    """

    state_tag = "learned grid"
    _STOCK = GridArchive

    def __init__(
        self,
        *,
        feature_dim: int,
        dims: Collection[int],
        model: MeasureModel | None = None,
        grow_bounds: bool = True,
        align: bool = True,
        reserve: int | None = None,
        quality: float = DEFAULT_QUALITY,
        selection: Literal["regions", "uniform"] = "regions",
        **options: Any,
    ) -> None:
        check_dims(dims)
        GridArchive.__init__(
            self,
            dims=dims,
            ranges=[(0, 1)] * len(dims),
            **self._stock_options(feature_dim, selection, options),
        )
        self._start_cells(model, grow_bounds, align, reserve, quality, options)

    @property
    def boundaries(self) -> list[np.ndarray]:
        """The current edges of the cells along each axis."""
        return list(map(np.linspace, self.lower_bounds, self.upper_bounds, self.dims + 1, strict=True))

    def index_of(self, measures: ArrayLike) -> np.ndarray:
        """Returns the cells of ``(n, measure_dim)`` measures."""
        return GridArchive.index_of(self, (self._clipped(measures) - self.lower_bounds) / self.interval_size)

    def retessellate(self, new_dims: Collection[int]) -> None:
        """Changes the number of cells along each axis, and re-inserts the elites."""
        check_dims(new_dims)
        held = self._held()
        GridArchive.retessellate(self, new_dims)
        self._reinsert(held)  # GridArchive leaves the elites counted twice in its statistics.
