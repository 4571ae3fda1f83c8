"""The pages, in headless Chromium."""

import json
import math

import numpy as np
import pytest
from playwright.sync_api import expect

from ribs_qdhf.web.blind.study import BlindStudy, Grid, Pair
from ribs_qdhf.web.gallery.gallery import Gallery

HOSTILE = '<img src=x onerror="document.title=1">'
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=20_000)


def card(page):
    return page.wait_for_selector("#triplet[data-card]").get_attribute("data-card")


def right_key(page):
    card(page)
    reference, a, b = map(float, page.locator("#triplet .frame").all_inner_texts())
    return "ArrowLeft" if abs(reference - a) < abs(reference - b) else "ArrowRight"


def saved(page, count):
    expect(page.locator("#saved")).to_have_text(f"{count} from you, all saved")


def wait_for_pictures(page, count):
    loaded = "performance.getEntriesByType('resource').filter(e => /item/.test(e.name)).length"
    page.wait_for_function(f"() => {loaded} >= {count}")


def choices(study):
    return [answer.choice for answer in study.judge.store.history().values()]


def test_keyboard_mouse_undo_double_click_and_reload(study, new_page):
    study.ask(9)
    page = new_page(study.judge.participant_url)
    page.get_by_label("Your name").last.press_sequentially("Ada b")
    page.keyboard.press("Enter")
    first = card(page)
    page.keyboard.press("ArrowRight")
    assert card(page) != first
    page.keyboard.press("u")
    assert card(page) == first
    page.keyboard.press("ArrowDown")
    card(page)
    page.dblclick("#first", delay=60)
    saved(page, 2)
    third = card(page)
    page.reload()
    assert card(page) == third
    page.keyboard.down("ArrowRight")
    card(page)
    page.keyboard.down("ArrowRight")  # A key that is held down repeats.
    saved(page, 3)
    assert choices(study) == [-1, 0, 1]
    assert list(study.judge.store.panel().participants) == ["Ada b"]
    expect(page.get_by_role("link", name="Gallery")).to_be_hidden()
    expect(page.get_by_role("button", name="That's enough")).to_be_hidden()


def test_the_next_triplet_is_loaded_and_an_unsent_answer_outlasts_tab_and_server(new_study, new_page):
    study = new_study()
    study.ask(3)
    page = new_page(url := study.judge.participant_url + "?name=Ada")
    first = card(page)
    wait_for_pictures(page, 6)
    study.close()
    page.keyboard.press(right_key(page))
    assert card(page) != first
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.close()

    study = new_study()
    asked = study.ask(3)
    page = page.context.new_page()
    page.goto(url)
    saved(page, 1)
    for _ in range(2):
        page.keyboard.press(right_key(page))
    saved(page, 3)
    assert asked.result(5).tolist() == [0, 1, 0]


def test_a_card_that_was_answered_elsewhere_leaves_the_screen(study, new_page):
    study.ask(5)
    page = new_page(study.judge.participant_url + "?name=Ada")
    first = card(page)
    assert study.answer("Ada", 1)[0]["id"] == first
    expect(page.locator("#triplet[data-card]")).not_to_have_attribute("data-card", first)


def test_an_answer_whose_pictures_are_gone_is_not_taken_back(study, new_page):
    asked = study.ask(1)
    page = new_page(study.judge.participant_url + "?name=Ada")
    card(page)
    page.keyboard.press("ArrowLeft")
    saved(page, 1)
    asked.result(5)
    study.judge._dealer.items.clear()  # As after a restart.
    page.reload()
    saved(page, 1)
    page.keyboard.press("u")
    expect(page.locator("#undo")).to_have_attribute("aria-disabled", "true")
    assert choices(study) == [0]


def test_it_works_where_the_browser_denies_storage_as_in_a_notebooks_frame(study, new_page):
    asked = study.ask(2)
    page = new_page("about:blank")
    page.add_init_script(
        """for (const kind of ["localStorage", "sessionStorage"])
            Object.defineProperty(window, kind, { get() { throw new Error("denied"); } });"""
    )
    page.goto(study.judge.participant_url + "?name=Ada")
    for _ in range(2):
        page.keyboard.press(right_key(page))
    assert asked.result(10).tolist() == [0, 1]


def test_a_phone_fits_everything_and_text_stays_text(new_study, new_page):
    study = new_study(show=lambda solution: f"{HOSTILE} {solution[0]}", title=HOSTILE, question=HOSTILE)
    asked = study.ask(5)
    page = new_page(f"{study.judge.url}?name={HOSTILE}", **PHONE)
    card(page)
    for name in ("first", "second", "cant-tell", "undo", "enough"):
        box = page.locator(f"#{name}").bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 360
        assert box["height"] >= 44
    page.get_by_role("button", name=f"B {HOSTILE}").tap()
    saved(page, 1)
    expect(page.get_by_role("status")).to_contain_text(f"Reference: {HOSTILE}")
    assert page.locator("img:not(.brand img)").count() == 0

    page.get_by_role("button", name="That's enough").tap()
    page.get_by_role("button", name="Finish").tap()
    assert asked.result(10).count() == 1
    page.get_by_role("link", name="See the gallery").tap()
    expect(page.get_by_role("cell", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()


def test_the_gallery_lays_elites_out_by_their_axes_and_downloads_one(new_page):
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(600, 2))
    elites = {"solution": points, "measures": points, "objective": rng.uniform(size=600)}
    with Gallery(elites, lambda point: json.dumps(point.tolist())) as gallery:
        page = new_page(gallery.url)
        expect(page.locator("#mosaic .tile").first).to_be_visible()
        expect(page.locator("#mosaic .tile:empty")).to_have_count(0)
        tiles = page.locator("#mosaic .tile").evaluate_all(
            "tiles => tiles.map(tile => [tile.offsetLeft, -tile.offsetTop, ...JSON.parse(tile.textContent)])"
        )
        assert (np.diag(np.corrcoef(np.transpose(tiles)), 2) > 0.93).all()
        best = points[elites["objective"].argmax()].tolist()
        page.get_by_role("button", name=json.dumps(best)).click()
        expect(page.get_by_role("heading", name="Rank 1 of 600")).to_be_visible()
        nearest = sorted(points.tolist(), key=lambda point: math.dist(point, best))[1]
        expect(page.locator("#nearest .tile").first).to_have_text(json.dumps(nearest))
        for link, read in (("Solution (JSON)", lambda content: content["solution"]), ("Download", list)):
            with page.expect_download() as download:
                page.get_by_role("link", name=link).click()
            assert read(json.loads(download.value.path().read_text())) == best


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
                wait_for_pictures(page, 16)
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
        expect(page.locator("#overall")).to_contain_text("95% interval 53% to 89%. Votes: 15 to 5")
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
