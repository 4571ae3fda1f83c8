"""The QDHF paper's scores: the best objective in each cell of a grid over the ground truth."""

from collections.abc import Sequence

import numpy as np


class ScoreGrid:
    """Keeps the best objective seen in each cell. Measures outside ``ranges`` count in the nearest cell."""

    def __init__(self, ranges: Sequence[tuple[float, float]], shape: tuple[int, ...]) -> None:
        self.low, self.high = np.array(ranges, float).T
        if not (np.isfinite([self.low, self.high]).all() and (self.low < self.high).all()):
            raise ValueError(
                f"Each measure range must be finite, with low under high, but got {list(ranges)}."
            )
        self.best = np.full(shape, -np.inf)

    def add(self, objective: np.ndarray, measures: np.ndarray) -> "ScoreGrid":
        """Offers ``(n,)`` objectives at ``(n, axes)`` measures."""
        shape = np.array(self.best.shape)
        cells = np.minimum(np.maximum((measures - self.low) * (shape / (self.high - self.low)), 0), shape - 1)
        np.maximum.at(
            self.best.reshape(-1), np.ravel_multi_index(cells.astype(int).T, self.best.shape), objective
        )
        return self

    def scores(self) -> dict[str, float]:
        """The sum of the best objectives, negative ones too, per cell; and the percentage of cells filled."""
        filled = self.best[np.isfinite(self.best)]
        return {
            "qd_score": float(filled.sum() / self.best.size),
            "coverage": 100 * len(filled) / self.best.size,
        }
