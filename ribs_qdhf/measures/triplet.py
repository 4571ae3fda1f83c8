"""The default measure model."""

from dataclasses import asdict
from functools import cache
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ribs_qdhf.measures.base import StandardizedModel, numerical_jacobian
from ribs_qdhf.measures.blend import Blend, share_of_few
from ribs_qdhf.measures.candidates import Options
from ribs_qdhf.measures.few_axes import FewAxes, fit_few_axes
from ribs_qdhf.measures.likelihood import Answers, Habits
from ribs_qdhf.measures.tails import levelled, reach_of
from ribs_qdhf.measures.whole import fit_whole
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

_MOST_FEW_AXES = 8
_DECISIVE = 20.0  # The log odds past which the whole distance is not fitted again until the next contest.

_threadpools = cache(ThreadpoolController)


class TripletMeasure(StandardizedModel):
    """A projection of the features, learned from judgments, that knows how sure it is.

    It estimates how often the judge is wrong and which features matter, and needs no tuning. It is linear,
    unless the answers are better explained with heavy tails pulled in, or a linear fit leaves many of them
    unexplained and a nonlinear one predicts them better. Far beyond what it has seen, it levels off.

    Args:
        measure_dim: The number of measures. With ``"auto"`` it starts from plain distance between the
            features, needs no answers, and has as many axes as the answers and features support, the most
            telling first. Distances between rows of ``transform(features)`` are then the learned ones.
        error_rate: The share of answers that are wrong at random. By default it is estimated.
        sparse: Whether to learn which features matter, and shrink the others' weights.
        nonlinear: Whether a nonlinear fit may be chosen.
        decisive: With ``"auto"``, whether to take either a few directions or the whole distance, and never a
            blend. A search spreads along every axis, so doubtful ones cost it more than a prediction.

    Attributes:
        axes_: The number of measures that the last fit gives.
        error_rate_: Its error rate.
        tie_width_: The difference of two distances under which the judge mostly can't tell, in logits.
        is_linear_: Whether it is linear.
        projection_: ``(feature_dim, axes_)``. If it is linear, this multiplies the standardized features.
        share_of_few_: From 0 to 1, how much a few learned directions count, against corrected plain distance.
    """

    state_tag = "triplet measure"
    learns_from_ties = True
    _OPTIONS = ("measure_dim", "error_rate", "sparse", "nonlinear", "decisive")

    def __init__(
        self,
        measure_dim: int | Literal["auto"] = 2,
        *,
        error_rate: float | None = None,
        sparse: bool = True,
        nonlinear: bool = True,
        decisive: bool = False,
    ) -> None:
        automatic = is_auto(measure_dim)
        super().__init__(1 if automatic else measure_dim)  # type: ignore[arg-type]
        if automatic:
            self.measure_dim, self.needs_judgments = measure_dim, False
        if error_rate is not None and not 0 <= error_rate < 0.5:
            raise ValueError(f"error_rate must be at least 0 and under 0.5, but got {error_rate}.")
        self.error_rate = error_rate
        self.sparse = sparse
        self.nonlinear = nonlinear
        self.decisive = decisive
        self._resume_from: tuple[np.ndarray, np.ndarray] | None = None

    def update(
        self,
        features: ArrayLike,
        triplets: ArrayLike,
        weights: ArrayLike | None = None,
        ties: ArrayLike | None = None,
    ) -> Self:
        """Like :meth:`fit`, given all judgments so far, but faster: it goes on from the last fit."""
        if self.is_fitted and np.shape(features)[1:] == self.mean_.shape:
            self._resume_from = self.mean_, self.gain_
        try:
            return self.fit(features, triplets, weights, ties)
        finally:
            self._resume_from = None

    def sample_measures(self, features: ArrayLike, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(m, count, k)`` measures, under ``count`` maps that the judgments allow."""
        standard, blend = self._standardize(features), self._blend
        of_few = round(count * self.share_of_few_)
        draws = [self._few.sample(standard, of_few, rng)] if self._few and of_few else []
        if blend and blend.doubt and of_few < count:
            draws.append(blend.doubt.sample(levelled(standard, self._reach), count - of_few, rng))
        if len(draws) == 1:
            return draws[0]
        widest = max(each.shape[2] for each in draws)
        return np.hstack([np.pad(each, [(0, 0), (0, 0), (0, widest - each.shape[2])]) for each in draws])

    def judged_axes(self, features: ArrayLike) -> int | None:
        """The number of few directions, if on these items they explain all but the judge's errors."""
        standard, few = self._standardize(features), self._few
        if few is None or not few.is_crisp(standard):
            return None
        axes = few.best.posterior.axes
        return axes if axes < _MOST_FEW_AXES or axes == standard.shape[1] else None

    def jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, axes_, feature_dim)`` derivatives of the measures."""
        standard = self._standardize(features)
        if self.is_linear_ and (np.abs(standard) <= self._reach).all():
            return np.broadcast_to(
                self.projection_.T * self.gain_, (len(standard), *self.projection_.T.shape)
            )
        return numerical_jacobian(self.transform, features, 1 / np.where(self.gain_ > 0, self.gain_, 1))

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        if self.is_linear_:
            return levelled(standard, self._reach) @ self.projection_
        assert self._few is not None
        few, blend = self._few.measures(standard), self._blend
        if blend is None:
            return few
        if blend.of_features is None:
            return few @ blend.of_few
        return few @ blend.of_few + levelled(standard, self._reach) @ blend.of_features

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        before = None
        if self._resume_from is not None and self._few is not None:
            old_mean, old_gain = self._resume_from
            scale = np.divide(old_gain, self.gain_, out=np.zeros_like(old_gain), where=self.gain_ > 0)
            before = self._few.restandardized(scale, (self.mean_ - old_mean) * old_gain)
        free, most = is_auto(self.measure_dim), min(_MOST_FEW_AXES, standard.shape[1])
        # A search along one axis would never find a second.
        axes = (min(1 + self.decisive, most), most) if free else (self.measure_dim,) * 2
        options = Options(axes, self.error_rate, self.sparse, self.nonlinear)
        # One thread: these matrices are small, and the result must not depend on the machine's cores.
        with _threadpools().limit(limits=1, user_api="blas"):
            few, settled = None, False
            if len(answers):
                few, settled = fit_few_axes(standard, answers, before, options)
            blend, whole, lead = None, None, self._lead if before else 0.0
            if free and not (settled and lead > _DECISIVE):
                spreads = np.divide(1, self.gain_, out=np.zeros_like(self.gain_), where=self.gain_ > 0)
                whole = fit_whole(standard, spreads, answers, self.error_rate)
                lead = few.sober_evidence(standard) - whole.evidence if few else 0.0
            if free:
                share = share_of_few(lead, len(answers), standard.shape[1], self.decisive) if few else 0.0
                blend = Blend.of(standard, few.measures(standard) if few else standard[:, :0], whole, share)
        leading = few.best.posterior if few and (not blend or blend.share >= 0.5) else whole
        assert leading is not None
        self._adopt(few, blend, reach_of(standard), lead, leading.habits)

    def _fit_state(self) -> State:
        return {
            "few": self._few and self._few.state_dict(),
            "blend": self._blend and self._blend.state_dict(),
            "reach": self._reach,
            "lead": self._lead,
            "habits": asdict(self._habits),
        }

    def _load_fit(self, fit: State) -> None:
        width = len(self.mean_)
        few = None if fit["few"] is None else FewAxes.from_state(fit["few"], width)
        blend = Blend.from_state(fit["blend"], width) if is_auto(self.measure_dim) else None
        if few is None and (blend is None or blend.share):
            raise ValueError("The model's fit is incomplete.")
        reach = check_array("reach", fit["reach"], (), rows=width, finite=False)
        self._adopt(few, blend, reach, float(fit["lead"]), Habits.from_state(fit["habits"]))
        self._check_map(self.axes_ if blend else self.measure_dim)

    def _adopt(
        self, few: FewAxes | None, blend: Blend | None, reach: np.ndarray, lead: float, habits: Habits
    ) -> None:
        self._few, self._blend, self._reach, self._lead = few, blend, reach, lead
        self._habits, self.error_rate_, self.tie_width_ = habits, habits.error_rate, habits.tie_width
        self.share_of_few_ = blend.share if blend else 1.0
        self.is_linear_ = few is None or not self.share_of_few_ or few.is_linear
        if blend is None:
            assert few is not None
            self.projection_ = few.best.projection
        else:
            self.projection_ = (
                np.zeros((len(reach), blend.of_few.shape[1]))
                if blend.of_features is None
                else blend.of_features
            )
            if few and blend.share and few.is_linear:
                self.projection_ = self.projection_ + few.best.projection @ blend.of_few
        self.axes_ = self.projection_.shape[1]


def is_auto(measure_dim: object) -> bool:
    """Whether the number of axes is left to the answers. Other text is refused."""
    if isinstance(measure_dim, str) and measure_dim != "auto":
        raise ValueError(f"measure_dim must be a whole number or 'auto', but got {measure_dim!r}.")
    return isinstance(measure_dim, str)
