"""Answers on disk, in SQLite, with the features that they are about. See docs/reference/formats.md."""

import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.answers.answer import (
    Answer,
    Triplet,
    as_stored,
    keys_of,
    question_of,
)
from ribs_qdhf.answers.columns import Ledger, as_triplets, question_codes
from ribs_qdhf.answers.exhibits import EXHIBITS_TABLE, Item
from ribs_qdhf.answers.notes import NAME, NOTES_TABLE, NotedDatabase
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
# Version 1 kept no record of imports, but gave all the answers of one the same time.
_IMPORTS_TABLE = """
CREATE TABLE imports (
    number INTEGER PRIMARY KEY, file TEXT NOT NULL, first_id INTEGER NOT NULL, last_id INTEGER NOT NULL,
    replaces INTEGER, taken_back INTEGER NOT NULL DEFAULT 0
);
INSERT INTO imports (file, first_id, last_id)
    SELECT '', min(id), max(id) FROM answers
    WHERE (reference, first, second) IN (SELECT reference, first, second FROM sheet) GROUP BY time ORDER BY 2;
"""
_COLUMNS = "id, reference, first, second, choice, participant, showing"


class Import(NamedTuple):
    """The answers of one file, as it was once imported: those with ids from ``first_id`` to ``last_id``.

    Attributes:
        replaces: The number of the import that it corrects. That does not count while this stands.
    """

    number: int
    file: str
    first_id: int
    last_id: int
    replaces: int | None
    taken_back: bool

    @property
    def ids(self) -> range:
        """The ids of its answers."""
        return range(self.first_id, self.last_id + 1)


