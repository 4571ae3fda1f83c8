"""CSV, to and from spreadsheets."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

MAX_CSV_BYTES = 64 * 2**20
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


def read_csv(
    file: Path, is_header: Callable[[list[str]], bool], wanted: str
) -> Iterator[tuple[int, tuple[str, ...], list[str]]]:
    """Yields each row that has content and is below a header: its line, the latest header, and its cells.

    Files that were joined may differ in their columns and separators.

    Args:
        wanted: What ``is_header`` looks for, in words.
    """
    if file.stat().st_size > MAX_CSV_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_CSV_BYTES // 2**20} MiB.")
    # Files that were joined have a byte order mark each.
    text = file.read_text("utf-8", errors="replace").replace("\ufeff", "") + "\n\n"
    if "\0" in text[:10]:
        raise ValueError(f'{file} is a workbook or UTF-16. Save it as "CSV UTF-8".')
    if (found := _first_header(text, is_header)) is None:
        raise ValueError(f'{file} has no header with {wanted}. Save it as "CSV UTF-8".')
    (header, separator, done), lines = found, list(io.StringIO(text))
    rest = iter(lines[done:])
    while done < len(lines):
        reader, line = _reader(rest, separator), done + 1
        try:
            row, done = next(reader), done + reader.line_num
        except csv.Error as error:
            raise ValueError(f"{file}, line {line}: {error}") from error
        if row and done == len(lines):  # That line is empty, unless it is inside a cell.
            raise ValueError(f"{file}, line {line}: a quotation mark is never closed.")
        if len(row) == 1 and (found := _first_header(row[0], is_header)):
            header, separator, _ = found
        elif is_header(row):
            header = tuple(row)
        elif any(cells := [cell.strip() for cell in row]) and not cells[0].startswith(("```", "sep=")):
            yield line, header, cells


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def _first_header(
    text: str, is_header: Callable[[list[str]], bool]
) -> tuple[tuple[str, ...], str, int] | None:
    """The header, its separator, and its last line."""
    found: list[tuple[tuple[str, ...], str, int]] = []
    for separator in ",;\t|":
        reader = _reader(io.StringIO(text), separator)
        with suppress(csv.Error):  # Under the wrong separator, a quotation can seem to run on for ever.
            for row in reader:
                if found and reader.line_num >= found[-1][2]:
                    break
                if is_header(row):
                    found.append((tuple(row), separator, reader.line_num))
    return found[-1] if found else None
