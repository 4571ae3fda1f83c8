"""The nearest of a fixed set of points."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree


class PointTree:
    """Holds ``(n, dim)`` points. With ``wrap`` they lie in the unit box, each of whose axes is a circle."""

    def __init__(self, points: np.ndarray, *, wrap: bool = False) -> None:
        self._tree = KDTree(points, boxsize=1 if wrap else None)

    def nearest(self, queries: np.ndarray, ranks: int | Sequence[int] = 1) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's nearest points, and their numbers, as ``KDTree.query`` gives them."""
        return self._tree.query(queries, ranks)
