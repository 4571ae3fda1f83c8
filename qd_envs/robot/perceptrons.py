"""Two ways to run a block of the policies of ``mlp``. They sum in the same order, and so agree exactly."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, maximum, mul_add, tanh, where
from qd_envs.robot.lanes import WIDTH, copy_to_lane, load, store
from qd_envs.robot.mlp import weight_count
from qd_envs.robot.policies import Network

# About half of a core's second-level cache.
_CACHED_WEIGHTS = 120_000


@lru_cache(maxsize=64)
def mlp_network(sizes: tuple[int, ...], robots: int) -> Network:
    """The quicker way to run this many policies with these layer sizes."""
    weights, layers = weight_count(sizes), np.array(sizes, np.int64)
    # The measured crossover. Side by side, the time goes by weights, and in turn, at first by units. A few
    # robots would leave most lanes idle, so theirs comes sooner.
    if weights <= (min(8_000, 30 * sum(sizes)) if robots > WIDTH // 2 else 500):
        return side_by_side(sizes)
    lanes = max(1, min(WIDTH, robots, _CACHED_WEIGHTS // weights))
    rows_each, scratch_rows = _rows_to_hold(weights), _rows_to_hold(max(sizes))
    unit_rows = 2 * (sizes[0] + 1 + sizes[-1]) + 3 * scratch_rows
    return InTurn(lanes, lanes * rows_each, unit_rows, layers, rows_each, scratch_rows)


def side_by_side(sizes: tuple[int, ...]) -> Network:
    return SideBySide(WIDTH, weight_count(sizes), sum(sizes), np.array(sizes, np.int64))


def _rows_to_hold(count: int) -> int:
    """With a spare row, since lanes overrun the end of a layer."""
    return count // WIDTH + 2


class SideBySide(NamedTuple):
    """Small policies, a robot to each lane. There is a row for each weight and for each unit."""

    lanes: int
    weight_rows: int
    unit_rows: int
    sizes: np.ndarray

    def put_policy(self, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
        copy_to_lane(weights, lane, solutions, robot)

    def run_policies(self, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
        sizes = self.sizes
        weight = source = 0
        for layer in range(1, len(sizes)):
            outputs, target = sizes[layer], source + sizes[layer - 1]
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
                    total = mul_add(load(weights, weight + unit), a, load(units, target + unit))
                    store(units, target + unit, total)
                source, weight = source + 1, weight + outputs
            if layer == len(sizes) - 1:
                for unit in range(target, target + outputs):
                    store(units, unit, tanh(load(units, unit)))
            else:
                for unit in range(target, target + outputs):
                    store(units, unit, maximum(load(units, unit), 0.0))


class InTurn(NamedTuple):
    """Large policies, one after another, with their units as lanes, and only as many as stay in the cache.

    Their time goes on reading weights. So this skips those behind a unit that ReLU has silenced, and the
    whole policy of a robot that observes what it did last time.

    ``units`` has the inputs and the tag, both again as they last were, three flat arrays of scratch space,
    the outputs before tanh, and the outputs.
    """

    lanes: int
    weight_rows: int
    unit_rows: int
    sizes: np.ndarray
    rows_each: int
    scratch_rows: int

    def put_policy(self, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
        flat = weights[lane * self.rows_each]
        for index in range(solutions.shape[1]):
            flat[index] = solutions[robot, index]

    def run_policies(self, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
        inputs, outputs = self.sizes[0], self.sizes[-1]
        scratch, sums = 2 * (inputs + 1), len(units) - 2 * outputs
        store(units, inputs, tags)
        changed = tags < 0.0
        for row in range(inputs + 1):
            now, before = load(units, row), load(units, inputs + 1 + row)
            changed |= ~((now <= before) & (now >= before))
            store(units, inputs + 1 + row, now)
        store(units, inputs, where(changed, tags, 0.0))

        # Kernels check no bounds, so a row serves as a flat array that runs on into the next rows.
        values, live = units[scratch], units[scratch + self.scratch_rows]
        offsets = units[scratch + 2 * self.scratch_rows]
        for lane in range(self.lanes):
            if units[inputs, lane]:
                for index in range(inputs):
                    values[index] = units[index, lane]
                _forward(weights[lane * self.rows_each], self.sizes, values, live, offsets)
                for index in range(outputs):
                    units[sums + index, lane] = values[index]
        for row in range(sums, sums + outputs):
            store(units, row + outputs, tanh(load(units, row)))


@inlined
def _forward(
    weights: np.ndarray, sizes: np.ndarray, values: np.ndarray, live: np.ndarray, offsets: np.ndarray
) -> None:
    """Turns one policy's inputs, in ``values``, into its outputs before tanh.

    ``live`` and ``offsets`` list a layer's inputs that are not zero, and where their weights are.
    """
    start = 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        count, offset = np.uint64(0), np.float32(0)
        for index in range(inputs):
            value, offset = values[index], offset + np.float32(outputs)
            live[count], offsets[count] = value, offset
            count += np.uint64(value != 0)
        for first in range(0, outputs, WIDTH):
            total = load(weights, start + first)
            for place in range(count):
                total = mul_add(load(weights, start + first + np.int64(offsets[place])), live[place], total)
            store(values, first, maximum(total, 0.0) if layer < len(sizes) - 1 else total)
        start += (inputs + 1) * outputs
