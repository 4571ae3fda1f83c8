"""Atomic writes, and the version of the stored formats."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.npz"


class StorageError(ValueError):
    """A stored file is damaged, too new, or not what was expected."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that replaces ``path`` once it is wholly on disk. A failure leaves ``path`` as it was."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"Could not write {path}, which is left as it was: {error.strerror}"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())


def to_json(content: Any) -> str:
    """Indented JSON, in which paths and NumPy values become plain ones."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else os.fspath(value)

    return json.dumps(content, indent=2, default=plain) + "\n"


def write_json(path: Path, content: Any) -> None:
    """Writes JSON atomically."""
    write_text(path, to_json(content))


def check_version(path: str | os.PathLike[str], header: Any) -> None:
    """Refuses a file whose ``format_version`` this release cannot read."""
    version = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(version, int):
        raise StorageError(f"{path} has no format version, so ribs-qdhf did not write it.")
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, but this ribs-qdhf reads up to {FORMAT_VERSION}. Upgrade."
        )
