import numpy as np
import pytest
from ribs.archives import DNSArchive, GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from scipy.spatial.distance import pdist

import qd_envs
from ribs_qdhf import load_archive
from ribs_qdhf.experiments.folder.checkpoint import Checkpoint
from ribs_qdhf.experiments.methods import METHODS
from ribs_qdhf.experiments.methods.stock import QuickDNSArchive
from ribs_qdhf.experiments.methods.strategies import RULES
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import EMITTERS, Settings
from ribs_qdhf.experiments.tasks import TaskSpec

SMALL = {"iterations": 9, "batch_size": 71, "initial": 30, "judgments": 20, "dims": (5, 5)}
TAKE_ANY = ["qdhf", "qdhf-paper", "oracle", "map-elites", "cvt-map-elites", "me-me"]


@pytest.fixture(scope="module")
def maze():
    task = qd_envs.make_task("maze", episode_length=20)
    task.measure_dims = {**task.measure_dims, "endpoint": (20, 20)}
    return task


@pytest.mark.parametrize(
    ("method", "emitter"),
    [*((method, emitter) for method in TAKE_ANY for emitter in EMITTERS[1:]), ("dns", "iso-line")],
)
def test_an_emitter_keeps_the_start_and_the_budget_and_resumes_exactly(maze, method, emitter, tmp_path):
    batches = []

    def evaluate(solutions):
        batches.append(solutions.copy())
        return maze.evaluate(solutions)

    settings = Settings(method, emitter=emitter, **SMALL)
    whole = Run(maze, settings, evaluate=evaluate).finish()
    np.testing.assert_array_equal(batches[0], maze.initial_solutions(30, 0))
    assert list(map(len, batches)) == [30] + 8 * [71]
    if emitter.startswith("cma"):
        assert [each.itrs for each in whole.search.scheduler.emitters] == [8, 8]
    run = Run(maze, settings)
    for _ in range(3):
        Checkpoint(tmp_path, run).save()
        Checkpoint(tmp_path, run := run.afresh()).load()
        run.step()
    np.testing.assert_equal(run.finish().elites(), whole.elites())
    assert len(load_archive(tmp_path).archive) > 0


def test_cma_mae_is_pyribs_own_and_its_result_archive_is_scored():
    task, told = qd_envs.make_task("arm"), []

    def evaluate(solutions):
        told.append((solutions.copy(), result := task.evaluate(solutions)))
        return result

    run = Run(task, Settings("map-elites", emitter="cma-mae", iterations=60), evaluate=evaluate).finish()
    stock = GridArchive(
        solution_dim=10, dims=(50, 50), ranges=[(-10, 10)] * 2, learning_rate=0.01, threshold_min=0
    )
    for solutions, result in told:
        stock.add(solutions, result.objective, result.measures["endpoint"])
    np.testing.assert_allclose(run.search.scheduler.archive.data("threshold"), stock.data("threshold"))
    assert run.scores()["archive_solutions"] == run.scores()["all_solutions"]
    assert told[-1][1].objective.mean() > 80 > 0 > told[0][1].objective.mean()


def stock_cma_mae(parts):
    archive = parts.grid("endpoint", learning_rate=0.01, threshold_min=0)
    emitter = EvolutionStrategyEmitter(
        archive, x0=parts.initial[0], sigma0=0.1, batch_size=36, seed=0, **RULES["cma-mae"]
    )
    return parts.hand_made(archive, "endpoint", emitter, parts.grid("endpoint"))


@pytest.mark.parametrize(("method", "emitter"), [("map-elites", "cma-mae"), ("stock", None)])
def test_cma_mae_climbs_from_a_start_that_is_all_below_its_thresholds(method, emitter, monkeypatch):
    monkeypatch.setitem(METHODS, "stock", stock_cma_mae)
    run = Run(qd_envs.make_task("arm", joints=30), Settings(method, emitter=emitter, iterations=60))
    run.step()
    assert run.scores()["max_objective"] < 0
    assert run.finish().scores()["max_objective"] > 80


