"""Measures without judgments: the features' principal components."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ribs_qdhf.measures.base import LinearModel


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Returns the ``(columns, count)`` leading axes. Those past the rank of the data are zero."""
    _, strengths, axes = randomized_svd(centred, count, n_iter=7, random_state=0)
    padded = np.zeros((centred.shape[1], count))
    padded[:, : len(axes)] = axes.T * (strengths > 1e-9 * strengths[0])
    return padded


class PCAMeasure(LinearModel):
    """AURORA's linear model: the leading principal components of the standardized features.

    Args:
        measure_dim: The number of measures.
    """

    state_tag = "pca measure"
    needs_judgments = False
    _OPTIONS = ("measure_dim",)

    def _fit(self, standard: np.ndarray, triplets: np.ndarray, weights: np.ndarray) -> None:
        self.projection_ = principal_axes(standard, self.measure_dim)
