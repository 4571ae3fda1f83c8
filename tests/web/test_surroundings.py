"""The pages in a Jupyter kernel's output, behind a proxy, and in Firefox."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread
from urllib.parse import urlsplit

import pytest
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect
from websockets.sync.client import connect

FIRST_CELL = """
from ribs.emitters import GaussianEmitter
from ribs_qdhf import QDHFScheduler, SpreadArchive, WebJudge
judge = WebJudge(lambda solution: str(solution[0]))
judge
"""
SECOND_CELL = """
archive = SpreadArchive(solution_dim=2, feature_dim=2, capacity=30, seed=0)
emitter = GaussianEmitter(archive, sigma=1, x0=[0, 0], batch_size=20, seed=0)
scheduler = QDHFScheduler(archive, [emitter], judge=judge, budget=6, schedule=[0], seed=0)
judge.watch(scheduler)
for _ in range(3):
    solutions = scheduler.ask()
    scheduler.tell(None, solutions)
    judge.refresh()
judge.finish()
"""


@contextmanager
def serving(reply):
    """A server on loopback. ``reply(request)`` returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = reply(self)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{server.server_port}"
        finally:
            server.shutdown()


def answer_all(page):
    while True:
        shown = page.locator("#triplet[data-card], .done")
        if shown.get_attribute("data-card") is None:
            return
        page.locator("#first").press("ArrowLeft")


def test_the_inline_view_of_a_real_kernel_takes_answers_while_a_cell_runs(
    tmp_path, new_page, children_without_torch
):
    manager, kernel = start_new_kernel(cwd=tmp_path)

    def value_of(cell):
        messages = []
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return next(each["content"]["data"] for each in messages if each["msg_type"] == "execute_result")

    try:
        output = value_of(FIRST_CELL)["text/html"]
        kernel.execute(SECOND_CELL)
        with serving(lambda _: (200, [("content-type", "text/html")], output.encode())) as notebook:
            view = new_page(notebook).frame_locator("iframe")
            view.get_by_role("button", name="Start").click()
            answer_all(view)
            assert value_of("scheduler.judgments_used")["text/plain"] == "6"
            view.get_by_role("link", name="See the gallery").click()
            expect(view.locator("#summary")).to_contain_text("30 elites")
        started = time.monotonic()
        manager.request_shutdown()  # The open judge must not hold the kernel up.
        while manager.is_alive():
            assert time.monotonic() < started + 30
            time.sleep(0.1)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("passes_host_on", [True, False])
def test_a_run_with_a_host_works_behind_a_proxy_under_a_path(qdhf, new_page, tmp_path, passes_host_on):
    options = "--judge", "web", "--judgments", 4, "--iterations", 2, "--host", "127.0.0.2"
    process, url, participant_url = qdhf("run", "arm", *options, "--out", tmp_path)
    server = urlsplit(url)
    assert server.hostname == "127.0.0.2"

    def forward(request):
        if not request.path.startswith("/study/"):
            return 404, [], b""
        headers = {k: v for k, v in request.headers.items() if passes_host_on or k.lower() != "host"}
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        try:
            connection = HTTPConnection(server.netloc)
            connection.request(request.command, request.path.removeprefix("/study"), body, headers)
            reply = connection.getresponse()
            return reply.status, reply.getheaders(), reply.read()
        except OSError:
            return 502, [], b"<h1>Bad Gateway</h1>"

    with serving(forward) as proxy:
        owner = new_page(f"{proxy}/study{server.path}gallery")
        invitation = f"{proxy}/study{urlsplit(participant_url).path}"
        expect(owner.get_by_label("The participants' link")).to_have_value(invitation)
        page = new_page(invitation.rstrip("/") + "?name=Ada")
        answer_all(page)
        expect(page.locator("#count")).to_have_text("4 of 4")
        expect(owner.locator("#state")).to_contain_text("Finished")
        process.kill()
        expect(owner.get_by_role("alert")).to_contain_text("server has stopped")


class Firefox:
    """Drives a stock Firefox over WebDriver BiDi. Playwright needs a patched build."""

    def __init__(self, socket):
        self.socket, self.ids = socket, count()
        self.send("session.new", capabilities={})
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": (id := next(self.ids)), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(60))).get("id") != id:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def value(self, expression):
        """Waits until the expression is truthy."""
        code = f"""(async ($) => {{
            while (!({expression})) await new Promise((resolve) => setTimeout(resolve, 10));
            return JSON.stringify({expression});
        }})((selector) => document.querySelector(selector))"""
        result = self.send(
            "script.evaluate", expression=code, target={"context": self.tab}, awaitPromise=True
        )
        return json.loads(result["result"]["value"])

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send(
            "input.performActions", context=self.tab, actions=[{"type": "key", "id": "k", "actions": actions}]
        )

    def click(self, selector):
        self.value(f"$('{selector}')?.checkVisibility()")
        box = self.value(f"($('{selector}').scrollIntoView(), $('{selector}').getBoundingClientRect())")
        move = {
            "type": "pointerMove",
            "x": int(box["x"] + box["width"] / 2),
            "y": int(box["y"] + box["height"] / 2),
        }
        actions = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self.send(
            "input.performActions",
            context=self.tab,
            actions=[{"type": "pointer", "id": "m", "actions": actions}],
        )


@pytest.fixture
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "This test needs Firefox on PATH."
    profile = tmp_path_factory.mktemp("firefox")
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    log = profile / "output.txt"
    with open(log, "w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (address := re.search(r"(ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            with connect(f"{address[1]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_the_main_flow_in_firefox(qdhf, command, firefox, tmp_path):
    enter = "\ue007"
    _, url, _ = qdhf("run", "arm", "--judge", "web", "--judgments", 10, "--iterations", 4, "--out", tmp_path)
    firefox.open(url)
    firefox.value("$('#naming')?.open")
    firefox.press("Ada" + enter)
    first = firefox.value("$('#triplet').dataset.card")
    firefox.click("#first")
    firefox.value("$('#count').textContent === '1 of 10'")
    firefox.press("u")
    assert firefox.value("$('#triplet').dataset.card") == first
    while firefox.value("$('#triplet').dataset.card ?? $('.done')?.tagName") != "BODY":
        firefox.press("b")
    firefox.value("$('#pause h2').textContent === 'The run is finished'")
    assert json.loads((tmp_path / "summary.json").read_text())["judgments"] == 10

    firefox.open(url + "gallery")
    assert firefox.value("$('#people td')?.textContent") == "Ada"
    firefox.click(".across .axis-name")
    firefox.press("reach" + enter)
    firefox.click("#mosaic .tile:has(img)")
    firefox.click("#star")
    firefox.value("(await (await fetch('api/status')).json()).stars.length")
    command("gallery", tmp_path, "--export", tmp_path / "gallery.html")
    firefox.open((tmp_path / "gallery.html").as_uri())
    assert firefox.value("$('#starred img')?.naturalWidth") == 400
    assert firefox.value("$('#ends input')?.value") == "reach"
