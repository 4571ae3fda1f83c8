"""Models of how alike two images look. The distance is 1 minus the dot product of their embeddings."""

import contextlib
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
import transformers
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize

from qd_envs.checks import one_of
from qd_envs.lsi.device import Batcher
from qd_envs.lsi.loading import load_whole, loading

Encoder = Callable[[torch.Tensor], torch.Tensor]

# Each kind of DreamSim, and whether it fetches code with torch.hub and runs it.
DREAMSIM_RUNS_CODE = {
    "open_clip_vitb32": False,
    "clip_vitb32": False,
    "synclr_vitb16": False,
    "dino_vitb16": True,
    "dinov2_vitb14": True,
    "ensemble": True,
}
_HUB_MODULES = ("utils", "vision_transformer", "dinov2")  # What that code imports from its own folder.


class SimilarityModel:
    """DreamSim, or an image encoder that transformers can load.

    Args:
        name: ``dreamsim``, ``dreamsim:KIND``, or the encoder's hub name or folder.
        trust_remote_code: Whether the model may run code that it downloads.
    """

    def __init__(
        self, name: str, device: torch.device, dtype: torch.dtype, trust_remote_code: bool = False
    ) -> None:
        self.name = name
        self.device = device
        self.identity = f"similarity {name} {dtype}"
        family, _, kind = name.lower().partition(":")
        if family == "dreamsim":
            self._encode = _load_dreamsim(kind or "open_clip_vitb32", device, dtype, trust_remote_code)
        else:
            self._encode = _load_encoder(name, device, dtype, trust_remote_code)
        self._batcher = Batcher(8 if device.type == "cpu" else 64)

    def embed(self, images: torch.Tensor) -> np.ndarray:
        """Returns a unit vector for each of ``(n, 3, height, width)`` uint8 images."""
        embeddings = self._batcher(lambda batch: self._encode(batch.to(self.device)), images)
        return torch.nn.functional.normalize(embeddings.float()).cpu().numpy()


def _load_encoder(name: str, device: torch.device, dtype: torch.dtype, trust_remote_code: bool) -> Encoder:
    with loading("similarity model", name):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=trust_remote_code)
        # A ViT saved as a classifier has no pooler. Its class token serves instead.
        model = load_whole(
            transformers.AutoModel, name, unused=("pooler",), dtype=dtype, trust_remote_code=trust_remote_code
        )
    model = getattr(model, "vision_model", model).to(device)

    def encode(images: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=processor(images, return_tensors="pt").pixel_values.to(device, dtype))
        pooled = output.get("pooler_output")
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    return encode


def _load_dreamsim(kind: str, device: torch.device, dtype: torch.dtype, trust_remote_code: bool) -> Encoder:
    one_of("The kind of DreamSim", kind, DREAMSIM_RUNS_CODE)
    hub_folder = torch.hub.get_dir()
    folder = Path(hub_folder, "dreamsim")
    alternative = (
        f"DreamSim's weights belong in {folder}. Another judge is -o similarity=facebook/dinov2-small."
    )
    with loading("similarity model", f"dreamsim:{kind}", alternative), contextlib.ExitStack() as undo:
        if DREAMSIM_RUNS_CODE[kind] and not trust_remote_code:
            raise ValueError("It takes its network from torch.hub, and trust_remote_code is off.")
        import dreamsim  # Slow to import, and most runs on a CPU do without it.

        folder.mkdir(parents=True, exist_ok=True)
        # DreamSim moves torch's hub folder and random state, prints, and only warns of missing weights.
        undo.callback(torch.hub.set_dir, hub_folder)
        undo.enter_context(_modules_set_aside())
        undo.enter_context(torch.random.fork_rng(devices=[]))
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        warnings.filterwarnings("error", message=".*missing adapter keys")
        model, _ = dreamsim.dreamsim(device=str(device), cache_dir=str(folder), dreamsim_type=kind)

    def encode(images: torch.Tensor) -> torch.Tensor:
        # Some of DreamSim's weights are not registered with the model, so casting it would miss them.
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return model.embed(resize(images, [224, 224], InterpolationMode.BICUBIC) / 255)

    return encode


@contextlib.contextmanager
def _modules_set_aside() -> Iterator[None]:
    """Keeps the user's modules and DINO's apart, where they have the same name."""

    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in _HUB_MODULES]
        return {name: sys.modules.pop(name) for name in names}

    users = take_out()
    try:
        yield
    finally:
        take_out()
        sys.modules.update(users)
