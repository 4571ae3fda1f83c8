"""Simulated participants answer a real run's questions on loopback. Its process is killed and resumed midway.

    python -m benchmarks.web_load [--task arm] [--participants 50] [--judgments 10000] [--think 1]

Each participant does what the page does: it holds two triplets, loads their pictures, and sends an answer
until it is acknowledged. This exits with 1 if an answer is lost, doubled, changed or left unused.
"""

import argparse
import asyncio
import json
import math
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

TIME_LIMIT = 1200


class Browser:
    """Bare HTTP over kept connections. A full client would take more of the machine than the server does."""

    def __init__(self, url):
        self.url, self.idle = urlsplit(url), []

    async def request(self, path, body=b""):
        """Returns the reply's body, or None if there was no good one."""
        head = (
            f"{'POST' if body else 'GET'} {self.url.path}{path} HTTP/1.1\r\nhost: {self.url.netloc}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        while True:
            try:
                fresh = not self.idle
                connection = self.idle.pop() if self.idle else await self.connect()
                reader, writer = connection
                writer.write(head.encode() + body)
                headers = await reader.readuntil(b"\r\n\r\n")
                content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            except OSError, EOFError:
                if fresh:
                    return None
            else:
                self.idle.append(connection)
                return content if headers.split()[1] == b"200" else None

    def connect(self):
        return asyncio.open_connection(self.url.hostname, self.url.port)


@dataclass
class Timing:
    """The moments of one answer, and whether the search had no question open for the next."""

    given: float
    acknowledged: float = math.nan
    next_shown: float = math.nan
    fitting: bool = False


def question(card):
    return card["id"].rpartition("_")[0]


class Participant:
    """Follows ribs_qdhf/web/judging/static/judge.js."""

    def __init__(self, name, url, think, settled):
        self.settled = settled  # The questions that anyone has answered.
        self.name, self.think, self.browser = name, think, Browser(url)
        self.random = random.Random(name)
        self.state = {"hand": [], "answered": 0, "wanted": True}
        self.pictures, self.outbox, self.acknowledged, self.timings = {}, [], [], []
        self.woken, self.updated = asyncio.Event(), asyncio.Event()

    def upcoming(self):
        answered = {move["id"] for move, _ in self.outbox}
        return [card for card in self.state["hand"] if card["id"] not in answered]

    def load(self, card):
        for url in (urls := [item["url"] for item in card["items"]]):
            if url not in self.pictures:
                self.pictures[url] = asyncio.create_task(self.fetch(url))
        return [self.pictures[url] for url in urls]

    async def fetch(self, url):
        if not (loaded := await self.browser.request(url) is not None):
            del self.pictures[url]
        return loaded

    async def next_round(self):
        if await self.browser.request(f"api/bell?heard={self.state['rings']}") is None:
            await asyncio.sleep(1)
        self.woken.set()

    async def keep_in_sync(self):
        bell = None
        while True:
            self.woken.clear()
            sent = self.outbox.copy()
            body = json.dumps(
                {"participant": self.name, "name": self.name, "moves": [move for move, _ in sent]}
            )
            if reply := await self.browser.request("api/sync", body.encode()):
                self.state = json.loads(reply)
                assert not self.state["refused"]
                del self.outbox[: len(sent)]
                for move, timing in sent:
                    self.acknowledged.append(move)
                    self.settled.add(question(move))
                    timing.acknowledged = time.monotonic()
                    timing.fitting = self.settled.issuperset(map(question, self.state["hand"]))
                for card in self.upcoming():
                    self.load(card)
                self.updated.set()
                if not (self.state["wanted"] or self.outbox):
                    return
                if bell is None or bell.done():
                    bell = asyncio.create_task(self.next_round())
            with suppress(TimeoutError):
                await asyncio.wait_for(self.woken.wait(), None if reply else 1)

    async def next_card(self):
        while self.state["wanted"]:
            self.updated.clear()
            if (cards := self.upcoming()) and all([await each for each in self.load(cards[0])]):
                return cards[0]
            await self.updated.wait()
        return None

    async def answer(self):
        while card := await self.next_card():
            if self.timings:
                self.timings[-1].next_shown = time.monotonic()
            await asyncio.sleep(self.think * self.random.uniform(0.5, 1.5))
            if not self.state["wanted"]:
                return
            reference, a, b = (
                json.loads(f"[{item['caption'].split(';')[0].split(maxsplit=1)[1]}]")
                for item in card["items"]
            )
            choice = int(math.dist(reference, b) < math.dist(reference, a))
            move = {"name": self.name, "id": card["id"], "ticket": card["ticket"], "choice": choice}
            self.timings.append(Timing(time.monotonic()))
            self.outbox.append((move, self.timings[-1]))
            self.woken.set()

    async def take_part(self):
        await asyncio.sleep(self.random.uniform(0, 4 * self.think))
        await asyncio.gather(self.keep_in_sync(), self.answer())


async def start(*arguments):
    """Returns the process, and its participants' link."""
    command = [sys.executable, "-m", "ribs_qdhf.experiments", *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    links = [re.search(r"http\S+", (await process.stdout.readline()).decode())[0] for _ in range(2)]
    return process, links[1]


async def study(options, folder):
    """Returns the participants, and the times of the kill and of everyone's answering again."""

    async def until(condition):
        while not condition():
            assert server.returncode is None, "The run ended early."
            await asyncio.sleep(0.05)

    def acknowledged():
        return sum(len(person.acknowledged) for person in people)

    server, url = await start(
        "run", options.task, "--judge", "web", "--judgments", options.judgments, "--out", folder
    )
    try:
        settled = set()
        people = [
            Participant(f"script {n}", url, options.think, settled) for n in range(options.participants)
        ]
        taking_part = asyncio.gather(*(person.take_part() for person in people))
        # A little past half, so that the kill comes in the middle of a round.
        await until(lambda: max(person.state["answered"] for person in people) > 0.53 * options.judgments)
        killed = time.monotonic()
        server.kill()
        await server.wait()
        server, same_url = await start("resume", folder)
        assert same_url == url
        caught_up = acknowledged() + sum(len(person.outbox) + 1 for person in people)
        await until(lambda: acknowledged() > caught_up)
        outage = killed, time.monotonic()
        await taking_part
        while b"Ctrl-C" not in (line := await server.stdout.readline()):
            assert line, "The run failed."
        server.terminate()
        await server.wait()
    finally:
        with suppress(ProcessLookupError):
            server.kill()
    return people, outage


def describe(label, seconds):
    if len(seconds):
        median, p99, worst = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
        print(
            f"{label:34} median {median:5.1f} ms, 99th percentile {p99:6.1f}, worst {worst:6.1f}; "
            f"{np.mean(np.less(seconds, 0.1)):.2%} of {len(seconds):,} under 100 ms"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="arm")
    parser.add_argument("--participants", type=int, default=50)
    parser.add_argument("--judgments", type=int, default=10_000)
    parser.add_argument("--think", type=float, default=1.0, help="mean seconds per answer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch, "run"), time.monotonic()
        people, (killed, back) = asyncio.run(asyncio.wait_for(study(options, folder), TIME_LIMIT))
        with closing(sqlite3.connect(folder / "judgments.sqlite")) as db:
            stored = Counter(
                db.execute("SELECT participant, reference, first, second, showing, choice FROM answers")
            )
        summary = json.loads((folder / "summary.json").read_text())

    given = Counter(
        (move["name"], *map(int, move["ticket"].split("_")[:4]), move["choice"])
        for person in people
        for move in person.acknowledged
    )
    seconds = time.monotonic() - started
    lost, extra = (given - stored).total(), (stored - given).total()
    questions = len({(row[1], *sorted(row[2:4])) for row in stored})
    print(f"{given.total():,} answers in {seconds:.0f} s: {lost} lost, {extra} doubled.")
    print(f"{questions:,} different questions; the run used {summary['judgments']:,} judgments.")
    print(f"From the kill until everyone was answering again: {back - killed:.1f} s, left out below.")
    timings = [
        timing
        for person in people
        for timing in person.timings
        if not math.isnan(timing.next_shown)
        and (max(timing.next_shown, timing.acknowledged) < killed or timing.given > back)
    ]
    for label, some in (("", timings), (", during a fit", [timing for timing in timings if timing.fitting])):
        describe(f"To next triplet{label}", [timing.next_shown - timing.given for timing in some])
        describe(f"To acknowledgement{label}", [timing.acknowledged - timing.given for timing in some])
    sys.exit(bool(lost or extra or not summary["judgments"] == questions >= options.judgments))


if __name__ == "__main__":
    main()
