import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import qd_envs
from ribs_qdhf import load_archive
from ribs_qdhf.experiments import folder as files
from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

DOOMED = "run user_tasks:Doomed --iterations 40 --batch-size 20 --judgments 120 --noise 0.1"
FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"
TASKS = {"maze": {"episode_length": 40}, "gauntlet": {}}


def wait_for(path):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("name", "method"),
    [*(("maze", method) for method in METHODS), ("gauntlet", "frontier"), ("gauntlet", "ns-nslc")],
)
def test_a_checkpoint_holds_all_the_state(name, method, tmp_path):
    task = qd_envs.make_task(name, **TASKS[name])
    small = {"iterations": 14, "batch_size": 50, "initial": 300, "judgments": 24, "dims": (6, 6)}
    settings = Settings.for_task(task, method=method, **small)
    whole = Run(task, settings)
    for _ in range(6):
        whole.step()
    files.write_checkpoint(tmp_path, whole)
    resumed = Run(qd_envs.make_task(name, **TASKS[name]), settings)
    files.read_checkpoint(tmp_path, resumed)
    assert resumed.iteration == 6
    np.testing.assert_equal(resumed.finish().elites(), whole.finish().elites())
    assert resumed.metrics == whole.metrics


@pytest.mark.parametrize(
    ("fate", "every", "exit_code"),
    [
        ("SIGKILL judge 9", "--checkpoint-every 0", -9),
        ("SIGKILL evaluate 15", "--checkpoint-every 999", -9),
        ("SIGTERM evaluate 15", "", 130),
        ("SIGINT judge 9", "", 130),
    ],
)
def test_resumes_exactly_and_asks_nothing_twice(qdhf, spawn, elites, fate, every, exit_code):
    qdhf(f"{DOOMED} --out whole")
    questions = Path("questions").read_text()
    Path("questions").unlink()
    Path("fate").write_text(fate)
    process = spawn(f"{DOOMED} --out cut {every}")
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == exit_code, printed
    assert load_archive("cut").archive.empty == ("999" in every)
    qdhf("resume cut")
    np.testing.assert_equal(elites("cut"), elites("whole"))
    assert Path("questions").read_text() == questions


def test_a_second_process_is_refused_and_a_stuck_one_can_be_stopped(qdhf, spawn):
    Path("fate").write_text("hang evaluate 3")
    process = spawn(f"{DOOMED} --out run --checkpoint-every 0")
    wait_for("fate-met")
    assert "Another process" in qdhf("resume run", exit_code=1)
    process.send_signal(signal.SIGTERM)
    assert "qdhf resume run" in process.communicate(timeout=60)[0]
    qdhf("resume run")


@pytest.fixture
def stored():
    return Path(shutil.copytree(FIXTURE, "stored"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_folder_of_format_1_opens_and_resumes(stored, qdhf):
    archive, judgments = load_archive(stored)
    assert (len(archive), len(judgments)) == (36, 30)
    np.testing.assert_allclose(archive.encode(archive.data("features")), archive.data("measures"), atol=1e-9)
    qdhf("resume stored")
    summary = json.loads((stored / "summary.json").read_text())
    assert (summary["evaluations"], summary["judgments"]) == (400, 40)


@pytest.mark.parametrize("name", ["run.json", "checkpoint.npz", "judgments.sqlite"])
@pytest.mark.parametrize("share", [0, 0.5, 0.98])
def test_a_truncated_file_is_named_and_nothing_changes(stored, qdhf, name, share):
    os.truncate(stored / name, int(share * (stored / name).stat().st_size))
    before = contents(stored)
    assert name in qdhf("resume stored", exit_code=1)
    assert contents(stored) == before


def test_a_newer_format_is_refused(stored, qdhf):
    (stored / "run.json").write_text(json.dumps({"format_version": 2}))
    assert "format version 2" in qdhf("resume stored", exit_code=1)


def test_a_full_disk_leaves_the_last_checkpoint(stored, qdhf, monkeypatch):
    def fill_up(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = (stored / "checkpoint.npz").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_up)
        assert "No space left" in qdhf("resume stored", exit_code=1)
    assert (stored / "checkpoint.npz").read_bytes() == before
    assert not list(stored.glob("*.partial"))
    qdhf("resume stored")
