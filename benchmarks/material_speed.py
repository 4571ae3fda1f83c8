"""Your own material through the library and the command, at a usual size and at ten times that.

    OMP_NUM_THREADS=1 python -m benchmarks.material_speed [tables] [model_judge] [texts] [folders]

Times are CPU seconds. A command's is that of a new process. `tables` needs `pip install pyversity`.
"""

import contextlib
import csv
import io
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import Process
from pathlib import Path

import numpy as np

import ribs_qdhf
from benchmarks.markdown import print_markdown
from benchmarks.timing import cpu_timed, run_sections
from qd_envs import Evaluation

PEER_PICK = """
import sys, pandas, pyversity
table = pandas.read_csv(sys.argv[1])
features = table.drop(columns=["name", "score"]).to_numpy()
table.iloc[pyversity.diversify(features, table["score"].to_numpy(), 50).indices].to_csv(sys.argv[2])
"""


def python(*arguments):
    return cpu_timed(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def qdhf(*arguments):
    return python("-m", "ribs_qdhf.experiments", *arguments)


def at_both_sizes(measure):
    """Prints the seconds that ``measure(folder, scale)`` yields, by their labels."""
    results = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            results.append(dict(measure(Path(folder), scale)))
    rows = [[label, *(f"{each[label]:.3f}" for each in results)] for label in results[0]]
    print_markdown(["CPU seconds", "Usual", "Ten times"], rows)


def write_csv(file, header, rows):
    with open(file, "w", newline="") as text:
        csv.writer(text).writerows([header, *rows])


def tables():
    def measure(folder, scale):
        rng, count = np.random.default_rng(0), 2000 * scale
        features = rng.normal(size=(20, 384))[rng.integers(20, size=count)] + rng.normal(size=(count, 384))
        features, score = features.round(5), rng.random(count)
        np.savez(npz := folder / "items.npz", features=features, score=score)
        rows = ([f"item {n}", score[n], *row] for n, row in enumerate(features.tolist()))
        write_csv(table := folder / "items.csv", ["name", "score", *(f"e{n}" for n in range(384))], rows)
        triplets = np.array([rng.choice(count, 3, replace=False) for _ in range(300 * scale)])
        near, far = (
            np.linalg.norm(features[triplets[:, 0]] - features[each], axis=1) for each in triplets.T[1:]
        )
        triplets[near > far] = triplets[near > far][:, [0, 2, 1]]
        write_csv(study := folder / "study.csv", ["reference", "closer", "farther"], triplets.tolist())
        answers = "--answers", study, "--first-item", 0

        qdhf("pick", npz, "-k", 50, "--out", folder / "compiled")
        yield "`qdhf pick`, an npz file", qdhf("pick", npz, "-k", 50, "--out", folder / "a")
        yield "`qdhf pick`, a CSV", qdhf("pick", table, "-k", 50, "--out", folder / "b")
        yield "A script with pandas and pyversity, that CSV", python("-c", PEER_PICK, table, folder / "c.csv")
        yield (
            "`qdhf pick --answers`, the npz file",
            qdhf("pick", npz, "-k", 50, *answers, "--out", folder / "d"),
        )
        yield "`read_triplets`", cpu_timed(ribs_qdhf.read_triplets, study, features, first_item=0)

    at_both_sizes(measure)


class StandIn(BaseHTTPRequestHandler):
    """Answers A to every chat, at once."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        reply = json.dumps({"choices": [{"message": {"content": "A"}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def model_judge():
    from openai import OpenAI

    def measure(folder, scale):
        texts = np.array([f"Line {n} of a poem. " * 10 for n in range(300 * scale)], object).reshape(3, -1)
        with OpenAI(base_url=url, api_key="none") as client, ThreadPoolExecutor(8) as pool:

            def ask(triplet):
                client.chat.completions.create(
                    model="any", messages=[{"role": "user", "content": str(triplet)}]
                )

            ask("A first request loads more of the client.")
            yield (
                "As many requests from 8 plain threads",
                cpu_timed(lambda: list(pool.map(ask, [*texts.T] * 2))),
            )
        with ribs_qdhf.ModelJudge("any", base_url=url, store=folder / "replies.sqlite") as judge:
            items = [{"solution": each} for each in texts]
            yield "`ModelJudge`", cpu_timed(judge, *items)
            yield "`ModelJudge`, from its stored replies", cpu_timed(judge, *items)

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        (serving := Process(target=server.serve_forever)).start()
        try:
            at_both_sizes(measure)
        finally:
            serving.terminate()


class Numbers:
    """A task that costs next to nothing. Its subclasses hold the same solutions in other forms."""

    solution_dim, feature_dim = 4, 4
    measure_ranges = {"first two": [(-3, 3)] * 2}  # noqa: RUF012
    written = read = staticmethod(lambda solutions: solutions)

    def initial_solutions(self, n, seed):
        return self.written(np.random.default_rng(seed).normal(size=(n, 4)))

    def mutate(self, parents, sigma, rng):
        return self.written(self.read(parents) + rng.normal(0, sigma, (len(parents), 4)))

    def evaluate(self, solutions):
        points = self.read(solutions)
        return Evaluation(100 - (points**2).sum(axis=1), points, {"first two": points[:, :2]})


class Texts(Numbers):
    solution_dim, solution_dtype = (), object

    def written(self, points):
        return [row.tobytes().hex() * 4 for row in points]

    def read(self, solutions):
        return np.frombuffer(bytes.fromhex("".join(text[:64] for text in solutions))).reshape(-1, 4)


class Records(Texts):
    def written(self, points):
        return [
            {"name": "a design", "sizes": row, "parts": [{"kind": "bolt"}] * 4} for row in points.tolist()
        ]

    def read(self, solutions):
        return np.array([each["sizes"] for each in solutions])


def texts():
    from ribs_qdhf.experiments.session import Options, run_in_folder
    from ribs_qdhf.experiments.tasks import TaskSpec

    def measure(folder, scale):
        settings = {"iterations": 200 * scale, "judgments": 200}
        for name in ("Numbers", "Texts", "Records"):
            spec, options = TaskSpec(f"benchmarks.material_speed:{name}"), Options(reports=False)
            run_in_folder(spec, folder / f"first {name}", settings | {"iterations": 5}, options=options)
            yield f"A run of {name}", cpu_timed(run_in_folder, spec, folder / name, settings, options=options)

    at_both_sizes(measure)


def folders():
    def measure(folder, scale):
        run, crowd = folder / "run", folder / "crowd"
        size = "--capacity", 2500 * scale, "--judgments", 1000 * scale
        qdhf("run", "arm", *size, "--out", run)
        yield "`qdhf resume`, for one more iteration", qdhf("resume", run, "--iterations", 1001)
        yield "`load_archive`", cpu_timed(ribs_qdhf.load_archive, run)
        archive = ribs_qdhf.load_archive(run).archive
        yield "`export_measure`", cpu_timed(ribs_qdhf.export_measure, folder / "measure.npz", archive)
        yield "`qdhf gallery --export`", qdhf("gallery", run, "--export", folder / "gallery.html")
        yield "`qdhf crowd export`", qdhf("crowd", "export", run, crowd, "--count", 200 * scale)
        with open(crowd / "triplets.csv", encoding="utf-8-sig") as file:
            rows = [
                [row["id"], "AB"[n % 2], f"person {n}"] for row in csv.DictReader(file) for n in range(10)
            ]
        write_csv(folder / "filled.csv", ["id", "answer", "participant"], rows)
        yield "`qdhf crowd import`", qdhf("crowd", "import", crowd, folder / "filled.csv")

    at_both_sizes(measure)


if __name__ == "__main__":
    run_sections(__doc__, tables, model_judge, texts, folders)
