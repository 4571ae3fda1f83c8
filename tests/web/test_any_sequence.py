"""Several people answer, undo, rename, reconnect and say "enough", while the run is killed and resumed."""

import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
import pytest

from ribs_qdhf import AnswerStore, load_archive
from ribs_qdhf.answers.answer import keys_of
from ribs_qdhf.experiments.pages import web_judge
from ribs_qdhf.experiments.session import Options, resume_folder, run_in_folder
from ribs_qdhf.experiments.tasks import TaskSpec

BUDGET = 24


@dataclass
class Person:
    """A page, and what its user means: for each card, the candidate that they chose, or 0 for can't tell."""

    id: str
    name: str
    meant: dict = field(default_factory=dict)
    cards: list = field(default_factory=list)
    hand: list = field(default_factory=list)
    outbox: list = field(default_factory=list)

    def answer(self, rng):
        if self.hand:
            card, choice = self.hand.pop(0), rng.choice([0, 0, 1, 1, -1])
            reference, *pair, showing = map(int, card["ticket"].split("_")[:4])
            self.meant[(reference, frozenset(pair)), showing] = 0 if choice < 0 else pair[choice]
            self.cards.append(card)
            self.outbox.append({"ticket": card["ticket"], "choice": choice})

    def undo(self):
        if self.cards:
            self.meant.popitem()
            self.hand.insert(0, self.cards.pop())
            self.outbox.append({"ticket": self.hand[0]["ticket"], "choice": None})

    def weight(self):
        """As docs/guides/people.md defines it, before it is divided by the best."""
        twice = [
            (self.meant.get((question, 0)), pick)
            for (question, showing), pick in self.meant.items()
            if showing
        ]
        alike = [first == second for first, second in twice if first and second]
        return max(0.05, 2 * (sum(alike) + 2.7) / (len(alike) + 3) - 1)


class Experiment:
    def __init__(self, folder, pool, overrides):
        self.folder, self.pool, self.judge, self.enough = folder, pool, None, False
        self.people = [Person(f"browser {n}", "Sam") for n in range(3)]
        self.start(
            lambda options: run_in_folder(TaskSpec("arm", {"joints": 3}), folder, overrides, options=options)
        )

    def start(self, carry_out):
        @contextmanager
        def people(*arguments):
            with web_judge(*arguments, port=0) as self.judge:
                yield self.judge

        self.judge = None
        self.running = self.pool.submit(
            carry_out, Options(reports=False, checkpoint_seconds=0.05, people=people)
        )
        self.until(lambda: self.judge and self.judge.budget)
        self.client = httpx.Client(base_url=self.judge.url, trust_env=False, verify=False)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            assert not self.running.done(), self.running.result()
            time.sleep(0.005)

    def stop(self):
        self.client.close()
        self.judge._stop_serving()
        self.judge._dealer.finish()
        self.running.result(60)

    def kill_and_resume(self):
        """The run goes on from a copy of what is on disk at this instant."""
        copy = self.folder.with_name(self.folder.name + "+")
        with self.judge.store._lock:
            self.until(lambda: self.copied_to(copy))
        self.stop()
        self.folder = copy
        self.start(lambda options: resume_folder(copy, options=options))

    def copied_to(self, copy):
        try:
            return shutil.copytree(self.folder, copy, dirs_exist_ok=True)
        except shutil.Error:  # A file was renamed meanwhile.
            return False

    def sync(self, person, reply_is_lost=False):
        body = {"participant": person.id, "name": person.name, "moves": person.outbox}
        state = self.client.post("api/sync", json=body).raise_for_status().json()
        if reply_is_lost:
            return state
        on_screen = person.hand[:1] * state["wanted"]
        person.outbox, person.hand = (
            [],
            on_screen + [c for c in state["hand"] if c["id"] not in [s["id"] for s in on_screen]],
        )
        assert (state["refused"], state["yours"]) == (0, len(person.meant))
        assert state["past"] == person.cards[::-1][: len(state["past"])]
        assert bool(state["past"]) == bool(person.cards)
        assert not (self.enough and state["wanted"])
        return state

    def questions(self):
        return {question for person in self.people for question, _ in person.meant}

    def check_pages_and_store(self):
        for person in self.people * 2:
            state = self.sync(person)
        assert state["answered"] == self.client.get("api/status").json()["answered"] == len(self.questions())
        with self.judge.store._lock, AnswerStore(self.folder / "judgments.sqlite") as store:
            standing, records = store.panel().standing.answers().values(), store.panel().by_id
        assert {
            (participant, (reference, frozenset(pair)), showing): 0 if choice < 0 else pair[choice]
            for (reference, *pair), choice, participant, showing in standing
        } == {(person.id, *card): pick for person in self.people for card, pick in person.meant.items()}
        assert all(records[person.id].name.startswith(person.name) for person in self.people if person.meant)
        return state

    def check_results(self):
        assert json.loads((self.folder / "summary.json").read_text())["judgments"] == len(self.questions())
        judgments = load_archive(self.folder).judgments
        assert len(judgments) == len(self.questions())
        keys = keys_of(judgments.features)
        best = max([person.weight() for person in self.people if person.meant], default=1)
        for rows, choice, weight in zip(
            judgments.triplets, judgments.answers, judgments.weights, strict=True
        ):
            reference, first, second = (keys[row] for row in rows)
            balance = sum(
                person.weight() / best * ((pick == second) - (pick == first))
                for person in self.people
                for (question, _), pick in person.meant.items()
                if question == (reference, frozenset([first, second]))
            )
            assert weight * [-1, 1, 0][choice] == pytest.approx(max(-1, min(1, balance)))

    def act(self, rng):
        person, chance = rng.choice(self.people), rng.random()
        if chance < 0.6:
            person.answer(rng)
        elif chance < 0.72:
            for _ in range(rng.choice([1, 1, 4])):
                person.undo()
        elif chance < 0.77:
            person.name = rng.choice(["Sam", "Ada", "Zoë"])
        elif chance < 0.82:
            self.sync(person)
            person.hand = []  # A reload.
        elif chance < 0.85:
            self.kill_and_resume()
        elif chance < 0.855:
            self.client.post("api/enough").raise_for_status()
            self.enough = True
        elif chance < 0.95:
            self.check_pages_and_store()
        if rng.random() < 0.8:  # Otherwise they are offline.
            state = self.sync(person, reply_is_lost=rng.random() < 0.2)
            time.sleep(0.03 * (not state["hand"]))

    def answer_to_the_end(self, rng):
        def is_over():
            states = [self.sync(person) for person in self.people]
            rng.choice(self.people).answer(rng)
            return states[-1]["finished"] and not states[-1]["wanted"]

        self.until(is_over)


