"""Saving an archive with its model and judgments."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ribs.archives import ArchiveBase

from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.storage.files import CHECKPOINT
from ribs_qdhf.storage.snapshot import load_snapshot, save_snapshot


class SavedArchive(NamedTuple):
    """An archive, and the judgments saved with it, if any were."""

    archive: Any
    judgments: Judgments | None


def save_archive(
    path: str | os.PathLike[str], archive: ArchiveBase, judgments: Judgments | None = None
) -> None:
    """Writes the archive, with its model and reserve, and the judgments to one npz file, atomically."""
    if not isinstance(archive, ArchiveBase):
        raise TypeError(
            f"Expected an archive, such as scheduler.archive, but got a {type(archive).__name__}."
        )
    save_snapshot(path, {"archive": archive, "judgments": judgments}, {})


def load_archive(path: str | os.PathLike[str], *, model: MeasureModel | None = None) -> SavedArchive:
    """Reads what :func:`save_archive` wrote, or the last checkpoint of a run folder.

    Args:
        model: Needed if the archive's model is a torch module or a class of your own, since the file holds no
            code: an unfitted one, built the same way.
    """
    file = Path(path) / CHECKPOINT if Path(path).is_dir() else path
    if file != path and not Path(file).exists():
        raise FileNotFoundError(
            f"{path} has no {CHECKPOINT}. A study keeps none for finished runs: read their elites.npz."
        )
    return SavedArchive(**load_snapshot(file, ["archive", "judgments"], {}, examples=model))
