import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from ribs_qdhf import DistanceJudge, Judgments
from ribs_qdhf.answers.answer import Answer, keys_of
from ribs_qdhf.answers.columns import Ledger
from ribs_qdhf.answers.database import StoreError
from ribs_qdhf.answers.recorded_judge import RecordedJudge
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.answers.weights import MIN_WEIGHT, Panel

FEATURES = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
TRIPLETS = np.arange(300).reshape(-1, 3)


def sides(triplets):
    return [{"solution": FEATURES[column], "features": FEATURES[column]} for column in triplets.T]


class Counting(DistanceJudge):
    asked = 0

    def __call__(self, *items):
        self.asked += len(items[0]["features"])
        return super().__call__(*items)


@pytest.fixture
def path(tmp_path):
    with AnswerStore(tmp_path / "a.sqlite") as store:
        RecordedJudge(DistanceJudge("features"), store)(*sides(TRIPLETS[:60]))
    return store.path


def test_only_new_questions_are_asked_in_either_order(path):
    swapped, inner = TRIPLETS[:, [0, 2, 1]], Counting("features")
    with AnswerStore(path) as store:
        judge = RecordedJudge(inner, store)
        assert judge(*sides(swapped)).tolist() == DistanceJudge("features")(*sides(swapped)).tolist()
        assert (inner.asked, len(store), judge.fields) == (40, 100, ("features",))
        assert not hasattr(judge, "weigh")


def test_unanswered_triplets_are_not_stored():
    with AnswerStore(":memory:") as store:
        judge = RecordedJudge(lambda *_: np.ma.array([1, 0, -1], mask=[0, 1, 0]), store)
        assert judge(*sides(TRIPLETS[:3])).tolist() == [1, None, -1]
        assert store.judgments().answers.tolist() == [1, -1]


def test_judgments_come_back_with_their_features(path):
    with AnswerStore(path) as store:
        store.mark_random(Judgments.about(FEATURES, TRIPLETS[:7, [0, 2, 1]], np.zeros(7)))
        judgments = store.judgments()
    np.testing.assert_array_equal(judgments.features[judgments.triplets], FEATURES[TRIPLETS[:60]])
    assert judgments.agreement(judgments.features).all()
    assert np.flatnonzero(judgments.at_random).tolist() == list(range(7))


def test_judgments_that_repeat_a_question_are_each_a_vote():
    with AnswerStore(":memory:") as store:
        store.add_judgments(Judgments.about(FEATURES, [[0, 1, 2], [0, 2, 1], [0, 1, 2]], [0, 1, 1]))
        assert store.judgments().answers.tolist() == [0]


def test_equal_values_have_equal_keys():
    assert keys_of(np.float32([[0.5, -0.0]])) == keys_of([[0.5, 0]]) != keys_of([[0, 0.5]])


def test_answers_outlast_a_process_that_never_closes_the_file(tmp_path):
    script = (
        "import os, sys, numpy as np; from ribs_qdhf import AnswerStore, RecordedJudge\n"
        "items = [{'solution': x, 'features': x} for x in np.eye(3)[:, None]]\n"
        "RecordedJudge(lambda *_: [1], AnswerStore(sys.argv[1]))(*items); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=True)
    with AnswerStore(tmp_path / "a") as store:
        assert store.judgments().answers.tolist() == [1]


@pytest.mark.parametrize("kept", [0, 50, 4096, 0.5, 0.999])
def test_a_truncated_file_is_refused_and_left_alone(path, kept):
    content = path.read_bytes()
    path.write_bytes(content := content[: int(kept * len(content)) if kept < 1 else kept])
    with pytest.raises(StoreError, match=r"truncated|empty"):
        AnswerStore(path)
    assert path.read_bytes() == content


def test_a_newer_format_and_a_missing_file_are_named(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="format version 99"):
        AnswerStore(path)
    with pytest.raises(FileNotFoundError):
        AnswerStore(path.with_name("other"), create=False)


READ_ONLY = """
import os, sys
from ribs_qdhf.answers.store import AnswerStore
if os.geteuid() == 0:
    AnswerStore(":memory:").judgments()  # Loads all the code, which another user may not be able to read.
    os.setuid(65534)
with AnswerStore(sys.argv[1], create=False) as store:
    print(len(store.judgments()))
    store.copy_to(store.path.parents[1] / "out" / "copy.sqlite")
    store.mark_random(store.judgments()[:0])
    store._mark_random([(1, 2, 3)])
"""


@pytest.mark.parametrize("left_as", ["today's", "closed in WAL mode", "killed in WAL mode"])
def test_a_read_only_folder_can_be_read(path, left_as):
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(path)) as db:
        if "WAL" in left_as:
            db.executescript("PRAGMA journal_mode = WAL; DELETE FROM answers WHERE id > 50")
        if "closed" in left_as:
            db.close()
        folder = shutil.copytree(path.parent, Path(scratch, "run"), ignore=shutil.ignore_patterns("*-shm"))
        before = {file: file.read_bytes() for file in folder.iterdir()}
        for each in (*before, folder):
            each.chmod(0o555)
        os.chmod(scratch, 0o777)
        result = subprocess.run(
            [sys.executable, "-c", READ_ONLY, folder / path.name], capture_output=True, text=True, check=False
        )
        assert result.stdout == ("50\n" if "WAL" in left_as else "60\n"), result.stderr
        assert "Could not write the answers" in result.stderr
        assert {file: file.read_bytes() for file in folder.iterdir()} == before
        assert journal_mode(Path(scratch, "out/copy.sqlite")) == "delete"
        folder.chmod(0o755)


