"""Files that version 0.2.0 wrote."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ribs
from format_1_files import ARCHIVES, RUNS, ZIP, check_whole, unpack

import qd_envs
import ribs_qdhf
from ribs_qdhf import AnswerStore, StorageError, save_archive
from ribs_qdhf.experiments.session import Options, resume_folder

QUIET = Options(reports=False)


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_opens_whole_and_again_once_saved_anew(name, tmp_path):
    path, expected = unpack(name, tmp_path)
    old = check_whole(path, name, expected)
    save_archive(tmp_path / "new.npz", *old)
    new = check_whole(tmp_path / "new.npz", name, expected)
    if "next/status" not in expected:
        return
    arm = qd_envs.make_task("arm", joints=3)
    result = arm.evaluate(solutions := arm.initial_solutions(15, 3))
    measures = result.measures["endpoint"]
    if "categorical" in name:
        measures = np.array([["right" if x > 0 else "left", int(y > 0)] for x, y in measures], object)
    for archive, _ in (old, new):
        for key, values in archive.add(solutions, result.objective, measures).items():
            np.testing.assert_allclose(values, expected[f"next/{key}"], rtol=1e-5)
        if "drawn" in expected:
            np.testing.assert_array_equal(archive.sample_elites(6)["solution"], expected["drawn"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_finishes_and_extends(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, expected = unpack(name, tmp_path)
    _, judgments = check_whole(folder, name, expected)
    scores, metrics = json.loads(str(expected["scores"]))
    run = resume_folder(folder, trust=True, options=QUIET)
    assert (run.evaluations, run.metrics[: len(metrics)]) == (64, metrics)
    with AnswerStore(folder / "judgments.sqlite") as store:
        assert 0.9 * run.judgments_used <= len(store) <= run.judgments_used
    if judgments:
        np.testing.assert_array_equal(
            run.search.scheduler.judgments.answers[: len(judgments)], judgments.answers
        )
        assert run.judgments_used == 20
    if "finished" in name:
        assert run.scores() == scores
        check_whole(folder, name, expected)
    Path("walls.csv").unlink()
    assert resume_folder(folder, iterations=10, trust=True, options=QUIET).evaluations == 80


@pytest.mark.parametrize(
    ("method", "read"),
    [
        ("cooling", lambda emitter: (emitter.batches, emitter.sigma)),
        ("counting", lambda emitter: emitter.batches),
        ("wandering", lambda emitter: emitter.centre),
        ("cma_mae", lambda emitter: emitter.itrs),
    ],
)
def test_a_users_emitter_goes_on_to_the_state_that_it_reached_in_the_old_version(method, read, tmp_path):
    folders = [unpack(f"runs/{state}-{method}", tmp_path)[0] for state in ("interrupted", "finished")]
    runs = [resume_folder(folder, trust=True, options=QUIET) for folder in folders]
    resumed, old, new = (read(run.search.scheduler.emitters[0]) for run in (*runs, runs[0].afresh()))
    np.testing.assert_equal(resumed, old)
    assert np.any(old != new)


def test_the_walls_must_be_the_same_and_may_be_put_in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, _ = unpack("runs/interrupted-walls", tmp_path)
    walls = Path("walls.csv").read_text()
    Path("walls.csv").write_text("0.2,0.3,0.8,0.3")
    with pytest.raises(StorageError, match="other walls"):
        resume_folder(folder)
    (folder / "walls.csv").write_text(walls)
    assert resume_folder(folder, options=QUIET).task.layout.walls.tolist() == [[0.2, 0.5, 0.8, 0.5]]


RENAMED = """
from pathlib import Path
import ribs_qdhf
from format_1_files import ARCHIVES, RUNS, check_whole, unpack
from ribs_qdhf.experiments.session import Options, resume_folder
assert "_draws_renamed" in vars(ribs_qdhf.SpreadArchive(solution_dim=1, feature_dim=1))
for name in ARCHIVES + RUNS:
    path, expected = unpack(name, "old")
    check_whole(path, name, expected)
    if name in ARCHIVES:
        check_whole(f"new/{name}.npz", name, expected)
for name in ("runs/interrupted-noise", "runs/interrupted-frontier"):
    for folder in ("old", "new"):
        assert resume_folder(Path(folder, name), iterations=9, options=Options(reports=False)).finished
"""


def test_both_formats_open_when_every_private_attribute_is_renamed(tmp_path):
    for name in ARCHIVES:
        path, expected = unpack(name, tmp_path / "new")
        save_archive(path, *check_whole(path, name, expected))
    for name in ("runs/interrupted-noise", "runs/interrupted-frontier"):
        resume_folder(unpack(name, tmp_path / "new")[0], options=QUIET)

    def private(package):
        source = "".join(path.read_text(encoding="utf-8") for path in package.rglob("*.py"))
        return set(re.findall(r"self\.(_[a-z]\w*)", source))

    copy = Path(shutil.copytree(Path(ribs_qdhf.__file__).parent, tmp_path / "ribs_qdhf"))
    names = private(copy) - private(Path(ribs.__file__).parent)
    assert len(names) > 100
    for path in copy.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        renamed = re.sub(rf"""(?<![\w"'}}])({"|".join(names)})\b""", r"\1_renamed", source)
        path.write_text(renamed, encoding="utf-8")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ZIP.parent), os.environ["PYTHONPATH"]])
    }
    result = subprocess.run(
        [sys.executable, "-c", RENAMED],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
