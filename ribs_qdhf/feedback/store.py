"""Answers on disk, in SQLite, with the features that they are about. docs/people.md gives the tables."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.feedback.answers import (
    Answer,
    Triplet,
    as_stored,
    items_of,
    keys_of,
    question_of,
    triplets_between,
)
from ribs_qdhf.feedback.consistency import Panel
from ribs_qdhf.feedback.database import Database
from ribs_qdhf.feedback.database import StoreError as StoreError
from ribs_qdhf.feedback.judges import OPTIONAL_MEMBERS, Judge, ask_judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.rows import Rows, take

_TABLES = """
CREATE TABLE items (key INTEGER NOT NULL, features BLOB NOT NULL);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, reference INTEGER NOT NULL, first INTEGER NOT NULL, second INTEGER NOT NULL,
    choice INTEGER, participant TEXT NOT NULL, showing INTEGER NOT NULL, time REAL NOT NULL
);
CREATE TABLE random_questions (
    reference INTEGER, first INTEGER, second INTEGER, PRIMARY KEY (reference, first, second)
) WITHOUT ROWID;
CREATE TABLE sheet (
    name TEXT PRIMARY KEY, reference INTEGER NOT NULL, first INTEGER NOT NULL, second INTEGER NOT NULL,
    showing INTEGER NOT NULL
);
"""


class AnswerStore(Database):
    """A file of answers. Each method that writes has committed when it returns, and any thread may call it.

    Args:
        path: The SQLite file. ``":memory:"`` keeps nothing.
        create: Whether to make the file if there is none.

    Attributes:
        changes: Grows whenever the answers change.
    """

    _CONTENT, _SIGNATURE, _TABLES = "answers", b"QDHF", _TABLES

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        super().__init__(path, create=create)
        self._answers: dict[int, Answer] = {}
        self._ids: dict[Triplet, list[int]] = {}
        self._last_id = self.changes = 0
        self._keys = {key for (key,) in self._read("SELECT key FROM items")}
        widths = self._read("SELECT length(features) / 8 FROM items LIMIT 1")
        self._feature_dim: int | None = widths[0][0] if widths else None
        rows = self._read("SELECT * FROM answers ORDER BY id")
        self._index((row[0], Answer(row[1:4], *row[4:7])) for row in rows)

    def __len__(self) -> int:
        """The number of different questions answered."""
        return len(self._ids)

    def __contains__(self, triplet: Triplet) -> bool:
        return question_of(triplet) in self._ids

    def add(self, answers: Sequence[Answer] = (), items: Mapping[int, np.ndarray] | None = None) -> None:
        """Commits answers, and the features that are new among ``items``, as :func:`items_of` gives them."""
        with self._writing() as db:
            new = {key: row for key, row in (items or {}).items() if key not in self._keys}
            width = next((len(row) for row in new.values()), self._feature_dim)
            if self._feature_dim not in (None, width):
                raise ValueError(f"{self.path} is about {self._feature_dim} features, but got {width}.")
            if not all(key in self._keys or key in new for answer in answers for key in answer.triplet):
                raise ValueError("An answer is about features that were not given.")
            db.execute("BEGIN IMMEDIATE")
            start = 1 + max(self._last_id, db.execute("SELECT max(id) FROM answers").fetchone()[0] or 0)
            now = time.time()
            db.executemany("INSERT INTO items VALUES (?, ?)", new.items())
            db.executemany(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(number, *answer.triplet, *answer[1:], now) for number, answer in enumerate(answers, start)],
            )
            db.commit()
            self._feature_dim = width
            self._keys.update(new)
            self._index(enumerate(answers, start))

    def remove(self, ids: Sequence[int]) -> None:
        """Deletes answers."""
        with self._writing() as db:
            db.executemany("DELETE FROM answers WHERE id = ?", zip(ids))
            db.commit()
            for number in ids:
                question = question_of(self._answers.pop(number).triplet)
                self._ids[question].remove(number)
                if not self._ids[question]:
                    del self._ids[question]
            self.changes += 1

    def history(self) -> dict[int, Answer]:
        """Every answer by its id, oldest first."""
        with self._lock:
            return dict(self._answers)

    def about(self, triplet: Triplet) -> dict[int, Answer]:
        """The answers to a question by their ids, oldest first."""
        with self._lock:
            return {number: self._answers[number] for number in self._ids.get(question_of(triplet), ())}

    def first_choices(self, triplets: Sequence[Triplet]) -> np.ma.MaskedArray:
        """The first answer given to each triplet, masked where there is none."""
        choices, missing = np.zeros(len(triplets), np.int8), np.ones(len(triplets), bool)
        with self._lock:
            for row, triplet in enumerate(triplets):
                if ids := self._ids.get(question_of(triplet)):
                    choices[row], missing[row] = self._answers[ids[0]].choice_for(triplet), False
        return np.ma.array(choices, mask=missing)

    def panel(self, up_to: float = np.inf) -> Panel:
        """The participants, and their answers with ids up to ``up_to``."""
        return Panel(answer for number, answer in self.history().items() if number <= up_to)

    def weigh(self, judgments: Judgments) -> np.ndarray:
        """The weight of each judgment, by its participants' consistency. Those from elsewhere keep theirs.

        Answers that came after the last of these judgments are left out. So a resumed run gets the same
        weights again, and therefore asks the same questions.
        """
        triplets = triplets_of(judgments)
        with self._lock:
            firsts = [self._ids.get(question_of(triplet), [0])[0] for triplet in triplets]
        panel = self.panel(up_to=max(firsts, default=0))
        rows = zip(firsts, triplets, judgments.answers.tolist(), judgments.weights.tolist(), strict=True)
        return np.array([panel.support(t, choice) if held else weight for held, t, choice, weight in rows])

    def mark_random(self, judgments: Judgments) -> None:
        """Notes which of ``judgments`` were drawn at random. A judge is not told, and accuracy needs it."""
        self._mark_random(triplets_of(judgments[judgments.at_random]))

    def add_sheet(self, rows: dict[str, tuple[Triplet, int]], features: ArrayLike) -> None:
        """Commits random questions that go out on a sheet: ``{name: (triplet, showing)}``."""
        self.add(items=dict(zip(keys_of(features), as_stored(features), strict=True)))
        self._mark_random(triplet for triplet, _ in rows.values())
        with self._writing() as db:
            db.executemany(
                "INSERT INTO sheet VALUES (?, ?, ?, ?, ?)", [(name, *t, n) for name, (t, n) in rows.items()]
            )

    def sheet(self) -> dict[str, tuple[Triplet, int]]:
        """Every question that has gone out on a sheet."""
        return {name: (tuple(triplet), n) for name, *triplet, n in self._read("SELECT * FROM sheet")}

    def judgments(self) -> Judgments:
        """One judgment per question, by weighted vote, for ``QDHFScheduler(judgments=...)``."""
        panel = self.panel()
        items = dict(self._read("SELECT key, features FROM items"))
        random = set(self._read("SELECT * FROM random_questions"))
        triplets = [answers[0].triplet for answers in panel.by_question.values()]
        keys, numbers = np.unique(np.array(triplets, np.int64), return_inverse=True)
        features = np.frombuffer(b"".join(items[key] for key in keys.tolist()), "<f8")
        verdicts = np.array([panel.verdict(triplet) for triplet in triplets]).reshape(-1, 2)
        return Judgments(
            features.reshape(len(keys), self._feature_dim or 0).copy(),
            numbers.reshape(-1, 3),
            verdicts[:, 0].astype(np.int8),
            np.array([question in random for question in panel.by_question], bool),
            verdicts[:, 1],
        )

    def _mark_random(self, triplets: Iterable[Triplet]) -> None:
        with self._writing() as db:
            db.executemany(
                "INSERT OR IGNORE INTO random_questions VALUES (?, ?, ?)", map(question_of, triplets)
            )

    def _index(self, numbered: Iterable[tuple[int, Answer]]) -> None:
        for number, answer in numbered:
            self._answers[number] = answer
            self._ids.setdefault(question_of(answer.triplet), []).append(number)
            self._last_id = number
        self.changes += 1


def triplets_of(judgments: Judgments) -> list[Triplet]:
    """The triplets of ``judgments``, as keys."""
    judgments = judgments.compacted()
    keys = np.array(keys_of(judgments.features), np.int64)
    return list(map(tuple, keys[judgments.triplets].tolist()))


class RecordedJudge:
    """Answers from a store what it holds, asks ``judge`` the rest, and commits those before it returns."""

    def __init__(self, judge: Judge, store: AnswerStore) -> None:
        self.judge = judge
        self.store = store

    def __getattr__(self, name: str) -> Any:
        if name in OPTIONAL_MEMBERS:
            return getattr(self.judge, name)
        raise AttributeError(name)

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        features = np.concatenate([items["features"] for items in (reference, first, second)])
        triplets = triplets_between(features)
        choices = self.store.first_choices(triplets)
        if len(rest := np.flatnonzero(choices.mask)):
            given = ask_judge(self.judge, *(take(items, rest) for items in (reference, first, second)))
            choices[rest] = given
            answered = zip(rest.tolist(), given.tolist(), strict=True)
            answers = [Answer(triplets[row], choice) for row, choice in answered if choice is not None]
            self.store.add(answers, items_of(triplets, features))
        return choices