def journal_mode(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA journal_mode").fetchone()[0]


def test_no_store_is_written_in_wal_mode(path):
    assert journal_mode(path) == "delete"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    with AnswerStore(path) as store:
        RecordedJudge(DistanceJudge("features"), store)(*sides(TRIPLETS))
        assert journal_mode(path) == "delete"


def test_a_file_cannot_bring_sql_to_run(path):
    with closing(sqlite3.connect(path)) as db:
        endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT x AS key FROM n"
        db.executescript(f"DROP TABLE items; CREATE VIEW items AS {endless}")
    with pytest.raises(StoreError, match="view or a trigger"):
        AnswerStore(path)


def test_a_full_disk_stores_nothing_of_the_batch_and_can_be_retried(path):
    with AnswerStore(path) as store:
        judge = RecordedJudge(DistanceJudge("features"), store)
        store._read("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="full"):
            judge(*sides(TRIPLETS))
        assert len(store) == 60
        store._read("PRAGMA max_page_count = 1000")
        judge(*sides(TRIPLETS))
    with AnswerStore(path) as store:
        assert len(store.history()) == len(store.judgments()) == 100


def test_other_features_are_refused(path):
    items = [{"solution": x, "features": x} for x in np.eye(3)[:, None]]
    with AnswerStore(path) as store, pytest.raises(ValueError, match="about 4 features, but got 3"):
        RecordedJudge(DistanceJudge("features"), store)(*items)


def panel_of(answers):
    return Panel(Ledger().extended([(n, *answer.triplet, *answer[1:]) for n, answer in enumerate(answers)]))


def test_weights_approach_the_squared_reliability():
    rng, rates = np.random.default_rng(0), {"perfect": 0, "fair": 0.1, "poor": 0.25, "guessing": 0.5}
    answers = [
        Answer((n, -1 - showing, -2 + showing), int(rng.random() < rate) ^ showing, name, showing)
        for name, rate in rates.items()
        for n in range(3000)
        for showing in (0, 1)
    ]
    people = panel_of(answers).participants
    for name, rate in rates.items():
        assert people[name].weight == pytest.approx(max(MIN_WEIGHT, (1 - 2 * rate) ** 2), abs=0.04)


def test_the_consistent_outvote_the_careless_and_a_withdrawn_answer_has_no_vote():
    always_left = [Answer((n, -1 - s, -2 + s), 0, "lazy", s) for n in range(10) for s in (0, 1)]
    disputed = [Answer((99, 1, 2), 0, "lazy"), Answer((99, 2, 1), 0, "keen")]
    triplet, choice, weight = (column[-1] for column in panel_of(always_left + disputed).verdicts())
    assert (triplet.tolist(), choice, weight) == ([99, 1, 2], 1, pytest.approx(1 - MIN_WEIGHT / 0.8))
    withdrawn = panel_of([disputed[1], Answer((99, 2, 1), None, "keen")])
    assert withdrawn.choices(np.array([[99, 2, 1]])).tolist() == [None]


@pytest.mark.parametrize("seed", range(5))
def test_the_panel_agrees_with_a_count_by_hand(seed):
    rng = random.Random(seed)
    keys = keys_of(FEATURES[:4])
    answers = [
        Answer(
            tuple(rng.sample(keys, 3)),
            rng.choice([0, 0, 1, 1, -1, None]),
            rng.choice("abc"),
            rng.randrange(2),
        )
        for _ in range(20 * seed)
    ]
    said = {
        (name, showing, reference, frozenset(pair)): pair[choice] if choice in (0, 1) else choice
        for (reference, *pair), choice, name, showing in answers
    }
    panel = panel_of(answers)
    assert panel.participants.keys() == {key[0] for key, pick in said.items() if pick is not None}
    for name, person in panel.participants.items():
        own = {key[1:]: pick for key, pick in said.items() if key[0] == name and pick is not None}
        twice = [(pick, own.get((0, *key[1:]))) for key, pick in own.items() if key[0]]
        alike = [a == b for a, b in twice if a in keys and b in keys]
        assert (person.answers, person.repeats, person.agreed) == (len(own), len(alike), sum(alike))
    triplets, _, strengths = panel.verdicts()
    weights = {(r, frozenset(pair)): w for (r, *pair), w in zip(triplets.tolist(), strengths, strict=True)}
    for reference, first, second in permutations(keys, 3):
        balance = sum(
            panel.participants[name].weight * (1 if pick == second else -1)
            for (name, _, *question), pick in said.items()
            if question == [reference, {first, second}] and pick in keys
        )
        (choice,) = panel.choices(np.array([[reference, first, second]])).tolist()
        if abs(balance) > 1e-9:
            assert choice == (balance > 0)
            assert weights[reference, frozenset([first, second])] == pytest.approx(min(1, abs(balance)))
