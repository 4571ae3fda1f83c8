"""Which of a table's columns are the text or the features, the score, and the items' names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from ribs_qdhf.experiments.picking.material import SCORES, Columns, Material
from ribs_qdhf.picking.canonical import row_hashes
from ribs_qdhf.picking.names import Names
from ribs_qdhf.picking.table import Table, is_number
from ribs_qdhf.tables import letters

_NAMES = ("name", "file", "filename", "image", "path", "id", "key", "item")
_NOT_FEATURES = (*_NAMES, *SCORES, "", "index", "row", "unnamed0", "label")
_PROSE_WORDS = 4
_VECTOR_COLUMNS = 16


def from_table(file: Path, columns: Columns) -> Material:
    """Reads a CSV with a column of text, or with columns of numbers."""
    if columns.text is not None and columns.features is not None:
        raise ValueError("A table is picked from by its --text or by its --features, and not by both.")
    wanted = columns.features.split(",") if columns.features else []
    table = Table.read(
        file, ["text", *SCORES, *_NAMES, *wanted, *filter(None, [columns.text, columns.score])]
    )
    counted = [cell for cell in table.header if cell]
    if any(map(is_number, counted)) and counted != list(map(str, range(len(counted)))):
        table = _with_numbered_columns(table)
    if not table.rows:
        raise ValueError(f"{file} has a header and no rows.")
    score = table.first_of(columns.usual_scores) if columns.score is None else table.place(columns.score)
    text, numeric = _content(table, columns.text, list(dict.fromkeys(map(table.place, wanted))), score)
    about = f"the text {table.listed([text])}" if text is not None else f"the numbers {table.listed(numeric)}"
    about += "" if score is None else f", scored by {table.listed([score])}"
    if text is not None and "" in (texts := table.texts(text)):
        raise ValueError(f"{file}, line {table.lines[texts.index('')]}: {table.listed([text])} is empty.")
    features = table.matrix(numeric) if numeric else np.empty((len(table.rows), 0))
    numbers = dict(zip(numeric, features.T, strict=True))
    name = next((at for at in (table.first_of(_NAMES), text, _label(table)) if at is not None), None)
    headings, units = _distinct(table.header), _units(table, numeric, features) if numeric else 1.0

    def details(row: int) -> dict[str, Any]:
        cells = enumerate(zip(headings, table.rows[row], strict=True))
        return {
            heading: numbers[at][row] if at in numbers else cell
            for at, (heading, cell) in cells
            if at != score
        }

    return Material(
        len(table.rows),
        f"{len(table.rows):,} rows, by {about}",
        features=features / units if numeric else None,
        units=units,
        score=None if score is None else table.numbers(score),
        names=None if name is None else table.texts(name),
        texts=None if text is None else table.texts(text),
        details=details,
    )


def scores_by_name(file: Path, names: Sequence[str]) -> np.ndarray:
    """Reads a CSV that gives a score to each of a folder's files."""
    if not file.is_file():
        raise FileNotFoundError(
            f"For a folder, --score is a CSV of file names and scores. There is no {file}."
        )
    table = Table.read(file, [*SCORES, *_NAMES])
    name, score = table.first_of(_NAMES), table.first_of(SCORES)
    if name is None or score is None:
        raise ValueError(f"{file} needs the columns file and score. It has {table.listed()}.")
    scores, rows_of = np.full(len(names), np.nan), Names(names)
    for line, cell, value in zip(table.lines, table.texts(name), table.numbers(score), strict=True):
        if len(rows := rows_of(cell)) > 1:
            raise ValueError(f"{file}, line {line}: {len(rows)} files are called {cell!r}.")
        if rows and scores[rows[0]] != value and not np.isnan(scores[rows[0]]):
            raise ValueError(f"{file}, line {line}: {cell!r} already has another score.")
        scores[rows] = value
    if len(missing := np.flatnonzero(np.isnan(scores))):
        raise ValueError(f"{file} has no score for {len(missing):,} images, such as {names[missing[0]]}.")
    return scores


def _with_numbered_columns(table: Table) -> Table:
    """A first row is data if it has numbers just where the other rows have."""
    if not all(is_number(cell) == table.is_numeric(at) for at, cell in enumerate(table.header)):
        return table
    if not all(map(is_number, table.header)):
        raise ValueError(
            f"{table.file}, line {table.header_line} looks like data: {table.listed()}. "
            "The first row must name the columns, in words."
        )
    return table.without_header(list(map(str, range(len(table.header)))))


def _content(
    table: Table, text: str | None, numeric: list[int], score: int | None
) -> tuple[int | None, list[int]]:
    """The column of text, or those of numbers."""
    if numeric:
        return None, numeric
    if (named := table.first_of(["text"]) if text is None else table.place(text)) is not None:
        return named, []
    free = [at for at in range(len(table.header)) if at != score and any(row[at] for row in table.rows)]
    worded = [at for at in free if not table.is_numeric(at)]
    prose = [
        at for at in worded if median(len(cell.split()) for cell in table.texts(at) if cell) >= _PROSE_WORDS
    ]
    numeric = [at for at in free if at not in worded and not _is_a_label(table.header[at])]
    if numeric and not prose:
        return None, numeric
    if len(texts := prose or [at for at in worded if not _is_a_label(table.header[at])] or worded) != 1:
        raise ValueError(
            f"{table.file} has {table.listed()}. Choose one with --text, or some with --features."
        )
    if len(table.header[texts[0]].split()) > 2:
        raise ValueError(
            f"{table.file}, line {table.header_line}: {table.listed(texts)} may be an item or a heading. "
            "Put a row of headings above the items, or name this one with --text."
        )
    return texts[0], []


def _is_a_label(heading: str) -> bool:
    return letters(heading) in _NOT_FEATURES or bool(re.search(r"([\W_][iI]|[a-z]I)[dD]$", heading))


def _label(table: Table) -> int | None:
    return next((at for at in range(len(table.header)) if not table.is_numeric(at)), None)


def _units(table: Table, places: list[int], features: np.ndarray) -> np.ndarray:
    """Each column's spread. Many numbered ones are a vector, which keeps its proportions."""
    # Neither the rows' order nor their copies count.
    variances = features[np.unique(row_hashes(features), return_index=True)[1]].var(axis=0)
    stems = np.array([re.sub(r"\d", "", letters(table.header[at])) for at in places])
    for stem, count in Counter(stems).items():
        if count >= _VECTOR_COLUMNS:
            variances[stems == stem] = variances[stems == stem].mean()
    # Rounding gives a constant column a tiny spread.
    return np.where(np.ptp(features, axis=0) > 0, np.sqrt(variances), 1)


def _distinct(headings: list[str]) -> list[str]:
    return [
        name if name and name not in headings[:at] else f"{name} {at + 1}".strip()
        for at, name in enumerate(headings)
    ]
