"""The default on other people's problems, beside its controls.

python -m benchmarks.problem_suite [methods] [emitters]     (the lander needs `pip install box2d pygame-ce`)

Each finished run is kept under runs/suite, so a stopped benchmark goes on where it was.
"""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter, IsoLineEmitter
from ribs.schedulers import Scheduler

from benchmarks import problems
from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections
from ribs_qdhf import DistanceJudge, LearnedMeasureArchive, QDHFScheduler, SpreadArchive
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.scoring import ScoreGrid
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.study.statistics import mean_and_interval

SEEDS = range(10)
KEPT = Path("runs/suite")
CONTROLS = ("qdhf-paper", "aurora-inc-pca", "best-of-n")
UNTOLD = "-untold"  # After a method: it is not told how many axes the problem has.
STRATEGIES = {
    "CMA-ME": {"ranker": "2imp"},
    "CMA-MAE": {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic"},
    "Iso+LineDD": None,
}


def true_grid(task):
    return ScoreGrid(task.measure_ranges["truth"], task.measure_dims["truth"])


def by_method(problem, method, seed):
    """The final archive's QD score, and its mean objective."""
    task = problem()
    settings = Settings.for_task(task, method=method.removesuffix(UNTOLD), seed=seed)
    if method.endswith(UNTOLD):
        settings = replace(settings, dims=None, capacity=math.prod(settings.dims))
    elites = Run(task, settings).finish().elites()
    objective = task.true_objective(elites["solution"]) if problem is problems.Noisy else elites["objective"]
    return true_grid(task).add(objective, elites["truth"]).scores()["qd_score"], float(objective.mean())


def by_emitter(problem, strategy, kind, seed):
    """The QD score of all solutions, and of the final archive. The search sees no offset."""
    task = problem()
    options = {"solution_dim": task.solution_dim, "seed": seed, "extra_fields": {"truth": ((2,), float)}}
    if problem is problems.LunarLander:
        options["qd_score_offset"] = -task.offset
    if strategy == "CMA-MAE":
        options |= {"learning_rate": 0.01, "threshold_min": -task.offset}
    if kind == "stock":
        archive = GridArchive(dims=task.cells, ranges=task.ranges, **options)
    elif kind == "grid":
        archive = LearnedMeasureArchive(dims=task.cells, feature_dim=task.feature_dim, **options)
    else:
        archive = SpreadArchive(capacity=np.prod(task.cells), feature_dim=task.feature_dim, **options)

    shared = {"x0": np.zeros(task.solution_dim), "bounds": task.bounds, "batch_size": task.batch_size}
    iso, line = task.line_sigmas
    emitters = [
        EvolutionStrategyEmitter(archive, sigma0=task.sigma, seed=own, **STRATEGIES[strategy], **shared)
        if STRATEGIES[strategy]
        else IsoLineEmitter(archive, iso_sigma=iso, line_sigma=line, seed=own, **shared)
        for own in range(5 * seed, 5 * seed + 5)
    ]
    learning = {"judge": DistanceJudge("truth"), "budget": 1000, "iterations": task.iterations, "seed": seed}
    scheduler = (
        Scheduler(archive, emitters) if kind == "stock" else QDHFScheduler(archive, emitters, **learning)
    )
    everything = true_grid(task)
    for _ in range(task.iterations):
        result = task.evaluate(scheduler.ask())
        truth = result.measures["truth"]
        scheduler.tell(
            result.objective - task.offset, truth if kind == "stock" else result.features, truth=truth
        )
        everything.add(result.objective, truth)
    final = true_grid(task).add(archive.data("objective") + task.offset, archive.data("truth"))
    return everything.scores()["qd_score"], final.scores()["qd_score"]


def remembered(function, problem, *arguments):
    path = KEPT / "-".join(map(str, [function.__name__, problem.__name__, *arguments]))
    if not path.exists():
        result = function(problem, *arguments)
        KEPT.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def over_seeds(function, *arguments):
    """The means of the function's two results, and the half widths of their 95% intervals."""
    return mean_and_interval(Parallel(-1)(delayed(remembered)(function, *arguments, seed) for seed in SEEDS))


def cell(means, halves, which=0):
    digits = 1 if np.abs(means[which]) > 2 else 3
    return f"{means[which]:,.{digits}f} ± {halves[which]:,.{digits}f}"


def methods():
    rows, ratios = [], []
    for problem in problems.DEVELOPMENT + problems.HELD_OUT:
        untold = "qdhf" + UNTOLD * ("dims" in problem().settings)
        ours, told, *others = (
            over_seeds(by_method, problem, method) for method in (untold, "qdhf", *CONTROLS)
        )
        ratios.append(ours[0][0] / max(means[0] for means, _ in others))
        name = problem.__name__ + " (held out)" * (problem in problems.HELD_OUT)
        rows.append(
            [
                name,
                cell(*ours),
                cell(*told) * (untold != "qdhf"),
                *(cell(*other) for other in others),
                f"{ratios[-1]:.2f}",
            ]
        )
    print_markdown(
        ["Problem", "`qdhf`", "Told the axes", *(f"`{name}`" for name in CONTROLS), "Ours ÷ their best"], rows
    )
    print(f"The median ratio is {np.median(ratios):.2f}.")


def emitters():
    rows = []
    for problem in (problems.Sphere, problems.ArmRepertoire, problems.LunarLander, problems.RawSphere):
        for strategy in STRATEGIES:
            stock = over_seeds(
                by_emitter, problems.Sphere if problem is problems.RawSphere else problem, strategy, "stock"
            )
            row = [problem.__name__, strategy, f"{cell(*stock)} / {cell(*stock, 1)}"]
            for kind in ("spread", "grid"):
                ours = over_seeds(by_emitter, problem, strategy, kind)
                row.append(f"{cell(*ours)} (**{ours[0][0] / stock[0][0]:.0%}**) / {cell(*ours, 1)}")
            rows.append(row)
    print_markdown(["Problem", "Emitter", "Stock pyribs", "`SpreadArchive`", "`LearnedMeasureArchive`"], rows)


if __name__ == "__main__":
    run_sections(__doc__, methods, emitters)
