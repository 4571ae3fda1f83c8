"""The choice among fits with few axes: going on or starting afresh, linear or not, and how many axes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ribs_qdhf.measures.bumps import Bumps
from ribs_qdhf.measures.likelihood import Answers
from ribs_qdhf.measures.pca import leading_first, principal_axes, principal_components
from ribs_qdhf.measures.posterior import SCREENED, Posterior, TripletProblem

_ANSWERS_FOR_ONE_AXIS = 100
_CRISP = 4.0  # The spread of a typical axis, in logits.
_NONLINEAR_MIN_JUDGMENTS = 120
_FEW_MISTAKES = 0.03
_NONLINEAR_MIN_Z = 1.5
_ALL_PRINCIPAL, _PRINCIPAL = 128, 48  # A fit rests on all components of that many features, or else on these.
_FEW_FEATURES = 2  # For each axis, in the sparsest start.
_SLIGHT = 0.5  # Of the first axis's spread.
_WIDE = 256  # With more features than this, only the likelier kinds of fit are tried.
_PRICE_OF_AN_AXIS = 2.0  # In log evidence.


@dataclass(frozen=True)
class Candidate:
    """A fitted map from standardized features to measures, through ``bumps`` or a ``basis`` if it has one."""

    posterior: Posterior
    bumps: Bumps | None = None
    basis: np.ndarray | None = None

    def inputs(self, standard: np.ndarray) -> np.ndarray:
        """What the posterior's weights multiply."""
        return _inputs(standard, self.bumps, self.basis)

    def measures(self, standard: np.ndarray) -> np.ndarray:
        """Returns ``(m, axes)``."""
        return (standard if self.bumps is None else self.bumps(standard)) @ self.projection

    @cached_property
    def projection(self) -> np.ndarray:
        """What multiplies the features, or the bumps."""
        return self.posterior.projection if self.basis is None else self.basis @ self.posterior.projection

    def is_crisp(self, standard: np.ndarray) -> bool:
        """Whether it leaves little to chance but the judge's errors, so that no further axis hides there."""
        covariance = np.atleast_2d(np.cov(self.measures(standard).T, bias=True))
        return bool((covariance**2).sum() > _CRISP**2 * covariance.trace())

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> Candidate:
        """The same map, of features ``x`` whose former values were ``x * scale + shift``."""
        if self.bumps is not None:
            return replace(self, bumps=self.bumps.restandardized(scale, shift))
        if self.basis is not None:
            return replace(self, basis=self.basis * scale[:, None])
        projection = self.posterior.projection * scale[:, None]
        variances = self.posterior.variances * np.where(scale > 0, scale, 1) ** 2
        return replace(self, posterior=replace(self.posterior, projection=projection, variances=variances))


class Options(NamedTuple):
    """The fewest and the most axes, and the arguments of a :class:`TripletMeasure`."""

    axes: tuple[int, int]
    error_rate: float | None
    sparse: bool
    nonlinear: bool


Start = Callable[[int], Candidate]
"""Fits afresh, with a given number of axes."""


