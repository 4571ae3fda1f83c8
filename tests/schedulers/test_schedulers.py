import pickle
import threading

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ribs import emitters
from ribs.archives import DensityArchive, GridArchive, ProximityArchive
from ribs.emitters.rankers import NoveltyRanker
from scipy.spatial.distance import cdist

from ribs_qdhf import (
    DistanceJudge,
    JudgeError,
    MultiMeasureArchive,
    QDHFBanditScheduler,
    QDHFBayesianScheduler,
    TorchTripletMeasure,
)
from ribs_qdhf.schedulers.schedule import paper_schedule, plan_fits


class Spy:
    """Answers by endpoint, and keeps the solutions that it was shown."""

    def __init__(self, sabotage=None):
        self.shown = []
        self.sabotage = sabotage

    def __call__(self, *items):
        if self.sabotage and len(self.shown) >= 8:
            return self.sabotage(len(items[0]["solution"]))
        assert all(rows.keys() == {"solution", "objective", "features", "endpoint"} for rows in items)
        self.shown += zip(*(map(bytes, rows["solution"]) for rows in items), strict=True)
        return DistanceJudge("endpoint")(*items)


def learned_well(scheduler, agreement, least=0.75):
    elites = scheduler.learned_archive.data()
    np.testing.assert_allclose(
        elites["measures"], scheduler.learned_archive.encode(elites["features"]), atol=0.02
    )
    return agreement(elites["measures"].astype(float), elites["endpoint"]) > least


def test_learns_on_the_papers_schedule(arm, kind, agreement):
    scheduler = arm.drive(
        arm.scheduler(arm.archive(kind), budget=200, iterations=40, schedule=paper_schedule(40)), 40
    )
    history = [(fit.iteration, fit.judgments, fit.held_out) for fit in scheduler.history]
    assert history == [(0, 50, 10), (4, 100, 10), (10, 150, 10), (20, 200, 10)]
    assert scheduler.history[-1].accuracy >= 0.8
    assert learned_well(scheduler, agreement, 0.93)
    assert scheduler.advice().accuracy > 0.85


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.integers(0, 60), st.integers(1, 12), st.integers(1, 9))
def test_keeps_the_budget_and_shows_distinct_items(arm, budget, iterations, batch_size):
    archive, spy = arm.archive(), Spy()
    scheduler = arm.scheduler(
        archive, [arm.emitter(archive, batch_size)], judge=spy, budget=budget, iterations=iterations
    )
    arm.drive(scheduler, iterations + 3)
    scheduler.refit(1000)
    assert len(spy.shown) == scheduler.judgments_used <= budget
    assert all(len(set(triplet)) == 3 for triplet in spy.shown)


def test_small_batches_pass_their_share_on(arm):
    archive = arm.archive()
    scheduler = arm.drive(
        arm.scheduler(
            archive, [arm.emitter(archive, 5)], budget=200, iterations=40, schedule=paper_schedule(40)
        ),
        40,
    )
    assert [fit.judgments for fit in scheduler.history] == [30, 100, 150, 200]


def test_own_schedule_and_refit_on_demand(arm):
    scheduler = arm.drive(arm.scheduler(schedule={3: 10, 7: 50}, iterations=None), 10)
    scheduler.refit(25)
    scheduler.refit(25)
    assert [(fit.iteration, fit.judgments) for fit in scheduler.history] == [
        (3, 10),
        (7, 60),
        (10, 85),
        (10, 100),
    ]


def test_held_out_accuracy_is_honest(arm):
    rng = np.random.default_rng(0)
    scheduler = arm.scheduler(judge=lambda r, *_: rng.integers(2, size=len(r["solution"])), budget=1000)
    assert np.mean([fit.accuracy for fit in arm.drive(scheduler).history]) == pytest.approx(0.5, abs=0.1)


def test_one_seed_gives_one_result_also_through_pickling(arm, kind):
    whole = arm.drive(arm.scheduler(arm.archive(kind)))
    halves = arm.drive(pickle.loads(pickle.dumps(arm.drive(arm.scheduler(arm.archive(kind)), 4))), 16)
    np.testing.assert_equal(halves.archive.data(), whole.archive.data())
    other = arm.drive(arm.scheduler(arm.archive(kind), seed=1))
    assert other.archive.stats.qd_score != whole.archive.stats.qd_score


