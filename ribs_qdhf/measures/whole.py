"""The features' own distance, with a learned correction.

A squared distance is ``x @ M @ x`` of the difference ``x`` of two items, and ``M`` is ``scale`` times the
identity plus a symmetric correction among the leading principal components. A triplet's margin is then linear
in both, once it is divided by the sum of its two plain distances. The correction has a Gaussian prior, whose
width is tuned to raise the evidence, so the fit leaves plain distance only as far as the answers justify.

Among principal components the correction's entries are nearly uncorrelated. So a diagonal stands for the
curvature, and a step costs two matrix products over the answers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ribs_qdhf.measures.geometry import Geometry
from ribs_qdhf.measures.likelihood import Answers, Habits, Terms
from ribs_qdhf.measures.pca import leading_first, principal_components
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

MAX_AXES = 1024
_CORRECTED, _DOUBTED = 128, 32  # Principal components.
_USUAL_SPREAD = 1.5  # Of plain margins, in logits.
# The correction is expected to move margins as much as plain distance does, up to the usual spread. That
# belief has the weight of this many entries.
_WIDTH_PULL = 4.0
_TUNINGS, _STEPS = 5, 3


@dataclass(frozen=True)
class Doubt:
    """What the answers leave open about the metric among the leading principal components.

    Attributes:
        basis: ``(features, k)`` gives those components from standardized features.
        metric: ``(k, k)`` in logits.
        deviations: ``(k, k)`` of its entries.
    """

    basis: np.ndarray
    metric: np.ndarray
    deviations: np.ndarray

    @classmethod
    def from_state(cls, state: State, features: int) -> Doubt:
        """Undoes :meth:`state_dict`, checked."""
        size = len(state["metric"])
        squares = (check_array(name, state[name], (size,), rows=size) for name in ("metric", "deviations"))
        return cls(check_array("basis", state["basis"], (size,), rows=features), *squares)

    def state_dict(self) -> State:
        return dict(vars(self))

    def sample(self, standard: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(m, count, k)`` plausible measures."""
        noise = rng.standard_normal((count, *self.metric.shape))
        strengths, axes = np.linalg.eigh(self.metric + self.deviations * (noise + noise.swapaxes(1, 2)) / 2)
        return np.tensordot(standard @ self.basis, axes * np.sqrt(strengths.clip(0))[:, None], (1, 1))


class WholeFit(NamedTuple):
    """A fitted map from standardized features to measures.

    Attributes:
        projection: ``(features, axes)``, the most telling axis first.
        variances: ``(axes,)`` that new items should have.
        sharpness: The usual size of a margin, in logits.
        evidence: The log of the marginal likelihood.
    """

    projection: np.ndarray
    variances: np.ndarray
    sharpness: float
    habits: Habits
    evidence: float
    doubt: Doubt


def fit_whole(
    standard: np.ndarray, spreads: np.ndarray, answers: Answers, error_rate: float | None
) -> WholeFit:
    """Fits standardized features, whose standard deviations were ``spreads``. It needs no answers."""
    geometry = Geometry.for_answers(standard, spreads, answers)
    basis, variances = principal_components(standard * geometry.units, MAX_AXES)
    basis *= geometry.units[:, None]
    leading = basis[:, :_CORRECTED]
    fit = _Correction(standard @ leading, geometry, answers, error_rate)
    scale = max(fit.scale, 0.1 / geometry.usual_margin)
    # Squaring a distance brings in one factor of the scale that a margin lacks.
    metric = scale * (fit.correction + scale * np.eye(len(fit.correction)))

    # A negative part has to go. Weighed by the features' spread, dropping it changes the fewest margins.
    sizes = np.sqrt(variances[: len(metric)] + 0.02 * variances.mean() + 1e-30)
    strengths, axes = leading_first(metric * np.outer(sizes, sizes))
    root = axes * np.sqrt(strengths) / sizes[:, None]
    projection = np.hstack([leading @ root, basis[:, len(root) :] * scale])
    variances = np.concatenate([variances[: len(root)] @ root**2, variances[len(root) :] * scale**2])
    order, top = np.argsort(-variances, kind="stable"), np.s_[:_DOUBTED, :_DOUBTED]
    doubt = Doubt(leading[:, :_DOUBTED].copy(), metric[top].copy(), scale * fit.deviations[top])
    sharpness = np.sqrt((scale * geometry.usual_margin) ** 2 + fit.variance)
    return WholeFit(projection[:, order], variances[order], sharpness, fit.habits, fit.evidence, doubt)


