"""The multi-measure archive, against its members on their own. Also the two-slot grid and the emitter."""

import numpy as np
import pytest
from ribs import archives as stock
from ribs.emitters import EvolutionStrategyEmitter, GaussianEmitter, IsoLineEmitter
from ribs.schedulers import BanditScheduler, Scheduler

from ribs_qdhf import (
    DistanceJudge,
    LearnedMeasureArchive,
    MultiMeasureArchive,
    MutationEmitter,
    Novelty,
    NoveltyGridArchive,
    NoveltyPopulation,
    QDHFScheduler,
    TwoSlotGridArchive,
)

BOX = [(-3, 3)] * 2


def grid(kind=stock.GridArchive, **options):
    return kind(**{"solution_dim": 4, "dims": (8, 8), "ranges": BOX, "seed": 0, **options})


KINDS = {
    "grid": grid,
    "mae": lambda: grid(learning_rate=0.1, threshold_min=-50),
    "float32": lambda: grid(dtype=np.float32),
    "sliding": lambda: grid(stock.SlidingBoundariesArchive, remap_frequency=50),
    "cvt": lambda: stock.CVTArchive(
        solution_dim=4, centroids=np.mgrid[-2:3, -2:3].reshape(2, -1).T, ranges=BOX
    ),
    "proximity": lambda: stock.ProximityArchive(
        solution_dim=4, measure_dim=2, k_neighbors=3, novelty_threshold=0.3
    ),
    "dns": lambda: stock.DNSArchive(solution_dim=4, measure_dim=2, capacity=30, k_neighbors=3),
    "menov": lambda: grid(NoveltyGridArchive),
    "mepgd": lambda: grid(TwoSlotGridArchive),
    "ns": lambda: NoveltyPopulation({"a": Novelty(BOX)}, solution_dim=4, capacity=30),
}


def batch(seed, n=40):
    solutions = np.random.default_rng(seed).normal(size=(n, 4))
    return solutions, -np.square(solutions).sum(axis=1), solutions


def pair(**options):
    return MultiMeasureArchive({"left": grid(), "right": grid(**options)}, seed=0)


@pytest.mark.parametrize("kind", KINDS)
def test_members_end_as_they_would_alone(kind):
    archive = MultiMeasureArchive({"left": grid(), "right": KINDS[kind]()}, seed=0)
    left, right = grid(), KINDS[kind]()
    for seed in range(4):
        solutions, objective, measures = batch(seed)
        info = archive.add(solutions, objective, measures)
        own = (
            left.add(solutions, objective, measures[:, :2]),
            right.add(solutions, objective, measures[:, 2:]),
        )
        np.testing.assert_array_equal(info["status"], np.maximum(own[0]["status"], own[1]["status"]))
        np.testing.assert_equal({key: info[f"right/{key}"] for key in own[1]}, own[1])
        if "value" in own[1]:
            rows = zip(*(zip(each["status"], each["value"], strict=True) for each in own), strict=True)
            np.testing.assert_array_equal(info["value"], [max(row)[1] for row in rows])
    np.testing.assert_equal(archive.archives["right"].data(), right.data())
    data = archive.data()
    assert (
        len(archive)
        == len(list(archive))
        == len(archive.data(return_type="pandas"))
        == len(left) + len(right)
    )
    np.testing.assert_array_equal(data["measures"][data["member"] == 1, 2:], right.data("measures"))
    assert np.isnan(data["measures"][data["member"] == 1, :2]).all()
    assert archive.stats.qd_score == pytest.approx(left.stats.qd_score + right.stats.qd_score)
    assert archive.best_elite["objective"] == data["objective"].max()
    assert archive.sample_elites(10)["member"].sum() == 5
    assert len(archive.sample_elites(1)["solution"]) == 1
    assert len(archive.add(*batch(0, n=0))["status"]) == 0


