"""Checkpoints and saved archives: named objects in one npz file. See docs/reference/formats.md."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ribs_qdhf.storage import format_1
from ribs_qdhf.storage.files import (
    FORMAT_VERSION,
    MAX_BYTES,
    StorageError,
    check_version,
    open_arrays,
    write_arrays,
)
from ribs_qdhf.storage.reader import NotBuiltError, Reader
from ribs_qdhf.storage.writer import Writer


class Snapshot:
    """Named objects, encoded.

    Args:
        given: Objects that a reader builds anew, such as the task. Only their names are stored.

    Attributes:
        kinds: The name of each kind of object and function in it.
    """

    def __init__(self, roots: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        writer = Writer(given)
        try:
            self.header = writer.encode({"format_version": FORMAT_VERSION, **roots})
        except RecursionError:
            raise StorageError("Cannot save values that are nested so deeply.") from None
        self.arrays, self.kinds = writer.arrays, writer.examples
        if sum(array.nbytes for array in self.arrays.values()) > MAX_BYTES:
            raise StorageError(f"Cannot save more than the limit of {MAX_BYTES // 2**30} GiB.")

    def check_readable(self, into: Mapping[str, Any], given: Mapping[str, Any], examples: Any = None) -> None:
        """Reads it back, as :func:`load_snapshot` would."""
        try:
            _read(self.header, self.arrays, into, given, examples)
        except NotBuiltError as error:
            raise StorageError(
                f"Cannot save the {error}, as it could not be read back: a file holds no code. "
                "Make one in the constructor of the class that holds it, "
                "or give that class state_dict() and load_state_dict(state)."
            ) from error
        except Exception as error:
            raise StorageError(f"Cannot save this, as it could not be read back: {error}") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it atomically."""
        header = np.frombuffer(json.dumps(self.header).encode(), np.uint8)
        write_arrays(path, {"header": header, **self.arrays})


def load_snapshot(
    path: str | os.PathLike[str], into: Mapping[str, Any], given: Mapping[str, Any], examples: Any = None
) -> dict[str, Any]:
    """Reads a file of any format.

    Args:
        into: The names to read, each with an object to load in place, or None.
        given: As for :class:`Snapshot`.
        examples: More objects of the caller's. Copies of them are loaded into.
    """
    with open_arrays(path) as arrays:
        header = json.loads(arrays["header"].tobytes())
        try:
            if check_version(path, header) == 1:
                migrated = Snapshot(format_1.snapshot_roots(header, arrays, into), {})
                return _read(migrated.header, migrated.arrays, into, given, examples)
            return _read(header, arrays, into, given, examples)
        except NotBuiltError as error:
            raise StorageError(
                f"{path} holds a {error}, which is not ours, and a file holds no code. "
                "To load an archive whose model is or has one, pass a model like it as model=."
            ) from error


def _read(
    header: Any, arrays: Mapping[str, Any], into: Mapping[str, Any], given: Mapping[str, Any], examples: Any
) -> dict[str, Any]:
    reader = Reader(header, arrays, given, [examples, *into.values()])
    roots = {name: reader.decode(header[name], like) for name, like in into.items()}
    if others := [name for name, like in into.items() if like is not None and roots[name] is not like]:
        raise ValueError(f"Its {others[0]} is of another kind than was built.")
    return roots
