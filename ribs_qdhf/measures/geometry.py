"""Plain distance between features: in their own units, or in standard ones where those are arbitrary."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from ribs_qdhf.measures.likelihood import Answers

_COMPARABLE_UNITS = 30  # The ratio of two features' spreads, past which their units look arbitrary.
_ODDS_IF_COMPARABLE, _ODDS_IF_ARBITRARY = (
    2.0,
    -0.5,
)  # For the features' own units, before any answer, as logs.
_SAMPLE = 300


class Geometry(NamedTuple):
    """Plain distance, scaled so that the features' variances add up to 1.

    Attributes:
        units: Multiply standardized features by these.
        closer: For each answer, the distance from the reference to the item judged more like it.
        farther: That to the other item.
        usual_margin: The root mean square of their difference, in random triplets.
    """

    units: np.ndarray
    closer: np.ndarray
    farther: np.ndarray
    usual_margin: float

    @classmethod
    def for_answers(cls, standard: np.ndarray, spreads: np.ndarray, answers: Answers) -> Geometry:
        """Takes the units that explain the answers better. ``spreads`` are the features' deviations."""
        varying = spreads > 0
        units = np.array([spreads / (spreads.max() or 1), varying])
        units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-300
        closer, farther = _distances(standard, answers.triplets, units)
        at_random = np.random.default_rng(0).integers(len(standard), size=(_SAMPLE, 3))
        usual = np.sqrt(np.mean(np.subtract(*_distances(standard, at_random, units)) ** 2, axis=1)) + 1e-6

        margins = np.geomspace(0.3, 30, 7)[:, None, None] * (farther - closer) / usual[:, None]
        own, even = logsumexp(
            np.log(0.02 + 0.96 * expit(margins)) @ (answers.weights * ~answers.ties), axis=0
        )
        comparable = varying.any() and spreads.max() < _COMPARABLE_UNITS * np.quantile(spreads[varying], 0.25)
        chosen = int(even - own > (_ODDS_IF_COMPARABLE if comparable else _ODDS_IF_ARBITRARY))
        return cls(units[chosen], closer[chosen], farther[chosen], float(usual[chosen]))


def _distances(standard: np.ndarray, triplets: np.ndarray, units: np.ndarray) -> np.ndarray:
    """``(2, len(units), n)``: from each reference to the closer and to the farther item."""
    parts = np.array_split(triplets, 1 + len(triplets) * standard.shape[1] // 50_000)
    squares = [(standard[part[:, 1:].T] - standard[part[:, 0]]) ** 2 @ (units**2).T for part in parts]
    return np.sqrt(np.concatenate(squares, axis=1)).transpose(0, 2, 1)
