"""A multilayer perceptron with ReLU hidden layers and a tanh output, as a flat vector of weights.

``sizes`` lists the inputs, each hidden layer and the outputs. The weights go layer by layer, each as its bias
and then its row-major ``(inputs, outputs)`` kernel.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from qd_envs.checks import whole_number
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.elementwise import Value, maximum, mul_add, tanh
from qd_envs.robot.lanes import WIDTH, lane_rows, load, store

MAX_WEIGHTS = 1_000_000


def layer_sizes(inputs: int, hidden_sizes: Iterable[int] | int, outputs: int) -> tuple[int, ...]:
    """Checks ``hidden_sizes``, and returns the size of every layer."""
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


def layers(weights: Value, sizes: Sequence[int]) -> Iterator[tuple[Value, Value]]:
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


@inlined
def unit_count(sizes: np.ndarray) -> int:
    total = 0
    for layer in range(len(sizes)):
        total += sizes[layer]
    return total


@inlined
def put_weights(weights: np.ndarray, lane: int, solutions: np.ndarray, row: int) -> None:
    """Copies one of the ``solutions`` into a lane of ``weights``."""
    for index in range(solutions.shape[1]):
        weights[index, lane] = solutions[row, index]


@inlined
def forward(weights: np.ndarray, sizes: np.ndarray, units: np.ndarray) -> int:
    """Runs one policy in each lane, and returns the row of ``units`` where their outputs start.

    ``weights`` has a row of lanes for each weight. ``units`` has one for each unit, the inputs first.
    """
    weight = source = 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        target = source + inputs
        for unit in range(outputs):
            store(units, target + unit, load(weights, weight + unit))
        weight += outputs
        # The weights are read in order, which matters once they outgrow the cache, four inputs at a time.
        while source + 4 <= target:
            a, b = load(units, source), load(units, source + 1)
            c, d = load(units, source + 2), load(units, source + 3)
            for unit in range(outputs):
                total = mul_add(load(weights, weight + unit), a, load(units, target + unit))
                total = mul_add(load(weights, weight + outputs + unit), b, total)
                total = mul_add(load(weights, weight + 2 * outputs + unit), c, total)
                store(units, target + unit, mul_add(load(weights, weight + 3 * outputs + unit), d, total))
            source, weight = source + 4, weight + 4 * outputs
        while source < target:
            a = load(units, source)
            for unit in range(outputs):
                store(
                    units, target + unit, mul_add(load(weights, weight + unit), a, load(units, target + unit))
                )
            source, weight = source + 1, weight + outputs
        if layer == len(sizes) - 1:
            for unit in range(target, target + outputs):
                store(units, unit, tanh(load(units, unit)))
        else:
            for unit in range(target, target + outputs):
                store(units, unit, maximum(load(units, unit), 0.0))
    return source


@kernel
def _act(weights: np.ndarray, sizes: np.ndarray, observations: np.ndarray, actions: np.ndarray) -> None:
    units = lane_rows(unit_count(sizes))
    for block in range(len(weights)):
        first = block * WIDTH
        count = min(WIDTH, len(actions) - first)
        for lane in range(count):
            put_weights(units, lane, observations, first + lane)
        outputs = forward(weights[block], sizes, units)
        for lane in range(count):
            for index in range(actions.shape[1]):
                actions[first + lane, index] = units[outputs + index, lane]


class Policies:
    """``n`` policies, to call on one observation each. They round exactly as they do inside a rollout kernel.

    Args:
        solutions: ``(n, weight_count)`` float32.
        sizes: The size of every layer.
    """

    def __init__(self, solutions: np.ndarray, sizes: Sequence[int]) -> None:
        self._count, width = solutions.shape
        self._sizes = np.array(sizes, np.int64)
        blocks = np.pad(solutions, [(0, -self._count % WIDTH), (0, 0)]).reshape(-1, WIDTH, width)
        self._weights = np.ascontiguousarray(blocks.transpose(0, 2, 1))

    def __call__(self, observations: Value) -> np.ndarray:
        """Maps ``(n, inputs)`` to ``(n, outputs)``. A lone policy also takes ``(inputs,)``."""
        given = np.array(observations, np.float32, order="C")
        batch, expected = np.atleast_2d(given), (self._count, int(self._sizes[0]))
        if batch.shape != expected:
            raise ValueError(f"Expected observations with shape {expected}, but got shape {given.shape}.")
        actions = np.empty((self._count, self._sizes[-1]), np.float32)
        _act(self._weights, self._sizes, batch, actions)
        return actions[0] if given.ndim == 1 else actions
