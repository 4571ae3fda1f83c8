"""Chooses points that have a high objective and lie far apart.

Each chosen point scores its merit, which is its weighted objective, plus the mean of two logarithms of
distance: to its nearest fellow, and on average to all of them. The first keeps near-copies out, and the
second reaches for the far corners. A greedy pass makes a start and a shortlist, and swaps then raise the sum.
"""

import numpy as np

from ribs_qdhf.compiling import compiled

_SAMPLE = 128  # Pairs, from which the typical distance is taken.
_QUARTILE_SPAN = 1.35  # In standard deviations of a normal distribution.
_EVEN_WORTH = 1.5  # At a quality of 0.5, which then lies at the bend of the curve of quality against spread.
_LOG_STEPS = 0.05, 0.5
_SHORTLIST, _LONGEST_SHORTLIST = 4, 4000  # Points for each pick, and in all. Longer ones gained little.
_SWEEPS = 10
_BLOCK = 64
_AT_ONCE = 4  # Picks that a point is compared with in one reading.
# Squared distances, in units of the typical one. Their logarithms must be finite.
_CLOSEST, _FARTHEST = 1e-30, 1e30


def select(points: np.ndarray, rows: np.ndarray, objective: np.ndarray, k: int, quality: float) -> np.ndarray:
    """Returns ``k`` places in ``rows``. Of equals, the earlier wins.

    Args:
        rows: The candidates, as numbers of ``points``, in an order that looks random.
        objective: One for each of ``rows``.
        quality: From 0 to 1. Its odds set what a typical step in the objective is worth, in typical steps
            of the logarithm of distance. So neither's units matter.
    """
    if quality == 1 or k in (1, len(rows)):
        return np.argsort(-objective, kind="stable")[:k]
    typical, log_step = _distance_steps(points, rows)
    worth = _EVEN_WORTH * quality / (1 - quality) * log_step
    merit = (objective - objective.max()) * (worth / _objective_step(objective, k))
    size = max(k, min(_SHORTLIST * k, _LONGEST_SHORTLIST, len(rows)))
    # Squares must neither overflow nor vanish. A power of two scales without rounding.
    scale = points.dtype.type(2.0 ** -np.round(np.log2(typical)))
    shortlist = _greedy(points, rows, merit, int(objective.argmax()), k, size, scale)
    if size == k:
        return shortlist
    listed = points[rows[shortlist]]
    listed *= scale
    return shortlist[_swapped(_log_distances(listed), merit[shortlist], k)]


