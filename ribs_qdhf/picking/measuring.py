"""A fitted TripletMeasure, applied to more rows than its copies in double precision would leave room for."""

from typing import Any

import numpy as np

_NUMBERS_AT_ONCE = 2**19


def measures_of(model: Any, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``model.transform(features[rows])``, in the features' own precision.

    Within its reach a linear model is one matrix product, which is several times as quick.
    """
    dtype, step = features.dtype, 1 + _NUMBERS_AT_ONCE // features.shape[1]
    measures = np.empty((len(rows), model.axes_), dtype)
    is_quick = model.is_linear_ and len(rows) > step
    if is_quick:
        with np.errstate(divide="ignore"):
            reach = (model.state_dict()["fit"]["reach"] / model.gain_).astype(dtype)
        mean, projection = model.mean_.astype(dtype), (model.gain_[:, None] * model.projection_).astype(dtype)
    for start in range(0, len(rows), step):
        some, out = rows[start : start + step], measures[start : start + step]
        rest: Any = slice(None)
        if is_quick:
            centred = features[some]
            centred -= mean
            np.matmul(centred, projection, out=out)
            rest = (np.abs(centred, out=centred) > reach).any(axis=1)
        if len(some[rest]):
            out[rest] = model.transform(features[some[rest]])
    return measures
