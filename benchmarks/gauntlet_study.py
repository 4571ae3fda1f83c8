"""Runs the QD-Gauntlet treatments, and prints and draws their results. Run it again to resume.

python benchmarks/gauntlet_study.py runs/gauntlet
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.stats import sem, ttest_ind

import qd_envs
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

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


def curve(folder, name, seed, iterations):
    """One run's scores over time: from its file, or by doing it."""
    task = qd_envs.make_task("gauntlet")
    method, measure, _ = TREATMENTS[name]
    settings = Settings.for_task(task, method=method, measures=measure, seed=seed, iterations=iterations)
    path = folder / f"{name}_{settings.evaluations}_{seed}.json"
    if not path.exists():
        run = Run(task, settings).finish()
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(run.metrics))
        partial.replace(path)
        print(f"{name}, seed {seed}: {run.seconds:.0f} s", flush=True)
    return json.loads(path.read_text())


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
    parser.add_argument("folder", type=Path, help="for each run's scores, and the charts")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--iterations", type=int, help="the default makes 1,000,000 evaluations")
    parser.add_argument("--only", nargs="+", choices=TREATMENTS, default=list(TREATMENTS))
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("standard errors need --seeds of at least 2")
    options.folder.mkdir(parents=True, exist_ok=True)

    curves = {name: [] for name in options.only}
    for seed in range(options.seeds):
        for name, runs in curves.items():
            runs.append(curve(options.folder, name, seed, options.iterations))
    scores = {
        name: {
            key: np.array([[row[key] for row in run] for run in runs])
            for key in (QD, PROGRESS, "legs_solved")
        }
        for name, runs in curves.items()
    }
    evaluations = np.array([row["evaluations"] for row in runs[0]])
    print_table(scores, evaluations)
    draw(scores, evaluations, options.folder)


if __name__ == "__main__":
    main()
