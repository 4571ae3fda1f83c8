"""The votes of a blind study, and their tally."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ribs_qdhf.answers.notes import NAME, NOTES_TABLE, NotedDatabase, labels
from ribs_qdhf.feedback.advice import wilson_interval

Vote = Literal["a", "b", "neither"]
Counts = defaultdict[str, Counter[Vote]]
QUESTIONS = {"preferred": "Which do you prefer?", "diverse": "Which is more diverse?"}


@dataclass(frozen=True)
class Tally:
    """The votes on one question.

    Attributes:
        share: The share for ``a``, of those that chose a side. None if none did.
        interval: Its 95% Wilson interval, which takes the votes to be independent.
    """

    a: int
    b: int
    neither: int
    share: float | None
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, a: int, b: int, neither: int) -> Tally:
        """From the numbers of votes."""
        if not a + b:
            return cls(0, 0, neither, None, None)
        return cls(a, b, neither, a / (a + b), wilson_interval(a, a + b))


class VoteStore(NotedDatabase):
    """A file with at most one vote per participant and pair."""

    _CONTENT, _SIGNATURE = "votes", b"QDBS"
    _TABLES = """
        CREATE TABLE votes (
            pair TEXT, participant TEXT, a TEXT NOT NULL, b TEXT NOT NULL, on_left TEXT NOT NULL,
            preferred TEXT NOT NULL, diverse TEXT NOT NULL, time REAL NOT NULL,
            PRIMARY KEY (pair, participant)
        );
    """
    _UPGRADES = (NOTES_TABLE,)

    def add(self, pair: str, participant: str, names: tuple[str, str], left: str, *votes: Vote) -> None:
        """Commits one vote for each of :data:`QUESTIONS`, unless this participant has voted on the pair."""
        with self._writing() as db:
            row = pair, participant, *names, left, *votes, time.time()
            db.execute("INSERT OR IGNORE INTO votes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def voted_on(self, participant: str) -> set[str]:
        """The pairs that a participant has voted on."""
        return {pair for (pair,) in self._read("SELECT pair FROM votes WHERE participant = ?", participant)}

    def counts(self, question: str) -> Counts:
        """How many votes of each kind each pair has, on one of :data:`QUESTIONS`."""
        counts: Counts = defaultdict(Counter)
        for pair, vote, count in self._read(f"SELECT pair, {question}, count(*) FROM votes GROUP BY 1, 2"):
            counts[pair][vote] = count
        return counts

    def voters(self, pairs: Collection[str]) -> int:
        """How many participants have voted on any of ``pairs``."""
        query = "SELECT count(DISTINCT participant) FROM votes WHERE pair IN (SELECT value FROM json_each(?))"
        return self._read(query, json.dumps(list(pairs)))[0][0]

    def rows(self) -> list[dict[str, str]]:
        """Every vote, oldest first, with each participant's name and id."""
        columns = "pair", "participant", "a", "b", "on_left", *QUESTIONS
        rows = self._read(f"SELECT {', '.join(columns)} FROM votes ORDER BY time")
        named = labels(list(dict.fromkeys(row[1] for row in rows)), self.notes(NAME))
        return [
            dict(zip(columns, row, strict=True)) | {"participant": named[row[1]], "participant_id": row[1]}
            for row in rows
        ]