@pytest.mark.parametrize("schedule", [None, [6, 12]])
def test_units_that_round_nothing_do_not_change_a_run(arm, kind, schedule):
    plain, scaled = (
        arm.drive(
            arm.scheduler(arm.archive(kind), schedule=schedule), 20, lambda x, units=units: x * units
        ).archive
        for units in (1, 2.0 ** np.arange(-30, 30, 3))
    )
    np.testing.assert_array_equal(scaled.data("solution"), plain.data("solution"))
    np.testing.assert_allclose(scaled.data("measures"), plain.data("measures"), atol=1e-4)


def test_other_units_and_offsets_give_as_good_a_run(arm, kind, agreement):
    """A search amplifies rounding, so the elites differ."""
    assert learned_well(
        arm.drive(arm.scheduler(arm.archive(kind), budget=200), 20, in_other_units), agreement, 0.9
    )


def in_other_units(features):
    return features * np.logspace(-3, 6, 20) + 500


@pytest.mark.parametrize("schedule", [None, [6, 12]])
def test_units_and_offsets_do_not_change_the_first_measures(arm, kind, schedule):
    plain = arm.drive(arm.scheduler(arm.archive(kind), schedule=schedule), 1).archive
    moved = arm.drive(arm.scheduler(arm.archive(kind), schedule=schedule), 1, in_other_units).archive
    probe = arm.rows(50, seed=9)["features"]
    np.testing.assert_allclose(moved.encode(in_other_units(probe)), plain.encode(probe), atol=1e-4)


@pytest.mark.parametrize("bad", ["objective", "features", "endpoint", "short", "missing"])
def test_a_rejected_tell_can_be_corrected(arm, bad):
    scheduler = arm.scheduler()
    for _ in range(20):
        result = arm.task.evaluate(scheduler.ask())
        good = {"objective": result.objective, "features": result.features, **result.measures}
        wrong = {
            "short": good | {"objective": result.objective[1:]},
            "missing": {k: good[k] for k in list(good)[:2]},
        }
        with pytest.raises(ValueError, match={"short": r"\(30,\)", "missing": "endpoint"}.get(bad, bad)):
            scheduler.tell(**wrong.get(bad) or good | {bad: good[bad] * np.nan})
        scheduler.tell(**good)
    np.testing.assert_equal(scheduler.archive.data(), arm.drive(arm.scheduler()).archive.data())


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        (lambda n: 1 / 0, "ZeroDivisionError"),
        (lambda n: [2] * n, "answered 2"),
        (lambda n: [0.5] * n, "answered 0.5"),
        (lambda n: [np.nan] * n, "answered nan"),
        (lambda n: ["first"] * n, "answered 'first'"),
        (lambda n: [0] * (n + 1), "one answer per triplet"),
        (lambda n: None, "None"),
    ],
)
def test_a_failing_judge_loses_no_answer(arm, sabotage, message):
    spy = Spy(sabotage)
    scheduler = arm.scheduler(judge=spy)
    result = arm.task.evaluate(scheduler.ask())
    with pytest.raises(JudgeError, match=message):
        scheduler.tell(result.objective, result.features, **result.measures)
    assert (len(scheduler.judgments), len(scheduler.archive), scheduler.history) == (8, 0, [])
    spy.sabotage = None
    scheduler.tell(result.objective, result.features, **result.measures)
    assert len(arm.drive(scheduler, 19).judgments) == len(spy.shown) == 100


def test_a_judge_that_can_never_tell(arm, kind):
    scheduler = arm.drive(arm.scheduler(arm.archive(kind), judge=lambda r, *_: [-1] * len(r["solution"])))
    assert scheduler.judgments_used == 100
    assert len(scheduler.archive) > 30
    assert scheduler.advice() is None


def test_unanswered_triplets_cost_nothing(arm):
    scheduler = arm.drive(arm.scheduler(judge=lambda r, *_: np.ma.masked_all(len(r["solution"]), int)))
    assert scheduler.judgments_used == 0
    assert len(scheduler.archive) > 30


def test_constant_features_still_climb(arm, kind):
    scheduler = arm.drive(arm.scheduler(arm.archive(kind)), 60, change=np.ones_like)
    assert scheduler.archive.stats.obj_max > 90


