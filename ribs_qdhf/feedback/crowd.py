"""Crowd work: triplets go out as pictures and a CSV, and the filled-in CSV comes back."""

import csv
import html
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

import numpy as np

from ribs_qdhf.feedback.answers import Answer, Triplet, clean_name, keys_of
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.feedback.media import Show, encode, solution_id
from ribs_qdhf.feedback.selection import TripletDeck
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.feedback.tables import csv_text
from ribs_qdhf.rows import Rows, distinct, take
from ribs_qdhf.validation import check_count

ANSWERS, SHEET, PAGE = "judgments.sqlite", "triplets.csv", "triplets.html"
MAX_TRIPLETS = 100_000
MAX_CSV_BYTES = 64 * 2**20
_REPEAT_EVERY = 10
_PARTICIPANT_COLUMNS = ("participant", "workerid", "worker", "name")
_CHOICES = {
    **dict.fromkeys(("a", "first", "left"), FIRST),
    **dict.fromkeys(("b", "second", "right"), SECOND),
    **dict.fromkeys(("?", "canttell", "cannottell", "unsure", "tie"), CANT_TELL),
}
_PAGE_START = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Triplets</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>body{font:16px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em}
table{border-collapse:collapse;width:100%;table-layout:fixed}thead{position:sticky;top:0;background:#fff}
th:first-child{width:9em}td,th{padding:.6em;border-bottom:1px solid #ccc;white-space:pre-wrap}
img{width:100%}</style>
<h1>Which is more like the reference?</h1>
<p>In the <b>answer</b> column of triplets.csv, write <b>A</b>, <b>B</b>, or <b>?</b> if you can't tell.</p>
<table><thead><tr><th>id<th>A<th>Reference<th>B</thead>
"""


def export_triplets(
    folder: str | os.PathLike[str], elites: Rows, show: Show, count: int, *, seed: int | None = None
) -> Path:
    """Writes random triplets of ``elites`` to a new folder, and returns the path of the CSV to fill in.

    Args:
        elites: ``solution`` and ``features``, as ``archive.data()`` gives them.
        show: Returns a solution as a picture, an animation or text.
        count: How many different triplets. A tenth come a second time, swapped, to measure consistency.
    """
    folder = Path(folder)
    check_count("count", count, maximum=MAX_TRIPLETS)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} exists and is not empty, and is never overwritten.")
    elites = take({name: elites[name] for name in ("solution", "features")}, distinct(elites["features"]))
    if len(elites["solution"]) < 3:
        raise ValueError("A triplet needs three solutions with different features.")
    rng = np.random.default_rng(seed)
    drawn = TripletDeck(len(elites["solution"]), rng).draw(count)
    # Each repeat follows its original by 5 to 20 rows, so that one person's share tends to hold both.
    originals = np.arange(0, len(drawn) - _REPEAT_EVERY + 1, _REPEAT_EVERY)
    places = np.concatenate([np.arange(len(drawn)), originals + rng.uniform(5, 20, len(originals))])
    order = np.argsort(places)
    rows = np.concatenate([drawn, drawn[originals][:, [0, 2, 1]]])[order].tolist()

    used = np.unique(drawn)
    cells = {item: _exhibit(folder, elites["solution"][item], show) for item in used.tolist()}
    keys = keys_of(elites["features"])
    sheet: dict[str, tuple[Triplet, int]] = {}
    table, page = [], [_PAGE_START]
    for (reference, a, b), repeat in zip(rows, (order >= len(drawn)).tolist(), strict=True):
        triplet = keys[reference], keys[a], keys[b]
        # The letter keeps a spreadsheet from taking the id for a number.
        name = "q" + blake2b(repr(triplet).encode(), digest_size=6).hexdigest()
        sheet[name] = triplet, int(repeat)
        shown = {"reference": cells[reference][0], "a": cells[a][0], "b": cells[b][0]}
        table.append({"id": name, **shown, "answer": "", "participant": ""})
        page.append(f"<tr><th>{name}<td>{cells[a][1]}<td>{cells[reference][1]}<td>{cells[b][1]}</tr>")
    with AnswerStore(folder / ANSWERS) as store:
        store.add_sheet(sheet, elites["features"][used])
    (folder / PAGE).write_text("\n".join(page), "utf-8")
    # Without the byte order mark, Excel would misread text solutions.
    (folder / SHEET).write_text(csv_text(table), "utf-8-sig", newline="")
    return folder / SHEET


def _exhibit(folder: Path, solution: np.ndarray, show: Show) -> tuple[str, str]:
    """Saves a picture. Returns the solution's cell in the CSV, and in the page."""
    media = encode(show(solution))
    if media.type == "text/plain":
        return media.content.decode(), html.escape(media.content.decode())
    name = f"pictures/{solution_id(solution)}{media.suffix}"
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(media.content)
    return name, f'<img src="{name}" alt="" loading="lazy">'


@dataclass
class ImportReport:
    """What became of a file's rows.

    Attributes:
        added: The number of new answers.
        known: The number that were already stored.
        unanswered: The lines whose answer is empty.
        problems: Why a row could not be used, by its line.
    """

    added: int = 0
    known: int = 0
    unanswered: list[int] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"line {line}: {problem}" for line, problem in self.problems.items()]
        if self.unanswered:
            lines.append(f"No answer on line {_spans(self.unanswered)}.")
        counts = f"{self.added} added, {self.known} already stored, {len(self.unanswered)} unanswered"
        return "\n".join([*lines, f"{counts}, {len(self.problems)} unusable."])


def _spans(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def import_answers(
    folder: str | os.PathLike[str], file: str | os.PathLike[str], *, participant: str = "crowd"
) -> ImportReport:
    """Adds a filled-in CSV's answers to the store in the folder that :func:`export_triplets` wrote.

    Args:
        participant: The name for rows that give none.
    """
    report = ImportReport()
    with AnswerStore(Path(folder, ANSWERS), create=False) as store:
        store.sync_every_commit()
        if not (sheet := store.sheet()):
            raise ValueError(f"No triplets were exported to {folder}. Name the folder that holds {SHEET}.")
        stored = store.history().values()
        given = {(answer.triplet, answer.participant): answer.choice for answer in stored}
        new = []
        for line, (name, reply, who) in _rows(Path(file)):
            if not reply and name.lower() in sheet:
                report.unanswered.append(line)
                continue
            try:
                answer = _answer(sheet, name, reply, who or participant)
            except ValueError as error:
                report.problems[line] = str(error)
                continue
            if (key := (answer.triplet, answer.participant)) not in given:
                given[key] = answer.choice
                new.append(answer)
            elif given[key] == answer.choice:
                report.known += 1
            else:
                report.problems[line] = (
                    f"{answer.participant!r} already answered {name} differently. "
                    "If this is someone else's answer, give their name."
                )
        store.add(new)
    report.added = len(new)
    return report


def _answer(sheet: dict[str, tuple[Triplet, int]], name: str, reply: str, who: str) -> Answer:
    if name.lower() not in sheet:
        raise ValueError(f"{name[:40]!r} is not the id of an exported triplet.")
    # Numbers are refused: 1 is the first candidate to some people, and the second to others.
    choice = _CHOICES.get(reply if reply == "?" else _letters(reply))
    if choice is None:
        raise ValueError(f"The answer {reply[:40]!r} is not A, B or ? (can't tell).")
    if "\N{REPLACEMENT CHARACTER}" in who:
        raise ValueError(f'The name {who[:40]!r} is not UTF-8. Save the file as "CSV UTF-8".')
    triplet, showing = sheet[name.lower()]
    return Answer(triplet, choice, clean_name(who), showing)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def _rows(file: Path) -> Iterator[tuple[int, tuple[str, str, str]]]:
    """Yields the line, and the id, answer and participant, of each row below the header that has content."""
    if file.stat().st_size > MAX_CSV_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_CSV_BYTES // 2**20} MiB.")
    text = file.read_text("utf-8-sig", errors="replace") + "\n\n"
    if "\0" in text[:10]:
        raise ValueError(f'{file} is a workbook or UTF-16. Save it as "CSV UTF-8".')
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
        try:
            header = next(filter(_columns, reader), None)
        except csv.Error:  # Under the wrong separator, a quotation can seem to run on for ever.
            continue
        if header:
            break
    else:
        raise ValueError(f'{file} has no header with the columns id and answer. Save it as "CSV UTF-8".')
    columns, line = _columns(header), reader.line_num + 1
    last_line = text.count("\n")
    try:
        for row in reader:
            if row and reader.line_num == last_line:  # That line is empty, unless it is inside a cell.
                raise csv.Error("a quotation mark is never closed.")
            if "".join(row).strip() and row != header:
                name, reply, *people = ("".join(row[column : column + 1]).strip() for column in columns)
                yield line, (name, reply, next(filter(None, people), ""))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{file}, line {line}: {error}") from error


def _columns(row: list[str]) -> list[int]:
    """Where a header has the id, the answer and any participant. Crowd platforms write ``Input.id``."""
    names = [_letters(cell.rpartition(".")[2]) for cell in row]
    if not {"id", "answer"} <= set(names):
        return []
    # A platform returns our empty answer column as Input.answer, and then its own.
    answer = len(names) - 1 - names[::-1].index("answer")
    people = [names.index(name) for name in _PARTICIPANT_COLUMNS if name in names]
    return [names.index("id"), answer, *people]
