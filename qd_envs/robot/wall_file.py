"""Reads a maze from a text file: a wall on each line, and lines for the start, target, bounds and legs."""

import csv
import os
import re
from pathlib import Path

from qd_envs.robot.layout import MAX_WALLS, Layout, check_line

MAX_FILE_BYTES = 2_000_000
MAX_LINES = 50_000
_COLUMNS = ["x1", "y1", "x2", "y2"]
_FIELDS = {
    "wall": _COLUMNS,
    "start": ["x", "y", "heading"],
    "target": ["x", "y", "radius"],
    "bounds": _COLUMNS,
    "leg": _COLUMNS,
}
_KEYWORD = re.compile(r'[\s",;|]*(start|target|bounds|leg)\b"?[\s:=]*')
# A spreadsheet's error, such as #REF! or #N/A, starts no comment: that would drop its wall in silence.
_COMMENT = re.compile(r"#(?!n/a|[\w/]{3,5}[!?]).*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*[A-Za-z]*\s*")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)")
_AXIS_NAME = re.compile(r"(\b|_)[xy](\b|_|\d)")


def read_layout(path: str | os.PathLike[str]) -> Layout:
    """Reads a wall file, or raises a ``ValueError`` that names the line at fault."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path}: A wall file has at most {MAX_FILE_BYTES:,} bytes.")
    try:
        return _parse(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: A wall file must be UTF-8 text, but {error}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(text: str) -> Layout:
    lines = text.splitlines()
    if len(lines) > MAX_LINES:
        raise ValueError(f"A wall file has at most {MAX_LINES:,} lines.")
    walls: list[list[float]] = []
    legs: list[list[float]] = []
    settings: dict[str, list[float]] = {}
    header: list[str] = []
    fences = 0
    for number, line in enumerate(lines, start=1):
        if _FENCE.fullmatch(line):
            fences += 1
            continue
        may_be_prose = not (walls or settings or header) or (fences > 0 and fences % 2 == 0)
        try:
            keyword, row = _split(line)
            cells = _trimmed(row)
            if _is_header(cells):
                header = _header(row)
            elif not (cells or keyword) or (may_be_prose and _is_title(cells)):
                continue
            elif keyword is None:
                walls.append(_numbers("wall", _by_header(header, row) if header else cells))
                check_line("wall", walls[-1])
            elif keyword == "leg":
                legs.append(_numbers("leg", cells))
                check_line("leg", legs[-1])
            elif keyword in settings:
                raise ValueError(f"The file gives the {keyword} twice.")
            else:
                settings[keyword] = _numbers(keyword, cells)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {number}, {line.strip()[:60]!r}: {error}") from None
        if len(walls) > MAX_WALLS:
            raise ValueError(f"A maze has at most {MAX_WALLS:,} walls.")
    if not walls and not settings:
        raise ValueError("The file has no walls. Each line should be x1, y1, x2, y2.")
    return Layout(walls, legs=legs, **settings)


def _split(line: str) -> tuple[str | None, list[str]]:
    """Returns a line's keyword, if it has one, and its other cells."""
    line = line.lower().replace("−", "-")
    # NumPy's savetxt writes its header as a comment.
    is_header = sorted(re.findall(r"\w+", line)) == sorted(_COLUMNS)
    line = line.lstrip("# ") if is_header else _COMMENT.sub("", line)
    keyword = _KEYWORD.match(line)
    line = line[keyword.end() :] if keyword else line
    separator = next((mark for mark in ";|,\t" if _separates(mark, line)), " ")
    if separator == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return keyword[1] if keyword else None, [cell.strip() for cell in row]


def _separates(mark: str, line: str) -> bool:
    """Between tabs, a comma inside a number is its decimal mark. One stray mark may be part of a remark."""
    return line.count(mark) > 1 and not (mark == "," and re.search(r"\d\t+[-+]?\d", line))


def _trimmed(row: list[str]) -> list[str]:
    filled = [index for index, cell in enumerate(row) if cell]
    return row[filled[0] : filled[-1] + 1] if filled else []


def _is_header(cells: list[str]) -> bool:
    return sum(bool(_AXIS_NAME.search(cell)) for cell in cells) > 1 and not any(map(_NUMBER.fullmatch, cells))


def _is_title(cells: list[str]) -> bool:
    """Words above the data. Two numbers, or one at the front, make a faulty row instead."""
    return sum(bool(re.match(r"\W*\d", cell)) for cell in cells[:1] + cells) < 2


def _header(row: list[str]) -> list[str]:
    names = [re.sub(r"[\s_]", "", cell) for cell in row]
    if any(names.count(name) != 1 for name in _COLUMNS):
        raise ValueError("A header must name each of the columns x1, y1, x2 and y2 once, in any order.")
    return names


def _by_header(header: list[str], row: list[str]) -> list[str]:
    """Picks a wall's coordinates out of a row that may have other columns."""
    places = [header.index(name) for name in _COLUMNS]
    if len(row) <= max(places) or any(row[len(header) :]):
        raise ValueError(f"The header has {len(header)} columns, but this line has {len(row)}.")
    return [row[place] for place in places]


def _numbers(kind: str, cells: list[str]) -> list[float]:
    if len(cells) != len(_FIELDS[kind]):
        raise ValueError(f"Expected {', '.join(_FIELDS[kind])} for the {kind}, but got {len(cells)} values.")
    for cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise ValueError(f"{cell[:30]!r} is not a number.")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(f"The comma in {cell!r} may mark thousands or decimals. Use a decimal point.")
    return [float(cell.replace(",", ".")) for cell in cells]
