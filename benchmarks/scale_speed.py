"""What checkpoints, saving and pictures cost, and what a second Dask worker gains.

Run `python -m benchmarks.scale_speed` in the checkout, on an idle machine with two cores or more.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.markdown import print_markdown
from benchmarks.timing import quickest, timed
from qd_envs.arm import ArmTask
from ribs_qdhf import load_archive
from ribs_qdhf.experiments.cluster import connect
from ribs_qdhf.experiments.folder.checkpoint import Checkpoint
from ribs_qdhf.experiments.reports.run_pictures import save_pictures
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.tasks import TaskSpec

RUNS = {
    "arm": ("arm", {}),
    "arm, 10× the iterations": ("arm", {"iterations": 10_000}),
    "arm, 10× the elites": ("arm", {"dims": (158, 158)}),
    "arm, `qdhf-paper`, 10× the cells": ("arm", {"method": "qdhf-paper", "dims": (158, 158)}),
    "maze": ("maze", {}),
    "maze, 10× the iterations": ("maze", {"iterations": 10_000}),
    "gauntlet, `me-me`": ("gauntlet", {"method": "me-me"}),
}


class CostlyArm(ArmTask):
    """Keeps a core busy for 10 ms per solution."""

    def evaluate(self, solutions):
        until = time.process_time() + 0.01 * len(solutions)
        while time.process_time() < until:
            pass
        return super().evaluate(solutions)


def storage(name, task, overrides, folder):
    spent, write = [], Checkpoint.save

    def timed_write(*arguments):
        spent.append(timed(write, *arguments))

    start = time.perf_counter()
    with mock.patch.object(Checkpoint, "save", timed_write):
        run = run_in_folder(TaskSpec(task), folder, overrides, options=Options(reports=False))
    whole = time.perf_counter() - start
    return [
        name,
        f"{whole:.1f} s",
        f"{len(spent)}, {sum(spent) / whole:.1%}",
        f"{quickest(load_archive, folder, repeats=2):.2f} s",
        f"{quickest(save_pictures, folder, run, repeats=1):.1f} s",
    ]


def with_workers(count, folder):
    spec = TaskSpec("benchmarks.scale_speed:CostlyArm")
    with connect(count) as client:
        options = Options(reports=False, client=client)
        run_in_folder(spec, folder / "warm-up", {"iterations": 1}, options=options)
        return quickest(run_in_folder, spec, folder / "timed", {"iterations": 20}, options=options, repeats=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_in_folder(TaskSpec("arm"), Path(scratch, "warm-up"), {"iterations": 10})
        rows = [storage(name, *run, Path(scratch, str(n))) for n, (name, run) in enumerate(RUNS.items())]
        print_markdown(["Run", "Time", "Checkpoints, and their share", "`load_archive`", "Pictures"], rows)
        one, two = (with_workers(count, Path(scratch, f"workers-{count}")) for count in (1, 2))
        print(f"One worker: {one:.1f} s. Two: {two:.1f} s, {one / two:.2f} times as fast.")
