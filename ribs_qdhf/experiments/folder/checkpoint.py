"""The state of a run, as a snapshot in its folder."""

from pathlib import Path
from typing import Any

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.storage.declarations import declaration_of
from ribs_qdhf.storage.files import CHECKPOINT
from ribs_qdhf.storage.snapshot import Snapshot, load_snapshot


class Checkpoint:
    """Saves and loads one run."""

    def __init__(self, folder: Path, run: Run) -> None:
        self.path = folder / CHECKPOINT
        self._run = run
        self._readable: set[str] = set()

    def save(self) -> None:
        """Saves all that the run needs to go on. Each new kind of a user's object is first read back."""
        run, learning = self._run, self._run.search.learning
        judgments = learning and learning.judgments.state_dict()
        snapshot = Snapshot({"archive": run.archive, "judgments": judgments, "run": run}, _given(run))
        if (
            new := {name for name, each in snapshot.kinds.items() if not declaration_of(each).is_complete}
            - self._readable
        ):
            fresh = run.afresh()
            snapshot.check_readable({"run": fresh}, _given(fresh))
            self._readable |= new
        snapshot.save(self.path)

    def load(self) -> None:
        """Brings a new run to the saved state."""
        load_snapshot(self.path, {"run": self._run}, _given(self._run))


def _given(run: Run) -> dict[str, Any]:
    """What is built anew on resuming, and so is not stored."""
    held = getattr(run.task.source, "__dict__", {}).items()
    return {
        **{
            f"task.{name}": each
            for name, each in held
            if hasattr(each, "__dict__") and each is not run.scoreboard
        },
        "task": run.task,
        "task.source": run.task.source,
        "judge": run.parts.judge,
        "parts": run.parts,
        "settings": run.settings,
    }
