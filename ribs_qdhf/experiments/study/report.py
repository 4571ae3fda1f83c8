"""The tables, tests and plots of all the finished runs in a study's folder."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ribs_qdhf.experiments.folder.creation import distinct_name
from ribs_qdhf.experiments.option_text import as_text
from ribs_qdhf.experiments.scoring import headline_scores, score_title
from ribs_qdhf.experiments.study import latex, plots
from ribs_qdhf.experiments.study.blocks import Block, Cell, sort_runs, varying
from ribs_qdhf.experiments.study.folder import Row, finished_runs, write_report_files
from ribs_qdhf.experiments.study.statistics import (
    LEVEL,
    can_be_significant,
    holm,
    mean_and_interval,
    rank_test,
)
from ribs_qdhf.tables import csv_text

TABLES = ("runs.csv", "table.csv", "table.tex", "comparisons.csv", "comparisons.tex")
_TESTS = f"Mann-Whitney tests with Holm's correction, at {LEVEL:.0%}"
_TOO_FEW = "There are too few seeds for so many tests: even the clearest difference may not be significant."


def check_choices(rows: Sequence[Row], pool: str | Sequence[str], against: str | None) -> None:
    """Refuses what a report of these rows can't be made with."""
    choices = [name for name in varying(rows) if name not in ("iterations", "evaluation_budget")]
    choices += ["task"] * (len({row.task for row in rows}) > 1)
    for name in _listed(pool):
        if name not in choices:
            raise ValueError(
                f"--pool takes a swept option of the task, or 'task' if there are several, but got {name!r}. "
                f"This study has: {', '.join(choices) or 'none'}."
            )
    if against not in (None, *(names := dict.fromkeys(row.name for row in rows))):
        raise ValueError(f"--against must be one of {'; '.join(names)}, but got {against!r}.")


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


