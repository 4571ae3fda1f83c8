"""Answers on disk, in SQLite, with the features that they are about. docs/people.md gives the tables."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.feedback.answers import Answer, Triplet, as_stored, keys_of, question_of
from ribs_qdhf.feedback.consistency import Panel
from ribs_qdhf.feedback.judges import OPTIONAL_MEMBERS, Judge, ask_judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.rows import Rows, take

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"QDHF")
_SCHEMA = f"""
PRAGMA synchronous = OFF;
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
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
COMMIT;
PRAGMA journal_mode = WAL;
"""


class StoreError(OSError, ValueError):
    """The file of answers is damaged, of a newer format, or cannot be written."""


class AnswerStore:
    """A file of answers. Each method that writes has committed when it returns, and any thread may call it.

    Args:
        path: The SQLite file. ``":memory:"`` keeps nothing.
        create: Whether to make the file if there is none.

    Attributes:
        answers: Every answer by its id, oldest first.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        self.path = Path(path)
        self.answers: dict[int, Answer] = {}
        self._ids: dict[Triplet, list[int]] = {}
        self._lock = threading.RLock()
        in_memory = path == ":memory:"
        if not in_memory and not self.path.exists():
            if not create:
                raise FileNotFoundError(f"There is no file of answers at {path}.")
            self._create()
        with self._explained("read"):
            self._db = sqlite3.connect(path, check_same_thread=False)
            try:
                if in_memory:
                    self._db.executescript(_SCHEMA)
                self._load()
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        """The number of different questions answered."""
        return len(self._ids)

    def __contains__(self, triplet: Triplet) -> bool:
        return question_of(triplet) in self._ids

    def close(self) -> None:
        """Closes the file, which then stands alone. Until then, recent answers are in its ``-wal`` file."""
        with self._lock:
            self._db.close()

    def sync_every_commit(self) -> None:
        """Makes each commit outlast a power cut too, and not only a killed process. That takes longer."""
        with self._lock:
            self._db.execute("PRAGMA synchronous = FULL")

    def add(self, answers: Sequence[Answer] = (), features: ArrayLike | None = None) -> None:
        """Commits answers, and ``(n, feature_dim)`` features: those of any item that is not stored yet."""
        self._add(answers, {} if features is None else _by_key(features))

    def remove(self, ids: Sequence[int]) -> None:
        """Deletes answers."""
        with self._writing() as db:
            db.executemany("DELETE FROM answers WHERE id = ?", zip(ids))
            db.commit()
            for number in ids:
                question = question_of(self.answers.pop(number).triplet)
                self._ids[question].remove(number)
                if not self._ids[question]:
                    del self._ids[question]

    def about(self, triplet: Triplet) -> dict[int, Answer]:
        """The answers to a question by their ids, oldest first."""
        with self._lock:
            return {number: self.answers[number] for number in self._ids.get(question_of(triplet), ())}

    def first_choices(self, triplets: Sequence[Triplet]) -> np.ma.MaskedArray:
        """The first answer given to each triplet, masked where there is none."""
        choices, missing = np.zeros(len(triplets), np.int8), np.ones(len(triplets), bool)
        with self._lock:
            for row, triplet in enumerate(triplets):
                if ids := self._ids.get(question_of(triplet)):
                    choices[row], missing[row] = self.answers[ids[0]].choice_for(triplet), False
        return np.ma.array(choices, mask=missing)

    def panel(self, up_to: float = np.inf) -> Panel:
        """The participants, and their answers with ids up to ``up_to``."""
        with self._lock:
            answers = [answer for number, answer in self.answers.items() if number <= up_to]
        return Panel(answers)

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
        self.add(features=features)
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

    def _add(self, answers: Sequence[Answer], items: dict[int, np.ndarray]) -> None:
        with self._writing() as db:
            new = {key: row for key, row in items.items() if key not in self._keys}
            width = next((len(row) for row in new.values()), self._feature_dim)
            if self._feature_dim not in (None, width):
                raise ValueError(f"{self.path} is about {self._feature_dim} features, but got {width}.")
            if not all(key in self._keys or key in new for answer in answers for key in answer.triplet):
                raise ValueError("An answer is about features that were not given.")
            if not db.in_transaction:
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

    def _mark_random(self, triplets: Iterable[Triplet]) -> None:
        with self._writing() as db:
            db.executemany(
                "INSERT OR IGNORE INTO random_questions VALUES (?, ?, ?)", map(question_of, triplets)
            )

    def _index(self, numbered: Iterable[tuple[int, Answer]]) -> None:
        for number, answer in numbered:
            self.answers[number] = answer
            self._ids.setdefault(question_of(answer.triplet), []).append(number)
            self._last_id = number

    def _create(self) -> None:
        """Makes the file whole or not at all, so that an empty one is always a damaged one."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{self.path.name}.new")
        draft.unlink(missing_ok=True)
        with self._explained("write"), closing(sqlite3.connect(draft)) as db:
            db.executescript(_SCHEMA)
        draft.replace(self.path)

    def _load(self) -> None:
        def pragma(name: str) -> Any:
            return self._db.execute(f"PRAGMA {name}").fetchone()[0]

        if pragma("application_id") != _APPLICATION_ID:
            raise StoreError(f"{self.path} is empty, or is not a file of answers.")
        if (version := pragma("user_version")) > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade ribs-qdhf."
            )
        cut_short = self.path.is_file() and self.path.stat().st_size % pragma("page_size")
        if cut_short or pragma("quick_check(1)") != "ok":
            raise StoreError(f"{self.path} is truncated or damaged.")
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._keys = {key for (key,) in self._db.execute("SELECT key FROM items")}
        widths = self._db.execute("SELECT length(features) / 8 FROM items LIMIT 1")
        self._feature_dim: int | None = next(widths, [None])[0]
        self._last_id = 0
        rows = self._db.execute("SELECT * FROM answers ORDER BY id")
        self._index((row[0], Answer(row[1:4], *row[4:7])) for row in rows)

    def _read(self, query: str) -> list[Any]:
        with self._lock, self._explained("read"):
            return self._db.execute(query).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained("write"), self._db:
            yield self._db

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            damaged = getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            hint = " The file is truncated or damaged." if damaged else ""
            raise StoreError(f"Could not {verb} the answers in {self.path}: {error}.{hint}") from error


def _by_key(features: ArrayLike) -> dict[int, np.ndarray]:
    return dict(zip(keys_of(features), as_stored(features), strict=True))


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
        features = as_stored(np.concatenate([items["features"] for items in (reference, first, second)]))
        keys, count = keys_of(features), len(features) // 3
        triplets = list(zip(keys[:count], keys[count : 2 * count], keys[2 * count :], strict=True))
        choices = self.store.first_choices(triplets)
        if len(rest := np.flatnonzero(choices.mask)):
            given = ask_judge(self.judge, *(take(items, rest) for items in (reference, first, second)))
            choices[rest] = given
            answered = zip(rest.tolist(), given.tolist(), strict=True)
            self.store._add(
                [Answer(triplets[row], choice) for row, choice in answered if choice is not None],
                dict(zip(keys, features, strict=True)),
            )
        return choices
