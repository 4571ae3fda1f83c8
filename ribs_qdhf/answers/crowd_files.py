"""Reads filled-in sheets, as people, spreadsheets, survey tools and crowd platforms write them."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ribs_qdhf.answers.answer import clean_name
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.tables import find_header, letters, read_text

_MOST_MIB = 64
_ID = re.compile(r"\bq[0-9a-f]{12}(?![0-9a-z])", re.IGNORECASE)
_ID_COLUMNS = ("participantid", "prolificpid", "workerid")
_NAME_COLUMNS = ("participant", "worker", "name")
_STATUS_COLUMNS = ("assignmentstatus", "status")
_REJECTED = ("rejected", "returned", "timedout")
_NOT_ROWS = ("```", "sep=", '{"ImportId"')  # The last is Qualtrics' third line of headers.
_CHOICES = {
    **dict.fromkeys(("a", "first", "left", "optiona", "imagea"), FIRST),
    **dict.fromkeys(("b", "second", "right", "optionb", "imageb"), SECOND),
    **dict.fromkeys(
        ("?", "\N{FULLWIDTH QUESTION MARK}", "canttell", "cannottell", "unsure", "tie"), CANT_TELL
    ),
}
_letters = lru_cache(4096)(letters)


@dataclass(frozen=True)
class Reply:
    """What a line of a file says to one row of the sheet.

    Attributes:
        id: The sheet's row.
        choice: None if it is unanswered, or rejected.
        participant: A platform's id or else a name, if the line has either.
        name: The name, if it has both.
        rejected: Whether the platform or the requester turned this work down.
        problem: Why it cannot be used.
    """

    line: int
    id: str = ""
    choice: int | None = None
    participant: str = ""
    name: str = ""
    rejected: bool = False
    problem: str = ""


class _NotUtf8(Exception):
    pass


class _Layout:
    """What each column under a header holds. Platforms put ``Input.`` or ``Answer.`` before its name."""

    def __init__(self, header: Sequence[str]) -> None:
        self.paths = [tuple(_letters(part) or part for part in cell.split(".")) for cell in header]
        self.questions = {n: found[0].lower() for n, cell in enumerate(header) if (found := _ID.search(cell))}
        self.ids, self.answers = self._named("id"), self._named("answer")
        self.people = self._named(*_ID_COLUMNS), self._named(*_NAME_COLUMNS)
        self.statuses, self.rejections = self._named(*_STATUS_COLUMNS), self._named("reject")
        typed = (n for n, path in enumerate(self.paths) if path[0] == "answer" and len(path) > 1)
        self.form = [n for n in typed if n not in self.answers]
        self.is_wide = len(set(self.questions.values())) > 1  # A row for each person, as surveys have.
        self.is_header = self.is_wide or bool(self.ids and (self.answers or self.form))

    def _named(self, *names: str) -> list[int]:
        return [n for name in names for n, path in enumerate(self.paths) if path[-1] == name]


def read_replies(file: Path, sheet: Container[str]) -> Iterator[Reply]:
    """Yields what a CSV says to the rows of ``sheet``."""
    layout_of, name_of = cache(_Layout), cache(_name)
    for line, header, cells in _rows_under_headers(file):
        layout = layout_of(header)
        try:
            people = [name_of(found[0]) for columns in layout.people if (found := _filled(cells, columns))]
            statuses = map(_letters, _filled(cells, layout.statuses))
            rejected = bool(_filled(cells, layout.rejections)) or any(s in _REJECTED for s in statuses)
            participant, name = [*people, "", ""][:2]
            reply = Reply(line, participant=participant, name=name, rejected=rejected)
            if layout.is_wide:
                yield from (
                    _filled_in(reply, sheet, [id], _filled(cells, [n])) for n, id in layout.questions.items()
                )
            else:
                answers = _filled(cells, layout.answers) or _from_form(layout, cells)
                yield _filled_in(reply, sheet, _filled(cells, layout.ids), answers)
        except ValueError as error:
            yield Reply(line, problem=str(error))
        except _NotUtf8:
            raise ValueError(f'{file} is not UTF-8, as line {line} shows. Save it as "CSV UTF-8".') from None


def _rows_under_headers(file: Path) -> Iterator[tuple[int, tuple[str, ...], list[str]]]:
    """Yields each row's line, latest header and cells. Joined files may differ in columns and separators."""
    # Another encoding does no harm in the columns that are not read.
    if (first := find_header(file, read_text(file, _MOST_MIB, lenient=True), _is_header)) is None:
        raise ValueError(f'{file} has no header with the columns id and answer. Save it as "CSV UTF-8".')
    header, rows = tuple(first.cells), first.below.rows(first.separator)
    while row := next(rows, None):
        line, cells = row
        if len(cells) == 1 and (other := find_header(file, cells[0], _is_header)):
            header, rows = tuple(other.cells), first.below.rows(other.separator)
        elif _is_header(cells):
            header = tuple(cells)
        elif not cells[0].startswith(_NOT_ROWS):
            yield line, header, cells


