"""From latents to images and their embeddings, with no work done twice."""

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from qd_envs.lsi.cache import ImageCache
from qd_envs.lsi.generators import Generator

# Images in memory at once, unless the generator takes more. An interrupted run loses at most these.
CHUNK = 16


class Embedder(Protocol):
    identity: str

    def embed(self, images: torch.Tensor) -> np.ndarray: ...


class Studio:
    """Renders float32 latents for one prompt, and remembers each image and embedding by its latent."""

    def __init__(self, generator: Generator, prompt: str, folder: Path | None = None) -> None:
        self._cache = ImageCache(folder)
        self._pins = self._cache.folder / "pinned.txt"
        self._render: Callable[[torch.Tensor], torch.Tensor] = lambda latents: generator.render(
            latents, prompt
        )
        self._chunk = max(CHUNK, generator.batcher.size)
        # Part of every key, so that a reused folder cannot return another prompt's or model's image.
        self._salt = generator.identity(prompt).encode(errors="replace")
        # The judging page asks for images from its own threads, and a pipeline has state.
        self._lock = threading.Lock()

    def images(self, latents: np.ndarray) -> torch.Tensor:
        """Returns ``(n, 3, height, width)`` uint8 images. New ones stay on the device that made them."""
        keys = self._keys(latents)
        with self._lock:
            stored = [self._cache.load_image(key) for key in keys]
            images = {
                row: torch.from_numpy(x).permute(2, 0, 1) for row, x in enumerate(stored) if x is not None
            }
            if new := [row for row in range(len(keys)) if row not in images]:
                rendered = self._render(torch.from_numpy(latents[new]))
                for row, pixels in zip(new, rendered.permute(0, 2, 3, 1).cpu().numpy(), strict=True):
                    self._cache.save_image(keys[row], pixels)
                images = {row: image.to(rendered.device) for row, image in images.items()}
                images.update(zip(new, rendered, strict=True))
        return torch.stack([images[row] for row in range(len(keys))])

    def embed(self, latents: np.ndarray, model: Embedder) -> np.ndarray:
        """Returns a unit vector for each of one or more latents, or zeros where its image is blank."""
        keys = self._keys(latents)
        row_of = {key: row for row, key in enumerate(keys)}
        vectors = self._cache.load_vectors(model.identity, row_of)
        new = [key for key in row_of if key not in vectors]
        for start in range(0, len(new), self._chunk):
            chunk = new[start : start + self._chunk]
            images = self.images(latents[[row_of[key] for key in chunk]])
            shown = images.flatten(1).amax(1, keepdim=True).cpu().numpy() > 0
            embedded = dict(zip(chunk, np.where(shown, model.embed(images), 0), strict=True))
            self._cache.save_vectors(model.identity, embedded)
            vectors.update(embedded)
        return np.stack([vectors[key] for key in keys])

    def pin_first(self, latents: np.ndarray) -> None:
        """Spares these images from `keep`, unless the folder has pinned images already."""
        if not self._pins.exists():
            self._pins.write_text(" ".join(self._keys(latents)))

    def keep(self, latents: np.ndarray) -> None:
        """Deletes all images but these and the pinned ones."""
        pinned = self._pins.read_text().split() if self._pins.exists() else []
        self._cache.keep_images({*self._keys(latents), *pinned})

    def _keys(self, latents: np.ndarray) -> list[str]:
        return [hashlib.sha256(self._salt + latent.tobytes()).hexdigest()[:32] for latent in latents]
