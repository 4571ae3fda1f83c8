import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import user_code

import qd_envs
from ribs_qdhf import load_archive
from ribs_qdhf.experiments import interrupts
from ribs_qdhf.experiments.folder.checkpoint import Checkpoint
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
    Checkpoint(tmp_path, whole).save()
    resumed = Run(qd_envs.make_task(name, **TASKS[name]), settings)
    Checkpoint(tmp_path, resumed).load()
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


@pytest.mark.parametrize("method", user_code.METHODS)
def test_a_users_model_or_emitter_resumes_exactly(method, tmp_path):
    task = qd_envs.make_task("arm", joints=3)
    settings = Settings(
        f"user_code:{method}", iterations=12, batch_size=8, initial=8, judgments=20, dims=(4, 4)
    )
    run = Run(task, settings)
    while not run.finished:
        run.step()
        Checkpoint(tmp_path, run).save()
        Checkpoint(tmp_path, run := run.afresh()).load()
    np.testing.assert_equal(run.elites(), Run(task, settings).finish().elites())


def test_what_could_not_be_resumed_is_refused_when_first_saved(qdhf):
    import user_tasks

    printed = qdhf("run arm --method user_tasks:opaque --iterations 3 --out run", exit_code=1)
    assert "Cannot save the count at run/scheduler/emitters/0/steps" in printed
    assert not any(Path("run").glob("[!.]*"))
    printed = qdhf("run arm --method user_tasks:late_stranger --iterations 3 --out run", exit_code=1)
    assert "Cannot save the Namespace" in printed
    assert load_archive("run", model=user_tasks.LateStranger()).archive.empty


def test_an_emitter_may_declare_its_state(qdhf, elites):
    command = "run arm --method user_tasks:declared --batch-size 5"
    qdhf(f"{command} --iterations 9 --out whole")
    qdhf(f"{command} --iterations 4 --out parts")
    qdhf("resume parts --iterations 9")
    np.testing.assert_equal(elites("parts"), elites("whole"))


def test_an_interrupt_does_not_use_os_kill_which_is_fatal_on_windows(monkeypatch):
    monkeypatch.delattr(signal, "pthread_kill")
    monkeypatch.delattr(os, "kill")
    monkeypatch.setattr(interrupts, "_GRACE_SECONDS", 0.01)

    def ignore_a_request():
        with interrupts.stop_requests():
            signal.raise_signal(signal.SIGINT)
            wait_for("nothing")

    with pytest.raises(KeyboardInterrupt):
        ignore_a_request()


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


@pytest.mark.parametrize(
    ("name", "method", "count", "total"),
    [
        ("arm", "qdhf-paper", 5, -694.7372849264486),
        ("arm", "aurora-inc-pca", 6, -586.4209211160689),
        ("arm", "aurora-inc-ae", 7, -1261.8150204831857),
        ("arm", "mepgd", 19, -4913.9020486643785),
        ("arm", "best-of-n-plus", 16, -358.2312810878056),
        ("maze", "menov-menov", 20, 1627.4680166000812),
        ("maze", "ns-nslc", 24, 2041.3802626193499),
        ("gauntlet", "frontier", 18, 320.3111499946992),
    ],
)
def test_checkpoints_of_format_1_open_and_go_on(name, method, count, total, tmp_path):
    """The figures are those of the release that wrote the files."""
    shutil.copy(FIXTURE.with_name("format-1-checkpoints") / f"{name}_{method}.npz", "checkpoint.npz")
    task = qd_envs.make_task(name, **{"arm": {"joints": 3}, "maze": {"episode_length": 5}}.get(name, {}))
    run = Run(task, Settings(method, iterations=8, batch_size=8, initial=8, judgments=20, dims=(4, 4)))
    Checkpoint(tmp_path, run).load()
    objective = run.elites()["objective"]
    assert (run.iteration, len(objective), objective.sum()) == (3, count, pytest.approx(total))
    assert run.finish().evaluations == 64


def test_a_run_keeps_its_own_walls(qdhf, elites, monkeypatch):
    walls = Path("walls.csv")
    command = "study maze -o layout=walls.csv --method fitness --iterations 2 --seeds"
    walls.write_text("0.2,0.5,0.8,0.5")
    qdhf(f"{command} 1 --out study")
    qdhf("run maze -o layout=walls.csv --method fitness --iterations 2 --out run")
    qdhf("run maze -o layout=walls.csv --method fitness --iterations 5 --out whole")
    walls.write_text("0.2,0.3,0.8,0.3")
    assert "another layout" in qdhf(f"{command} 2 --out study", exit_code=1)
    assert "another layout" in qdhf(f"{command} 1 --out study".replace("fitness", "ns"), exit_code=1)
    Path("elsewhere").mkdir()
    Path("run").rename("elsewhere/moved")
    monkeypatch.chdir("elsewhere")
    qdhf("crowd export moved sheet --count 2")
    qdhf("resume moved --iterations 5")
    np.testing.assert_equal(elites("moved"), elites("../whole"))


@pytest.mark.parametrize(("name", "value", "text"), [("quad", "true", '"no"'), ("hidden_sizes", "[]", '""')])
def test_an_option_that_was_stored_as_text_keeps_its_meaning(qdhf, elites, name, value, text):
    qdhf(f"run maze -o {name}={value} --method fitness --iterations 2 --out run")
    expected = elites("run")
    stored = Path("run/run.json").read_text().replace('"format_version": 2', '"format_version": 1')
    assert f'"{name}": {value}' in stored
    Path("run/run.json").write_text(stored.replace(f'"{name}": {value}', f'"{name}": {text}'))
    for file in ("summary.json", "checkpoint.npz"):
        Path("run", file).unlink()
    qdhf("resume run")
    np.testing.assert_equal(elites("run"), expected)


def test_a_finished_run_of_a_study_is_left_as_it_is(qdhf):
    qdhf("study arm --iterations 2 --judgments 20 --seeds 1 --out study")
    folder = Path("study/arm/qdhf/seed-0")
    before = contents(folder)
    assert "is finished" in qdhf(f"resume {folder}")
    assert contents(folder) == before
    with pytest.raises(FileNotFoundError, match="study keeps none"):
        load_archive(folder)


@pytest.mark.parametrize("name", ["run.json", "checkpoint.npz", "judgments.sqlite"])
@pytest.mark.parametrize("share", [0, 0.5, 0.98])
def test_a_truncated_file_is_named_and_nothing_changes(stored, qdhf, name, share):
    os.truncate(stored / name, int(share * (stored / name).stat().st_size))
    before = contents(stored)
    assert name in qdhf("resume stored", exit_code=1)
    assert contents(stored) == before


def test_a_newer_format_is_refused(stored, qdhf):
    (stored / "run.json").write_text(json.dumps({"format_version": 3}))
    assert "format version 3" in qdhf("resume stored", exit_code=1)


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
