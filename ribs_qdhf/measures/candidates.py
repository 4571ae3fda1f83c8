"""The choice among fits to the same judgments: going on or starting afresh, linear or not."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ribs_qdhf.measures.bumps import Bumps
from ribs_qdhf.measures.posterior import Posterior, TripletProblem

_NONLINEAR_MIN_JUDGMENTS = 120
_FEW_MISTAKES = 0.03
_NONLINEAR_MIN_Z = 1.5


@dataclass(frozen=True)
class Candidate:
    """A fitted map from standardized features, through ``bumps`` if there are any, to measures."""

    posterior: Posterior
    bumps: Bumps | None

    def inputs(self, standard: np.ndarray) -> np.ndarray:
        """What the posterior's weights multiply."""
        return standard if self.bumps is None else self.bumps(standard)

    def measures(self, standard: np.ndarray) -> np.ndarray:
        """Returns ``(m, measure_dim)``."""
        return self.inputs(standard) @ self.posterior.projection

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> "Candidate":
        """The same map, of features ``x`` whose former values were ``x * scale + shift``."""
        if self.bumps is not None:
            return replace(self, bumps=self.bumps.restandardized(scale, shift))
        projection = self.posterior.projection * scale[:, None]
        variances = self.posterior.variances * np.where(scale > 0, scale, 1) ** 2
        return replace(self, posterior=replace(self.posterior, projection=projection, variances=variances))


@dataclass(frozen=True)
class Contest:
    """Judgments about standardized features, and the settings of a :class:`TripletMeasure`."""

    standard: np.ndarray
    triplets: np.ndarray
    weights: np.ndarray
    measure_dim: int
    error_rate: float | None
    sparse: bool
    nonlinear: bool

    @property
    def fresh_start_size(self) -> int:
        """The most judgments that a fresh start sees before it is refined on all. Wide ones cost more."""
        return int(np.clip(300_000 // self.standard.shape[1], 500, 1500))

    def refined(self, candidate: Candidate, tunings: int) -> Candidate:
        """Goes on from ``candidate``, on all the judgments."""
        return replace(
            candidate, posterior=self._problem(candidate.bumps).refine(candidate.posterior, tunings)
        )

    def linear_evidence(self, current: Candidate | None) -> float:
        """How well a linear map can do, for comparison with other features of the same judgments."""
        comparable = current is not None and current.bumps is None and len(self._rows) == len(self.triplets)
        return max(
            each.posterior.evidence for each in (self._fresh_linear, current if comparable else None) if each
        )

    @cached_property
    def _rows(self) -> np.ndarray:
        count = len(self.triplets)
        return np.linspace(0, count - 1, min(count, self.fresh_start_size)).astype(int)

    @cached_property
    def _plain(self) -> TripletProblem:
        return self._problem(None, self._rows)

    @cached_property
    def _fresh_linear(self) -> Candidate:
        screens = {self.sparse, False}
        return _likeliest(
            [Candidate(self._plain.solve(self.measure_dim, screen=screen), None) for screen in screens]
        )

    def is_settled(self, current: Candidate | None) -> bool:
        """Whether the current fit is linear, and explains far more answers than it has weights."""
        if current is None or current.bumps is not None:
            return False
        return len(self.triplets) > 3 * current.posterior.projection.size and _explains(current, self._plain)

    def winner(self, current: Candidate | None) -> Candidate:
        """Sets fresh starts against the current fit, which may be in a poor optimum or of the wrong kind."""
        count, rows, plain = len(self.triplets), self._rows, self._plain
        bent = current if current and current.bumps else None
        linear = self._fresh_linear
        if current and not bent and len(rows) == count:
            linear = _likeliest([current, linear])
        best = linear
        if self.nonlinear and count >= _NONLINEAR_MIN_JUDGMENTS and not _explains(linear, plain):
            bumps = Bumps.over(self.standard, plain.relevance())
            if self._bumps_predict_better(bumps, rows, linear, z=0 if bent else _NONLINEAR_MIN_Z):
                best = self._fresh(self._problem(bumps, rows), bumps, [None, bent or linear])
        if len(rows) < count:
            best = self.refined(best, tunings=3)
        same_kind = current and (current.bumps is None) == (best.bumps is None)
        return _likeliest([current, best]) if current and same_kind else best

    def _bumps_predict_better(self, bumps: Bumps, rows: np.ndarray, start: Candidate, z: float) -> bool:
        """Evidence flatters bumps, which have many variances to tune. So they must win on unseen answers."""
        tested, trained = rows[::3], np.delete(rows, np.s_[::3])
        bent, plain = (
            self._problem(kind, tested).agreement(
                self._fresh(self._problem(kind, trained), kind, [start]).posterior
            )
            for kind in (bumps, None)
        )
        return bool((bent - plain).sum() > z * np.linalg.norm(bent - plain))

    def _fresh(
        self, problem: TripletProblem, bumps: Bumps | None, starts: list[Candidate | None]
    ) -> Candidate:
        near = [None if start is None else start.measures(self.standard) for start in starts]
        return _likeliest([Candidate(problem.solve(self.measure_dim, measures), bumps) for measures in near])

    def _problem(self, bumps: Bumps | None, rows: np.ndarray | slice = slice(None)) -> TripletProblem:
        inputs = self.standard if bumps is None else bumps(self.standard)
        return TripletProblem(inputs, self.triplets[rows], self.weights[rows], self.error_rate, self.sparse)


def _explains(candidate: Candidate, problem: TripletProblem) -> bool:
    return bool(np.mean(problem.agreement(candidate.posterior) <= 0) <= _FEW_MISTAKES)


def _likeliest(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.posterior.evidence)