def test_categorical_and_density_members():
    colours = stock.CategoricalArchive(solution_dim=4, categories=[["red", "blue"]])
    density = stock.DensityArchive(measure_dim=1, bandwidth=1.0)
    archive = MultiMeasureArchive({"place": grid(), "colour": colours, "crowd": density})
    assert archive.add_single(np.zeros(4), 1, [0.0, 0.0, "red", 0.5])["status"] == 2
    info = archive.add_single(np.ones(4), 0, [0.0, 0.0, "red", 0.5])
    assert (info["status"], info["density"] > 0) == (0, True)
    with pytest.raises(ValueError, match="'colour' has no category 'green'"):
        archive.add_single(np.ones(4), 5, [2.0, 2.0, "green", 0.5])
    assert (len(archive), len(density.buffer)) == (2, 2)
    assert sorted(archive.sample_elites(2)["member"]) == [0, 1]


def test_parents_come_equally_however_large_the_members_are():
    archive = MultiMeasureArchive({"a": grid(), "b": grid(dims=(1, 1)), "c": grid(dims=(2, 1))}, seed=0)
    with pytest.raises(IndexError):
        archive.sample_elites(1)
    solutions, objective, measures = batch(0)
    archive.add(solutions, objective, {"c": measures[:, :2], "b": measures[:, :2], "a": measures[:, 2:]})
    members = np.array([archive.sample_elites(4)["member"] for _ in range(1500)])
    assert {tuple(sorted(np.bincount(row))) for row in members} == {(1, 1, 2)}
    for place in members.T:
        np.testing.assert_allclose(np.bincount(place), 500, rtol=0.15)
    everyone = archive.sample_elites(len(archive), replace=False)
    assert len(set(zip(everyone["member"], everyone["index"], strict=True))) == len(archive)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"measures": np.zeros((40, 3))}, r"\(n, 4\).*2 for 'left', 2 for 'right'"),
        (
            {},
            {"measures": {"left": np.zeros((40, 2)), "right": np.zeros((40, 3))}},
            "member 'right' with shape",
        ),
        ({}, {"measures": {"left": np.zeros((40, 2))}}, "member 'right' are missing"),
        ({}, {"measures": np.tile([0, 0, 0, np.nan], (40, 1))}, "member 'right': measures must be finite"),
        ({}, {"measures": np.zeros((39, 4))}, "member 'left'.*shape"),
        (
            {"dtype": np.float32},
            {"objective": np.full(40, 1e300)},
            "member 'right': objective must be finite",
        ),
        ({"extra_fields": {"age": ((), int)}}, {}, "member 'right'.*'age'.* missing"),
        ({"extra_fields": {"age": ((), int)}}, {"age": np.zeros((40, 2))}, "member 'right'.*age with shape"),
    ],
)
def test_a_bad_batch_names_the_member_and_changes_none(options, change, message):
    archive = pair(**options)
    with pytest.raises(ValueError, match=message):
        archive.add(**dict(zip(["solution", "objective", "measures"], batch(0), strict=True)) | change)
    assert all(member.empty for member in archive.archives.values())


