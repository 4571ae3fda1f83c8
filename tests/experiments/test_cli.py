import csv
import json
import re
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ribs.archives import GridArchive

import qd_envs
from ribs_qdhf.experiments.cli.options import task_options
from ribs_qdhf.experiments.folder.creation import new_folder
from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

UNJUDGED = "--iterations 12 --batch-size 20"
SHORT = f"{UNJUDGED} --judgments 40"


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

    fitted = [int(row["iteration"]) - 1 for row in table(folder / "metrics.csv") if row["fit"] == "1"]
    assert fitted == [fit["iteration"] for fit in scores["fits"]]
    assert len(fitted) == 8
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
    assert method in fields(Settings)[0].metadata["meaning"]


def test_never_overwrites(qdhf):
    for _ in range(2):
        qdhf(f"run arm --method map-elites {UNJUDGED}")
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
    qdhf(f"run user_tasks:Bowl -o measure=None --method aurora-inc-pca --out blind {UNJUDGED}")
    assert "all_solutions" not in summary("blind")


def test_a_tasks_annotations_may_name_what_is_not_imported(qdhf):
    qdhf(f"run user_tasks:priced -o name=1984 -o price=3 --out run {SHORT}")
    assert json.loads(Path("run/run.json").read_text())["task"]["options"] == {"name": "1984", "price": 3}


def test_the_floor_and_the_trade_off_are_options(qdhf, elites):
    qdhf(f"run user_tasks:Bowl {SHORT} --min-objective 97 --out floor")
    assert elites("floor")["objective"].min() > 97
    qdhf(f"run user_tasks:Bowl {SHORT} --dims 4x4 --quality 1 --out best")
    assert elites("best")["objective"].min() > 99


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
        ("maze -o layout=5", "layout must be"),
        ("maze --measures direction", "--measures would change nothing with the method qdhf"),
        ("maze --method me-me --measures direction", "--measures would change nothing"),
        (
            "arm --method aurora-inc-pca --noise 0.1 --judgments 5",
            "--judgments, --noise would change nothing",
        ),
        ("arm --method map-elites --answers run --judgments 0", "--answers would change nothing"),
        ("arm --method map-elites --dims 0x0", "--dims would change nothing"),
        ("arm --method best-of-n --sigma 1", "--sigma would change nothing"),
        ("arm --method ns --judge web --no-wait", "--judge, --no-wait would change nothing"),
        ("arm --judge web --judgments 0", "no judgments to ask"),
        ("arm --method qdhf-paper --min-objective 0", "--min-objective would change nothing"),
        ("arm --quality 2", "quality must be from 0 to 1"),
        ("arm --port 8000", "--port would change nothing"),
        ("arm --prompts file", "would change nothing"),
        ("arm --workers 2 --cluster there", "--workers would change nothing"),
        ("arm -o joints=3 -o joints=4", "given twice"),
        ("arm --batch-size 20000000", "batch_size must be at most 1,000,000"),
        ("arm --initial 10000000", "initial must be at most"),
        ("arm -o joints=100000 --initial 1000", "initial must be at most 833"),
        ("arm --judgments 100000000", "judgments must be at most"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_usable(qdhf, arguments, message):
    assert message in qdhf(f"run {arguments} --out run", exit_code=1)
    assert not any(Path().glob("run/[!.]*"))


def test_a_task_that_gives_nan_is_named(qdhf):
    printed = qdhf("run user_tasks:Broken --out run", exit_code=1)
    assert "objective must be finite" in printed
    assert "valid=" in printed
    qdhf(f"run user_tasks:Bowl --out run {SHORT}")


@pytest.mark.parametrize(
    "line", ["run arm --sigma 1 --sigma=2", "run arm --wait --no-wait", "crowd export a b --seed 1 --seed 2"]
)
def test_an_option_cannot_be_given_twice(qdhf, line):
    assert "given twice" in qdhf(line, exit_code=2)


@pytest.mark.parametrize("method", METHODS)
def test_an_option_is_accepted_only_if_it_changes_the_elites(method):
    task = qd_envs.make_task("maze", episode_length=40)
    if method == "dns":  # It keeps every solution until it has as many as the measure has cells.
        task.measure_dims = {**task.measure_dims, "endpoint": (20, 20)}
    base = {
        "method": method,
        "iterations": 8,
        "batch_size": 40,
        "initial": 500,
        "judgments": 40,
        "dims": (5, 5),
    }
    usual = Run(task, Settings(**base)).finish()
    for name, value in {
        "measures": "direction",
        "sigma": 0.7,
        "dims": (4, 4),
        "noise": 0.4,
        "judgments": 9,
    }.items():
        changed = Run(task, Settings(**base | {name: value})).finish().elites()["solution"]
        assert (name in usual.parts.used) != np.array_equal(changed, usual.elites()["solution"]), name


def test_every_setting_is_an_option_and_the_version_is_shown(qdhf):
    printed = re.sub(r"\x1b\[[\d;]*m", "", qdhf("run --help"))
    assert all(f"--{each.name.replace('_', '-')}" in printed for each in fields(Settings))
    assert qdhf("--version") == f"ribs-qdhf {version('ribs-qdhf')}\n"


def test_a_bug_of_ours_keeps_its_traceback_and_any_error_can_show_one(qdhf, monkeypatch):
    with pytest.raises(ValueError, match="sigma"):
        qdhf("run arm --sigma -1 --traceback")
    monkeypatch.setattr("ribs_qdhf.experiments.run.flatten", None)
    with pytest.raises(TypeError, match="not callable"):
        qdhf(f"run arm {SHORT}")


def test_task_options_are_read_as_people_type_them():
    pairs = ["quad=False", "episode-length = 50", "layout=snake", "hidden=[8, 8]"]
    assert task_options(pairs) == {"quad": False, "episode_length": 50, "layout": "snake", "hidden": [8, 8]}


@pytest.mark.parametrize("text", ["none", "None", "1984", "true", "1e3", "NaN", "[1]", "{}"])
def test_an_option_that_takes_text_gets_text(text):
    for task, names in [("lsi", "prompt generator scorer similarity"), ("user_tasks:Lifted", "name")]:
        pairs = [f"{name}={text}" for name in names.split()]
        assert task_options(pairs, task) == dict.fromkeys(names.split(), text)


@pytest.mark.parametrize("text", ["none", "None", "null", "1984", "true", "[1]"])
def test_an_option_whose_default_is_text_gets_text_unless_none_is_spelled_as_code(text):
    expected = None if text in ("None", "null") else text
    assert task_options([f"where={text}"], "user_tasks:Lifted") == {"where": expected}


def test_an_option_that_takes_text_still_gets_its_other_types():
    pairs = ["layout=7", "name=null", "lift=1e3"]
    assert task_options(pairs, "user_tasks:Lifted") == {
        "layout": 7,
        "name": None,
        "lift": 1000,
    }
    assert task_options(["layout=1.5"], "maze") == {"layout": "1.5"}
