import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ribs.archives import GridArchive

from ribs_qdhf import DistanceJudge, MutationEmitter, QDHFScheduler, load_archive, save_archive
from ribs_qdhf.experiments.folder.files import read_elites
from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.storage.json_solutions import MAX_CHARACTERS, as_json_data, packed, unpacked

SMALL = "--iterations 15 --batch-size 12 --judgments 30 --dims 5x5"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just("1\0"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(params=["Words", "Lists", "Dicts"])
def name(request):
    return f"text_tasks:{request.param}"


def assert_true_to_their_features(task, elites):
    np.testing.assert_equal(task.evaluate(elites["solution"]).features, elites["features"])


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"best-of-n-plus"}))
def test_every_method_keeps_each_solution_with_its_own_result(name, method):
    task = TaskSpec(name).build()
    settings = Settings(method=method, iterations=8, batch_size=12, initial=12, judgments=20, dims=(4, 4))
    elites = Run(task, settings).finish().elites()
    assert_true_to_their_features(task, elites)
    assert method in ("best-of-n", "varied-pick") or elites["features"].sum(axis=1).max() > 5


def test_best_of_n_keeps_a_text_once():
    task = TaskSpec("text_tasks:Words").build().source
    task.initial_solutions = lambda n, seed: ["a" * (2 + at % 3) for at in range(n)]
    run = Run(task, Settings(method="best-of-n", iterations=3)).finish()
    assert sorted(run.elites()["solution"]) == ["aa", "aaa", "aaaa"]


def test_a_killed_run_resumes_to_the_same_elites(name, qdhf, spawn):
    qdhf(f"run {name} {SMALL} --out whole")
    Path("fate").touch()
    assert spawn(f"run {name} {SMALL} --out killed --checkpoint-every 0").wait() == -9
    qdhf("resume killed")
    elites = read_elites(Path("killed"))
    np.testing.assert_equal(elites, read_elites(Path("whole")))
    assert_true_to_their_features(TaskSpec(name).build(), elites)
    assert load_archive("killed").archive.data("solution").tolist() == elites["solution"].tolist()


def test_workers_and_studies_give_the_serial_result(qdhf, elites):
    qdhf(f"run text_tasks:Dicts {SMALL} --out serial")
    qdhf(f"run text_tasks:Dicts {SMALL} --out spread --workers 2")
    qdhf(f"study text_tasks:Dicts {SMALL} --seeds 2 --out study")
    np.testing.assert_equal(elites("spread"), elites("serial"))
    np.testing.assert_equal(elites(next(Path("study").rglob("seed-0"))), elites("serial"))


def test_numpy_alone_reads_the_texts(qdhf, elites):
    qdhf(f"run text_tasks:Words {SMALL} --out run")
    stored = elites("run")
    assert [text.count("é") for text in stored["solution"]] == stored["features"][:, -1].tolist()


@given(st.lists(JSON, min_size=1, max_size=5))
def test_any_json_data_comes_back_from_an_npz_file(solutions):
    np.savez(file := io.BytesIO(), **packed({"solution": np.fromiter(solutions, object)}))
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        assert repr(unpacked(dict(arrays))["solution"].tolist()) == repr(solutions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("text_tasks:Sets", "must be JSON data"),
        ("text_tasks:Fixed", "give mutate(parents, sigma, rng)"),
        ("text_tasks:Words --method best-of-n-plus", "needs solutions that are numbers"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message, qdhf):
    assert message in qdhf(f"run {arguments} --iterations 3", 1)


def test_a_solution_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="may have 100,000 characters"):
        as_json_data(np.array(["x" * (MAX_CHARACTERS + 1)], object))


def test_the_library_with_a_result_archive_that_stores_no_features(name, arm, kind):
    task, text = TaskSpec(name).build(), {"solution_dim": (), "solution_dtype": object}
    archive = arm.archive(kind, **text, feature_dim=6, extra_fields=None)
    results = GridArchive(**text, dims=(8, 8), ranges=[(-30, 30)] * 2)
    initial = as_json_data(np.fromiter(task.initial_solutions(12, 0), object))
    emitter = MutationEmitter(archive, mutate=task.mutate, sigma=0, initial_solutions=initial, seed=0)
    judge = DistanceJudge("features")
    scheduler = QDHFScheduler(archive, [emitter], results, judge=judge, budget=40, iterations=10, seed=0)
    for _ in range(10):
        result = task.evaluate(scheduler.ask())
        scheduler.tell(result.objective, result.features)
    features = task.evaluate(results.data("solution")).features
    np.testing.assert_allclose(results.data("measures"), archive.encode(features), atol=1e-9)
    save_archive("archive.npz", archive)
    assert_true_to_their_features(task, load_archive("archive.npz").archive.data())
