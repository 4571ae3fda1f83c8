"""CSV, to and from spreadsheets. Every table that people save or type is read through this module."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

SEPARATORS = ",;\t|"
_FENCED = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.DOTALL)  # As a chat model gives a file.
# A spreadsheet that is set to split at semicolons or tabs starts a cell after those too.
_BEFORE_A_FORMULA = re.compile(r"(^|[;\t])(?=[^\S\t]*[=+@-])")


def csv_text(rows: list[dict[str, Any]]) -> str:
    """A table in which text stays text: a spreadsheet would run a cell that starts like a formula."""
    inert = cache(partial(_BEFORE_A_FORMULA.sub, r"\1'"))
    columns = list(dict.fromkeys(chain.from_iterable(rows)))
    table = chain([columns], (map(row.get, columns) for row in rows))
    csv.writer(text := io.StringIO()).writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in table
    )
    return text.getvalue()


def spreadsheet(rows: list[dict[str, Any]]) -> bytes:
    """:func:`csv_text` with a byte order mark, without which Excel misreads all but ASCII."""
    return csv_text(rows).encode("utf-8-sig")


def letters(text: str) -> str:
    """Text without its case, width, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text)).lower()


def read_text(file: Path, most_mib: int, *, lenient: bool = False) -> str:
    """A UTF-8 file's text, with no byte order marks, of which joined files have several.

    Args:
        lenient: Whether to let through stray bytes, for a caller that checks the cells that it uses.
    """
    if file.stat().st_size > most_mib * 2**20:
        raise ValueError(f"{file} is larger than the limit of {most_mib:,} MiB.")
    advice = 'Save it as UTF-8, which a spreadsheet calls "CSV UTF-8".'
    try:
        text = file.read_text("utf-8", "replace" if lenient else "strict")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file} is not UTF-8 text ({error}). {advice}") from None
    if "\0" in (text[:10] if lenient else text):
        raise ValueError(f"{file} is not UTF-8 text: it has zero bytes, like a workbook or UTF-16. {advice}")
    return _FENCED.sub(r"\1\2", text.replace("\ufeff", ""))


class RowReader:
    """Splits the text of ``file`` into rows. The separator may change on the way, as in joined files."""

    def __init__(self, file: Path, text: str) -> None:
        self._file, self._lines = file, io.StringIO(text + "\n\n")
        self._lines_read, self._last_line = 0, text.count("\n") + 2

    def rows(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Yields the first line and the cells of each row with content that has not been read yet."""
        reader = csv.reader(self._lines, delimiter=separator, skipinitialspace=separator != "\t")
        before = self._lines_read
        try:
            for row in reader:
                if row and before + reader.line_num == self._last_line:  # It is empty, unless inside a cell.
                    raise csv.Error("a quotation mark is never closed.")
                line, self._lines_read = self._lines_read + 1, before + reader.line_num
                if any(cells := list(map(str.strip, row))):
                    yield line, cells
        except csv.Error as error:
            raise ValueError(f"{self._file}, line {self._lines_read + 1}: {error}") from error


class Header(NamedTuple):
    """A table's header, and a reader for what is below it."""

    line: int
    cells: list[str]
    separator: str
    below: RowReader


def find_header(file: Path, text: str, is_header: Callable[[list[str]], bool]) -> Header | None:
    """The first row that is a header, under any separator."""
    first = None
    for separator in SEPARATORS:
        reader = RowReader(file, text)
        with suppress(ValueError):  # Under the wrong separator, a quotation can seem to run on for ever.
            for line, cells in reader.rows(separator):
                if first and line >= first.line:
                    break
                if is_header(cells):
                    first = Header(line, cells, separator, reader)
                    break
    return first
