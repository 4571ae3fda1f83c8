"""The choice of triplets."""

from math import comb

import numpy as np
from scipy.special import expit


def possible_triplets(items: int) -> int:
    """The number of different questions about ``items`` solutions."""
    return 3 * comb(items, 3)


class TripletDeck:
    """Deals triplets of three distinct items out of ``items``, and never one that was already asked."""

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self._items = items
        self._rng = rng
        self._asked = np.empty(0, np.int64)

    def draw(self, count: int) -> np.ndarray:
        """Returns up to ``count`` different random triplets, as ``(count, 3)`` item numbers."""
        total = possible_triplets(self._items)
        codes = self._rng.choice(total, min(total, count + len(self._asked)), replace=False)
        codes = codes[~np.isin(codes, self._asked)][:count]
        # A code counts through the references, and for each through the pairs of other items.
        reference, pair = np.divmod(codes, comb(self._items - 1, 2))
        high = ((1 + np.sqrt(1 + 8 * pair)) // 2).astype(np.int64)
        others = np.stack([pair - high * (high - 1) // 2, high], axis=1)
        others += others >= reference[:, None]
        return np.column_stack([reference, self._rng.permuted(others, axis=1)])

    def discard(self, triplets: np.ndarray) -> None:
        """Notes that ``triplets`` were asked."""
        reference = triplets[:, 0]
        low, high = np.sort(triplets[:, 1:] - (triplets[:, 1:] > reference[:, None]), axis=1).T
        codes = reference * comb(self._items - 1, 2) + high * (high - 1) // 2 + low
        self._asked = np.concatenate([self._asked, codes])


def most_informative(
    candidates: np.ndarray, plausible: np.ndarray, count: int, tie_width: float = 0
) -> np.ndarray:
    """Picks the ``count`` candidates that plausible measures disagree on most, with no item used twice.

    Args:
        candidates: ``(c, 3)`` item numbers.
        plausible: ``(items, draws, measure_dim)`` measures, in units where a difference in distance of 1 is
            one logit of the judge's choice.
        count: How many to pick. Items are used again only when the candidates run out.
        tie_width: The judge can't tell where the difference is less than about this.
    """
    by_axis = plausible.transpose(2, 0, 1).astype(np.float32, order="C")
    reference, first, second = (by_axis.take(items, axis=1) for items in candidates.T)
    margins = np.sqrt(((reference - second) ** 2).sum(axis=0)) - np.sqrt(
        ((reference - first) ** 2).sum(axis=0)
    )
    # A soft vote: a hard one would favour near ties, which nobody can answer.
    votes = np.tanh(1.5 * (margins - tie_width))
    if tie_width:  # "Can't tell" is a vote of 0.
        votes += np.tanh(1.5 * (margins + tie_width))
    disagreement = votes.var(axis=1)
    if tie_width:  # Most likely to be answered, among those in doubt.
        disagreement *= np.mean(expit(np.abs(margins) - tie_width), axis=1)
    return _varied(candidates[np.argsort(-disagreement, kind="stable")], count)


def _varied(ranked: np.ndarray, count: int) -> np.ndarray:
    """Uncertain triplets are often near copies, built around the same few odd items."""
    used: set[int] = set()
    fresh, repeats = [], []
    for rank, triplet in enumerate(ranked):
        items = triplet.tolist()
        if used.isdisjoint(items):
            used.update(items)
            fresh.append(rank)
            if len(fresh) == count:
                break
        else:
            repeats.append(rank)
    return ranked[(fresh + repeats)[:count]]
