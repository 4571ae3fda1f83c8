"""A fitted model's output, placed in a steady frame."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ribs_qdhf.measures.base import MeasureModel, numerical_jacobian
from ribs_qdhf.measures.whole import MAX_AXES
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count

_OUTLIER_RATIO = 100
_ALIKE = 0.8  # The ratio of two axes' spreads from which either may come first.
_ALIGNED = 6  # Of the leading axes, where their number is free.


def check_axes(count: int) -> int:
    """Refuses a number of axes that an archive with ``measure_dim="auto"`` does not take."""
    return check_count("The number of learned axes", count, maximum=2 * MAX_AXES)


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
    def random(cls, feature_dim: int, measure_dim: int, seed: int | None) -> Encoder:
        """A random projection, to serve until there is a model."""
        frame = np.random.default_rng(seed).normal(0, feature_dim**-0.5, (feature_dim, measure_dim))
        return cls(None, np.zeros(feature_dim), frame)

    @classmethod
    def plain(cls, feature_dim: int, seed: int | None) -> Encoder:
        """Keeps the features' own distances, until there is a model. Past MAX_AXES, it nearly does."""
        if feature_dim > MAX_AXES:
            return cls.random(feature_dim, MAX_AXES, seed)
        return cls(None, np.zeros(feature_dim), np.eye(feature_dim))

    @classmethod
    def around(cls, model: MeasureModel, features: np.ndarray, measure_dim: int | None) -> Encoder:
        """Centres the measures of ``features``, far outliers aside, and scales them to a mean square of 1.

        With None for ``measure_dim``, there are as many as the model gives.
        """
        measure_dim = measure_dim or check_axes(np.shape(model.transform(features[:1]))[-1])
        plain = cls(model, np.zeros(measure_dim), np.eye(measure_dim))
        measures = plain(features)
        offsets = np.linalg.norm(measures - np.median(measures, axis=0), axis=1)
        measures = measures[offsets <= (_OUTLIER_RATIO * np.quantile(offsets, 0.9, method="lower") or np.inf)]
        centre = measures.mean(axis=0)
        spread = np.sqrt(np.mean((measures - centre) ** 2))
        return cls(model, centre, plain.frame / (spread if spread > 1e-12 * np.abs(centre).max() else 1))

    @classmethod
    def from_state(cls, state: State, feature_dim: int, measure_dim: int) -> Encoder:
        """Undoes :meth:`state_dict`, checked."""
        model = state["model"]
        if model is not None and not isinstance(model, MeasureModel):
            raise ValueError(f"The measures come from a {type(model).__name__}, which is no model.")
        inputs = feature_dim if model is None else measure_dim
        centre = check_array("centre", state["centre"], (), rows=inputs)
        return cls(model, centre, check_array("frame", state["frame"], (measure_dim,), rows=inputs))

    def state_dict(self) -> State:
        return {"model": self.model, "centre": self.centre, "frame": self.frame}

    def turned_to(self, previous: Encoder | None, features: np.ndarray) -> Encoder:
        """Rotates and reflects to match ``previous`` on ``features``, or else to their principal axes."""
        measures = self(features)
        if previous is None:
            turn = np.linalg.eigh(measures.T @ measures)[1][:, ::-1]
            turn = turn * np.where(((measures @ turn) ** 3).sum(axis=0) < 0, -1, 1)
        else:
            turn = orthogonal_procrustes(measures, previous(features))[0]
        return replace(self, frame=self.frame @ turn)

    def steadied_by(self, previous: Encoder, features: np.ndarray) -> Encoder:
        """Like :meth:`turned_to`, but keeps the axes' order: only those about equally spread are mixed."""
        measures, before = self(features)[:, :_ALIGNED], previous(features)[:, :_ALIGNED]
        spreads, frame, start = measures.std(axis=0)[: before.shape[1]], self.frame.copy(), 0
        while start < len(spreads):
            group = slice(
                start, start := start + np.cumprod(spreads[start:] >= _ALIKE * spreads[start]).sum()
            )
            frame[:, group] = frame[:, group] @ orthogonal_procrustes(measures[:, group], before[:, group])[0]
        return replace(self, frame=frame)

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
