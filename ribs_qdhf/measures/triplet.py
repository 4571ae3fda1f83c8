"""The default measure model."""

from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ribs_qdhf.measures.base import LinearModel, numerical_jacobian
from ribs_qdhf.measures.bumps import Bumps
from ribs_qdhf.measures.candidates import Candidate, Contest
from ribs_qdhf.measures.laplace import Laplace
from ribs_qdhf.measures.posterior import Posterior
from ribs_qdhf.measures.tails import Tails
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count

_CONTEST_GROWTH = 1.3  # Fresh starts are tried each time the judgments have grown by this factor.
_EVIDENCE_FOR_TAILS = 3.0  # The log odds by which features with their tails pulled in must win.
# A feature counts in full up to twice as far out as the fit saw it, or this many deviations. Then by its log.
_REACH, _LEAST_REACH = 2, 3

_threadpools = cache(ThreadpoolController)


class TripletMeasure(LinearModel):
    """A projection of the features, learned from judgments, that knows how sure it is.

    It estimates how often the judge is wrong and which features matter, and needs no tuning. It is linear,
    unless the answers are better explained with heavy tails pulled in, or a linear fit leaves many of them
    unexplained and a nonlinear one predicts them better. Far beyond what it has seen, it levels off.

    Args:
        measure_dim: The number of measures.
        error_rate: The share of answers that are wrong at random. By default it is estimated.
        sparse: Whether to learn which features matter, and shrink the others' weights.
        nonlinear: Whether a nonlinear fit may be chosen.

    Attributes:
        error_rate_: The error rate of the last fit.
        is_linear_: Whether the last fit is linear.
    """

    state_tag = "triplet measure"
    _OPTIONS = ("measure_dim", "error_rate", "sparse", "nonlinear")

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
        self._contested_at = 0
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
        inputs = self._best.inputs(self._tamed(self._standardize(features)))
        maps = self._best.posterior.sample(count, rng)
        return (inputs @ maps.reshape(-1, inputs.shape[1]).T).reshape(len(inputs), count, self.measure_dim)

    def jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, measure_dim, feature_dim)`` derivatives of the measures."""
        if self.is_linear_ and (np.abs(self._standardize(features)) <= self._reach).all():
            return super().jacobian(features)
        return numerical_jacobian(self.transform, features, 1 / np.where(self.gain_ > 0, self.gain_, 1))

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        return self._best.measures(self._tamed(standard))

    def _tamed(self, standard: np.ndarray) -> np.ndarray:
        """Pulls in heavy tails, and whatever lies far beyond all that the fit has seen."""
        inputs = standard if self._tails is None else self._tails(standard)
        if not np.count_nonzero(np.abs(inputs) > self._reach):
            return inputs
        excess = np.abs(inputs) - self._reach
        return np.where(excess > 0, np.sign(inputs) * (self._reach + np.log1p(np.abs(excess))), inputs)

    def _fit(self, standard: np.ndarray, triplets: np.ndarray, weights: np.ndarray) -> None:
        def contest_with(tails: Tails | None) -> Contest:
            inputs = standard if tails is None else tails(standard)
            return Contest(
                inputs, triplets, weights, self.measure_dim, self.error_rate, self.sparse, self.nonlinear
            )

        best, tails, start = None, None, None
        if self._resume_from is not None:
            old_mean, old_gain = self._resume_from
            scale = np.divide(old_gain, self.gain_, out=np.zeros_like(old_gain), where=self.gain_ > 0)
            shift = (self.mean_ - old_mean) * old_gain
            if self._tails is not None:
                tails = self._tails.restandardized(scale, shift)
                scale[tails.columns], shift[tails.columns] = 1, 0
            start = self._best.restandardized(scale, shift)
        contest = contest_with(tails)
        plenty = len(triplets) > 2 * contest.fresh_start_size
        # One thread: these matrices are small, and the result must not depend on the machine's cores.
        with _threadpools().limit(limits=1, user_api="blas"):
            if start is not None:
                best = contest.refined(start, tunings=1 if plenty else 3)
            due = not plenty and len(triplets) >= _CONTEST_GROWTH * self._contested_at
            if best is None or due:
                self._contested_at = len(triplets)
            if best is None or (due and not contest.is_settled(best)):
                pulled = Tails.of(standard) if self.nonlinear else None
                for rival in [None] * (tails is not None) + [pulled] * (pulled is not None):
                    other = contest_with(rival)
                    odds = _EVIDENCE_FOR_TAILS * ((rival is not None) - (tails is not None))
                    if other.linear_evidence(None) > contest.linear_evidence(best) + odds:
                        contest, tails, best = other, rival, None
                best = contest.winner(best)
        self._adopt(best, tails, np.maximum(_REACH * np.abs(contest.standard).max(axis=0), _LEAST_REACH))

    def _fit_state(self) -> State:
        """The map is the first four, in their order. The rest only lets the next fit go on from this one."""
        posterior, bumps = self._best.posterior, self._best.bumps
        return {
            "tails": self._tails and self._tails.state_dict(),
            "reach": self._reach,
            "bumps": bumps and bumps.state_dict(),
            "projection": posterior.projection,
            "error_rate": posterior.error_rate,
            "variances": posterior.variances,
            "evidence": posterior.evidence,
            "uncertainty": posterior.laplace.state_dict(),
            "contested_at": self._contested_at,
        }

    def _load_fit(self, fit: State) -> None:
        projection = check_array("projection", fit["projection"], (self.measure_dim,))
        posterior = Posterior(
            projection,
            check_array("variances", fit["variances"], (), rows=len(projection)),
            float(fit["error_rate"]),
            float(fit["evidence"]),
            Laplace.from_state(fit["uncertainty"], projection.size),
        )
        self._contested_at = check_count("contested_at", fit["contested_at"], minimum=0)
        self._adopt(
            Candidate(posterior, None if fit["bumps"] is None else Bumps.from_state(fit["bumps"])),
            None if fit["tails"] is None else Tails.from_state(fit["tails"]),
            check_array("reach", fit["reach"], (), rows=len(self.mean_), finite=False),
        )
        self._check_map()

    def _adopt(self, best: Candidate, tails: Tails | None, reach: np.ndarray) -> None:
        self._best, self._tails, self._reach = best, tails, reach
        self.projection_ = best.posterior.projection
        self.error_rate_ = best.posterior.error_rate
        self.is_linear_ = best.bumps is None and tails is None
