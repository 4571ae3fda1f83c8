"""Two ways to run a block of the policies of ``mlp``. They sum in the same order, and so agree exactly."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, maximum, mul_add, tanh
from qd_envs.robot.lanes import WIDTH, copy_to_lane, lane_bits, load, store, trailing_zeros
from qd_envs.robot.mlp import weight_count
from qd_envs.robot.policies import Network

# About what a core's second-level cache holds.
_CACHED_WEIGHTS = 120_000
# A layer in turn is worked on two rows of lanes at a time.
_PAIR = 2 * WIDTH


@lru_cache(maxsize=64)
def mlp_network(sizes: tuple[int, ...], robots: int) -> Network:
    """The quicker way to run this many policies with these layer sizes."""
    weights = weight_count(sizes)
    # The measured crossover. Side by side, the time goes by weights, and in turn, at first by units. A few
    # robots would leave most lanes idle, so theirs comes sooner.
    if weights <= (min(8_000, 22 * sum(sizes)) if robots > WIDTH // 2 else 500):
        return side_by_side(sizes)
    lanes = max(1, min(WIDTH, robots, _CACHED_WEIGHTS // weights))
    in_turn = len(sizes) - 1 - (lanes >= WIDTH // 4)
    # With spare rows, since lanes overrun the end of a layer.
    rows_each, scratch_rows = (
        weight_count(sizes[: in_turn + 1]) // WIDTH + 3,
        2 * math.ceil(max(sizes) / _PAIR),
    )
    weight_rows = lanes * rows_each + weight_count(sizes[in_turn:])
    unit_rows = 2 * sizes[0] + 1 + 2 * lanes * scratch_rows + sizes[in_turn] + sizes[-1]
    return InTurn(lanes, weight_rows, unit_rows, np.array(sizes, np.int64), in_turn, rows_each, scratch_rows)


def side_by_side(sizes: tuple[int, ...]) -> Network:
    return SideBySide(WIDTH, weight_count(sizes), sum(sizes), np.array(sizes, np.int64))


class SideBySide(NamedTuple):
    """Small policies, a robot to each lane. There is a row for each weight and for each unit."""

    lanes: int
    weight_rows: int
    unit_rows: int
    sizes: np.ndarray

    def put_policy(self, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
        copy_to_lane(weights, lane, solutions, robot)

    def run_policies(self, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
        start = source = 0
        for layer in range(1, len(self.sizes)):
            inputs, outputs = self.sizes[layer - 1], self.sizes[layer]
            _layer_side_by_side(weights, start, units, source, inputs, outputs, layer == len(self.sizes) - 1)
            start, source = start + (inputs + 1) * outputs, source + inputs


@inlined
def _layer_side_by_side(
    weights: np.ndarray, start: int, units: np.ndarray, source: int, inputs: int, outputs: int, is_last: bool
) -> None:
    """Reads the rows of ``units`` from ``source`` on, and writes the rows that follow them."""
    # Two units at a time, so that one's sum hides the other's latency.
    for unit in range(0, outputs, 2):
        other, weight = min(unit + 1, outputs - 1), start
        a, b = load(weights, weight + unit), load(weights, weight + other)
        for row in range(source, source + inputs):
            value, weight = load(units, row), weight + outputs
            a = mul_add(load(weights, weight + unit), value, a)
            b = mul_add(load(weights, weight + other), value, b)
        store(units, source + inputs + unit, tanh(a) if is_last else maximum(a, 0.0))
        store(units, source + inputs + other, tanh(b) if is_last else maximum(b, 0.0))


class InTurn(NamedTuple):
    """Large policies, one after another, with their units as lanes, and only as many as stay in the cache.

    Their time goes on reading weights. So this skips those behind a unit that ReLU has silenced, and the
    whole policy of a robot that observes what it did last time. The last layer is narrow, so with enough
    robots it runs side by side, and only the ``in_turn`` layers before it do not.

    ``units`` has the inputs, both they and the tag as they last were, two flat arrays for each robot, the
    results of the layers in turn, and the outputs.
    """

    lanes: int
    weight_rows: int
    unit_rows: int
    sizes: np.ndarray
    in_turn: int
    rows_each: int
    scratch_rows: int

    def put_policy(self, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
        # Kernels check no bounds, so a row serves as a flat array that runs on into the next rows.
        flat, last_layer = weights[lane * self.rows_each], self.lanes * self.rows_each
        count = solutions.shape[1] - (len(weights) - last_layer)
        for index in range(count):
            flat[index] = solutions[robot, index]
        for index in range(len(weights) - last_layer):
            weights[np.uint64(last_layer + index), lane] = solutions[robot, np.uint64(count + index)]

    def run_policies(self, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
        sizes = self.sizes
        inputs, width, outputs = sizes[0], sizes[self.in_turn], sizes[-1]
        changed = tags < 0.0
        for row in range(inputs + 1):
            now, before = load(units, row) if row < inputs else tags, load(units, inputs + row)
            changed |= ~((now <= before) & (now >= before))
            store(units, inputs + row, now)
        waiting = lane_bits(changed & (tags > 0.0)) & _first_bits(self.lanes)

        start, source, target = 0, 2 * inputs + 1, 2 * inputs + 1 + self.scratch_rows
        for lane in range(self.lanes):
            values = units[np.uint64(source + 2 * lane * self.scratch_rows)]
            for index in range(inputs):
                values[index] = units[index, lane]
        # Layer by layer, so that the next robot's work does not wait for this one's sums.
        for layer in range(1, self.in_turn + 1):
            lanes = waiting
            while lanes:
                lane, lanes = trailing_zeros(lanes), lanes & (lanes - np.uint64(1))
                own, policy = 2 * lane * self.scratch_rows, weights[np.uint64(lane * self.rows_each)]
                values, totals = units[np.uint64(source + own)], units[np.uint64(target + own)]
                _layer_in_turn(policy, start, sizes, layer, values, totals)
            start, source, target = start + (sizes[layer - 1] + 1) * sizes[layer], target, source
        results = len(units) - outputs - width
        while waiting:
            lane, waiting = trailing_zeros(waiting), waiting & (waiting - np.uint64(1))
            values = units[np.uint64(source + 2 * lane * self.scratch_rows)]
            for index in range(width):
                units[np.uint64(results + index), np.uint64(lane)] = values[index]

        if self.in_turn < len(sizes) - 1:
            _layer_side_by_side(weights, self.lanes * self.rows_each, units, results, width, outputs, True)
        else:
            for row in range(results, results + outputs):
                store(units, row + outputs, tanh(load(units, row)))


@inlined
def _layer_in_turn(
    weights: np.ndarray, start: int, sizes: np.ndarray, layer: int, values: np.ndarray, totals: np.ndarray
) -> None:
    """One policy's layer, whose weights begin at ``start``. The last layer's ``totals`` are before tanh."""
    inputs, outputs = sizes[layer - 1], sizes[layer]
    floor = 0.0 if layer < len(sizes) - 1 else -np.inf
    for first in range(0, outputs, _PAIR):
        at, wide = start + first, outputs - first > WIDTH
        a, b = load(weights, at), load(weights, at + WIDTH)
        for group in range(0, inputs, _PAIR):
            live = _first_bits(inputs - group)
            if layer > 1:
                low, high = load(values, group) > 0.0, load(values, group + WIDTH) > 0.0
                live &= lane_bits(low) | lane_bits(high) << np.uint64(WIDTH)
            while live:
                index, live = group + trailing_zeros(live), live & (live - np.uint64(1))
                value, row = values[np.uint64(index)], at + (index + 1) * outputs
                a = mul_add(load(weights, row), value, a)
                if wide:
                    b = mul_add(load(weights, row + WIDTH), value, b)
        store(totals, first, maximum(a, floor))
        store(totals, first + WIDTH, maximum(b, floor))


@inlined
def _first_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(max(_PAIR - count, 0))
