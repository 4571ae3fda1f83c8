"""Tasks as users would write them."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from qd_envs import Evaluation
from qd_envs.arm import ArmTask
from ribs_qdhf import DistanceJudge


class Bowl:
    """Only the required members, and a measure whose name is no identifier."""

    solution_dim, feature_dim = 4, 4

    def __init__(self, measure="$x^$ & y", axes=2):
        self.measure_ranges = {measure: [(-2, 2)] * axes} if measure else {}

    def initial_solutions(self, n, seed):
        return np.random.default_rng(seed).normal(size=(n, 4))

    def evaluate(self, solutions):
        measures = dict.fromkeys(self.measure_ranges, solutions[:, :2])
        return Evaluation(100 - (solutions**2).sum(axis=1), solutions.copy(), measures)


class Censored(Bowl):
    def evaluate(self, solutions):
        result = super().evaluate(solutions)
        return Evaluation(result.objective, result.features, result.measures, valid=solutions[:, 0] > 0.5)


class Broken(Bowl):
    def evaluate(self, solutions):
        return Evaluation(np.full(len(solutions), np.nan), solutions, {})


class Doomed(ArmTask):
    """An arm that logs its questions. If the file `fate` says `SIGKILL judge 3`, that happens once."""

    def __init__(self):
        super().__init__()
        self.calls = {"evaluate": 0, "judge": 0}
        with open("built", "a") as log:
            print(os.getpid(), file=log)

    def _tempt_fate(self, method):
        self.calls[method] += 1
        try:
            name, *when = Path("fate").read_text().split()
            if when != [method, str(self.calls[method])]:
                return
            os.rename("fate", "fate-met")
        except FileNotFoundError:
            return
        if name == "hang":
            time.sleep(600)
        os.kill(os.getpid(), getattr(signal, name))

    def evaluate(self, solutions):
        self._tempt_fate("evaluate")
        return super().evaluate(solutions)

    def judge(self, *items):
        self._tempt_fate("judge")
        with open("questions", "a") as log:
            log.writelines(
                f"{row.tolist()}\n" for row in np.column_stack([rows["objective"] for rows in items])
            )
        return DistanceJudge("endpoint")(*items)
