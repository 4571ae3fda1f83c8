"""Bayesian fit of a linear map to triplet judgments.

The judge picks the item nearer the reference with chance ``expit(distance to the other - distance to it)``,
and then gives the opposite answer with chance ``error_rate``. Each input's weights have a Gaussian prior with
a variance of their own. Fisher scoring finds the weights, and between its steps the variances and the error
rate are moved to raise the evidence (MacKay's updates).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit
from sklearn.linear_model import Ridge

from ribs_qdhf.measures.laplace import Laplace

_FIRST_SPREAD = 3.0
_SPREAD_RANGE = (8.0, 100.0)  # Of the measures under the prior, in logits.
_ERROR_PRIOR = (1, 19)  # As if 1 wrong and 19 right answers had been seen.
_CURVATURE_ROWS = 2048


@dataclass(frozen=True)
class Posterior:
    """A fitted map, with its uncertainty.

    Attributes:
        projection: ``(inputs, measure_dim)``.
        variances: ``(inputs,)`` of the prior.
        error_rate: The share of answers that are flipped.
        evidence: The log of the marginal likelihood, for comparing fits to the same judgments.
        laplace: The spread of the weights, in units of their prior standard deviations.
    """

    projection: np.ndarray
    variances: np.ndarray
    error_rate: float
    evidence: float
    laplace: Laplace

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(count, measure_dim, inputs)`` plausible maps."""
        noise = self.laplace.sample(count, rng).reshape(count, *self.projection.T.shape)
        return self.projection.T + noise * np.sqrt(self.variances)


