"""Writing files atomically, reading them warily, and the version of the stored formats."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ribs_qdhf.rows import plain

FORMAT_VERSION = 2
CHECKPOINT = "checkpoint.npz"
MAX_BYTES = 64 * 2**30
# Our files are not compressed. Another tool may have done that, but a small one must not swell without bound.
_MAX_SWELLING, _ALWAYS_ALLOWED_BYTES = 20, 2**28


class StorageError(ValueError):
    """A stored file is damaged, too new, or not what was expected."""


@contextmanager
def as_storage_error(path: str | os.PathLike[str]) -> Iterator[None]:
    """Blames the file for whatever goes wrong in the block."""
    try:
        yield
    except Exception as error:
        if isinstance(error, StorageError) and str(error).startswith(str(path)):
            raise
        cause = f"{type(error).__name__} " * (not isinstance(error, ValueError)) + str(error)[:300]
        raise StorageError(f"{path} is damaged, or does not fit what reads it: {cause}") from error


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Writes an npz file atomically, without pickling."""
    for name, array in arrays.items():
        if np.asarray(array).dtype.hasobject:
            raise ValueError(f"Cannot save {name!r}, as it holds Python objects.")
    with atomic_write(path) as file:
        np.savez(file, **arrays)


@contextmanager
def open_arrays(path: str | os.PathLike[str]) -> Iterator[Mapping[str, np.ndarray]]:
    """Opens an npz file without unpickling, inside :func:`as_storage_error`."""
    with open(path, "rb") as file, as_storage_error(path):
        with zipfile.ZipFile(file) as members:
            size = sum(member.file_size for member in members.infolist())
        if size > min(MAX_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_SWELLING * os.path.getsize(path))):
            raise StorageError(
                f"{path} unpacks to more than the limit: {MAX_BYTES // 2**30} GiB, "
                f"and {_MAX_SWELLING} times its size."
            )
        file.seek(0)
        with np.load(file, allow_pickle=False) as arrays:
            yield arrays


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that replaces ``path`` once it is wholly on disk. A failure leaves ``path`` as it was."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # In someone else's folder, it could be a link to any file.
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"Could not write {path}, which is left as it was: {error.strerror}"
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())


def to_json(content: Any) -> str:
    """Indented JSON, in which paths and NumPy values become plain ones."""
    return json.dumps(content, indent=2, default=lambda value: plain(value, os.fspath)) + "\n"


def write_json(path: Path, content: Any) -> None:
    """Writes JSON atomically."""
    write_text(path, to_json(content))


def check_version(path: str | os.PathLike[str], header: Any) -> int:
    """Returns a file's ``format_version``, if this release can read it."""
    version = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(version, int) or version < 1:
        raise StorageError(f"{path} has no format version, so ribs-qdhf did not write it.")
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, but this ribs-qdhf reads up to {FORMAT_VERSION}. Upgrade."
        )
    return version
