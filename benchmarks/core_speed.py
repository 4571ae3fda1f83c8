"""The plugin's speed and memory, against stock pyribs in the same run.

Run `python -m benchmarks.core_speed` in the checkout, on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ribs.archives import GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

import qd_envs
import ribs_qdhf
from benchmarks.markdown import print_markdown
from benchmarks.timing import quickest

ARM = qd_envs.make_task("arm")
# So that stock pyribs is not charged for a torch that happens to be installed.
IMPORT_PYRIBS = "from ribs_qdhf.experiments.cli.startup import load_pyribs_lightly; load_pyribs_lightly()"
STOCK_PROCESS = f"{IMPORT_PYRIBS}; from benchmarks.core_speed import stock_run; stock_run()"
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
    jobs = {
        "`import ribs`, as the command does it": lambda: process("-c", IMPORT_PYRIBS),
        "`import qd_envs, ribs_qdhf`": lambda: process("-c", "import qd_envs, ribs_qdhf"),
        "`qdhf --help`": lambda: process("-m", "ribs_qdhf.experiments", "--help"),
        "Stock MAP-Elites on the arm, no output": lambda: process("-c", STOCK_PROCESS),
        "`qdhf run arm`": lambda: command("run", "arm"),
        "`qdhf run arm --iterations 10000`": lambda: command("run", "arm", "--iterations", 10_000),
        "`qdhf run maze`": lambda: command("run", "maze"),
    }
    results = {name: min(job(), job()) for name, job in jobs.items()}
    print_markdown(
        ["New process", "Time", "Peak memory"],
        [[name, f"{took:.2f} s", f"{memory:.0f} MB"] for name, (took, memory) in results.items()],
    )


if __name__ == "__main__":
    processes()
    whole_runs()
