import json
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from model_server import ModelServer, by_size, items_in

RUN = "run text_tasks:Words --iterations 12 --batch-size 12 --judgments 40 --judge model:org/small:q4"


def test_a_run_asks_the_model_and_keeps_neither_key_nor_address(qdhf, model_server):
    said = qdhf(f"{RUN} --compare length --out run")
    assert f"'org/small:q4' at {model_server.url} will be sent" in said
    assert "at most 80 requests" in said
    assert json.loads(Path("run/summary.json").read_text())["judgments"] == 40
    assert {request["model"] for request in model_server.requests} == {"org/small:q4"}
    assert model_server.keys == {"Bearer sk-a-made-up-key"}
    stored = b"".join(path.read_bytes() for path in Path("run").iterdir())
    assert b"made-up-key" not in stored
    assert b"127.0.0.1" not in stored


def test_a_task_that_draws_is_judged_by_its_pictures(qdhf, model_server):
    qdhf("run arm --iterations 3 --judgments 5 --judge model:small")
    assert items_in(model_server.requests[0])[0].shape == (400, 400, 3)
    assert "its tip is red" in model_server.requests[0]["messages"][0]["content"]


def test_after_a_failure_a_run_resumes_on_another_server_and_pays_once(
    qdhf, model_server, elites, monkeypatch
):
    qdhf(f"{RUN} --out whole")
    needed = sorted(model_server.answered)
    model_server.answered.clear()
    for limit, command in [(3, f"{RUN} --out broken"), (45, "resume broken")]:
        model_server.requests.clear()
        model_server.behave = lambda request, n, limit=limit: (
            by_size(request) if n <= limit else (404, "gone")
        )
        assert "404: 'gone'. The replies so far are stored. Continue with: qdhf resume broken" in qdhf(
            command, 1
        )
    with ModelServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        qdhf("resume broken")
    assert sorted(model_server.answered + other.answered) == needed
    np.testing.assert_equal(elites("broken"), elites("whole"))


def test_ctrl_c_stops_a_run_whose_server_stalls(spawn, model_server):
    model_server.behave = lambda request, n: by_size(request) if n < 4 else model_server.closing.wait()
    process = spawn(f"{RUN} --out run")
    while len(model_server.requests) < 4 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert Path("run/model-replies.sqlite").exists()


def test_a_stored_run_chooses_neither_the_address_nor_to_spend(qdhf, model_server, monkeypatch):
    qdhf(f"{RUN} --out run")
    model_server.requests.clear()
    run = json.loads(Path("run/run.json").read_text())
    with ModelServer() as theirs:
        run["settings"]["judge"] = f"model:{theirs.url}"
        Path("run/run.json").write_text(json.dumps(run | {"base_url": theirs.url}))
        assert "add --trust" in qdhf("resume run --judgments 50", 1)
        assert model_server.requests == []
        qdhf("resume run --judgments 50 --trust")
        assert (theirs.requests, bool(model_server.requests)) == ([], True)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "OPENAI_BASE_URL" in qdhf("resume run --judgments 60 --trust", 1)


def test_a_study_on_workers_asks_the_model(qdhf, model_server):
    qdhf(f"{RUN.replace('run', 'study')} --seeds 2 --workers 2 --out study")
    assert [json.loads(path.read_text())["judgments"] for path in Path("study").rglob("summary.json")] == [
        40,
        40,
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run arm --compare mood", "--compare is text for --judge model:NAME"),
        ("run arm --judge model:", "judge must be"),
        ("run arm --judge model:small --method map-elites", "--judge would change nothing"),
        ("study arm --judge web --out study", "People can't judge a study"),
    ],
)
def test_options_that_do_not_fit_are_refused(qdhf, model_server, line, message):
    assert message in qdhf(line, 1)
