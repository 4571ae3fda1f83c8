"""The crowd sheet's page, opened as a file."""

import shutil

import numpy as np
from playwright.sync_api import expect

from ribs_qdhf import AnswerStore, export_triplets, import_answers

VALUES = np.uint8(2 ** np.arange(8))[:, None]
BRIGHTNESS = """images => images.map(image => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, 1, 1).data[0];
})"""


def test_a_worker_answers_on_a_phone_and_sends_back_a_file(tmp_path, new_page, download):
    elites, question = {"solution": VALUES, "features": VALUES * 1.0}, "Which is as <b>bright</b>?"
    export_triplets(tmp_path / "out", elites, lambda x: np.full((8, 8), x[0]), 10, seed=0, question=question)
    sent = shutil.copy(tmp_path / "out/triplets.html", tmp_path / "alone.html")
    page = new_page(sent.as_uri(), phone=True, offline=True)
    page.on("dialog", lambda warning: warning.accept())
    page.get_by_role("textbox").fill('=Zoë, "Z"')
    page.get_by_role("button", name="Start").tap()
    expect(page.get_by_role("heading", name=question)).to_be_visible()
    assert page.locator("#first img").bounding_box()["width"] > 110
    page.keyboard.press("?")
    page.get_by_role("button", name="Undo").tap()
    for number in range(11):
        if number == 5:
            import_answers(tmp_path / "out", download(page.locator("#save")))
            page.reload()
        expect(page.locator("#count")).to_have_text(f"{number} of 11")
        page.wait_for_selector("#triplet[data-card]")
        reference, a, b = page.locator("#triplet img").evaluate_all(BRIGHTNESS)
        page.keyboard.press("a" if abs(reference - a) < abs(reference - b) else "b")
    report = import_answers(tmp_path / "out", download(page.get_by_role("button", name="Save the file")))
    assert (report.added, report.known, report.problems) == (6, 5, {})
    with AnswerStore(tmp_path / "out/judgments.sqlite") as store:
        judgments, people = store.judgments(), store.panel().participants
    assert judgments.agreement(judgments.features).tolist() == [True] * 10
    assert list(people) == ['\'=Zoë, "Z"']

    page.goto(sent.as_uri() + "?workerId=W1&rows=4-6")
    expect(page.locator("#count")).to_have_text("0 of 3")
    expect(page.locator("#who")).to_have_text("W1")
