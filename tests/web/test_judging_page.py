"""The judging page, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

HOSTILE = '<img src=x onerror="document.title=1">'


def card(page):
    return page.wait_for_selector("#triplet[data-card]").get_attribute("data-card")


def right_key(page):
    card(page)
    reference, a, b = map(float, page.locator("#triplet .frame").all_inner_texts())
    return "ArrowLeft" if abs(reference - a) < abs(reference - b) else "ArrowRight"


def saved(page, count):
    expect(page.locator("#saved")).to_contain_text(re.compile(f"^{count} from you, all saved"))


def wait_for_pictures(page, count):
    loaded = "performance.getEntriesByType('resource').filter(e => /item/.test(e.name)).length"
    page.wait_for_function(f"() => {loaded} >= {count}")


def choices(study):
    return [answer.choice for answer in study.judge.store.panel().standing.answers().values()]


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
    page = new_page(study.judge.participant_url + "?participant=Ada")
    first = card(page)
    assert study.answer("Ada", 1)[0]["id"] == first
    expect(page.locator("#triplet[data-card]")).not_to_have_attribute("data-card", first)


def test_an_answer_from_before_a_restart_can_be_corrected(new_study, new_page):
    study = new_study()
    study.ask(1)
    page = new_page(study.judge.participant_url + "?name=Ada")
    first = card(page)
    page.keyboard.press("ArrowLeft")
    saved(page, 1)
    study.close()
    study = new_study()
    page.reload()
    saved(page, 1)
    page.keyboard.press("u")
    assert card(page) == first
    page.keyboard.press("ArrowRight")
    saved(page, 1)
    assert choices(study) == [1]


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
    page = new_page(f"{study.judge.url}?name={HOSTILE}", phone=True)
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


def test_undo_across_a_rounds_end_asks_each_again_and_a_correction_stands(study, new_page):
    study.judge.budget = 12
    asked = study.ask(8)
    page, seen = new_page(study.judge.participant_url + "?name=Ada"), []
    for _ in range(8):
        seen.append(card(page))
        page.keyboard.press("ArrowLeft")
    asked.result(10)
    asked = study.ask(4, start=8)
    saved(page, 8)
    page.reload()
    saved(page, 8)
    page.locator("#undo").click(click_count=4)
    for _ in range(4):  # Further back than a page is told at once.
        page.keyboard.press("u")
    expect(page.locator("#count")).to_have_text("0 of 12")
    for earlier in seen:
        assert card(page) == earlier
        page.keyboard.press(right_key(page))
    while page.wait_for_selector("#triplet[data-card], .done").get_attribute("data-card"):
        page.keyboard.press(right_key(page))
    expect(page.locator("#count")).to_have_text("12 of 12")
    assert asked.result(10).count() == 4
    standing = study.standing()
    assert standing.agreement(standing.features).tolist() == [True] * 12

    study.judge.finish()
    expect(page.get_by_role("heading", name="The run is finished")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    card(page)
    page.keyboard.press("?")
    expect(page.get_by_role("heading", name="The run is finished")).to_be_visible()
    assert choices(study)[-1] == -1


def test_a_new_name_changes_no_count_and_escape_changes_no_name(study, new_page):
    study.ask(5)
    page = new_page(study.judge.participant_url + "?name=Sam")
    page.keyboard.press(right_key(page))
    for typed, key in [("Half-ty", "Escape"), ("Ada", "Enter")]:
        page.get_by_role("button", name="Sam: change name").click()
        page.get_by_role("textbox").fill(typed)
        page.keyboard.press(key)
    page.reload()
    page.keyboard.press(right_key(page))
    saved(page, 2)
    other = new_page(study.judge.participant_url + "?name=Ada")
    other.keyboard.press(right_key(other))
    saved(other, 1)
    for count in (1, 2):  # A platform's id holds in any browser.
        worker = new_page(study.judge.participant_url + "?PROLIFIC_PID=5e90&STUDY_ID=1")
        worker.keyboard.press(right_key(worker))
        saved(worker, count)
    people = study.judge.store.panel().participants
    assert {name: person.answers for name, person in people.items()} == {"Ada": 2, "Ada (2)": 1, "5e90": 2}


def test_enough_that_is_pressed_while_the_server_is_down_arrives_later(new_study, new_page):
    study = new_study()
    study.ask(5)
    page = new_page(study.judge.url + "?name=Ada")
    card(page)
    study.close()
    expect(page.get_by_role("alert")).to_contain_text("The run may have ended")
    page.keyboard.press("ArrowLeft")
    page.get_by_role("button", name="That's enough").click()
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet: your last answer and “That's enough”")
    assert new_study().ask(5).result(20).count() == 1


def test_someone_at_the_name_prompt_learns_that_the_run_has_ended(study, new_page):
    study.ask(5)
    page = new_page(study.judge.participant_url)
    expect(page.get_by_role("dialog")).to_be_visible()
    study.judge.finish()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("heading", name="The run is finished")).to_be_visible()


@pytest.mark.parametrize("phone", [False, True])
def test_long_text_and_code_can_be_read_whole(new_study, new_page, is_whole, phone):
    study = new_study(
        show=lambda x: "def f():\n" + "    x = 'word ' * 9  # " * 4 + "\n    pass" * 40 + str(x)
    )
    study.ask(3)
    page = new_page(study.judge.participant_url + "?name=Ada", phone=phone)
    first = card(page)
    assert is_whole(page.locator("#triplet .text")) == [True] * 3
    expect(page.locator("#triplet .text").first).to_have_css("text-align", "left")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => scrollY > 0")
    assert (card(page), choices(study)) == (first, [])
    expect(page.locator("#cant-tell")).to_be_in_viewport()
