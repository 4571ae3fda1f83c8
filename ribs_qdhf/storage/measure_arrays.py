"""A learned measure as plain arrays, for programs that do without this package."""

import os
from typing import Any

import numpy as np

from ribs_qdhf.measures.autoencoder import AutoencoderMeasure
from ribs_qdhf.measures.hinge import HingeTripletMeasure
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.rows import Rows, State
from ribs_qdhf.storage.files import write_arrays

FILE_NAME = "measure.npz"
_MODELS = (TripletMeasure, HingeTripletMeasure, PCAMeasure, AutoencoderMeasure)


def export_measure(
    path: str | os.PathLike[str], source: Any, features: Any = None, *, units: Any = 1.0
) -> None:
    """Writes a measure as an npz file of floats, which docs/guides/exporting.md describes.

    Args:
        source: A fitted model, for its ``transform``, or a learned archive, for its ``encode``.
        features: The file's ``ranges`` are the extent of their measures. By default, an archive's elites'.
        units: What each feature was divided by before ``source`` saw it. The file takes them undivided.
    """
    if not can_export(source):
        raise TypeError(
            f"Only the measure of a fitted {', '.join(each.__name__ for each in _MODELS)} can be exported, "
            "or an archive that has one. A torch module or a model of your own is yours to apply."
        )
    if encoder := _encoder_of(source):
        arrays, measure = _arrays_of(encoder.model), source.encode
        arrays["offset"] = arrays["offset"] - encoder.centre
        arrays |= {
            name: arrays[name] @ encoder.frame for name in {"straight", "curved", "offset"} & set(arrays)
        }
        features = source.data("features") if features is None else features
    else:
        arrays, measure = _arrays_of(source), source.transform
    arrays |= {"mean": arrays["mean"] * units, "gain": arrays["gain"] / units}
    if "curved" not in arrays:
        arrays["projection"] = arrays["gain"][:, None] * arrays["straight"]
    if features is not None and len(features):
        measures = measure(features)
        arrays["ranges"] = np.column_stack([measures.min(axis=0), measures.max(axis=0)])
    write_arrays(path, {name: np.array(each, float) for name, each in arrays.items()})


def can_export(source: Any) -> bool:
    """A subclass may compute anything, so it does not count."""
    model = encoder.model if (encoder := _encoder_of(source)) else source
    return type(model) in _MODELS and model.is_fitted


def _encoder_of(source: Any) -> Any:
    return getattr(source, "encoder", None)


def _arrays_of(model: Any) -> Rows:
    fit = model.state_dict()["fit"]
    width, axes = len(fit["mean"]), model.transform(fit["mean"][None]).shape[1]
    unbounded = np.full(width, np.inf)
    arrays = {
        "mean": fit["mean"],
        "gain": fit["gain"],
        "reach": fit.get("reach", unbounded),
        "straight": np.zeros((width, axes)),
        "offset": np.zeros(axes),
    }
    if isinstance(model, AutoencoderMeasure):
        *hidden, (arrays["curved"], arrays["offset"]) = fit["layers"]
        for layer, (weights, bias) in enumerate(hidden):
            arrays |= {f"layer_weights{layer}": weights, f"layer_bias{layer}": bias}
        return arrays | {"curved_reach": unbounded}
    if not isinstance(model, TripletMeasure) or model.is_linear_:
        return arrays | {"straight": model.projection_}
    few, blend = fit["few"], fit["blend"]
    curved = few["projection"] if few["basis"] is None else few["basis"] @ few["projection"]
    arrays |= {"curved": curved @ blend["of_few"] if blend else curved, "curved_reach": few["reach"]}
    if blend and blend["of_features"] is not None:
        arrays["straight"] = blend["of_features"]
    return arrays | _tails(few["tails"], width) | _bumps(few["bumps"], width)


def _tails(tails: State | None, width: int) -> Rows:
    """For every feature, as JAX can't assign to columns. Those with no gain are left as they are."""
    if tails is None:
        return {}
    arrays = {}
    for name, default in {"centres": 0.0, "widths": 1.0, "shift": 0.0, "gain": 0.0}.items():
        arrays[f"tail_{name}"] = np.full(width, default)
        arrays[f"tail_{name}"][tails["columns"]] = tails[name]
    return arrays


def _bumps(bumps: State | None, width: int) -> Rows:
    if bumps is None:
        return {}
    chosen = np.arange(width)[:, None] == bumps["columns"]
    kept = ("shift", "edges", "centres", "sharpness", "heights")
    return {"bump_inputs": chosen * bumps["scale"], **{f"bump_{name}": bumps[name] for name in kept}}
