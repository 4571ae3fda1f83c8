from dataclasses import replace

import numpy as np
import pytest

import qd_envs
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec

SMALL = {"iterations": 11, "batch_size": 20, "initial": 50, "dims": (4, 5)}


def recorded_run(task, method, **changes):
    batches = []

    def evaluate(solutions):
        batches.append(solutions.copy())
        return task.evaluate(solutions)

    run = Run(task, Settings.for_task(task, method=method, **SMALL | changes), evaluate=evaluate).finish()
    return run, np.concatenate(batches)


@pytest.mark.parametrize("name", ["arm", "maze", "gauntlet"])
@pytest.mark.parametrize("method", ["best-of-n", "best-of-n-plus"])
def test_the_best_of_the_whole_budget_are_kept(name, method):
    task = qd_envs.make_task(name)
    run, solutions = recorded_run(task, method, iterations=3)
    assert len(np.unique(solutions, axis=0)) == run.evaluations == 90
    expected = np.sort(task.evaluate(solutions).objective)[-20:]
    np.testing.assert_allclose(np.sort(run.elites()["objective"]), expected)


def test_best_of_n_starts_where_other_methods_do():
    task = qd_envs.make_task("arm")
    np.testing.assert_array_equal(
        recorded_run(task, "best-of-n")[1][:50], recorded_run(task, "map-elites")[1][:50]
    )


def test_plus_takes_the_furthest_of_100_from_the_one_before():
    task = qd_envs.make_task("arm")
    solutions = recorded_run(task, "best-of-n-plus")[1]
    steps = np.linalg.norm(np.diff(solutions, axis=0), axis=1)
    random = np.linalg.norm(solutions[:-1, None] - task.initial_solutions(2000, 5), axis=2)
    # The largest of 100 draws exceeds, on average, 100 in 101 others.
    beaten = (random < steps[:, None]).mean(axis=1)
    assert beaten.mean() == pytest.approx(100 / 101, abs=0.003)
    assert beaten.min() > 0.9


def test_invalid_solutions_leave_no_copies():
    task = qd_envs.make_task("arm")

    def evaluate(solutions):
        return replace(task.evaluate(solutions), valid=solutions[:, 0] > 2.8)

    settings = Settings.for_task(task, method="best-of-n", **SMALL | {"initial": 100})
    kept = Run(task, settings, evaluate=evaluate).finish().elites()["solution"]
    assert len(np.unique(kept, axis=0)) == len(kept) > 5
    assert (kept[:, 0] > 2.8).all()


@pytest.mark.parametrize("method", ["best-of-n", "best-of-n-plus"])
def test_a_resumed_baseline_ends_as_an_unbroken_one(tmp_path, method):
    task = qd_envs.make_task("arm")
    expected = recorded_run(task, method)[0].elites()["solution"]
    calls, real = iter(range(100)), task.evaluate

    def evaluate(solutions):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return real(solutions)

    task.evaluate = evaluate
    arguments = TaskSpec("arm"), tmp_path, SMALL | {"method": method}
    options = Options(reports=False, checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        run_in_folder(*arguments, task=task, options=options)
    np.testing.assert_array_equal(run_in_folder(*arguments, options=options).elites()["solution"], expected)
