"""How a judge answers, given a triplet's margin: the distance to the farther item less that to the closer.

The judge prefers the closer item with chance ``expit(margin - tie_width)``, the farther one with chance
``expit(-margin - tie_width)``, and otherwise can't tell (Rao and Kupper, 1967). A preference then comes out
reversed with chance ``error_rate``, and any question is passed over with chance ``skip_rate``.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_numbers

_STRETCHES = np.array([1, 1 / 1.3, 1.3])
_STEPS = np.array([1, 0.6, 0.85, 1.15, 1.5])

# The log chance of a margin's sign, by error rate, sharpness and margin, with margins of unit mean square.
# The sharpness goes down to nearly none, or chosen triplets, which no fit predicts, would all pass as errors.
_RATES = np.linspace(0.015, 0.62, 50) ** 2
_LOG_PRIOR = 4 * np.log(1 - _RATES)
_BINS = np.sinh(np.linspace(-6, 6, 96)) / 50
_BIN_EDGES = (_BINS[1:] + _BINS[:-1]) / 2
_LOG_CHANCES = np.log(
    _RATES[:, None, None]
    + (1 - 2 * _RATES[:, None, None]) * expit(np.outer(np.geomspace(0.05, 100, 16), _BINS))
)


@dataclass(frozen=True)
class Answers:
    """``(n, 3)`` row numbers (reference, closer, farther), weights, and which were really "can't tell"."""

    triplets: np.ndarray
    weights: np.ndarray
    ties: np.ndarray

    def __len__(self) -> int:
        return len(self.triplets)

    def __getitem__(self, rows: np.ndarray | slice) -> Answers:
        return Answers(self.triplets[rows], self.weights[rows], self.ties[rows])

    @cached_property
    def tie_share(self) -> float:
        return float(self.weights @ self.ties / (self.weights.sum() or 1))


class Terms(NamedTuple):
    """The log likelihood, and for each answer its slope in the margin and its Fisher information."""

    log_likelihood: float
    pull: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class Habits:
    """A judge's three numbers. ``tie_width`` is 0 for one who always chooses."""

    error_rate: float = 0.05
    tie_width: float = 0.0
    skip_rate: float = 0.0

    @classmethod
    def from_state(cls, state: State) -> Habits:
        """Undoes ``asdict``, checked."""
        return cls(**check_numbers("The judge's habits", state))

    def suited_to(self, answers: Answers, error_rate: float | None) -> Habits:
        """A start for tuning, which allows for every kind of answer given. ``error_rate`` fixes that one."""
        rate = self.error_rate if error_rate is None else max(error_rate, 1e-9)
        if not (share := answers.tie_share):
            return Habits(rate)
        if self.tie_width:
            return replace(self, error_rate=rate)
        return Habits(rate, 2 * np.arctanh(0.8 * share), 0.2 * share)

    def terms(self, margins: np.ndarray, answers: Answers) -> Terms:
        error, weights, margins = self.error_rate, answers.weights, margins.clip(-30, 30)
        if not self.tie_width:
            intended = expit(margins)
            chance = error + (1 - 2 * error) * intended
            slope = (1 - 2 * error) * intended * (1 - intended)
            information = slope**2 / (chance * (1 - chance))
            return Terms(weights @ np.log(chance), weights * slope / chance, weights * information)
        meant = expit(np.array([margins, -margins]) - self.tie_width)
        # From the two preferences to the three answers: as given, reversed, and "can't tell".
        mixing = (1 - self.skip_rate) * np.array([[1 - error, error], [error, 1 - error], [-1, -1]])
        chances = mixing @ meant + [[1e-15], [1e-15], [1]]
        slopes = mixing @ (meant * (1 - meant) * [[1], [-1]])
        chance, slope = (np.where(answers.ties, each[2], each[0]) for each in (chances, slopes))
        information = (slopes**2 / chances).sum(axis=0)
        return Terms(weights @ np.log(chance), weights * slope / chance, weights * information)

    def tuned(
        self,
        margins: np.ndarray,
        terms: Terms,
        answers: Answers,
        determined: float,
        price: float,
        fixed_rate: bool,
    ) -> tuple[float, Habits]:
        """A stretch of the measures that raises the evidence, and likelier habits.

        Args:
            terms: At these margins.
            determined: The number of weights that the answers fix.
            price: What the log of a stretch costs in evidence.
        """
        error, width, skip = self.error_rate, self.tie_width, self.skip_rate
        fit = _log_likelihood(
            np.outer(_STRETCHES, margins), answers, error, width * _STRETCHES[:, None], skip
        )
        stretch = float(_STRETCHES[(fit - price * np.log(_STRETCHES)).argmax()])
        if not fixed_rate:
            # A fit bends toward its own wrong answers. This undoes each one's pull, as if it were left out.
            variance = determined / (terms.information.sum() + 1e-300)
            error = error_rate_of(margins - variance * terms.pull, answers.weights * ~answers.ties)[0]
        if not width:
            return stretch, Habits(error)
        widths, skips = (width * stretch * _STEPS).clip(1e-3, 20), (skip * _STEPS).clip(1e-3, 0.99)
        fit = _log_likelihood(margins * stretch, answers, error, widths[:, None, None], skips[:, None])
        at_width, at_skip = np.unravel_index(fit.argmax(), fit.shape)
        return stretch, Habits(error, float(widths[at_width]), float(skips[at_skip]))


def error_rate_of(margins: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The posterior mean and deviation of the error rate, from the margins of choices unseen by a fit.

    Near ties go wrong through doubt, of any sharpness. Clear cases only go wrong at the error rate.
    """
    sizes = margins / (np.sqrt(weights @ margins**2 / weights.sum()) or 1)
    fit = (
        _LOG_CHANCES @ np.bincount(_BIN_EDGES.searchsorted(sizes), weights, len(_BINS)) + _LOG_PRIOR[:, None]
    )
    posterior = np.exp(fit - fit.max()).sum(axis=1)
    mean = posterior @ _RATES / posterior.sum()
    return float(mean), float(np.sqrt(posterior @ (_RATES - mean) ** 2 / posterior.sum()))


def _log_likelihood(
    margins: np.ndarray, answers: Answers, error: float, width: np.ndarray, skip: np.ndarray | float
) -> np.ndarray:
    """As in :meth:`Habits.terms`, over a grid of values that broadcast. The last axis is the answers'."""
    closer = expit(margins - width)
    if not answers.tie_share:
        return np.log(error + (1 - 2 * error) * closer) @ answers.weights
    farther = expit(-margins - width)
    chosen = (1 - skip) * ((1 - error) * closer + error * farther) + 1e-15
    return np.log(np.where(answers.ties, 1 - (1 - skip) * (closer + farther), chosen)) @ answers.weights
