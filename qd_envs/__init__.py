"""Quality diversity tasks, and Gymnasium environments for them. Importing this registers the ids."""

from pkgutil import resolve_name
from typing import Any

from qd_envs.registration import register
from qd_envs.task import Evaluation, Task

__all__ = ["TASKS", "Evaluation", "Task", "make_task"]

# Named, not imported, so that using one task does not load the others' libraries.
TASKS = {
    "arm": "qd_envs.arm:ArmTask",
    "maze": "qd_envs.maze:MazeTask",
    "gauntlet": "qd_envs.gauntlet:GauntletTask",
    "lsi": "qd_envs.lsi:LatentIlluminationTask",
}

register("arm", "Arm", steps=1)
register("maze", "Maze", steps=250)
register("gauntlet", "Gauntlet", steps=360)
register("lsi", "LatentIllumination", steps=1)


def make_task(name: str, **options: Any) -> Task:
    """Builds the built-in task called ``name``. ``options`` go to its class."""
    return task_class(name)(**options)


def task_class(name: str) -> Any:
    """The class of the built-in task called ``name``."""
    if name not in TASKS:
        raise ValueError(f"Unknown task {name!r}. The built-in tasks are {', '.join(TASKS)}.")
    return resolve_name(TASKS[name])
