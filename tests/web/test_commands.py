"""Whole runs with people, from the command line."""

import csv
import json
import math
import re
import signal
import time
from collections import defaultdict
from itertools import takewhile

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import qd_envs
from qd_envs.task import FullTask
from ribs_qdhf import load_archive
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.cli import app
from ribs_qdhf.media import encode

# The scripted participant sees only the pictures: it finds the red tip of each arm.
LOOK = """async () => {
  while (!document.querySelector("#triplet[data-card], .done")) await new Promise((r) => setTimeout(r, 5));
  const tips = [...document.querySelectorAll("#triplet[data-card] img")].map((image) => {
    const context = new OffscreenCanvas(400, 400).getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    const pixels = context.getImageData(0, 0, 400, 400).data;
    let x = 0, y = 0, count = 0;
    for (let i = 0; i < 160000; i++) {
      if (pixels[4 * i] > pixels[4 * i + 2] + 100) { x += i % 400; y += Math.floor(i / 400); count++; }
    }
    return [x / count, y / count];
  });
  return tips;
}"""


def stop(process):
    """Presses Ctrl-C once the command says to, and returns what it printed until then."""
    printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, process.stdout))
    assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    return printed


def test_a_hundred_answers_through_the_page_teach_the_arms_measure(qdhf, new_page, tmp_path):
    process, url, _ = qdhf("run", "arm", "--judge", "web", "--judgments", 100, "--out", tmp_path)
    page = new_page(url + "?name=Script")
    while tips := page.evaluate(LOOK):
        reference, a, b = tips
        page.keyboard.press(
            "ArrowLeft" if math.dist(reference, a) < math.dist(reference, b) else "ArrowRight"
        )

    expect(page.locator("#saved")).to_contain_text(re.compile(r"The count leaves out \d+ repeats"))
    page.get_by_role("link", name="See the gallery").click()
    expect(page.locator("#state")).to_contain_text("Finished", timeout=60_000)
    expect(page.locator("#count")).to_have_text("100 of 100 answers")
    expect(page.locator("#mosaic .tile:empty")).to_have_count(0)
    assert page.locator("#mosaic .tile img").count() > 10
    # The gallery outlasts the search, and what is done in it is kept with the run.
    page.get_by_label("A name for Learned axis 1").first.fill("sideways")
    page.keyboard.press("Enter")
    page.locator("#mosaic .tile").first.click()
    with page.expect_response("**/api/star"):
        page.get_by_role("button", name="Star").click()
    assert "held-out answers" in stop(process)
    assert json.loads((tmp_path / "summary.json").read_text())["judgments"] == 100

    # Fresh triplets of the kind that was asked: of the archive's elites.
    elites = load_archive(tmp_path).archive.data()
    fresh = np.random.default_rng(0).integers(len(elites["solution"]), size=(3, 2000))

    def first_is_nearer(points):
        reference, a, b = points[fresh]
        return np.linalg.norm(reference - a, axis=1) < np.linalg.norm(reference - b, axis=1)

    accuracy = np.mean(first_is_nearer(elites["measures"]) == first_is_nearer(elites["endpoint"]))
    print(f"The measure predicts {accuracy:.1%} of fresh triplets.")
    assert accuracy >= 0.85

    _, url = qdhf("gallery", tmp_path, links=1)
    page.goto(url)
    expect(page.locator("#estimate")).to_contain_text("95% interval", timeout=30_000)
    expect(page.get_by_role("cell", name="Script")).to_be_visible()
    page.locator("#starred .tile").click()
    expect(page.locator("#detail dl")).to_contain_text("endpoint")
    expect(page.locator("#detail dl")).to_contain_text("sideways")