def _distance_steps(points: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """The median distance, and the spread of its logarithm, which is small in many dimensions."""
    gaps = np.sort(_sampled_gaps(points, rows))
    gaps = gaps[gaps > 0] if gaps.any() else np.ones(1)
    low, middle, high = gaps[len(gaps) * np.arange(1, 4) // 4]
    return middle, float(np.clip(np.log(high / low) / _QUARTILE_SPAN, *_LOG_STEPS))


def _objective_step(objective: np.ndarray, k: int) -> float:
    """About a standard deviation, but from the lower quartile to the best, so that junk does not count."""
    count, quarter = min(k, 1 + len(objective) // 10), len(objective) // 4
    ranked = np.partition(objective, [quarter, -count])
    return float((ranked[-count:] - ranked[quarter]).mean() or np.ptp(objective) or 1) / (2 * _QUARTILE_SPAN)


def _log_distances(points: np.ndarray) -> np.ndarray:
    squares = _all_squares(points)
    return np.multiply(np.log(squares, out=squares), 0.5, out=squares)


@compiled(nogil=True, fastmath={"reassoc"})
def _sampled_gaps(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gaps = np.empty(_SAMPLE)
    for pair in range(_SAMPLE):
        lap, one = divmod(pair, len(rows))
        a, b, square = rows[one], rows[(one + lap + 1) % len(rows)], 0.0
        for column in range(points.shape[1]):
            square += (np.float64(points[a, column]) - points[b, column]) ** 2
        gaps[pair] = np.sqrt(square)
    return gaps


@compiled(nogil=True, fastmath={"reassoc", "contract"}, _nrt=False)
def _four_squares(
    points: np.ndarray, row: int, scale: np.floating, others: np.ndarray, first: int, end: int
) -> tuple:
    """The squared distances of a point, scaled, to four of ``others[first:end]``. The last may repeat."""
    second, third, fourth = min(first + 1, end - 1), min(first + 2, end - 1), min(first + 3, end - 1)
    a = b = c = d = scale - scale  # Zero, in the points' own precision.
    for column in range(points.shape[1]):
        value = points[row, column] * scale
        a += (value - others[first, column]) ** 2
        b += (value - others[second, column]) ** 2
        c += (value - others[third, column]) ** 2
        d += (value - others[fourth, column]) ** 2
    return a, b, c, d


@compiled(nogil=True)
def _all_squares(points: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this keeps near-copies' distances exact, and it is no slower."""
    count, one = len(points), points.dtype.type(1)
    squares = np.empty((count, count), np.float32)
    for first in range(0, count, _AT_ONCE):
        for row in range(first, count):
            four = _four_squares(points, row, one, points, first, count)
            for other in range(first, min(first + _AT_ONCE, count)):
                square = min(max(four[other - first], _CLOSEST), _FARTHEST)
                squares[row, other] = squares[other, row] = square
    return squares


@compiled(nogil=True)
def _greedy(
    points: np.ndarray, rows: np.ndarray, merit: np.ndarray, first: int, k: int, size: int, scale: np.floating
) -> np.ndarray:
    """Takes ``k`` times the point with the most merit plus log distance to those taken, then the runners-up.

    A gain only ever falls. So a point is compared with later picks only while it might still be the best,
    and most points are read a few times (Minoux's lazy greedy). They are read in their order in memory.
    """
    count = len(points)
    place, compared = np.zeros(count, np.int64), np.zeros(count, np.int64)
    gain, nearest = np.full(count, -np.inf), np.full(count, np.inf)
    for at, row in enumerate(rows):
        place[row], gain[row] = at, np.inf
    block_gain = np.full(1 + (count - 1) // _BLOCK, np.inf)
    taken, leader = np.empty(size, np.int64), first
    picks = np.empty((k, points.shape[1]), points.dtype)  # Scaled, and side by side.
    for turn in range(size):
        best, known = -np.inf, min(turn, k)
        for block in range(len(block_gain) if turn else 0):
            if block_gain[block] < best:
                continue
            most = -np.inf
            for row in range(block * _BLOCK, min(count, (block + 1) * _BLOCK)):
                while gain[row] > best or (gain[row] == best > -np.inf and place[row] < leader):
                    if compared[row] == known:
                        best, leader = gain[row], place[row]
                        break
                    start = compared[row] - compared[row] % _AT_ONCE
                    square = min(_four_squares(points, row, scale, picks, start, known))
                    compared[row] = min(start + _AT_ONCE, known)
                    if square < nearest[row]:
                        nearest[row] = square
                        gain[row] = merit[place[row]] + np.log(max(square, _CLOSEST)) / 2
                most = max(most, gain[row])
            block_gain[block] = most
        taken[turn], gain[rows[leader]] = leader, -np.inf
        if turn < k:
            picks[turn] = points[rows[leader]] * scale
    return taken


@compiled(nogil=True)
def _swapped(logs: np.ndarray, merit: np.ndarray, k: int) -> np.ndarray:
    """Starts from the first ``k`` points, and lets each other one replace a pick if that raises the sum."""
    picks, is_picked = np.arange(k), np.arange(len(merit)) < k
    # For each pick: its nearest fellow, the log distances to that and the next, and their sum over all.
    fellow, first, second, total = np.zeros(k, np.int64), np.empty(k), np.full(k, np.inf), np.zeros(k)
    change, swapped, idle, gone, new = np.empty(k), True, 0, 0, 0
    for visit in range(_SWEEPS * len(merit)):
        for a in range(k if swapped else 0):
            if min(logs[gone, picks[a]], logs[new, picks[a]]) > second[a] and picks[a] != new:
                total[a] += np.float64(logs[new, picks[a]]) - logs[gone, picks[a]]
                continue
            first[a], second[a], total[a] = np.inf, np.inf, 0.0
            for b in range(k):
                if b != a:
                    log = logs[picks[a], picks[b]]
                    total[a] += log
                    if log < first[a]:
                        fellow[a], first[a], second[a] = b, log, first[a]
                    elif log < second[a]:
                        second[a] = log
        new, swapped, idle = (k + visit) % len(merit), False, idle + 1
        if idle > len(merit):
            break
        if is_picked[new]:
            continue
        # The change in the sum over nearest fellows is `shared`, plus `change` of the pick that leaves.
        shared, new_total, new_fellow, new_first, new_second = 0.0, 0.0, 0, np.inf, np.inf
        change[:] = 0.0
        for a in range(k):
            log = logs[new, picks[a]]
            new_total += log
            closer = min(log, first[a])
            shared += closer - first[a]
            change[a] -= closer
            change[fellow[a]] += min(log, second[a]) - closer
            if log < new_first:
                new_fellow, new_first, new_second = a, log, new_first
            elif log < new_second:
                new_second = log
        best, leaver = 1e-9, 0
        for a in range(k):
            nearness = shared + change[a] + (new_second if a == new_fellow else new_first)
            farness = 2 * (new_total - logs[new, picks[a]] - total[a]) / (k - 1)
            gain = merit[new] - merit[picks[a]] + (nearness + farness) / 2
            if gain > best:
                best, leaver, swapped = gain, a, True
        if swapped:
            gone, picks[leaver] = picks[leaver], new
            is_picked[gone], is_picked[new], idle = False, True, 0
    return picks
