"""Tasks as users would write them."""

import argparse
import itertools
import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qd_envs import Evaluation
from qd_envs.arm import ArmTask
from ribs_qdhf import DistanceJudge, MutationEmitter

if TYPE_CHECKING:
    from decimal import Decimal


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


class Flaky(Bowl):
    """Returns lists. Those below `floor` on the first axis fail, as do the first `outage` batches."""

    def __init__(self, floor=0.0, outage=0):
        self.measure_ranges = {"a": [(-2, 2)] * 2, "b": [(-2, 2)]}
        self.floor, self.outage = floor, outage

    def evaluate(self, solutions):
        valid = (solutions[:, 0] > self.floor) & (self.outage <= 0)
        self.outage -= 1
        values = np.where(valid[:, None], solutions, np.nan)
        measures = {"a": values[:, :2].tolist(), "b": values[:, 2:3].tolist()}
        return Evaluation((100 - (values**2).sum(axis=1)).tolist(), values.tolist(), measures, valid.tolist())


class Opaque(MutationEmitter):
    """Its counter keeps its state in C."""

    def __init__(self, archive, parts):
        super().__init__(
            archive,
            mutate=None,
            sigma=0.1,
            initial_solutions=parts.initial,
            batch_size=parts.settings.batch_size,
            seed=0,
        )
        self.steps = itertools.count()

    def ask(self):
        return super().ask() + 0.01 * next(self.steps)


class Declared(Opaque):
    def state_dict(self):
        self.steps = itertools.count(step := next(self.steps))
        return {"base": super().state_dict(), "step": step}

    def load_state_dict(self, state):
        super().load_state_dict(state["base"])
        self.steps = itertools.count(state["step"])


def opaque(parts, emitter=Opaque):
    archive = parts.grid("endpoint")
    return parts.hand_made(archive, ["endpoint"], emitter(archive, parts))


def declared(parts):
    return opaque(parts, Declared)


def two_emitters(parts):
    """Its batches are twice the run's."""
    archive = parts.grid(parts.measure())
    return parts.hand_made(archive, [parts.measure()], [parts.emitter(archive), parts.emitter(archive)])


def two_learning_emitters(parts):
    archive = parts.spread()
    return parts.learned(archive, emitter=[parts.emitter(archive), parts.emitter(archive)])


def priced(name: str = "tip", price: Decimal | None = None):
    """An annotation names what only a type checker imports."""
    return Bowl(name)


class Lifted(Bowl):
    """Its options are of the kinds that text could be mistaken for."""

    def __init__(
        self, lift: float = 0, name: str | None = None, where="here", layout: str | int = "a", seed=0
    ):
        super().__init__("corner")
        self.lift = lift + seed

    def evaluate(self, solutions):
        result = super().evaluate(solutions)
        return Evaluation(result.objective + self.lift, result.features, result.measures)


class LateStranger:
    """Only once fitted does it hold an object of another module's class."""

    needs_judgments = False

    def fit(self, features, triplets):
        self.fitted = argparse.Namespace(mean=features.mean(axis=0))

    def transform(self, features):
        return (features - self.fitted.mean)[:, :2]


def late_stranger(parts):
    return parts.learned(parts.spread(model=LateStranger()), judged=False)