def answer(url, names, count, asked):
    """Answers by the captions, the second participant carelessly, and notes each question in ``asked``."""
    with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
        while len(asked) < count:
            name = names[len(asked) // 15 % 2]
            state = client.post("api/sync", json={"participant": name}).json()
            if not state["wanted"]:
                return
            if not state["hand"]:
                time.sleep(0.02)
                continue
            card = state["hand"][0]
            reference, a, b = (
                json.loads(f"[{item['caption'].split(maxsplit=1)[1]}]") for item in card["items"]
            )
            choice = 0 if name == names[1] else int(math.dist(reference, b) < math.dist(reference, a))
            move = {"ticket": card["ticket"], "choice": choice}
            client.post("api/sync", json={"participant": name, "moves": [move]}).raise_for_status()
            asked.append((name, card["id"]))


def test_a_killed_run_resumes_with_every_answer_and_asks_none_twice(qdhf, tmp_path):
    options = "--judge", "web", "--judgments", 160, "--iterations", 20, "--checkpoint-every", 1000
    process, _, url = qdhf("run", "arm", *options, "--out", tmp_path)
    asked = []
    answer(url, ["Keen", "Lazy"], 125, asked)
    process.kill()
    process.wait()
    process, _, same_url = qdhf("resume", tmp_path)
    answer(url, ["Keen", "Lazy"], 1000, asked)
    stop(process)
    assert same_url == url
    assert len(set(asked)) == len(asked)
    with AnswerStore(tmp_path / "judgments.sqlite") as store:
        assert len(store.history()) == len(asked)
        assert len(store) == 160
        answered_by = defaultdict(list)
        for each in store.history().values():
            answered_by[each.triplet[0], frozenset(each.triplet[1:])].append(each.participant)
    judgments = load_archive(tmp_path).judgments
    assert len(judgments) == 160
    # How many those are depends on who gave second opinions while a fit ran.
    carelessly = sum(people == ["Lazy"] for people in answered_by.values())
    assert np.sum(judgments.weights < 0.2) == carelessly > 30


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for method in ("map-elites", "fitness"):
        command = ["run", "arm", "--method", method, "--iterations", "5", "--out", str(folder / method)]
        assert CliRunner().invoke(app, command).exit_code == 0
    return folder / "map-elites", folder / "fitness"


def test_crowd_answers_start_another_run(command, runs, tmp_path):
    out = tmp_path / "crowd"
    command("crowd", "export", runs[0], out, "--count", 9)
    with open(out / "triplets.csv", encoding="utf-8-sig") as file:
        ids = [row["id"] for row in csv.DictReader(file)]
    (tmp_path / "in.csv").write_text("id;answer\n" + "".join(f"{name};b\n" for name in ids) + "oops;a\n")
    (tmp_path / "bo.csv").write_text("id,answer\n" + "".join(f"{name},a\n" for name in ids))
    assert "line 11: 'oops'" in command("crowd", "import", out, tmp_path / "in.csv", exit_code=1)
    command("crowd", "import", out, tmp_path / "bo.csv", "--name", "Bo")
    assert "bo.csv: 9 answers by Bo" in command("crowd", "list", out)
    assert "bo.csv: taken back" in command("crowd", "take-back", out, 2)
    assert "no import 2" in command("crowd", "take-back", out, 2, exit_code=1)
    command("run", "arm", "--answers", out, "--iterations", 2, "--out", tmp_path / "run")
    assert load_archive(tmp_path / "run").judgments.answers.tolist() == [1] * 9


def test_a_blind_study_of_two_runs_prints_its_tally(qdhf, runs, tmp_path):
    process, url, _ = qdhf("blind", *runs, "--votes", tmp_path / "votes.sqlite", "--side", 3)
    assert "Ctrl-C" in process.stdout.readline()
    with httpx.Client(base_url=url, trust_env=False) as client:
        turn = client.post("api/turn", json={"participant": "Ada"}).json()
        assert list(map(len, turn["grids"])) == [9, 9]
        assert client.get(turn["grids"][1][8]).headers["content-type"] == "image/jpeg"
        ballot = {"pair": turn["pair"], "preferred": "neither", "diverse": "left"}
        assert client.post("api/turn", json={"participant": "Ada", "ballot": ballot}).json() == {
            "done": 1,
            "total": 1,
        }
    process.send_signal(signal.SIGINT)
    assert "map-elites 0, fitness 0, no difference 1." in process.communicate(timeout=30)[0]


@pytest.mark.parametrize("name", ["arm", "maze", "gauntlet"])
def test_the_built_in_tasks_can_be_shown(name):
    task = qd_envs.make_task(name)
    assert encode(FullTask(task).show(task.initial_solutions(1, 0)[0])).type == "image/png"


def test_options_that_make_no_sense_for_a_page_are_refused(command, runs, tmp_path):
    assert "--noise" in command(
        "run", "arm", "--judge", "web", "--noise", 0.1, "--out", tmp_path, exit_code=1
    )
    assert "--port" in command("gallery", runs[0], "--export", tmp_path / "a.html", "--port", 1, exit_code=1)
