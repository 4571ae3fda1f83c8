"""A perceptron between any Gymnasium observation space and action space."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from qd_envs.robot.compiling import kernel


@partial(kernel, nogil=False)  # It is too short to repay letting go of the GIL.
def run_network(
    weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, bounds: np.ndarray, outputs: np.ndarray
) -> None:
    """Runs one float64 policy, laid out as in ``qd_envs.robot.mlp``, into ``outputs``.

    It stretches tanh over each of the ``output_bounds`` that is finite, and clips to any other.
    """
    if len(inputs) != sizes[0]:
        raise ValueError(
            "The environment gave an observation whose size is not that of its observation space."
        )
    values, start = inputs, 0
    for layer in range(1, len(sizes)):
        width = sizes[layer]
        totals = np.empty(width) if layer < len(sizes) - 1 else outputs
        for unit in range(width):
            totals[unit] = weights[np.uint64(start + unit)]
        for value in values:
            start += width
            if layer == 1 or value > 0:
                for unit in range(width):
                    totals[unit] += value * weights[np.uint64(start + unit)]
        values, start = totals, start + width
    for index, value in enumerate(outputs):
        low, high = bounds[index, 0], bounds[index, 1]
        if np.isfinite(low) and np.isfinite(high):
            value = low / 2 + high / 2 + np.tanh(value) * (high / 2 - low / 2)
        outputs[index] = min(max(value, low), high)


def observation_encoder(space: spaces.Space) -> Callable[[Any], np.ndarray]:
    """Returns a function from an observation to a new flat float64 array. Discrete parts become one-hot."""
    if not space.is_np_flattenable:
        raise ValueError(f"A policy needs observations of a fixed size, but the space is {space}.")
    if isinstance(space, spaces.Box):
        return lambda observation: np.array(observation, float).ravel()
    return lambda observation: np.array(spaces.flatten(space, observation), float)


def output_bounds(space: spaces.Space) -> np.ndarray:
    """Returns ``(flatdim(space), 2)``: each output's lowest and highest value. Only a ``Box`` has any."""
    if isinstance(space, spaces.Box):
        return np.column_stack([space.low.ravel(), space.high.ravel()]).astype(float)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return np.vstack(
            list(map(output_bounds, space.values() if isinstance(space, spaces.Dict) else space))
        )
    return np.tile([-np.inf, np.inf], (spaces.flatdim(space), 1))


def action_decoder(space: spaces.Space) -> Callable[[np.ndarray], Any]:
    """Returns a function from a network's ``flatdim(space)`` outputs to a new action in ``space``."""
    if isinstance(space, spaces.Box):
        return _box_decoder(space)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return lambda outputs: start + int(outputs.argmax())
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


def _box_decoder(space: spaces.Box) -> Callable[[np.ndarray], np.ndarray]:
    shape, dtype = space.shape, space.low.dtype
    if not np.issubdtype(dtype, np.floating):
        return lambda outputs: outputs.round().astype(dtype).reshape(shape)
    if len(shape) == 1:
        return lambda outputs: outputs.astype(dtype)
    return lambda outputs: outputs.astype(dtype).reshape(shape)
