"""CSV, to and from spreadsheets."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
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
    file: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, list[list[str]]]]:
    """Yields each row below the header that has content: its line, and what it has under each name.

    The header is the first row with the ``required`` names. Several columns may have one name, since crowd
    platforms write ``Input.answer`` and ``Answer.answer``. Empty cells are left out.
    """
    if file.stat().st_size > MAX_CSV_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_CSV_BYTES // 2**20} MiB.")
    # Files that were joined have a byte order mark each.
    text = file.read_text("utf-8", errors="replace").replace("\ufeff", "") + "\n\n"
    if "\0" in text[:10]:
        raise ValueError(f'{file} is a workbook or UTF-16. Save it as "CSV UTF-8".')
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
        try:
            header = next((row for row in reader if set(required) <= set(_names(row))), None)
        except csv.Error:  # Under the wrong separator, a quotation can seem to run on for ever.
            continue
        if header:
            break
    else:
        columns = " and ".join(required)
        raise ValueError(f'{file} has no header with the columns {columns}. Save it as "CSV UTF-8".')
    places = [
        [n for n, name in enumerate(_names(header)) if name == wanted] for wanted in (*required, *optional)
    ]
    line, last_line = reader.line_num + 1, text.count("\n")
    try:
        for row in reader:
            if row and reader.line_num == last_line:  # That line is empty, unless it is inside a cell.
                raise csv.Error("a quotation mark is never closed.")
            if any(cells := [cell.strip() for cell in row]) and row != header:
                yield line, [[cells[n] for n in each if n < len(cells) and cells[n]] for each in places]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{file}, line {line}: {error}") from error


def _names(header: list[str]) -> list[str]:
    return [letters(cell.rpartition(".")[2]) for cell in header]
