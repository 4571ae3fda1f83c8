"""The gallery and its exported file, in headless Chromium."""

import json
import math
import re
import signal
import subprocess
import sys
import time
import zipfile

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from ribs.archives import CategoricalArchive, GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

from ribs_qdhf import AnswerStore, Gallery
from ribs_qdhf.media import solution_id
from ribs_qdhf.web.gallery.shown_elites import ShownElites

HOSTILE = '</script><img src=x onerror="alert(1)">'
POINTS = np.random.default_rng(1).uniform(size=(200, 2))
ELITES = {"solution": POINTS, "measures": POINTS * [1, 1000], "objective": np.arange(200.0)}


def as_text(point):
    return json.dumps(point.tolist())


def texts(tiles):
    expect(tiles.first).to_be_visible()
    expect(tiles.page.locator(".tile:empty, .tile[data-loading]")).to_have_count(0)
    return tiles.all_text_contents()


def test_the_gallery_lays_elites_out_by_their_axes_and_downloads_one(new_page):
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(600, 2))
    elites = {"solution": points, "measures": points, "objective": rng.uniform(size=600)}
    with Gallery(elites, lambda point: json.dumps(point.tolist())) as gallery:
        page = new_page(gallery.url)
        texts(page.locator("#mosaic .tile"))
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


def test_a_few_elites_each_get_a_tile_however_close_they_are(new_page):
    few = {name: values[:25] for name, values in ELITES.items()}
    with Gallery(few | {"measures": POINTS[:25] ** 9}, as_text) as gallery:
        assert sorted(texts(new_page(gallery.url).locator("#mosaic .tile"))) == sorted(
            map(as_text, POINTS[:25])
        )


def test_hand_made_axes_show_their_ends_and_count_alike_for_the_nearest(new_page):
    with Gallery(ELITES, as_text) as gallery:
        page = new_page(f"{gallery.url}#elite={solution_id(POINTS[7])}")
        scaled = POINTS / np.ptp(POINTS, axis=0)
        nearest = np.argsort(np.linalg.norm(scaled - scaled[7], axis=1))[1:9]
        assert texts(page.locator("#nearest .tile")) == list(map(as_text, POINTS[nearest]))
        ends = [POINTS[np.argsort(column)[[0, 1, -2, -1]]] for column in POINTS.T]
        assert texts(page.locator("#ends .tile")) == list(map(as_text, np.concatenate(ends)))
        expect(page.locator("#overview .legend")).to_have_text("≤ 4≥ 195")


def test_the_link_keeps_the_view_and_back_closes_an_elite(new_page):
    measures = np.random.default_rng(0).normal(size=(200, 64))
    with Gallery(ELITES | {"measures": measures, "features": POINTS}, as_text) as gallery:
        page = new_page(gallery.url)
        page.get_by_label("Vertical axis").select_option("Learned axis 40")
        page.get_by_label("More, smaller").click()
        before = texts(page.locator("#mosaic .tile"))
        page.reload()
        assert texts(page.locator("#mosaic .tile")) == before
        expect(page.locator("#ends input")).to_have_count(4)
        page.get_by_role("button", name="All 64 axes").click()
        expect(page.locator("#ends input")).to_have_count(64)
        page.locator("#mosaic .tile").first.click()
        link = page.url
        page.go_back()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page = new_page(link)
        expect(page.locator("#detail .large")).to_have_text(before[0])
        page.locator("#nearest .tile").first.click()
        page.keyboard.press("Escape")
        expect(page).not_to_have_url(re.compile("elite="))
        expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("phone", [False, True])
def test_every_kind_of_field_and_a_long_text_show_whole(new_page, is_whole, phone):
    text = "if x:\n" + "    word" * 30 + "\n    pass" * 50
    fields = {"safe": [True], "seed": [2**60 + 1], "style": np.array([HOSTILE], object), "size": [1235282.0]}
    with Gallery({"solution": np.array([text], object), "objective": [1], **fields}, str) as gallery:
        page = new_page(gallery.url, phone=phone)
        page.locator("#mosaic .tile").click()
        expect(page.locator("#detail dd")).to_have_text(["1", "true", str(2**60 + 1), HOSTILE, "1,235,282"])
        assert page.locator("#detail .large .text").text_content() == text
        assert is_whole(page.locator("#detail .large .text")) == [True]


def test_a_download_is_the_whole_picture_of_the_elite_that_is_shown(new_page, download):
    def slowly(point):
        time.sleep(delay)
        return np.full((300, 300), int(255 * point[0]), np.uint8)

    delay = 0
    with Gallery({name: values[:5] for name, values in ELITES.items()}, slowly) as gallery:
        page = new_page(f"{gallery.url}#elite={solution_id(POINTS[0])}")
        link = page.get_by_role("link", name="Download")
        expect(link).to_be_visible()
        expect(page.locator(".tile:empty")).to_have_count(0)
        delay = 0.5
        page.locator(f"#nearest [data-id='{solution_id(POINTS[1])}']").click()
        picture = np.asarray(Image.open(download(link)))
        assert (picture.shape[:2], picture.mean()) == ((300, 300), int(255 * POINTS[1, 0]))
    page.locator(f"#nearest [data-id='{solution_id(POINTS[2])}']").click()
    expect(page.locator("#detail .large img")).to_be_visible()
    expect(page.locator("#save-picture")).not_to_have_attribute("href", re.compile(""))


