"""Baselines on pyribs' own archives: CVT-MAP-Elites and Dominated Novelty Search."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import CVTArchive, DNSArchive, k_means_centroids

from ribs_qdhf.compiling import compiled
from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.experiments.tasks import grid_shape
from ribs_qdhf.validation import check_count

MAX_CELLS = 20_000
_SAMPLES_PER_CELL = 10  # As in pyribs' sphere example.
_FITTER_NEIGHBORS = 3  # As in the code of Bahlous-Boldi et al. (2025).


class QuickDNSArchive(DNSArchive):
    """Gives pyribs' scores without its matrices of all distances, which take most of a run's time."""

    state_tag = "pyribs dns"

    def compute_dns(self, measures: ArrayLike, objectives: ArrayLike) -> np.ndarray:
        """Each solution's mean distance to its nearest fitter ones, or infinity if there are none."""
        costs = -np.asarray(objectives, float)
        order, scores = costs.argsort(), np.empty(len(costs))
        axes = np.ascontiguousarray(np.asarray(measures, float)[order].T)
        scores[order] = _mean_to_nearest(
            axes, costs[order].searchsorted(costs[order], "right"), self.k_neighbors
        )
        return scores


@compiled()
def _mean_to_nearest(axes: np.ndarray, rivals: np.ndarray, k: int) -> np.ndarray:
    """For each column, the mean distance to the ``k`` nearest others among the first ``rivals[column]``."""
    means, squares, nearest = np.empty(len(rivals)), np.empty(len(rivals)), np.empty(k)
    for own, count in enumerate(rivals):
        squares[:count], nearest[:] = 0, np.inf
        for axis in range(len(axes)):
            centre = axes[axis, own]
            for other in range(count):
                squares[other] += (axes[axis, other] - centre) ** 2
        squares[own], worst = np.inf, 0
        for other in range(count):
            if squares[other] < nearest[worst]:
                nearest[worst] = squares[other]
                worst = int(nearest.argmax())
        found = np.sort(nearest)[: count - 1]
        means[own] = np.sqrt(found).mean() if len(found) else np.inf
    return means


def _cells(parts: Parts) -> int:
    """As many as MAP-Elites has on the same measure."""
    cells = math.prod(grid_shape(parts.task, parts.measure()))
    return check_count(f"For {parts.use('method')}, the measure's cells", cells, maximum=MAX_CELLS)


@lru_cache(maxsize=4)
def _centroids(cells: int, ranges: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Like a grid's cells, they are the same for every seed."""
    return k_means_centroids(centroids=cells, ranges=ranges, samples=_SAMPLES_PER_CELL * cells, seed=0)[0]


def cvt_map_elites(parts: Parts) -> Search:
    """Vassiliades et al. (2018): MAP-Elites on the cells of a centroidal Voronoi tessellation."""
    ranges = tuple((low, high) for low, high in parts.task.measure_ranges[parts.measure()])
    archive = CVTArchive(
        centroids=_centroids(_cells(parts), ranges), ranges=ranges, **parts.archive_options()
    )
    return parts.hand_made(archive, [parts.measure()])


def dns(parts: Parts) -> Search:
    """Bahlous-Boldi et al. (2025): those furthest from fitter solutions survive."""
    archive = QuickDNSArchive(
        measure_dim=len(parts.task.measure_ranges[parts.measure()]),
        capacity=_cells(parts),
        k_neighbors=_FITTER_NEIGHBORS,
        **parts.archive_options(),
    )
    return parts.hand_made(archive, [parts.measure()])


METHODS: dict[str, Method] = {"cvt-map-elites": cvt_map_elites, "dns": dns}
