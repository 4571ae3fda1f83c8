import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import Future
from threading import Thread

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from ribs_qdhf import Judgments
from ribs_qdhf.experiments.cli import app
from ribs_qdhf.web.judging.web_judge import WebJudge

LOCAL = re.compile(r"(blob:)?http://(127\.0\.0\.1|localhost):|file:|data:|blob:(null|file)")
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=20_000)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def new_page(browser):
    """Opens a link in a fresh profile. A script error, or a request to another host, fails the test."""
    contexts, faults = [], []

    def open_page(url, phone=False, **options):
        options |= PHONE if phone else {}
        options = {"viewport": {"width": 900, "height": 600}, "reduced_motion": "reduce", **options}
        contexts.append(context := browser.new_context(**options))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda request: LOCAL.match(request.url) or faults.append(request.url))
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def download():
    """Clicks a button or a link, and returns the file that it saves."""

    def save(control):
        with control.page.expect_download() as saved:
            control.click()
        return saved.value.path()

    return save


@pytest.fixture
def is_whole():
    """Whether each text is inside all that holds it, and the page is no wider than the screen."""
    return lambda texts: texts.evaluate_all(
        """texts => texts.map(text => {
            const fits = (e) => e.scrollHeight <= e.clientHeight + 1 && e.scrollWidth <= e.clientWidth + 1;
            return fits(text) && fits(text.parentNode) && text.getBoundingClientRect().right <= innerWidth;
        })"""
    )


@pytest.fixture
def command():
    """Runs the command in this process, and returns what it prints."""

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


@pytest.fixture
def qdhf():
    """Starts the command, and returns its process and the links that it prints."""
    processes = []

    def start(*arguments, links=2):
        command = [sys.executable, "-m", "ribs_qdhf.experiments", *map(str, arguments)]
        command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]  # As a background job starts.
        processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return process, *(re.search(r"http\S+", process.stdout.readline())[0] for _ in range(links))

    yield start
    for process in processes:
        process.kill()
        process.communicate()


class Study:
    """A web judge of numbers, which are shown as text. The nearer number is the more alike."""

    def __init__(self, path, show=lambda solution: str(solution[0]), **options):
        self.judge = WebJudge(show, path, **options)
        self.client = httpx.Client(base_url=self.judge.participant_url, trust_env=False)

    @staticmethod
    def sides(count, start=0):
        """Triplets of different numbers, and the right answers."""
        numbers = 10.0 * np.arange(start, start + count)[:, None]
        right = np.arange(start, start + count) % 2
        columns = numbers, numbers + 1 + right[:, None] * 2, numbers + 2
        return [{"solution": c, "features": c, "objective": c[:, 0]} for c in columns], right

    def ask(self, count, start=0):
        """Calls the judge on another thread, and returns once the round is open."""
        future = Future()
        sides, announcer = self.sides(count, start)[0], self.judge._dealer.announcer
        rings = announcer.rings
        Thread(target=lambda: future.set_result(self.judge(*sides)), daemon=True).start()
        while not future.done() and announcer.rings == rings:
            time.sleep(0.002)
        return future

    def sync(self, name, *moves):
        moves = [{"ticket": card["ticket"], "choice": choice} for card, choice in moves]
        body = {"participant": name, "moves": moves}
        return self.client.post("api/sync", json=body).raise_for_status().json()

    def standing(self):
        """What a learner would read."""
        return self.judge.standing(Judgments.none(np.empty((0, 1))))

    def right_choice(self, card):
        reference, a, b = (float(self.client.get(item["url"]).text) for item in card["items"])
        return int(abs(reference - b) < abs(reference - a))

    def answer(self, name, count, choose=None):
        """Answers up to ``count`` cards, and returns them."""
        cards, hand = [], self.sync(name)["hand"]
        while hand and len(cards) < count:
            cards.append(hand[0])
            hand = self.sync(name, (hand[0], (choose or self.right_choice)(hand[0])))["hand"]
        return cards

    def close(self):
        self.client.close()
        self.judge.close()


@pytest.fixture
def new_study(tmp_path):
    studies = []

    def start(**options):
        studies.append(Study(tmp_path / "answers.sqlite", **options))
        return studies[-1]

    yield start
    for study in studies:
        study.close()


@pytest.fixture
def study(new_study):
    return new_study()