@dataclass(frozen=True)
class Contest:
    """Judgments about standardized features, and the settings of a :class:`TripletMeasure`.

    Attributes:
        axes: How many a fresh start has.
    """

    standard: np.ndarray
    answers: Answers
    axes: int
    options: Options

    @property
    def fresh_start_size(self) -> int:
        """The most judgments that a fresh start sees before it is refined on all. Wide ones cost more."""
        return int(np.clip(300_000 // self.standard.shape[1], 500, 1500))

    @property
    def may_bend(self) -> bool:
        """Whether to try nonlinear fits. Those rest on single features, which in an embedding mean little."""
        return self.options.nonlinear and (not self._is_wide or self._fresh_linear[0][0].basis is None)

    def refined(self, candidate: Candidate, tunings: int) -> Candidate:
        """Goes on from ``candidate``, on all the judgments."""
        problem = self._problem(candidate.bumps, candidate.basis)
        return replace(candidate, posterior=problem.refine(candidate.posterior, tunings))

    def pruned(self, candidate: Candidate) -> Candidate:
        """Drops slight axes that no longer earn their price."""
        while (axes := candidate.posterior.axes) > self.options.axes[0]:
            variances, turn = leading_first(np.cov(candidate.measures(self.standard).T, bias=True))
            if variances[-1] >= _SLIGHT**2 * variances[0]:
                break
            thinner = replace(candidate.posterior, projection=candidate.posterior.projection @ turn[:, :-1])
            rival = self._unless_lone(self.refined(replace(candidate, posterior=thinner), tunings=2))
            if (candidate := _likeliest([candidate, rival])).posterior.axes == axes:
                break
        return candidate

    def linear_evidence(self, current: Candidate | None) -> float:
        """How well a linear map can do, for comparison with other features of the same judgments."""
        comparable = current and current.bumps is None and len(self._rows) == len(self.answers)
        return _likeliest([self._fresh_linear[0][0], current if comparable else None]).posterior.evidence

    def is_settled(self, current: Candidate | None) -> bool:
        """Whether the current fit is linear in all features, and explains far more answers than weights."""
        if current is None or current.bumps or len(current.posterior.variances) < self.standard.shape[1]:
            return False
        return len(self.answers) > 3 * current.posterior.projection.size and self._explains(current)

    def winner(self, current: Candidate | None) -> Candidate:
        """Sets fresh starts against the current fit, which may be in a poor optimum or of the wrong kind."""
        count, rows = len(self.answers), self._rows
        bent = current if current and current.bumps else None
        (linear, start), *others = self._fresh_linear
        if current and not bent and len(rows) == count:
            linear = _likeliest([self._unless_lone(current), linear])
        best = linear = self._with_best_axes(linear, start)
        explained = self._explains(linear) or (self._is_wide and linear.is_crisp(self.standard))
        if self.may_bend and count >= _NONLINEAR_MIN_JUDGMENTS and not explained:
            bumps = Bumps.over(self.standard, self._plain.relevance())
            if self._bumps_predict_better(bumps, linear, z=0 if bent else _NONLINEAR_MIN_Z):
                start = partial(
                    self._fresh_near, self._problem(bumps, None, rows), bumps, [None, bent or linear]
                )
                best = self._with_best_axes(start((bent or linear).posterior.axes), start)
        if len(rows) < count:
            best = self.refined(best, tunings=3)
        if 2 * len(rows) < count and best.bumps is None and not best.is_crisp(self.standard):
            # The part that the starts saw was too small to tell them apart.
            best = _likeliest([best, *(self.refined(other, tunings=3) for other, _ in others)])
        same_kind = current and (current.bumps is None) == (best.bumps is None)
        return _likeliest([self._unless_lone(current), best]) if same_kind else best

    @property
    def _is_wide(self) -> bool:
        return self.standard.shape[1] > _WIDE

    @cached_property
    def _rows(self) -> np.ndarray:
        """Evenly spaced. Choices come first, as they may be rare among "can't tell"."""
        count, order = len(self.answers), np.argsort(self.answers.ties, kind="stable")
        return order[np.linspace(0, count - 1, min(count, self.fresh_start_size)).astype(int)]

    @cached_property
    def _plain(self) -> TripletProblem:
        return self._problem(None, None, self._rows)

    @cached_property
    def _fresh_linear(self) -> list[tuple[Candidate, Start]]:
        """Starts that suit a judge of the leading components, a few features, or all. The best is first."""
        width, few, sparse = self.standard.shape[1], _FEW_FEATURES * self.axes, self.options.sparse
        screens = {
            SCREENED // 2 if self._is_wide else SCREENED: sparse,
            few: sparse and width > 6 * few,
            0: not sparse or width <= max(_WIDE, len(self.answers)),
        }
        starts: list[Start] = [partial(self._fresh_plain, size) for size, tried in screens.items() if tried]
        fits = [(start(self.axes), start) for start in (self._principal_start(), *starts)]
        return sorted(fits, key=lambda pair: -pair[0].posterior.evidence)

    def _fresh_plain(self, screen: int, axes: int) -> Candidate:
        return Candidate(self._plain.solve(axes, screen=screen and max(screen, _FEW_FEATURES * axes)))

    def _principal_start(self) -> Start:
        """Starts at the leading principal components, with a prior that favours each by its variance."""
        some, width = self.standard[:: -(-len(self.standard) // 1000)], self.standard.shape[1]
        basis = principal_components(some, _WIDE)[0][:, : width if width <= _ALL_PRINCIPAL else _PRINCIPAL]
        basis = basis * (some @ basis).std(axis=0)
        basis /= np.sqrt(np.mean((some @ basis) ** 2)) or 1
        problem, leading = self._problem(None, basis, self._rows), self.standard @ basis
        return lambda axes: Candidate(problem.solve(axes, _leading(leading, axes)), basis=basis)

    def _with_best_axes(self, best: Candidate, start: Start) -> Candidate:
        """Adds axes for as long as each earns its price, or else takes away, down to two."""
        first, (fewest, most) = best, self.options.axes
        for step in (1, -1):
            while max(2, fewest) <= (axes := best.posterior.axes + step) <= most:
                if (rival := _likeliest([best, start(axes)])) is best:
                    break
                best = rival
            if best is not first:
                break
        return best

    def _bumps_predict_better(self, bumps: Bumps, start: Candidate, z: float) -> bool:
        """Evidence flatters bumps, which have many variances to tune. So they must win on unseen answers."""
        tested, trained = self._rows[::3], np.delete(self._rows, np.s_[::3])
        if self.answers.ties[trained].all():
            return False
        near = start.measures(self.standard)
        bent, plain = (
            self._problem(*kind, tested).agreement(self._problem(*kind, trained).solve(near.shape[1], near))
            for kind in [(bumps, None), (None, start.basis)]
        )
        return bool((bent - plain).sum() > z * np.linalg.norm(bent - plain))

    def _fresh_near(
        self, problem: TripletProblem, bumps: Bumps, starts: list[Candidate | None], axes: int
    ) -> Candidate:
        fits = []
        for start in starts:
            if start is None:
                fits.append(problem.solve(axes))
            elif start.posterior.axes >= axes:
                measures = start.measures(self.standard)
                fits.append(
                    problem.solve(axes, measures @ principal_axes(measures - measures.mean(axis=0), axes))
                )
        return _likeliest(Candidate(fit, bumps) for fit in fits)

    def _unless_lone(self, candidate: Candidate | None) -> Candidate | None:
        """Evidence flatters a lone axis, so it must also be crisp."""
        if candidate is None or not candidate.posterior.axes == 1 < self.options.axes[1]:
            return candidate
        earned = len(self.answers) >= _ANSWERS_FOR_ONE_AXIS and candidate.is_crisp(self.standard)
        return candidate if earned else None

    def _explains(self, linear: Candidate) -> bool:
        choices = self.answers.triplets[self._rows[~self.answers.ties[self._rows]]]
        reference, *others = linear.measures(self.standard)[choices.T]
        closer, farther = ((np.array(others) - reference) ** 2).sum(axis=2)
        return bool(np.mean(farther <= closer) <= _FEW_MISTAKES)

    def _problem(
        self, bumps: Bumps | None, basis: np.ndarray | None, rows: np.ndarray | slice = slice(None)
    ) -> TripletProblem:
        inputs = _inputs(self.standard, bumps, basis)
        return TripletProblem(
            inputs, self.answers[rows], self.options.error_rate, self.options.sparse and basis is None
        )


def _inputs(standard: np.ndarray, bumps: Bumps | None, basis: np.ndarray | None) -> np.ndarray:
    if bumps is not None:
        return bumps(standard)
    return standard if basis is None else standard @ basis


def _leading(columns: np.ndarray, count: int) -> np.ndarray:
    return np.pad(columns[:, :count], [(0, 0), (0, max(0, count - columns.shape[1]))])


def _likeliest(candidates: Iterable[Candidate | None]) -> Candidate:
    return max(
        filter(None, candidates),
        key=lambda each: each.posterior.evidence - _PRICE_OF_AN_AXIS * each.posterior.axes,
    )
