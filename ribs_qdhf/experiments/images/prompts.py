"""A file of prompts: one on each line, or a table's column."""

import re
from pathlib import Path

from ribs_qdhf.tables import Header, find_header, read_text

_MOST_MIB = 1
_HEADING_WITHIN = 6  # Lines with content.
# A table's heading may start with # too, over the rows' numbers.
_NOT_A_PROMPT = re.compile(r"\s*(#(?![,;\t](?i:prompts?)([,;\t]|$))|```|sep=.?$|[-|: ]+$)")


def read_prompts(path: str | Path) -> list[str]:
    """Returns each line once, or each cell under a heading "prompt". Skips empty lines and ``#`` comments."""
    path = Path(path)
    lines = read_text(path, _MOST_MIB).splitlines()
    # Lines are emptied, and not dropped, so that an error gives the right one.
    lines = [line if _tidy(line) and not _NOT_A_PROMPT.match(line) else "" for line in lines]
    if heading := _heading(path, lines, alone=False):
        prompts = _column(path, heading, titled=any(lines[: heading.line - 1]))
    else:
        if heading := _heading(path, lines, alone=True):
            if sum(map(bool, lines[: heading.line - 1])) > 1:
                raise _doubtful(path, heading)
            lines = lines[heading.line :]
        prompts = [_unquoted(path, _tidy(line)) for line in lines]
    if not any(prompts):
        raise ValueError(f"{path} has no prompts. Write one on each line.")
    return list(dict.fromkeys(filter(None, prompts)))


def _heading(path: Path, lines: list[str], *, alone: bool) -> Header | None:
    """An early row with the cell "prompt", alone or among others."""

    def is_header(cells: list[str]) -> bool:
        return any(map(_is_heading, cells)) and (sum(map(bool, cells)) == 1) == alone

    found = find_header(path, "\n".join(lines), is_header)
    return found if found and sum(map(bool, lines[: found.line])) <= _HEADING_WITHIN else None


def _is_heading(cell: str) -> bool:
    return _tidy(cell).lower().rstrip(":") in ("prompt", "prompts")


def _column(path: Path, heading: Header, *, titled: bool) -> list[str]:
    """Lines above the heading are titles only if those below make a table. Else all may be prompts."""
    rows, width = list(heading.below.rows(heading.separator)), len(heading.cells)
    if titled and {len(cells) for _, cells in rows} != {width}:
        raise _doubtful(path, heading)
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(f"{path}, line {line} has more cells than the heading. Quote its prompt.")
    column = list(map(_is_heading, heading.cells)).index(True)
    return [_tidy(cells[column]) for _, cells in rows if column < len(cells)]


def _doubtful(path: Path, heading: Header) -> ValueError:
    return ValueError(
        f"{path}, line {heading.line} looks like a heading. If so, put # before the lines above. "
        "If not, quote it."
    )


def _tidy(text: str) -> str:
    """A spreadsheet saves empty cells as their separators."""
    return " ".join(text.split()).rstrip(",; ")


def _unquoted(path: Path, line: str) -> str:
    """Undoes the quotes that a spreadsheet puts around a whole cell."""
    if line.startswith('"') and line.count('"') % 2:
        raise ValueError(f"{path}: the quotation in {line!r} is not closed. Keep each prompt on one line.")
    inside = line[1:-1]
    if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"').strip()
    return line
