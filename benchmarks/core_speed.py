"""The plugin's speed and memory, against stock pyribs in the same run.

Run `python -m benchmarks.core_speed [processes] [whole_runs]` in the checkout, on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from ribs.archives import GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

import qd_envs
import ribs_qdhf
from benchmarks.markdown import print_markdown
from benchmarks.timing import quickest, run_sections

ARM = qd_envs.make_task("arm")
# A child's peak memory starts from its parent's, so the parent must be small.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def emitters(archive, batch_size=100):
    initial = ARM.initial_solutions(batch_size, 0)
    return [GaussianEmitter(archive, sigma=0.1, batch_size=batch_size, initial_solutions=initial, seed=0)]


def stock_run(iterations=1000, batch_size=100, side=50):
    archive = GridArchive(solution_dim=10, dims=(side, side), ranges=[(-10, 10)] * 2, seed=0)
    scheduler = Scheduler(archive, emitters(archive, batch_size))
    for _ in range(iterations):
        result = ARM.evaluate(scheduler.ask())
        scheduler.tell(result.objective, result.measures["endpoint"])


def qdhf_run(kind, iterations=1000, batch_size=100, side=50):
    options = {"solution_dim": 10, "feature_dim": 20, "extra_fields": {"endpoint": ((2,), float)}, "seed": 0}
    if kind == "spread":
        archive = ribs_qdhf.SpreadArchive(capacity=side**2, **options)
    else:
        archive = ribs_qdhf.LearnedMeasureArchive(dims=(side, side), **options)
    judge = ribs_qdhf.DistanceJudge("endpoint")
    scheduler = ribs_qdhf.QDHFScheduler(
        archive, emitters(archive, batch_size), judge=judge, budget=1000, iterations=iterations, seed=0
    )
    for _ in range(iterations):
        result = ARM.evaluate(scheduler.ask())
        scheduler.tell(result.objective, result.features, endpoint=result.measures["endpoint"])


def process(*arguments):
    """The seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    line = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    kilobytes = int(subprocess.check_output(line).split()[-1])
    return time.perf_counter() - start, kilobytes / 1024


def command(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return process("-m", "ribs_qdhf.experiments", *arguments, "--out", Path(folder, "run"))


def whole_runs():
    sizes = {
        "The paper's": {},
        "10× the iterations": {"iterations": 10_000},
        "10× the batch": {"batch_size": 1000},
        "10× the cells": {"side": 158},
    }
    rows = []
    for name, size in sizes.items():
        size = {**size, "repeats": 2 if size else 7}
        stock = quickest(stock_run, **size)
        ours = [quickest(qdhf_run, kind, **size) for kind in ("spread", "grid")]
        rows.append([name, f"{stock:.2f} s", *(f"{took:.2f} s ({took / stock:.1f}×)" for took in ours)])
    print_markdown(["Size", "Stock MAP-Elites", "`SpreadArchive`", "`LearnedMeasureArchive`"], rows)


def processes():
    stock = partial(process, "-m", "benchmarks.stock_arm")
    jobs = {
        "Stock MAP-Elites on the arm": stock,
        "The same, with its garbage collector tuned": partial(stock, "--tuned"),
        "`qdhf run arm`, with advice and pictures": partial(command, "run", "arm"),
        "`qdhf run arm --iterations 10000`": partial(command, "run", "arm", "--iterations", 10_000),
        "`qdhf run maze`": partial(command, "run", "maze"),
        "`qdhf --help`": partial(process, "-m", "ribs_qdhf.experiments", "--help"),
        "`import qd_envs, ribs_qdhf`": partial(process, "-c", "import qd_envs, ribs_qdhf"),
    }
    # In turns, so that a busy moment costs each alike.
    results = list(map(min, *([job() for job in jobs.values()] for _ in range(3)), strict=True))
    print_markdown(
        ["New process", "Time", "Over stock", "Over tuned", "Peak memory"],
        [
            [name, f"{took:.2f} s", *(f"{took / peer:.2f}×" for peer, _ in results[:2]), f"{memory:.0f} MB"]
            for name, (took, memory) in zip(jobs, results, strict=True)
        ],
    )


if __name__ == "__main__":
    run_sections(__doc__, processes, whole_runs)
