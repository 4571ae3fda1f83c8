"""Saving an archive with its model and judgments."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ribs.archives import ArchiveBase

from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.storage.declarations import BLANKS, declaration_of
from ribs_qdhf.storage.files import CHECKPOINT, StorageError, as_storage_error
from ribs_qdhf.storage.snapshot import Snapshot, load_snapshot
from ribs_qdhf.storage.writer import is_known_by_name


class SavedArchive(NamedTuple):
    """An archive, and the judgments saved with it, if any were."""

    archive: Any
    judgments: Judgments | None


def save_archive(
    path: str | os.PathLike[str], archive: ArchiveBase, judgments: Judgments | None = None
) -> None:
    """Writes the archive, with its model and reserve, and the judgments to one npz file, atomically.

    Raises:
        StorageError: If :func:`load_archive` could not read it back. Nothing is then written.
    """
    if not isinstance(archive, ArchiveBase):
        raise TypeError(
            f"Expected an archive, such as scheduler.archive, but got a {type(archive).__name__}."
        )
    snapshot = Snapshot(
        {"archive": archive, "judgments": None if judgments is None else judgments.state_dict()}, {}
    )
    for name, each in snapshot.kinds.items():
        if callable(each) and not is_known_by_name(each):
            raise StorageError(
                f"Cannot save the function {name}, as what it holds could not be read back. "
                "Define it at the top of its module, or give the model state_dict() and load_state_dict()."
            )
    # A reader can pass one model.
    models = [each for each in snapshot.kinds.values() if isinstance(each, MeasureModel)]
    own = next((each for each in models if declaration_of(each).tag not in BLANKS), None)
    snapshot.check_readable({"archive": None}, {}, own)
    snapshot.save(path)


def load_archive(path: str | os.PathLike[str], *, model: MeasureModel | None = None) -> SavedArchive:
    """Reads what :func:`save_archive` wrote, or the last checkpoint of a run folder. It only reads data.

    Args:
        model: Needed if the archive's model is a torch module or a class of your own, since the file holds no
            code: an unfitted one, built the same way.
    """
    file = Path(path) / CHECKPOINT if Path(path).is_dir() else path
    if file != path and not Path(file).exists():
        raise FileNotFoundError(
            f"{path} has no {CHECKPOINT}. A study keeps none for finished runs: read their elites.npz."
        )
    archive, judgments = load_snapshot(file, {"archive": None, "judgments": None}, {}, model).values()
    with as_storage_error(file):
        if not isinstance(archive, ArchiveBase):
            raise ValueError(f"It holds a {type(archive).__name__}, and no archive.")
        return SavedArchive(archive, None if judgments is None else Judgments.from_state(judgments))
