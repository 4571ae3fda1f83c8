"""Bayesian fit of a linear map to triplet judgments.

Each input's weights have a Gaussian prior with a variance of their own. Fisher scoring finds the weights, and
between its steps the variances and the judge's habits are moved to raise the evidence (MacKay's updates).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ribs_qdhf.measures.first_guesses import ridge
from ribs_qdhf.measures.laplace import Laplace
from ribs_qdhf.measures.likelihood import Answers, Habits, Terms
from ribs_qdhf.measures.pca import with_steady_signs

_FIRST_SPREAD = 3.0
_SPREAD_RANGE = (5.0, 100.0)  # Of the measures under the prior, in logits.
_PRICE_OF_A_BOOST = 0.45  # Set by how well fits then predict unseen answers.
SCREENED = 256
_CURVATURE_ROWS = 2048
_CONJUGATE_STEPS = 4


@dataclass(frozen=True)
class Posterior:
    """A fitted map, with its uncertainty.

    Attributes:
        projection: ``(inputs, measure_dim)``.
        variances: ``(inputs,)`` of the prior.
        habits: The judge's.
        evidence: The log of the marginal likelihood, for comparing fits to the same judgments.
        laplace: The spread of the weights, in units of their prior standard deviations.
    """

    projection: np.ndarray
    variances: np.ndarray
    habits: Habits
    evidence: float
    laplace: Laplace

    @property
    def axes(self) -> int:
        return self.projection.shape[1]

    @property
    def inputs_used(self) -> float:
        """About how many inputs' weights the answers fix."""
        return float(_usage(self.laplace, len(self.variances)).sum())

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(count, measure_dim, inputs)`` plausible maps."""
        noise = self.laplace.sample(count, rng).reshape(count, *self.projection.T.shape)
        return self.projection.T + noise * np.sqrt(self.variances)


class _State(NamedTuple):
    """Weights, and what follows from them for each judgment."""

    projection: np.ndarray
    variances: np.ndarray
    habits: Habits
    differences: np.ndarray
    margins: np.ndarray
    directions: np.ndarray  # The differences at unit length.
    terms: Terms
    log_posterior: float


class TripletProblem:
    """Judgments about the rows of ``inputs``, ready to be fitted.

    Args:
        error_rate: A fixed error rate, or None to estimate it.
        sparse: Whether each input has a prior variance of its own, or all share one.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        answers: Answers,
        error_rate: float | None,
        sparse: bool,
    ) -> None:
        # Single precision halves the time where that matters.
        self._dtype = np.float32 if len(answers) * inputs.shape[1] > 50_000 else np.float64
        self._items, renumbered = np.unique(answers.triplets, return_inverse=True)
        self._triplets = renumbered.reshape(-1, 3)
        self._inputs = inputs[self._items].astype(self._dtype, copy=False)
        self._answers = answers
        self._fixed_error_rate = error_rate
        self._sparse = sparse

    def relevance(self) -> np.ndarray:
        """From 0 to 1 for each input: how clearly it differs more between the items judged less alike."""
        closer, farther = self._unit_differences
        contrast = farther**2 - closer**2
        z_scores = contrast.mean(axis=0) / (contrast.std(axis=0) + 1e-12) * np.sqrt(len(contrast))
        strength = np.maximum(z_scores, 0.5).astype(float) ** 2
        return strength / strength.max()

    def solve(self, measure_dim: int, near: np.ndarray | None = None, *, screen: int = SCREENED) -> Posterior:
        """Fits afresh.

        Args:
            near: Measures to start from, one row per input row. By default a spectral method finds some.
            screen: How many of the inputs that look relevant to favour from the start, or 0 for none. That
                finds a few among many, and misleads when all matter.
        """
        width = self._inputs.shape[1]
        screen *= self._sparse
        relevance = self.relevance() if screen else np.ones(width)
        screened = np.argsort(-relevance, kind="stable")[: screen or 1024]
        if screen and width > len(screened):
            return self._solve_among(screened, measure_dim, near)
        inputs = self._inputs[:, screened] * relevance[screened]
        if near is None:
            # The directions that best tell closer from farther.
            closer, farther = (part[:, screened] * relevance[screened] for part in self._unit_differences)
            largest = max(0, len(screened) - measure_dim), len(screened) - 1
            leading = eigh(farther.T @ farther - closer.T @ closer, subset_by_index=largest)[1][:, ::-1]
            leading = with_steady_signs(leading)
        else:
            leading = ridge(inputs, near[self._items], 0.01 * len(inputs))
        spread = (inputs @ leading).std(axis=0)
        start = np.zeros((width, measure_dim))
        start[screened, : len(spread)] = (
            leading * relevance[screened, None] / np.where(spread > 1e-6, spread, np.inf)
        )
        variances = _FIRST_SPREAD**2 / width * (relevance / relevance.mean() + 0.2)
        plan = [None] * 2 + [screen > 0] * 7 + [self._sparse] * 3 + [None] * 2
        return self._climb(start * _FIRST_SPREAD / 2, variances, Habits(), plan)

    def refine(self, start: Posterior, tunings: int) -> Posterior:
        """Goes on from an earlier fit, tuning the prior ``tunings`` times."""
        plan = [self._sparse] * tunings + [None] * min(tunings, 2)
        return self._climb(start.projection, start.variances, start.habits, plan)

    def agreement(self, fit: Posterior) -> np.ndarray:
        """For each choice, from -1 to 1: how firmly ``fit`` predicts it."""
        closer, farther = _lengths(self._project(fit.projection))[:, ~self._answers.ties]
        return np.tanh(2 * (farther - closer))

    def _solve_among(self, columns: np.ndarray, measure_dim: int, near: np.ndarray | None) -> Posterior:
        """Fits some inputs alone, which is quicker, and then lets the others in."""
        answers = replace(self._answers, triplets=self._triplets)
        narrow = TripletProblem(self._inputs[:, columns], answers, self._fixed_error_rate, self._sparse)
        fit = narrow.solve(measure_dim, None if near is None else near[self._items])
        projection = np.zeros((self._inputs.shape[1], measure_dim))
        variances = np.full(
            len(projection), np.quantile(fit.variances, 0.25) * (len(columns) / len(projection)) ** 2
        )
        projection[columns], variances[columns] = fit.projection, fit.variances
        return self._climb(projection, variances, fit.habits, [None])

    def _climb(
        self, projection: np.ndarray, variances: np.ndarray, habits: Habits, plan: list[bool | None]
    ) -> Posterior:
        """Takes a step per entry of ``plan``, then tunes a sparse prior, an even one, or (None) nothing."""
        habits, fixed = (
            habits.suited_to(self._answers, self._fixed_error_rate),
            self._fixed_error_rate is not None,
        )
        for sparse in plan:
            state = self._state(projection, self._project(projection), variances, habits)
            laplace, exact = self._curvature(state)
            state = self._ascend(state, laplace, steps=1 if exact else _CONJUGATE_STEPS)
            projection = state.projection
            if sparse is not None:
                determined = laplace.determined().reshape(projection.T.shape).sum(axis=0) + 1e-9
                variances = self._tune_variances(projection, variances, determined, sparse)
                stretch, habits = habits.tuned(
                    state.margins, state.terms, self._answers, determined.sum(), determined.sum() / 2, fixed
                )
                projection, variances = projection * stretch, variances * stretch**2
                variances *= np.clip(np.sqrt(variances.sum()), *_SPREAD_RANGE) ** 2 / variances.sum()
        evidence = state.log_posterior - laplace.log_determinant / 2
        if self._sparse:  # Tuning a variance for each input overstates the evidence.
            boosts = np.log(variances / variances.mean()).clip(0)
            evidence -= _PRICE_OF_A_BOOST * _usage(laplace, len(variances)) @ boosts
        return Posterior(projection, variances, habits, evidence, laplace)

    def _differences(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The inputs of the closer and of the farther item, less those of the reference."""
        reference, closer, farther = (self._inputs.take(items, axis=0) for items in self._triplets[rows].T)
        closer -= reference
        farther -= reference
        return closer, farther

    @cached_property
    def _unit_differences(self) -> tuple[np.ndarray, np.ndarray]:
        """The differences where a choice was made, scaled so that no one triplet outweighs the others."""
        closer, farther = self._differences(~self._answers.ties)
        sizes = np.sqrt((closer**2 + farther**2).sum(axis=1, keepdims=True)) + 1e-12
        return closer / sizes, farther / sizes

    def _project(self, projection: np.ndarray) -> np.ndarray:
        """The ``(2, measure_dim, n)`` differences in the measures: to the closer, and to the farther item."""
        measures = np.array([self._inputs @ axis for axis in projection.T.astype(self._dtype)], float)
        reference, *others = (measures.take(items, axis=1) for items in self._triplets.T)
        return np.array(others) - reference

    def _state(
        self, projection: np.ndarray, differences: np.ndarray, variances: np.ndarray, habits: Habits
    ) -> _State:
        lengths = _lengths(differences)
        margins = lengths[1] - lengths[0]
        terms = habits.terms(margins, self._answers)
        return _State(
            projection,
            variances,
            habits,
            differences,
            margins,
            directions=differences / lengths[:, None],
            terms=terms,
            log_posterior=terms.log_likelihood - 0.5 * (projection.T**2 / variances).sum(),
        )

    def _curvature(self, state: _State) -> tuple[Laplace, bool]:
        """The Fisher information and the prior, and whether every answer that matters went into it."""
        rows, information, exact = _thin(state.terms.information, 2 * state.projection.size)
        near, far = (state.directions[:, :, rows] * np.sqrt(information)).astype(self._dtype)
        to_closer, to_farther = self._differences(rows)
        evidence = far.T[:, :, None] * to_farther[:, None]
        evidence -= near.T[:, :, None] * to_closer[:, None]
        evidence *= np.sqrt(state.variances).astype(self._dtype)
        return Laplace(evidence.reshape(len(rows), state.projection.size)), exact

    def _likelihood_gradient(self, state: _State) -> np.ndarray:
        """Returns ``(measure_dim, inputs)``. Pulls are summed per item first, as items recur."""
        near, far = state.directions * state.terms.pull
        pulls, items = np.hstack([near - far, -near, far]), self._triplets.T.ravel()
        return np.array([np.bincount(items, axis).astype(self._dtype) @ self._inputs for axis in pulls])

    def _ascend(self, state: _State, laplace: Laplace, steps: int) -> _State:
        """Conjugate gradient steps, preconditioned by ``laplace``. With an exact one, Fisher scoring."""
        deviations = np.sqrt(state.variances)
        step, last_gradient, last_gain = np.zeros_like(state.projection.T), 0.0, np.inf
        for _ in range(steps):
            gradient = self._likelihood_gradient(state) - state.projection.T / state.variances
            newton = laplace.solve((gradient * deviations).ravel()).reshape(gradient.shape) * deviations
            step = newton + max(0, np.vdot(newton, gradient - last_gradient) / last_gain) * step
            last_gradient, last_gain = gradient, np.vdot(newton, gradient) + 1e-30

            change = self._project(step.T)
            along = (state.directions * change).sum(axis=1)
            curvature = (
                state.terms.information @ (along[1] - along[0]) ** 2 + (step**2 / state.variances).sum()
            )
            for size in np.vdot(gradient, step) / (curvature + 1e-30) * 0.5 ** np.arange(8):
                moved = state.projection + size * step.T, state.differences + size * change
                trial = self._state(*moved, state.variances, state.habits)
                if trial.log_posterior > state.log_posterior:
                    state = trial
                    break
        return state

    def _tune_variances(
        self, projection: np.ndarray, variances: np.ndarray, determined: np.ndarray, sparse: bool
    ) -> np.ndarray:
        squares = (projection**2).sum(axis=1)
        typical = np.exp(np.log(variances).mean()) * squares.sum() / (variances @ determined)
        # The pull toward the typical variance, in observations. Of many inputs, few tend to matter.
        pull = np.clip((45 / len(variances)) ** 2, 0.2, 5) if sparse else 1e9
        tuned = ((squares + pull * typical) / (determined + pull)).clip(variances / 4, variances * 4)
        return np.maximum(tuned, 1e-10 * tuned.max())


def _usage(laplace: Laplace, inputs: int) -> np.ndarray:
    return laplace.determined().reshape(-1, inputs).sum(axis=0).clip(max=1)


def _lengths(differences: np.ndarray) -> np.ndarray:
    return np.sqrt((differences**2).sum(axis=1) + 1e-4)  # Smooth at zero.


def _thin(information: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """Picks rows, and their weights, to stand for all: the cost of the curvature then stops growing."""
    informative = np.flatnonzero(information >= 1e-8 * information.max())
    wanted = min(max(wanted, _CURVATURE_ROWS // 2), _CURVATURE_ROWS)
    if len(informative) <= wanted:
        return informative, information[informative], True
    share = information.sum() / wanted
    picks = np.searchsorted(np.cumsum(information), (np.arange(wanted) + 0.5) * share)
    rows, repeats = np.unique(picks, return_counts=True)
    return rows, repeats * share, False
