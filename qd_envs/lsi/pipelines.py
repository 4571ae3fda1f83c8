"""Loading a diffusers pipeline from the hub or a folder, with every weight."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import diffusers
import torch
import transformers

from qd_envs.lsi.loading import load_whole, loading

_HALF = "fp16"  # The variant of a model whose files hold half precision.
_loading = partial(
    loading, "generator", alternative="The generator 'cppn' needs no download (--generator cppn)."
)


def part_names(name: str) -> list[str]:
    """The entries of a pipeline's index."""
    with _loading(name):
        return list(diffusers.DiffusionPipeline.load_config(name))


def load_pipeline(name: str, dtype: torch.dtype, trust_remote_code: bool) -> diffusers.DiffusionPipeline:
    """Returns the pipeline in ``dtype``, on the CPU."""
    with _loading(name):
        folder = Path(name) if Path(name).is_dir() else _download(name, dtype, trust_remote_code)
        pipeline = diffusers.DiffusionPipeline.from_pretrained(
            folder,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            **_networks(folder, dtype, trust_remote_code),
        )
        for part, component in pipeline.components.items():
            # Without its files, a tokenizer loads all the same, and reads every word as unknown.
            is_tokenizer = isinstance(component, transformers.PreTrainedTokenizerBase)
            if is_tokenizer and len(component) <= len(component.all_special_ids) + 1:
                raise ValueError(f"{folder / part} has no vocabulary.")
    return pipeline


def _download(name: str, dtype: torch.dtype, trust_remote_code: bool) -> Path:
    """Fetches the files that suit ``dtype``, or else those that there are."""

    def fetch(variant: str | None) -> Path:
        loader = diffusers.DiffusionPipeline
        return Path(loader.download(name, variant=variant, trust_remote_code=trust_remote_code))

    if dtype == torch.float16:
        with suppress(ValueError, OSError):  # There is no such variant. Any other cause comes up again below.
            return fetch(_HALF)
    folder = fetch(None)
    return folder if _weight_files(folder) else fetch(_HALF)


def _networks(folder: Path, dtype: torch.dtype, trust_remote_code: bool) -> dict[str, torch.nn.Module]:
    """Each network is loaded apart, since the pipeline's loader does not report missing weights."""
    networks = {}
    for part, entry in diffusers.DiffusionPipeline.load_config(folder).items():
        if isinstance(entry, list) and len(entry) == 2 and entry[0] is not None:
            libraries = {"diffusers": diffusers, "transformers": transformers}
            library = libraries.get(entry[0]) or getattr(diffusers.pipelines, entry[0], None)
            if library is None and not trust_remote_code:
                raise ValueError(f"Its {part} would import {entry[0]!r}, and trust_remote_code is off.")
            part_class = getattr(library, entry[1], object)
            if issubclass(part_class, diffusers.ModelMixin | transformers.PreTrainedModel):
                # An early model keeps its one network at the top.
                is_flat = (folder / "config.json").is_file() and not (folder / part).is_dir()
                place = folder if is_flat else folder / part
                networks[part] = load_whole(part_class, place, dtype=dtype, variant=_variant(place, dtype))
    return networks


def _variant(folder: Path, dtype: torch.dtype) -> str | None:
    files = _weight_files(folder)
    halves = [file for file in files if f".{_HALF}" in file.name]
    has_plain = any(len(file.suffixes) == 1 for file in files)
    return _HALF if halves and (dtype == torch.float16 or not has_plain) else None


def _weight_files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.suffix in (".safetensors", ".bin")]
