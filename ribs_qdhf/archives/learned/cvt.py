"""Learned measures over pyribs' CVT archive."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import CVTArchive

from ribs_qdhf.archives.learned.moving_bounds import LearnedCells
from ribs_qdhf.archives.learned.quality_floor import DEFAULT_QUALITY
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.neighbors import PointTree
from ribs_qdhf.validation import check_count


class LearnedMeasureCVTArchive(LearnedCells, CVTArchive):
    """A :class:`~ribs.archives.CVTArchive` with learned axes, for when there are more than two or three.

    It behaves as :class:`LearnedMeasureArchive` does, and takes its arguments, with two in place of ``dims``.

    Args:
        measure_dim: The number of learned axes.
        centroids: The number of cells, or their ``(cells, measure_dim)`` centres in the unit box. They are
            stretched to the current bounds.
    """

    state_tag = "learned cvt"
    _STOCK = CVTArchive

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
        quality: float = DEFAULT_QUALITY,
        selection: Literal["regions", "uniform"] = "regions",
        **options: Any,
    ) -> None:
        unit_box = [(0, 1)] * check_count("measure_dim", measure_dim)
        CVTArchive.__init__(
            self, centroids=centroids, ranges=unit_box, **self._stock_options(feature_dim, selection, options)
        )
        self._start_cells(model, grow_bounds, align, reserve, quality, options)
        self._tree = PointTree(self.centroids)

    @property
    def centroids(self) -> np.ndarray:
        """``(cells, measure_dim)`` the current centres of the cells."""
        return self.lower_bounds + super().centroids * self.interval_size

    def index_of(self, measures: ArrayLike) -> np.ndarray:
        """Returns the cells of ``(n, measure_dim)`` measures."""
        return self._tree.nearest(self._clipped(measures))[1].astype(np.int32)

    def _set_box(self, box: np.ndarray) -> None:
        super()._set_box(box)
        self._tree = PointTree(self.centroids)
