"""Runs the QD-Gauntlet treatments, and prints and draws their results. Run it again to resume.

python -m benchmarks.gauntlet_study runs/gauntlet
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from rich.console import Console
from scipy.stats import sem, ttest_ind

from ribs_qdhf.experiments.study import Case, read_metrics, run_study
from ribs_qdhf.experiments.tasks import TaskSpec

QD, PROGRESS = "direction_qd_score", "maze_progress"
SINGLE = ["ns", "nslc", "map-elites", "menov", "mepgd"]
# Each group's colour, and its treatments as a method and the measure that drives it.
GROUPS = {
    "no measure": ("#8c8c8c", [("fitness", None)]),
    "direction": ("#4c9f50", [(method, "direction") for method in SINGLE]),
    "endpoint": ("#d1495b", [(method, "endpoint") for method in SINGLE]),
    "both": ("#2f6db5", [(method, None) for method in ["ns-ns", "ns-nslc", "me-me", "menov-menov"]]),
    "both, ours": ("#edae49", [("frontier", None)]),
}
TREATMENTS = {
    f"{method}-{measure}" if measure else method: (method, measure, group)
    for group, (_, members) in GROUPS.items()
    for method, measure in members
}


def case(name, iterations):
    method, measure, _ = TREATMENTS[name]
    overrides = {"method": method, "measures": measure, "iterations": iterations}
    return Case("gauntlet", name, TaskSpec("gauntlet"), overrides)


def print_table(scores, evaluations):
    best = max(scores, key=lambda name: scores[name][QD][:, -1].mean() * (name != "frontier"))
    goal = scores[best][QD][:, -1]
    marks = [np.searchsorted(evaluations, share * evaluations[-1], "right") - 1 for share in (0.1, 0.5)]
    heads = ["Maze progress", "Legs solved", *(f"QD at {evaluations[at]:,}" for at in marks), "Final QD"]
    print("| Treatment |", " | ".join(heads), f"| p against {best} | Mean reaches {goal.mean():.1f} at |")
    for name, own in scores.items():
        cells = [own[PROGRESS][:, -1], own["legs_solved"][:, -1], *own[QD][:, [*marks, -1]].T]
        reached = evaluations[own[QD].mean(axis=0) >= goal.mean() - 1e-9]
        print(
            f"| {name} |",
            " | ".join(f"{values.mean():.1f} ± {sem(values):.1f}" for values in cells),
            f"| {ttest_ind(own[QD][:, -1], goal, equal_var=False).pvalue:.2g}",
            f"| {f'{reached[0]:,}' if len(reached) else 'never'} |",
        )


def draw(scores, evaluations, folder):
    colours = {name: GROUPS[TREATMENTS[name][2]][0] for name in scores}
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    titles = {PROGRESS: "Total maze progress (of 400)", QD: "Final QD score (of 100)"}
    for ax, (metric, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        finals = np.array([own[metric][:, -1] for own in scores.values()])
        labels = [TREATMENTS[name][0] for name in scores]
        ax.bar(
            range(len(labels)),
            finals.mean(axis=1),
            yerr=sem(finals, axis=1),
            color=colours.values(),
            capsize=2,
        )
        ax.set_xticks(range(len(labels)), labels, rotation=55, ha="right", rotation_mode="anchor")
        ax.set_title(title)
    legend = {
        "handles": [Patch(color=colour, label=group) for group, (colour, _) in GROUPS.items()],
        "frameon": False,
    }
    figure.legend(**legend, loc="outside lower center", ncols=len(GROUPS))
    figure.savefig(folder / "gauntlet-bars.png", dpi=90)

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, own in scores.items():
        ax.plot(evaluations, own[QD].mean(axis=0), color=colours[name])
    ax.set(xlabel="evaluations", ylabel="mean QD score", xlim=(0, evaluations[-1]), ylim=0)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(**legend, loc="outside lower center", ncols=len(GROUPS))
    figure.savefig(folder / "gauntlet-curves.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs, and the charts")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--iterations", type=int, help="the default makes 1,000,000 evaluations")
    parser.add_argument("--only", nargs="+", choices=TREATMENTS, default=list(TREATMENTS))
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("standard errors need --seeds of at least 2")

    cases, seeds = [case(name, options.iterations) for name in options.only], range(options.seeds)
    run_study(cases, seeds, options.folder, console=Console(stderr=True))
    scores = {}
    for each in cases:
        runs = [read_metrics(each.folder(options.folder, seed)) for seed in seeds]
        scores[each.label] = {
            key: np.array([run[key] for run in runs]) for key in (QD, PROGRESS, "legs_solved")
        }
    evaluations = runs[0]["evaluations"].astype(int)
    print_table(scores, evaluations)
    draw(scores, evaluations, options.folder)


if __name__ == "__main__":
    main()
