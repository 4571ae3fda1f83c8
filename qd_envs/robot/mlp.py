"""A multilayer perceptron with ReLU hidden layers and a tanh output, as a flat vector of weights.

``sizes`` lists the inputs, each hidden layer and the outputs. The weights go layer by layer, each as its bias
and then its row-major ``(inputs, outputs)`` kernel.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from qd_envs.checks import whole_number

MAX_WEIGHTS = 1_000_000


def layer_sizes(inputs: int, hidden_sizes: Iterable[int] | int, outputs: int) -> tuple[int, ...]:
    """Checks ``hidden_sizes``, and returns the size of every layer."""
    if isinstance(hidden_sizes, str):
        raise ValueError(f"hidden_sizes must be a list, such as [64, 64], but got the text {hidden_sizes!r}.")
    hidden = hidden_sizes if isinstance(hidden_sizes, Iterable) else [hidden_sizes]
    sizes = (
        inputs,
        *(whole_number("Each of hidden_sizes", size, 1, MAX_WEIGHTS) for size in hidden),
        outputs,
    )
    if weight_count(sizes) > MAX_WEIGHTS:
        raise ValueError(f"A policy has at most {MAX_WEIGHTS:,} weights, but got {weight_count(sizes):,}.")
    return sizes


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def layers(weights: Any, sizes: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Splits ``(..., weight_count)`` NumPy or JAX weights into each layer's bias and kernel."""
    start = 0
    for inputs, outputs in pairwise(sizes):
        stop = start + (inputs + 1) * outputs
        layer = weights[..., start:stop].reshape(*weights.shape[:-1], inputs + 1, outputs)
        yield layer[..., 0, :], layer[..., 1:, :]
        start = stop


def initial_weights(sizes: Sequence[int], n: int, seed: int | None) -> np.ndarray:
    """Returns ``(n, weight_count)`` policies with LeCun uniform kernels and zero biases."""
    bounds = np.zeros(weight_count(sizes))
    for _, matrix in layers(bounds, sizes):
        matrix[:] = np.sqrt(3 / len(matrix))
    return np.random.default_rng(seed).uniform(-bounds, bounds, (n, len(bounds)))
