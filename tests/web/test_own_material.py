"""The pages, with picks and with solutions that are JSON data."""

import csv
import json
import re
import signal
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from ribs_qdhf.storage.apply_measure import apply_measure

LOOK = """async () => {
  while (!document.querySelector("#triplet[data-card], .done")) await new Promise((r) => setTimeout(r, 5));
  return [...document.querySelectorAll("#triplet[data-card] .text")].map((text) => text.textContent);
}"""


def link(process):
    return next(found[0] for line in process.stdout if (found := re.search(r"http\S+", line)))


def answer(page, most):
    """Judges rows by their size."""
    for _ in range(most):
        if not (texts := page.evaluate(LOOK)):
            return
        reference, a, b = (float(re.search(r"size: (\S+)", text)[1]) for text in texts)
        page.keyboard.press("ArrowLeft" if abs(a - reference) < abs(b - reference) else "ArrowRight")


def test_people_judge_a_pick_across_a_stop_and_then_see_it(qdhf, new_page, tmp_path):
    rng, out = np.random.default_rng(0), tmp_path / "out"
    rows = [[f"<b>{size}</b>", size, *rng.normal(size=4)] for size in range(100)]
    with open(tmp_path / "things.csv", "w", newline="") as file:
        csv.writer(file).writerows([["name", "size", "p", "q", "r", "s"], *rows])
    line = "pick", tmp_path / "things.csv", "-k", 6, "--judge", "web", "--judgments", 100, "--out", out
    (process,) = qdhf(*line, links=0)
    page = new_page(link(process) + "?name=Script")
    answer(page, 7)
    expect(page.locator("body")).to_contain_text("7 of 100")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130

    (process,) = qdhf(*line, links=0)
    page = new_page(link(process) + "?name=Script")
    answer(page, 250)
    page.get_by_role("link", name="See the gallery").click()
    expect(page.locator("#state")).to_contain_text("Finished", timeout=60_000)
    expect(page.locator("#count")).to_have_text("100 of 100 answers")
    expect(page.locator("#mosaic .tile").first).to_contain_text("name: <b>")
    assert json.loads((out / "summary.json").read_text())["judgments"] == 100
    assert np.diff(np.sort(np.load(out / "elites.npz")["item_number"])).min() > 8
    columns = np.array([row[1:] for row in rows])
    leading = apply_measure(dict(np.load(out / "measure.npz")), columns, np)[:, 0]
    assert abs(np.corrcoef(leading, columns[:, 0])[0, 1]) > 0.9


def test_the_gallery_of_picked_pictures(qdhf, command, new_page, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)
    np.savez(tmp_path / "items.npz", images=pixels, features=pixels.mean(axis=(1, 2)))
    command("pick", tmp_path / "items.npz", "-k", 4, "--out", tmp_path / "out")
    _, url = qdhf("gallery", tmp_path / "out", links=1)
    expect(new_page(url).locator("#mosaic .tile img")).to_have_count(4)


def test_json_solutions_show_in_the_gallery_and_the_blind_study(
    qdhf, command, new_page, tmp_path, monkeypatch
):
    monkeypatch.chdir(Path(__file__).parents[1] / "experiments")
    for seed in "01":
        command(
            "run",
            "text_tasks:Dicts",
            "--iterations",
            4,
            "--judgments",
            20,
            "--seed",
            seed,
            "--out",
            tmp_path / seed,
        )
    command("gallery", tmp_path / "0", "--export", tmp_path / "gallery.html")
    command("crowd", "export", tmp_path / "0", tmp_path / "sheet", "--count", 3)
    assert "$word" in (tmp_path / "sheet" / "triplets.csv").read_text("utf-8")
    expect(new_page((tmp_path / "gallery.html").as_uri()).locator("#mosaic .tile").first).to_contain_text(
        '"$word"'
    )
    _, url = qdhf("blind", tmp_path / "0", tmp_path / "1", "--votes", tmp_path / "votes.sqlite", links=1)
    expect(new_page(url + "?name=Script").locator("body")).to_contain_text('"$word"')
