"""The blind study."""

import csv
import io
import math
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from ribs_qdhf import BlindStudy, Grid, Pair
from ribs_qdhf.experiments.blind import blind_study
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.tasks import TaskSpec

HOSTILE = '<img src=x onerror="document.title=1">'


def test_the_blind_study_hides_the_sides_and_tallies_with_wilson_intervals(tmp_path, new_page, capsys):
    pairs = [
        Pair(
            Grid(np.arange(4) + 9 * n, lambda x: f"good {x}"),
            Grid(np.arange(4), lambda x: f"poor {x}"),
            HOSTILE,
        )
        for n in range(20)
    ]
    with BlindStudy(pairs, ("ours", "theirs"), tmp_path / "votes.sqlite") as study:
        page, good_sides, replies = new_page(study.participant_url + "?name=Ada"), [], []
        page.on("response", lambda reply: "api/" in reply.url and replies.append(reply))
        for number in range(20):
            expect(page.locator("#count")).to_have_text(f"Comparison {number + 1} of 20")
            if number == 0:  # The next pair is loaded meanwhile.
                loaded = "performance.getEntriesByType('resource').filter(e => /item/.test(e.name)).length"
                page.wait_for_function(f"() => {loaded} >= 16")
            good_sides.append(
                good := "left" if "good" in page.locator(".set").first.inner_text() else "right"
            )
            poor = "right" if good == "left" else "left"
            page.locator(f"[name=preferred][value={good if number < 15 else poor}]").dispatch_event("click")
            page.locator("[name=diverse][value=neither]").dispatch_event("click")
            page.evaluate("() => { ballot.requestSubmit(); ballot.requestSubmit(); }")
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        assert set(good_sides) == {"left", "right"}
        assert not any(word in reply.text() for reply in replies for word in ("ours", "theirs"))
        assert page.request.get(study.participant_url + "api/results").status == 404
        page.goto(study.url)
        expect(page.locator("#overall")).to_contain_text(
            "95% interval 53% to 89%. Votes: 15 for ours, 5 for theirs"
        )
    with BlindStudy(pairs, ("ours", "theirs"), tmp_path / "votes.sqlite") as study:
        preferred, diverse = study.tally().values()
    z = 1.959964
    half = z * math.sqrt(0.75 * 0.25 / 20 + z**2 / 1600)
    wilson = [(0.75 + z**2 / 40 + sign * half) / (1 + z**2 / 20) for sign in (-1, 1)]
    assert preferred.interval == pytest.approx(wilson)
    assert (diverse.neither, diverse.share) == (20, None)
    assert "other pairs" not in capsys.readouterr().out
    with BlindStudy(pairs[:1], ("ours", "theirs"), tmp_path / "votes.sqlite") as study:
        assert study.tally()["diverse"].neither == 1
    assert "other pairs" in capsys.readouterr().out


def test_a_new_name_gives_no_second_vote_and_a_second_sam_has_one(tmp_path, new_page, is_whole):
    grids = [Grid(["word " * 75 + f"{side} {n}" for n in range(4)], str) for side in "ab"]
    with BlindStudy([Pair(*grids)], ("x" * 200, "y" * 200), tmp_path / "votes.sqlite") as study:
        for _ in range(2):
            page = new_page(study.participant_url + "?name=Sam", phone=True)
            for question in ("preferred", "diverse"):
                page.locator(f"[name={question}][value=neither]").check()
            assert is_whole(page.locator(".set .text")) == [True] * 8
            page.get_by_role("button", name="Send").click()
            expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        page.goto(study.participant_url + "?name=Eve")
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        assert study.tally()["diverse"].neither == 2
        assert [row["participant"] for row in votes_of(study)] == ["Sam", "Eve"]
        page.goto(study.url)
        expect(page.locator("#pairs td").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def votes_of(study):
    return list(csv.DictReader(io.StringIO(httpx.get(study.url + "votes.csv", trust_env=False).text[1:])))


def vote_for(study, folders):
    """One participant prefers these folders' grids, which they know by the pictures' addresses."""
    liked = {
        f"item/{study._keys(id, side)[0]}"
        for id, pair in study._pairs.items()
        for side in "ab"
        if getattr(pair, side).source in folders
    }
    with httpx.Client(base_url=study.participant_url, trust_env=False) as client:
        ballot = None
        while "pair" in (turn := client.post("api/turn", json={"participant": "p", "ballot": ballot}).json()):
            side = "left" if turn["grids"][0][0] in liked else "right"
            ballot = {"pair": turn["pair"], "preferred": side, "diverse": "neither"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    runs = {
        "me0": ("arm", {}, {"method": "map-elites"}),
        "me1": ("arm", {}, {"method": "map-elites", "seed": 1}),
        "fit0": ("arm", {}, {"method": "fitness"}),
        "fit1": ("arm", {}, {"method": "fitness", "seed": 1}),
        "ns": ("arm", {}, {"method": "ns"}),
        "wide": ("arm", {}, {"method": "map-elites", "sigma": 0.5}),
        "maze": ("maze", {}, {"method": "fitness"}),
        "standard": ("maze", {"layout": "standard"}, {"method": "map-elites"}),
        "snake": ("maze", {"layout": "snake"}, {"method": "map-elites"}),
    }
    for name, (task, options, settings) in runs.items():
        spec, quiet = TaskSpec(task, options), Options(reports=False)
        run_in_folder(spec, folder / name, {"iterations": 2, **settings}, options=quiet)
    return folder


@pytest.fixture
def start(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda runs, side=None: blind_study(
        list(map(Path, runs.split())), tmp_path / "votes.sqlite", side, trust=False
    )


def preferred(study):
    return {
        names: tuple(vars(study.tally(names=names)["preferred"]).values())[:2] for names in study.contests
    }


def test_each_vote_is_credited_to_the_method_that_was_chosen(start, new_page):
    with start("me0 fit0 fit1 me1 ns fit0 me0 me1") as study:
        vote_for(study, {"me0", "fit1", "ns"})
        assert preferred(study) == {
            ("map-elites", "fitness"): (1, 1),
            ("ns", "fitness"): (1, 0),
            ("me0", "me1"): (1, 0),
        }
        assert {row[row["preferred"] + "_source"] for row in votes_of(study)} == {"me0", "fit1", "ns"}
        row = new_page(study.url).get_by_role("row", name="fit1 and me1")
        expect(row.get_by_role("cell").nth(1)).to_have_text("fitness: 1map-elites: 0")
    with start("me0 wide") as study:
        assert study.contests == [("map-elites (sigma 0.1)", "map-elites (sigma 0.5)")]


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ("me0 me0", "same elites"),
        ("me0 fit0 fit0 me0", "repeats"),
        ("maze snake", "different tasks"),
        ("me0 maze", "about"),
    ],
)
def test_pairs_that_make_no_sense_are_refused(start, tmp_path, runs, cause):
    with pytest.raises(ValueError, match=cause):
        start(runs)
    assert not any(tmp_path.iterdir())


def test_a_study_keeps_its_own_link_its_side_and_its_votes(start):
    with start("me0 fit0", side=2) as first, start("maze standard") as second:
        vote_for(first, {"me0"})
    assert first.url.split("/")[3] != second.url.split("/")[3]
    with pytest.raises(ValueError, match="Go on with --side 2"):
        start("me0 fit0", side=3)
    with start("fit0 me0 fit1 me1") as again:
        assert (again.url, preferred(again)) == (first.url, {("fitness", "map-elites"): (0, 1)})