def test_earlier_judgments_are_free(arm, agreement):
    earlier = arm.drive(arm.scheduler(budget=200)).judgments
    scheduler = arm.drive(arm.scheduler(judge=None, budget=0, judgments=earlier))
    assert scheduler.judgments_used == 0
    assert learned_well(scheduler, agreement, 0.93)


def test_the_search_can_go_on_while_the_judge_thinks(arm, agreement):
    ready = threading.Event()
    scheduler = arm.scheduler(
        judge=lambda *items: ready.wait() and DistanceJudge("endpoint")(*items), wait=False
    )
    arm.drive(scheduler)
    assert (scheduler.history, len(scheduler.archive) > 30) == ([], True)
    ready.set()
    scheduler.finish_fits()
    assert scheduler.judgments_used == 100
    assert learned_well(scheduler, agreement)


RANKERS = ["imp", "2imp", "rd", "2rd", "obj", "2obj", "nov", "density", "nslc", "nslc_classic"]
START = {"x0": np.zeros(10), "batch_size": 16, "seed": 0}
EMITTERS = {
    **{
        r: lambda a, r=r: emitters.EvolutionStrategyEmitter(a, sigma0=0.5, ranker=r, restart_rule=7, **START)
        for r in RANKERS
    },
    **{
        es: lambda a, es=es: emitters.EvolutionStrategyEmitter(
            a, sigma0=0.5, es=es, **START | {"batch_size": 8}
        )
        for es in ["sep_cma_es", "lm_ma_es", "openai_es", "pycma_es"]
    },
    "iso_line": lambda a: emitters.IsoLineEmitter(a, iso_sigma=0.3, **START),
    "genetic": lambda a: emitters.GeneticAlgorithmEmitter(
        a, operator="gaussian", operator_kwargs={"sigma": 0.3}, **START
    ),
}


@pytest.mark.parametrize("kind", ["grid", "spread"])
@pytest.mark.parametrize("make", EMITTERS.values(), ids=EMITTERS)
def test_stock_emitters_and_rankers(arm, kind, make, agreement):
    archive = arm.archive(kind)
    assert learned_well(arm.drive(arm.scheduler(archive, [make(archive)])), agreement)


def test_bandit_selection(arm, agreement):
    archive = arm.archive()
    pool = [arm.emitter(archive, seed=seed) for seed in range(4)]
    scheduler = arm.drive(arm.scheduler(archive, pool, kind=QDHFBanditScheduler, num_active=2))
    assert scheduler.active.sum() == 2
    assert learned_well(scheduler, agreement)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_dtypes_and_single_mode(arm, kind, dtype, agreement):
    options = {"solution_dtype": dtype, "measures_dtype": dtype, "objective_dtype": np.float32}
    scheduler = arm.drive(arm.scheduler(arm.archive(kind, **options), add_mode="single"))
    assert {scheduler.archive.data(name).dtype for name in ("solution", "features", "measures")} == {
        np.dtype(dtype)
    }
    assert learned_well(scheduler, agreement)


def test_shaped_solutions_and_no_objective(arm, kind, agreement):
    archive = arm.archive(kind, solution_dim=(2, 5))
    emitter = emitters.GaussianEmitter(archive, sigma=0.5, x0=np.zeros((2, 5)), batch_size=30, seed=0)
    scheduler = arm.scheduler(archive, [emitter])
    for _ in range(20):
        result = arm.task.evaluate(scheduler.ask().reshape(-1, 10))
        scheduler.tell(None, result.features, **result.measures)
    assert learned_well(scheduler, agreement)


def test_a_torch_module(arm, agreement):
    torch.manual_seed(0)
    archive = arm.archive(model=TorchTripletMeasure(torch.nn.Linear(20, 2), steps=100))
    assert learned_well(arm.drive(arm.scheduler(archive, budget=600)), agreement)


