"""The state of a run, as a snapshot in its folder."""

from pathlib import Path
from typing import Any

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.storage.files import CHECKPOINT
from ribs_qdhf.storage.snapshot import load_snapshot, save_snapshot

_RUN_STATE = ("search", "all_solutions", "scoreboard", "iteration", "evaluations", "seconds", "metrics")


def write_checkpoint(folder: Path, run: Run) -> None:
    """Saves all that the run needs to go on."""
    judgments = getattr(run.search.scheduler, "judgments", None)
    roots = {
        "archive": run.archive,
        "judgments": judgments,
        **{name: getattr(run, name) for name in _RUN_STATE},
    }
    save_snapshot(folder / CHECKPOINT, roots, _outside(run))


def read_checkpoint(folder: Path, run: Run) -> None:
    """Brings a new run to the state of the folder's checkpoint."""
    examples = [getattr(run, name) for name in _RUN_STATE]
    vars(run).update(load_snapshot(folder / CHECKPOINT, list(_RUN_STATE), _outside(run), examples))


def _outside(run: Run) -> dict[str, Any]:
    """What is built anew on resuming, and not stored: the task, its parts, and the judge."""
    members = {
        f"task.{name}": getattr(run.task, name) for name in ("mutate", "judge") if hasattr(run.task, name)
    }
    parts = {
        f"task.{name}": value
        for name, value in getattr(run.task, "__dict__", {}).items()
        if hasattr(value, "__dict__")
    }
    return {**parts, **members, "task": run.task, "judge": run.judge}
