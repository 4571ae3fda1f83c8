"""The policies of a block of lanes, run in whichever of two ways suits their size.

Small policies go through ``mlp.forward``, a robot to each lane. A block of large ones would outgrow the
cache, so fewer run at once, in turn, with their units as lanes. That also skips the weights behind each unit
that ReLU has silenced. Both ways sum in the same order, and so give the same result.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import maximum, mul_add, tanh
from qd_envs.robot.lanes import WIDTH, lane_rows, load, store
from qd_envs.robot.mlp import forward, put_weights, unit_count

# About half of a core's second-level cache.
_CACHED_WEIGHTS = 120_000


class PolicyBlock(NamedTuple):
    """Weights and scratch space. Flat arrays have ``WIDTH`` spare places, as lanes overrun a layer's end."""

    sizes: np.ndarray
    lanes: int  # How many to fill.
    small: np.ndarray  # A row of lanes for each weight, or empty.
    large: np.ndarray  # A flat policy for each lane, or empty.
    values: np.ndarray  # One robot's units.
    active: np.ndarray  # Which of a layer's inputs are not zero.


@inlined
def _runs_as_small(weight_count: int, robots: int) -> bool:
    """The measured crossover. A few robots would leave most lanes idle, so theirs comes sooner."""
    return weight_count <= (8_000 if robots > WIDTH // 2 else 500)


@inlined
def lanes_for(weight_count: int, robots: int) -> int:
    """How many of ``robots`` a thread runs at once."""
    if _runs_as_small(weight_count, robots):
        return WIDTH
    return max(1, min(WIDTH, _CACHED_WEIGHTS // weight_count))


@register_jitable
def policy_block(sizes: np.ndarray, weight_count: int, robots: int) -> PolicyBlock:
    lanes, is_small = lanes_for(weight_count, robots), _runs_as_small(weight_count, robots)
    rows_each = 0 if is_small else weight_count // WIDTH + 2
    small = lane_rows(weight_count if is_small else 0)
    large = lane_rows(lanes * rows_each).reshape((lanes, rows_each * WIDTH))
    values = np.zeros(unit_count(sizes) + WIDTH, np.float32)
    return PolicyBlock(sizes, lanes, small, large, values, np.zeros(len(values), np.uint64))


@inlined
def put_policy(block: PolicyBlock, lane: int, solutions: np.ndarray, row: int) -> None:
    if len(block.small):
        put_weights(block.small, lane, solutions, row)
    else:
        for index in range(solutions.shape[1]):
            block.large[lane, index] = solutions[row, index]


@inlined
def _forward_one(block: PolicyBlock, units: np.ndarray, lane: int) -> None:
    """Runs one lane's policy, short of its last activation."""
    sizes, weights, values, active = block.sizes, block.large[lane], block.values, block.active
    for index in range(sizes[0]):
        values[index] = units[index, lane]
    weight = source = 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        count = np.uint64(0)
        for index in range(inputs):
            active[count] = index
            count += np.uint64(values[np.uint64(source + index)] != 0)
        for first in range(0, outputs, WIDTH):
            total = load(weights, weight + first)
            for place in range(count):
                unit = np.int64(active[place])
                row = load(weights, weight + (unit + 1) * outputs + first)
                total = mul_add(row, values[np.uint64(source + unit)], total)
            store(values, source + inputs + first, maximum(total, 0.0) if layer < len(sizes) - 1 else total)
        weight, source = weight + (inputs + 1) * outputs, source + inputs
    for index in range(source, len(units)):
        units[index, lane] = values[index]


@inlined
def run_policies(block: PolicyBlock, units: np.ndarray, wanted: np.ndarray) -> int:
    """As ``mlp.forward``. Lanes where ``wanted`` is zero get any outputs."""
    if len(block.small):
        return forward(block.small, block.sizes, units)
    for lane in range(block.lanes):
        if wanted[lane]:
            _forward_one(block, units, lane)
    outputs = len(units) - block.sizes[-1]
    for row in range(outputs, len(units)):
        store(units, row, tanh(load(units, row)))
    return outputs
