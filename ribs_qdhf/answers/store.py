"""Answers on disk, in SQLite, with the features that they are about. docs/people.md gives the tables."""

import os
import time
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.answers.answer import (
    Answer,
    Triplet,
    as_stored,
    keys_of,
    question_of,
)
from ribs_qdhf.answers.columns import Ledger, as_triplets, choices_of, question_codes
from ribs_qdhf.answers.database import Database
from ribs_qdhf.answers.weights import Panel
from ribs_qdhf.feedback.judgments import Judgments

FILE_NAME = "judgments.sqlite"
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
    """

    _CONTENT, _SIGNATURE, _TABLES = "answers", b"QDHF", _TABLES

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        super().__init__(path, create=create)
        self._keys = {key for (key,) in self._read("SELECT key FROM items")}
        widths = self._read("SELECT length(features) / 8 FROM items LIMIT 1")
        self._feature_dim: int | None = widths[0][0] if widths else None
        self._ledger, self._behind = Ledger(), True
        self._panel: tuple[Ledger, Panel] | None = None
        self._catch_up()

    def __len__(self) -> int:
        """The number of different questions answered."""
        return len(np.unique(self._catch_up()["question"], return_counts=True)[0])

    def __contains__(self, triplet: Triplet) -> bool:
        return question_codes(triplet)[0] in self._catch_up()["question"]

    @property
    def last_id(self) -> int:
        """The id of the latest answer, or 0."""
        return int(self._catch_up()["id"].max(initial=0))

    def has_people(self) -> bool:
        """Whether a person gave any of the answers. Those of a recorded judge have no participant's name."""
        return any(self.panel().participants)

    def close(self) -> None:
        """Closes the file. :meth:`history` and :meth:`panel` go on working."""
        with self._lock:
            try:
                self._catch_up()
            finally:
                super().close()

    def add(self, answers: Sequence[Answer] = (), items: Mapping[int, np.ndarray] | None = None) -> None:
        """Commits answers, and the features that are new among ``items``, as :func:`items_of` gives them."""
        with self._writing() as db:
            new = {key: row for key, row in (items or {}).items() if key not in self._keys}
            width = next((len(row) for row in new.values()), self._feature_dim)
            if self._feature_dim not in (None, width):
                raise ValueError(f"{self.path} is about {self._feature_dim} features, but got {width}.")
            if not all(key in self._keys or key in new for answer in answers for key in answer.triplet):
                raise ValueError("An answer is about features that were not given.")
            now = time.time()
            db.executemany("INSERT INTO items VALUES (?, ?)", new.items())
            db.executemany(
                "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                [(*answer.triplet, *answer[1:], now) for answer in answers],
            )
            db.commit()
            self._feature_dim, self._behind = width, True
            self._keys.update(new)

    def add_judgments(self, judgments: Judgments) -> None:
        """Commits answers that are not from a store. Their weights are not kept."""
        given = judgments.compacted()
        answers = map(Answer, map(tuple, _triplets_of(given).tolist()), given.answers.tolist())
        self.add(list(answers), dict(zip(keys_of(given.features), as_stored(given.features), strict=True)))
        self.mark_random(given)

    def erase(self, triplet: Triplet, participant: str, showing: int) -> None:
        """Deletes what a participant said to one showing of a question."""
        with self._writing() as db:
            ledger = self._catch_up()
            theirs = (ledger["person"] == ledger.people.get(participant, -1)) & (ledger["showing"] == showing)
            erased = theirs & (ledger["question"] == question_codes(triplet))
            db.executemany("DELETE FROM answers WHERE id = ?", zip(ledger["id"][erased].tolist()))
            db.commit()
            self._ledger = ledger.only(~erased)

    def history(self) -> dict[int, Answer]:
        """Every answer by its id, oldest first."""
        return self._catch_up().answers()

    def first_choices(self, triplets: Sequence[Triplet]) -> np.ma.MaskedArray:
        """The first answer given to each triplet, masked where there is none."""
        ledger, asked = self._catch_up(), as_triplets(triplets)
        found, rows = ledger.firsts(asked)
        choices = np.zeros(len(asked), np.int8)
        choices[found] = choices_of(asked[found], ledger["leaning"][rows])
        return np.ma.array(choices, mask=~found)

    def panel(self) -> Panel:
        """The participants, and their standing answers."""
        ledger, known = self._catch_up(), self._panel
        if known is None or known[0] is not ledger:
            self._panel = known = ledger, Panel(ledger)
        return known[1]

    def weigh(self, judgments: Judgments) -> np.ndarray:
        """The weight of each judgment, by its participants' consistency. Those from elsewhere keep theirs.

        Answers that came after the last of these judgments are left out. So a resumed run gets the same
        weights again, and therefore asks the same questions.
        """
        ledger, triplets = self._catch_up(), _triplets_of(judgments)
        held, rows = ledger.firsts(triplets)
        panel = Panel(ledger.only(slice(rows.max(initial=-1) + 1)))
        return np.where(held, panel.support(triplets, judgments.answers), judgments.weights)

    def mark_random(self, judgments: Judgments) -> None:
        """Notes which of ``judgments`` were drawn at random. A judge is not told, and accuracy needs it."""
        self._mark_random(_triplets_of(judgments[judgments.at_random]).tolist())

    def add_sheet(self, rows: dict[str, tuple[Triplet, int]], features: ArrayLike) -> None:
        """Commits random questions that go out on a sheet: ``{name: (triplet, showing)}``."""
        self.add(items=dict(zip(keys_of(features), as_stored(features), strict=True)))
        self._mark_random([triplet for triplet, _ in rows.values()])
        with self._writing() as db:
            db.executemany(
                "INSERT INTO sheet VALUES (?, ?, ?, ?, ?)", [(name, *t, n) for name, (t, n) in rows.items()]
            )

    def sheet(self) -> dict[str, tuple[Triplet, int]]:
        """Every question that has gone out on a sheet."""
        return {name: (tuple(triplet), n) for name, *triplet, n in self._read("SELECT * FROM sheet")}

    def judgments(self, *, last_id: int | None = None) -> Judgments:
        """One judgment per question, by weighted vote, for ``QDHFScheduler(judgments=...)``.

        Args:
            last_id: Leaves out the answers that came after this one.
        """
        ledger = self._catch_up()
        panel = self.panel() if last_id is None else Panel(ledger.only(ledger["id"] <= last_id))
        triplets, choices, weights = panel.verdicts()
        items = dict(self._read("SELECT key, features FROM items"))
        random = question_codes(self._read("SELECT * FROM random_questions"))
        keys, numbers = np.unique(triplets, return_inverse=True)
        features = np.frombuffer(bytearray().join(items[key] for key in keys.tolist()), "<f8")
        return Judgments(
            features.reshape(len(keys), self._feature_dim or 0),
            numbers.reshape(-1, 3),
            choices,
            np.isin(question_codes(triplets), random),
            weights,
        )

    def _mark_random(self, triplets: Sequence[Triplet]) -> None:
        with self._writing() as db:
            db.executemany(
                "INSERT OR IGNORE INTO random_questions VALUES (?, ?, ?)", map(question_of, triplets)
            )

    def _catch_up(self) -> Ledger:
        """Reads back what was added since last time, so that adding an answer costs only its commit."""
        with self._lock:
            if self._behind:
                last = int(self._ledger["id"].max(initial=0))
                columns = "id, reference, first, second, choice, participant, showing"
                rows = self._read(f"SELECT {columns} FROM answers WHERE id > ? ORDER BY id", last)
                self._ledger, self._behind = self._ledger.extended(rows), False
            return self._ledger


def _triplets_of(judgments: Judgments) -> np.ndarray:
    """The triplets of ``judgments``, as keys."""
    keys = np.zeros(len(judgments.features), np.int64)
    used = np.flatnonzero(np.bincount(judgments.triplets.ravel()))
    keys[used] = keys_of(judgments.features[used])
    return keys[judgments.triplets]
