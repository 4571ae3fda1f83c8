"""What a pick leaves in its folder."""

import re
import shutil
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.picked_items import PICTURES
from ribs_qdhf.experiments.picking.material import Material
from ribs_qdhf.experiments.picture_files import open_picture
from ribs_qdhf.picking.picks import Items
from ribs_qdhf.rows import Rows
from ribs_qdhf.storage.files import atomic_write
from ribs_qdhf.storage.json_solutions import MAX_CHARACTERS
from ribs_qdhf.tables import spreadsheet

TABLE = "picks.csv"
_PRINTED = 10


def write_picks(
    manifest: Manifest,
    material: Material,
    items: Items,
    console: Console,
    lesson: Any = None,
    learner: Any = None,
) -> Rows:
    """Picks by a learner's lesson, if there is one. Writes the picks as a run would, and as a table."""
    folder, model = manifest.folder, lesson and lesson.model
    rows = items.picked(model)
    if material.pictures is None:
        solutions = [material.text(row)[:MAX_CHARACTERS] for row in rows]
    else:
        solutions = _copy_pictures([material.pictures[row] for row in rows], rows, folder / PICTURES)
    features, objective = items.features[rows], items.objective[rows]
    elites = {
        "solution": np.array(solutions, object),
        "objective": objective,
        "measures": model.transform(features) if model else np.empty((len(rows), 0)),
        "features": features,
        "item_number": rows,
    }
    if model:
        from ribs_qdhf.storage import measure_arrays  # It loads scikit-learn.

        measure_arrays.export_measure(
            folder / measure_arrays.FILE_NAME, model, features, units=material.units
        )
    with atomic_write(folder / TABLE) as file:
        file.write(spreadsheet([_table_row(material, row) for row in rows.tolist()]))
    for row in rows[:_PRINTED]:  # Before the advice, which can take longer than the pick.
        words = "".join(filter(str.isprintable, " ".join(material.label(row).split())))
        console.print(f"{items.objective[row]:10.4g}  " * (material.score is not None) + words[:90])
    scores = {
        "evaluations": material.count,
        "judgments": learner.asked if learner else 0,
        "elites": len(rows),
        "mean_objective": float(objective.mean()),
        "max_objective": float(objective.max()),
    }
    learned = _report_learning(manifest, lesson, learner, console) if learner else {}
    files.write_results(folder, elites, [scores], scores | {"settings": asdict(manifest.settings)} | learned)
    console.print(f"Wrote {len(rows):,} picks to {folder / TABLE}. See them with: qdhf gallery {folder}")
    return elites


def _table_row(material: Material, row: int) -> dict[str, Any]:
    own = {"item_number": row} | ({} if material.score is None else {"score": material.score[row]})
    return own | {
        f"{name} in source" if name in own else name: _as_cell(cell)
        for name, cell in material.details(row).items()
    }


def _as_cell(cell: Any) -> Any:
    """As text, a negative number would be marked so that no spreadsheet takes it for a formula."""
    return Decimal(cell) if isinstance(cell, str) and re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell) else cell


def _copy_pictures(sources: list[Any], rows: np.ndarray, folder: Path) -> list[str]:
    """Returns their names, which keep to one item when the picks change."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = []
    for row, source in zip(rows, sources, strict=True):
        if isinstance(source, Path):
            names.append(f"{row}-{source.name[-100:]}")
            shutil.copyfile(source, folder / names[-1])
        else:
            names.append(f"{row}.png")
            open_picture(source).save(folder / names[-1])
    return names


def _report_learning(manifest: Manifest, lesson: Any, learner: Any, console: Console) -> dict[str, Any]:
    """Prints what the answers gave, and returns that for the summary."""
    from ribs_qdhf.feedback.advice import advise  # It loads scikit-learn.

    decided = len(learner.judgments.decided())
    console.print(f"Of {len(learner.judgments):,} answers, {decided:,} chose a side.")
    advice = advise(learner.judgments, "auto")
    if advice or not decided:
        console.print(str(advice or "So there was little to learn from."), soft_wrap=False)
    accuracy = float(lesson.correct.mean()) if len(lesson.correct) else None
    fit = {"iteration": 0, "judgments": learner.asked, "held_out": len(lesson.correct), "accuracy": accuracy}
    summary: dict[str, Any] = {"fits": [fit], "advice": advice and asdict(advice)}
    if given := manifest.given_answers:
        used = len(learner.judgments[: learner.given].decided())
        summary["given_answers"] = {"source": given.source, "used": used}
    return summary