@pytest.mark.parametrize("result_kind", ["learned", "stock", "stock with features", "proximity"])
def test_cma_mae_with_a_result_archive(arm, result_kind):
    stock = {"solution_dim": 10, "dims": (9, 9), "ranges": [(-3, 3)] * 2}
    result = {
        "learned": lambda: arm.archive(extra_fields=None, seed=5),
        "stock": lambda: GridArchive(**stock),
        "stock with features": lambda: GridArchive(**stock, extra_fields={"features": ((20,), float)}),
        "proximity": lambda: ProximityArchive(
            solution_dim=10, measure_dim=2, k_neighbors=3, novelty_threshold=0.2
        ),
    }[result_kind]()
    archive = arm.archive(learning_rate=0.05, threshold_min=0)
    emitter = emitters.EvolutionStrategyEmitter(
        archive, sigma0=0.3, ranker="imp", selection_rule="mu", **START
    )
    scheduler = arm.drive(arm.scheduler(archive, [emitter], result, iterations=100), 100)
    elites = scheduler.result_archive.data()
    assert len(elites["solution"]) > 15
    np.testing.assert_allclose(
        elites["measures"], archive.encode(arm.task.evaluate(elites["solution"]).features)
    )


def test_a_result_archive_on_the_ground_truth(arm):
    result = GridArchive(solution_dim=10, dims=(9, 9), ranges=[(-10, 10)] * 2)
    arm.drive(arm.scheduler(None, None, result, result_measures="endpoint"))
    assert len(result) > 25
    np.testing.assert_allclose(
        result.data("measures"), arm.task.evaluate(result.data("solution")).measures["endpoint"]
    )


class RecordingArborescence(emitters.GradientArborescenceEmitter):
    def tell_dqd(self, solution, objective, measures, jacobian, add_info, **fields):
        self.seen = solution.copy(), jacobian.copy()
        super().tell_dqd(solution, objective, measures, jacobian, add_info, **fields)


def test_gradients_follow_the_chain_rule(arm, kind, agreement):
    archive = arm.archive(kind)
    emitter = RecordingArborescence(archive, sigma0=0.5, lr=0.5, **START | {"x0": np.linspace(0, 0.5, 10)})
    scheduler = arm.scheduler(archive, [emitter])
    nudges = 1e-6 * np.eye(10)
    for _ in range(20):
        (solution,) = scheduler.ask_dqd()
        here, near = arm.task.evaluate([solution]), arm.task.evaluate(solution + nudges)
        jacobian = np.column_stack([near.objective - here.objective, near.features - here.features]).T / 1e-6
        scheduler.tell_dqd(here.objective, here.features, jacobian[None], **here.measures)
        with pytest.raises(RuntimeError, match="between tell_dqd"):
            scheduler.refit()
        arm.drive(scheduler, 1)
        # Still the measures of tell_dqd: tell must not have refitted.
        expected = (archive.encode(near.features) - archive.encode(here.features)).T / 1e-6
        np.testing.assert_allclose(emitter.seen[1][0, 1:], expected, atol=1e-4)
    assert scheduler.judgments_used == 100
    assert learned_well(scheduler, agreement)


def test_bayesian_emitters_learn_from_current_measures(arm, monkeypatch):
    monkeypatch.setattr(emitters.BayesianOptimizationEmitter, "num_sobol_samples", 64)
    archive = arm.archive(solution_dim=1, feature_dim=2, dims=(2, 2), extra_fields=None)
    options = {"bounds": [(0, 3)], "num_initial_samples": 8, "search_nrestarts": 1, "min_obj": -5, "seed": 0}
    emitter = emitters.BayesianOptimizationEmitter(
        archive, upscale_schedule=[[2, 2], [4, 4]], batch_size=1, **options
    )
    scheduler = arm.scheduler(
        archive, [emitter], kind=QDHFBayesianScheduler, judge=DistanceJudge("features"), schedule=[0, 5]
    )

    def features(x):
        return np.hstack([x, x**2])

    for _ in range(6):
        x = scheduler.ask()
        scheduler.tell(np.sin(3 * x[:, 0]), features(x))
    np.testing.assert_allclose(
        emitter._dataset["measures"], archive.encode(features(emitter._dataset["solution"])), atol=1e-9
    )
    assert archive.stats.qd_score == pytest.approx(archive.data("objective").sum())


