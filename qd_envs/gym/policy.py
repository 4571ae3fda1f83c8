"""A perceptron between any Gymnasium observation space and action space."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from qd_envs.robot.compiling import kernel


@kernel
def network_outputs(weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Runs one float64 policy, laid out as in ``qd_envs.robot.mlp``, short of its last activation."""
    if len(inputs) != sizes[0]:
        raise ValueError(
            "The environment gave an observation whose size is not that of its observation space."
        )
    values, start = inputs, 0
    for layer in range(1, len(sizes)):
        width = sizes[layer]
        totals = weights[start : start + width].copy()
        for value in values:
            start += width
            if layer == 1 or value > 0:
                row = weights[start : start + width]
                for unit in range(width):
                    totals[unit] += value * row[unit]
        values, start = totals, start + width
    return values


def observation_encoder(space: spaces.Space) -> Callable[[Any], np.ndarray]:
    """Returns a function from an observation to a new flat float64 array. Discrete parts become one-hot."""
    if not space.is_np_flattenable:
        raise ValueError(f"A policy needs observations of a fixed size, but the space is {space}.")
    if isinstance(space, spaces.Box):
        return lambda observation: np.array(observation, float).ravel()
    return lambda observation: np.array(spaces.flatten(space, observation), float)


def action_decoder(space: spaces.Space) -> Callable[[np.ndarray], Any]:
    """Returns a function from a network's ``flatdim(space)`` outputs to an action in ``space``."""
    if isinstance(space, spaces.Box):
        return _box_decoder(space)
    if isinstance(space, spaces.Discrete):
        return lambda outputs: int(space.start) + int(outputs.argmax())
    if isinstance(space, spaces.MultiBinary):
        return lambda outputs: (outputs > 0).astype(space.dtype).reshape(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        choose = action_decoder(spaces.Tuple(map(spaces.Discrete, space.nvec.ravel())))
        return lambda outputs: (space.start + np.reshape(choose(outputs), space.shape)).astype(space.dtype)
    if isinstance(space, spaces.Dict):
        decode = action_decoder(spaces.Tuple(space.values()))
        return lambda outputs: dict(zip(space.keys(), decode(outputs), strict=True))
    if isinstance(space, spaces.Tuple):
        decoders = [action_decoder(part) for part in space]
        edges = np.cumsum([0, *map(spaces.flatdim, space)])
        return lambda outputs: tuple(
            part(outputs[edges[i] : edges[i + 1]]) for i, part in enumerate(decoders)
        )
    raise ValueError(f"A policy cannot choose actions from {space}.")


@kernel
def _within_bounds(outputs: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Stretches tanh over each bounded range, and clips the other outputs to whichever bound they have."""
    for index, value in enumerate(outputs):
        if np.isfinite(low[index]) and np.isfinite(high[index]):
            value = low[index] / 2 + high[index] / 2 + np.tanh(value) * (high[index] / 2 - low[index] / 2)
        outputs[index] = min(max(value, low[index]), high[index])
    return outputs


def _box_decoder(space: spaces.Box) -> Callable[[np.ndarray], np.ndarray]:
    low, high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
    shape, dtype = space.shape, space.dtype
    if np.issubdtype(space.low.dtype, np.floating):
        return lambda outputs: _within_bounds(outputs, low, high).astype(dtype).reshape(shape)
    return lambda outputs: _within_bounds(outputs, low, high).round().astype(dtype).reshape(shape)
