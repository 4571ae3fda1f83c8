"""An SQLite file with a format version, which fails with a clear error when it is damaged or too new."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self


class StoreError(OSError, ValueError):
    """A file of answers is damaged, of a newer format, or cannot be written."""


class Database:
    """Each method that writes has committed when it returns, and any thread may call it.

    Args:
        path: The file. ``":memory:"`` keeps nothing.
        create: Whether to make the file if there is none.
    """

    _CONTENT: ClassVar[str]
    _SIGNATURE: ClassVar[bytes]  # Four bytes, for SQLite's application_id.
    _TABLES: ClassVar[str]  # Those of version 1.
    _UPGRADES: ClassVar[
        tuple[str, ...]
    ] = ()  # The SQL that leads to each later one, at a file's first write.

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        self.path = Path(path)
        self._lock = threading.RLock()
        in_memory = path == ":memory:"
        if not in_memory and not self.path.exists():
            if not create:
                raise FileNotFoundError(f"There is no file of {self._CONTENT} at {path}.")
            self._create(self.path, self._set_up)
        with self._explained("read"):
            self._db = sqlite3.connect(path, check_same_thread=False)
            try:
                if in_memory:
                    self._set_up(self._db)
                self._read_where_nothing_can_be_written()
                self._check()
                self._db.execute("PRAGMA synchronous = NORMAL")
            except BaseException:
                self._db.close()
                raise
        self._has_written = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the file."""
        with self._lock:
            self._db.close()

    def copy_to(self, path: Path) -> None:
        """Writes a file with the same content."""
        with self._lock:
            self._create(path, self._db.backup)

    def sync_every_commit(self) -> None:
        """Makes each commit outlast a power cut too, and not only a killed process. That takes longer."""
        self._read("PRAGMA synchronous = FULL")

    def _set_up(self, db: sqlite3.Connection) -> None:
        db.executescript(f"""
            PRAGMA synchronous = OFF;
            BEGIN;
            PRAGMA application_id = {int.from_bytes(self._SIGNATURE)};
            PRAGMA user_version = {1 + len(self._UPGRADES)};
            {self._TABLES}
            {"".join(self._UPGRADES)}
            COMMIT;
        """)

    def _create(self, path: Path, fill: Callable[[sqlite3.Connection], None]) -> None:
        """Makes a file whole or not at all, so that an empty one is always a damaged one."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.unlink(missing_ok=True)
        with self._explained("write"), closing(sqlite3.connect(draft)) as db:
            fill(db)
            db.execute("PRAGMA journal_mode = DELETE")
        draft.replace(path)

    def _read_where_nothing_can_be_written(self) -> None:
        """SQLite writes beside a file that has a journal or a WAL. If it can't, it reads a copy."""
        try:
            self._db.execute("SELECT count(*) FROM sqlite_schema")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
            self._db.close()
            self._db = sqlite3.connect(":memory:", check_same_thread=False)
            with tempfile.TemporaryDirectory() as scratch:
                for ending in ("", "-wal", "-journal"):
                    with suppress(FileNotFoundError):
                        shutil.copyfile(f"{self.path}{ending}", Path(scratch, f"copy{ending}"))
                with closing(sqlite3.connect(Path(scratch, "copy"))) as copy:
                    copy.backup(self._db)
            self._db.execute("PRAGMA query_only = ON")

    def _check(self) -> None:
        def pragma(name: str) -> Any:
            return self._db.execute(f"PRAGMA {name}").fetchone()[0]

        if pragma("application_id") != int.from_bytes(self._SIGNATURE):
            raise StoreError(f"{self.path} is empty, or is not a file of {self._CONTENT}.")
        if (version := pragma("user_version")) > (newest := 1 + len(self._UPGRADES)):
            raise StoreError(
                f"{self.path} has format version {version}, and this ribs-qdhf reads up to {newest}. "
                "Upgrade it."
            )
        if self._db.execute("SELECT 1 FROM sqlite_schema WHERE type IN ('view', 'trigger')").fetchone():
            raise StoreError(
                f"{self.path} has a view or a trigger, which would run SQL from the file. Drop it."
            )
        cut_short = self.path.is_file() and self.path.stat().st_size % pragma("page_size")
        if cut_short or pragma("quick_check(1)") != "ok":
            raise StoreError(f"{self.path} is truncated or damaged.")

    def _read(self, query: str, *parameters: Any) -> list[Any]:
        with self._lock, self._explained("read"):
            return self._db.execute(query, parameters).fetchall()

    def _read_new(self, query: str, *parameters: Any) -> list[Any]:
        """Reads tables that an upgrade brings. Reading never upgrades, since a file may be read-only."""
        return [] if self._due_upgrades() else self._read(query, *parameters)

    def _due_upgrades(self) -> tuple[str, ...]:
        return self._UPGRADES[self._read("PRAGMA user_version")[0][0] - 1 :]

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained("write"), self._db:
            if not self._has_written:
                # WAL is unsafe on a network file system. The switch waits for a time when no one else reads.
                with suppress(sqlite3.OperationalError):
                    self._db.execute("PRAGMA journal_mode = DELETE")
                if upgrades := "".join(self._due_upgrades()):
                    newest = 1 + len(self._UPGRADES)
                    self._db.executescript(f"BEGIN; {upgrades} PRAGMA user_version = {newest}; COMMIT;")
                self._has_written = True
            yield self._db

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            damaged = getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            hint = " The file is truncated or damaged." if damaged else ""
            raise StoreError(
                f"Could not {verb} the {self._CONTENT} in {self.path}: {error}.{hint}"
            ) from error
