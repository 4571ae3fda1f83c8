import csv
import itertools
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist
from typer.testing import CliRunner

from qd_envs.lsi import pictures
from qd_envs.lsi.cppn import CppnGenerator
from ribs_qdhf.experiments.cli import app
from ribs_qdhf.experiments.images import gallery_metrics, read_prompts, report, run_prompts
from ribs_qdhf.experiments.images.random_galleries import varied_pick
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.session import run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec

SMALL = {"iterations": 6, "batch_size": 4, "initial": 20, "judgments": 40, "dims": (3, 3)}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def drawn(monkeypatch):
    """Counts the CPPN's renders of each latent, and leaves out the few that a time estimate makes."""
    counts, real = Counter(), CppnGenerator.render

    def render(self, latents, prompt):
        counts.update(latent.tobytes() for latent in latents.numpy())
        return real(self, latents, prompt)

    monkeypatch.setattr(CppnGenerator, "render", render)
    monkeypatch.setattr(CppnGenerator, "seconds_per_image", lambda *_: 0.0)
    return counts


@pytest.fixture
def qdhf(options):
    models = [f"--option={name}={options[name]}" for name in ("scorer", "similarity", "size")]
    sizes = ["--batch-size=4", "--judgments=40", "--dims=3,3"]

    def invoke(*words, defaults=(*models, "--iterations=11", "--initial=60")):
        return CliRunner().invoke(app, ["run", "lsi", *defaults, *sizes, *map(str, words)])

    return invoke


def test_a_run_renders_its_budget_once_and_writes_its_gallery(qdhf, drawn, tmp_path):
    result = qdhf(
        "--prompt", "a red apple", "--generator", "cppn", "--out", tmp_path, "--checkpoint-every", 0
    )
    assert result.exit_code == 0, result.output
    assert "100 images will take about" in result.output
    assert list(drawn.values()) == [1] * 100
    assert len(list(tmp_path.glob("cache/*.ppm"))) <= 9 + 9 + 60  # Elites, reserve and start.
    objective = np.load(tmp_path / "elites.npz")["objective"]
    assert len(table(tmp_path / "images/index.csv")) == len(objective) == 9
    assert float(table(tmp_path / "table3.csv")[0]["clip_score"]) == pytest.approx(objective.mean())
    assert Image.open(tmp_path / "comparison.png").width > 3 * Image.open(tmp_path / "collage.png").width


