"""Reads a source: a folder of images, an npz file of features, lines of text, or a table."""

import os
from pathlib import Path
from typing import Any

from PIL import Image

from ribs_qdhf.experiments.folder.files import RUN
from ribs_qdhf.experiments.picking.material import Columns, Material
from ribs_qdhf.experiments.picking.table_source import from_table, scores_by_name
from ribs_qdhf.picking.table import MOST_MIB
from ribs_qdhf.storage.files import open_arrays
from ribs_qdhf.tables import read_text
from ribs_qdhf.validation import check_array

_OTHER_IMAGE_FORMATS = {".heic", ".heif", ".jxl", ".svg", ".dng", ".cr2", ".nef", ".arw"}


def read_source(source: Path, columns: Columns) -> Material:
    """Reads any kind of source, and refuses a choice of columns that does not apply to it."""
    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder {source}.")
    suffix = source.suffix.lower()
    if source.is_dir():
        _refuse(columns, "a folder of images", "text", "features")
        return _from_folder(source, columns.score)
    if suffix == ".npz":
        return from_arrays(source, columns)
    if suffix == ".txt" and not (columns.text or columns.features or columns.score):
        texts = [line.strip() for line in read_text(source, MOST_MIB).split("\n") if line.strip()]
        about = f"{len(texts):,} lines of text"
        return Material(len(texts), about, names=texts, texts=texts, details=lambda row: {"text": texts[row]})
    if suffix not in (".csv", ".tsv", ".txt", ""):
        raise ValueError(f"{source} is none of a folder of images, a .csv, .tsv, .txt or .npz file.")
    return from_table(source, columns)


def _refuse(columns: Columns, kind: str, *unused: str) -> None:
    if given := [name for name in unused if vars(columns)[name] is not None]:
        raise ValueError(f"--{given[0]} would change nothing with {kind}.")


def _from_folder(folder: Path, scores: str | None) -> Material:
    """Hidden files and folders are left out. Formats that Pillow lacks are read too, and so give an error."""
    Image.init()
    endings = {
        ending
        for ending, kind in Image.registered_extensions().items()
        if Image.MIME.get(kind, "")[:6] == "image/"
    }
    names, others = [], 0
    for parent, folders, files in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not _is_left_out(Path(parent, name))]
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in endings | _OTHER_IMAGE_FORMATS:
                names.append(path.relative_to(folder).as_posix())
            else:
                others += 1
    if not names:
        raise ValueError(f"{folder} holds no images.")
    names.sort()
    about = f"{len(names):,} images" + f", and left out {others:,} other files" * (others > 0)
    score = None if scores is None else scores_by_name(Path(scores), names)
    return Material(
        len(names),
        about + f", scored by {scores}" * (score is not None),
        score=score,
        names=names,
        pictures=[folder / name for name in names],
        details=lambda row: {"file": names[row]},
    )


def _is_left_out(folder: Path) -> bool:
    """An earlier pick's folder holds copies of the very images."""
    return folder.name.startswith((".", "__MACOSX")) or (folder / RUN).exists()


def _raise(error: OSError) -> None:
    raise error


def from_arrays(file: Path, columns: Columns) -> Material:
    """Reads an npz file of features, with any scores, names, texts and images."""
    with open_arrays(file) as stored:
        arrays: dict[str, Any] = dict(stored)

    def named(chosen: str | None, *usual: str) -> str | None:
        if chosen is not None and chosen not in arrays:
            raise ValueError(f"{file} has no array {chosen!r}. Its arrays are {', '.join(arrays)}.")
        return chosen or next((name for name in usual if name in arrays), None)

    tables = [name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "biuf"]
    if (features := named(columns.features, "features", *tables * (len(tables) == 1))) not in tables:
        raise ValueError(
            f"Choose the features in {file} with --features. Its tables of numbers are {tables}."
        )
    count = len(arrays[features])
    roles = {
        "score": named(columns.score, *columns.usual_scores),
        "names": named(None, "names", "name"),
        "texts": named(columns.text, "texts", "text"),
        "pictures": named(None, "images"),
    }
    found = {role: arrays[name] for role, name in roles.items() if name}
    for role, array in found.items():
        if array.shape[:1] != (count,) or (
            array.ndim not in (3, 4) if role == "pictures" else array.ndim != 1
        ):
            raise ValueError(
                f"In {file}, {roles[role]} has shape {array.shape}, which does not fit {count:,} items."
            )
    if "score" in found:
        found["score"] = check_array(f"In {file}, {roles['score']}", found["score"], ())
    about = f"{count:,} rows of {features!r}" + f", scored by {roles['score']!r}" * ("score" in found)

    def details(row: int) -> dict[str, Any]:
        return {role[:-1]: str(found[role][row]) for role in ("names", "texts") if role in found}

    return Material(count, about, arrays[features], **found, details=details)
