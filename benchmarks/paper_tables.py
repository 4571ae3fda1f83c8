"""Tables 1, 2 and 5 of the QDHF paper (Ding et al., 2024), ours beside the published figures.

Run `python -m benchmarks.paper_tables` in the checkout. It skips the runs that are finished.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from rich.console import Console

from benchmarks.markdown import print_markdown
from ribs_qdhf.experiments.cluster import connect
from ribs_qdhf.experiments.scoring import flatten
from ribs_qdhf.experiments.study import Case, run_study
from ribs_qdhf.experiments.study.statistics import mean_and_interval
from ribs_qdhf.experiments.tasks import TaskSpec

SCORES = [f"{kind}_solutions_{score}" for kind in ("all", "archive") for score in ("qd_score", "coverage")]
# By method and noise: the mean and standard deviation of each of SCORES.
PUBLISHED = {
    "arm": {
        ("aurora-pre-ae", 0): [(38.5, 12.7), (56.2, 6.8), (14.3, 6.3), (20.3, 6.4)],
        ("aurora-inc-ae", 0): [(53.0, 9.4), (63.2, 6.2), (17.6, 4.1), (18.9, 4.1)],
        ("aurora-pre-pca", 0): [(38.4, 13.6), (54.1, 9.0), (14.2, 4.4), (19.3, 5.5)],
        ("aurora-inc-pca", 0): [(45.9, 6.4), (59.0, 3.7), (18.3, 3.4), (19.0, 3.5)],
        ("qdhf-base", 0): [(54.5, 4.3), (62.7, 2.7), (31.8, 4.5), (34.1, 4.2)],
        ("qdhf-paper", 0): [(72.5, 0.9), (77.3, 1.2), (56.4, 0.9), (59.9, 0.9)],
        ("qdhf", 0): None,
        ("map-elites", 0): [(74.8, 0.2), (79.5, 0.3), (74.8, 0.2), (79.5, 0.3)],
        ("qdhf-paper", 0.05): [(72.4, 0.8), (76.9, 1.0), (55.6, 0.7), (58.7, 0.5)],
        ("qdhf-paper", 0.1): [(68.3, 4.7), (73.8, 4.2), (44.5, 11.5), (47.2, 12.0)],
        ("qdhf-paper", 0.2): [(62.6, 5.1), (70.6, 2.4), (35.4, 10.1), (37.9, 9.9)],
        ("qdhf", 0.05): None,
        ("qdhf", 0.1): None,
        ("qdhf", 0.2): None,
    },
    "maze": {
        ("aurora-pre-ae", 0): [(35.9, 0.6), (38.1, 0.9), (22.3, 0.6), (23.0, 0.8)],
        ("aurora-inc-ae", 0): [(40.0, 2.1), (46.7, 4.9), (19.4, 1.2), (22.8, 2.0)],
        ("aurora-pre-pca", 0): [(35.5, 0.4), (37.8, 0.4), (22.9, 0.6), (23.7, 0.7)],
        ("aurora-inc-pca", 0): [(39.0, 0.8), (45.3, 3.5), (18.0, 0.7), (21.0, 1.1)],
        ("qdhf-base", 0): [(35.6, 0.6), (37.9, 1.1), (23.7, 0.9), (24.4, 1.1)],
        ("qdhf-paper", 0): [(42.0, 1.7), (51.3, 5.5), (22.5, 1.3), (27.2, 3.0)],
        ("qdhf", 0): None,
        ("map-elites", 0): [(42.7, 2.7), (52.7, 7.1), (42.7, 2.7), (52.6, 7.0)],
    },
}


def case(task, method, **overrides):
    """Equal cases get equal labels, so that the benchmarks share their runs."""
    overrides = {name: value for name, value in overrides.items() if value}
    label = " ".join([method.rpartition(":")[2], *(f"{name} {value}" for name, value in overrides.items())])
    return Case(task.rpartition(":")[2].lower(), label, TaskSpec(task), {"method": method, **overrides})


def arguments(description, seeds=20):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("runs/paper"))
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--workers", type=int, help="Spread the runs over this many Dask workers.")
    return parser.parse_args()


def study(cases, args, *, spread=True):
    """Returns one row of means and spreads per case."""
    with connect(args.workers) if args.workers and spread else nullcontext() as client:
        summaries = run_study(cases, args.seeds, args.out, client=client, console=Console(stderr=True))
    rows = [{} for _ in cases]
    for row, runs in zip(rows, summaries, strict=True):
        for score in SCORES:
            values = [flatten(run)[score] for run in runs]
            row[score], row[f"{score}_ci95"] = mean_and_interval(values)
            row[f"{score}_sd"] = np.std(values, ddof=1)
    return rows


def cell(row, score, published):
    ours = f"{row[score]:.1f} ± {row[score + '_sd']:.1f}"
    if published is None:
        return f"**{ours}**"
    mean, deviation = published
    return f"{ours} ({mean} ± {deviation}){' †' * (abs(row[score] - mean) > 2 * deviation)}"


if __name__ == "__main__":
    args = arguments(__doc__)
    for task, table in PUBLISHED.items():
        rows = study([case(task, method, noise=noise) for method, noise in table], args)
        print_markdown(
            [task, "All: QD score", "All: coverage", "Archive: QD score", "Archive: coverage"],
            [
                [f"`{method}`" + f", {noise:.0%} flipped" * bool(noise)]
                + [cell(row, *pair) for pair in zip(SCORES, published or [None] * 4, strict=True)]
                for row, ((method, noise), published) in zip(rows, table.items(), strict=True)
            ],
        )
