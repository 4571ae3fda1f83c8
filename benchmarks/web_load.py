"""Simulated participants answer a real run's questions on loopback. Its process is killed and resumed midway.

    python benchmarks/web_load.py [--participants 50] [--judgments 10000] [--think 1]

Each participant does what the page does: it holds two triplets, loads their pictures, and sends an answer
until it is acknowledged. This exits with 1 if an answer is lost, doubled, changed or left unused.
"""

import argparse
import http.client
import json
import math
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

TIME_LIMIT = 1200


class Participant(threading.Thread):
    def __init__(self, name, url, think, outage):
        super().__init__(name=name, daemon=True)
        self.url, self.think, self.outage = urlsplit(url), think, outage
        self.connection = http.client.HTTPConnection(self.url.netloc, timeout=30)
        self.random = random.Random(name)
        self.loaded = set()
        self.acknowledged = []
        self.timings = []  # To the acknowledgement, to the next triplet, and whether a fit was under way.
        self.state = {"answered": 0}

    def request(self, path, body=None):
        while True:
            try:
                headers = {"content-type": "application/json"}
                self.connection.request("POST" if body else "GET", self.url.path + path, body, headers)
                reply = self.connection.getresponse()
                return reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                self.connection.close()
                time.sleep(0.2)

    def sync(self, *moves):
        status, content = self.request("api/sync", json.dumps({"name": self.name, "moves": moves}).encode())
        self.state = json.loads(content)
        assert status == 200, content
        assert not self.state["refused"]
        return self.state["hand"]

    def load(self, card):
        for url in {item["url"] for item in card["items"]} - self.loaded:
            if self.request(url)[0] == 200:
                self.loaded.add(url)

    def next_hand(self, hand):
        """Polls as the page does, until there is a triplet or none is wanted."""
        wait = 0.025
        while not hand and self.state["wanted"]:
            time.sleep(wait := min(1.3 * wait, 1))
            hand = self.sync()
        if hand:
            self.load(hand[0])
        return hand

    def look_at(self, card, hand, until):
        """Thinks, and meanwhile polls for a triplet to hold in reserve, as the page does. Returns it."""
        wait = 0.025
        while not (reserve := next((other for other in hand if other["id"] != card["id"]), None)):
            if time.monotonic() + (wait := 1.3 * wait) > until:
                break
            time.sleep(wait)
            hand = self.sync()
        if reserve:
            self.load(reserve)
        time.sleep(max(0, until - time.monotonic()))
        return reserve

    def run(self):
        time.sleep(self.random.uniform(0, 4 * self.think))
        hand = self.next_hand(self.sync())
        card, shown = hand[0] if hand else None, time.monotonic()
        while card and self.state["wanted"]:
            reserve = self.look_at(card, hand, shown + self.think * self.random.uniform(0.5, 1.5))
            reference, a, b = (
                json.loads(f"[{item['caption'].split(maxsplit=1)[1]}]") for item in card["items"]
            )
            move = {"name": self.name, "ticket": card["ticket"]}
            move["choice"] = int(math.dist(reference, b) < math.dist(reference, a))
            clicked, before = time.monotonic(), self.outage.copy()
            hand = self.sync(move)
            acknowledged = time.monotonic()
            self.acknowledged.append(move)
            fitting = self.state["wanted"] and not any(other["id"].endswith("_0") for other in hand)
            if reserve:
                card, shown = reserve, clicked
            else:
                hand = self.next_hand(hand)
                card, shown = hand[0] if hand else None, time.monotonic()
            if card and before == self.outage and len(before) != 1:
                self.timings.append((acknowledged - clicked, shown - clicked, fitting))


def start(*arguments):
    """Returns the process, and its participants' link."""
    command = [sys.executable, "-m", "ribs_qdhf.experiments", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    return process, [re.search(r"http\S+", process.stdout.readline())[0] for _ in range(2)][1]


def describe(label, seconds):
    if len(seconds):
        median, p99, worst = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
        print(
            f"{label:34} median {median:5.1f} ms, 99th percentile {p99:6.1f}, worst {worst:6.1f}; "
            f"{np.mean(seconds < 0.1):.2%} of {len(seconds):,} under 100 ms"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--participants", type=int, default=50)
    parser.add_argument("--judgments", type=int, default=10_000)
    parser.add_argument("--think", type=float, default=1.0, help="mean seconds per answer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, outage, started = Path(scratch, "run"), [], time.monotonic()
        server, url = start("run", "arm", "--judge", "web", "--judgments", options.judgments, "--out", folder)
        try:
            people = [
                Participant(f"script {n}", url, options.think, outage) for n in range(options.participants)
            ]
            for person in people:
                person.start()
            while server.poll() is None and time.monotonic() < started + TIME_LIMIT:
                time.sleep(0.05)
                answered = max(person.state["answered"] for person in people)
                # A little past half, so that the kill comes in the middle of a round.
                if not outage and answered > 0.53 * options.judgments:
                    outage.append(time.monotonic())
                    server.kill()
                    server.wait()
                    server, same_url = start("resume", folder)
                    assert same_url == url
                    total = sum(len(person.acknowledged) for person in people) + 3 * len(people)
                elif len(outage) == 1 and sum(len(person.acknowledged) for person in people) > total:
                    outage.append(time.monotonic())
        finally:
            server.kill()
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
    print(f"From the kill until everyone was answering again: {outage[1] - outage[0]:.1f} s, left out below.")
    acknowledged, shown, fitting = np.array([row for person in people for row in person.timings]).T
    for label, which in (("", slice(None)), (", during a fit", fitting > 0)):
        describe(f"To next triplet{label}", shown[which])
        describe(f"To acknowledgement{label}", acknowledged[which])
    sys.exit(
        bool(lost or extra or questions > options.judgments or summary["judgments"] != options.judgments)
    )


if __name__ == "__main__":
    main()
