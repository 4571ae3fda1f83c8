import json
from pathlib import Path

import numpy as np
import pytest

from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec


@pytest.mark.parametrize("method", [*METHODS, "user_code:cma_mae", "user_code:wandering"])
@pytest.mark.parametrize("options", [{"floor": 0}, {"floor": 1.5, "outage": 2}])
def test_failed_rows_reach_no_archive_and_leave_no_copies(method, options):
    task, batches = TaskSpec("user_tasks:Flaky", options).build(), []

    def evaluate(solutions):
        batches.append((solutions.copy(), result := task.evaluate(solutions)))
        return result

    settings = Settings(method, iterations=30, batch_size=8, initial=8, judgments=20, sigma=1.0, dims=(5, 5))
    run = Run(task, settings, evaluate=evaluate).finish()
    valid = np.concatenate([solutions[result.valid] for solutions, result in batches])
    kept = run.elites()
    assert run.evaluations == 240 > len(valid)
    assert {*map(tuple, kept["solution"])} <= {*map(tuple, valid)}
    np.testing.assert_array_equal(kept["solution"], kept["features"])
    if method not in (
        "me-me",
        "menov-menov",
        "frontier",
        "qdhf-frontier",
    ):  # Two members may hold one solution.
        assert len(np.unique(kept["solution"], axis=0)) == len(kept["solution"])
    if method == "fitness":
        assert len(kept["solution"]) == len(valid)


def test_a_run_outlasts_a_start_in_which_everything_fails(qdhf):
    qdhf("run user_tasks:Flaky -o outage=5 --iterations 20 --batch-size 20 --judgments 40 --out run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["evaluations"], summary["judgments"], summary["fits"][0]["iteration"]) == (400, 40, 5)


def test_a_run_in_which_nothing_works_says_so(qdhf):
    printed = qdhf("run user_tasks:Flaky -o floor=99 --iterations 3 --out run", exit_code=1)
    assert "none of its 300 solutions was valid" in printed
