"""Runs each notebook in a real kernel."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from jupyter_client.manager import start_new_kernel

FOLDER = Path(__file__).parents[2] / "examples" / "notebooks"


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=folder)
        self.outputs = []

    def run(self, cell):
        """Returns the name of the cell's error, if it has one."""

        def keep(message):
            content = message["content"]
            self.outputs.append(content.get("data") or {content.get("name"): content.get("text")})

        reply = self.client.execute_interactive(cell, output_hook=keep, timeout=300)["content"]
        return reply.get("ename") and f"{reply['ename']}: {reply['evalue']}"

    def shown(self, kind):
        return [output[kind] for output in self.outputs if kind in output]


@pytest.fixture
def kernel(tmp_path, monkeypatch, children_without_torch):
    monkeypatch.delenv("MPLBACKEND")
    kernel = Kernel(tmp_path)
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)
    assert kernel.shown("stderr") == []


def cells(name):
    every = json.loads((FOLDER / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    for link in re.findall(r"\]\((.*?)\)", "".join("".join(cell["source"]) for cell in every)):
        assert (FOLDER / link).exists()
    return ["".join(cell["source"]) for cell in every if cell["cell_type"] == "code"]


def test_porting_and_then_workers_from_a_cell(kernel):
    for cell in cells("porting"):
        assert kernel.run(cell) is None
    assert len(kernel.shown("image/png")) == 1
    assert kernel.run("assert ported.stats.coverage > 0.8 * stock.stats.coverage > 0.5") is None

    workers = """
import os, time
from qd_envs.gym import GymTask

def process(observations):
    time.sleep(0.01)
    return os.getpid()

task = GymTask("CartPole-v1", measures={"process": (process, [(0, 1)])}, workers=2)
while np.ptp(task.evaluate(task.initial_solutions(20, seed=0)).measures["process"]) == 0:
    pass
"""
    assert kernel.run(workers) is None


def test_judging_goes_on_after_an_interrupt(kernel):
    imports, setup, search, pictures = cells("judging")
    assert kernel.run(imports) is kernel.run(setup) is None
    url = re.search(r'<iframe src="(.*?)"', kernel.shown("text/html")[0])[1]

    def answer_until(count, running):
        moves = []
        while not running.done():
            state = page.post("api/sync", json={"participant": "Ada", "moves": moves}).json()
            if state["answered"] >= count:
                return
            moves = [
                {"ticket": card["ticket"], "choice": state["answered"] % 2} for card in state["hand"][:1]
            ]
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool, httpx.Client(base_url=url, trust_env=False) as page:
        answer_until(4, running := pool.submit(kernel.run, search))
        kernel.manager.interrupt_kernel()
        assert running.result() == "KeyboardInterrupt: "
        answer_until(float("inf"), running := pool.submit(kernel.run, search))
        assert running.result() is None
    assert re.search(r"^3\d answers, 200 flowers", "".join(kernel.shown("stdout")), re.M)
    assert kernel.run(pictures) is None
    assert len(kernel.shown("image/png")) == 1


def test_the_gauntlet_study(kernel):
    for cell in cells("gauntlet-study"):
        assert kernel.run(cell) is None
    assert len(kernel.shown("image/png")) == 2
    assert any("Running 30 of 30" in text for text in kernel.shown("text/plain"))
    assert kernel.run("assert len(report.runs) == 30 and len(report.comparisons) == 6") is None
