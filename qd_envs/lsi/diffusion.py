"""A diffusers text-to-image pipeline as a generator."""

import copy
import functools
import inspect
import math
import uuid
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from qd_envs.lsi.device import Batcher, seconds
from qd_envs.lsi.loading import load_whole, loading
from qd_envs.lsi.prompts import check_length


class DiffusionGenerator:
    """Renders the starting noise of a pipeline that takes ``prompt`` and ``latents``.

    Args:
        source: A hub name, a folder, or a pipeline. A pipeline keeps its own device and precision.
        call_options: Passed to the pipeline at each call, such as ``num_inference_steps``.
        trust_remote_code: Whether the pipeline may run code that it downloads.
    """

    def __init__(
        self,
        source: str | diffusers.DiffusionPipeline,
        device: torch.device,
        dtype: torch.dtype,
        call_options: dict[str, Any],
        trust_remote_code: bool = False,
    ) -> None:
        if isinstance(source, str):
            with loading("generator", source, "The generator 'cppn' needs no download (--generator cppn)."):
                self._pipeline = _load_pipeline(source, dtype, trust_remote_code).to(device)
            self._identity = f"{source} {dtype} {call_options}"
        else:
            self._pipeline = copy.copy(source)  # It shares the weights, and takes the changes below.
            self._identity = uuid.uuid4().hex  # Nothing says that it is the pipeline of an earlier run.
        parameters = inspect.signature(self._pipeline.__call__).parameters if callable(self._pipeline) else {}
        if not {"prompt", "latents", "num_inference_steps", *call_options} <= set(parameters):
            raise ValueError(
                "The generator must be 'cppn', or a diffusers text-to-image pipeline that takes "
                f"{', '.join(['prompt', 'latents', *call_options])}, but got {type(self._pipeline).__name__}."
            )
        self._pipeline.set_progress_bar_config(disable=True)
        # Wrapping the pipeline's own method suits every layout of prompt embeddings.
        self._pipeline.encode_prompt = functools.lru_cache(maxsize=8)(self._pipeline.encode_prompt)
        self._options = {"num_inference_steps": parameters["num_inference_steps"].default} | call_options

        # Pipelines differ in where they note the latent's shape, but each can return one.
        sample = self._call("", 1, num_inference_steps=2, output_type="latent").images
        self.latent_shape = tuple(sample.shape[1:])
        self.latent_dim = math.prod(self.latent_shape)
        self._device = sample.device
        # A CPU gains nothing from a batch, and one image at a time makes its rounding independent of others.
        self._batcher = Batcher(1 if self._device.type == "cpu" else 8)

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
            images = output.images.float()
            # Half precision can overflow, and leave NaN.
            blank = ~images.isfinite().flatten(1).all(1)
            if flags := output.get("nsfw_content_detected"):
                blank |= torch.tensor(flags, device=blank.device)
            return (images * 255).round().masked_fill(blank[:, None, None, None], 0).to(torch.uint8)

        return self._batcher(render_batch, latents)

    def seconds_per_image(self, prompt: str) -> float:
        """Extrapolates from short renders, because one whole image can take a CPU many minutes."""
        latents = torch.randn(self._batcher.size, self.latent_dim, generator=torch.Generator().manual_seed(0))

        def timed(steps: int) -> float:
            return seconds(lambda: self.render(latents, prompt, num_inference_steps=steps).cpu()) / len(
                latents
            )

        steps = self._options["num_inference_steps"]
        if steps <= 6:
            return timed(steps)
        if self._device.type != "cpu":
            timed(2)  # An accelerator's first call chooses its kernels.
        short, long = timed(2), timed(4)
        return long + (steps - 4) * max((long - short) / 2, long / 10)

    def _call(self, prompt: str, count: int, **options: Any) -> Any:
        # A sampler that adds noise on the way gets the same noise for every image.
        generators = [torch.Generator().manual_seed(0) for _ in range(count)]
        return self._pipeline(
            prompt=prompt, num_images_per_prompt=count, generator=generators, **self._options | options
        )


def _load_pipeline(name: str, dtype: torch.dtype, trust_remote_code: bool) -> diffusers.DiffusionPipeline:
    loader = diffusers.DiffusionPipeline
    folder = Path(name if Path(name).is_dir() else loader.download(name, trust_remote_code=trust_remote_code))
    # Each network is loaded apart, since the pipeline's loader does not report missing weights.
    networks = {}
    for part, entry in loader.load_config(folder).items():
        if isinstance(entry, list) and len(entry) == 2 and entry[0] is not None:
            libraries = {"diffusers": diffusers, "transformers": transformers}
            library = libraries.get(entry[0]) or getattr(diffusers.pipelines, entry[0], None)
            if library is None and not trust_remote_code:
                raise ValueError(f"Its {part} would import {entry[0]!r}, and trust_remote_code is off.")
            part_class = getattr(library, entry[1], object)
            if issubclass(part_class, diffusers.ModelMixin | transformers.PreTrainedModel):
                networks[part] = load_whole(part_class, folder / part, dtype=dtype)
    pipeline = loader.from_pretrained(folder, dtype=dtype, trust_remote_code=trust_remote_code, **networks)
    for part, component in pipeline.components.items():
        # Without its files, a tokenizer loads all the same, and reads every word as unknown.
        is_tokenizer = isinstance(component, transformers.PreTrainedTokenizerBase)
        if is_tokenizer and len(component) <= len(component.all_special_ids) + 1:
            raise ValueError(f"{folder / part} has no vocabulary.")
    return pipeline
