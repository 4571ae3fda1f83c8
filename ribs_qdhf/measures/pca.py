"""Measures without judgments: the features' principal components."""

import numpy as np
from scipy.linalg import eigh

from ribs_qdhf.measures.base import LinearModel
from ribs_qdhf.measures.likelihood import Answers

_MOST_ROWS = 4000
_NARROW = 64  # Past this many features, single precision saves time that matters.


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Returns the ``(columns, count)`` leading axes. Those past the rank of the data are zero."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    _, strengths, axes = randomized_svd(centred, count, n_iter=7, random_state=0)
    padded = np.zeros((centred.shape[1], count))
    padded[:, : len(axes)] = axes.T * (strengths > 1e-9 * strengths[0])
    return padded


def principal_components(centred: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns up to ``most`` axes as columns, and the variance that new rows should have along each.

    Few rows overstate their leading variances and miss the rest, so those are drawn toward their mean, by as
    much as sampling explains their differences (Ledoit and Wolf, 2004).
    """
    width = centred.shape[1]
    rows = centred[:: -(-len(centred) // (_MOST_ROWS if width <= most else most))]
    rows = rows.astype(np.float32 if width > _NARROW else float) / len(rows) ** 0.5
    if width <= most:
        variances, axes = leading_first(rows.T @ rows)
    else:
        variances, axes = leading_first(rows @ rows.T)
        kept = slice(max(1, np.sum(variances > 1e-6 * variances[0])))
        variances, axes = variances[kept], rows.T @ axes[:, kept] / np.sqrt(variances[kept] + 1e-30)
    mean, chance = variances.sum() / width, variances.sum() ** 2 / len(rows)
    shrinkage = chance / max(variances @ variances - width * mean**2, chance, 1e-30)
    return axes.astype(float), variances + shrinkage * (mean - variances.astype(float))


def leading_first(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the eigenvalues from the largest down, negative ones as 0, and their vectors as columns."""
    values, vectors = eigh(symmetric, driver="evd", check_finite=False)
    return values[::-1].clip(0), with_steady_signs(vectors[:, ::-1])


def with_steady_signs(axes: np.ndarray) -> np.ndarray:
    """Rounding can flip the signs that a decomposition gives, and with them every later random draw."""
    return np.where(axes.max(axis=0) < -axes.min(axis=0), -axes, axes)


class PCAMeasure(LinearModel):
    """AURORA's linear model: the leading principal components of the standardized features.

    Args:
        measure_dim: The number of measures.
    """

    state_tag = "pca measure"
    needs_judgments = False
    _OPTIONS = ("measure_dim",)

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        self.projection_ = principal_axes(standard, self.measure_dim)
