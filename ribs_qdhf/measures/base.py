"""The interface of a measure model, and what the built-in models share."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.measures.likelihood import Answers
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count, check_triplets, plain_seed


@runtime_checkable
class MeasureModel(Protocol):
    """Any object with these two methods is a measure model. docs/guides/own-model.md has the rest."""

    def fit(self, features: np.ndarray, triplets: np.ndarray) -> Any:
        """Learns from ``(m, feature_dim)`` features and ``(n, 3)`` judgments.

        Each judgment is three row numbers of ``features``: the reference, the item judged more like it, and
        the item judged less like it.
        """

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Returns the ``(m, measure_dim)`` measures of ``(m, feature_dim)`` features."""


class StandardizedModel:
    """Base of the built-in models, which see each feature at zero mean and unit variance.

    That is why the features' units and offsets do not change the result.
    """

    needs_judgments = True
    learns_from_ties = False
    is_fitted = False
    _OPTIONS: ClassVar[tuple[str, ...]] = ("measure_dim", "seed")  # The arguments, kept as attributes.

    def __init__(self, measure_dim: int = 2, *, seed: int | None = None) -> None:
        self.measure_dim: Any = check_count("measure_dim", measure_dim)
        self.seed = plain_seed(seed)

    def fit(
        self,
        features: ArrayLike,
        triplets: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ties: ArrayLike | None = None,
    ) -> Self:
        """Learns the measures.

        Args:
            features: ``(m, feature_dim)``.
            triplets: ``(n, 3)`` row numbers of ``features``: reference, more like it, less like it.
            weights: ``(n,)`` how much each judgment counts. The default is 1.
            ties: ``(n,)`` which triplets were answered "can't tell". Only some models learn from those.
        """
        if np.ndim(features) != 2 or np.size(features) == 0:
            raise ValueError(f"Expected features with shape (m, feature_dim), but got {np.shape(features)}.")
        features = check_array("features", features, np.shape(features)[1:])
        triplets = check_triplets(triplets, len(features))
        weights = np.ones(len(triplets)) if weights is None else weights
        weights = check_array("weights", weights, (), rows=len(triplets))
        if (weights < 0).any():
            raise ValueError("weights must not be negative.")
        ties = np.zeros(len(triplets), bool) if ties is None else ties
        ties = check_array("ties", ties, (), dtype=bool, rows=len(triplets))
        chosen = (weights > 0) & ~ties
        answers = Answers(triplets, weights, ties)[
            weights > 0 if self.learns_from_ties and chosen.any() else chosen
        ]
        if self.needs_judgments and len(answers) == 0:
            raise ValueError(f"{type(self).__name__} learns from judgments, but got none.")
        self.mean_ = features.mean(axis=0)
        standard = features - self.mean_
        spread = np.sqrt(np.einsum("ij,ij->j", standard, standard) / len(standard))
        # Rounding gives a constant feature a tiny spread, which must not be blown up into a signal.
        self.gain_ = 1 / np.where(spread > 1e-12 * np.abs(self.mean_), spread, np.inf)
        standard *= self.gain_
        self._fit(standard, answers)
        self.is_fitted = True
        return self

    def transform(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, measure_dim)`` measures of ``(m, feature_dim)`` features."""
        return self._transform(self._standardize(features))

    def state_dict(self) -> State:
        """The arguments, and the last fit or None."""
        fit = {"mean": self.mean_, "gain": self.gain_, **self._fit_state()} if self.is_fitted else None
        return {"options": {name: getattr(self, name) for name in self._OPTIONS}, "fit": fit}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(**{name: state["options"][name] for name in cls._OPTIONS})

    def load_state_dict(self, state: State) -> None:
        if (fit := state["fit"]) is not None:
            self.mean_ = check_array("mean", fit["mean"], ())
            self.gain_ = check_array("gain", fit["gain"], (), rows=len(self.mean_))
            self._load_fit(fit)
        self.is_fitted = fit is not None

    def _fit_state(self) -> State:
        """What ``_fit`` has set."""
        return {}

    def _load_fit(self, fit: State) -> None:
        """Undoes ``_fit_state``, checked."""

    def _check_map(self, axes: int) -> None:
        """Refuses loaded arrays that do not fit together."""
        measures = self._transform(np.zeros((1, len(self.mean_))))
        check_array("the model's output", measures, (axes,), rows=1)

    def _standardize(self, features: ArrayLike) -> np.ndarray:
        if not self.is_fitted:
            raise RuntimeError(f"Call fit() before using this {type(self).__name__}.")
        standard = check_array("features", features, self.mean_.shape) - self.mean_
        standard *= self.gain_
        return standard

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        raise NotImplementedError

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class LinearModel(StandardizedModel):
    """A model whose fit sets ``projection_``, of shape ``(feature_dim, measure_dim)``."""

    projection_: np.ndarray

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        return standard @ self.projection_

    def _fit_state(self) -> State:
        return {"projection": self.projection_}

    def _load_fit(self, fit: State) -> None:
        self.projection_ = check_array(
            "projection", fit["projection"], (self.measure_dim,), rows=len(self.mean_)
        )

    def jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, measure_dim, feature_dim)`` derivatives of the measures."""
        rows = len(self._standardize(features))
        return np.broadcast_to(self.projection_.T * self.gain_, (rows, *self.projection_.T.shape))


def numerical_jacobian(
    function: Callable[[np.ndarray], np.ndarray], features: ArrayLike, sizes: np.ndarray
) -> np.ndarray:
    """The ``(m, outputs, feature_dim)`` central differences, given each feature's typical size."""
    steps = 1e-5 * sizes
    nudges = np.diag(steps)
    rows = np.asarray(features, float)
    return np.array([(function(row + nudges) - function(row - nudges)).T / (2 * steps) for row in rows])
