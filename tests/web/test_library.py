"""The web judge under a scheduler."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ribs.archives import GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

from ribs_qdhf import Judgments, QDHFScheduler, SpreadArchive
from ribs_qdhf.web.gallery.shown_elites import ShownElites


def scheduler_for(judge, **options):
    archive = SpreadArchive(solution_dim=2, feature_dim=2, capacity=50, seed=0)
    emitter = GaussianEmitter(archive, sigma=1, x0=[0, 0], batch_size=30, seed=0)
    return QDHFScheduler(archive, [emitter], judge=judge, budget=60, schedule=[0], seed=0, **options)


def search(judge, scheduler, iterations):
    judge.watch(scheduler)
    for _ in range(iterations):
        solutions = scheduler.ask()
        scheduler.tell(-np.abs(solutions[:, 1]), solutions)
        judge.refresh()


def owner_gets(study, path):
    return study.client.get(study.judge.url + path).raise_for_status().json()


def answer_until(study, answered):
    deadline = time.monotonic() + 60
    while study.sync("Ada")["answered"] < answered:
        assert time.monotonic() < deadline
        if not study.answer("Ada", 1):
            time.sleep(0.01)


def test_a_fit_waits_and_the_gallery_follows_even_under_a_notebooks_event_loop(study):
    scheduler = scheduler_for(study.judge)

    async def cell():
        search(study.judge, scheduler, 5)
        study.judge.finish()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(asyncio.run, cell())
        try:
            answer_until(study, 30)
            status, starting = owner_gets(study, "api/status"), owner_gets(study, "api/elites")
            answer_until(study, 60)
        finally:
            study.judge.enough()
        running.result()
    assert (status["iteration"], status["answered"], status["budget"], status["finished"]) == (
        0,
        30,
        60,
        False,
    )
    assert [axis["name"] for axis in starting["axes"]] == ["Learned axis 1", "Learned axis 2"]
    final = owner_gets(study, "api/elites")
    assert final["objective"] == scheduler.archive.data("objective").tolist()
    assert final["axes"][0]["values"] == scheduler.archive.data("measures")[:, 0].tolist()
    # The participant went by the first number alone.
    assert abs(np.corrcoef(final["axes"][0]["values"], scheduler.archive.data("solution")[:, 0])[0, 1]) > 0.95
    while (status := owner_gets(study, "api/status"))["advising"]:
        time.sleep(0.02)
    assert status["advice"]["accuracy"] == pytest.approx(scheduler.advice().accuracy)
    assert study.judge.url in study.judge._repr_html_()


def test_a_costly_search_can_go_on_meanwhile(study):
    scheduler = scheduler_for(study.judge, wait=False)
    search(study.judge, scheduler, 8)
    assert (scheduler.iteration, scheduler.history) == (8, [])
    answer_until(study, 25)
    study.judge.enough()
    scheduler.finish_fits()
    assert [fit.judgments for fit in scheduler.history] == [25]


def test_the_gallery_is_up_to_date_while_the_last_answers_are_awaited(study):
    scheduler = scheduler_for(study.judge, wait=False)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: (search(study.judge, scheduler, 8), scheduler.finish_fits()))
        deadline = time.monotonic() + 20
        try:
            while scheduler.iteration < 8 or len(owner_gets(study, "api/elites")["ids"]) < 50:
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            study.judge.enough()
        running.result()


def test_a_correction_after_the_last_fit_brings_another(study):
    scheduler = scheduler_for(study.judge, wait=False)
    search(study.judge, scheduler, 2)
    answer_until(study, 60)
    scheduler.finish_fits()
    assert scheduler.judgments.agreement(scheduler.judgments.features[:, :1]).all()
    card = next(card for card in study.sync("Ada")["past"] if card["id"].endswith("_0"))
    study.sync("Ada", (card, None))
    search(study.judge, scheduler, 1)
    study.sync("Ada", (card, -1))
    study.judge.finish()
    assert [fit.judgments for fit in scheduler.history] == [60, 59, 60]
    assert scheduler.judgments.answers.tolist().count(-1) == 1


def test_given_answers_in_the_same_store_cost_no_budget_and_count_once(study):
    numbers = np.arange(60.0).reshape(-1, 2)
    study.judge.store.add_judgments(Judgments.about(numbers, np.arange(30).reshape(-1, 3), [0] * 10))
    scheduler = scheduler_for(study.judge, wait=False, judgments=study.judge.store.judgments())
    search(study.judge, scheduler, 1)
    assert study.sync("Ada")["answered"] == 0
    answer_until(study, 60)
    scheduler.finish_fits()
    assert (scheduler.judgments_used, len(scheduler.judgments), len(study.judge.store)) == (60, 70, 70)


def test_a_stock_scheduler_can_be_watched_and_a_displaced_elite_still_opens(study):
    archive = GridArchive(solution_dim=1, dims=[1], ranges=[(0, 1)])
    archive.add([[3.0]], [0], [[0]])
    study.judge.watch(Scheduler(archive, [GaussianEmitter(archive, sigma=1, x0=[0])]))
    (seen,) = owner_gets(study, "api/elites")["ids"]
    assert owner_gets(study, f"elite/{seen}/thumbnail") == 3
    archive.add([[4.0]], [1], [[0]])
    study.judge.enough()
    assert study.judge(*study.sides(2)[0]).count() == 0
    assert owner_gets(study, "api/elites")["objective"] == [1]
    assert owner_gets(study, f"elite/{seen}/solution.json")["solution"] == [3]


@pytest.mark.parametrize("measures", [np.empty((5, 0)), np.full((5, 2), np.nan)])
def test_an_archive_without_measures_is_laid_out_by_its_features(measures):
    elites = {"solution": np.eye(5), "features": np.eye(5), "objective": np.arange(5.0), "measures": measures}
    names = [axis["name"] for axis in ShownElites(elites).listing["axes"]]
    assert names == ["Principal component 1", "Principal component 2"]
