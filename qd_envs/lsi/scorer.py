"""How well an image matches a prompt, by CLIP."""

from pathlib import Path

import numpy as np
import open_clip
import torch
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize

from qd_envs.lsi.device import Batcher
from qd_envs.lsi.loading import loading
from qd_envs.lsi.prompts import check_length


def clip_score(cosine: np.ndarray) -> np.ndarray:
    """Returns the QDHF paper's objective, ``10 * (10 - 100 / logit)``, where ``logit = 100 * cosine``.

    That formula has a pole at a logit of 0, past which the worst images would score best. Below a logit of
    10, where it is 0, the score follows its tangent instead. Real images have logits of about 15 to 40.
    """
    logit = 100 * np.asarray(cosine, dtype=np.float64)
    return np.where(logit >= 10, 100 - 1000 / np.maximum(logit, 10), 10 * (logit - 10))


class ClipScorer:
    """An open_clip model, which embeds images and prompts in one space.

    Args:
        name: A hub name, or a folder with ``open_clip_config.json`` and weights.
    """

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self.name = name
        self.device = device
        self.dtype = dtype
        self.identity = f"scorer {name} {dtype}"
        source = f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name.removeprefix('hf-hub:')}"
        self.source = source
        with loading("scorer", name):
            # Of open_clip's loaders, this is the one that raises when there are no weights.
            self._model, self._preprocess = open_clip.create_model_from_pretrained(source)
            self._tokenizer = open_clip.get_tokenizer(source)
            config = open_clip.get_model_preprocess_cfg(self._model)
        self._size = np.broadcast_to(config["size"], 2).tolist()
        self._interpolation = InterpolationMode(
            "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        )
        # A prompt is embedded once, so the text half stays on the CPU in full precision.
        self._model.eval().visual.to(device, dtype)
        self._batcher = Batcher(16 if device.type == "cpu" else 64)

    def check_prompt(self, prompt: str) -> None:
        tokens = self._tokenizer.encode(prompt, add_special_tokens=True)
        check_length(prompt, len(tokens), self._tokenizer.context_length, "scorer")

    def embed_prompt(self, prompt: str) -> np.ndarray:
        """Returns the unit vector of ``prompt``."""
        with torch.inference_mode():
            return self._model.encode_text(self._tokenizer([prompt]), normalize=True)[0].numpy()

    def embed(self, images: torch.Tensor) -> np.ndarray:
        """Returns a unit vector for each of ``(n, 3, height, width)`` uint8 images."""
        return torch.nn.functional.normalize(self._batcher(self._encode, images).float()).cpu().numpy()

    def _encode(self, images: torch.Tensor) -> torch.Tensor:
        images = images.to(self.device)
        if images.shape[2] == images.shape[3] and self._size[0] == self._size[1]:
            # As bytes, this is quicker than the transform's own resizing, and rounds as PIL does.
            images = resize(images, self._size, self._interpolation)
        return self._model.encode_image(self._preprocess(images / 255).to(self.dtype))
