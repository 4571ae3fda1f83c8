"""A model's replies on disk, so that none is paid for twice."""

import json
from hashlib import sha256
from typing import Any

from ribs_qdhf.answers.database import Database

FILE_NAME = "model-replies.sqlite"


class ReplyStore(Database):
    """Holds a hash of each request and the choice made. Nothing else that was sent or received is kept."""

    _CONTENT, _SIGNATURE = "a model's replies", b"QDMR"
    _TABLES = "CREATE TABLE replies (request BLOB PRIMARY KEY, choice INTEGER NOT NULL) WITHOUT ROWID;"

    def __len__(self) -> int:
        return self._read("SELECT count(*) FROM replies")[0][0]

    def choice(self, request: bytes) -> int | None:
        """The choice that a request got, if it was answered."""
        rows = self._read("SELECT choice FROM replies WHERE request = ?", request)
        return rows[0][0] if rows else None

    def add(self, request: bytes, choice: int) -> None:
        """Commits a choice. Of two to one request, the first stands."""
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (request, choice))


def request_key(model: str, messages: list[dict[str, Any]]) -> bytes:
    """Another model, or other words, make another request. The address does not, as a port may change."""
    return sha256(json.dumps([model, messages]).encode()).digest()
