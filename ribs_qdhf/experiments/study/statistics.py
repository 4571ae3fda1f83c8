"""Intervals, rank tests and effect sizes."""

from typing import Any

import numpy as np
from scipy import stats

LEVEL = 0.05


def mean_and_interval(values: Any) -> tuple[Any, Any]:
    """The mean along the first axis, and half the width of its 95% Student interval (NaN for one value)."""
    values = np.asarray(values, float)
    if (count := len(values)) < 2:
        return values.mean(axis=0), values.mean(axis=0) * np.nan
    error = values.std(axis=0, ddof=1) / np.sqrt(count)
    return values.mean(axis=0), stats.t.ppf(1 - LEVEL / 2, count - 1) * error


def rank_test(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """The two-sided Mann-Whitney test, and Vargha and Delaney's A: the chance that ``first`` is higher."""
    u, p = stats.mannwhitneyu(first, second)
    # With every value tied, there is no evidence of a difference.
    tied = np.ptp([*first, *second]) == 0
    return {"a12": float(u / (len(first) * len(second))), "u": float(u), "p": 1.0 if tied else float(p)}


def can_be_significant(first: int, second: int, tests: int) -> bool:
    """Whether samples of these sizes, with no overlap and no ties, would pass among so many ``tests``."""
    return rank_test(np.arange(first), first + np.arange(second))["p"] * tests < LEVEL


def holm(p: Any) -> np.ndarray:
    """Holm's (1979) step-down correction, which holds however the tests depend on each other."""
    p = np.asarray(p, float)
    order, corrected = p.argsort(), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)
