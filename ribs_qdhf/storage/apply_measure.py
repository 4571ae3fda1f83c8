"""Applies the arrays of a measure.npz. It needs nothing of ribs-qdhf, so copy this file wherever you like."""

from collections.abc import Mapping
from typing import Any


def apply_measure(arrays: Mapping[str, Any], features: Any, xp: Any) -> Any:
    """Returns the ``(n, axes)`` measures of ``(n, feature_dim)`` features.

    Args:
        arrays: The file's arrays, each of the same kind and precision as ``features``.
        xp: ``numpy``, ``jax.numpy`` or ``torch``.
    """

    def levelled(values: Any, reach: Any) -> Any:
        near = xp.clip(values, -reach, reach)
        return near + xp.sign(values) * xp.log1p(xp.abs(values - near))

    def bumps(points: Any) -> Any:
        squares = (arrays["bump_sharpness"] * (points[:, None] - arrays["bump_centres"]) ** 2).sum(2)
        return xp.exp(-xp.clip(squares, 0, 20))

    inputs = (features - arrays["mean"]) * arrays["gain"]
    measures = levelled(inputs, arrays["reach"]) @ arrays["straight"] + arrays["offset"]
    if "curved" not in arrays:
        return measures
    if "tail_widths" in arrays:
        pulled = xp.asinh((inputs - arrays["tail_centres"]) / arrays["tail_widths"]) - arrays["tail_shift"]
        inputs = xp.where(arrays["tail_gain"] > 0, pulled * arrays["tail_gain"], inputs)
    inputs = levelled(inputs, arrays["curved_reach"])
    if "bump_centres" in arrays:
        points = inputs @ arrays["bump_inputs"] + arrays["bump_shift"]
        inside = xp.clip(points, arrays["bump_edges"][0], arrays["bump_edges"][1])
        # Past the edges they go on by a point reflection.
        heights = (2 * bumps(inside) - bumps(2 * inside - points)) * arrays["bump_heights"]
        inputs = xp.hstack([3 * xp.tanh(points / 3), heights])
    for layer in range(sum(name.startswith("layer_bias") for name in arrays)):
        inputs = xp.tanh(inputs @ arrays[f"layer_weights{layer}"] + arrays[f"layer_bias{layer}"])
    return measures + inputs @ arrays["curved"]
