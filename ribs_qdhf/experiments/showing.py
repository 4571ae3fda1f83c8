"""Tasks and run folders, as the pages show them."""

import gc
import shlex
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from qd_envs import Task
from qd_envs.arranging import arrange
from ribs_qdhf.experiments import folder as files
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.feedback.media import Show
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.rows import Rows
from ribs_qdhf.storage.files import StorageError


def show_function(task: Task) -> Show:
    """The first of the task's ``show``, ``render`` and ``animate``. Without any, the solution's numbers."""
    ways = (getattr(task, name, None) for name in ("show", "render", "animate"))
    return next(filter(None, ways), lambda solution: np.array2string(solution, precision=3, threshold=100))


@contextmanager
def web_judge(task: Task, store: AnswerStore, folder: Path, *, port: int, host: str) -> Iterator[Any]:
    """Serves the judging page for a run. At the run's end it tells the open pages."""
    from ribs_qdhf.web.judge import WebJudge

    options: dict[str, Any] = {"question": task.question} if hasattr(task, "question") else {}
    title, animate = _title(files.read_run(folder)[0], task), getattr(task, "animate", None)
    with WebJudge(
        show_function(task), store, animate=animate, title=title, host=host, port=port, **options
    ) as judge:
        judge.reopen_command = f"qdhf gallery {shlex.quote(str(folder))}"
        gc.freeze()  # Or each full collection would look through every import, and hold answers up for 0.2 s.
        yield judge


def _title(spec: TaskSpec, task: Task) -> str:
    return str(getattr(task, "prompt", spec.name))


@dataclass(frozen=True)
class FinishedRun:
    """What a finished run's folder holds."""

    folder: Path
    spec: TaskSpec
    settings: Settings
    task: Task
    elites: Rows

    @classmethod
    def read(cls, folder: Path, earlier: Sequence[Self] = ()) -> Self:
        """Reads a folder, and builds its task. It shares the models of an ``earlier`` run, where it can."""
        spec, settings = files.read_run(folder)
        if not (folder / files.SUMMARY).is_file():
            raise ValueError(f"The run in {folder} is not finished. Continue it with `qdhf resume {folder}`.")
        try:
            with np.load(folder / files.ELITES) as arrays:
                elites = dict(arrays)
        except (zipfile.BadZipFile, EOFError, ValueError) as error:
            raise StorageError(f"{folder / files.ELITES} is damaged: {error}") from error
        task = next((run._task_for(spec) for run in earlier if run._differs_only_in_prompt(spec)), None)
        task = task or spec.build()
        files.check_same_walls(folder, spec)
        if hasattr(task, "use_folder"):
            task.use_folder(folder)
        return cls(folder, spec, settings, task, elites)

    @contextmanager
    def gallery(self, *, port: int, host: str) -> Iterator[Any]:
        """Serves the run's gallery."""
        from ribs_qdhf.web.gallery import Gallery

        summary = files.read_json(self.folder / files.SUMMARY)
        fits, answers = summary.get("fits", []), self.folder / files.ANSWERS
        with (
            AnswerStore(answers) if answers.exists() else nullcontext() as store,
            Gallery(
                self.elites,
                show_function(self.task),
                animate=getattr(self.task, "animate", None),
                store=store or None,
                fits=fits,
                advice=summary.get("advice"),
                title=f"{_title(self.spec, self.task)} · {self.settings.method}",
                axis="Learned axis" if fits else "Measure",
                host=host,
                port=port,
            ) as gallery,
        ):
            yield gallery

    def _differs_only_in_prompt(self, spec: TaskSpec) -> bool:
        ours, theirs = ((other.name, {**other.options, "prompt": None}) for other in (self.spec, spec))
        return ours == theirs and "prompt" in spec.options and hasattr(self.task, "with_prompt")

    def _task_for(self, spec: TaskSpec) -> Task:
        return self.task.with_prompt(spec.options["prompt"])  # type: ignore[attr-defined]


def blind_study(folders: Sequence[Path], votes: Path, side: int, *, port: int, host: str) -> Any:
    """Serves a study of the runs in ``folders``, taken two by two."""
    from ribs_qdhf.web.blind import BlindStudy, Grid, Pair

    if len(folders) % 2:
        raise ValueError(f"Runs are compared in pairs, but got {len(folders)} of them.")
    runs: list[FinishedRun] = []
    for folder in folders:
        runs.append(FinishedRun.read(folder, runs))
    pairs = []
    for a, b in zip(runs[::2], runs[1::2], strict=True):
        if (title := _title(a.spec, a.task)) != (other := _title(b.spec, b.task)):
            raise ValueError(f"{a.folder} is about {title!r}, but {b.folder} is about {other!r}.")
        # Grids of different sizes would give the runs away.
        shared_side = min(side, *(int(len(run.elites["objective"]) ** 0.5) for run in (a, b)))
        grids = [Grid(_square(run.elites, shared_side), show_function(run.task)) for run in (a, b)]
        pairs.append(Pair(grids[0], grids[1], title))
    return BlindStudy(pairs, _names(runs[::2], runs[1::2]), votes, host=host, port=port)


def _square(elites: Rows, side: int) -> np.ndarray:
    return elites["solution"][arrange(elites["objective"], elites["measures"], side).ravel()]


def _names(a_runs: list[FinishedRun], b_runs: list[FinishedRun]) -> tuple[str, str]:
    """The methods, if they tell the two sides apart, and otherwise the first folders."""
    a, b = ({run.settings.method for run in runs} for runs in (a_runs, b_runs))
    if len(a) == len(b) == 1 and a != b:
        return a.pop(), b.pop()
    if len(a | b) > 1 and a & b:
        raise ValueError(f"{min(a & b)} comes first in one pair and second in another. Keep to one order.")
    return str(a_runs[0].folder), str(b_runs[0].folder)
