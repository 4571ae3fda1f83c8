"""A filled-in file's answers join the store as a unit, which can be repeated, corrected and taken back."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from ribs_qdhf.answers.answer import Answer, Triplet, clean_name
from ribs_qdhf.answers.crowd_files import Reply, read_replies
from ribs_qdhf.answers.notes import NAME
from ribs_qdhf.answers.store import FILE_NAME, AnswerStore, Import, standing_imports

UNNAMED = "crowd"
_MAX_NAMED = 5
_Sheet = dict[str, tuple[Triplet, int]]
_Said = dict[tuple[Triplet, str], int | None]  # A choice for each row of the sheet and participant.


@dataclass
class ImportReport:
    """What became of a file's rows.

    Attributes:
        added: The number of new answers.
        known: The number that were already stored.
        corrected: The number that replace another answer by the same participant.
        dropped: The number of earlier answers that no longer count.
        rejected: The number of answers that the file marks as rejected. They do not count.
        unanswered: The lines whose answer is empty.
        problems: Why a row could not be used, by its line.
        number: The import's number, unless it changed nothing.
        replaces: The number of the import of which this is a new version.
    """

    added: int = 0
    known: int = 0
    corrected: int = 0
    dropped: int = 0
    rejected: int = 0
    unanswered: list[int] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)
    number: int | None = None
    replaces: int | None = None

    def __str__(self) -> str:
        lines = [f"line {line}: {problem}" for line, problem in sorted(self.problems.items())]
        if self.unanswered:
            lines.append(f"No answer on line {_spans(self.unanswered)}.")
        if self.replaces:
            lines.append(
                f"This is import {self.number}. It replaces {self.replaces}, until it is taken back."
            )
        rare = {"corrected": self.corrected, "no longer counted": self.dropped, "rejected": self.rejected}
        counts = {"added": self.added, "already stored": self.known} | {k: n for k, n in rare.items() if n}
        counts |= {"unanswered": len(self.unanswered), "unusable": len(self.problems)}
        return "\n".join([*lines, ", ".join(f"{count} {what}" for what, count in counts.items()) + "."])


def _spans(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def import_answers(
    folder: str | os.PathLike[str], file: str | os.PathLike[str], *, participant: str = UNNAMED
) -> ImportReport:
    """Adds a filled-in CSV's answers to the store in the folder that :func:`export_triplets` wrote.

    A file that was imported before replaces its earlier version. In any other, a participant's answer
    replaces their earlier one to the same row.

    Args:
        participant: The name for rows that give none.
    """
    path, participant = str(Path(file).resolve()), clean_name(participant)
    with _sheet_store(folder) as store:
        sheet, imports, history = store.sheet(), standing_imports(store.imports()), store.history()
        replies = list(_with_known_spellings(read_replies(Path(file), sheet), participant, history))
        if not replies:
            raise ValueError(f"{file} has no rows below its header.")
        versions = {each: _said(history, each) for each in reversed(imports)}
        listed = {(sheet[reply.id][0], reply.participant): reply.choice for reply in replies if reply.id}
        earlier = next((e for e, said in versions.items() if _is_version(listed, said, e.file == path)), None)
        old = versions[earlier] if earlier else {}
        if len(people := {person for _, person in old}) == 1:  # It keeps the name that it was given.
            (known,) = people
            replies = [replace(r, participant=known) if r.participant == UNNAMED else r for r in replies]
        before = _said(history)
        others = _said({n: answer for n, answer in history.items() if not (earlier and n in earlier.ids)})

        report = ImportReport()
        new = _usable(replies, sheet, others, report)
        for slot, choice in new.items():
            if choice is not None:
                report.added += before.get(slot) is None
                report.known += before.get(slot) == choice
                report.corrected += before.get(slot) not in (None, choice)
        after = others | new
        report.dropped = sum(after.get(slot) is None for slot, choice in before.items() if choice is not None)
        if report.added or report.corrected or report.dropped:
            showings = dict(sheet.values())
            answers = [
                Answer(triplet, choice, who, showings[triplet]) for (triplet, who), choice in new.items()
            ]
            report.replaces = earlier.number if earlier else None
            report.number = store.add_import(path, answers, report.replaces)
        for person, name in {reply.participant: reply.name for reply in replies if reply.name}.items():
            store.note(NAME, person, name)
    return report


def take_back_answers(folder: str | os.PathLike[str], which: int | str | os.PathLike[str]) -> list[int]:
    """Stops counting an import, and returns the numbers of those taken back. The answers stay in the store.

    Args:
        which: A file, for all its versions, or an import's number. What that replaced then counts again.
    """
    with _sheet_store(folder) as store:
        imports = [each for each in store.imports() if not each.taken_back]
        if isinstance(which, int):
            numbers = {each.number for each in imports if each.number == which}
        else:
            numbers = {each.number for each in imports if each.file == str(Path(which).resolve())}
            for each in reversed(store.imports()):
                numbers |= {each.replaces} if each.number in numbers and each.replaces else set()
        if not numbers:
            raise ValueError(f"{folder} has no import {which} to take back.\n{_listed(store)}")
        store.take_back(sorted(numbers))
    return sorted(numbers)


def list_imports(folder: str | os.PathLike[str]) -> str:
    """Describes each import on a line."""
    with _sheet_store(folder) as store:
        return _listed(store)


def _listed(store: AnswerStore) -> str:
    imports, history, people = store.imports(), store.history(), store.panel().by_id
    standing, lines = standing_imports(imports), []
    for each in imports:
        state = "taken back" if each.taken_back else "replaced"
        if each in standing:
            given = Counter(who for (_, who), choice in _said(history, each).items() if choice is not None)
            names = [people[person].name if person in people else person for person in given]
            who = ", ".join(names) if 0 < len(names) <= _MAX_NAMED else f"{len(names):,} people"
            state = f"{given.total():,} answers by {who}"
        lines.append(f"{each.number}. {each.file or 'Imported by version 0.2'}: {state}")
    return "\n".join(lines) or "Nothing has been imported."


@contextmanager
def _sheet_store(folder: str | os.PathLike[str]) -> Iterator[AnswerStore]:
    with AnswerStore(Path(folder, FILE_NAME), create=False) as store:
        store.sync_every_commit()
        if not store.sheet():
            raise ValueError(f"No triplets were exported to {folder}. Name the folder that the export wrote.")
        yield store


def _said(history: dict[int, Answer], within: Import | None = None) -> _Said:
    answers = history.values() if within is None else (history[n] for n in within.ids if n in history)
    return {(answer.triplet, answer.participant): answer.choice for answer in answers}


def _with_known_spellings(
    replies: Iterator[Reply], unnamed: str, history: dict[int, Answer]
) -> Iterator[Reply]:
    """Names that differ only in letter case or width are one participant's, spelled as they first were."""
    folded = cache(lambda name: unicodedata.normalize("NFKC", name).casefold())
    spellings = {folded(answer.participant): answer.participant for answer in reversed(history.values())}
    exact = {answer.participant for answer in history.values()}
    for reply in replies:
        name = reply.participant or unnamed
        name = name if name in exact else spellings.setdefault(folded(name), name)
        yield reply if name == reply.participant else replace(reply, participant=name)


