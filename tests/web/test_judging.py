"""The judging server, through HTTP."""

import asyncio
import csv
import io
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.web.judging.group_commit import GroupCommit


def test_candidates_come_in_random_order_and_answers_are_put_back_in_order(study):
    asked = study.ask(40)
    choices = []
    study.answer("Ada", 44, lambda card: choices.append(study.right_choice(card)) or choices[-1])
    assert asked.result(5).tolist() == study.sides(40)[1].tolist()
    assert 0 < sum(choices) < len(choices)
    shown = [answer.triplet for answer in study.judge.store.history().values() if not answer.showing]
    assert {first < second for _, first, second in shown} == {True, False}


def test_an_answer_is_in_the_file_when_it_is_acknowledged_and_only_once(study):
    study.ask(5)
    card = study.sync("Ada")["hand"][0]
    assert study.sync("Ada")["hand"][0] == card
    for choice in (1, 1, 0):
        assert study.sync("Ada", (card, choice))["answered"] == 1
        with AnswerStore(study.judge.store.path) as other:
            assert [(a.participant, a.choice) for a in other.history().values()] == [("Ada", 1)]


def test_someone_who_leaves_holds_nothing_up_and_a_late_answer_is_kept(study):
    asked = study.ask(4)
    abandoned = study.sync("Gone")["hand"][0]
    study.answer("Ada", 4)
    assert asked.result(5).count() == 4
    study.sync("Gone", (abandoned, -1))
    assert study.judge.store.panel().participants["Gone"].answers == 1


def test_many_at_once_lose_and_double_nothing(study):
    asked = study.ask(120)
    with ThreadPoolExecutor(8) as pool:
        given = list(pool.map(lambda n: study.answer(f"p{n}", 200, lambda card: 0), range(8)))
    assert asked.result(5).count() == 120
    assert all(len({card["id"] for card in cards}) == len(cards) for cards in given)
    assert len(study.judge.store.history()) == sum(map(len, given))


def test_undo_within_a_round_asks_again(study):
    asked = study.ask(2)
    card = study.answer("Ada", 1, lambda card: 1 - study.right_choice(card))[0]
    state = study.sync("Ada", (card, None), (card, None))
    assert (state["answered"], state["yours"], state["hand"][0]) == (0, 0, card)
    study.answer("Ada", 2)
    assert asked.result(5).tolist() == [0, 1]


def test_moves_that_are_sent_again_leave_the_same_answer_to_undo_next(study):
    study.ask(5)
    first, second = study.sync("Ada")["hand"]
    for _ in range(2):
        state = study.sync("Ada", (first, 0), (first, None), (first, 1), (second, 0))
        assert (state["past"], state["answered"]) == ([second, first], 2)


def test_a_correction_after_its_round_replaces_the_answer(study):
    asked = study.ask(1)
    card = study.answer("Ada", 1, lambda card: 1 - study.right_choice(card))[0]
    assert asked.result(5).tolist() == [1]
    assert study.sync("Ada", (card, None))["answered"] == len(study.standing()) == 0
    study.sync("Ada", (card, study.right_choice(card)))
    assert study.judge(*study.sides(1)[0]).tolist() == [0]
    standing = study.standing()
    assert (standing.agreement(standing.features).tolist(), standing.weights.tolist()) == ([True], [1])


def test_a_question_that_was_taken_back_goes_to_whoever_is_there(study):
    study.ask(2)
    card = study.answer("Gone", 2)[0]
    study.sync("Gone", (card, None))
    asked = study.ask(3, start=2)
    assert card["id"] in [each["id"] for each in study.answer("Ada", 3)]
    assert asked.result(5).count() == 2  # It took the place of one of the round's.
    assert len(study.judge.store) == 4


def test_repeats_find_out_the_careless(study):
    asked = study.ask(100)
    study.answer("Lazy", 55, lambda card: 0)
    study.answer("Keen", 60)
    people = study.judge.store.panel().participants
    assert (people["Lazy"].repeats, people["Lazy"].agreed) in [(4, 0), (5, 0)]
    assert people["Keen"].agreed == people["Keen"].repeats >= 4
    asked.result(5)
    standing = study.standing().decided()
    weights = standing.weights
    assert weights[~standing.agreement(standing.features)].max() < 0.1
    assert 45 <= (weights == 1).sum() <= 52