class AnswerStore(NotedDatabase):
    """A file of answers. Each method that writes has committed when it returns, and any thread may call it.

    Args:
        path: The SQLite file. ``":memory:"`` keeps nothing.
        create: Whether to make the file if there is none.
    """

    _CONTENT, _SIGNATURE, _TABLES = "answers", b"QDHF", _TABLES
    _UPGRADES = (NOTES_TABLE + EXHIBITS_TABLE + _IMPORTS_TABLE,)

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        super().__init__(path, create=create)
        self._keys = {key for (key,) in self._read("SELECT key FROM items")}
        widths = self._read("SELECT length(features) / 8 FROM items LIMIT 1")
        self._feature_dim: int | None = widths[0][0] if widths else None
        self._panel: tuple[Ledger, Mapping[str, str], Panel] | None = None
        self._features: dict[int, bytes] = {}
        self._last_item = 0
        self._read_anew()

    def __len__(self) -> int:
        """The number of different questions with an answer that stands."""
        return len(np.unique(self.panel().standing["question"], return_counts=True)[0])

    @property
    def last_id(self) -> int:
        """The id of the latest answer, or 0."""
        return int(self._catch_up()["id"].max(initial=0))

    def has_people(self) -> bool:
        """Whether a person gave any of the answers. Those of a recorded judge have no participant."""
        return any(self.panel().by_id)

    def close(self) -> None:
        """Closes the file. :meth:`history` and :meth:`panel` go on working."""
        with self._lock:
            try:
                self._catch_up()
                self.notes(NAME)
            finally:
                super().close()

    def copy_to(self, path: Path) -> None:
        """Writes a file with the same answers, for another run. Of the notes, only names go with them."""
        super().copy_to(path)
        with AnswerStore(path) as copy, copy._writing() as db:
            db.execute("DELETE FROM notes WHERE kind != ?", [NAME])
            db.execute("DELETE FROM exhibits")

    def add(self, answers: Sequence[Answer] = (), items: Mapping[int, np.ndarray] | None = None) -> None:
        """Commits answers, and the features that are new among ``items``, as :func:`items_of` gives them."""
        with self._writing() as db:
            new = {key: row for key, row in (items or {}).items() if key not in self._keys}
            width = next((len(row) for row in new.values()), self._feature_dim)
            if self._feature_dim not in (None, width):
                raise ValueError(f"{self.path} is about {self._feature_dim} features, but got {width}.")
            if not all(key in self._keys or key in new for answer in answers for key in answer.triplet):
                raise ValueError("An answer is about features that were not given.")
            db.executemany("INSERT INTO items VALUES (?, ?)", new.items())
            self._insert(answers)
            db.commit()
            self._feature_dim, self._behind = width, True
            self._keys.update(new)

    def add_judgments(self, judgments: Judgments) -> None:
        """Commits answers that are not from a store. Each is a vote, and their weights are not kept."""
        given = judgments.compacted()
        showings: defaultdict[Triplet, count[int]] = defaultdict(count)
        answers = [
            Answer(triplet, choice, showing=next(showings[question_of(triplet)]))
            for triplet, choice in zip(
                map(tuple, triplets_of(given).tolist()), given.answers.tolist(), strict=True
            )
        ]
        self.add(answers, dict(zip(keys_of(given.features), as_stored(given.features), strict=True)))
        self.mark_random(given)

    def history(self, after: int = 0) -> dict[int, Answer]:
        """Every answer by its id, oldest first, but for imports that were replaced or taken back."""
        ledger = self._catch_up()
        return ledger.only(slice(np.searchsorted(ledger["id"], after, "right"), None)).answers()

    def choices(self, triplets: Sequence[Triplet]) -> np.ma.MaskedArray:
        """What the standing answers to each triplet come to, masked where there are none."""
        asked = as_triplets(triplets)
        if not self._catch_up().firsts(asked)[0].any():  # The usual case, which needs no weighing.
            return np.ma.array(np.zeros(len(asked), np.int8), mask=True)
        return self.panel().choices(asked)

    def panel(self) -> Panel:
        """The participants, and their standing answers."""
        ledger, names, known = self._catch_up(), self.notes(NAME), self._panel
        if known is None or known[0] is not ledger or known[1] is not names:
            self._panel = known = ledger, names, Panel(ledger, names)
        return known[2]

    def keep_exhibits(self, items: Mapping[str, Item]) -> None:
        """Commits solutions, each under a key, where they can be stored."""
        rows = [(key, *packed) for key, item in items.items() if (packed := item.packed())]
        with self._writing() as db:
            db.executemany("INSERT OR REPLACE INTO exhibits VALUES (?, ?, ?)", rows)

    def exhibit(self, key: str) -> Item | None:
        """The solution that was kept under a key."""
        rows = self._read_new("SELECT description, numbers FROM exhibits WHERE key = ?", key)
        return Item.unpacked(*rows[0]) if rows else None

    def imports(self) -> list[Import]:
        """Every import, oldest first."""
        with self._writing():  # The upgrade finds those of an earlier version.
            return self._imports()

    def add_import(self, file: str, answers: Sequence[Answer], replaces: int | None) -> int:
        """Commits a file's answers as a unit, and returns its number."""
        with self._writing() as db:
            self._insert(answers)
            (last,) = db.execute("SELECT coalesce(max(id), 0) FROM answers").fetchone()
            row = file, last - len(answers) + 1, last, replaces
            number = db.execute("INSERT INTO imports VALUES (NULL, ?, ?, ?, ?, 0)", row).lastrowid
            db.commit()
            self._read_anew()
        return number or 0

    def take_back(self, numbers: Sequence[int]) -> None:
        """Stops counting some imports. Their answers stay in the file."""
        with self._writing() as db:
            db.executemany("UPDATE imports SET taken_back = 1 WHERE number = ?", zip(numbers))
            db.commit()
            self._read_anew()

    def mark_random(self, judgments: Judgments) -> None:
        """Notes which of ``judgments`` were drawn at random. A judge is not told, and accuracy needs it."""
        self._mark_random(triplets_of(judgments[judgments.at_random]).tolist())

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

    def judgments(self, *, last_id: int | None = None, without: Judgments | None = None) -> Judgments:
        """One judgment per question, by weighted vote, for ``QDHFScheduler(judgments=...)``.

        Args:
            last_id: Leaves out the answers that came after this one.
            without: Leaves out the questions of these.
        """
        ledger = self._catch_up()
        panel = self.panel() if last_id is None else Panel(ledger.only(ledger["id"] <= last_id))
        triplets, choices, weights = panel.verdicts()
        if without is not None:
            others = ~np.isin(question_codes(triplets), question_codes(triplets_of(without)))
            triplets, choices, weights = triplets[others], choices[others], weights[others]
        with self._lock:
            query = "SELECT rowid, key, features FROM items WHERE rowid > ? ORDER BY rowid"
            for number, key, row in self._read(query, self._last_item):
                self._last_item, self._features[key] = number, row
        random = question_codes(self._read("SELECT * FROM random_questions"))
        keys, numbers = np.unique(triplets, return_inverse=True)
        features = np.frombuffer(bytearray().join(self._features[key] for key in keys.tolist()), "<f8")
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

    def _insert(self, answers: Sequence[Answer]) -> None:
        now = time.time()
        self._db.executemany(
            "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            [(*answer.triplet, *answer[1:], now) for answer in answers],
        )

    def _imports(self) -> list[Import]:
        return [Import(*row) for row in self._read_new("SELECT * FROM imports ORDER BY number")]

    def _read_anew(self) -> None:
        self._ledger, self._last_read, self._behind = Ledger(), 0, True
        ledger, imports = self._catch_up(), self._imports()
        counts = np.ones(len(ledger["id"]), bool)
        for void in set(imports) - set(standing_imports(imports)):
            counts[slice(*np.searchsorted(ledger["id"], [void.first_id, void.last_id + 1]))] = False
        self._ledger = ledger.only(counts)

    def _catch_up(self) -> Ledger:
        """Reads back what was added since last time, so that adding an answer costs only its commit."""
        with self._lock:
            if self._behind:
                query = f"SELECT {_COLUMNS} FROM answers WHERE id > ? ORDER BY id"
                if rows := self._read(query, self._last_read):
                    self._ledger, self._last_read = self._ledger.extended(rows), rows[-1][0]
                self._behind = False
            return self._ledger


def standing_imports(imports: Sequence[Import]) -> list[Import]:
    """Those that were not taken back, and have no later version that stands."""
    replaced: set[int | None] = set()
    for each in reversed(imports):
        if not each.taken_back or each.number in replaced:
            replaced.add(each.replaces)
    return [each for each in imports if not each.taken_back and each.number not in replaced]


def triplets_of(judgments: Judgments) -> np.ndarray:
    """The triplets of ``judgments``, as keys."""
    keys = np.zeros(len(judgments.features), np.int64)
    used = np.flatnonzero(np.bincount(judgments.triplets.ravel()))
    keys[used] = keys_of(judgments.features[used])
    return keys[judgments.triplets]