def _is_version(listed: _Said, earlier: _Said, same_path: bool) -> bool:
    """Whether a file is an earlier one again: corrected under the same path, or the same under any."""
    unnamed = any({person for _, person in said} == {UNNAMED} for said in (listed, earlier))
    if not (same_path or unnamed):
        return False
    if same_path and not listed.keys().isdisjoint(earlier):
        return True
    ours, theirs = (
        Counter((t, c) for (t, _), c in said.items() if c is not None) for said in (listed, earlier)
    )
    overlap = not {triplet for triplet, _ in listed}.isdisjoint(triplet for triplet, _ in earlier)
    return ours == theirs or (same_path and unnamed and overlap)


def _usable(replies: Sequence[Reply], sheet: _Sheet, others: _Said, report: ImportReport) -> _Said:
    """What the file says, where None takes back an answer that is now rejected. The rest is reported."""
    new: _Said = {}
    for reply in replies:
        if reply.problem:
            report.problems[reply.line] = reply.problem
            continue
        slot = sheet[reply.id][0], reply.participant
        if reply.rejected:
            report.rejected += 1
            if others.get(slot) is not None:
                new.setdefault(slot, None)
        elif reply.choice is None:
            report.unanswered += [reply.line] * (report.unanswered[-1:] != [reply.line])
        elif new.get(slot) not in (None, reply.choice):
            report.problems[reply.line] = (
                f"{reply.participant!r} answered {reply.id} differently above. Keep one, or give each a name."
            )
        elif reply.participant == UNNAMED and others.get(slot) not in (None, reply.choice):
            report.problems[reply.line] = (
                f"Another file with no names answers {reply.id} differently. If this is someone else's, "
                "import it again with --name. If it is a correction, first take the other back."
            )
        else:
            report.known += new.get(slot) is not None
            new[slot] = reply.choice
    return new
