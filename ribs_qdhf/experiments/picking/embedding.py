"""Features, and scores for a prompt, from models on the hub."""

import hashlib
import os
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from ribs_qdhf.experiments.picking.material import Material
from ribs_qdhf.experiments.picture_files import open_picture
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.storage.files import open_arrays, to_json, write_arrays

FEATURES = "features.npz"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_MODEL = "facebook/dinov2-small"
IMAGE_SCORER = "timm/vit_base_patch32_clip_224.openai"
_PIXELS = 224
_IMAGES_AT_ONCE, _TEXTS_AT_ONCE = 32, 512

Embed = Callable[[list[Any]], dict[str, np.ndarray]]
"""Gives items their ``features``, or their ``score``, or both."""


@dataclass(frozen=True)
class Models:
    """The user's choice of models and prompt. None takes the default."""

    embedding: str | None = None
    scorer: str | None = None
    prompt: str | None = None


def embedded(
    material: Material, models: Models, folders: Sequence[Path], console: Console | None
) -> Material:
    """Gives the material the features that it lacks, and a score if there is a prompt.

    Args:
        folders: They are searched for the same work, already done. The first gets a copy.
    """
    model, prompt = models.embedding, models.prompt
    if material.features is not None and model is not None:
        raise ValueError("--embedding would change nothing: the source gives the features.")
    if models.scorer is not None and (prompt is None or material.pictures is None):
        raise ValueError("--scorer would change nothing: it is for images and a --prompt.")
    if material.features is not None and prompt is None:
        return material
    if material.pictures is None and material.texts is None:
        raise ValueError("--prompt needs images or text. For numbers, name a column with --score.")
    of_text = material.pictures is None
    model, scorer = model or (TEXT_MODEL if of_text else IMAGE_MODEL), models.scorer or IMAGE_SCORER
    items: Any = material.texts if of_text else material.pictures
    keys = [_text_key(str(text)) for text in items] if of_text else _picture_keys(items)
    # Rounding depends on what shares a batch, so each different item is embedded once, in a fixed order.
    chosen: dict[str, Any] = {}
    for key, item in sorted(
        zip(keys, items, strict=True), key=lambda each: (each[0], of_text and str(each[1]))
    ):
        chosen.setdefault(key, item)
    wanted = material.features is None
    work = hashlib.sha256(to_json([model, scorer, prompt, wanted, list(chosen)]).encode()).hexdigest()
    if (found := next(filter(None, (_stored(folder / FEATURES, work) for folder in folders)), None)) is None:
        embed = (
            _text_model(model, prompt)
            if of_text
            else _image_models(model if wanted else None, scorer, prompt)
        )
        found = _in_batches(
            embed, list(chosen.values()), _TEXTS_AT_ONCE if of_text else _IMAGES_AT_ONCE, console
        )
    write_arrays(folders[0] / FEATURES, {"work": work, **found})
    places = {key: place for place, key in enumerate(chosen)}
    rows = np.array([places[key] for key in keys])
    return replace(
        material,
        features=found["features"][rows] if wanted else material.features,
        score=material.score if prompt is None else found["score"][rows].astype(float),
    )


def _stored(file: Path, work: str) -> dict[str, np.ndarray] | None:
    if not file.is_file():
        return None
    with open_arrays(file) as arrays:
        return {name: arrays[name] for name in arrays if name != "work"} if arrays["work"] == work else None


def _text_key(text: str) -> str:
    """Texts that differ only in case and spacing are copies."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _picture_keys(pictures: Sequence[Any]) -> list[str]:
    """Files with the same pixels are copies. Every file is tried, before the slow work starts."""

    def key(source: Any) -> str | ValueError:
        try:
            picture = open_picture(source)
        except ValueError as error:
            return error
        return f"{picture.size} {hashlib.sha256(picture.tobytes()).hexdigest()}"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        keys = list(pool.map(key, pictures))
    if errors := [str(each) for each in keys if isinstance(each, ValueError)]:
        more = [f"So it is with {len(errors) - 5:,} more."] * (len(errors) > 5)
        raise ValueError("\n".join([*errors[:5], *more, "Convert them, or move them out of the folder."]))
    return list(map(str, keys))


def _in_batches(embed: Embed, items: list[Any], size: int, console: Console | None) -> dict[str, np.ndarray]:
    starts = track(range(0, len(items), size), "Embedding", console=console, disable=console is None)
    parts = [embed(items[start : start + size]) for start in starts]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _text_model(name: str, prompt: str | None) -> Embed:
    with needs_extra("text"):
        from sentence_transformers import SentenceTransformer
    try:
        model = SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise ValueError(f"Could not load the embedding model {name!r}: {str(error)[:300]}") from error
    target = None if prompt is None else model.encode_query(prompt, normalize_embeddings=True)

    def embed(texts: list[Any]) -> dict[str, np.ndarray]:
        features = model.encode_document(list(map(str, texts)), normalize_embeddings=True)
        return {"features": features} | ({} if target is None else {"score": features @ target})

    return embed


def _image_models(name: str | None, scorer: str, prompt: str | None) -> Embed:
    with needs_extra("lsi"):
        import torch

        from qd_envs.lsi.device import choose_device, choose_dtype
        from qd_envs.lsi.scorer import ClipScorer
        from qd_envs.lsi.similarity import SimilarityModel

    device = choose_device()
    models: dict[str, Callable[[Any], np.ndarray]] = {}
    if prompt is not None:
        clip = ClipScorer(scorer, device, choose_dtype(device))
        clip.check_prompt(prompt)
        target = clip.embed_prompt(prompt)
        models["score"] = lambda images: clip.embed(images) @ target
    if name is not None:
        models["features"] = SimilarityModel(name, device, choose_dtype(device)).embed

    def embed(sources: list[Any]) -> dict[str, np.ndarray]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pixels = np.array(
                list(pool.map(lambda each: open_picture(each).resize((_PIXELS, _PIXELS)), sources))
            )
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()
        return {role: model(images) for role, model in models.items()}

    return embed