def test_a_couple_of_repeats_bridge_a_fit(study):
    study.ask(20)
    showings = [card["id"][-1] for card in study.answer("Ada", 50)]
    assert showings.count("0") == 20
    assert "".join(showings).endswith("011")


@pytest.mark.parametrize(("noticed_after", "extra"), [(0, 4), (60, 0)])
def test_second_opinions_bridge_a_fit_that_is_long_enough_to_notice(study, monkeypatch, noticed_after, extra):
    monkeypatch.setattr("ribs_qdhf.web.judging.dealer._NOTICED_SECONDS", noticed_after)
    asked = study.ask(9)
    settled = {card["id"] for card in study.answer("Ada", 50)}
    asked.result(5)
    seconds = [card["id"] for card in study.answer("Bo", 50, lambda card: -1)]
    assert len(seconds) == len(settled.intersection(seconds)) == extra
    assert study.sync("Bo")["answered"] == len(study.judge.store) == 9


def test_a_new_round_replaces_a_second_opinion_held_in_reserve(study, monkeypatch):
    monkeypatch.setattr("ribs_qdhf.web.judging.dealer._NOTICED_SECONDS", 0)
    asked = study.ask(3)
    settled = {card["id"] for card in study.answer("Ada", 3)}
    asked.result(5)
    assert [card["id"] in settled for card in study.sync("Bo")["hand"]] == [True, True]
    study.ask(3, start=3)
    assert [card["id"] in settled for card in study.sync("Bo")["hand"]] == [True, False]


def test_a_waiting_page_hears_of_a_new_round_and_of_the_last_answer_without_polling(study, monkeypatch):
    monkeypatch.setattr("ribs_qdhf.web.judging.routes.POLL_SECONDS", 60)
    path = f"api/bell?heard={study.sync('Ada')['rings']}"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(study.client.get, path)
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        study.ask(2)
        assert waiting.result().is_success
    assert study.client.get(path).is_success  # A ring between the reply and the wait is not missed.
    study.judge._dealer.budget, path = 2, f"api/bell?heard={study.sync('Ada')['rings']}"
    study.answer("Ada", 2)
    assert study.client.get(path).is_success
    assert study.judge._dealer.announcer.listeners == 0


def test_enough_ends_this_round_and_later_ones(study):
    asked = study.ask(10)
    study.answer("Ada", 3)
    study.client.post(study.judge.url + "api/enough").raise_for_status()
    assert asked.result(5).count() == 3
    assert study.judge(*study.sides(4, start=50)[0]).count() == 0
    assert study.sync("Ada")["hand"] == []


def test_enough_holds_after_a_restart_until_there_is_another_budget(new_study):
    first = new_study()
    first.judge.enough()  # A page may say so before the search has told its budget.
    first.judge.budget = 40
    first.close()
    second = new_study()
    second.judge.budget = 40
    assert (second.sync("Ada")["wanted"], second.ask(3).result(5).count()) == (False, 0)
    second.judge.budget = 50
    assert second.sync("Ada")["wanted"]


def test_a_name_is_only_a_label(study):
    study.ask(5)
    for participant, name in [("one", "Sam"), ("two", "Ada"), ("two", "Sam")]:
        study.client.post("api/sync", json={"participant": participant, "name": name})
        study.answer(participant, 1)
    people = study.judge.store.panel().participants
    assert {name: person.answers for name, person in people.items()} == {"Sam": 1, "Sam (2)": 2}


def test_a_restart_keeps_the_links_the_answers_and_the_tickets(new_study):
    first = new_study()
    first.ask(6)
    first.answer("Ada", 4)
    held = first.sync("Ada")["hand"][0]
    choice = first.right_choice(held)
    first.close()
    second = new_study()
    assert second.judge.url == first.judge.url
    state = second.sync("Ada", (held, choice))
    assert (state["yours"], second.right_choice(state["past"][0])) == (5, choice)  # So it can be undone.
    asked = second.ask(6)
    assert [card["id"][-1] for card in second.answer("Ada", 9)].count("0") == 1
    assert asked.result(5).tolist() == second.sides(6)[1].tolist()


