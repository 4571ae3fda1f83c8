"""Answers from elsewhere, with which a new run starts."""

from pathlib import Path
from typing import Any

from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import GivenAnswers
from ribs_qdhf.feedback.judgments import Judgments


def sparing_peoples_answers(overrides: dict[str, Any], answers: Judgments | Path | None) -> dict[str, Any]:
    """Simulated answers would outvote people's, so none join those unless a number is asked for."""
    if isinstance(answers, Path) and overrides.get("judgments") is None and overrides.get("judge") != "web":
        with files.open_answers(answers) as store:
            if store.has_people():
                return {**overrides, "judgments": 0}
    return overrides


def copy_answers(answers: Judgments | Path | None, target: Path) -> GivenAnswers | None:
    if answers is None:
        return None
    if isinstance(answers, Path):
        with files.open_answers(answers) as source:
            source.copy_to(target)
    with AnswerStore(target) as store:
        if isinstance(answers, Judgments):
            store.add_judgments(answers)
        return GivenAnswers(str(answers) if isinstance(answers, Path) else None, store.last_id)
