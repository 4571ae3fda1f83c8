"""Tasks and run folders, as the pages show them."""

import gc
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from qd_envs.task import FullTask
from ribs_qdhf.answers.answer import QUESTION
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec, field_names
from ribs_qdhf.rows import Rows


@contextmanager
def web_judge(task: FullTask, store: AnswerStore, manifest: Manifest, *, port: int) -> Iterator[Any]:
    """Serves the judging page for a run. At the run's end it tells the open pages."""
    from ribs_qdhf.web.judging.web_judge import WebJudge

    address: dict[str, Any] = {"port": port} | ({"host": manifest.host} if manifest.host else {})
    words = _words(task, manifest.task)
    with WebJudge(task.show, store, animate=task.animate, **words, **address) as judge:
        judge.reopen_command = f"qdhf gallery {shlex.quote(str(manifest.folder))}"
        gc.freeze()  # Or each full collection would look through every import, and hold answers up for 0.2 s.
        yield judge


def _words(task: FullTask, spec: TaskSpec) -> dict[str, Any]:
    return {
        "title": task.title or spec.name,
        "question": task.question or QUESTION,
        "legend": task.legend or "",
    }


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
        task = next(filter(None, (spec.sharing(run.spec, run.task) for run in earlier)), None) or spec.build()
        task.use_folder(folder)
        return cls(folder, spec, manifest.settings, task, elites)

    @property
    def words(self) -> dict[str, Any]:
        """The ``title``, ``question`` and ``legend`` for its pages."""
        return _words(self.task, self.spec)

    @contextmanager
    def gallery(self, **address: Any) -> Iterator[Any]:
        """Serves the run's gallery."""
        from ribs_qdhf.web.gallery.gallery import Gallery

        with (
            self._gallery_options() as options,
            Gallery(show=self.task.show, animate=self.task.animate, **options, **address) as gallery,
        ):
            yield gallery

    def export_gallery(self, file: Path) -> None:
        """Writes the run's gallery as one HTML file."""
        from ribs_qdhf.web.gallery.gallery import export_gallery, gallery_content

        with self._gallery_options() as options:
            export_gallery(gallery_content(**options), self.task.show, file)

    @contextmanager
    def _gallery_options(self) -> Iterator[dict[str, Any]]:
        summary, answers = files.read_json(self.folder / files.SUMMARY), self.folder / files.ANSWERS
        # A measure whose name is one of the archive's own stays under the one that it is stored by.
        names = {field: name for name, field in field_names(self.task).items() if name not in self.elites}
        with AnswerStore(
            answers if answers.exists() or os.access(self.folder, os.W_OK) else ":memory:"
        ) as store:
            yield {
                "elites": {names.get(field, field): values for field, values in self.elites.items()},
                "store": store,
                "fits": summary.get("fits", []),
                "advice": summary.get("advice"),
                "title": f"{self.words['title']} · {self.settings.method}",
                "legend": self.words["legend"],
            }
