"""A fitted model's output, placed in a steady frame."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ribs_qdhf.measures.base import MeasureModel, numerical_jacobian
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

_OUTLIER_RATIO = 100


@dataclass(frozen=True)
class Encoder:
    """Computes ``(model.transform(features) - centre) @ frame``. Without a model, features go in as they are.

    Judgments fix distances, but not where the origin is, how the axes are turned, or the unit of length. The
    frame settles those three and leaves ratios of distances alone.
    """

    model: MeasureModel | None
    centre: np.ndarray
    frame: np.ndarray

    @classmethod
    def random(cls, feature_dim: int, measure_dim: int, seed: int | None) -> "Encoder":
        """A random projection, to serve until there is a model."""
        frame = np.random.default_rng(seed).normal(0, feature_dim**-0.5, (feature_dim, measure_dim))
        return cls(None, np.zeros(feature_dim), frame)

    @classmethod
    def around(cls, model: MeasureModel, features: np.ndarray, measure_dim: int) -> "Encoder":
        """Centres the measures of ``features``, far outliers aside, and scales them to a mean square of 1."""
        plain = cls(model, np.zeros(measure_dim), np.eye(measure_dim))
        measures = plain(features)
        offsets = np.linalg.norm(measures - np.median(measures, axis=0), axis=1)
        measures = measures[offsets <= (_OUTLIER_RATIO * np.quantile(offsets, 0.9, method="lower") or np.inf)]
        centre = measures.mean(axis=0)
        spread = np.sqrt(np.mean((measures - centre) ** 2))
        return cls(model, centre, plain.frame / (spread if spread > 1e-12 * np.abs(centre).max() else 1))

    @classmethod
    def from_state(cls, state: State, feature_dim: int, measure_dim: int) -> "Encoder":
        """Undoes :meth:`state_dict`, checked."""
        model = state["model"]
        if model is not None and not isinstance(model, MeasureModel):
            raise ValueError(f"The measures come from a {type(model).__name__}, which is no model.")
        inputs = feature_dim if model is None else measure_dim
        centre = check_array("centre", state["centre"], (), rows=inputs)
        return cls(model, centre, check_array("frame", state["frame"], (measure_dim,), rows=inputs))

    def state_dict(self) -> State:
        return {"model": self.model, "centre": self.centre, "frame": self.frame}

    def turned_to(self, previous: "Encoder | None", features: np.ndarray) -> "Encoder":
        """Rotates and reflects to match ``previous`` on ``features``, or else to their principal axes."""
        measures = self(features)
        if previous is None:
            turn = np.linalg.eigh(measures.T @ measures)[1][:, ::-1]
            turn = turn * np.where(((measures @ turn) ** 3).sum(axis=0) < 0, -1, 1)
        else:
            turn = orthogonal_procrustes(measures, previous(features))[0]
        return replace(self, frame=self.frame @ turn)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if len(features) == 0:
            return np.empty((0, self.frame.shape[1]))
        raw = features if self.model is None else self.model.transform(features)
        raw = check_array("the model's output", raw, self.centre.shape, rows=len(features))
        return (raw - self.centre) @ self.frame

    def jacobian(self, features: np.ndarray) -> np.ndarray:
        """Returns the ``(n, measure_dim, feature_dim)`` derivatives of the measures."""
        if self.model is None:
            return np.broadcast_to(self.frame.T, (len(features), *self.frame.T.shape))
        if hasattr(self.model, "jacobian"):
            return self.frame.T @ self.model.jacobian(features)
        sizes = np.abs(features).max(axis=0, initial=0).astype(float)
        return numerical_jacobian(self, features, np.where(sizes > 0, sizes, 1))