def test_mismatched_members_are_named():
    shared = grid()
    for members, message in [
        (
            {"a": grid(), "b": grid(solution_dim=5)},
            r"'b' stores solution with shape \(5,\), but 'a' with \(4,\)",
        ),
        ({"a": shared, "b": shared}, "'a' and 'b' are the same"),
        ({"a": grid(), "b": "grid"}, "'b' must be a pyribs archive"),
        ({}, "At least one"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            MultiMeasureArchive(members)


@pytest.mark.parametrize("ranker", ["2imp", "imp", "2rd", "obj"])
@pytest.mark.parametrize("mode", ["batch", "single", "bandit"])
def test_stock_schedulers_and_emitters_fill_both_members(ranker, mode):
    archive, start = pair(), {"x0": np.zeros(4), "batch_size": 12, "seed": 0}
    emitters = [
        EvolutionStrategyEmitter(archive, sigma0=1, ranker=ranker, restart_rule=4, **start),
        IsoLineEmitter(archive, **start),
    ]
    scheduler = (
        BanditScheduler(archive, emitters, num_active=2)
        if mode == "bandit"
        else Scheduler(archive, emitters, add_mode=mode)
    )
    for _ in range(20):
        solutions = scheduler.ask()
        scheduler.tell(-np.square(solutions).sum(axis=1), solutions)
    assert emitters[0].restarts > 0
    assert min(map(len, archive.archives.values())) > 20


def test_a_learned_and_a_hand_made_measure_drive_one_search():
    learned = LearnedMeasureArchive(
        solution_dim=4, feature_dim=4, dims=(8, 8), extra_fields={"back": ((2,), float)}, seed=0
    )
    archive = MultiMeasureArchive({"front": grid(), "learned": learned}, seed=0)
    emitter = GaussianEmitter(archive, sigma=0.5, initial_solutions=batch(0)[0], seed=0)
    scheduler = QDHFScheduler(
        archive, [emitter], judge=DistanceJudge("back"), budget=200, iterations=20, seed=0
    )
    for _ in range(20):
        solutions = scheduler.ask()
        scheduler.tell(
            -np.square(solutions).sum(axis=1), solutions, front=solutions[:, :2], back=solutions[:, 2:]
        )
    front = archive.archives["front"].data()
    np.testing.assert_array_equal(front["measures"], front["solution"][:, :2])
    sensitivity = np.linalg.norm(learned.encode(np.eye(4)) - learned.encode(np.zeros((1, 4))), axis=1)
    assert sensitivity[2:].min() > 4 * sensitivity[:2].max()


def test_the_second_slot_takes_losers_by_the_papers_odds():
    cells = 4000
    archive = TwoSlotGridArchive(solution_dim=1, dims=(cells,), ranges=[(0, cells)], seed=0)

    def offer(*rounds):
        labels, objective = np.repeat(rounds, cells, axis=0).T
        archive.add(labels[:, None], objective, np.tile(np.arange(cells) + 0.5, len(rounds))[:, None])
        return np.bincount(archive.second_slots()["solution"][:, 0].astype(int), minlength=5) / cells

    assert offer((0, 5.0)).sum() == 0
    np.testing.assert_allclose(offer((1, 1.0), (2, 2.0), (3, 5.0)), [0, 0.49, 0.21, 0.3, 0], atol=0.025)
    assert offer((4, 9.0))[4] == 0
    assert (archive.data("solution") == 4).all()
    assert np.mean(archive.sample_elites(10_000)["solution"] == 4) == pytest.approx(0.5, abs=0.02)
    archive.clear()
    assert len(archive.second_slots()["solution"]) == 0


def test_the_emitter_starts_from_the_initial_solutions_and_checks_what_mutate_returns():
    archive, initial = grid(), batch(0)[0]
    emitter = MutationEmitter(
        archive,
        mutate=lambda parents, sigma, rng: parents + sigma,
        sigma=2,
        initial_solutions=initial,
        batch_size=3,
    )
    np.testing.assert_array_equal(emitter.ask(), initial)
    archive.add_single(np.ones(4), 0, [0, 0])
    np.testing.assert_array_equal(emitter.ask(), np.full((3, 4), 3))
    emitter.mutate = lambda parents, sigma, rng: parents[:2]
    with pytest.raises(ValueError, match=r"mutate's result with shape \(3, 4\)"):
        emitter.ask()


@pytest.mark.parametrize("fields", [["objective"], ["measures", "member"], ["index"], ["right", "solution"]])
def test_chosen_fields_are_those_of_the_whole_data(fields):
    stores_right = {"extra_fields": {"right": ((2,), float)}}
    archive = MultiMeasureArchive({"left": grid(**stores_right), "right": grid(**stores_right)})
    solutions, objective, measures = batch(0)
    archive.add(solutions, objective, measures, right=measures[:, 2:])
    whole = archive.data()
    np.testing.assert_array_equal(
        archive.data("measures")[whole["member"] == 0], archive.archives["left"].data("solution")
    )
    np.testing.assert_equal(archive.data(fields), {name: whole[name] for name in fields})
    with pytest.raises(ValueError, match="colour"):
        archive.data("colour")
