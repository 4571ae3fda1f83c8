"""The store, crowd work, the gallery and the blind study, at a usual size and at ten times that.

    python -m benchmarks.web_scale [store] [crowd] [gallery] [blind]

The solutions are random maze policies, with their 500 features. The pages need Chromium on PATH.
"""

import contextlib
import csv
import io
import shutil
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

import qd_envs
from benchmarks.timing import timed
from ribs_qdhf import AnswerStore, BlindStudy, Gallery, Grid, Pair, export_triplets, import_answers
from ribs_qdhf.answers.answer import Answer, as_stored, keys_of

ELITES, ANSWERS, PEOPLE, EXPORTED, PAIRS = 2500, 10_000, 50, 500, 10
TASK = qd_envs.make_task("maze")
RNG = np.random.default_rng(7)


def seconds(work, repeats=1):
    """The median."""
    return np.median([timed(work) for _ in range(repeats)])


def elites_of(scale):
    solutions = RNG.normal(size=(ELITES * scale, TASK.solution_dim)).astype(np.float32)
    result = TASK.evaluate(solutions)
    measures = next(iter(result.measures.values()))
    return {
        "solution": solutions,
        "objective": result.objective,
        "features": result.features,
        "measures": measures,
    }


def answered(folder, elites, scale):
    """A file of random answers, a tenth of them repeats."""
    keys, count = keys_of(elites["features"]), ANSWERS * scale
    rows = zip(RNG.choice(keys, (count, 3)).tolist(), RNG.integers(PEOPLE * scale, size=count), strict=True)
    answers = [Answer(tuple(triplet), int(RNG.integers(2)), f"person {n}") for triplet, n in rows]
    answers[-count // 10 :] = [answer._replace(showing=1) for answer in answers[: count // 10]]
    with AnswerStore(folder / "answers.sqlite") as file:
        file.add(answers, dict(zip(keys, as_stored(elites["features"]), strict=True)))
    return file.path, answers


def store(folder, scale):
    path, answers = answered(folder, elites_of(scale), scale)
    yield "Open the store", seconds(lambda: AnswerStore(path).close(), 3)
    with AnswerStore(path) as file:
        file.sync_every_commit()
        yield "Commit one answer", seconds(lambda: file.add(answers[:1]), 50)
        yield "Read and weigh its judgments", seconds(lambda: (file.add(answers[:1]), file.judgments()), 3)


def crowd(folder, scale):
    elites, out = elites_of(scale), folder / "out"
    yield "Export triplets", seconds(lambda: export_triplets(out, elites, TASK.render, EXPORTED * scale))
    with open(out / "triplets.csv", encoding="utf-8-sig") as file:
        ids = [row["id"] for row in csv.DictReader(file)]
    rows = [f"{ids[n % len(ids)]},{'AB'[n % 2]},person {n // len(ids)}" for n in range(ANSWERS * scale)]
    (folder / "in.csv").write_text("\n".join(["id,answer,participant", *rows]))
    yield "Import answers", seconds(lambda: import_answers(out, folder / "in.csv"))


@contextlib.contextmanager
def new_page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


def until(page, condition):
    page.evaluate(f"async () => {{ while (!({condition})) await new Promise((r) => setTimeout(r, 5)); }}")


def gallery(folder, scale):
    elites = elites_of(scale)
    path, _ = answered(folder, elites, scale)
    advice = False  # As for a run folder, whose advice is in its summary.
    with AnswerStore(path) as file, Gallery(elites, TASK.render, store=file, advice=advice) as site:
        with new_page() as page:
            complete = "document.querySelector('.tile') && !document.querySelector('.tile:empty')"
            yield "Gallery: every tile drawn", seconds(lambda: (page.goto(site.url), until(page, complete)))
            for label, control in (("change the tiles' size", "#smaller"), ("open an elite", ".tile")):
                click = f"document.querySelector('{control}').click()"
                painted = "new Promise((r) => requestAnimationFrame(() => setTimeout(r)))"
                yield f"Gallery: {label}", seconds(lambda c=click, p=painted: page.evaluate(f"{c}; {p}"))
        yield "Gallery: export the file", seconds(lambda: site.export(folder / "gallery.html"))
        with new_page() as page:
            address = (folder / "gallery.html").as_uri()
            yield "Gallery: open that file", seconds(lambda: (page.goto(address), until(page, complete)))
        with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
            yield "Gallery: download the answers", seconds(lambda: client.get("answers.csv"))


def blind(folder, scale):
    grids = [Grid(RNG.normal(size=(16, TASK.solution_dim)), TASK.render) for _ in range(2 * PAIRS * scale)]
    pairs = [Pair(a, b) for a, b in zip(grids[::2], grids[1::2], strict=True)]
    with BlindStudy(pairs, votes=folder / "votes.sqlite") as site, httpx.Client(trust_env=False) as client:
        site._votes._read("PRAGMA synchronous = OFF")
        for pair in site._pairs:
            for person in range(PEOPLE * scale):
                site._votes.add(pair, f"person {person}", ("A", "B"), "a", "a", "neither")
        site._votes.sync_every_commit()
        yield "Blind study: the results", seconds(lambda: client.get(site.url + "api/results"), 5)
        with new_page() as page:
            page.goto(site.participant_url + "?name=Script")

            def vote(number):
                page.evaluate("for (const box of document.querySelectorAll('[value=left]')) box.click()")
                page.evaluate("ballot.requestSubmit()")
                until(page, f"count.textContent.startsWith('Comparison {number + 1} ')")

            until(page, "count.textContent")
            times = []
            for number in range(1, 6):
                time.sleep(1)  # To look.
                times.append(seconds(lambda number=number: vote(number)))
            yield "Blind study: from a vote to the next pair", np.median(times)


def main():
    parts = {part.__name__: part for part in (store, crowd, gallery, blind)}
    TASK.render(TASK.initial_solutions(1, 0)[0])
    print("| | Usual | Ten times |\n|---|---|---|")
    for name in sys.argv[1:] or parts:
        results = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
                results.append(dict(parts[name](Path(folder), scale)))
        for label in results[0]:
            print(f"| {label} |", *(f"{1000 * each[label]:,.1f} ms |" for each in results), flush=True)


if __name__ == "__main__":
    main()
