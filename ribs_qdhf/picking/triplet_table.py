"""Triplets from an older study, as a CSV of item numbers or names."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.picking.names import Names
from ribs_qdhf.picking.table import Table
from ribs_qdhf.tables import letters

_REFERENCE = ("reference", "ref", "anchor", "head", "query", "target")
_CLOSER = ("closer", "nearer", "near", "similar", "positive", "winner", "chosen")
_FARTHER = ("farther", "further", "far", "dissimilar", "negative", "loser", "other", "rejected")
_FIRST, _SECOND = ("a", "first", "left"), ("b", "second", "right")
_ANSWER = ("answer", "choice", "response")
_WORDS = {
    **dict.fromkeys(_FIRST, FIRST),
    **dict.fromkeys(_SECOND, SECOND),
    **dict.fromkeys(("?", "canttell", "cannottell", "unsure", "tie"), CANT_TELL),
}


def read_triplets(
    file: str | os.PathLike[str],
    features: ArrayLike,
    names: Sequence[str] | None = None,
    *,
    first_item: int | None = None,
) -> Judgments:
    """Reads a CSV of answers, for ``judgments=`` of :func:`pick` or a scheduler.

    Its columns are ``reference``, ``closer`` and ``farther``, or ``reference``, ``a``, ``b`` and ``answer``.

    Args:
        features: ``(n, feature_dim)``, a row for each item.
        names: Each item's name, for a file that gives those.
        first_item: 0 or 1, for a file that gives item numbers. It is needed unless the file shows which.
    """
    features = np.asarray(features)
    if names is not None and len(names) != len(features):
        raise ValueError(f"There are {len(names):,} names for {len(features):,} rows of features.")
    if first_item not in (None, 0, 1):
        raise ValueError(f"Items are numbered from 0 or from 1, but not from {first_item!r}.")
    by_name = Names(() if names is None else names)
    table = Table.read(Path(file), [*_REFERENCE, *_CLOSER, *_FARTHER, *_ANSWER])
    if len(table.header) == 3 and all(_is_whole(each) or by_name(each) for each in table.header):
        table = table.without_header(["reference", "closer", "farther"])
    places, answer = _columns(table)
    rows = [row for row, cells in enumerate(table.rows) if answer is None or cells[answer]]
    if not rows:
        raise ValueError(f"{file} holds no answers.")
    item = _items(
        table, {table.rows[row][at] for row in rows for at in places}, features, by_name, first_item
    )
    triplets, answers = [], []
    for row in rows:
        cells = table.rows[row]
        try:
            triplets.append([item(cells[at]) for at in places])
            if len(set(triplets[-1])) < 3:
                raise ValueError("a triplet needs three different items")
            answers.append(
                FIRST if answer is None else _choice(cells[answer], [cells[at] for at in places[1:]])
            )
        except ValueError as error:
            raise ValueError(f"{file}, line {table.lines[row]}: {error}.") from None
    return Judgments.about(features, triplets, answers).compacted()


def _columns(table: Table) -> tuple[list[int], int | None]:
    """Those of the three items, and that of the answer unless their order gives it."""
    reference, closer, farther, first, second, answer = map(
        table.first_of, (_REFERENCE, _CLOSER, _FARTHER, _FIRST, _SECOND, _ANSWER)
    )
    if reference is not None and closer is not None and farther is not None:
        return [reference, closer, farther], None
    answer = closer if answer is None else answer
    if reference is not None and first is not None and second is not None and answer is not None:
        return [reference, first, second], answer
    raise ValueError(
        f"{table.file} needs the columns reference, closer and farther, or reference, a, b and answer. "
        f"It has {table.listed()}."
    )


def _items(
    table: Table, cells: set[str], features: np.ndarray, by_name: Names, first_item: int | None
) -> Callable[[str], int]:
    """How to read this file's items. Names come first, as they may be numbers too."""
    count = len(features)
    numbers = [int(float(cell)) for cell in cells if _is_whole(cell)]
    named = 2 * sum(bool(by_name(cell)) for cell in cells) > len(cells) or 2 * len(numbers) < len(cells)
    if first_item is None and not named:
        if min(numbers) > 0 and max(numbers) < count:
            raise ValueError(
                f"{table.file} names neither item 0 nor item {count}, so it may count from 0 or from 1. "
                "Say which with --first-item, or in Python first_item=."
            )
        first_item = int(min(numbers) > 0)

    def item(cell: str) -> int:
        if first_item is None:
            found = by_name(cell)
            if not found or (features[found] != features[found[0]]).any():  # Copies may share a name.
                raise ValueError(f"{len(found) or 'no'} items are called {cell[:60]!r}")
            return found[0]
        if not (_is_whole(cell) and 0 <= (row := int(float(cell)) - first_item) < count):
            raise ValueError(f"{cell[:60]!r} is no item number from {first_item} to {count - 1 + first_item}")
        return row

    return item


def _is_whole(cell: str) -> bool:
    """In any form, such as NumPy's ``1.2e+01``."""
    try:
        return float(cell).is_integer()
    except ValueError:
        return False


def _choice(cell: str, candidates: list[str]) -> int:
    """A bare 0, 1 or 2 is refused: 1 is the first candidate to some people, and the second to others."""
    meanings = {at for at, candidate in enumerate(candidates) if candidate.casefold() == cell.casefold()}
    meanings |= {_WORDS[word] for word in [letters(cell) or cell] if word in _WORDS}
    if len(meanings) != 1:
        raise ValueError(f"the answer {cell[:60]!r} should be either A, B or ?, or one of the two candidates")
    return meanings.pop()
