"""Nonlinear functions of the features, for judges whose measure is not linear in them."""

from dataclasses import dataclass, replace

import numpy as np

from ribs_qdhf.measures.first_guesses import scattered_rows
from ribs_qdhf.rows import State

_MIN_FEATURES = 4
_MAX_FEATURES = 12
_MIN_RELEVANCE = 0.03
_KNOTS = 11
_REACH = (
    3  # Standard deviations. Beyond it the features level off, so that a search cannot run away along one.
)
_JOINT_BUMPS = 60
_STORED = ("columns", "scale", "shift", "edges", "centres", "sharpness", "heights")  # In the fields' order.


@dataclass(frozen=True)
class Bumps:
    """Maps features to the most relevant ones, followed by Gaussian bumps over those.

    Some bumps lie along one feature, and can bend it into any smooth curve. The others span several features,
    and catch how they interact.
    """

    columns: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    edges: np.ndarray
    centres: np.ndarray
    sharpness: np.ndarray
    heights: np.ndarray

    @classmethod
    def over(cls, standard: np.ndarray, relevance: np.ndarray) -> Bumps:
        """Places bumps over standardized features, given each one's relevance from 0 to 1."""
        columns = np.argsort(-relevance, kind="stable")[:_MAX_FEATURES]
        columns = columns[: max(_MIN_FEATURES, np.sum(relevance >= _MIN_RELEVANCE))]
        items, relevance = standard[:, columns], relevance[columns]

        low, high = np.quantile(items, [0.03, 0.97], axis=0)
        knots = np.linspace(low, high, _KNOTS)
        along = np.diag(0.5 / (0.8 * (knots[1] - knots[0]) + 1e-3) ** 2)

        across = np.sqrt(relevance) / np.sqrt(relevance).sum()
        count = min(_JOINT_BUMPS, len(items))
        chosen = scattered_rows(items * np.sqrt(across), count)

        centres = np.concatenate([np.tile(knots, (len(columns), 1)), items[chosen]])
        sharpness = np.concatenate([np.repeat(along, _KNOTS, axis=0), np.tile(across, (count, 1))])
        unit = cls(
            columns,
            np.ones(len(columns)),
            np.zeros(len(columns)),
            knots[[0, -1]],
            centres,
            sharpness,
            np.ones(1),
        )
        return replace(unit, heights=1 / np.maximum(unit(standard)[:, len(columns) :].std(axis=0), 0.1))

    @classmethod
    def from_state(cls, state: State) -> Bumps:
        """Undoes :meth:`state_dict`."""
        return cls(*(np.asarray(state[name]) for name in _STORED))

    def state_dict(self) -> State:
        return dict(zip(_STORED, vars(self).values(), strict=True))

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> Bumps:
        """The same functions, of features ``x`` whose former values were ``x * scale + shift``."""
        return replace(
            self, scale=self.scale * scale[self.columns], shift=self.scale * shift[self.columns] + self.shift
        )

    def __call__(self, standard: np.ndarray) -> np.ndarray:
        items = standard[:, self.columns] * self.scale + self.shift
        inside = items.clip(*self.edges)
        bumps = self._bumps(inside)
        # Past the edges bumps fade, which would fold new ground onto old. A point reflection goes outward.
        outside = np.flatnonzero((inside != items).any(axis=1))
        bumps[outside] = 2 * bumps[outside] - self._bumps(2 * inside[outside] - items[outside])
        return np.hstack([_REACH * np.tanh(items / _REACH), bumps * self.heights])

    def _bumps(self, items: np.ndarray) -> np.ndarray:
        pull = self.sharpness * self.centres
        squares = items**2 @ self.sharpness.T - 2 * items @ pull.T + (pull * self.centres).sum(axis=1)
        return np.exp(-squares.clip(0, 20))  # The clip keeps clear of subnormal numbers, which are very slow.
