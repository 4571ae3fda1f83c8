"""A diffusers text-to-image pipeline as a generator."""

import copy
import functools
import inspect
import math
from annotationlib import Format
from typing import Any

import diffusers
import torch

from qd_envs.lsi.device import Batcher, seconds
from qd_envs.lsi.function import as_bytes
from qd_envs.lsi.prompts import check_length

_NEEDED = ("prompt", "latents", "num_inference_steps", "num_images_per_prompt", "generator", "output_type")


class DiffusionGenerator:
    """Renders the starting noise of a pipeline that takes ``prompt`` and ``latents``.

    Args:
        pipeline: It keeps its own device and precision.
        call_options: Passed to the pipeline at each call, such as ``num_inference_steps``.
        identity: Names the pipeline's weights.
    """

    def __init__(
        self, pipeline: diffusers.DiffusionPipeline, call_options: dict[str, Any], identity: str
    ) -> None:
        signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
        parameters = signature(pipeline.__call__).parameters if callable(pipeline) else {}
        if missing := [name for name in [*_NEEDED, *call_options] if name not in parameters]:
            raise ValueError(
                "The generator must be 'cppn', a function, or a diffusers pipeline that is unconditional or "
                f"text-to-image. A {type(pipeline).__name__} does not take {', '.join(missing)}."
            )
        self._identity = f"{identity} {call_options}"
        self._pipeline = copy.copy(pipeline)  # It shares the weights, and takes the changes below.
        self._pipeline.set_progress_bar_config(disable=True)
        if hasattr(pipeline, "encode_prompt"):
            # This suits every layout of embeddings. The copy's own method would make a cycle, and keep
            # the weights in memory until Python next collects garbage.
            self._pipeline.encode_prompt = functools.lru_cache(maxsize=8)(pipeline.encode_prompt)
        self._options = {"num_inference_steps": parameters["num_inference_steps"].default} | call_options
        # PNDM's Runge-Kutta start takes four steps.
        self._short_steps = 2 if pipeline.scheduler.config.get("skip_prk_steps", True) else 4
        if self._short_steps == 4 and self._options["num_inference_steps"] < 4:
            raise ValueError(f"This pipeline's {type(pipeline.scheduler).__name__} needs at least 4 steps.")

        # Pipelines differ in where they note the latent's shape, but each can return one.
        sample = self._call("", 1, num_inference_steps=self._short_steps, output_type="latent").images
        if not isinstance(sample, torch.Tensor):
            raise ValueError(f"A {type(pipeline).__name__} can't be the generator: it returns no latents.")
        self.latent_shape = tuple(sample.shape[1:])
        self.latent_dim = math.prod(self.latent_shape)
        self._device = sample.device
        # A CPU gains nothing from a batch, and one image at a time makes its rounding independent of others.
        self.batcher = Batcher(1 if self._device.type == "cpu" else 8)

    def identity(self, prompt: str) -> str:
        """Returns all that, beside its latent, decides an image."""
        return f"{self._identity} {prompt}"

    def check_prompt(self, prompt: str) -> None:
        tokenizer = getattr(self._pipeline, "tokenizer", None)
        if tokenizer is not None:
            tokens = tokenizer(prompt, verbose=False).input_ids
            check_length(prompt, len(tokens), tokenizer.model_max_length, "generator")

    def render(self, latents: torch.Tensor, prompt: str, **options: Any) -> torch.Tensor:
        """Returns ``(n, 3, height, width)`` uint8 images on the device. A blanked image is all zeros."""

        def render_batch(batch: torch.Tensor) -> torch.Tensor:
            # The pipeline neither casts nor checks the latents that it is given.
            noise = batch.view(-1, *self.latent_shape).to(self._device, self._pipeline.dtype)
            output = self._call(prompt, len(batch), latents=noise, output_type="pt", **options)
            images = as_bytes(output.images.float())
            if flags := output.get("nsfw_content_detected"):
                images[torch.tensor(flags)] = 0
            return images

        return self.batcher(render_batch, latents)

    def seconds_per_image(self, prompt: str) -> float:
        """Extrapolates from short renders, because one whole image can take a CPU many minutes."""
        latents = torch.randn(self.batcher.size, self.latent_dim, generator=torch.Generator().manual_seed(0))

        def timed(steps: int) -> float:
            return seconds(lambda: self.render(latents, prompt, num_inference_steps=steps).cpu()) / len(
                latents
            )

        steps, few = self._options["num_inference_steps"], self._short_steps
        if self._device.type != "cpu":
            timed(few)  # An accelerator's first call chooses its kernels.
        if steps <= 2 * few + 2:
            return timed(steps)
        short, long = timed(few), timed(few + 2)
        return long + (steps - few - 2) * max((long - short) / 2, long / 10)

    def _call(self, prompt: str, count: int, **options: Any) -> Any:
        # A sampler that adds noise on the way gets the same noise for every image.
        generators = [torch.Generator().manual_seed(0) for _ in range(count)]
        decoder = getattr(self._pipeline, "vae", None)
        dtype = decoder and decoder.dtype
        try:
            return self._pipeline(
                prompt=prompt, num_images_per_prompt=count, generator=generators, **self._options | options
            )
        except BaseException:
            if decoder is not None:  # SDXL decodes in float32, and casts back only if that went well.
                torch.nn.Module.to(decoder, dtype)
            raise
