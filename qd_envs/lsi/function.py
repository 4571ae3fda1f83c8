"""Any function from latents to images as a generator."""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from qd_envs.lsi.device import Batcher, seconds

_PIXELS_AT_ONCE, _MOST_AT_ONCE = 8 * 512**2, 256  # On an accelerator.
_OVERSHOOT = 0.25  # Of the range from 0 to 1. Pixels further outside it are on another scale.


class FunctionGenerator:
    """Calls ``function`` on ``(n, *latent_shape)`` unit normal latents. It does not see the prompt.

    Args:
        function: Returns a tensor or array of grey or RGB images, channels first or last, or PIL images.
        device: Where the function gets its latents, in float32. A module gets them as its weights are.
        pixel_range: The values of black and white. By default bytes, or floats from 0 to 1.
        identity: All that, beside its latent, decides an image, if that is known.
    """

    def __init__(
        self,
        function: Callable[[torch.Tensor], Any],
        latent_shape: tuple[int, ...],
        device: torch.device,
        pixel_range: tuple[float, float] | None = None,
        identity: str | None = None,
    ) -> None:
        self.latent_shape = latent_shape
        self.latent_dim = math.prod(latent_shape)
        self._function = function
        self._pixel_range = pixel_range
        self._identity = identity or uuid.uuid4().hex
        self._layers = list(function.modules()) if isinstance(function, torch.nn.Module) else []
        weights = function.parameters() if isinstance(function, torch.nn.Module) else iter(())
        self._like = next(weights, torch.empty(0, device=device))
        self.batcher = Batcher(1)
        sample = self.render(self._random(1), "")  # So that a function that does not fit is refused now.
        # A CPU gains little from a batch, and one image at a time makes its rounding independent of others.
        if self._like.device.type != "cpu":
            self.batcher.size = min(_MOST_AT_ONCE, max(1, _PIXELS_AT_ONCE // sample[0, 0].numel()))

    def identity(self, prompt: str) -> str:
        """Returns all that, beside its latent, decides an image."""
        return self._identity

    def check_prompt(self, prompt: str) -> None:
        """Accepts any prompt."""

    def render(self, latents: torch.Tensor, prompt: str) -> torch.Tensor:
        """Returns ``(n, 3, height, width)`` uint8 images. One that overflowed is all zeros."""
        with self._not_training():
            return self.batcher(self._render_batch, latents)

    def seconds_per_image(self, prompt: str) -> float:
        latents = self._random(min(8, self.batcher.size))
        # The quicker of two passes, since the first of its size chooses its kernels.
        return min(seconds(lambda: self.render(latents, prompt).cpu()) for _ in range(2)) / len(latents)

    def _random(self, count: int) -> torch.Tensor:
        return torch.randn(count, self.latent_dim, generator=torch.Generator().manual_seed(0))

    @contextmanager
    def _not_training(self) -> Iterator[None]:
        """In training, batch normalization would make an image depend on its batch, and alter the model."""
        training = [layer for layer in self._layers if layer.training]
        try:
            for layer in training:
                layer.training = False
            yield
        finally:
            for layer in training:
                layer.training = True

    def _render_batch(self, latents: torch.Tensor) -> torch.Tensor:
        shaped = latents.view(-1, *self.latent_shape).to(self._like, copy=True)
        images = _channels_first(self._function(shaped), len(latents))
        black, white = self._pixel_range or (0, 1 if images.is_floating_point() else 255)
        shades = (images.float() - black) / (white - black)
        if self._pixel_range is None and ((shades - 0.5).nan_to_num(0, 0, 0).abs() > 0.5 + _OVERSHOOT).any():
            raise ValueError(
                f"The generator's pixels run from {images.min():.3g} to {images.max():.3g}, not from "
                f"{black} to {white}. Give the values of black and white, as in pixel_range=(-1, 1)."
            )
        return as_bytes(shades).expand(-1, 3, -1, -1)


def as_bytes(shades: torch.Tensor) -> torch.Tensor:
    """Turns values from 0 to 1 into uint8. An image that overflowed, as half precision can, is blank."""
    blank = ~shades.isfinite().flatten(1).all(1)
    return (shades.clamp(0, 1) * 255).round().masked_fill(blank[:, None, None, None], 0).to(torch.uint8)


def _channels_first(returned: Any, count: int) -> torch.Tensor:
    images = returned if isinstance(returned, torch.Tensor) else np.array(returned)
    shape = tuple(images.shape)
    if isinstance(images, torch.Tensor) or images.dtype.kind in "fiu":
        images = torch.as_tensor(images)
        if len(shape) == 3 and shape[0] == count:
            return images[:, None]
        if len(shape) == 4 and shape[0] == count and {shape[1], shape[3]} & {1, 3}:
            return images if shape[1] in (1, 3) else images.permute(0, 3, 1, 2)
    raise ValueError(
        f"Expected the generator to return images with shape ({count}, 3, height, width), or with the "
        f"channels last, or grey, but got a {type(returned).__name__} with shape {shape}."
    )
