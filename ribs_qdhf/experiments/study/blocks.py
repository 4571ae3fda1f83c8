"""Sorts finished runs into blocks. The rows of a block may be compared: they share a task and a budget."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ribs_qdhf.experiments.option_text import as_text, shown
from ribs_qdhf.experiments.study.folder import FinishedRun, Row

ALL_TASKS = "all tasks"


@dataclass
class Cell:
    """The runs of one row. Each seed has one, or one for each of the pooled values."""

    row: Row
    runs: list[list[FinishedRun]]

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """For each score that all the runs have, each seed's mean."""
        every = [run.scores for runs in self.runs for run in runs]
        names = [name for name in every[0] if all(name in scores for scores in every)]
        values = np.array([[scores[name] for name in names] for scores in every], float)
        return dict(zip(names, values.reshape(len(self.runs), -1, len(names)).mean(axis=1).T, strict=True))

    def curves(self, score: str) -> tuple[np.ndarray, np.ndarray]:
        """Numbers of evaluations, and each seed's score at those."""
        at = self.runs[0][0].metrics["evaluations"]

        def curve(run: FinishedRun) -> np.ndarray:
            if score not in run.metrics:
                return np.full(len(at), np.nan)
            return np.interp(at, run.metrics["evaluations"], run.metrics[score])

        return at, np.array([[curve(run) for run in runs] for runs in self.runs]).mean(axis=1)


@dataclass
class Block:
    """Rows to compare.

    Attributes:
        conditions: Those in which the blocks of its task differ.
        pooled: How many values each seed's scores are averaged over.
    """

    task: str
    conditions: dict[str, Any]
    evaluations: int
    pooled: int
    cells: list[Cell]
    shows_budget: bool = False

    @property
    def title(self) -> str:
        """What tells it from the others."""
        return self.title_without("")

    @property
    def heading(self) -> str:
        """The title, and what is pooled."""
        return self.title + f", each seed averaged over {self.pooled} runs" * (self.pooled > 1)

    def title_without(self, condition: str) -> str:
        """The title that it shares with the blocks that differ only in this condition."""
        others = {name: value for name, value in self.conditions.items() if name != condition}
        budget = [f"({self.evaluations:,} evaluations)"] * self.shows_budget
        return " ".join([self.task, *sorted(shown(others)), *budget])


def varying(rows: Iterable[Row]) -> list[str]:
    """The conditions that differ between rows of one task."""
    by_task = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row.conditions)
    return list(
        dict.fromkeys(
            name
            for each in by_task.values()
            for name in dict.fromkeys(name for conditions in each for name in conditions)
            if len({name in conditions and as_text(conditions[name]) for conditions in each}) > 1
        )
    )


def sort_runs(runs: Sequence[FinishedRun], pool: Collection[str]) -> tuple[list[Block], list[str]]:
    """Returns the blocks, and notes on what could not be compared."""
    rows = {id(run.row): run.row for run in runs}
    pooled = {
        key: replace(
            row,
            task=ALL_TASKS if "task" in pool else row.task,
            conditions={name: value for name, value in row.conditions.items() if name not in pool},
        )
        for key, row in rows.items()
    }
    places = {key: _place(row) for key, row in rows.items()}
    names = {key: (_place(row), row.name) for key, row in pooled.items()}
    sorted_runs: dict[Any, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for run in runs:
        place, name = names[id(run.row)]
        sorted_runs[place, run.scores["evaluations"]][name][run.seed].append(run)

    blocks, notes, differing = [], [], varying(pooled.values())
    for (place, evaluations), members in sorted_runs.items():
        every = [run for seeds in members.values() for each in seeds.values() for run in each]
        values, row = sorted({places[id(run.row)] for run in every}), pooled[id(every[0].row)]
        conditions = {name: value for name, value in row.conditions.items() if name in differing}
        has_others = sum(other == place for other, _ in sorted_runs) > 1
        block = Block(row.task, conditions, evaluations, len(values), [], has_others)
        if len(values) < len({places[key] for key in rows if names[key][0] == place}):
            notes.append(f"{block.title} pools only {'; '.join(map(' '.join, values))}.")
        for name, seeds in members.items():
            # A mean over some of the values can't be compared with one over all.
            whole = [each for each in seeds.values() if sorted(places[id(run.row)] for run in each) == values]
            if whole:
                block.cells.append(Cell(pooled[id(whole[0][0].row)], whole))
            if len(whole) < len(seeds):
                notes.append(
                    f"On {block.title}, {len(seeds) - len(whole)} of the {len(seeds)} seeds of {name} are "
                    f"left out, as they were not run on each of the {len(values)} pooled values."
                )
        blocks += [block] * bool(block.cells)
    for task in dict.fromkeys(block.task for block in blocks if block.shows_budget):
        notes.append(f"The runs on {task} had different budgets. Only those with the same one are compared.")
    return blocks, notes


def _place(row: Row) -> tuple[str, ...]:
    return row.task, *sorted(shown(row.conditions))
