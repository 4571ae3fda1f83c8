"""The judge of a run that asks no people."""

import os
from pathlib import Path
from typing import Any

from qd_envs.task import FullTask
from ribs_qdhf.answers.models import replies
from ribs_qdhf.answers.recorded_judge import RecordedJudge
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.folder.trust import TrustError
from ribs_qdhf.experiments.tasks import simulated_judge

_FROM_THE_ENVIRONMENT = {"workers": "QDHF_MODEL_WORKERS", "timeout": "QDHF_MODEL_TIMEOUT"}


def machine_judge(task: FullTask, store: AnswerStore, manifest: Manifest) -> RecordedJudge | None:
    """Returns the judge that the run's settings name, with its answers kept in ``store``."""
    judge = _model_judge(task, manifest) if manifest.settings.model else simulated_judge(task)
    return None if judge is None else RecordedJudge(judge, store)


def check_model_can_be_asked(judge: str | None) -> None:
    """Refuses ``--judge model:NAME`` without its extra or its server, before any slow work."""
    if judge and judge.startswith("model:"):
        from ribs_qdhf.answers.models.server import address

        address()
        _limits()


def holds_replies(folder: Path) -> bool:
    """Whether a model has replied, which may be so before any triplet is answered."""
    if not (folder / replies.FILE_NAME).exists():
        return False
    with replies.ReplyStore(folder / replies.FILE_NAME) as stored:
        return len(stored) > 0


def _model_judge(task: FullTask, manifest: Manifest) -> Any:
    """The address and the key come from the user's environment, and never from the folder."""
    from ribs_qdhf.answers.models.judge import ModelJudge

    settings = manifest.settings
    if not manifest.is_trusted:
        raise TrustError(
            f"Going on with {manifest.folder} would ask the model {settings.model!r} at your cost, and the "
            "folder is not signed as yours. To allow that, add --trust."
        )
    judge = ModelJudge(
        settings.model,
        settings.compare or "",
        show=task.show,
        context=" ".join(filter(None, [task.legend, task.question])),
        store=manifest.folder / replies.FILE_NAME,
        **_limits(),
    )
    print(f"That makes at most {2 * settings.judgments:,} requests in all.", flush=True)
    return judge


def _limits() -> dict[str, Any]:
    given = {
        name: os.environ[variable]
        for name, variable in _FROM_THE_ENVIRONMENT.items()
        if variable in os.environ
    }
    for name, text in given.items():
        if not (text.isdecimal() and int(text)):
            raise ValueError(
                f"{_FROM_THE_ENVIRONMENT[name]} must be a whole number above 0, but is {text!r}."
            )
    return {name: int(text) for name, text in given.items()}
