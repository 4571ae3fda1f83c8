"""The studies of docs/results/gauntlet.md, on generated courses. Run it again to resume, or to add seeds.

python -m benchmarks.gauntlet_study runs/gauntlet [--only short long alignment] [--seeds 2]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from scipy.stats import spearmanr, wilcoxon

import qd_envs
from benchmarks.markdown import print_markdown
from ribs_qdhf import estimate_alignment
from ribs_qdhf.experiments.study import compare, read_metrics
from ribs_qdhf.experiments.study.statistics import holm, mean_and_interval

LAYOUTS = [1, 2, 3, 4, 5]
QD = "direction_qd_score"
SCORES = {QD: "Direction QD score", "legs_solved": "Legs solved", "maze_progress": "Maze progress"}
MLP = {"controller": "mlp"}
METHODS = {
    "frontier": "frontier",
    "qdhf-frontier": {"method": "qdhf-frontier", "judgments": 200},
    "qdhf-frontier, no answers": {"method": "qdhf-frontier", "judgments": 0},
    "qdhf": {"method": "qdhf", "judgments": 200},
    "ns-nslc": "ns-nslc",
    "ns-ns": "ns-ns",
    "ns": "ns",
    "me-me": "me-me",
    "cvt-map-elites": "cvt-map-elites",
    "dns": "dns",
    "frontier, MLP": {"method": "frontier", **MLP},
    "Iso+LineDD, MLP": {"method": "me-me", "emitter": "iso-line", **MLP},
    "CMA-ME, MLP": {"method": "me-me", "emitter": "cma-me", **MLP},
    "CMA-MAE, MLP": {"method": "me-me", "emitter": "cma-mae", **MLP},
}
LONG = ["frontier", "ns-nslc"]
BUDGETS = {"short": 250_000, "long": 1_000_000, "alignment": 50_000}
BLENDS = range(6)


def study(folder, name, methods, seeds, **sweep):
    return compare(
        "gauntlet",
        {label: METHODS[label] for label in methods},
        folder / name,
        sweep={"layout": LAYOUTS, **sweep},
        evaluation_budget=BUDGETS[name],
        seeds=seeds,
        pool="layout",
        scores=list(SCORES),
        console=Console(stderr=True),
    )


def runs_of(report, **wanted):
    """In the same order of courses and seeds for each method."""
    runs = [run for run in report.runs if wanted.items() <= run.items()]
    return sorted(runs, key=lambda run: (run["layout"], run["seed"]))


def print_table(report, methods):
    """Courses differ more than methods do, so each test pairs the runs by course and seed."""
    columns = [methods]
    for score in SCORES:
        ours, *others = values = [[run[score] for run in runs_of(report, method=name)] for name in methods]
        columns.append(["{:.1f} ± {:.1f}".format(*mean_and_interval(each)) for each in values])
        p = holm([wilcoxon(ours, each).pvalue if each != ours else 1 for each in others])
        columns.append(["", *(f"{each:.2g}" for each in p)])
    print_markdown(
        ["Method", *(head for title in SCORES.values() for head in (title, "p"))], zip(*columns, strict=True)
    )


def draw_curves(report, methods, folder):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots(1, 2)
    for name in methods:
        runs = [read_metrics(folder / run["folder"]) for run in runs_of(report, method=name)]
        marks = runs[0]["evaluations"]
        for ax, score in zip(axes, SCORES, strict=False):
            ax.plot(
                marks,
                np.mean([np.interp(marks, run["evaluations"], run[score]) for run in runs], axis=0),
                label=name,
            )
            ax.set(
                xlabel="Evaluations", ylabel=SCORES[score], xlim=(0, marks[-1]), xticks=np.linspace(0, 1e6, 5)
            )
            ax.xaxis.set_major_formatter("{x:,.0f}")
    axes[0].legend(frameon=False)
    figure.savefig(folder.parent / "gauntlet-curves.png", dpi=90)


def alignments(layout):
    """Of each blend, from 5,000 random controllers: what can be known before any search."""
    found = []
    for blend in BLENDS:
        task = qd_envs.make_task("gauntlet", layout=layout, blend=blend)
        result = task.evaluate(task.initial_solutions(5000, seed=0))
        options = {"ranges": task.measure_ranges["blend"], "wrap": "blend" in task.circular_measures}
        found.append(estimate_alignment(result.measures["blend"], task.quality(result), **options).explained)
    return found


def report_alignment(report, folder):
    estimates = np.array([alignments(layout) for layout in LAYOUTS]).T
    runs = [runs_of(report, blend=blend) for blend in BLENDS]
    x = np.array([[estimates[run["blend"], LAYOUTS.index(run["layout"])] for run in own] for own in runs])
    figure, columns = Figure(figsize=(10, 3.8), layout="constrained"), [BLENDS, x.mean(axis=1).round(2)]
    for ax, score in zip(figure.subplots(1, 2), ("maze_progress", QD), strict=True):
        y = np.array([[run[score] for run in own] for own in runs])
        for blend in BLENDS:
            ax.scatter(x[blend], y[blend], s=14, label=f"blend={blend}")
        ax.plot(x.mean(axis=1), y.mean(axis=1), "k.-", label="mean")
        ax.set(xlabel="Estimated alignment (explained)", ylabel=SCORES[score])
        columns.append(["{:.1f} ± {:.1f}".format(*mean_and_interval(each)) for each in y])
        print(f"{SCORES[score]}: rank correlation with alignment {spearmanr(x.ravel(), y.ravel())[0]:.2f}")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(folder / "gauntlet-alignment.png", dpi=90)
    print_markdown(["`blend`", "Alignment", "Maze progress", SCORES[QD]], zip(*columns, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs, and the charts")
    parser.add_argument("--seeds", type=int, default=2, help="on each course")
    parser.add_argument("--only", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    options = parser.parse_args()
    folder, seeds = options.folder, options.seeds
    if "short" in options.only:
        print_table(study(folder, "short", METHODS, seeds), list(METHODS))
    if "long" in options.only:
        print_table(report := study(folder, "long", LONG, seeds), LONG)
        draw_curves(report, LONG, folder / "long")
    if "alignment" in options.only:
        report_alignment(study(folder, "alignment", ["ns"], seeds, blend=list(BLENDS)), folder)


if __name__ == "__main__":
    main()