def _is_header(cells: list[str]) -> bool:
    text = ",".join(cells)
    return ("answer" in text.lower() or len(_ID.findall(text)) > 1) and _Layout(cells).is_header


def _filled(cells: list[str], columns: list[int]) -> list[str]:
    return [cells[n] for n in columns if n < len(cells) and cells[n]]


def _filled_in(reply: Reply, sheet: Container[str], ids: list[str], answers: list[str]) -> Reply:
    # A platform may add an id of its own.
    if (id := next((cell.lower() for cell in ids if cell.lower() in sheet), None)) is None:
        return replace(reply, problem=f"{_quoted(ids[:1] or [''])} is not the id of an exported triplet.")
    # Numbers are refused: 1 is the first candidate to some people, and the second to others.
    choices = set() if reply.rejected else set(map(_choice, answers))
    problem = ""
    if len(choices) > 1:
        problem = f"The row has different answers, {_quoted(answers)}. Give each a row, with a name."
    elif None in choices:
        problem = f"The answer {_quoted(answers)} is not A, B or ? (can't tell)."
    choice = None if problem else next(iter(choices), None)
    return Reply(reply.line, id, choice, reply.participant, reply.name, reply.rejected, problem)


def _from_form(layout: _Layout, cells: list[str]) -> list[str]:
    """The answers among the fields of an MTurk form, which may also have others, such as comments."""
    fields: list[tuple[tuple[str, ...], str]] = []
    for n in layout.form:
        for cell in _filled(cells, [n]):
            is_json = layout.paths[n][-1] == "taskanswers"
            fields += _flattened(_parsed(cell)) if is_json else [(layout.paths[n][1:], cell)]
    ticked = [part for path, value in fields if value.lower() == "true" for part in path]
    named = [value for path, value in fields if path[-1:] in [("label",), ("answer",)]]
    for values in (named, ticked, [value for _, value in fields] * (not named)):
        if answers := [value for value in values if _choice(value) is not None]:
            return answers
    return named[:1]


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError, RecursionError:
        raise ValueError(f"taskAnswers is not JSON: {_quoted([cell])}.") from None


def _flattened(value: Any, path: tuple[str, ...] = ()) -> list[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        return [f for key, each in value.items() for f in _flattened(each, (*path, _letters(key) or key))]
    if isinstance(value, list):
        return [field for each in value for field in _flattened(each, path)]
    return [(path, str(value))] if value not in (None, "") else []


def _choice(cell: str) -> int | None:
    return _CHOICES.get(_letters(cell) or cell)


def _name(cell: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise _NotUtf8
    return clean_name(cell)


def _quoted(cells: Sequence[str]) -> str:
    return " and ".join(repr(cell[:40]) for cell in cells)
