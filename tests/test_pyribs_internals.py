"""What pyribs_internals assumes of pyribs."""

import re
from pathlib import Path

import numpy as np
import pytest
import ribs
from ribs.archives import ArrayStore, GridArchive
from ribs.emitters import EvolutionStrategyEmitter, GaussianEmitter
from ribs.emitters.rankers import NoveltyRanker
from ribs.schedulers import BanditScheduler, Scheduler

import ribs_qdhf
from ribs_qdhf import pyribs_internals as internals
from ribs_qdhf.storage.snapshot import Snapshot, load_snapshot


def grid():
    return GridArchive(solution_dim=2, dims=(9, 9), ranges=[(-3, 3)] * 2, seed=0)


class Listener(GaussianEmitter):
    def __init__(self, archive, seed):
        super().__init__(archive, sigma=1, x0=[0, 0], batch_size=4 + seed, seed=seed)
        self.told = None

    def tell(self, **told):
        self.told = told


def scheduler_of(kind, archive):
    emitters = [Listener(archive, seed) for seed in range(3)]
    return kind(archive, emitters, **{"num_active": 2} if kind is BanditScheduler else {}), emitters


def test_a_filled_store_keeps_the_order_of_its_rows():
    store, rows = ArrayStore({"x": ((), float)}, 9), {"x": np.arange(3.0), "index": np.array([7, 0, 4])}
    internals.fill_store(store, rows)
    np.testing.assert_equal(store.data(), rows)


def test_an_archive_draws_from_its_store_with_its_generator():
    archive, points = grid(), np.random.default_rng(0).normal(size=(30, 2))
    archive.add(points, points[:, 0], points)
    assert internals.rng_of(archive).bit_generator.state == np.random.default_rng(0).bit_generator.state
    np.testing.assert_equal(internals.store_of(archive).data(), archive.data())


def test_an_evolution_strategy_keeps_its_ranker():
    emitter = EvolutionStrategyEmitter(grid(), x0=[0, 0], sigma0=1, ranker="nov")
    assert isinstance(internals.ranker_of(emitter), NoveltyRanker)


@pytest.mark.parametrize("kind", [Scheduler, BanditScheduler])
def test_archives_see_the_valid_rows_and_emitters_all_of_theirs(kind):
    scheduler, emitters = scheduler_of(kind, archive := grid())
    scheduler.ask()
    internals.drop_batch(scheduler)
    assert internals.asked_solutions(scheduler, "ask") is None
    solutions, alone = scheduler.ask(), grid()
    valid = np.arange(len(solutions)) % 3 > 0
    with internals.telling_only(scheduler, valid):
        kept = internals.asked_solutions(scheduler, "ask")
        scheduler.tell(kept[:, 0], kept)
    alone.add(solutions[valid], solutions[valid, 0], solutions[valid])
    np.testing.assert_equal(archive.data(), alone.data())
    told = [emitter.told for emitter in emitters if emitter.told]
    np.testing.assert_array_equal(np.concatenate([each["solution"] for each in told]), solutions)
    for each in told:
        info, good = each["add_info"], each["add_info"]["valid"]
        np.testing.assert_array_equal(each["objective"][good], each["solution"][good, 0])
        assert not info["status"][~good].any()
        assert info["value"][~good].max() < info["value"][good].min()
    assert len(scheduler.ask()) >= 9


@pytest.mark.parametrize("kind", [Scheduler, BanditScheduler])
def test_a_schedulers_declared_state_is_all_of_it(kind, tmp_path):
    def go_on(scheduler):
        for _ in range(6):
            solutions = scheduler.ask()
            scheduler.tell(solutions[:, 0], solutions)
        return scheduler.archive.data()

    first, second = (scheduler_of(kind, grid())[0] for _ in range(2))
    go_on(first)
    Snapshot({"scheduler": first}, {}).save(tmp_path / "a.npz")
    load_snapshot(tmp_path / "a.npz", {"scheduler": second}, {})
    np.testing.assert_equal(go_on(first), go_on(second))


def test_no_other_module_reads_a_private_attribute_that_only_pyribs_sets():
    def sources(package):
        return [
            (path.name, path.read_text(encoding="utf-8"))
            for path in Path(package.__file__).parent.rglob("*.py")
        ]

    theirs = {name for _, text in sources(ribs) for name in re.findall(r"self\.(_[a-z]\w*) = ", text)}
    ours = [text for name, text in sources(ribs_qdhf) if name != "pyribs_internals.py"]
    own = {name for text in ours for name in re.findall(r"(?:self\.|def )(_[a-z]\w*)(?:[:,(]| = )", text)}
    assert {name for text in ours for name in re.findall(r"\.(_[a-z]\w*)", text)} & theirs - own == set()
