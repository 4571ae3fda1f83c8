"""The default measure model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ribs_qdhf.measures.base import LinearModel, numerical_jacobian
from ribs_qdhf.measures.bumps import Bumps
from ribs_qdhf.measures.posterior import Posterior, TripletProblem, answer_chance

_RESTART_GROWTH = 1.3
_RESTART_JUDGMENTS = 1500  # A fit from scratch uses at most this many. With twice as many, none is tried.
_NONLINEAR_MIN_JUDGMENTS = 40
_NONLINEAR_MIN_MISTAKES = 0.08
_NONLINEAR_MIN_Z = 1.5

_Fit = tuple[Posterior, Bumps | None]
_threadpools = cache(ThreadpoolController)


class TripletMeasure(LinearModel):
    """A projection of the features, learned from judgments, that knows how sure it is.

    It estimates how often the judge is wrong and which features matter, and needs no tuning. It is linear,
    unless a linear fit leaves many answers unexplained and a nonlinear one predicts them better.

    Args:
        measure_dim: The number of measures.
        error_rate: The share of answers that are wrong at random. By default it is estimated.
        sparse: Whether to learn which features matter, and shrink the others' weights.
        nonlinear: Whether a nonlinear fit may be chosen.

    Attributes:
        error_rate_: The error rate of the last fit.
        is_linear_: Whether the last fit is linear.
    """

    def __init__(
        self,
        measure_dim: int = 2,
        *,
        error_rate: float | None = None,
        sparse: bool = True,
        nonlinear: bool = True,
    ) -> None:
        super().__init__(measure_dim)
        if error_rate is not None and not 0 <= error_rate < 0.5:
            raise ValueError(f"error_rate must be at least 0 and under 0.5, but got {error_rate}.")
        self.error_rate = error_rate
        self.sparse = sparse
        self.nonlinear = nonlinear
        self._restarted_at = 0
        self._resume_from: tuple[np.ndarray, np.ndarray] | None = None

    def update(self, features: ArrayLike, triplets: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Like :meth:`fit`, given all judgments so far, but faster: it goes on from the last fit."""
        if self.is_fitted and np.shape(features)[1:] == self.mean_.shape:
            self._resume_from = self.mean_, self.gain_
        try:
            return self.fit(features, triplets, weights)
        finally:
            self._resume_from = None

    def sample_measures(self, features: ArrayLike, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(m, count, measure_dim)`` measures, under ``count`` maps that the judgments allow."""
        inputs = _expand(self._standardize(features), self._bumps)
        maps = self._posterior.sample(count, rng)
        return (inputs @ maps.reshape(-1, inputs.shape[1]).T).reshape(len(inputs), count, self.measure_dim)

    def jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, measure_dim, feature_dim)`` derivatives of the measures."""
        if self.is_linear_:
            return super().jacobian(features)
        return numerical_jacobian(self.transform, features, 1 / np.where(self.gain_ > 0, self.gain_, 1))

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        return _expand(standard, self._bumps) @ self.projection_

    def _fit(self, standard: np.ndarray, triplets: np.ndarray, weights: np.ndarray) -> None:
        def problem(bumps: Bumps | None, rows: np.ndarray | slice = slice(None)) -> TripletProblem:
            inputs = _expand(standard, bumps)
            return TripletProblem(inputs, triplets[rows], weights[rows], self.error_rate, self.sparse)

        count = len(triplets)
        plenty = count > 2 * _RESTART_JUDGMENTS
        fit = None
        # One thread: these matrices are small, and the result must not depend on the machine's cores.
        with _threadpools().limit(limits=1, user_api="blas"):
            if self._resume_from is not None:
                start, bumps = self._resumed(*self._resume_from)
                fit = problem(bumps).refine(start, tunings=1 if plenty else 3), bumps
            if fit is None or (not plenty and count >= _RESTART_GROWTH * self._restarted_at):
                self._restarted_at = count
                rows = np.linspace(0, count - 1, min(count, _RESTART_JUDGMENTS)).astype(int)
                fit = self._reconsider(fit, problem, rows, len(rows) == count, standard)
        self._posterior, self._bumps = fit
        self.projection_ = self._posterior.projection
        self.error_rate_ = self._posterior.error_rate
        self.is_linear_ = self._bumps is None

    def _reconsider(
        self,
        current: _Fit | None,
        problem: Callable[..., TripletProblem],
        rows: np.ndarray,
        all_rows: bool,
        standard: np.ndarray,
    ) -> _Fit:
        """Lets fresh starts compete with the current fit, which may be in a poor optimum or of the wrong kind."""

        def measures(fit: _Fit) -> np.ndarray:
            return _expand(standard, fit[1]) @ fit[0].projection

        def best_of(bumps: Bumps | None, starts: list[np.ndarray | None]) -> _Fit:
            fits = [problem(bumps, rows).solve(self.measure_dim, start) for start in starts]
            fit = max(fits, key=lambda fit: fit.evidence)
            if not all_rows:
                fit = problem(bumps).refine(fit, tunings=3)
            same_kind = current is not None and (current[1] is None) == (bumps is None)
            return current if current and same_kind and current[0].evidence > fit.evidence else (fit, bumps)

        bent_now = current is not None and current[1] is not None
        linear = best_of(None, [measures(current)] if current and bent_now else [None])
        if (
            not self.nonlinear
            or len(rows) < _NONLINEAR_MIN_JUDGMENTS
            or not _fits_poorly(linear[0], standard)
        ):
            return linear
        # Evidence flatters bumps, which have many variances to tune. So they must win on unseen answers.
        tested, trained = rows[::3], np.delete(rows, np.s_[::3])
        start = measures(linear)
        bumps = Bumps.over(standard, problem(None, rows).relevance())
        bent, plain = (
            problem(kind, tested).agreement(problem(kind, trained).solve(self.measure_dim, start))
            for kind in (bumps, None)
        )
        if (bent - plain).sum() <= (0 if bent_now else _NONLINEAR_MIN_Z) * np.linalg.norm(bent - plain):
            return linear
        return best_of(bumps, [None, measures(current if current and bent_now else linear)])

    def _resumed(self, old_mean: np.ndarray, old_gain: np.ndarray) -> _Fit:
        """The last fit, in terms of the features as they are standardized now."""
        old = self._posterior
        scale = np.divide(old_gain, self.gain_, out=np.zeros_like(old_gain), where=self.gain_ > 0)
        if self._bumps is not None:
            return old, self._bumps.restandardized(scale, (self.mean_ - old_mean) * old_gain)
        variances = old.variances * np.where(scale > 0, scale, 1) ** 2
        return replace(old, projection=old.projection * scale[:, None], variances=variances), None


def _expand(standard: np.ndarray, bumps: Bumps | None) -> np.ndarray:
    return standard if bumps is None else bumps(standard)


def _fits_poorly(linear: Posterior, standard: np.ndarray) -> bool:
    """Whether the fit itself expects to get many random triplets wrong."""
    triplets = np.random.default_rng(0).integers(len(standard), size=(3, 500))
    measures = (standard @ linear.projection)[triplets]
    to_first, to_second = np.linalg.norm(measures[1:] - measures[0], axis=2)
    return answer_chance(-np.abs(to_first - to_second), linear.error_rate).mean() > _NONLINEAR_MIN_MISTAKES