def test_a_live_tile_keeps_its_picture_and_a_star_outlasts_the_archive(new_study, new_page, download):
    def show(solution):
        time.sleep(delay)
        return str(solution[0])

    delay, study = 0, new_study(show=show)
    archive = GridArchive(solution_dim=1, dims=[1], ranges=[(0, 1)])
    archive.add([[3.0]], [0], [[0]])
    scheduler = Scheduler(archive, [GaussianEmitter(archive, sigma=1, x0=[0])])
    study.judge.watch(scheduler)
    page = new_page(study.judge.url + "gallery")
    tile = page.locator("#mosaic .tile")
    assert texts(tile) == ["3.0"]
    delay = 3
    archive.add([[4.0]], [1], [[0]])
    study.judge.watch(scheduler)
    expect(page.locator("#high")).to_have_text("1")
    assert tile.text_content() == "3.0"
    tile.click()
    expect(page.get_by_role("heading", name="No longer in the archive")).to_be_visible()
    with page.expect_response("**/api/star"):
        page.keyboard.press("s")
    study.close()
    with AnswerStore(study.judge.store.path) as store, Gallery(archive, as_text, store=store) as gallery:
        file = zipfile.ZipFile(
            download(new_page(gallery.url).get_by_role("button", name="Download 1 starred"))
        )
    id = solution_id(np.array([3.0]))
    assert file.read(f"elite-{id}.txt") == b"[3.0]"
    assert json.loads(file.read(f"solution-{id}.json")) == {"solution": [3], "objective": 0}


def test_the_exported_file_needs_no_server_and_keeps_names_and_stars(tmp_path, new_page, download):
    solutions = np.fromiter(({"n": n, "text": HOSTILE} for n in range(200)), object)
    with Gallery(ELITES | {"solution": solutions}, json.dumps, title=HOSTILE) as gallery:
        with httpx.Client(base_url=gallery.url, trust_env=False) as client:
            client.post("api/axis", json={"axis": "Measure 1", "name": HOSTILE}).raise_for_status()
            client.post(
                "api/star", json={"id": solution_id(solutions[5]), "starred": True}
            ).raise_for_status()
        for _ in range(2):
            gallery.export(tmp_path / "gallery.html")
        (tmp_path / "mine.html").write_text("<p>Mine")
        with pytest.raises(FileExistsError):
            gallery.export(tmp_path / "mine.html")
    page = new_page((tmp_path / "gallery.html").as_uri(), offline=True)
    expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
    expect(page.get_by_label("A name for Measure 1").first).to_have_value(HOSTILE)
    page.locator("#mosaic").get_by_role("button", name='{"n": 199').click()
    page.get_by_role("button", name="Star", exact=True).click()
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("elite="))
    page.reload()
    file = zipfile.ZipFile(download(page.get_by_role("button", name="Download 2 starred")))
    saved = [json.loads(file.read(name))["solution"] for name in file.namelist() if name.endswith(".json")]
    assert saved == [solutions[5], solutions[199]]
    assert page.locator("img:not(.brand img)").count() == 0


def test_a_categorical_archive_is_laid_out_by_its_categories(new_page):
    archive = CategoricalArchive(solution_dim=1, categories=[["cat", "dog"], [1, 2, 3]])
    archive.add([[1], [2], [3]], [0, 1, 2], [["cat", 1], ["dog", 1], ["dog", 3]])
    with Gallery(archive.data(), as_text) as gallery:
        page = new_page(gallery.url)
        assert texts(page.locator("#mosaic .tile")) == ["[3.0]", "[1.0]", "[2.0]"]
        page.locator("#mosaic .tile").first.click()
        expect(page.locator("#detail dd")).to_have_text(["2", "dog", "3"])


def test_an_archive_its_data_and_its_frame_are_the_same_and_anything_else_is_named():
    archive = GridArchive(
        solution_dim=2, dims=[5, 5], ranges=[(0, 1)] * 2, extra_fields={"tip": ((2,), float)}
    )
    archive.add(POINTS, POINTS[:, 0], POINTS[:, ::-1], tip=POINTS)
    listing = ShownElites.of(archive).listing
    assert [axis["name"] for axis in listing["axes"]] == ["tip 2", "tip 1"]
    assert (
        ShownElites.of(archive.data()).listing
        == ShownElites.of(archive.data(return_type="pandas")).listing
        == listing
    )
    with pytest.raises(TypeError, match="Expected an archive"):
        ShownElites.of(POINTS)
    assert ShownElites.of({"solution": [[1], [1], [2, 3]], "objective": [0, 0, 1]}).listing["total"] == 2


def test_an_error_is_not_called_a_stopped_server(new_page, monkeypatch):
    with Gallery(ELITES, as_text) as gallery:
        monkeypatch.setattr(gallery._content, "listing", lambda: 1 / 0)
        expect(new_page(gallery.url).get_by_role("alert")).to_contain_text("failed with ZeroDivisionError")


def test_a_gallery_at_the_end_of_a_script_stays_up_until_ctrl_c():
    script = "from ribs_qdhf import Gallery; Gallery({'solution': ['hello'], 'objective': [1]}, str)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert "Ctrl-C" in process.stdout.readline()
            assert httpx.get(f"{url}elite/{solution_id('hello')}/full", trust_env=False).text == "hello"
            assert httpx.get(url, trust_env=False).is_success
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 0)