def test_a_learned_member_beside_a_hand_made_one(arm, agreement):
    grid = GridArchive(solution_dim=10, dims=(9, 9), ranges=[(-10, 10)] * 2, seed=0)
    scheduler = arm.drive(
        arm.scheduler(MultiMeasureArchive({"endpoint": grid, "learned": arm.archive()}, seed=0))
    )
    np.testing.assert_allclose(
        grid.data("measures"), arm.task.evaluate(grid.data("solution")).measures["endpoint"]
    )
    assert learned_well(scheduler, agreement)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget"),
        ({"judge": None}, "judge must be callable"),
        ({"judge": DistanceJudge("colour")}, "colour"),
        ({"iterations": None}, "Pass iterations"),
        ({"schedule": [0, 20]}, "at most 19"),
        ({"schedule": {0: 101}}, "budget is 100"),
    ],
)
def test_bad_arguments(arm, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        arm.scheduler(**options)


def test_novelty_density_and_nslc_rankers_get_the_values_of_brute_force(arm, kind):
    checked = []

    class Checking(NoveltyRanker):
        def rank(self, emitter, archive, data, add_info):
            if len(elites["solution"]) >= 15:
                distances = cdist(data["measures"], elites["measures"])
                nearest = distances.argsort(axis=1)[:, :15]
                novelty = np.take_along_axis(distances, nearest, axis=1).mean(axis=1)
                unlike = np.take_along_axis(cdist(data["solution"], elites["solution"]), nearest, axis=1)
                np.testing.assert_allclose(add_info["novelty"], novelty)
                np.testing.assert_allclose(add_info["density"], 1 / novelty)
                np.testing.assert_allclose(add_info["genotypic_diversity"], unlike.mean(axis=1))
                beaten = (elites["objective"][nearest] < data["objective"][:, None]).sum(axis=1)
                np.testing.assert_array_equal(add_info["local_competition"], beaten)
                checked.append(novelty)
            return super().rank(emitter, archive, data, add_info)

    archive = arm.archive(kind)
    emitter = emitters.EvolutionStrategyEmitter(archive, sigma0=0.5, ranker=Checking, restart_rule=7, **START)
    scheduler = arm.scheduler(archive, [emitter], schedule=[0])
    for _ in range(12):
        elites = archive.data()
        arm.drive(scheduler, 1)
    assert len(checked) > 5


@given(st.integers(1, 5000), st.integers(1, 3000))
def test_the_default_plan_spends_the_budget_in_order_and_in_time(budget, iterations):
    earliest, latest, totals = np.array(plan_fits(None, budget, iterations)).T
    assert (latest[0], totals[-1]) == (0, budget)
    assert (earliest <= latest).all()
    assert latest[-1] < iterations
    assert (np.diff([latest, totals]) > 0).all()


def test_answers_wait_until_the_elites_move(arm):
    def fits(jump_at):
        rng, archive = np.random.default_rng(0), arm.archive("spread", feature_dim=2)
        scheduler = arm.scheduler(archive, [arm.emitter(archive, 400)], budget=160, iterations=100)
        for iteration in range(80):
            scheduler.ask()
            points = rng.uniform(size=(400, 2)) + np.array([0.5, 0]) * (iteration >= jump_at)
            scheduler.tell(None, points, endpoint=points)
        return [fit.iteration for fit in scheduler.history]

    assert fits(jump_at=99) == [0, 8, 16, 25, 35, 45, 60, 75]
    assert fits(jump_at=19)[:4] == [0, 8, 16, 20]


def test_a_first_batch_of_constant_features_costs_only_that_batch(arm, kind):
    scheduler = arm.scheduler(arm.archive(kind), iterations=1000)
    arm.drive(scheduler, 1, lambda features: features * 0.0)  # Both 0.0 and -0.0.
    assert (len(scheduler.archive), scheduler.judgments_used) == (1, 0)
    arm.drive(scheduler, 1)
    assert len(scheduler.archive) > 12
    assert scheduler.judgments_used > 0


def test_a_seed_sequence_is_a_seed(arm, kind):
    def elites(entropy):
        archive = arm.archive(kind, **{} if kind == "cvt" else {"seed": np.random.SeedSequence(entropy)})
        return arm.drive(arm.scheduler(archive, seed=np.random.SeedSequence(entropy)), 5).archive.data(
            "objective"
        )

    assert elites(1).tolist() == elites(1).tolist() != elites(2).tolist()


def test_a_density_archive_can_be_a_member(arm, agreement):
    density = DensityArchive(measure_dim=2, bandwidth=1.0, seed=0)
    archive = MultiMeasureArchive({"learned": arm.archive(), "endpoint": density}, seed=0)
    scheduler = arm.drive(arm.scheduler(archive))
    assert learned_well(scheduler, agreement)
    assert len(density.buffer) == 600
