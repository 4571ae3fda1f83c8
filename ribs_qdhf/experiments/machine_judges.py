"""The judge of a run that asks no people."""

from qd_envs.task import FullTask
from ribs_qdhf.answers.recorded_judge import RecordedJudge
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.methods.parts import simulated_judge


def machine_judge(task: FullTask, store: AnswerStore, manifest: Manifest) -> RecordedJudge | None:
    """Returns the judge that the run's settings name, with its answers kept in ``store``."""
    simulated = simulated_judge(task)
    return None if simulated is None else RecordedJudge(simulated, store)
