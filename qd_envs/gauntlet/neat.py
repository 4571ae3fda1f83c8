"""Feed-forward networks whose topology evolves, as flat vectors: NEAT without crossover.

Units are numbered bias, inputs, then the hidden nodes in the order they are computed. A genome lists the
weights into the two outputs from every unit, and then the weights into each hidden node from every earlier
unit. A weight of zero is no connection, so every vector is a network.
"""

from typing import NamedTuple

import numpy as np

from qd_envs.gauntlet.rules import INPUTS, OUTPUTS
from qd_envs.robot.compiling import inlined, kernel
from qd_envs.robot.elementwise import Value, mul_add, tanh
from qd_envs.robot.lanes import WIDTH, any_lane, copy_to_lane, load, store

MAX_WEIGHT = 5.0
FIRST_HIDDEN = 1 + INPUTS
# NEAT's sigmoid, 1 / (1 + exp(-4.9 x)), is (1 + tanh(2.45 x)) / 2.
_STEEPNESS = 4.9 / 2
_WEIGHT_ODDS, _CONNECTION_ODDS, _NODE_ODDS = 0.6, 0.1, 0.005


@inlined
def _row_start(capacity: int, node: int) -> int:
    """Where the weights into a hidden node start."""
    return OUTPUTS * (FIRST_HIDDEN + capacity) + node * FIRST_HIDDEN + node * (node - 1) // 2


def genome_length(capacity: int) -> int:
    """The length of a genome with room for ``capacity`` hidden nodes."""
    return _row_start(capacity, capacity)


def connections(capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """The source and the target unit of each gene. The outputs are numbered after the hidden nodes."""
    units = FIRST_HIDDEN + capacity
    targets = [*range(units, units + OUTPUTS), *range(FIRST_HIDDEN, units)]
    pairs = [(source, target) for target in targets for source in range(min(target, units))]
    return tuple(np.array(pairs).T.copy())


def initial_genomes(capacity: int, n: int, seed: int | None) -> np.ndarray:
    """Returns ``n`` networks with no hidden nodes, in which the bias and every input feed both outputs."""
    genomes = np.zeros((n, genome_length(capacity)), np.float32)
    direct = np.flatnonzero(connections(capacity)[0][: _row_start(capacity, 0)] < FIRST_HIDDEN)
    genomes[:, direct] = np.random.default_rng(seed).uniform(-MAX_WEIGHT, MAX_WEIGHT, (n, len(direct)))
    return genomes


def neat_network(capacity: int) -> Genomes:
    return Genomes(WIDTH, genome_length(capacity) + 1, INPUTS + capacity + OUTPUTS, capacity)


class Genomes(NamedTuple):
    """A ``Network`` with a genome in each lane, followed by how many of its hidden nodes matter.

    ``units`` has no row for the bias, so unit ``u`` is row ``u - 1``. The outputs are within ±1.
    """

    lanes: int
    weight_rows: int
    unit_rows: int
    capacity: int

    def put_policy(self, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
        copy_to_lane(weights, lane, solutions, robot)
        second, in_use = FIRST_HIDDEN + self.capacity, 0
        for unit in range(FIRST_HIDDEN, second):
            if solutions[robot, unit] != 0 or solutions[robot, second + unit] != 0:
                in_use = unit - FIRST_HIDDEN + 1
        weights[len(weights) - 1, lane] = in_use

    def run_policies(self, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
        nodes = 0
        while nodes < self.capacity and any_lane(load(weights, len(weights) - 1) > nodes):
            start = _row_start(self.capacity, nodes)
            total = load(weights, start)
            for row in range(INPUTS + nodes):
                total = mul_add(load(weights, start + 1 + row), load(units, row), total)
            store(units, INPUTS + nodes, mul_add(tanh(total * _STEEPNESS), 0.5, 0.5))
            nodes += 1
        second = FIRST_HIDDEN + self.capacity
        steer, throttle = load(weights, 0), load(weights, second)
        for row in range(INPUTS + nodes):
            steer = mul_add(load(weights, 1 + row), load(units, row), steer)
            throttle = mul_add(load(weights, second + 1 + row), load(units, row), throttle)
        store(units, INPUTS + self.capacity, tanh(steer * _STEEPNESS))
        store(units, INPUTS + self.capacity + 1, tanh(throttle * _STEEPNESS))


@kernel
def _mutate_weights(genome: np.ndarray, genes: np.ndarray, sigma: float, rng: np.random.Generator) -> None:
    """Half the time resets a tenth of ``genes``. Otherwise resets one, or jiggles half, a tenth or one."""
    kind = int(rng.random() * 8)
    share = (0.1, 0.1, 0.1, 0.1, 0.0, 0.5, 0.1, 0.0)[kind]
    for index in range(max(1, int(share * len(genes) + rng.random()))):
        pick = index + int(rng.random() * (len(genes) - index))
        gene, genes[pick] = genes[pick], genes[index]
        weight = (
            (2 * rng.random() - 1) * MAX_WEIGHT if kind < 5 else genome[gene] + sigma * rng.standard_normal()
        )
        genome[gene] = min(max(weight, -MAX_WEIGHT), MAX_WEIGHT)


@kernel
def _split(genome: np.ndarray, sources: np.ndarray, targets: np.ndarray, gene: int, end: int) -> None:
    """Puts a new node in a connection, just before its target. Units from ``end`` on are unused."""
    outputs = targets[0]
    node = min(targets[gene], end)
    matrix = np.zeros((outputs + OUTPUTS, outputs))
    for other in range(len(genome)):
        if genome[other] != 0:
            source = sources[other] + (sources[other] >= node)
            target = targets[other] + (node <= targets[other] < outputs)
            if other == gene:
                matrix[node, source], matrix[target, node] = 1.0, genome[gene]
            else:
                matrix[target, source] = genome[other]
    for other in range(len(genome)):
        genome[other] = matrix[targets[other], sources[other]]


@kernel
def mutate_genomes(
    genomes: np.ndarray, sources: np.ndarray, targets: np.ndarray, sigma: float, rng: np.random.Generator
) -> None:
    """Gives each genome one mutation, in place, out of those that it has room for."""
    outputs = targets[0]
    present, absent = np.empty(len(sources), np.int64), np.empty(len(sources), np.int64)
    for genome in genomes:
        end, present_count, absent_count = FIRST_HIDDEN, 0, 0
        for gene in range(len(genome)):
            if genome[gene] != 0:
                present[present_count] = gene
                present_count += 1
                end = max(end, sources[gene] + 1, targets[gene] + 1 if targets[gene] < outputs else 0)
        for gene in range(len(genome)):
            if genome[gene] == 0 and sources[gene] < end and not end <= targets[gene] < outputs:
                absent[absent_count] = gene
                absent_count += 1
        weight_odds = _WEIGHT_ODDS * (present_count > 0)
        node_odds = _NODE_ODDS * (present_count > 0 and end < outputs)
        draw = rng.random() * (weight_odds + node_odds + _CONNECTION_ODDS * (absent_count > 0))
        if draw < node_odds:
            _split(genome, sources, targets, present[int(rng.random() * present_count)], end)
        elif draw <= node_odds + weight_odds and present_count > 0:
            _mutate_weights(genome, present[:present_count], sigma, rng)
        else:
            genome[absent[int(rng.random() * absent_count)]] = (2 * rng.random() - 1) * MAX_WEIGHT
