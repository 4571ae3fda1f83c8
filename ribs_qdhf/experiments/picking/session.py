"""A pick in its folder: embedded, judged, and written out."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from qd_envs.task import FullTask
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments import picked_items
from ribs_qdhf.experiments.folder import creation, files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.given_answers import TripletFile, copy_answers, is_table
from ribs_qdhf.experiments.machine_judges import machine_judge
from ribs_qdhf.experiments.picking.embedding import FEATURES, Models, embedded
from ribs_qdhf.experiments.picking.material import Columns, Material
from ribs_qdhf.experiments.picking.results import write_picks
from ribs_qdhf.experiments.picking.sources import read_source
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.picking.picks import Items, check_k
from ribs_qdhf.picking.triplet_table import read_triplets


@dataclass(frozen=True)
class Order:
    """What ``qdhf pick`` was asked for. Its help says what each means."""

    source: Path
    k: int
    settings: Settings
    columns: Columns
    models: Models
    answers: Path | None = None
    first_item: int | None = None
    host: str | None = None


def pick_in_folder(
    order: Order, folder: Path, console: Console, people: Callable[..., AbstractContextManager[Any]]
) -> None:
    """Picks into a new folder, or goes on with an unfinished pick in it. No question is asked twice.

    Args:
        people: As for a run's ``Options``.
    """
    _check_folder(folder)
    material = read_source(order.source, order.columns)
    console.print(f"Read {material.about}.")
    check_k(order.k, material.count, material.count)
    if order.models.prompt is None and material.score is None:
        console.print("There is no --score or --prompt, so only variety counts.")
    _given_answers(order, material, np.empty((material.count, 0)))  # Its mistakes show before the slow work.
    with creation.locked(folder), ExitStack() as stack:
        _check_folder(folder)
        earlier = [order.answers] if order.answers and order.answers.is_dir() else []
        material = embedded(material, order.models, [folder, *earlier], console)
        items = Items(material.features, material.score, order.k, order.settings.quality, material.precedence)
        given = _given_answers(order, material, items.features)
        if given and given.features.shape[1:] != items.features.shape[1:]:
            raise ValueError(f"The answers in {order.answers} are about other features than this source's.")
        manifest = _begin(order, material, given, folder)
        write = partial(write_picks, manifest, material, items, console)
        if not (given or order.settings.judgments):
            write()
            return
        store = stack.enter_context(AnswerStore(folder / files.ANSWERS))
        task = _task(manifest, material)
        page = stack.enter_context(people(task, store, manifest)) if order.settings.judge == "web" else None
        if page:
            page.budget = order.settings.judgments
        learner = items.learner(page or machine_judge(task, store, manifest), given, order.settings.seed)

        def learn_and_write() -> None:
            lesson = items.learn(learner, order.settings.judgments)
            store.mark_random(learner.judgments)
            elites = write(lesson, learner)
            if page:
                page.show(elites)

        learn_and_write()
        if page:
            page.finish()
            page.wait(lambda: learn_and_write() if learner.is_behind else None)


def _check_folder(folder: Path) -> None:
    if (folder / files.SUMMARY).exists():
        raise FileExistsError(
            f"{folder} is finished, and is never overwritten. Choose another folder. "
            f"With --answers {folder}, a new pick starts from its answers."
        )
    if (folder / files.RUN).exists():
        if Manifest.read(folder, trust=True).task.name == picked_items.NAME:
            return
    elif [path.name for path in folder.glob("[!.]*")] == [FEATURES]:
        return
    creation.check_unused(folder)


def _given_answers(order: Order, material: Material, features: np.ndarray) -> Judgments | None:
    if order.answers is None:
        return None
    if is_table(order.answers):
        return read_triplets(order.answers, features, material.names, first_item=order.first_item)
    with files.open_answers(order.answers) as store:
        return store.judgments()


def _begin(order: Order, material: Material, given: Judgments | None, folder: Path) -> Manifest:
    """A folder that holds answers of its own takes only the same pick again. Any other starts afresh."""
    assert material.features is not None
    sample = material.features[:: 1 + material.count // 1000]  # Enough to tell sources apart.
    options = {
        "source": order.source.resolve().name,
        "pictures": material.pictures is not None,
        "k": order.k,
        "prompt": order.models.prompt,
        "answers": order.answers and order.answers.resolve().name,
        "features": hashlib.sha256(sample.tobytes()).hexdigest()[:16],
    }
    manifest = Manifest(folder, TaskSpec(picked_items.NAME, options), order.settings, host=order.host)
    if (folder / files.RUN).exists() and (folder / files.ANSWERS).exists():
        stored = Manifest.read(folder, trust=True)
        with AnswerStore(folder / files.ANSWERS) as store:
            has_answers = store.last_id > (stored.given_answers.last_id if stored.given_answers else 0)
        if has_answers:
            stored.check_same_run(manifest.task, order.settings)
            return replace(manifest, given_answers=stored.given_answers)
        (folder / files.ANSWERS).unlink()
    answers: Any = order.answers
    if given and is_table(answers):
        answers = TripletFile(answers, given)
    manifest = replace(manifest, given_answers=copy_answers(answers, folder / files.ANSWERS))
    manifest.write()
    return manifest


def _task(manifest: Manifest, material: Material) -> FullTask:
    shown = picked_items.PickedItems(**manifest.task.options)
    shown.use_folder(manifest.folder)
    shown.show_row = material.show
    return FullTask(shown)