def test_the_picture_says_when_baselines_had_fewer_images(qdhf, make, drawn, tmp_path, monkeypatch):
    captions, collage = [], pictures.collage
    monkeypatch.setattr(pictures, "collage", lambda *given: captions.append(given[2]) or collage(*given))
    qdhf("--prompt", "a red apple", "--generator", "cppn", "--out", tmp_path)
    assert ["from only 60 images, so not a fair" in caption[1] for caption in captions[-3:]] == [0, 1, 1]

    result = CliRunner().invoke(app, ["compare", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert all(caption[1].endswith("from 100 images") for caption in captions[-3:])
    assert list(drawn.values()) == [1] * 140
    best, varied, ours = table(tmp_path / "table3.csv")
    assert [row["method"] for row in (best, varied, ours)] == ["best-of-n", "varied-pick", "qdhf"]
    assert best["elites"] == varied["elites"] == ours["elites"] == "9"
    latents = [np.frombuffer(latent, np.float32) for latent in drawn]
    scores = make(dtype=None).evaluate(latents[:60] + latents[100:]).objective
    assert float(best["clip_score"]) == pytest.approx(np.sort(scores)[-9:].mean(), abs=0.1)


def test_picking_is_the_default_for_a_generator_that_takes_no_prompt(make, options, tmp_path):
    changes = {"generator": lambda z: z.sigmoid(), "latent_shape": (3, 4, 4), "size": None}
    task, sizes = make(**changes), {"initial": 40, "iterations": 6, "batch_size": 4, "capacity": 9}
    assert Settings.for_task(task, judge="web").method == "qdhf"
    run = run_in_folder(TaskSpec("lsi", options), tmp_path, sizes, task=task)
    report(task, tmp_path)
    best, ours = table(tmp_path / "table3.csv")
    assert (best["method"], ours["method"], ours["elites"]) == ("best-of-n", "varied-pick", "9")
    assert 0 < float(best["clip_score"]) - float(ours["clip_score"]) <= 1
    assert run.scores()["mean_objective"] == pytest.approx(float(ours["clip_score"]))
    alone = Run(task, Settings.for_task(task, method="best-of-n", **sizes)).finish().elites()
    assert pdist(run.elites()["features"]).mean() > pdist(alone["features"]).mean()


def test_only_image_runs_are_compared(tmp_path):
    CliRunner().invoke(app, ["run", "arm", "--method=fitness", "--iterations=1", "--out", str(tmp_path)])
    result = CliRunner().invoke(app, ["compare", str(tmp_path)])
    assert (result.exit_code, "not of images" in " ".join(result.output.split())) == (1, True)


@pytest.mark.parametrize("seed", range(5))
def test_a_varied_pick_gives_up_at_most_a_point_for_distance(seed):
    rng = np.random.default_rng(seed)
    pool = {"objective": np.sort(rng.normal(60, 3, 80))[::-1], "features": rng.normal(size=(80, 4))}
    picked = varied_pick(pool, 20)
    assert 0.5 < pool["objective"][:20].mean() - picked["objective"].mean() <= 1
    assert pdist(picked["features"]).mean() > 1.05 * pdist(pool["features"][:20]).mean()


def test_the_papers_table_comes_from_one_command(qdhf, options, pipeline_folder, tmp_path):
    (tmp_path / "prompts.txt").write_text("a cat")
    models = "--generator", pipeline_folder, "--option=steps=2", "--option=size=16"
    sizes = "--initial", 6, "--iterations", 3, "--method", "qdhf-paper"
    judges = [f"--option={name}={options[name]}" for name in ("scorer", "similarity")]
    result = qdhf(
        "--prompts", tmp_path / "prompts.txt", *models, *sizes, "--out", tmp_path / "out", defaults=judges
    )
    assert result.exit_code == 0, result.output
    rows = table(tmp_path / "out/table3.csv")
    assert [row["method"] for row in rows] == ["best-of-n", "varied-pick", "best-of-n-plus", "qdhf-paper"]
    assert len({row["elites"] for row in rows}) == 1
    assert all(0 < float(row["mean_pd"]) < 2 for row in rows)


def test_an_empty_prompt_is_named(qdhf, tmp_path):
    result = qdhf("--prompt", " ", "--generator", "cppn", "--out", tmp_path)
    assert (result.exit_code, "prompt is empty" in result.output) == (1, True)


@pytest.mark.parametrize(("method", "spread"), [("qdhf", 1), ("qdhf-paper", 2**0.5)])
def test_only_the_papers_mutation_lets_latents_grow(make, method, spread):
    task = make()
    run = Run(task, Settings.for_task(task, method=method, sigma=1.0, **SMALL))
    run.step()
    assert run.search.scheduler.ask().std() == pytest.approx(spread, rel=0.07)


@pytest.mark.parametrize("method", ["qdhf", "qdhf-paper", "best-of-n"])
def test_no_blank_image_is_an_elite(make, method):
    task = make()
    draw = task.generator.render
    task.generator.render = lambda latents, prompt: (
        draw(latents, prompt) * (latents[:, :1, None, None] < -0.3)
    )
    run = Run(task, Settings.for_task(task, method=method, sigma=2.0, **SMALL | {"dims": (10, 10)})).finish()
    assert (run.elites()["solution"][:, 0] < -0.3).all()


def test_metrics_are_over_all_pairs(make):
    task = make()
    latents = task.initial_solutions(7, 0)
    distances = [1 - a @ b for a, b in itertools.combinations(task.embed(latents), 2)]
    expected = {"elites": 7, "clip_score": 3, "mean_pd": np.mean(distances), "std_pd": np.std(distances)}
    metrics = gallery_metrics(task, {"solution": latents, "objective": np.arange(7)})
    assert metrics == pytest.approx(expected, abs=1e-6)
    assert gallery_metrics(task, {"solution": latents[:1], "objective": [5]}) == {
        "elites": 1,
        "clip_score": 5,
    }


def test_a_batch_resumes_and_keeps_prompts_as_text(options, make, drawn, tmp_path, monkeypatch):
    prompts = ["=1+1 [/b] ../../x", "猫"]
    (tmp_path / "prompts.txt").write_text("\n".join(prompts), encoding="utf-8")
    arguments = TaskSpec("lsi", options), tmp_path / "prompts.txt", tmp_path / "out"
    real = CppnGenerator.render

    def interrupted(*inputs):
        if len(drawn) > 50:
            raise KeyboardInterrupt
        return real(*inputs)

    with monkeypatch.context() as patch:
        patch.setattr(CppnGenerator, "render", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run_prompts(*arguments, SMALL)
    means = run_prompts(*arguments, SMALL, other_model=options["similarity"])

    rows = table(tmp_path / "out/prompts.csv")
    assert [row["prompt"] for row in rows] == [f"'{prompts[0]}"] * 4 + [prompts[1]] * 4
    assert len(list(tmp_path.glob("out/*/comparison.png"))) == 2
    for row in rows[4], *rows[6:]:
        task = make(prompt=prompts[1])
        alone = Run(task, Settings.for_task(task, method=row["method"], **SMALL)).finish().elites()
        assert float(row["clip_score"]) == pytest.approx(alone["objective"].mean(), abs=1e-3)
    assert means[3]["other_mean_pd"] == pytest.approx(np.mean([float(row["mean_pd"]) for row in rows[3::4]]))

    drawn.clear()
    assert run_prompts(*arguments, SMALL, other_model=options["similarity"]) == means
    assert not drawn
    with pytest.raises(FileExistsError, match="seed 0, not 1"):
        run_prompts(*arguments, SMALL | {"seed": 1})


def test_a_batch_checks_every_prompt_and_its_folder_first(options, drawn, tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_text("a cat\n" + "dog " * 90)
    with pytest.raises(ValueError, match=r"'dog dog .* is too long"):
        run_prompts(TaskSpec("lsi", options), path, tmp_path / "out", SMALL)
    with pytest.raises(FileExistsError, match="never overwritten"):
        run_prompts(TaskSpec("lsi", options), path, tmp_path, SMALL)
    assert not drawn


@pytest.mark.parametrize(
    "text",
    [
        'a cat, asleep\na "big" café',
        '\ufeff# Mine\r\n\r\n  a cat,  asleep \r\na "big" café\r\na cat, asleep\r\n',
        'Prompt;\n"a cat, asleep";\n;\n"a ""big"" café";\n',
        'My prompts\nprompt\na cat, asleep\na "big" café',
        '```text\na cat, asleep\na "big" café\n```',
        'sep=;\nid;Prompt;note\n1;a cat, asleep;ok\n2;;\n3;"a ""big""\ncafé"\n',
        '#,Prompt\n1,"a cat, asleep"\n# Prompts, more\n2,"a ""big"" café"',
        'My prompts, 2026\n\nid,prompt\n1,"a cat, asleep"\n2,"a ""big"" café"',
        'Prompts;;\nBy Ada;;\nid;prompt;note\n1;a cat, asleep;\n2;a "big" café;ok',
        '| id | prompt |\n|---|---|\n| 1 | a cat, asleep |\n| 2 | a "big" café |',
        'Prompt\tCategory\na cat, asleep\tAnimals\na "big" café\tPlaces',
    ],
)
def test_prompts_as_people_save_them(tmp_path, text):
    (tmp_path / "prompts.txt").write_bytes(text.encode())
    assert read_prompts(tmp_path / "prompts.txt") == ["a cat, asleep", 'a "big" café']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# Nothing\n\n", "has no prompts"),
        ("café".encode("cp1252"), "not UTF-8"),
        ("cat".encode("utf-16-le"), "not UTF-8"),
        (b"cat\n" * 2**19, "limit of 1 MiB"),
        (b"a cat\na screen, prompt, green", "looks like a heading"),
        (b"prompt,note\na cat, asleep,ok", "more cells than the heading"),
        (b'"a cat\nasleep"', "is not closed"),
    ],
    ids=["empty", "cp1252", "utf-16", "huge", "late heading", "bare comma", "two lines"],
)
def test_an_unusable_prompts_file_is_named(tmp_path, content, message):
    (tmp_path / "prompts.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_prompts(tmp_path / "prompts.txt")
