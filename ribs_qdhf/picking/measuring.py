"""A fitted TripletMeasure, applied to more rows than its copies in double precision would leave room for."""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

_NUMBERS_AT_ONCE = 2**19


def points_of(model: Any, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Points that lie as far apart as ``model.transform(features[rows])``, in the features' own precision."""
    step = 1 + _NUMBERS_AT_ONCE // features.shape[1]
    if model.is_linear_ and len(rows) > step:
        return _projected(model, features, rows, step)
    points = np.empty((len(rows), model.axes_), features.dtype)
    for start in range(0, len(rows), step):
        points[start : start + step] = model.transform(features[rows[start : start + step]])
    return points


def _projected(model: Any, features: np.ndarray, rows: np.ndarray, step: int) -> np.ndarray:
    """Within its reach a linear model is one matrix product, which is several times as quick."""
    dtype, width = features.dtype, features.shape[1]
    with np.errstate(divide="ignore"):
        reach = (model.state_dict()["fit"]["reach"] / model.gain_).astype(dtype)
    projection, turn = model.gain_[:, None] * model.projection_, np.eye(model.axes_)
    if is_triangular := width / 2 < model.axes_ <= width:
        # Turning the axes changes no distance, and a product with a triangular matrix is half the work.
        turn = np.pad(np.linalg.qr(projection.T)[0], [(0, 0), (0, width - model.axes_)])
    mean, projection = model.mean_.astype(dtype), (projection @ turn).astype(dtype)
    multiply = get_blas_funcs("trmm", dtype=dtype)
    points = np.empty((len(rows), turn.shape[1]), dtype)
    for start in range(0, len(rows), step):
        some, out = rows[start : start + step], points[start : start + step]
        centred = features[some]
        centred -= mean
        far = (np.abs(centred) > reach).any(axis=1)
        out[:] = (
            multiply(1, projection.T, centred.T, overwrite_b=True).T
            if is_triangular
            else centred @ projection
        )
        if far.any():
            out[far] = model.transform(features[some[far]]) @ turn
    return points
