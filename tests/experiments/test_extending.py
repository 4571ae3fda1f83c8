import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ribs_qdhf import AnswerStore, load_archive

START = "run arm --batch-size 20 --iterations 20 --judgments 40 --method qdhf-paper --out run"


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text())


def fits(folder="run"):
    return [(fit["iteration"], fit["judgments"]) for fit in summary(folder)["fits"]]


def contents():
    return {path.name: path.read_bytes() for path in Path("run").glob("[!.]*")}


@pytest.mark.parametrize(
    ("task", "method"), [("arm", "map-elites"), ("maze", "ns-nslc"), ("gauntlet", "me-me")]
)
def test_a_method_with_no_plan_ends_as_a_longer_run_does(qdhf, elites, task, method):
    command = f"run {task} --method {method} --batch-size 20"
    qdhf(f"{command} --iterations 5 --out run")
    qdhf(f"{command} --iterations 12 --out whole")
    qdhf("resume run --iterations 12")
    np.testing.assert_equal(elites("run"), elites("whole"))
    assert Path("run/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()


@pytest.mark.parametrize(
    ("totals", "later_fits"),
    [
        ("--iterations 30", []),
        ("--judgments 100", [(20, 100)]),
        ("--iterations 24 --judgments 100", [(20, 100)]),
        ("--iterations 100 --judgments 200", [(20, 100), (25, 150), (50, 200)]),
    ],
)
def test_new_answers_follow_the_plan_of_a_run_with_the_new_totals(qdhf, totals, later_fits):
    qdhf(START)
    earlier = load_archive("run").judgments
    qdhf(f"resume run {totals}")
    assert fits() == [(0, 10), (2, 20), (5, 30), (10, 40), *later_fits]
    judgments, settings = load_archive("run").judgments, summary()["settings"]
    np.testing.assert_equal(judgments.features[judgments.triplets[:40]], earlier.features[earlier.triplets])
    with AnswerStore("run/judgments.sqlite") as store, open("run/metrics.csv") as file:
        assert len(store) == len(judgments) == settings["judgments"]
        assert [int(row["iteration"]) for row in csv.DictReader(file)] == [
            *range(1, settings["iterations"] + 1)
        ]
    before = fits()
    qdhf("resume run")
    assert fits() == before


@pytest.mark.parametrize(("iterations", "judgments"), [(20, 100), (24, 100), (100, 41), (100, 400)])
def test_the_default_method_spends_a_new_budget_too(qdhf, iterations, judgments):
    qdhf("run arm --batch-size 20 --iterations 20 --judgments 40 --out run")
    before = fits()
    qdhf(f"resume run --iterations {iterations} --judgments {judgments}")
    assert (fits()[: len(before)], fits()[-1][1]) == (before, judgments)


def test_more_iterations_alone_bring_the_default_no_more_fits(qdhf):
    qdhf("run arm --batch-size 20 --iterations 20 --judgments 80 --out run")
    before = fits()
    qdhf("resume run --iterations 200")
    assert fits() == before


def test_a_run_with_no_answers_can_be_given_some(qdhf):
    assert "no answers to learn from" in qdhf("run arm --iterations 20 --judgments 0 --out run")
    assert "no answers" not in qdhf("resume run --judgments 200")
    assert summary()["advice"]["accuracy"] > 0.85


@pytest.mark.parametrize("every", ["0", "999"])
def test_an_extension_that_is_killed_resumes_exactly(qdhf, spawn, elites, every):
    qdhf("run user_tasks:Doomed --batch-size 20 --iterations 20 --judgments 40 --out run")
    shutil.copytree("run", "whole")
    qdhf("resume whole --iterations 50 --judgments 120")
    Path("fate").write_text("SIGKILL evaluate 4")
    assert spawn(f"resume run --iterations 50 --judgments 120 --checkpoint-every {every}").wait(120) == -9
    assert "not finished" in qdhf("gallery run", exit_code=1)
    qdhf("resume run")
    np.testing.assert_equal(elites("run"), elites("whole"))


@pytest.mark.parametrize(
    ("total", "expected"), [(12, [(5, 30), (6, 40)]), (40, [(5, 30), (10, 30), (20, 40)])]
)
def test_an_unfinished_run_takes_a_shorter_or_a_longer_total(qdhf, spawn, total, expected):
    Path("fate").write_text("SIGKILL evaluate 7")
    spawn(START.replace("arm", "user_tasks:Doomed") + " --checkpoint-every 0").wait(120)
    qdhf(f"resume run --iterations {total}")
    assert (summary()["evaluations"], fits()[2:]) == (20 * total, expected)


@pytest.mark.parametrize(
    ("method", "totals", "message"),
    [
        ("qdhf", "--iterations 4", "already used 5"),
        ("qdhf", "--judgments 10", "already used 1,000"),
        ("qdhf", "--iterations 5", "would change nothing"),
        ("qdhf", "--judgments 100000000", "at most"),
        ("qdhf", "--host 127.0.0.1", "would change nothing"),
        ("aurora-inc-pca", "--iterations 9 --judgments 2000", "--judgments would change nothing"),
    ],
)
def test_totals_that_cannot_apply_are_refused_and_nothing_changes(qdhf, method, totals, message):
    qdhf(f"run arm --method {method} --iterations 5 --out run")
    before = contents()
    assert message in qdhf(f"resume run {totals}", exit_code=1)
    assert contents() == before
