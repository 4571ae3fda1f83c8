"""A file of prompts: one on each line, or a table's column."""

import csv
import re
from itertools import product
from pathlib import Path

MAX_BYTES = 2**20
_HEADING_WITHIN = 4  # Lines.
# A table's heading may start with # too, over the rows' numbers.
_NOT_A_PROMPT = re.compile(r"\s*(#(?![,;\t](?i:prompts?)([,;\t]|$))|```|sep=.?$)")


def read_prompts(path: str | Path) -> list[str]:
    """Returns each line once, or each cell under a heading "prompt". Skips empty lines and ``#`` comments."""
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 MiB for a file of prompts.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: it has zero bytes, as UTF-16 does. Save it as UTF-8.")
    lines = [line for line in text.splitlines() if _tidy(line) and not _NOT_A_PROMPT.match(line)]
    try:
        prompts = [prompt for prompt in _below_any_heading(lines) if prompt]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    if not prompts:
        raise ValueError(f"{path} has no prompts. Write one on each line.")
    return list(dict.fromkeys(prompts))


def _below_any_heading(lines: list[str]) -> list[str]:
    for (above, line), separator in product(enumerate(lines[:_HEADING_WITHIN]), ",;\t"):
        cells = [_tidy(cell).lower().rstrip(":") for cell in next(csv.reader([line], delimiter=separator))]
        if heading := next((cell for cell in cells if cell in ("prompt", "prompts")), None):
            alone = sum(map(bool, cells)) == 1
            if above > alone:  # One line over a lone heading is a title.
                raise ValueError(
                    f"{line!r} looks like a heading. If so, put # before the lines above. If not, quote it."
                )
            if not alone:
                return _column(lines[above + 1 :], separator, cells.index(heading), len(cells))
            lines = lines[above + 1 :]
            break
    return [_unquoted(_tidy(line)) for line in lines]


def _column(lines: list[str], separator: str, column: int, width: int) -> list[str]:
    rows = list(csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True))
    for row in rows:
        if any(row[width:]):
            raise ValueError(f"{separator.join(row)!r} has more cells than the heading. Quote its prompt.")
    return [_tidy(row[column]) for row in rows if column < len(row)]


def _tidy(text: str) -> str:
    """A spreadsheet saves empty cells as their separators."""
    return " ".join(text.split()).rstrip(",; ")


def _unquoted(line: str) -> str:
    """Undoes the quotes that a spreadsheet puts around a whole cell."""
    if line.startswith('"') and line.count('"') % 2:
        raise ValueError(f"The quotation in {line!r} is not closed. Keep each prompt on one line.")
    inside = line[1:-1]
    if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"').strip()
    return line
