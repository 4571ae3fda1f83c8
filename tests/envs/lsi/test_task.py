import csv
import gc
import pickle

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image
from ribs.archives import GridArchive
from scipy import stats

from qd_envs.arranging import arrange
from qd_envs.lsi import clip_score
from qd_envs.lsi.cppn import MOTIFS, CppnGenerator


def test_score_is_the_papers_in_its_usual_range():
    logits = np.linspace(10, 50, 41)
    np.testing.assert_allclose(clip_score(logits / 100), 10 * (10 - 100 / logits), atol=1e-9)


def test_score_rises_steadily_through_the_papers_pole():
    steps = np.diff(clip_score(np.linspace(-1, 1, 2001)))
    assert steps.min() > 0
    assert steps.max() < 1.001


@pytest.mark.parametrize(("size", "tolerance"), [(32, 1e-5), (80, 1e-3)])
def test_evaluation_is_open_clips_own(make, clip_folder, size, tolerance):
    task = make(size=size)
    latents = task.initial_solutions(5, 0)
    result = task.evaluate(latents)
    model, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{clip_folder}")
    with torch.no_grad():
        images = torch.stack([preprocess(Image.fromarray(task.render(latent))) for latent in latents])
        features = model.eval().encode_image(images, normalize=True)
        text = model.encode_text(open_clip.tokenize("a red apple"), normalize=True)[0]
    np.testing.assert_allclose(result.features, features, atol=tolerance)
    np.testing.assert_allclose(result.objective, clip_score(features @ text), atol=1000 * tolerance)
    assert result.valid.all()


def test_judge_agrees_with_the_encoder_on_pil_images(make, encoder_folder):
    task = make()
    latents = task.initial_solutions(12, 0)
    processor = transformers.AutoImageProcessor.from_pretrained(encoder_folder)
    inputs = processor([Image.fromarray(task.render(latent)) for latent in latents], return_tensors="pt")
    with torch.no_grad():
        embeddings = transformers.AutoModel.from_pretrained(encoder_folder)(**inputs).pooler_output
    alike = torch.cosine_similarity(embeddings[:, None], embeddings[None], dim=2).numpy()
    reference, first, second = np.random.default_rng(0).integers(12, size=(3, 200))
    expected = np.where(first == second, -1, alike[reference, second] > alike[reference, first])
    answers = task.judge(*({"solution": latents[side]} for side in (reference, first, second)))
    np.testing.assert_array_equal(answers, expected)


def test_each_latent_is_rendered_once_and_embedded_only_if_judged(make, count_work, tmp_path):
    task = make()
    counts = count_work(task)
    latents = task.initial_solutions(40, 0)
    result = task.evaluate(np.concatenate([latents, latents[:3]]))
    task.evaluate(latents.astype(np.float64))
    for _ in range(2):
        task.judge({"solution": latents[:3]}, {"solution": latents[1:4]}, {"solution": latents[2:5]})
    task.save_pictures(tmp_path, {"solution": latents, "objective": result.objective[:40]})
    assert counts == {"generator": 40, "scorer": 40, "similarity": 5}


def test_a_folder_is_reused_only_for_the_same_images(make, count_work, tmp_path):
    first, same, larger = make(), make(), make(size=48)
    latents = first.initial_solutions(3, 0)
    for task in (first, same, larger):
        task.use_folder(tmp_path)
    expected = first.evaluate(latents)
    counts = count_work(same)
    np.testing.assert_array_equal(same.evaluate(latents).objective, expected.objective)
    assert not counts
    assert larger.render(latents[0]).shape == (48, 48, 3)


def test_keep_drops_other_images_and_a_lost_image_is_drawn_again(make, tmp_path):
    task = make()
    task.use_folder(tmp_path)
    latents = task.initial_solutions(5, 0)
    before = [task.render(latent) for latent in latents]
    task.keep(latents[:2])
    kept = list(tmp_path.glob("cache/*.ppm"))
    assert len(kept) == 2
    kept[0].write_bytes(kept[0].read_bytes()[:100])
    np.testing.assert_array_equal([task.render(latent) for latent in latents], before)


def test_temporary_images_go_with_the_task(make, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    task = make()
    task.evaluate(task.initial_solutions(2, 0))
    assert len(list(tmp_path.glob("*/*.ppm"))) == 2
    del task
    gc.collect()
    assert not list(tmp_path.glob("qdhf-images-*"))


def test_pickled_and_reprompted_tasks_score_as_new_ones(make):
    task = make()
    latents = task.initial_solutions(3, 0)
    apple, boat = task.evaluate(latents).objective, make(prompt="a boat").evaluate(latents).objective
    np.testing.assert_array_equal(task.with_prompt("a boat").evaluate(latents).objective, boat)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(task)).evaluate(latents).objective, apple)
    assert (apple != boat).all()


@pytest.mark.parametrize("sigma", [0.1, 0.5, 3.0])
def test_mutation_keeps_latents_unit_normal(make, sigma):
    task, rng = make(), np.random.default_rng(1)
    parents = latents = task.initial_solutions(100, 0)
    child = task.mutate(parents, sigma, rng)
    assert np.corrcoef(parents.ravel(), child.ravel())[0, 1] == pytest.approx(
        (1 + sigma**2) ** -0.5, abs=0.02
    )
    for _ in range(200):
        latents = task.mutate(latents, sigma, rng)
    assert stats.kstest(latents.ravel(), "norm").pvalue > 0.001


