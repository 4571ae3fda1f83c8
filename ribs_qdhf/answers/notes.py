"""What people say beside their answers or votes, such as their names."""

import json
import os
from collections.abc import Mapping
from typing import Any

from ribs_qdhf.answers.database import Database

NOTES_TABLE = "CREATE TABLE notes (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));"
NAME = "name"


class NotedDatabase(Database):
    """A file whose first upgrade brought :data:`NOTES_TABLE`."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        super().__init__(path, create=create)
        self._notes: dict[str, Mapping[str, Any]] = {}

    def notes(self, kind: str) -> Mapping[str, Any]:
        """The notes of one kind by their keys, oldest first. It is the same object until one changes."""
        if (known := self._notes.get(kind)) is not None:
            return known
        with self._lock:
            rows = self._read_new("SELECT key, value FROM notes WHERE kind = ? ORDER BY rowid", kind)
            return self._notes.setdefault(kind, {key: json.loads(value) for key, value in rows})

    def note(self, kind: str, key: str, value: Any) -> None:
        """Commits a note of JSON data. None deletes it."""
        if self.notes(kind).get(key) == value:
            return
        with self._writing() as db:
            db.execute("DELETE FROM notes WHERE kind = ? AND key = ?", (kind, key))
            if value is not None:
                db.execute("INSERT INTO notes VALUES (?, ?, ?)", (kind, key, json.dumps(value)))
            db.commit()
            notes = {**self.notes(kind), key: value}
            self._notes[kind] = {key: value for key, value in notes.items() if value is not None}


def labels(participants: list[str], names: Mapping[str, str]) -> dict[str, str]:
    """A different label for each participant: their name, or else their id. A second Sam is "Sam (2)"."""
    by_label: dict[str, str] = {}
    counts: dict[str, int] = {}
    for participant in participants:
        label = name = names.get(participant, participant)
        while label in by_label:
            counts[name] = counts.get(name, 1) + 1
            label = f"{name} ({counts[name]})"
        by_label[label] = participant
    return {participant: label for label, participant in by_label.items()}
