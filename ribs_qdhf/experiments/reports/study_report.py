"""A study's table and plots."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ribs_qdhf.experiments.folder import creation, files
from ribs_qdhf.experiments.reports.run_pictures import save_figure
from ribs_qdhf.experiments.scoring import flatten, headline_scores, score_title
from ribs_qdhf.experiments.study_cases import Case

_NOT_SCORES = ("format_version", "settings", "advice")


def mean_and_interval(values: Any) -> tuple[Any, Any]:
    """The mean along the first axis, and half the width of its 95% Student interval (NaN for one value)."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return values.mean(axis=0), values.mean(axis=0) * np.nan
    return values.mean(axis=0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values, axis=0)


def write_report(
    cases: Sequence[Case], summaries: list[list[dict[str, Any]]], folder: Path
) -> list[dict[str, Any]]:
    """Writes table.csv and one plot per group, and returns the table's rows.

    A row has each score's mean, its ``_ci95`` and its standard deviation ``_sd``.
    """
    rows = []
    for case, runs in zip(cases, summaries, strict=True):
        scores = [flatten({k: v for k, v in run.items() if k not in _NOT_SCORES}) for run in runs]
        row: dict[str, Any] = {"task": case.group, "method": case.label, "seeds": len(runs)}
        for name in scores[0]:
            values = [score[name] for score in scores]
            row[name], row[f"{name}_ci95"] = map(float, mean_and_interval(values))
            row[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
        rows.append(row)
    files.write_csv(folder / "table.csv", rows)
    seeds = [run["settings"]["seed"] for run in summaries[0]]
    for group in dict.fromkeys(case.group for case in cases):
        members = [(case, row) for case, row in zip(cases, rows, strict=True) if case.group == group]
        save_figure(_comparison(members, seeds, folder), folder / f"{creation.distinct_name(group)}.png")
    return rows


def _comparison(members: list[tuple[Case, dict[str, Any]]], seeds: list[int], folder: Path) -> Figure:
    """Final scores as bars, beside their means over time, with 95% intervals."""
    names = headline_scores(members[0][1])
    figure = Figure(figsize=(11, len(names) * max(3, 0.28 * len(members))), layout="constrained")
    figure.suptitle(
        f"{members[0][0].group}: means of {len(seeds)} seeds, with 95% intervals", parse_math=False
    )
    axes = figure.subplots(len(names), 2, squeeze=False)
    for number, (case, row) in enumerate(members):
        runs = [read_metrics(case.folder(folder, seed)) for seed in seeds]
        evaluations = runs[0]["evaluations"]
        style: dict[str, Any] = {"color": f"C{number}"}
        for name, (bars, curves) in zip(names, axes, strict=True):
            bars.barh(-number, row[name], xerr=np.nan_to_num(row[f"{name}_ci95"]), **style)
            mean, half = mean_and_interval(
                [np.interp(evaluations, run["evaluations"], run[name]) for run in runs]
            )
            curves.plot(evaluations, mean, linestyle=("-", "--", ":")[number // 10 % 3], **style)
            curves.fill_between(evaluations, mean - half, mean + half, alpha=0.15, linewidth=0, **style)
    for name, (bars, curves) in zip(names, axes, strict=True):
        bars.set_yticks(-np.arange(len(members)), [case.label for case, _ in members], parse_math=False)
        bars.set(xlabel=score_title(name))
        curves.set(xlabel="evaluations", ylabel=score_title(name))
    return figure


def read_metrics(run_folder: Path) -> dict[str, np.ndarray]:
    """The columns of a run's metrics.csv."""
    with open(run_folder / files.METRICS, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return dict(
        zip(header, np.array([[cell or "nan" for cell in row] for row in rows], float).T, strict=True)
    )
