"""Two starts for a nonlinear fit. scikit-learn has both, but takes longer to import than a small search."""

import numpy as np
from scipy.linalg import solve


def ridge(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """The ``(inputs, targets)`` coefficients of ridge regression with an intercept."""
    inputs, targets = inputs - inputs.mean(axis=0), targets - targets.mean(axis=0)
    rows, width = inputs.shape
    if width > rows:
        return inputs.T @ solve(inputs @ inputs.T + penalty * np.eye(rows), targets, assume_a="pos")
    return solve(inputs.T @ inputs + penalty * np.eye(width), inputs.T @ targets, assume_a="pos")


def scattered_rows(points: np.ndarray, count: int) -> list[int]:
    """k-means++: each row is drawn with odds of its squared distance to the nearest of those before."""
    draws = np.random.RandomState(0).uniform(size=count)
    chosen, nearest = [int(draws[0] * len(points))], np.full(len(points), np.inf)
    for draw in draws[1:]:
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        totals = np.cumsum(nearest)
        chosen.append(int(np.searchsorted(totals, draw * totals[-1])))
    return chosen