def test_a_strategy_that_converges_below_its_thresholds_starts_again():
    task, bests = qd_envs.make_task("arm", joints=2), []

    def evaluate(solutions):
        bests.append((result := task.evaluate(solutions)).objective.max())
        return result

    settings = Settings("map-elites", emitter="cma-mae", min_objective=200, iterations=80, batch_size=12)
    run = Run(task, settings, evaluate=evaluate).finish()
    assert run.search.scheduler.archive.empty
    assert max(bests) == pytest.approx(100)
    assert np.diff(bests[1:]).min() < -10


@pytest.mark.parametrize("emitter", ["cma-me", "cma-mae"])
def test_a_strategy_outlasts_failed_evaluations(emitter):
    task = TaskSpec("user_tasks:Flaky", {"floor": 0, "outage": 3}).build()
    run = Run(task, Settings("map-elites", emitter=emitter, **SMALL)).finish()
    assert run.evaluations == run.settings.evaluations
    assert len(run.archive) > 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("arm --emitter cma", "one of gaussian, iso-line, cma-me, cma-mae"),
        ("arm --method ns --emitter cma-me", "ns can't take --emitter cma-me"),
        ("arm --method dns --emitter cma-mae", "dns can't take"),
        ("arm --method menov --emitter cma-mae", "menov can't take"),
        ("arm --method best-of-n --emitter gaussian", "--emitter would change nothing"),
        ("arm --emitter cma-me --batch-size 1", "batches of 2 or more"),
        ("gauntlet --method map-elites --emitter iso-line", "controller=mlp"),
        ("text_tasks:Words --emitter gaussian", "continuous space"),
        ("arm -o joints=99 --emitter cma-mae --iterations 2", "above --min-objective"),
        ("arm --method oracle --judgments 5", "--judgments would change nothing"),
    ],
)
def test_what_cannot_work_is_refused(qdhf, arguments, message):
    assert message in qdhf(f"run {arguments} --out run", exit_code=1)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda parts: None, "but returned NoneType"),
        (lambda parts: parts.grid("end"), "no measure 'end'"),
        (lambda parts: parts.hand_made(parts.grid("endpoint"), ["end"]), "no measure 'end'"),
        (
            lambda parts: parts.hand_made(GridArchive(solution_dim=10, dims=[2], ranges=[(0, 1)]), []),
            "archive_options",
        ),
    ],
)
def test_a_mistake_in_a_method_is_named_before_it_runs(method, message, monkeypatch):
    monkeypatch.setitem(METHODS, "mine", method)
    with pytest.raises(ValueError, match=message):
        Run(qd_envs.make_task("arm"), Settings("mine"))


@pytest.mark.parametrize("seed", range(12))
def test_dominated_novelty_is_that_of_pyribs(seed):
    rng = np.random.default_rng(seed)
    count, axes = [2, 3, 5, 200][seed % 4], rng.integers(1, 6)
    # Rounding makes ties.
    measures, objective = rng.normal(size=(count, axes)).round(seed % 3), rng.normal(size=count).round(1)
    options = {"solution_dim": 1, "measure_dim": axes, "capacity": 9, "k_neighbors": rng.integers(1, 6)}
    np.testing.assert_allclose(
        QuickDNSArchive(**options).compute_dns(measures, objective),
        DNSArchive(**options).compute_dns(measures, objective),
    )


@pytest.mark.parametrize(("method", "source"), [("oracle", "endpoint"), ("no-judgments", "features")])
def test_a_control_asks_nothing_and_spreads_by_plain_distance(method, source):
    run = Run(qd_envs.make_task("arm"), Settings(method, iterations=30, capacity=200)).finish()
    kept = run.elites()
    ratios = pdist(kept["measures"]) / pdist(kept[source])
    assert run.judgments_used == 0
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-4)
