"""Nonlinear functions of the features, for judges whose measure is not linear in them."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.cluster import kmeans_plusplus

_KEPT_FEATURES = 32
_BENT_FEATURES = 12
_KNOTS = 11
SAT = 3
_JOINT_BUMPS = 60


@dataclass(frozen=True)
class Bumps:
    """Maps features to the most relevant ones, followed by Gaussian bumps over those.

    Some bumps lie along one feature, and can bend it into any smooth curve. The others span several features,
    and catch how they interact.
    """

    columns: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    centres: np.ndarray
    sharpness: np.ndarray
    heights: np.ndarray

    @classmethod
    def over(cls, standard: np.ndarray, relevance: np.ndarray) -> "Bumps":
        """Places bumps over standardized features, given each one's relevance from 0 to 1."""
        columns = np.argsort(-relevance, kind="stable")[:_KEPT_FEATURES]
        items, relevance = standard[:, columns], relevance[columns]
        bent = np.flatnonzero(relevance > 0.02)[:_BENT_FEATURES]

        low, high = np.quantile(items, [0.01, 0.99], axis=0)
        knots = np.linspace(low, high, _KNOTS)
        along = np.diag(0.5 / (0.8 * (knots[1] - knots[0]) + 1e-3) ** 2)[bent]

        across = np.zeros(len(columns))
        across[bent] = relevance[bent] / relevance[bent].sum()
        count = min(_JOINT_BUMPS, len(items))
        _, chosen = kmeans_plusplus(items * np.sqrt(across), count, random_state=0, n_local_trials=1)

        centres = np.concatenate([np.tile(knots, (len(bent), 1)), items[chosen]])
        sharpness = np.concatenate([np.repeat(along, _KNOTS, axis=0), np.tile(across, (count, 1))])
        unit = cls(columns, np.ones(len(columns)), np.zeros(len(columns)), centres, sharpness, np.ones(1))
        return replace(unit, heights=1 / np.maximum(unit(standard)[:, len(columns) :].std(axis=0), 0.1))

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> "Bumps":
        """The same functions, of features ``x`` whose former values were ``x * scale + shift``."""
        return replace(
            self, scale=self.scale * scale[self.columns], shift=self.scale * shift[self.columns] + self.shift
        )

    def __call__(self, standard: np.ndarray) -> np.ndarray:
        items = standard[:, self.columns] * self.scale + self.shift
        pull = self.sharpness * self.centres
        squares = items**2 @ self.sharpness.T - 2 * items @ pull.T + (pull * self.centres).sum(axis=1)
        # The floor keeps clear of subnormal numbers, which are very slow.
        return np.hstack([SAT * np.tanh(items / SAT), np.exp(-squares.clip(0, 20)) * self.heights])
