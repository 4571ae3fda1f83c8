"""Drawing parents by weight."""

import numpy as np

from ribs_qdhf.compiling import compiled

_BEST_SHARE = 0.2  # Of the elites.
_BEST_PARENTS = 0.2  # The share of parents drawn from those alone.
_MOST_ROOM = 1e4  # Times the median. The cap stops one far outlier from taking every draw.
_LEAST_ROOM = 1e-30


def check_sample(size: int, n: int, replace: bool) -> None:
    """Refuses a sample that an archive of this ``size`` cannot give, with the errors that pyribs raises."""
    if size == 0:
        raise IndexError("No elements in archive.")
    if not replace and n > size:
        raise ValueError(f"Cannot sample {n} of {size} elites with replace=False.")


def roulette(rng: np.random.Generator, weights: np.ndarray, n: int, replace: bool = True) -> np.ndarray:
    """Draws ``n`` positions in proportion to ``weights``, or evenly if those are all zero."""
    check_sample(len(weights), n, replace)
    if not replace:
        scores = np.log(np.maximum(weights, 1e-300, dtype=float)) + rng.gumbel(size=len(weights))
        return np.argsort(-scores)[:n]
    totals = weights.cumsum(dtype=float)
    if totals[-1] == 0:
        return rng.integers(len(weights), size=n)
    return totals[:-1].searchsorted(rng.random(n) * totals[-1], side="right")


def parent_chances(room: np.ndarray, draws: np.ndarray, objective: np.ndarray) -> np.ndarray:
    """Chances that grow with the ``room`` around each elite, and fall with how often it has been drawn."""
    most_room = np.inf
    if 2 * np.count_nonzero(room <= room.max() / _MOST_ROOM) >= len(room):  # Rare, and a median is slow.
        most_room = _MOST_ROOM * (_at_share(room, 0.5) + _LEAST_ROOM)
    return _parent_chances(room, most_room, draws, objective, _at_share(objective, 1 - _BEST_SHARE))


@compiled(nogil=True, error_model="numpy")
def _parent_chances(
    room: np.ndarray, most_room: float, draws: np.ndarray, objective: np.ndarray, best_from: float
) -> np.ndarray:
    weights, total, among_best = np.empty(len(room)), 0.0, 0.0
    for elite in range(len(room)):
        weights[elite] = min(room[elite] + _LEAST_ROOM, most_room) / (1 + draws[elite]) ** 3
    for elite in range(len(room)):
        total += weights[elite]
        among_best += weights[elite] * (objective[elite] >= best_from)
    for_all, for_best = (1 - _BEST_PARENTS) / total, _BEST_PARENTS / among_best
    for elite in range(len(room)):
        weights[elite] *= for_all + for_best * (objective[elite] >= best_from)
    return weights


def _at_share(values: np.ndarray, share: float) -> float:
    """A quantile, without the overhead of ``np.quantile``."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])
