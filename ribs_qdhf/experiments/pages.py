"""Tasks and run folders, as the pages show them."""

import gc
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from qd_envs.arranging import arrange
from qd_envs.task import FullTask
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.rows import Rows


@contextmanager
def web_judge(task: FullTask, store: AnswerStore, manifest: Manifest, *, port: int) -> Iterator[Any]:
    """Serves the judging page for a run. At the run's end it tells the open pages."""
    from ribs_qdhf.web.judging.web_judge import WebJudge

    chosen: dict[str, Any] = {"question": task.question, "host": manifest.host}
    options = {name: value for name, value in chosen.items() if value}
    title = task.title or manifest.task.name
    with WebJudge(task.show, store, animate=task.animate, title=title, port=port, **options) as judge:
        judge.reopen_command = f"qdhf gallery {shlex.quote(str(manifest.folder))}"
        gc.freeze()  # Or each full collection would look through every import, and hold answers up for 0.2 s.
        yield judge


@dataclass(frozen=True)
class FinishedRun:
    """What a finished run's folder holds."""

    folder: Path
    spec: TaskSpec
    settings: Settings
    task: FullTask
    elites: Rows

    @classmethod
    def read(cls, folder: Path, earlier: Sequence[Self] = (), *, trust: bool = False) -> Self:
        """Reads a folder, and builds its task. It shares the models of an ``earlier`` run, where it can."""
        manifest = Manifest.read(folder, trust=trust)
        if not (folder / files.SUMMARY).is_file():
            raise ValueError(f"The run in {folder} is not finished. Continue it with `qdhf resume {folder}`.")
        elites, spec = files.read_elites(folder), manifest.spec
        task = next(filter(None, (run._task_for(spec) for run in earlier)), None) or spec.build()
        task.use_folder(folder)
        return cls(folder, spec, manifest.settings, task, elites)

    @property
    def title(self) -> str:
        """What the run is about."""
        return self.task.title or self.spec.name

    @contextmanager
    def gallery(self, **address: Any) -> Iterator[Any]:
        """Serves the run's gallery."""
        from ribs_qdhf.web.gallery.gallery import Gallery

        summary = files.read_json(self.folder / files.SUMMARY)
        fits, answers = summary.get("fits", []), self.folder / files.ANSWERS
        with (
            AnswerStore(answers) if answers.exists() else nullcontext() as store,
            Gallery(
                self.elites,
                self.task.show,
                animate=self.task.animate,
                store=store or None,
                fits=fits,
                advice=summary.get("advice"),
                title=f"{self.title} · {self.settings.method}",
                axis="Learned axis" if fits else "Measure",
                **address,
            ) as gallery,
        ):
            yield gallery

    def _task_for(self, spec: TaskSpec) -> FullTask | None:
        own = self.spec.options
        if not self.task.with_options or spec.name != self.spec.name or spec.options.keys() != own.keys():
            return None
        task = self.task.with_options(
            **{name: value for name, value in spec.options.items() if value != own[name]}
        )
        return None if task is None else FullTask.of(task)


def blind_study(folders: Sequence[Path], votes: Path, side: int, *, trust: bool, **address: Any) -> Any:
    """Serves a study of the runs in ``folders``, taken two by two."""
    from ribs_qdhf.web.blind.study import BlindStudy, Grid, Pair

    if len(folders) % 2:
        raise ValueError(f"Runs are compared in pairs, but got {len(folders)} of them.")
    runs: list[FinishedRun] = []
    for folder in folders:
        runs.append(FinishedRun.read(folder, runs, trust=trust))
    pairs = []
    for a, b in zip(runs[::2], runs[1::2], strict=True):
        if a.title != b.title:
            raise ValueError(f"{a.folder} is about {a.title!r}, but {b.folder} is about {b.title!r}.")
        # Grids of different sizes would give the runs away.
        shared_side = min(side, *(int(len(run.elites["objective"]) ** 0.5) for run in (a, b)))
        grids = [Grid(_square(run.elites, shared_side), run.task.show) for run in (a, b)]
        pairs.append(Pair(grids[0], grids[1], a.title))
    return BlindStudy(pairs, _names(runs[::2], runs[1::2]), votes, **address)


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
