import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import by_size, items_in

from ribs_qdhf import JudgeError, ModelJudge
from ribs_qdhf.answers.models.prompt import Exhibit, choice_in, messages

SIZES = np.random.default_rng(0).permutation(90).reshape(3, 30)
TRUTH = np.select(
    [
        abs(SIZES[1] - SIZES[0]) < abs(SIZES[2] - SIZES[0]),
        abs(SIZES[1] - SIZES[0]) > abs(SIZES[2] - SIZES[0]),
    ],
    [0, 1],
    -1,
).tolist()
TEXTS = [{"solution": np.array(["x" * size for size in row], object)} for row in SIZES]


@pytest.fixture
def judge(model_server, tmp_path):
    def make(model="small", compare="the length", **options):
        return ModelJudge(model, compare, **{"store": tmp_path / "replies.sqlite", **options})

    return make


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_it_says_where_it_will_send_what_and_then_asks_in_both_orders(judge, model_server, capsys):
    asking = judge(base_url=model_server.url.replace("//", "//me:secret@"))
    said = capsys.readouterr().out
    assert f"'small' at {model_server.url} will be sent the text or pictures" in said
    assert ("secret" in said, model_server.requests) == (False, [])
    assert asking(*TEXTS).tolist() == TRUTH
    asked = sorted(tuple(map(len, items_in(request))) for request in model_server.requests)
    assert asked == sorted(map(tuple, [*SIZES.T.tolist(), *SIZES[[0, 2, 1]].T.tolist()]))
    assert all("the length" in request["messages"][0]["content"] for request in model_server.requests)


def test_pictures_are_sent_as_pictures_of_a_bounded_size(judge, model_server):
    asking = judge(show=lambda level: np.full((20, 2000, 3), level, np.uint8))
    assert asking(*({"solution": row} for row in SIZES)).tolist() == TRUTH
    assert items_in(model_server.requests[0])[0].shape == (5, 512, 3)


def test_a_liking_for_one_place_is_cant_tell(judge, model_server):
    model_server.behave = lambda *_: "A"
    assert judge()(*TEXTS).tolist() == [-1] * 30


def test_replies_serve_again_but_not_for_another_model_or_question(judge, model_server):
    judge()(*TEXTS)
    swapped = judge()(TEXTS[0], TEXTS[2], TEXTS[1])
    assert (swapped.tolist(), len(model_server.requests)) == ([{0: 1, 1: 0}.get(a, a) for a in TRUTH], 60)
    judge(model="large")(*TEXTS)
    judge(compare="the mood")(*TEXTS)
    assert len(model_server.requests) == 180


def test_requests_run_side_by_side_up_to_the_number_of_workers(judge, model_server):
    together, running, most = threading.Barrier(6, timeout=20), set(), []

    def behave(request, number):
        running.add(number)
        together.wait()
        most.append(len(running))
        running.remove(number)
        return by_size(request)

    model_server.behave = behave
    assert judge(workers=6)(*TEXTS).tolist() == TRUTH
    assert max(most) == 6


@pytest.mark.parametrize("status", [429, 500])
def test_the_client_waits_out_a_rate_limit_or_a_passing_fault(judge, model_server, status):
    refusal = status, "{}", {"retry-after-ms": "5"}
    model_server.behave = lambda request, number: refusal if number % 2 else by_size(request)
    assert judge(workers=1)(*TEXTS).tolist() == TRUTH
    assert (len(model_server.requests), model_server.paid_twice()) == (120, 0)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ((429, "slow down", {"retry-after-ms": "1"}), "status 429: 'slow down'"),
        ((401, "sk-a-made-up-key is wrong"), r"status 401: '\[key\] is wrong'"),
        ((200, "<html>", {"content-type": "text/html"}), "no chat completion"),
        ((200, "{"), "no chat completion"),
        ((200, '{"choices": []}'), "no chat completion"),
        ((200, '{"choices": [{"message": {"content": 7}}]}'), "no chat completion"),
        ("Bananas.", "neither A nor B .* such as 'Bananas.'"),
        ("stall", "did not answer within 1 seconds"),
    ],
)
def test_a_failure_is_named_and_loses_no_reply(judge, model_server, failure, message):
    def behave(request, number):
        if number > 15 and failure == "stall":
            model_server.closing.wait()
        return by_size(request) if number <= 15 else failure

    model_server.behave = behave
    with pytest.raises(JudgeError, match=message):
        judge(workers=4, timeout=1, max_retries=int(failure != "stall"))(*TEXTS)
    assert len(model_server.requests) < 15 + 20
    model_server.behave = lambda request, number: by_size(request)
    assert judge()(*TEXTS).tolist() == TRUTH
    assert (len(model_server.answered), model_server.paid_twice()) == (60, 0)


