"""Crowd work: triplets go out as pictures and a CSV, and the filled-in CSV comes back."""

import html
import os
import shutil
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ribs_qdhf.answers.answer import Answer, Triplet, clean_name, keys_of
from ribs_qdhf.answers.store import FILE_NAME, AnswerStore
from ribs_qdhf.answers.weights import REPEAT_EVERY
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.feedback.triplet_choice import TripletDeck
from ribs_qdhf.media import Show, captured, encode, solution_id
from ribs_qdhf.rows import Rows, distinct, take
from ribs_qdhf.tables import letters, read_csv, spreadsheet
from ribs_qdhf.validation import check_count

SHEET, PAGE, PICTURES = "triplets.csv", "triplets.html", "pictures"
MAX_TRIPLETS = 100_000
_IN_MEMORY = 32  # Pictures that wait to be saved.
_PARTICIPANT_COLUMNS = ("participant", "workerid", "worker", "name")
_CHOICES = {
    **dict.fromkeys(("a", "first", "left"), FIRST),
    **dict.fromkeys(("b", "second", "right"), SECOND),
    **dict.fromkeys(
        ("?", "\N{FULLWIDTH QUESTION MARK}", "canttell", "cannottell", "unsure", "tie"), CANT_TELL
    ),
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
    originals = np.arange(0, len(drawn) - REPEAT_EVERY + 1, REPEAT_EVERY)
    places = np.concatenate([np.arange(len(drawn)), originals + rng.uniform(5, 20, len(originals))])
    order = np.argsort(places)
    rows = np.concatenate([drawn, drawn[originals][:, [0, 2, 1]]])[order].tolist()

    used = np.unique(drawn)
    cells = dict(zip(used.tolist(), _exhibits(folder, elites["solution"][used], show), strict=True))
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
    with AnswerStore(folder / FILE_NAME) as store:
        store.add_sheet(sheet, elites["features"][used])
    (folder / PAGE).write_text("\n".join(page), "utf-8")
    (folder / SHEET).write_bytes(spreadsheet(table))
    return folder / SHEET


def _exhibits(folder: Path, solutions: np.ndarray, show: Show) -> list[tuple[str, str]]:
    """Draws on this thread, while others compress and save."""
    cells: list[tuple[str, str]] = []
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for batch in np.split(solutions, range(_IN_MEMORY, len(solutions), _IN_MEMORY)):
                cells += pool.map(partial(_exhibit, folder), batch, map(captured, map(show, batch)))
    except BaseException:
        shutil.rmtree(folder / PICTURES, ignore_errors=True)  # Or the next try would refuse the folder.
        raise
    return cells


def _exhibit(folder: Path, solution: np.ndarray, shown: Any) -> tuple[str, str]:
    """Saves a picture. Returns the solution's cell in the CSV, and in the page."""
    media = encode(shown)
    if media.type == "text/plain":
        return media.content.decode(), html.escape(media.content.decode())
    name = f"{PICTURES}/{solution_id(solution)}{media.suffix}"
    (folder / PICTURES).mkdir(parents=True, exist_ok=True)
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
    with AnswerStore(Path(folder, FILE_NAME), create=False) as store:
        store.sync_every_commit()
        if not (sheet := store.sheet()):
            raise ValueError(f"No triplets were exported to {folder}. Name the folder that holds {SHEET}.")
        stored = store.history().values()
        given = {(answer.triplet, answer.participant): answer.choice for answer in stored}
        new, choice_of, name_of = [], cache(_choice), cache(_name)
        for line, (ids, replies, *people) in read_csv(Path(file), ("id", "answer"), _PARTICIPANT_COLUMNS):
            try:
                name = _exported_id(ids, sheet)
                if not replies:
                    report.unanswered.append(line)
                    continue
                triplet, showing = sheet[name]
                answer = Answer(
                    triplet, choice_of(*replies), name_of(next(chain(*people), participant)), showing
                )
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


def _exported_id(cells: list[str], sheet: Container[str]) -> str:
    """A platform may add an id of its own."""
    for cell in cells:
        if cell.lower() in sheet:
            return cell.lower()
    raise ValueError(f"{_quoted(cells[:1] or [''])} is not the id of an exported triplet.")


def _choice(*replies: str) -> int:
    # Numbers are refused: 1 is the first candidate to some people, and the second to others.
    choice, *others = {_CHOICES.get(letters(reply) or reply) for reply in replies}
    if others:
        raise ValueError(f"The row has different answers, {_quoted(replies)}. Give each a row, with a name.")
    if choice is None:
        raise ValueError(f"The answer {_quoted(replies)} is not A, B or ? (can't tell).")
    return choice


def _name(cell: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise ValueError(f'The name {_quoted([cell])} is not UTF-8. Save the file as "CSV UTF-8".')
    return clean_name(cell)


def _quoted(cells: Sequence[str]) -> str:
    return " and ".join(repr(cell[:40]) for cell in cells)
