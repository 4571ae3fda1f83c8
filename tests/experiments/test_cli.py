import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ribs.archives import GridArchive
from scipy import stats

import qd_envs
from ribs_qdhf.experiments.arguments import METHODS_HELP, task_options
from ribs_qdhf.experiments.claims import new_folder
from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

SHORT = "--iterations 12 --batch-size 20 --judgments 40"


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def test_the_papers_experiment_from_one_command(qdhf, elites):
    printed = qdhf("run arm")
    folder = Path("runs/arm-qdhf-seed0")
    scores, kept = summary(folder), elites(folder)
    assert (scores["evaluations"], scores["judgments"], len(kept["solution"])) == (100_000, 1000, 2500)
    assert scores["all_solutions"]["qd_score"] > 74
    assert scores["archive_solutions"]["qd_score"] > 63
    assert f"{scores['archive_solutions']['qd_score']:.2f}" in printed

    again = qd_envs.make_task("arm").evaluate(kept["solution"])
    np.testing.assert_allclose(kept["features"], again.features)
    stock = GridArchive(solution_dim=10, dims=(50, 50), ranges=[(-10, 10)] * 2)
    stock.add(kept["solution"], again.objective, again.measures["endpoint"])
    expected = {"qd_score": float(stock.stats.norm_qd_score), "coverage": 100 * stock.stats.coverage}
    assert scores["archive_solutions"] == pytest.approx(expected)

    assert [row["iteration"] for row in table(folder / "metrics.csv") if row["fit"] == "1"] == [
        "1",
        "101",
        "251",
        "501",
    ]
    assert all(np.asarray(Image.open(folder / name)).std() > 10 for name in ("archive.png", "scores.png"))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_on_the_maze(method):
    task = qd_envs.make_task("maze", episode_length=40)
    settings = Settings.for_task(task, method=method, iterations=4, batch_size=20, initial=30, judgments=20)
    run = Run(task, settings).finish()
    kept, scores = run.elites(), run.scores()
    np.testing.assert_allclose(kept["objective"], task.evaluate(kept["solution"]).objective, rtol=1e-6)
    assert scores["evaluations"] == 90
    assert scores["all_solutions"]["coverage"] >= scores["archive_solutions"]["coverage"] > 0
    assert method in METHODS_HELP


def test_never_overwrites(qdhf):
    for _ in range(2):
        qdhf(f"run arm --method map-elites {SHORT}")
    first, second = sorted(Path("runs").iterdir())
    assert summary(first)["all_solutions"] == summary(second)["all_solutions"]
    before = (first / "summary.json").read_bytes()
    assert "never overwritten" in qdhf(f"run arm --seed 1 --out {first}", exit_code=1)
    assert (first / "summary.json").read_bytes() == before


def test_runs_that_start_together_get_their_own_folders_and_failures_leave_none(qdhf):
    with new_folder("arm") as first, new_folder("arm") as second:
        assert first != second
    qdhf("run arm --sigma -1", exit_code=1)
    assert list(Path("runs").iterdir()) == []


def test_a_users_task(qdhf):
    qdhf(f"run user_tasks:Bowl --noise 0.1 --dims 4x4x4 --out judged {SHORT}")
    assert (summary("judged")["judgments"], summary("judged")["elites"]) == (40, 64)
    qdhf(f"run user_tasks:Bowl -o measure=None --method aurora-inc-pca --out blind {SHORT}")
    assert "all_solutions" not in summary("blind")


def test_answers_can_be_reused(qdhf):
    qdhf("run arm --iterations 50 --judgments 200 --out first")
    qdhf("run arm --iterations 50 --judgments 0 --answers first --seed 1 --out second")
    assert summary("second")["judgments"] == 0
    assert summary("second")["advice"]["accuracy"] > 0.85


def test_invalid_solutions_never_become_elites(qdhf, elites):
    qdhf("run user_tasks:Censored --iterations 60 --initial 20 --batch-size 1 --sigma 1 --out run")
    kept = elites("run")
    assert (kept["solution"][:, 0] > 0.5).all()
    np.testing.assert_array_equal(kept["solution"], kept["features"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("leg", "Unknown task 'leg'"),
        ("nowhere:Task", "Could not load the task"),
        ("builtins:dict", "lacks solution_dim"),
        ("arm --method best", "Unknown method 'best'"),
        ("arm --method map-elites --measures tip", "no measure 'tip'"),
        ("arm --iterations 0", "iterations must be"),
        ("arm --noise 20", "noise must be from 0 to 1"),
        ("arm --sigma nan", "sigma must be finite"),
        ("arm --judge me", "judge must be"),
        ("arm --dims 100000x100000", "at most 10,000,000"),
        ("arm -o legs=2", "legs"),
        ("user_tasks:Bowl -o measure=None", "needs a judge"),
        ("user_tasks:Bowl -o axes=40", "cells in the grid over the task's measure"),
        ("lsi", "--prompt"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_usable(qdhf, arguments, message):
    assert message in qdhf(f"run {arguments} --out run", exit_code=1)
    assert not any(Path().glob("run/[!.]*"))


def test_a_task_that_gives_nan_is_named(qdhf):
    assert "objective must be finite" in qdhf("run user_tasks:Broken --out run", exit_code=1)
    qdhf(f"run user_tasks:Bowl --out run {SHORT}")


def test_task_options_are_read_as_people_type_them():
    pairs = ["quad=False", "episode-length = 50", "layout=snake", "hidden=[8, 8]"]
    assert task_options(pairs) == {"quad": False, "episode_length": 50, "layout": "snake", "hidden": [8, 8]}


def test_a_study_skips_finished_runs_and_gives_intervals(qdhf):
    command = f"study arm user_tasks:Bowl --method qdhf,map-elites --out study {SHORT}"
    qdhf(f"{command} --seeds 2")
    written = {path: path.stat().st_mtime_ns for path in Path("study").rglob("summary.json")}
    qdhf(f"{command} --seeds 3")
    assert len(written) == 8
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())

    row = table("study/table.csv")[0]
    scores = [summary(f"study/arm/qdhf/seed-{seed}")["all_solutions"]["coverage"] for seed in range(3)]
    mean, half = float(row["all_solutions_coverage"]), float(row["all_solutions_coverage_ci95"])
    assert (mean - half, mean + half) == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())
    assert len(list(Path("study").glob("*.png"))) == 2
    assert "sigma 0.1, not 0.3" in qdhf(f"{command} --sigma 0.3", exit_code=1)
