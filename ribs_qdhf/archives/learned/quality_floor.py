"""The lowest objective that is worth a place in an archive."""

import numpy as np

from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

DEFAULT_QUALITY = 0.5
# How far below the median junk starts: in distances from the best, and from zero for when all are alike.
_DEPTH_FROM_BEST, _DEPTH_FROM_ZERO = 10, 3
_GOOD_SHARE = 0.75
_ENOUGH_TO_TELL, _ENOUGH_GOOD = 5, 15


class QualityFloor:
    """Decides which solutions are junk, from the elites' objectives.

    At the default ``quality``, junk is what scores below ``zero`` once most elites score above it. Until
    then, it is what lies far below the median. Lower values move that floor down, to none at 0. Higher ones
    also keep only a best share of all that was offered, which shrinks to the best ``capacity`` at 1.

    Args:
        minimum: Nothing at or below this is ever let in.
        zero: The objective at which a solution adds nothing to the QD score.
        quantile: Nothing below this quantile of the first batch is let in. Unlike a share of all that was
            offered, that does not rise as a search copies its best, and so push out all the others.
    """

    def __init__(
        self, quality: float, minimum: float, zero: float, capacity: int, quantile: float = 0.0
    ) -> None:
        if not 0 <= quantile < 1:
            raise ValueError(f"min_quantile must be at least 0 and below 1, but got {quantile!r}.")
        if not 0 <= quality <= 1:
            raise ValueError(f"quality must be from 0 to 1, but got {quality!r}.")
        if not minimum < np.inf:
            raise ValueError(f"threshold_min must be a number or -inf, but got {minimum!r}.")
        self.quality, self.minimum, self.quantile = float(quality), float(minimum), float(quantile)
        self._zero = self.minimum if minimum > -np.inf else float(zero)
        self._capacity = capacity
        self.clear()

    def clear(self) -> None:
        """Forgets what was offered."""
        self._offered, self._best = 0, np.empty(0)
        self._start = -np.inf

    def level(self, elites: np.ndarray, batch: np.ndarray) -> np.float64:
        """The lowest objective to let in, given those of the elites and of a batch about to be offered."""
        level = np.nextafter(self.minimum, np.inf) if self.minimum > -np.inf else -np.inf
        level = max(level, self._start_level(batch))
        # Once there are more elites, a batch with much junk must not pull the floor down.
        known = elites if len(elites) >= len(batch) else np.concatenate([elites, batch])
        if self.quality > 0 and len(known) >= _ENOUGH_TO_TELL:
            level = max(level, self._junk_below(known.astype(float, copy=False)))
        if self.quality > DEFAULT_QUALITY:
            kept = self._kept(self._offered + len(batch))
            if len(best := np.concatenate([self._best, batch])) >= kept:
                level = max(level, np.partition(best, -kept)[-kept])
        return np.float64(level)  # A Python float would be rounded to the dtype of what it is compared with.

    def note(self, batch: np.ndarray) -> None:
        """Counts a batch as offered."""
        self._start = self._start_level(batch)
        if self.quality > DEFAULT_QUALITY:
            self._offered += len(batch)
            self._best = np.sort(np.concatenate([self._best, batch]))[-4 * self._kept(self._offered) :]

    def state_dict(self) -> State:
        start = {"start": self._start} if self.quantile else {}
        return {"offered": self._offered, "best": self._best, **start}

    def load_state_dict(self, state: State) -> None:
        self._offered, self._best = state["offered"], check_array("best", state["best"], ())
        self._start = float(state.get("start", -np.inf))

    def _start_level(self, batch: np.ndarray) -> float:
        if self.quantile and len(batch) and self._start == -np.inf:
            return float(np.quantile(batch, self.quantile, method="lower"))
        return self._start

    def _kept(self, offered: int) -> int:
        """From all that were offered at the default quality, geometrically down to the capacity at 1."""
        return int(np.ceil(self._capacity * max(1, offered / self._capacity) ** (2 - 2 * self.quality)))

    def _junk_below(self, known: np.ndarray) -> float:
        if np.count_nonzero(known > self._zero) >= max(_ENOUGH_GOOD, _GOOD_SHARE * len(known)):
            level = self._zero
        else:
            median = np.partition(known, len(known) // 2)[len(known) // 2]
            depths = _DEPTH_FROM_BEST * (known.max() - median), _DEPTH_FROM_ZERO * abs(median - self._zero)
            level = median - max(depths)
        looser = DEFAULT_QUALITY / self.quality - 1
        return level - looser * (known.max() - level) if looser > 0 else level
