"""Answers from elsewhere, with which a new run starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import GivenAnswers
from ribs_qdhf.feedback.judgments import Judgments


@dataclass(frozen=True)
class TripletFile:
    """An older study's answers, which are taken to be people's, and the CSV that they were read from."""

    path: Path
    judgments: Judgments

    def __str__(self) -> str:
        return str(self.path)


Answers = Judgments | TripletFile | Path


def is_table(answers: Path | None) -> bool:
    """Whether it is a CSV of triplets, and not a store or a folder."""
    return answers is not None and answers.suffix.lower() in (".csv", ".tsv", ".txt") and not answers.is_dir()


def sparing_peoples_answers(overrides: dict[str, Any], answers: Answers | None) -> dict[str, Any]:
    """Simulated answers would outvote people's, so none join those unless a number is asked for."""
    if overrides.get("judgments") is not None or overrides.get("judge") not in (None, "simulated"):
        return overrides
    by_people = isinstance(answers, TripletFile)
    if isinstance(answers, Path):
        with files.open_answers(answers) as store:
            by_people = store.has_people()
    return {**overrides, "judgments": 0} if by_people else overrides


def copy_answers(answers: Answers | None, target: Path) -> GivenAnswers | None:
    if answers is None:
        return None
    if isinstance(answers, Path):
        with files.open_answers(answers) as source:
            source.copy_to(target)
    with AnswerStore(target) as store:
        if not isinstance(answers, Path):
            store.add_judgments(answers if isinstance(answers, Judgments) else answers.judgments)
        return GivenAnswers(None if isinstance(answers, Judgments) else str(answers), store.last_id)
