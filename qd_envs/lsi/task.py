"""Latent space illumination as a task."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from qd_envs.arranging import SIDE
from qd_envs.checks import flag, one_of, real_number, whole_number
from qd_envs.lsi import pictures, prompts
from qd_envs.lsi.cppn import CppnGenerator
from qd_envs.lsi.device import choose_device, choose_dtype, seconds
from qd_envs.lsi.generators import kind_of, make_generator
from qd_envs.lsi.loading import model_name
from qd_envs.lsi.presets import PRESETS
from qd_envs.lsi.scorer import ClipScorer, clip_score
from qd_envs.lsi.similarity import SimilarityModel
from qd_envs.lsi.studio import Studio
from qd_envs.task import Evaluation, as_solutions

# Below the score of any image.
BLANK_SCORE = float(clip_score(np.array(-1.01)))
_PINNED = 4 * SIDE**2  # Of the first batch: enough for a collage of its best, and for a varied pick.


class LatentIlluminationTask:
    """Find varied images that match a prompt, among the latents of a generator.

    A solution is a flat latent. The objective is the image's CLIP score, and the features are its CLIP
    embedding, of unit length. There is no hand-made measure: a similarity model is the simulated judge.

    Args:
        prompt: What the images should show.
        generator: A diffusers pipeline, text-to-image or unconditional, as a hub name, a folder or an object.
            Or ``"cppn"``, or a function from a tensor of latents to images, such as a GAN.
        scorer: An open_clip model's hub name or folder.
        similarity: ``"dreamsim"``, ``"dreamsim:KIND"``, an image encoder's hub name or folder, or ``"none"``.
        preset: ``"paper"`` takes the models and settings that are not given from the QDHF paper.
        steps: A pipeline's denoising steps.
        guidance: A pipeline's guidance scale.
        size: The images' width and height in pixels.
        latent_shape: The shape of one latent, for a function.
        pixel_range: A function's black and white, such as ``(-1, 1)``. By default bytes, or 0 to 1.
        device: The default is the accelerator, if there is one.
        dtype: ``"float32"``, ``"float16"`` or ``"bfloat16"``. The default is half precision where it is fast.
        trust_remote_code: Whether a model may run code that it downloads.
    """

    feature_dtype = np.float32
    _best_objective: float
    _best_features: np.ndarray

    def __init__(
        self,
        *,
        prompt: str = "an image of a bear in a national park",
        generator: str | Path | Any = None,
        scorer: str | Path | None = None,
        similarity: str | Path | None = None,
        preset: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        size: int | None = None,
        latent_shape: int | Sequence[int] | None = None,
        pixel_range: tuple[float, float] | None = None,
        device: str | None = None,
        dtype: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        prompt = prompts.check_prompt(prompt)
        trust_remote_code = flag("trust_remote_code", trust_remote_code)
        if isinstance(generator, str | Path):
            generator = "cppn" if str(generator).lower() == "cppn" else model_name(generator)
        defaults = PRESETS[one_of("preset", preset, ["paper"]) if preset else "default"]
        if generator is None:
            generator, steps = defaults.generator, defaults.steps if steps is None else steps
        elif not preset:
            defaults = PRESETS[kind_of(generator)]
        # With the prompt, enough to build this task again, from any working directory.
        self.options: dict[str, Any] = {
            "generator": generator,
            "scorer": model_name(defaults.scorer if scorer is None else scorer),
            "similarity": model_name(defaults.similarity if similarity is None else similarity),
            "preset": preset,
            "steps": None if steps is None else whole_number("steps", steps, 1, 1000),
            "guidance": None if guidance is None else real_number("guidance", guidance, 0, 100),
            "size": None if size is None else whole_number("size", size, 8, 4096),
            "latent_shape": latent_shape,
            "pixel_range": pixel_range,
            "device": device,
            "dtype": dtype,
            "trust_remote_code": trust_remote_code,
        }
        self.settings, self._crosses = dict(defaults.settings), defaults.crosses
        self.measure_ranges: dict[str, list[tuple[float, float]]] = {}
        self.device = choose_device(device)
        self.dtype = choose_dtype(self.device, dtype)

        # The generator is by far the largest download, so it comes after all that could fail sooner.
        self.scorer = ClipScorer(self.options["scorer"], self.device, self.dtype)
        self.scorer.check_prompt(prompt)
        name = self.options["similarity"]
        self.similarity = None if name.lower() == "none" else self.load_similarity(name)
        self.generator = make_generator(self.options, self.device, self.dtype)
        self.solution_dim = self.generator.latent_dim
        self._start(prompt)
        self.feature_dim = len(self._prompt_vector)

    def check_prompt(self, prompt: str) -> str:
        """Returns ``prompt`` on one line, or says that it is empty or too long for these models."""
        prompt = prompts.check_prompt(prompt)
        self.scorer.check_prompt(prompt)
        self.generator.check_prompt(prompt)
        return prompt

    def with_prompt(self, prompt: str) -> Self:
        """Returns a task for another prompt, which shares this one's models."""
        task = object.__new__(type(self))
        vars(task).update(vars(self))
        task._start(prompt)
        return task

    def with_options(self, **changed: Any) -> Self | None:
        """Like :meth:`with_prompt`, or None if other options change too."""
        return self.with_prompt(changed.get("prompt", self.prompt)) if changed.keys() <= {"prompt"} else None

    def use_folder(self, folder: str | Path | None) -> None:
        """Keeps images and embeddings in ``folder/cache``, or for None in a new temporary folder."""
        self._folder = None if folder is None else Path(folder).resolve()
        self._studio = Studio(self.generator, self.prompt, self._folder and self._folder / "cache")

    def initial_solutions(self, n: int, seed: int | None = None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` unit normal latents."""
        return np.random.default_rng(seed).standard_normal((n, self.solution_dim), np.float32)

    def mutate(self, parents: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
        """Adds noise, and scales the sum back, so that unit normal latents stay so.

        First, unless the preset says otherwise, each parent is crossed with the one before it. Their mean
        keeps what made both good far more often than noise that moves as far.
        """
        if self._crosses:
            sums = parents + np.roll(parents, 1, axis=0)
            parents = sums * (_lengths(parents) / _lengths(sums))
        return (parents + sigma * rng.standard_normal(parents.shape, np.float32)) / (1 + sigma**2) ** 0.5

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Renders and scores ``(n, solution_dim)`` latents, except those that it has seen.

        A blank image is not ``valid``. In case the caller adds it to an archive regardless, it gets the
        lowest score and the features of a better image, so that it meets that image in a cell and loses.
        """
        latents = self._latents(solutions)
        if not len(latents):
            return Evaluation(
                np.empty(0), np.empty((0, self.feature_dim), np.float32), valid=np.empty(0, bool)
            )
        features = self._studio.embed(latents, self.scorer)
        valid = np.count_nonzero(features, axis=1) > 0
        # Not a matrix product, whose rounding depends on the batch.
        objective = np.where(valid, clip_score((features * self._prompt_vector).sum(axis=1)), BLANK_SCORE)
        self._studio.pin_first(latents[np.argsort(-objective, kind="stable")[:_PINNED]])
        best = objective.argmax()
        features[~valid] = features[best] if valid.any() else self._best_features
        if objective[best] > self._best_objective:
            self._best_objective, self._best_features = objective[best], features[best].copy()
        return Evaluation(objective, features, valid=valid)

    def embed(self, solutions: ArrayLike, model: SimilarityModel | None = None) -> np.ndarray:
        """Returns each image's unit vector under ``model``, by default the judge's. A blank gets zeros."""
        model = model or self.similarity
        if model is None:
            raise ValueError("This needs a similarity model, but the task's is 'none'. Name one.")
        latents = self._latents(solutions)
        return self._studio.embed(latents, model) if len(latents) else np.empty((0, 0), np.float32)

    def judge(
        self, reference: Mapping[str, Any], first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> np.ndarray:
        """Says which image the similarity model finds more like the reference: 0, 1, or -1 for neither."""
        anchor, *others = (self.embed(side["solution"]) for side in (reference, first, second))
        to_first, to_second = ((anchor * other).sum(axis=1) for other in others)
        shown = np.all([side.any(axis=1) for side in (anchor, *others)], axis=0)
        return np.where(shown & (to_first != to_second), to_second > to_first, -1)

    def render(self, solution: ArrayLike) -> np.ndarray:
        """Returns one latent's ``(height, width, 3)`` uint8 image."""
        image = self._studio.images(self._latents(np.reshape(solution, (1, -1))))[0]
        return image.permute(1, 2, 0).contiguous().cpu().numpy()

    def keep(self, solutions: ArrayLike) -> None:
        """Deletes the stored images of other latents. Their scores and embeddings stay.

        So do the best images of the first batch, a run's random start, which its result is shown beside.
        """
        self._studio.keep(self._latents(solutions))

    def save_pictures(self, folder: str | Path, elites: Mapping[str, np.ndarray]) -> None:
        """Writes ``collage.png``, and each elite's image, latent and score in ``images/``."""
        if len(elites["objective"]):
            pictures.save_elites(Path(folder, "images"), self.render, elites, self.generator.latent_shape)
            pictures.collage(self.render, elites, [self.prompt]).save(Path(folder, "collage.png"))

    def describe_cost(self, evaluations: int) -> str:
        """Times a few images, and says how long ``evaluations`` of them will take."""
        images = torch.zeros((8, 3, 224, 224), dtype=torch.uint8)
        models = [model for model in (self.scorer, self.similarity) if model is not None]
        # The quicker of two passes, since a model's first one chooses its kernels.
        embedding = min(seconds(lambda: [model.embed(images) for model in models]) for _ in range(2))
        total = evaluations * (self.generator.seconds_per_image(self.prompt) + embedding / len(images))
        estimate = (
            f"{evaluations:,} images will take about {timedelta(seconds=round(total))} on {self.device}."
        )
        if total > 3600 and not isinstance(self.generator, CppnGenerator):
            estimate += (
                " For a shorter run, lower --iterations, --initial or -o steps, or use --generator cppn."
            )
        return estimate

    def load_similarity(self, name: str | Path) -> SimilarityModel:
        """Loads a similarity model on this task's device, for `embed`."""
        return SimilarityModel(model_name(name), self.device, self.dtype, self.options["trust_remote_code"])

    def __getstate__(self) -> tuple[dict[str, Any], Path | None]:
        return {"prompt": self.prompt, **self.options}, self._folder

    def __setstate__(self, state: tuple[dict[str, Any], Path | None]) -> None:
        LatentIlluminationTask.__init__(self, **state[0])
        self.use_folder(state[1])

    def _start(self, prompt: str) -> None:
        self.prompt = self.title = self.check_prompt(prompt)
        self._prompt_vector = self.scorer.embed_prompt(self.prompt)
        self._best_objective, self._best_features = BLANK_SCORE, np.zeros_like(self._prompt_vector)
        self.use_folder(None)

    def _latents(self, solutions: ArrayLike) -> np.ndarray:
        return as_solutions(solutions, self.solution_dim, np.float32)


def _lengths(latents: np.ndarray) -> np.ndarray:
    return np.linalg.norm(latents, axis=1, keepdims=True).clip(1e-12)
