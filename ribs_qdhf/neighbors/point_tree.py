"""The nearest of a fixed set of points."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

_MOST_AXES_FOR_A_TREE = 10  # With more, matrix products are quicker.


class PointTree:
    """Holds ``(n, dim)`` points. With ``wrap`` they lie in the unit box, each of whose axes is a circle."""

    def __init__(self, points: np.ndarray, *, wrap: bool = False) -> None:
        self._points = points
        few_axes = wrap or points.shape[1] <= _MOST_AXES_FOR_A_TREE
        self._tree = KDTree(points, boxsize=1 if wrap else None) if few_axes else None

    def nearest(self, queries: np.ndarray, ranks: int | Sequence[int] = 1) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's nearest points, and their numbers, as ``KDTree.query`` gives them."""
        if self._tree is not None or np.max(ranks) > len(self._points) or not len(queries):
            return (self._tree or KDTree(self._points)).query(queries, ranks)
        from sklearn.neighbors import NearestNeighbors  # Slow to import.

        centre = self._points.mean(axis=0, dtype=float)  # Products lose small distances far from the origin.
        search = NearestNeighbors(algorithm="brute").fit(self._points - centre)
        columns = np.subtract(ranks, 1) if np.ndim(ranks) or ranks == 1 else slice(None)
        distances, nearest = search.kneighbors(queries - centre, int(np.max(ranks)))
        return distances[:, columns], nearest[:, columns]
