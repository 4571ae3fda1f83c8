"""How aligned a measure is with quality, estimated from solutions that a run evaluated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.archives.hand_made.novelty import MAX_NEIGHBORS, in_unit_ranges
from ribs_qdhf.neighbors import PointTree
from ribs_qdhf.validation import check_array, check_count, check_ranges

_MOST_SOLUTIONS = 20_000
_JITTER = 1e-10


@dataclass(frozen=True)
class Alignment:
    """Two views of alignment. Both use the ranks of quality, so its scale does not matter.

    Attributes:
        explained: The share of the variance in quality that a solution's neighbours in the measure predict.
            It is 1 if the measure settles quality, and 0 if it says nothing about it.
        novelty_correlation: The rank correlation of novelty with quality, from -1 to 1. It is positive if
            seeking what is rare in the measure also leads to what is good.
    """

    explained: float
    novelty_correlation: float


def estimate_alignment(
    measures: ArrayLike,
    quality: ArrayLike,
    *,
    ranges: ArrayLike | None = None,
    wrap: bool = False,
    neighbors: int = 20,
    seed: int | None = 0,
) -> Alignment:
    """Estimates alignment from each solution's nearest others, in a random sample of at most 20,000.

    Args:
        measures: ``(n, k)``, or ``(n,)`` for one axis.
        quality: ``(n,)``. Higher is better.
        ranges: The ``(low, high)`` of each axis, which is scaled to 1. The default is the data's extent.
        wrap: Whether each axis is a circle. This needs ``ranges``.
        neighbors: How many neighbours to predict from, and to take novelty over.
        seed: Seeds the sample, and the choice between neighbours that are equally near.
    """
    neighbors = check_count("neighbors", neighbors, maximum=MAX_NEIGHBORS)
    points = check_array("measures", measures, np.shape(measures)[1:2])
    values = check_array("quality", quality, (), rows=len(points))
    if len(points) < 2 * neighbors + 2:
        raise ValueError(
            f"{neighbors} neighbors need at least {2 * neighbors + 2} solutions, but got {len(points)}."
        )
    points = points.reshape(len(values), -1)
    if ranges is not None:
        low, high = check_ranges(check_array("ranges", ranges, (2,), rows=points.shape[1]))
    elif wrap:
        raise ValueError("wrap needs ranges, to know where each axis meets itself.")
    else:
        low, high = points.min(axis=0), points.max(axis=0)
        high = np.where(high > low, high, np.inf)

    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(values))[:_MOST_SOLUTIONS]
    # Without the jitter, copies of a point would all have the same neighbours, and might not come first.
    points = in_unit_ranges(points[sample], low, high, False)
    points = in_unit_ranges(points + _JITTER * rng.random(points.shape), 0.0, 1.0, wrap)
    ranks = _centred_ranks(values[sample])
    if not ranks.any():
        raise ValueError("Every solution has the same quality, so there is nothing to be aligned with.")
    distances, nearest = PointTree(points, wrap=wrap).nearest(points, neighbors + 1)
    nearby = ranks[nearest[:, 1:]]
    # The mean of a few neighbours is noisy, by a known amount that would count against every measure.
    error = np.mean((ranks - nearby.mean(axis=1)) ** 2) / (1 + 1 / neighbors)
    novelty = _centred_ranks(distances.mean(axis=1).round(7))
    correlation = novelty @ ranks / (np.linalg.norm(novelty) * np.linalg.norm(ranks)) if novelty.any() else 0
    return Alignment(max(1 - float(error / ranks.var()), 0.0), float(correlation))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata  # Slow to import.

    return rankdata(values) - (len(values) + 1) / 2
