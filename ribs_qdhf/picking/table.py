"""A CSV whose columns are not known beforehand, read as people save it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from ribs_qdhf.tables import SEPARATORS, RowReader, letters, read_text

MOST_MIB = 1024
_LOOKED_AT = 200  # Rows, for the separator and the header.
_NUMBER = (
    r"[+-]?(?:\d{{1,3}}(?:[{thousands} ']\d{{3}})+|\d*)(?:[{decimal}]\d*)?(?<=[\d.,])(?:[eE][+-]?\d+)?%?"
)
_NUMBER_STYLES = {
    decimal: re.compile(_NUMBER.format(decimal=decimal, thousands=thousands))
    for decimal, thousands in (".,", ",.")
}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_TIDIED = str.maketrans({"−": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"} | dict.fromkeys("$€£¥"))


@dataclass(frozen=True)
class Table:
    """Rows of equal length under a header. Empty rows, titles above and a total below are left out.

    Attributes:
        header_line: The header's line in the file.
        lines: Each row's.
    """

    file: Path
    separator: str
    header_line: int
    header: list[str]
    lines: list[int]
    rows: list[list[str]]

    @classmethod
    def read(cls, file: Path, known: Collection[str] = ()) -> Table:
        """Reads a file. A row with one of the ``known`` names is preferred as the header."""
        text = read_text(file, MOST_MIB)
        separator = max(SEPARATORS, key=lambda each: _fit(RowReader(file, text[: 2**22]), each))
        rows = list(RowReader(file, text).rows(separator))
        if not rows:
            raise ValueError(f"{file} is empty.")
        at = _header_place([cells for _, cells in rows[:_LOOKED_AT]], set(map(letters, known)))
        (header_line, header), rows = rows[at], [row for row in rows[at + 1 :] if row[1] != rows[at][1]]
        if rows and _is_a_total(rows[-1][1]):
            rows.pop()
        width = max(place for place, cell in enumerate(header) if cell) + 1
        for line, cells in rows:
            if len(cells) < width or any(cells[width:]):
                raise ValueError(
                    f"{file} is ragged: the header on line {header_line} has {width} cells, but line {line} "
                    f"has {len(cells)}. Text that holds a {separator!r} needs quotation marks around it."
                )
        used = [at for at in range(width) if header[at] or any(cells[at] for _, cells in rows)]
        header, *body = (
            cells if len(cells) == len(used) else [cells[at] for at in used]
            for cells in (header, *(cells for _, cells in rows))
        )
        return cls(file, separator, header_line, header, [line for line, _ in rows], body)

    def without_header(self, names: Sequence[str]) -> Table:
        """For a file whose first row is data too."""
        lines, rows = [self.header_line, *self.lines], [self.header, *self.rows]
        return Table(self.file, self.separator, 0, list(names), lines, rows)

    def place(self, name: str) -> int:
        """The number of a column. Case, spaces and punctuation count only where they tell two apart."""
        for form in (str.strip, letters):
            if len(found := [at for at, each in enumerate(self.header) if form(each) == form(name)]) == 1:
                return found[0]
        problem = "several columns" if found else "no column"
        raise ValueError(f"{self.file} has {problem} {name!r}. Its columns are {self.listed()}.")

    def first_of(self, names: Sequence[str]) -> int | None:
        """The column with the first of these names that there is."""
        present = set(map(letters, self.header))
        return next((self.place(name) for name in names if name in present), None)

    def listed(self, places: Sequence[int] | None = None) -> str:
        """Columns' names, for a message."""
        names = self.header if places is None else [self.header[at] for at in places]
        return ", ".join(repr(name[:40]) for name in names[:12]) + f" and {len(names) - 12} more" * (
            len(names) > 12
        )

    def texts(self, place: int) -> list[str]:
        """A column's cells."""
        return [cells[place] for cells in self.rows]

    def is_numeric(self, place: int) -> bool:
        """Whether a column is meant to hold numbers, though a few cells may not."""
        cells = [cells[place] for cells in self.rows[:_LOOKED_AT] if cells[place]]
        return 2 * sum(map(is_number, cells)) > len(cells)

    def matrix(self, places: Sequence[int]) -> np.ndarray:
        """The :meth:`numbers` of several columns. Plain ones are read by row, as they lie in memory."""
        with suppress(ValueError):
            cells = list(map(itemgetter(*places), self.rows))
            if np.isfinite(numbers := np.array(cells, float).reshape(-1, len(places))).all():
                return numbers
        return np.column_stack(list(map(self.numbers, places)))

    def numbers(self, place: int) -> np.ndarray:
        """A column's cells as finite numbers, with a decimal point or comma and any thousands marks."""
        cells = self.texts(place)
        with suppress(ValueError):
            if np.isfinite(numbers := np.array(cells, float)).all():
                return numbers
        tidy = list(map(_tidy, cells))
        misfits = {
            decimal: [row for row, cell in enumerate(tidy) if not (is_number(cell) and style.fullmatch(cell))]
            for decimal, style in _NUMBER_STYLES.items()
        }
        # A spreadsheet separates by semicolons just where it writes decimal commas.
        decimal = min(",." if self.separator == ";" else ".,", key=lambda each: len(misfits[each]))
        if misfits[decimal]:
            raise self._refusal(misfits[decimal][0], place, "which is no number like the others")
        commas = [row for row, cell in enumerate(tidy) if "," in cell]
        if commas and not any(misfits.values()) and self.separator != ";":
            raise self._refusal(
                commas[0], place, "whose comma may mark decimals or thousands. Write it without"
            )
        plain = [re.sub(rf"[^\deE+\-{decimal}]", "", cell).replace(",", ".") for cell in tidy]
        return np.array(plain, float) / [100 if cell.endswith("%") else 1 for cell in tidy]

    def _refusal(self, row: int, place: int, problem: str) -> ValueError:
        cell = self.rows[row][place][:40]
        return ValueError(
            f"{self.file}, line {self.lines[row]}: {self.listed([place])} is {cell!r}, {problem}."
        )


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any style."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    cell = _tidy(cell)
    return any(map(str.isdecimal, cell)) and any(style.fullmatch(cell) for style in _NUMBER_STYLES.values())


def _is_a_total(cells: list[str]) -> bool:
    label, *others = filter(None, cells)
    return letters(label) in _TOTALS and bool(others) and all(map(is_number, others))


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_TIDIED).strip().replace(" %", "%")


def _fit(reader: RowReader, separator: str) -> tuple[float, int]:
    """The share of the first rows that a separator splits alike, and into how many. Zeros if under half."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):  # Under the wrong separator, a quotation can seem to run on for ever.
        for _, cells in islice(reader.rows(separator), _LOOKED_AT):
            widths[len(cells)] += 1
    count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
    return (count / widths.total(), width) if count and 2 * count >= widths.total() else (0, 0)


def _header_place(rows: list[list[str]], known: set[str]) -> int:
    """The first row that is mostly filled, or has known names. A single one may be a cell of data."""
    filled = [sum(map(bool, cells)) for cells in rows]
    width = max(Counter(filled).items(), key=lambda each: each[::-1])[0]
    for at, cells in enumerate(rows[:10]):
        names = len(known & set(map(letters, cells)))
        if names > 1 or (names and (width == 1 or max(filled[:at], default=0) < filled[at])):
            return at
    # pandas leaves the cell above its row numbers empty.
    return next(at for at, cells in enumerate(rows) if 2 * (filled[at] + (not cells[0])) > width)
