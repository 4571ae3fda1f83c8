"""Answers and votes that release 0.2.0 stored."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest

from ribs_qdhf import AnswerStore, BlindStudy, Grid, Pair
from ribs_qdhf.answers.crowd_imports import import_answers, list_imports, take_back_answers


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "old")


def people(folder):
    with AnswerStore(folder / "judgments.sqlite") as store:
        return {name: person.answers for name, person in store.panel().participants.items()}


def test_reading_changes_nothing_and_the_first_write_keeps_every_row(folder):
    def rows():
        with closing(sqlite3.connect(folder / "judgments.sqlite")) as db:
            tables = "items", "answers", "random_questions", "sheet"
            return [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables]

    content = (folder / "judgments.sqlite").read_bytes()
    assert people(folder) == {"crowd": 11, "Zoë": 11}
    assert (folder / "judgments.sqlite").read_bytes() == content
    before = rows()
    with AnswerStore(folder / "judgments.sqlite") as store:
        store.note("name", "Zoë", "Zoe")
    assert (rows(), people(folder)) == (before, {"crowd": 11, "Zoe": 11})


def test_earlier_imports_can_be_repeated_named_and_taken_back(folder):
    assert list_imports(folder).count("11 answers") == 2
    assert import_answers(folder, folder / "named.csv").known == 11
    import_answers(folder, folder / "unnamed.csv", participant="Ada")
    assert people(folder) == {"Zoë": 11, "Ada": 11}
    take_back_answers(folder, 2)
    assert people(folder) == {"Ada": 11}


def test_votes_go_on_counting_and_are_not_asked_again(folder):
    values = np.arange(6.0)[:, None] ** 2
    pairs = [
        Pair(Grid(values[:4], str), Grid(values[2:], str), "numbers"),
        Pair(Grid(["a"], str), Grid(["b"], str)),
    ]
    with BlindStudy(pairs, ("ours", "theirs"), folder / "votes.sqlite") as study:
        assert (study.tally()["preferred"].a, study.tally()["diverse"].neither) == (4, 4)
        turn = httpx.post(study.participant_url + "api/turn", json={"participant": "Ada"}, trust_env=False)
        assert turn.json() == {"done": 2, "total": 2}
