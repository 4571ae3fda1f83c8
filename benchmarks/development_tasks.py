"""Two more development tasks: they were looked at during tuning, to check for losses."""

import numpy as np

from qd_envs import Evaluation


class Cluttered:
    """A sphere function whose 16 useful features hide among 240 irrelevant ones, in units up to a million."""

    solution_dim, feature_dim = 16, 256

    def __init__(self):
        self.measure_ranges = {"sums": [(-8, 8)] * 2}
        self.settings = {"sigma": 0.2}
        rng = np.random.default_rng(2027)
        self._scramble = rng.normal(0, 30, (16, 240))
        self._units = 10 ** rng.uniform(3, 6, 240)
        self._order = rng.permutation(256)

    def initial_solutions(self, n, seed):
        return np.random.default_rng(seed).normal(0, 0.5, (n, 16))

    def evaluate(self, solutions):
        useful = np.tanh(solutions)
        clutter = self._units * (2 + np.cos(solutions @ self._scramble, dtype=np.float32))
        return Evaluation(
            objective=100 * np.exp(-((solutions - 0.3) ** 2).mean(axis=1) / 8),
            features=np.hstack([useful, clutter])[:, self._order],
            measures={"sums": useful.reshape(-1, 2, 8).sum(axis=2)},
        )


class Scroll:
    """The features are a point on a rolled-up sheet, and the measure is where it lies once that is flat."""

    solution_dim, feature_dim = 15, 3

    def __init__(self):
        self.measure_ranges = {"unrolled": [(-1, 1)] * 2}
        self._turn = np.linalg.qr(np.random.default_rng(2027).normal(size=(3, 3)))[0]

    def initial_solutions(self, n, seed):
        return np.random.default_rng(seed).normal(0, 0.7, (n, 15))

    def evaluate(self, solutions):
        groups = solutions.reshape(-1, 3, 5)
        along, across, thickness = np.tanh(groups.mean(axis=2)).T
        angle, radius = 4 * along, 2 + along + 0.1 * thickness
        return Evaluation(
            objective=100 / (1 + groups.var(axis=2).mean(axis=1)),
            features=np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 2 * across])
            @ self._turn,
            measures={"unrolled": np.column_stack([along, across])},
        )