class Report:
    """Reads a study's folder. Only runs on one task, with the same number of evaluations, are compared.

    Args:
        pool: Swept task options, or ``"task"``. Each seed's scores are averaged over their values.
        against: The method to test each of the others against. By default, every pair is tested.
        scores: Those to test and to plot. By default, the task's two main ones.

    Attributes:
        runs: A dict for each run, as in runs.csv.
        table: A dict for each row, with each score's mean, its ``_ci95`` and its standard deviation ``_sd``.
        comparisons: A dict for each test, as in comparisons.csv.
        notes: What could not be compared, and why.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        pool: str | Sequence[str] = (),
        against: str | None = None,
        scores: str | Sequence[str] = (),
    ) -> None:
        self._folder, self._against, self._chosen = Path(folder), against, _listed(scores)
        if not (runs := finished_runs(self._folder)):
            raise FileNotFoundError(f"{folder} holds no finished run of a study.")
        rows = list({id(run.row): run.row for run in runs}.values())
        check_choices(rows, pool, against)
        self._score_names = dict.fromkeys(name for run in runs for name in run.scores)
        for name in self._chosen:
            if name not in self._score_names:
                raise ValueError(f"--score must be among {', '.join(self._score_names)}, but got {name!r}.")
        self._blocks, self.notes = sort_runs(runs, _listed(pool))
        if not self._blocks:
            raise ValueError(f"Nothing can be pooled. {self.notes[0]}")

        self._varied = [*varying(rows), *dict.fromkeys(name for row in rows for name in row.swept)]
        self._pooled = _listed(pool)
        self.runs = [
            {**self._keys(run.row), "seed": run.seed, **run.scores}
            | {"folder": run.folder.relative_to(self._folder).as_posix()}
            for run in runs
        ]
        self.table = [self._means(cell) for block in self._blocks for cell in block.cells]
        self._marks: dict[tuple[int, str], str] = {}
        self._families = [
            (f"{block.heading}, {score_title(score)}", tests)
            for block in self._blocks
            for score in self._scores(block)
            if (tests := self._test(block, score))
        ]
        self.comparisons = [test for _, tests in self._families for test in tests]

    def figures(self) -> Iterator[tuple[str, Figure]]:
        """Yields a name and a figure for each task, and for each sweep."""
        methods = list(dict.fromkeys(cell.row.name for block in self._blocks for cell in block.cells))
        sweeps: dict[tuple[str, str], list[Block]] = defaultdict(list)
        for block in filter(self._scores, self._blocks):
            for name in dict.fromkeys(self._varied):
                sweeps[block.title_without(name), name].append(block)
            with mpl.rc_context(plots.STYLE):
                figure = plots.block_figure(block, self._scores(block), methods)
            yield distinct_name(block.title), figure
        for (title, name), blocks in sweeps.items():
            swept = [block.conditions | cell.row.swept for block in blocks for cell in block.cells]
            scores = [s for s in self._scores(blocks[0]) if all(s in self._scores(b) for b in blocks)]
            if scores and len({as_text(each[name]) for each in swept if name in each}) > 1:
                with mpl.rc_context(plots.STYLE):
                    figure = plots.sweep_figure(name, blocks, scores, methods)
                yield f"{distinct_name(title)}_by_{distinct_name(name.replace('_', '-'))}", figure

    def write(self, folder: str | os.PathLike[str] | None = None) -> None:
        """Writes the tables and the plots, by default in the study's folder."""
        texts = [csv_text(self.runs), csv_text(self.table), self._table_latex()]
        texts += [csv_text(self.comparisons), self._comparisons_latex()] if self.comparisons else []
        contents = {name: text.encode() for name, text in zip(TABLES, texts, strict=False)}
        for name, figure in self.figures():
            contents |= plots.as_files(name, figure)
        write_report_files(Path(folder or self._folder), contents)

    def show(self, console: Console | None = None) -> None:
        """Prints the main scores, with their 95% intervals."""
        console = console or Console(highlight=False)
        for block in self._blocks:
            console.print(Text(block.heading, "bold"))
            table = Table(box=None, header_style="")
            table.add_column("method", overflow="fold")
            for name in ("seeds", *self._scores(block)):
                table.add_column(Text(score_title(name)), justify="right")
            for cell in block.cells:
                numbers = [self._number(block, cell, score) for score in self._scores(block)]
                texts = [f"{mean}{half and f' ± {half}'} {mark or ' '}" for mean, half, mark in numbers]
                table.add_row(*map(Text, [cell.row.name, str(len(cell.runs)), *texts]))
            console.print(table, "", soft_wrap=False)
        for note in [self._legend("*")] * bool(self._marks) + self.notes:
            console.print(Text(note), soft_wrap=False)

    def _scores(self, block: Block) -> list[str]:
        names = self._chosen or headline_scores(block.cells[0].scores)
        return [name for name in names if all(name in cell.scores for cell in block.cells)]

    def _keys(self, row: Row, *, pooled: bool = False) -> dict[str, Any]:
        """The columns that say which row it is."""
        keys, values = {"task": row.task, "method": row.method}, row.conditions | row.swept
        for name in self._varied:
            if not (pooled and name in self._pooled):
                value = values.get(name, "")
                keys[self._column(name)] = value if type(value) in (int, float) else as_text(value, name)
        return keys

    def _column(self, name: str) -> str:
        taken = ("task", "method", "seed", "seeds", "folder", "score", "other", "a12", "u", "p")
        return f"given_{name}" if name in taken or name in self._score_names else name

    def _means(self, cell: Cell) -> dict[str, Any]:
        row = self._keys(cell.row, pooled=True) | {"seeds": len(cell.runs)}
        values = np.transpose(list(cell.scores.values()))
        deviations = values.std(axis=0, ddof=1) if len(values) > 1 else values[0] * np.nan
        for name, *numbers in zip(cell.scores, *mean_and_interval(values), deviations, strict=True):
            row |= dict(zip((name, f"{name}_ci95", f"{name}_sd"), map(float, numbers), strict=True))
        return row

    def _test(self, block: Block, score: str) -> list[dict[str, Any]]:
        """The tests of one score in one block, which are corrected together. It also marks the cells."""
        cells = [cell for cell in block.cells if np.isfinite(cell.scores[score]).all()]
        if self._against is None:
            pairs = list(combinations(cells, 2))
        else:
            pairs = [(a, b) for a in cells for b in cells if b.row.name == self._against and a is not b]
        tests = [rank_test(a.scores[score], b.scores[score]) for a, b in pairs]
        best = max(cells, key=lambda cell: cell.scores[score].mean(), default=None)
        sizes = {(len(a.runs), len(b.runs)) for a, b in pairs}
        if pairs and not any(can_be_significant(*each, len(pairs)) for each in sizes):
            self.notes += [_TOO_FEW] * (_TOO_FEW not in self.notes)
        elif pairs and self._against is None:
            self._marks |= {(id(cell), score): "*" for cell in cells}
        conditions = {self._column(name): as_text(value) for name, value in block.conditions.items()}
        rows = []
        for (a, b), test, corrected in zip(pairs, tests, holm([test["p"] for test in tests]), strict=True):
            rows.append(
                {"task": block.task, **conditions, "evaluations": block.evaluations, "score": score}
                | {"method": a.row.name, "other": b.row.name}
                | {
                    "median": float(np.median(a.scores[score])),
                    "other_median": float(np.median(b.scores[score])),
                }
                | {**test, "p_holm": float(corrected)}
            )
            winner, loser = (a, b) if test["a12"] > 0.5 else (b, a)
            if corrected < LEVEL and self._against is not None:
                self._marks[id(a), score] = "+" if winner is a else "-"
            elif corrected < LEVEL and winner is best:
                self._marks.pop((id(loser), score), None)
        return rows

    def _legend(self, best: str) -> str:
        if self._against is None:
            return f"{best} marks the highest mean, and those not significantly lower ({_TESTS})."
        return f"+ and - mark those significantly higher and lower than {self._against} ({_TESTS})."

    def _number(self, block: Block, cell: Cell, score: str) -> tuple[str, str, str]:
        """Its mean, its interval and its mark. The largest of the block gets three digits or more."""
        largest = max(np.nan_to_num(abs(each.scores[score].mean()), posinf=0) for each in block.cells)
        decimals = min(12, max(1, 2 - math.floor(math.log10(largest or 1))))
        mean, half = (f"{number:.{decimals}f}" for number in mean_and_interval(cell.scores[score]))
        return mean, half.replace("nan", ""), self._marks.get((id(cell), score), "")

    def _table_latex(self) -> str:
        names = list(dict.fromkeys(name for block in self._blocks for name in self._scores(block)))

        def number(block: Block, cell: Cell, score: str) -> str:
            if score not in self._scores(block):
                return ""
            mean, half, mark = self._number(block, cell, score)
            mean = f"\\mathbf{{{mean}}}" if mark == "*" else mean
            sign = {"+": "^{+}", "-": "^{-}"}.get(mark, "^{\\phantom{+}}" * bool(self._against))
            return f"${mean}" + f" \\pm {half}" * bool(half) + f"{sign}$"

        def cells(block: Block, cell: Cell) -> list[str]:
            numbers = [number(block, cell, score) for score in names]
            return [latex.escaped(cell.row.name), str(len(cell.runs)), *numbers]

        parts = [(block.heading, [cells(block, cell) for cell in block.cells]) for block in self._blocks]
        header = ["Method", "Seeds", *(title[:1].upper() + title[1:] for title in map(score_title, names))]
        comment = "Means, with 95% Student intervals." + f" {self._legend('Bold')}" * bool(self._marks)
        return latex.tables(comment, header, parts, texts=1)

    def _comparisons_latex(self) -> str:
        def cells(test: dict[str, Any]) -> list[str]:
            names = [latex.escaped(test["method"]), latex.escaped(test["other"])]
            p = ["$<0.001$" if test[name] < 0.001 else f"{test[name]:.3f}" for name in ("p", "p_holm")]
            return [*names, f"{test['a12']:.2f}", *p]

        parts = [(title, list(map(cells, tests))) for title, tests in self._families]
        comment = f"{_TESTS}. A12 is the chance that a run of the method scores higher than one of the other."
        return latex.tables(comment, ["Method", "Other", "A12", "p", "Corrected p"], parts, texts=2)
