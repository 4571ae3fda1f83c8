"""A Gaussian posterior, solved in the smaller of parameter space and data space."""

import numpy as np
from scipy.linalg import cholesky, get_blas_funcs, get_lapack_funcs

from ribs_qdhf.rows import State


class Laplace:
    """The Gaussian with precision ``I + evidence.T @ evidence``: a unit prior, and a row per observation."""

    def __init__(self, evidence: np.ndarray) -> None:
        self._wide = evidence.shape[0] < evidence.shape[1]
        gram = evidence @ evidence.T if self._wide else evidence.T @ evidence
        # The last term keeps the matrix positive definite through rounding.
        gram[np.diag_indices_from(gram)] += 1 + 500 * np.finfo(gram.dtype).eps * gram.diagonal()
        factor = cholesky(gram.T, lower=True, check_finite=False, overwrite_a=True)
        self.log_determinant = 2 * np.log(factor.diagonal(), dtype=float).sum()
        self._inverse = get_lapack_funcs("trtri", (factor,))(factor, lower=True, overwrite_c=True)[0]
        # The covariance is I - root.T @ root when wide, and root.T @ root otherwise.
        self._root = self._inverse
        if self._wide:
            triangular_product = get_blas_funcs("trmm", (factor,))
            self._root = triangular_product(1, self._inverse, evidence.T, side=1, lower=True, trans_a=True).T

    @classmethod
    def from_state(cls, state: State, parameters: int) -> Laplace:
        """Undoes :meth:`state_dict`, checked."""
        laplace = cls.__new__(cls)
        laplace._root, laplace._inverse = state["root"], state["inverse"]
        laplace._wide, laplace.log_determinant = (
            len(laplace._root) < parameters,
            float(state["log_determinant"]),
        )
        if (laplace._root.shape[1:], laplace._inverse.shape) != ((parameters,), (len(laplace._root),) * 2):
            raise ValueError("The model's uncertainty does not fit its projection.")
        return laplace

    def state_dict(self) -> State:
        return {"root": self._root, "inverse": self._inverse, "log_determinant": self.log_determinant}

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Multiplies by the covariance."""
        product = (self._root @ vector.astype(self._root.dtype)) @ self._root
        return vector - product if self._wide else product

    def determined(self) -> np.ndarray:
        """For each parameter, the share of its prior variance that the evidence removes."""
        squares = np.einsum("ij,ij->j", self._root, self._root).astype(float)
        return np.clip(squares if self._wide else 1 - squares, 0, 1)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(count, parameters)`` draws, centred on zero."""
        prior = rng.standard_normal((count, self._root.shape[1]))
        if not self._wide:
            return prior @ self._root
        noise = rng.standard_normal((count, len(self._root)))
        return prior - (prior @ self._root.T + noise @ self._inverse.T) @ self._root
