import gc
import os
import tempfile
from pathlib import Path

# The suite runs in several processes, whose thread pools would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
# The hub's HTTP client overflows on a timeout of years, which some mirrors ask for.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"
# JAX's programs are compiled to run once.
os.environ["XLA_FLAGS"] = "--xla_cpu_parallel_codegen_split_count=1 --xla_llvm_disable_expensive_passes=true"
FIXTURES = Path(__file__).with_name("fixtures")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(FIXTURES / "quick_start"), os.environ.get("PYTHONPATH")])
)
gc.set_threshold(100_000)
# The key that signs run folders.
_DATA = tempfile.TemporaryDirectory()
os.environ["XDG_DATA_HOME"] = _DATA.name

import numpy as np
import pytest
from hypothesis import settings
from model_server import ModelServer
from ribs.emitters import GaussianEmitter

import qd_envs
from ribs_qdhf import (
    DistanceJudge,
    LearnedMeasureArchive,
    LearnedMeasureCVTArchive,
    QDHFScheduler,
    SpreadArchive,
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would look through every library.


@pytest.fixture
def children_without_torch(monkeypatch):
    """pyribs imports torch wherever it is installed, which takes each child process seconds."""
    monkeypatch.setenv("PYTHONPATH", str(FIXTURES / "no_torch"), prepend=os.pathsep)
    monkeypatch.syspath_prepend(FIXTURES / "no_torch")  # Dask's workers take this process's path.


class Arm:
    """Builds and drives small searches on the arm."""

    task = qd_envs.make_task("arm")

    def archive(self, kind="grid", **options):
        defaults = {
            "solution_dim": 10,
            "feature_dim": 20,
            "extra_fields": {"endpoint": ((2,), float)},
            "seed": 0,
        }
        options = defaults | options
        if kind == "grid":
            return LearnedMeasureArchive(**{"dims": (12, 12), **options})
        if kind == "cvt":
            return LearnedMeasureCVTArchive(**{"measure_dim": 2, "centroids": 60, "samples": 600, **options})
        return SpreadArchive(**{"capacity": 100, **options})

    def emitter(self, archive, batch_size=30, seed=0):
        initial = self.task.initial_solutions(batch_size, seed)
        return GaussianEmitter(
            archive, sigma=0.2, batch_size=batch_size, initial_solutions=initial, seed=seed
        )

    def scheduler(self, archive=None, emitters=None, *arguments, kind=QDHFScheduler, **options):
        archive = self.archive() if archive is None else archive
        options = {"judge": DistanceJudge("endpoint"), "budget": 100, "iterations": 20, "seed": 0} | options
        return kind(archive, emitters or [self.emitter(archive)], *arguments, **options)

    def drive(self, scheduler, iterations=20, change=lambda features: features):
        for _ in range(iterations):
            result = self.task.evaluate(scheduler.ask())
            scheduler.tell(result.objective, change(result.features), endpoint=result.measures["endpoint"])
        return scheduler

    def rows(self, n, seed=0):
        solutions = self.task.initial_solutions(n, seed)
        result = self.task.evaluate(solutions)
        return {
            "solution": solutions,
            "objective": result.objective,
            "features": result.features,
            **result.measures,
        }


@pytest.fixture
def arm():
    return Arm()


@pytest.fixture(params=["grid", "cvt", "spread"])
def kind(request):
    return request.param


def _first_is_closer(points, triplets):
    reference, first, second = points[triplets.T]
    return np.linalg.norm(reference - first, axis=1) < np.linalg.norm(reference - second, axis=1)


@pytest.fixture
def agreement():
    """The share of random triplets that two sets of points order alike."""

    def share(points, truth):
        triplets = np.random.default_rng(99).integers(len(points), size=(3000, 3))
        return np.mean(_first_is_closer(points, triplets) == _first_is_closer(truth, triplets))

    return share


@pytest.fixture
def judged():
    """Random triplets of ``truth``, ordered by distance, with a share of them flipped."""

    def triplets(truth, count, flipped=0.0, seed=0):
        rng = np.random.default_rng(seed)
        drawn = np.array([rng.choice(len(truth), 3, replace=False) for _ in range(count)])
        keep = _first_is_closer(truth, drawn) ^ (rng.random(count) < flipped)
        return np.where(keep[:, None], drawn, drawn[:, [0, 2, 1]])

    return triplets


@pytest.fixture
def model_server(monkeypatch):
    """A stand-in for a model, at the address in the environment."""
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-a-made-up-key")
        yield server
