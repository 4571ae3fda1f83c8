"""An image run's judging page, gallery, exported file and blind study. Its CLIP is tiny and random."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from ribs_qdhf.experiments.blind import blind_study
from ribs_qdhf.experiments.pages import FinishedRun, web_judge
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.media import solution_id
from tests.envs.lsi.conftest import clip_folder as clip_folder

PROMPT = "a red apple"


def widths(images):
    expect(images.first).to_be_visible()
    return set(images.evaluate_all("images => images.map(image => image.naturalWidth)"))


def test_every_page_shows_an_image_runs_pictures(clip_folder, tmp_path, new_page, download, command):
    models = {"generator": "cppn", "scorer": str(clip_folder), "similarity": "none", "dtype": "float32"}
    spec = TaskSpec("lsi", {"prompt": PROMPT, "size": 256, **models})
    settings, opened = {"iterations": 3, "batch_size": 4, "initial": 12}, Future()

    @contextmanager
    def people(*arguments):
        with web_judge(*arguments, port=0) as judge:
            opened.set_result(judge)
            yield judge

    with ThreadPoolExecutor() as pool:
        judged, options = settings | {"judge": "web", "judgments": 10}, Options(reports=False, people=people)
        running = pool.submit(run_in_folder, spec, tmp_path / "a", judged, options=options)
        judge = opened.result(120)
        try:
            page = new_page(judge.url + "?name=Ada")
            while page.wait_for_selector("#triplet[data-card], .done").get_attribute("data-card"):
                assert widths(page.locator("#triplet img")) == {256}
                page.keyboard.press("ArrowLeft")
            expect(page.get_by_role("heading", name="The run is finished")).to_be_visible()
            page.get_by_role("link", name="See the gallery").click()
            expect(page.get_by_role("heading", name=PROMPT)).to_be_visible()
            assert widths(page.locator("#mosaic img")) == {240}
            page.locator("#mosaic .tile:has(img)").first.click()
            picture = np.asarray(Image.open(download(page.get_by_role("link", name="Download"))))
        finally:
            judge._stop_serving()
            judge._dealer.finish()
        running.result(60)
    run = FinishedRun.read(tmp_path / "a")
    (solution,) = (each for each in run.elites["solution"] if solution_id(each) in page.url)
    np.testing.assert_array_equal(picture, run.task.render(solution))

    command("gallery", tmp_path / "a", "--export", tmp_path / "a.html")
    page = new_page(f"{(tmp_path / 'a.html').as_uri()}#elite={solution_id(solution)}", offline=True)
    exported = np.asarray(Image.open(download(page.get_by_role("link", name="Download"))))
    assert np.abs(exported.astype(int) - picture).mean() < 8
    assert "Ada" not in (tmp_path / "a.html").read_text().partition('id="embedded"')[2].partition("data:")[0]

    run_in_folder(spec, tmp_path / "b", settings | {"method": "best-of-n"}, options=Options(reports=False))
    with blind_study([tmp_path / "a", tmp_path / "b"], tmp_path / "votes.sqlite", 2, trust=False) as study:
        page = new_page(study.participant_url + "?name=Ada")
        expect(page.locator(".set img")).to_have_count(8)
        page.get_by_role("button", name="Enlarge picture 2").first.click()
        expect(page.locator("#enlarged img")).to_have_js_property("naturalWidth", 256)
        page.get_by_role("button", name="Close").click()
        for question in ("preferred", "diverse"):
            page.locator(f"[name={question}][value=left]").check()
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        assert study.tally()["preferred"].share in (0, 1)
