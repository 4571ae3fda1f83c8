"""Tasks whose solutions are text or other JSON data, as users would write them."""

import json
import os
import signal
from pathlib import Path

import numpy as np

from qd_envs import Evaluation

LETTERS = "ab <&é"


class Words:
    solution_dim, solution_dtype, feature_dim = (), object, len(LETTERS)

    def __init__(self):
        self.measure_ranges = {"ab": [(0, 12), (0, 12)], "length": [(0, 40)]}
        self.calls = 0

    def initial_solutions(self, n, seed):
        return np.array(["".join(row) for row in np.random.default_rng(seed).choice(list(LETTERS), (n, 5))])

    def mutate(self, parents, sigma, rng):
        return [parent[rng.integers(2) :] + rng.choice(list(LETTERS)) for parent in parents]

    def evaluate(self, solutions):
        self.calls += 1
        if self.calls == 9 and Path("fate").exists():
            os.remove("fate")
            os.kill(os.getpid(), signal.SIGKILL)
        counts = np.array([[self.text(each).count(letter) for letter in LETTERS] for each in solutions])
        return Evaluation(50 - counts[:, 2], counts, {"ab": counts[:, :2], "length": counts.sum(1)[:, None]})

    def text(self, solution):
        assert type(solution) is str
        return solution


class Lists(Words):
    """They start equally long, which NumPy would take for an axis, and are changed in place."""

    def initial_solutions(self, n, seed):
        return [list(word) for word in super().initial_solutions(n, seed)]

    def mutate(self, parents, sigma, rng):
        for parent in parents:
            parent.append(rng.choice(list(LETTERS)))
        return list(parents)

    def text(self, solution):
        return "".join(solution)


class Dicts(Words):
    def initial_solutions(self, n, seed):
        return [{"$word": word, "of": (np.int64(0), [None])} for word in super().initial_solutions(n, seed)]

    def mutate(self, parents, sigma, rng):
        for parent in parents:
            parent["$word"] += rng.choice(list(LETTERS))
            parent["of"][0] += 1
        return parents

    def text(self, solution):
        json.dumps(solution)
        return solution["$word"]


class Sets(Words):
    def mutate(self, parents, sigma, rng):
        return [set(parent) for parent in parents]


class Fixed(Words):
    mutate = None