def test_a_busy_port_is_passed_over(new_study, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        study = new_study(port=port)
    assert f"Port {port} is busy" in capsys.readouterr().out
    assert study.client.get("").status_code == 200


def test_a_failed_commit_is_not_acknowledged(study):
    study.ask(3)
    card = study.sync("Ada")["hand"][0]
    study.judge.store._read("PRAGMA query_only = ON")
    with pytest.raises(httpx.HTTPStatusError, match="507"):
        study.sync("Ada", (card, 0))
    study.judge.store._read("PRAGMA query_only = OFF")
    assert study.sync("Ada")["answered"] == 0
    assert study.sync("Ada", (card, 0))["answered"] == 1


def test_it_listens_on_loopback_and_keeps_its_secrets_private(study, tmp_path):
    assert study.judge._socket.getsockname()[0] == "127.0.0.1"
    assert stat.S_IMODE((tmp_path / ".answers.sqlite.links").stat().st_mode) == 0o600
    root = study.client.base_url.join("/")
    for path in ("", "api/bell", "static/judge.js", "0" * 32 + "/", "é/"):
        reply = study.client.get(root.join(path))
        assert (reply.status_code, reply.text[:22]) == (403, "This link is cut short")


def test_a_participant_can_answer_and_nothing_else(study):
    asked = study.ask(3)
    for path in ("gallery", "api/status", "api/elites", "answers.csv", "elites.npz"):
        assert study.client.get(study.judge.url + path).status_code == 200
        assert study.client.get(path).status_code == 404
    for path in ("api/enough", "api/star", "api/axis"):
        assert study.client.post(path).status_code == 404
    card = study.sync("Ada")["hand"][0]
    made_up = {"ticket": card["ticket"].replace("_0_", "_1_")}
    assert study.sync("Ada", (made_up, 0), ({"ticket": "é"}, 0))["refused"] == 2
    assert study.sync("Eve", (card, 0))["refused"] == 1
    assert study.judge.url.split("/")[3] not in str(study.sync("Ada"))
    assert not asked.done()
    assert len(study.judge.store) == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"host": "other.example"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_other_sites_are_refused(study, headers):
    assert study.client.post("api/sync", json={"name": "Ada"}, headers=headers).status_code == 403
    followed = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}
    assert study.client.get(study.judge.url.rstrip("/"), headers=followed, follow_redirects=True).is_success


def test_oversized_and_malformed_bodies_and_outside_paths_are_refused(study):
    assert study.client.post("api/sync", json={"name": "x" * 70_000}).status_code == 413
    assert study.client.post("api/sync", content=iter([b"{}"])).status_code == 413
    for body in (
        '{"participant": " "}',
        '{"participant": "a\\u0000"}',
        '{"participant": "\\ud800"}',
        "[",
        '{"participant": "a", "moves": [3]}',
    ):
        reply = study.client.post("api/sync", content=body, headers={"content-type": "application/json"})
        assert reply.status_code == 422
    for path in (
        "static/%2e%2e/site.py",
        "static/..%2fsite.py",
        "item/..%2fanswers.sqlite",
        "answers.sqlite",
        "item/5",
    ):
        assert study.client.get(study.judge.url + path).status_code == 404


def test_a_name_stays_text_in_the_csv(study):
    study.ask(2)
    study.answer('=1+1,"é"', 1, lambda card: -1)
    text = study.client.get(study.judge.url + "answers.csv").content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["participant"], row["choice"]) == ('\'=1+1,"é"', "can't tell")


def test_a_fault_in_show_reaches_the_caller(new_study):
    study = new_study(show=lambda solution: solution)
    with pytest.raises(TypeError, match=r"show\(solution\) to return text"):
        study.judge(*study.sides(2)[0])


def test_without_the_extra_the_error_names_it_and_crowd_work_still_imports():
    script = (
        "import sys; sys.modules['fastapi'] = sys.modules['uvicorn'] = None\n"
        "import ribs_qdhf.answers.crowd_sheets; print('ok'); import ribs_qdhf.web.judging.web_judge"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "ok\n"
    assert "ribs-qdhf[web]" in result.stderr


def test_answers_that_arrive_together_share_a_commit_and_its_failure():
    commits = []

    def commit(answers):
        commits.append(answers)
        if "bad" in answers:
            raise OSError

    async def arrive(*answers):
        return await asyncio.gather(*(group.add([each]) for each in answers), return_exceptions=True)

    group = GroupCommit(commit)
    with ThreadPoolExecutor() as pool:  # The browser's driver may have a loop on this thread.
        failed, done = (pool.submit(asyncio.run, arrive("a", other)).result() for other in ("bad", "b"))
    assert (list(map(type, failed)), done) == ([OSError, OSError], [None, None])
    assert commits == [["a", "bad"], ["a", "b"]]