@pytest.mark.parametrize("seed", range(8))
def test_the_pages_the_store_the_summary_and_the_learner_agree_with_what_people_meant(tmp_path, seed):
    rng = random.Random(seed)
    settings = {"judge": "web", "judgments": BUDGET, "iterations": 8, "batch_size": 12, "wait": seed % 2 == 0}
    with ThreadPoolExecutor(1) as pool:
        experiment = Experiment(tmp_path / "run", pool, settings)
        try:
            for _ in range(rng.randrange(30, 90)):
                experiment.act(rng)
            experiment.answer_to_the_end(rng)
            answered = experiment.check_pages_and_store()["answered"]
            # An answer that was given offline, to a question from before a kill, may come after the last.
            assert experiment.enough or BUDGET <= answered <= BUDGET + 3
            for _ in range(rng.randrange(12)):  # The pages outlast the search.
                experiment.act(rng)
            experiment.answer_to_the_end(rng)
            rng.choice(experiment.people).undo()
            experiment.check_pages_and_store()
        finally:
            experiment.stop()
    experiment.check_results()


def test_a_budget_that_is_given_again_takes_enough_back(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        experiment = Experiment(tmp_path, pool, {"judge": "web", "judgments": BUDGET, "iterations": 3})
        try:
            experiment.client.post("api/enough").raise_for_status()
            experiment.answer_to_the_end(random.Random(0))
            experiment.stop()
            experiment.start(lambda options: resume_folder(tmp_path, judgments=BUDGET, options=options))
            experiment.answer_to_the_end(random.Random(0))
            assert experiment.check_pages_and_store()["answered"] == BUDGET
        finally:
            experiment.stop()
    experiment.check_results()


def test_an_answer_that_was_taken_back_just_before_a_kill_is_asked_for_again(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        experiment = Experiment(tmp_path / "run", pool, {"judge": "web", "judgments": 3, "iterations": 1})
        try:
            experiment.answer_to_the_end(random.Random(0))
            experiment.stop()
            with AnswerStore(experiment.folder / "judgments.sqlite") as store:
                store.add([answer._replace(choice=None) for answer in store.history().values()])
            experiment.people = [Person("browser", "Ada")]
            experiment.start(lambda options: resume_folder(experiment.folder, options=options))
            experiment.answer_to_the_end(random.Random(0))
            assert experiment.check_pages_and_store()["answered"] == 3
        finally:
            experiment.stop()
    experiment.check_results()
