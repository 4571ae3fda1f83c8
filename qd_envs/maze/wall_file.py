"""Reads a maze from a text file: a wall on each line, and lines for the start, target and bounds."""

import csv
import os
import re
from pathlib import Path

from qd_envs.maze.layout import MAX_WALLS, Layout, check_wall

MAX_FILE_BYTES = 2_000_000
_COLUMNS = ["x1", "y1", "x2", "y2"]
_FIELDS = {
    "wall": _COLUMNS,
    "start": ["x", "y", "heading"],
    "target": ["x", "y", "radius"],
    "bounds": _COLUMNS,
}
_KEYWORD = re.compile(rf'\W*({"|".join(_FIELDS)})\b"?[\s:=]*')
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
    walls: list[list[float]] = []
    settings: dict[str, list[float]] = {}
    columns = _COLUMNS
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            keyword, cells = _split(line)
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
            if not any(numeric) and sum(bool(_AXIS_NAME.search(cell)) for cell in cells) > 1:
                columns = _header(cells)
            elif not (cells or keyword) or (not walls and not settings and _is_title(keyword, numeric)):
                continue
            elif keyword in (None, "wall"):
                values = dict(zip(columns, _numbers("wall", cells), strict=True))
                walls.append([values[name] for name in _COLUMNS])
                check_wall(walls[-1])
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
    return Layout(walls, **settings)


def _split(line: str) -> tuple[str | None, list[str]]:
    """Returns a line's keyword, if it has one, and its other cells."""
    line = line.partition("#")[0].lower().replace("−", "-").strip()
    keyword = _KEYWORD.match(line)
    line = line[keyword.end() :] if keyword else line
    separator = next((mark for mark in ";|\t," if mark in line), " ")
    if separator == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip().rstrip(",") for cell in row]
    filled = [index for index, cell in enumerate(cells) if cell]
    return keyword[1] if keyword else None, cells[filled[0] : filled[-1] + 1] if filled else []


def _is_title(keyword: str | None, numeric: list[bool]) -> bool:
    """Words above the data. Two numbers, or one where a row would have it, make a faulty row instead."""
    return not any(numeric) or (sum(numeric) == 1 and not keyword and not numeric[0])


def _header(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\s_]", "", cell) for cell in cells]
    if sorted(names) != sorted(_COLUMNS):
        raise ValueError("A header must name the columns x1, y1, x2 and y2, in any order.")
    return names


def _numbers(kind: str, cells: list[str]) -> list[float]:
    if len(cells) != len(_FIELDS[kind]):
        raise ValueError(f"Expected {', '.join(_FIELDS[kind])} for the {kind}, but got {len(cells)} values.")
    for cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise ValueError(f"{cell[:30]!r} is not a number.")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(f"The comma in {cell!r} may mark thousands or decimals. Use a decimal point.")
    return [float(cell.replace(",", ".")) for cell in cells]