class TripletProblem:
    """Judgments about the rows of ``inputs``, ready to be fitted.

    Args:
        error_rate: A fixed error rate, or None to estimate it.
        sparse: Whether each input has a prior variance of its own, or all share one.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        triplets: np.ndarray,
        weights: np.ndarray,
        error_rate: float | None,
        sparse: bool,
    ) -> None:
        # Single precision halves the time where that matters.
        self._dtype = np.float32 if len(triplets) * inputs.shape[1] > 50_000 else np.float64
        self._inputs = inputs.astype(self._dtype, copy=False)
        reference = self._inputs[triplets[:, 0]]
        self._to_closer, self._to_farther = self._inputs[triplets[:, 1]], self._inputs[triplets[:, 2]]
        self._to_closer -= reference
        self._to_farther -= reference
        self._triplets = triplets
        self._weights = weights
        self._fixed_error_rate = error_rate
        self._sparse = sparse

    def relevance(self) -> np.ndarray:
        """From 0 to 1 for each input: how clearly it differs more between the items judged less alike."""
        closer, farther = self._unit_differences()
        contrast = farther**2 - closer**2
        z_scores = contrast.mean(axis=0) / (contrast.std(axis=0) + 1e-12) * np.sqrt(len(contrast))
        strength = np.maximum(z_scores, 0.5).astype(float) ** 2
        return strength / strength.max()

    def solve(self, measure_dim: int, near: np.ndarray | None = None) -> Posterior:
        """Fits afresh. It starts from measures like ``near``, one row per input row, if those are given."""
        width = self._inputs.shape[1]
        relevance = self.relevance() if self._sparse else np.ones(width)
        screened = np.argsort(-relevance, kind="stable")[:256]
        inputs = self._inputs[:, screened] * relevance[screened]
        if near is None:
            # The directions that best tell closer from farther.
            closer, farther = (part[:, screened] * relevance[screened] for part in self._unit_differences())
            leading = eigh(farther.T @ farther - closer.T @ closer)[1][:, ::-1][:, :measure_dim]
        else:
            leading = Ridge(0.01 * len(inputs)).fit(inputs, near).coef_.reshape(measure_dim, -1).T
        spread = (inputs @ leading).std(axis=0)
        start = np.zeros((width, measure_dim))
        start[screened, : len(spread)] = (
            leading * relevance[screened, None] / np.where(spread > 1e-6, spread, np.inf)
        )
        variances = _FIRST_SPREAD**2 / width * (relevance / relevance.mean() + 0.2)
        return self._climb(
            start * _FIRST_SPREAD / 2, variances, 0.05, [False] * 2 + [True] * 10 + [False] * 2
        )

    def refine(self, start: Posterior, tunings: int) -> Posterior:
        """Goes on from an earlier fit, tuning the prior ``tunings`` times."""
        tune_after = [True] * tunings + [False] * min(tunings, 2)
        return self._climb(start.projection, start.variances, start.error_rate, tune_after)

    def agreement(self, fit: Posterior) -> np.ndarray:
        """For each answer, from -1 to 1: how firmly ``fit`` predicts it."""
        closer, farther = self._project(fit.projection)
        return np.tanh(2 * (_length(farther) - _length(closer)))

    def _climb(
        self, projection: np.ndarray, variances: np.ndarray, error_rate: float, tune_after: list[bool]
    ) -> Posterior:
        """Takes one step per entry of ``tune_after``, which says whether to tune the prior after it."""
        if self._fixed_error_rate is not None:
            error_rate = max(self._fixed_error_rate, 1e-9)
        for tune in tune_after:
            deviations = np.sqrt(variances)
            closer, farther = self._project(projection)
            margins, log_posterior = self._score(closer, farther, projection, variances, error_rate)
            gradient, laplace = self._linearize(closer, farther, margins, error_rate, deviations)
            gradient = (gradient - projection.T / variances) * deviations
            step = (laplace.solve(gradient.ravel()).reshape(gradient.shape) * deviations).T
            closer_step, farther_step = self._project(step)
            for size in 0.5 ** np.arange(8):
                moved = projection + size * step
                trial = self._score(
                    closer + size * closer_step, farther + size * farther_step, moved, variances, error_rate
                )
                if trial[1] > log_posterior:
                    projection, (margins, log_posterior) = moved, trial
                    break
            if tune:
                determined = laplace.determined().reshape(gradient.shape).sum(axis=0) + 1e-9
                variances = self._tune_variances(projection, variances, determined)
                stretch, error_rate = self._tune_noise(margins, error_rate, determined.sum())
                projection, variances = projection * stretch, variances * stretch**2
                variances *= np.clip(np.sqrt(variances.sum()), *_SPREAD_RANGE) ** 2 / variances.sum()
        return Posterior(
            projection, variances, error_rate, log_posterior - laplace.log_determinant / 2, laplace
        )

    def _unit_differences(self) -> tuple[np.ndarray, np.ndarray]:
        """The differences, scaled so that no one triplet outweighs the others."""
        sizes = np.sqrt((self._to_closer**2 + self._to_farther**2).sum(axis=1, keepdims=True)) + 1e-12
        return self._to_closer / sizes, self._to_farther / sizes

    def _project(self, projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``(measure_dim, n)`` differences in the measures."""
        axes = projection.T.astype(self._dtype)
        measures = np.array([self._inputs @ axis for axis in axes], float)
        reference, closer, farther = (measures.take(items, axis=1) for items in self._triplets.T)
        return closer - reference, farther - reference

    def _score(
        self,
        closer: np.ndarray,
        farther: np.ndarray,
        projection: np.ndarray,
        variances: np.ndarray,
        error_rate: float,
    ) -> tuple[np.ndarray, float]:
        margins = _length(farther) - _length(closer)
        log_prior = -0.5 * (projection.T**2 / variances).sum()
        return margins, self._weights @ np.log(answer_chance(margins, error_rate)) + log_prior

    def _linearize(
        self,
        closer: np.ndarray,
        farther: np.ndarray,
        margins: np.ndarray,
        error_rate: float,
        deviations: np.ndarray,
    ) -> tuple[np.ndarray, Laplace]:
        """The ``(measure_dim, inputs)`` gradient of the log likelihood, and the curvature of the posterior."""
        chance, intended = answer_chance(margins, error_rate), expit(margins.clip(-30, 30))
        slope = (1 - 2 * error_rate) * intended * (1 - intended)
        closer, farther = closer / _length(closer), farther / _length(farther)
        pull = self._weights * slope / chance
        gradient = np.array(
            [
                (far * pull).astype(self._dtype) @ self._to_farther
                - (near * pull).astype(self._dtype) @ self._to_closer
                for near, far in zip(closer, farther, strict=True)
            ]
        )

        rows, information = _thin(self._weights * slope**2 / (chance * (1 - chance)), 2 * gradient.size)
        near, far = (
            (part[:, rows] * np.sqrt(information)).T.astype(self._dtype) for part in (closer, farther)
        )
        evidence = far[:, :, None] * self._to_farther[rows, None]
        evidence -= near[:, :, None] * self._to_closer[rows, None]
        evidence *= deviations.astype(self._dtype)
        return gradient, Laplace(evidence.reshape(len(rows), gradient.size))

    def _tune_variances(
        self, projection: np.ndarray, variances: np.ndarray, determined: np.ndarray
    ) -> np.ndarray:
        squares = (projection**2).sum(axis=1)
        typical = np.exp(np.log(variances).mean()) * squares.sum() / (variances @ determined)
        # How many observations' worth of pull toward the typical variance. Of many inputs, few tend to matter.
        pull = np.clip(20 / len(variances), 0.2, 2) if self._sparse else 1e9
        tuned = ((squares + pull * typical) / (determined + pull)).clip(variances / 4, variances * 4)
        return np.maximum(tuned, 1e-10 * tuned.max())

    def _tune_noise(self, margins: np.ndarray, error_rate: float, determined: float) -> tuple[float, float]:
        """A stretch of the measures, and an error rate, searched together as either can explain mistakes."""
        stretches = np.array([1, 1 / 1.3, 1.3])
        rates = np.array([error_rate])
        if self._fixed_error_rate is None:
            rates = (error_rate * np.array([1, 0.6, 0.85, 1.15, 1.5])).clip(1e-4, 0.45)
        fit = np.log(answer_chance(np.outer(stretches, margins), rates[:, None, None])) @ self._weights
        fit += (_ERROR_PRIOR @ np.log([rates, 1 - rates]))[:, None] - determined / 2 * np.log(stretches)
        rate, stretch = np.unravel_index(fit.argmax(), fit.shape)
        return stretches[stretch], float(rates[rate])


def answer_chance(margins: np.ndarray, error_rate: float | np.ndarray) -> np.ndarray:
    """The chance that the judge picks an item that is nearer than the other by ``margins``."""
    return error_rate + (1 - 2 * error_rate) * expit(margins)


def _length(differences: np.ndarray) -> np.ndarray:
    return np.sqrt((differences**2).sum(axis=0) + 1e-4)  # Smooth at zero.


def _thin(information: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Picks rows, and their weights, that stand for all: the cost of the curvature then stops growing."""
    informative = np.flatnonzero(information >= 1e-8 * information.max())
    wanted = min(max(wanted, _CURVATURE_ROWS // 2), _CURVATURE_ROWS)
    if len(informative) <= wanted:
        return informative, information[informative]
    share = information.sum() / wanted
    picks = np.searchsorted(np.cumsum(information), (np.arange(wanted) + 0.5) * share)
    rows, repeats = np.unique(picks, return_counts=True)
    return rows, repeats * share