class _Correction:
    """Fits ``margin = scale * plain + apart @ correction @ along``, where the prior has this ``variance``."""

    def __init__(
        self, components: np.ndarray, geometry: Geometry, answers: Answers, error_rate: float | None
    ) -> None:
        reference, closer, farther = components.astype(np.float32)[answers.triplets.T]
        self._apart, self._along = farther - closer, farther + closer - 2 * reference
        self._along /= (geometry.closer + geometry.farther + 1e-6)[:, None]
        self._plain, self._answers = geometry.farther - geometry.closer, answers
        self._usual_scale = _USUAL_SPREAD / geometry.usual_margin
        self.habits = Habits().suited_to(answers, error_rate)
        self.scale, self.variance = self._usual_scale, _USUAL_SPREAD**2
        self.correction = np.zeros((components.shape[1],) * 2)
        self._margins = self.scale * self._plain
        for _ in range(_TUNINGS if len(answers) else 0):
            determined, terms = self._climb()
            expected = np.clip(self.scale * geometry.usual_margin, 0.3, _USUAL_SPREAD) ** 2
            tuned = (np.vdot(self.correction, self.correction) + _WIDTH_PULL * expected) / (
                determined + _WIDTH_PULL
            )
            stretch, self.habits = self.habits.tuned(
                self._margins, terms, answers, determined, determined + 1, error_rate is not None
            )
            self.variance = np.clip(tuned, self.variance / 4, self.variance * 4) * stretch**2
            self.scale *= stretch
            self.correction *= stretch
            self._margins *= stretch
        self._climb()

    def _climb(self) -> tuple[float, Terms]:
        """Takes conjugate gradient steps, and sets the evidence. Says how many entries the answers fix."""
        size = len(self.correction)
        terms = self.habits.terms(self._margins, self._answers)
        entries, on_scale = self._curvature(terms.information), terms.information @ self._plain**2
        # The scale is the last of the weights, after the correction's entries.
        prior = np.append(np.full(size**2, 1 / self.variance), max(self.scale, self._usual_scale) ** -2)
        precision = prior + np.append(entries, on_scale)
        offsets = np.append(self.correction, self.scale - self._usual_scale)
        step, last_gain = np.zeros_like(offsets), np.inf
        for _ in range(_STEPS):
            pulls = self._apart.T @ (self._along * terms.pull[:, None].astype(np.float32))
            gradient = np.append((pulls + pulls.T) / 2, terms.pull @ self._plain) - prior * offsets
            gain = gradient**2 @ (1 / precision) + 1e-30
            step, last_gain = gradient / precision + gain / last_gain * step, gain
            moved = self._apart @ step[:-1].reshape(size, size).astype(np.float32)
            change = np.einsum("ij,ij->i", moved, self._along) + step[-1] * self._plain
            before = terms.log_likelihood - prior @ offsets**2 / 2
            longest = gradient @ step / (terms.information @ change**2 + prior @ step**2 + 1e-30)
            for length in longest * 0.5 ** np.arange(8):
                trial = self.habits.terms(self._margins + length * change, self._answers)
                if trial.log_likelihood - prior @ (offsets + length * step) ** 2 / 2 > before:
                    terms, offsets = trial, offsets + length * step
                    self._margins += length * change
                    break
        self.correction, self.scale = offsets[:-1].reshape(size, size), offsets[-1] + self._usual_scale

        determined, log_determinant, damping = complexity(
            self.variance * entries[np.triu_indices(size)], terms.information
        )
        log_determinant += np.log1p(on_scale / prior[-1])
        self.evidence = float(terms.log_likelihood - (prior @ offsets**2 + log_determinant) / 2)
        self.deviations = (damping * entries + 1 / self.variance) ** -0.5
        return determined, terms

    def _curvature(self, information: np.ndarray) -> np.ndarray:
        """The Fisher information about each entry of the correction."""
        weights = information[:, None].astype(np.float32)
        squares, products = (self._apart**2 * weights).T @ self._along**2, self._apart * self._along
        curvature = (squares + squares.T) / 2 + (products * weights).T @ products
        curvature[np.diag_indices_from(curvature)] /= 2  # Elsewhere an entry and its mirror image are one.
        return curvature.astype(float).clip(0)


def complexity(curvature: np.ndarray, information: np.ndarray) -> tuple[float, float, float]:
    """How many weights the answers fix, the log determinant of the posterior's precision, and a damping.

    A diagonal alone would let ``n`` answers fix more than ``n`` weights. This is what the theory of random
    matrices gives for a random design, in which each answer's worth is damped by the others.

    Args:
        curvature: The Fisher information about each weight, under a unit prior.
        information: That of each answer about its margin.
    """
    shares, damping = information / (information.sum() + 1e-300), 1.0
    for _ in range(20):
        load = (curvature / (1 + damping * curvature)).sum()
        damping = (shares / (1 + load * shares)).sum()
    determined = damping * load
    return (
        determined,
        np.log1p(damping * curvature).sum() + np.log1p(load * shares).sum() - determined,
        damping,
    )