def test_a_child_takes_equally_after_two_parents_and_keeps_their_scale(make):
    task = make(generator=lambda z: z.sigmoid(), latent_shape=(3, 32, 32), size=None)
    parents, rng = task.initial_solutions(8, 0), np.random.default_rng(1)
    kinship = np.corrcoef(task.mutate(parents, 0.5, rng), parents)[:8, 8:]
    np.testing.assert_allclose(kinship, (np.eye(8) + np.roll(np.eye(8), 1, 0)) / 2.5**0.5, atol=0.06)
    for _ in range(100):  # By then all are close kin.
        parents = task.mutate(parents, 0.15, rng)
    np.testing.assert_allclose(parents.std(axis=1), 1, atol=0.05)


@pytest.mark.parametrize("rarity", [2.5, 0.0])
def test_cppn_gives_the_same_image_in_any_batch(rarity):
    generator = CppnGenerator(48, rarity)
    latents = torch.randn(9, generator.latent_dim, generator=torch.Generator().manual_seed(0))
    together = generator.render(latents, "")
    assert torch.equal(generator.render(latents.flip(0), "").flip(0), together)
    assert torch.equal(torch.cat([generator.render(part, "") for part in latents.split(2)]), together)


def test_each_motif_changes_the_picture():
    generator = CppnGenerator(48)
    latents = torch.randn(generator.latent_dim, generator=torch.Generator().manual_seed(0)).repeat(9, 1)
    latents[:, : len(MOTIFS)] = 3 * torch.eye(9, len(MOTIFS))
    images = generator.render(latents, "").flatten(1).float()
    assert torch.pdist(images, p=1).min() / images.shape[1] > 3


def test_extreme_latents_have_finite_scores(make):
    task = make()
    result = task.evaluate(np.multiply.outer([0, 1e-30, 50, -1e30], task.initial_solutions(1, 0)[0]))
    assert np.isfinite(result.objective).all()
    assert np.isfinite(result.features).all()


def test_blank_images_lose_even_in_a_stock_archive(make):
    task = make()
    draw = task.generator.render
    task.generator.render = lambda latents, prompt: draw(latents, prompt) * (latents[:, :1, None, None] < 0)
    latents = task.initial_solutions(30, 0)
    latents[20:, 0] = 1
    archive = GridArchive(solution_dim=task.solution_dim, dims=(50, 50), ranges=[(-1, 1)] * 2)
    for batch in latents.reshape(3, 10, -1):
        result = task.evaluate(batch)
        np.testing.assert_array_equal(result.valid, batch[:, 0] < 0)
        archive.add(batch, result.objective, result.features[:, :2])
    assert len(archive) > 3
    assert (archive.data("solution")[:, 0] < 0).all()
    shown = archive.data("solution")
    assert task.judge({"solution": shown[:1]}, {"solution": shown[1:2]}, {"solution": latents[-1:]}) == [-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompt": ""}, "prompt is empty"),
        ({"prompt": " \n\t\u200b"}, "prompt is empty"),
        ({"prompt": None}, "prompt must be text"),
        ({"prompt": "cat " * 76}, "too long: it has 78 tokens, and the scorer reads only 77"),
        ({"prompt": "x" * 1_000_000}, "too long: 1,000,000 characters"),
        ({"device": "abacus"}, "device must be one of cpu"),
        ({"dtype": "int3"}, "dtype must be one of"),
        ({"preset": "best"}, "preset must be one of paper"),
        ({"trust_remote_code": "no"}, "must be true or false"),
        ({"steps": 4}, "CPPN has no steps"),
        ({"size": 0}, "size must be a whole number"),
        ({"similarity": "dreamsim:huge"}, "kind of DreamSim must be one of"),
        ({"generator": 3, "size": None}, "must be 'cppn', a function, or a diffusers"),
    ],
)
def test_bad_options_are_named(make, changes, message):
    with pytest.raises(ValueError, match=message):
        make(**changes)


def test_solutions_are_checked(make):
    task = make(prompt="cat " * 75)
    assert task.evaluate([]).features.shape == (0, 16)
    with pytest.raises(ValueError, match=rf"shape \(n, {task.solution_dim}\)"):
        task.evaluate(np.zeros((2, 3)))


def test_arrange_follows_the_axes_and_takes_the_best_of_each_part():
    rng = np.random.default_rng(0)
    measures, objective = rng.permutation(np.indices((10, 10)).reshape(2, -1).T), rng.random(100)
    for (row, column), index in np.ndenumerate(arrange(objective, measures)):
        part = (measures // 2 == [column, 4 - row]).all(axis=1)
        assert objective[index] == objective[part].max()
    assert objective[arrange(objective).ravel()].tolist() == sorted(objective)[:-26:-1]


@pytest.mark.parametrize("count", [1, 3, 30])
def test_each_elite_is_saved_with_its_latent_and_score(make, tmp_path, count):
    task = make(prompt='../$\\frac{ "ねこ" <b>\n=1+1')
    for size in (count + 2, count):
        latents = task.initial_solutions(size, size)
        result = task.evaluate(latents)
        elites = {"solution": latents, "objective": result.objective, "measures": result.features[:, :2]}
        task.save_pictures(tmp_path, elites)
    assert {path.name for path in tmp_path.iterdir()} == {"collage.png", "images"}
    rows = list(csv.DictReader((tmp_path / "images/index.csv").read_text().splitlines()))
    assert len(rows) == len(list(tmp_path.glob("images/*.png"))) == count
    assert [float(row["score"]) for row in rows] == pytest.approx(sorted(result.objective)[::-1], rel=1e-5)
    for row in rows:
        latent = np.load(tmp_path / "images" / row["latent"])
        assert task.evaluate([latent]).objective[0] == pytest.approx(float(row["score"]), rel=1e-5)
        np.testing.assert_array_equal(Image.open(tmp_path / "images" / row["image"]), task.render(latent))
