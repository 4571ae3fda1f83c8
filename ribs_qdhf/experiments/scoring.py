"""Scores and their names. The QDHF paper's come from a grid over the ground truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_places, check_ranges

_HEADLINES = ("maze_progress", "direction_qd_score", "all_solutions_qd_score", "archive_solutions_qd_score")


class ScoreGrid:
    """Keeps the best objective seen in each cell. Measures outside ``ranges`` count in the nearest cell."""

    state_tag = "score grid"

    def __init__(self, ranges: Sequence[tuple[float, float]], shape: tuple[int, ...]) -> None:
        self.low, self.high = check_ranges(ranges)
        self.best = np.full(shape, -np.inf)

    def add(self, objective: np.ndarray, measures: np.ndarray) -> ScoreGrid:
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

    def state_dict(self) -> State:
        """The filled cells, and the best in each."""
        cells = np.flatnonzero(np.isfinite(self.best))
        return {"cells": cells, "best": self.best.ravel()[cells]}

    def load_state_dict(self, state: State) -> None:
        cells = check_places("cells", state["cells"], self.best.size)
        self.best.flat[cells] = check_array("best", state["best"], (), rows=len(cells))


def flatten(scores: dict[str, Any]) -> dict[str, Any]:
    """Turns ``{"a": {"b": 1}}`` into ``{"a_b": 1}``, and leaves out what is not a number."""
    flat: dict[str, Any] = {}
    for name, value in scores.items():
        if isinstance(value, dict):
            flat |= {f"{name}_{inner}": number for inner, number in flatten(value).items()}
        elif isinstance(value, int | float):
            flat[name] = value
    return flat


def headline_scores(row: dict[str, Any]) -> list[str]:
    """The two scores of a table's row that say the most."""
    return ([name for name in _HEADLINES if name in row] or ["mean_objective", "max_objective"])[:2]


def score_title(name: str) -> str:
    """A flattened name, as people read it."""
    return name.replace("_", " ").replace("solutions ", "solutions: ").replace("qd ", "QD ")