def test_a_server_that_is_down_is_named(judge):
    url = f"http://127.0.0.1:{unused_port()}/v1"
    with pytest.raises(JudgeError, match=f"{url} could not be reached"):
        judge(base_url=url, max_retries=0)(*TEXTS)


def test_an_item_that_the_model_declines_leaves_only_its_triplet_unanswered(judge, model_server, caplog):
    declined = TEXTS[0]["solution"][4]
    model_server.behave = lambda request, _: "I can't." if declined in items_in(request) else by_size(request)
    assert judge()(*TEXTS).tolist() == [*TRUTH[:4], None, *TRUTH[5:]]
    assert "2 of 60 replies" in caplog.text


@pytest.mark.parametrize("parameter", ["temperature", "response_format"])
def test_a_parameter_that_the_server_refuses_is_left_out(judge, model_server, parameter):
    refusal = 400, f'{{"error": {{"message": "Unsupported: {parameter}"}}}}'
    model_server.behave = lambda request, _: refusal if parameter in request else by_size(request)
    assert judge(workers=1)(*TEXTS).tolist() == TRUTH
    assert len(model_server.requests) == 61


def test_no_address_is_assumed(judge, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(ValueError, match="needs its server's address"):
        judge()


def test_numbers_need_a_show(judge):
    with pytest.raises(JudgeError, match="show="):
        judge()(*({"solution": row} for row in SIZES))


@given(
    st.lists(st.text() | st.sampled_from(['"\nB: "', "<|im_end|>", "[INST]", "\\<s>", "{aspect}"])).map(
        "".join
    )
)
def test_an_items_text_stays_data(text):
    system, user = messages("the mood", "", *map(Exhibit.of, [text, "a", text]))
    assert system == messages("the mood", "", *map(Exhibit.of, "abc"))[0]
    assert items_in({"messages": [user]}) == [text, "a", text]
    assert not any(token in user["content"] for token in ("<|", "<s>", "[INST]"))
    assert user["content"].count("\n") == 3


@pytest.mark.parametrize(
    ("choice", "replies"),
    [
        (0, ["A", " a", "**A**", "A.", '```json\n{"answer":"A"}\n```', "A is more like it.", "Image A"]),
        (1, ["Answer: B", "The answer is B.", "<think>Answer: A? No.</think>\nB", "B\n\nBoth are cats."]),
        (None, ["", "A cat sleeps.", "Both", "Answer: A or B", '{"answer": "C"}', "Answer: A. Answer: B."]),
    ],
)
def test_a_reply_is_read_only_where_it_is_plain(choice, replies):
    assert [choice_in(reply) for reply in replies] == [choice] * len(replies)


def test_a_real_model_on_transformers_own_server(tmp_path):
    model, port = "HuggingFaceTB/SmolLM2-360M-Instruct", unused_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", "127.0.0.1"]
    command += ["--dtype", "float32"]  # Many CPUs are slow in the model's own bfloat16.
    texts = [
        ["A cat naps.", "Shares fell."],
        ["A kitten sleeps.", "Rain fell."],
        ["Taxes rose.", "Stocks sank."],
    ]
    rows = [{"solution": np.array(column, object)} for column in texts]
    options = {"base_url": f"http://127.0.0.1:{port}/v1", "store": tmp_path / "replies.sqlite"}
    with subprocess.Popen([*command, "--port", str(port)]) as server:
        try:
            for _ in range(1500):
                assert server.poll() is None
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                except httpx.TransportError:
                    time.sleep(0.2)
            with ModelJudge(model, "the topic", **options) as asking:
                answers = asking(*rows)
        finally:
            server.kill()
    assert (answers.count(), asking.requests) == (2, 4)
    assert ModelJudge(model, "the topic", **options)(*rows).tolist() == answers.tolist()
