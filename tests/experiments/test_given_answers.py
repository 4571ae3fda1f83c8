import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ribs_qdhf import AnswerStore, load_archive
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.tasks import TaskSpec

SHORT = "--iterations 12 --batch-size 20"


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def stored(folder):
    with AnswerStore(Path(folder, "judgments.sqlite")) as store:
        return list(store.history().values())


def test_answers_can_be_reused(qdhf):
    qdhf("run arm --iterations 50 --judgments 200 --out first")
    qdhf("run arm --iterations 50 --judgments 0 --answers first --seed 1 --out second")
    assert summary("second")["judgments"] == 0
    assert summary("second")["advice"]["accuracy"] > 0.85


@pytest.mark.parametrize("method", ["qdhf", "qdhf-paper"])
def test_a_run_holds_the_answers_that_it_started_from_and_names_their_source(qdhf, method):
    command = f"run arm --method {method} {SHORT} --judgments 20"
    qdhf(f"{command} --out a")
    assert "Used 20 of the 20 given answers" in qdhf(f"{command} --answers a --out b")
    qdhf(f"{command} --answers b --out c")
    assert stored("c")[:20] == stored("a")
    assert len({answer.triplet for answer in stored("c")}) == len(load_archive("c").judgments) == 60
    assert summary("c")["given_answers"] == {"source": "b", "used": 40}
    assert json.loads(Path("c/run.json").read_text())["given_answers"]["source"] == "b"


def test_a_run_with_no_checkpoint_resumes_with_the_given_answers(qdhf, elites):
    qdhf(f"run arm {SHORT} --judgments 40 --out a")
    qdhf(f"run arm {SHORT} --judgments 20 --answers a --out b")
    expected = elites("b")
    shutil.rmtree("a")
    for name in ("checkpoint.npz", "summary.json"):
        Path("b", name).unlink()
    qdhf("resume b")
    np.testing.assert_equal(elites("b"), expected)
    assert len(stored("b")) == 60


def test_simulated_answers_join_peoples_only_when_asked_for(qdhf):
    qdhf(f"run user_tasks:Bowl {SHORT} --judgments 40 --out a")
    with closing(sqlite3.connect("a/judgments.sqlite")) as db, db:
        db.execute("UPDATE answers SET participant = 'scripted', choice = iif(id > 30, -1, choice)")
    printed = qdhf(f"run user_tasks:Bowl {SHORT} --answers a --out b")
    assert "no simulated ones are added" in printed
    assert "Used 30 of the 40" in printed
    assert stored("b") == stored("a")
    qdhf(f"run user_tasks:Bowl {SHORT} --answers a --judgments 8 --out c")
    assert summary("c")["judgments"] == 8
    qdhf(f"run user_tasks:Bowl -o measure=None {SHORT} --answers a --out no-judge")
    assert summary("no-judge")["given_answers"]["used"] == 30


def test_answers_about_other_features_leave_the_folder_usable(qdhf):
    qdhf(f"run arm {SHORT} --judgments 20 --out a")
    assert "features" in qdhf(f"run user_tasks:Bowl {SHORT} --answers a --out b", exit_code=1)
    assert not any(Path("b").glob("[!.]*"))


def test_judgments_from_python_reach_the_store_too(qdhf):
    qdhf(f"run arm {SHORT} --judgments 20 --out a")
    options = Options(reports=False, judgments=load_archive("a").judgments)
    run_in_folder(TaskSpec("arm"), Path("b"), {"iterations": 3, "judgments": 5}, options=options)
    assert (stored("b")[:20], len(stored("b"))) == (stored("a"), 25)
