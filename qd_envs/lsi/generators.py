"""What a generator is, and which one the task's options name."""

import math
import uuid
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from qd_envs.checks import real_numbers, whole_number
from qd_envs.lsi.cppn import CppnGenerator
from qd_envs.lsi.device import Batcher
from qd_envs.lsi.function import FunctionGenerator

_CALL_OPTIONS = {
    "steps": ["num_inference_steps"],
    "guidance": ["guidance_scale"],
    "size": ["height", "width"],
}
_MAX_LATENT = 2**22


class Generator(Protocol):
    latent_shape: tuple[int, ...]
    latent_dim: int
    batcher: Batcher

    def identity(self, prompt: str) -> str: ...

    def check_prompt(self, prompt: str) -> None: ...

    def render(self, latents: torch.Tensor, prompt: str) -> torch.Tensor: ...

    def seconds_per_image(self, prompt: str) -> float: ...


def kind_of(source: Any) -> str:
    """Names the preset that suits a generator. Of a pipeline's files, it reads only the list of parts."""
    if source == "cppn" or isinstance(source, CppnGenerator):
        return "cppn"
    if isinstance(source, str):
        from qd_envs.lsi.pipelines import part_names

        parts = part_names(source)
    else:
        parts = getattr(source, "components", [])
    return "default" if any(part.startswith("tokenizer") for part in parts) else "unprompted"


def make_generator(options: Mapping[str, Any], device: torch.device, dtype: torch.dtype) -> Generator:
    """Builds the generator of a task's ``options``, and refuses those that it has no use for."""
    source = options["generator"]
    if isinstance(source, CppnGenerator):
        return source
    if source == "cppn":
        _takes_only(options, "The CPPN", "size")
        return CppnGenerator(options["size"] or 224)
    if callable(source) and not hasattr(source, "components"):  # Which every pipeline has.
        _takes_only(options, "A function", "latent_shape", "pixel_range")
        return FunctionGenerator(
            source, _latent_shape(options["latent_shape"]), device, _pixel_range(options["pixel_range"])
        )
    return _of_pipeline(options, device, dtype)


def _of_pipeline(options: Mapping[str, Any], device: torch.device, dtype: torch.dtype) -> Generator:
    # Importing diffusers takes seconds.
    from qd_envs.lsi.diffusion import DiffusionGenerator
    from qd_envs.lsi.pipelines import load_pipeline
    from qd_envs.lsi.unconditional import is_unconditional, unconditional_generator

    _takes_only(options, "A pipeline", *_CALL_OPTIONS)
    pipeline, identity = options["generator"], uuid.uuid4().hex  # An object may not be an earlier run's.
    if isinstance(pipeline, str):
        # Most samplers lose detail in bfloat16, which is all the half precision that a CPU has.
        dtype = torch.float32 if device.type == "cpu" and options["dtype"] is None else dtype
        identity = f"{pipeline} {dtype}"
        pipeline = load_pipeline(pipeline, dtype, options["trust_remote_code"]).to(device)
    if is_unconditional(pipeline):
        _takes_only(options, "An unconditional pipeline", "steps")
        return unconditional_generator(pipeline, options["steps"], identity)
    given = [name for name in _CALL_OPTIONS if options[name] is not None]
    return DiffusionGenerator(
        pipeline, {theirs: options[ours] for ours in given for theirs in _CALL_OPTIONS[ours]}, identity
    )


def _takes_only(options: Mapping[str, Any], kind: str, *taken: str) -> None:
    names = [*_CALL_OPTIONS, "latent_shape", "pixel_range"]
    if unused := [name for name in names if name not in taken and options[name] is not None]:
        raise ValueError(f"{kind} has no {' or '.join(unused)}. It takes {', '.join(taken)}.")


def _latent_shape(given: Any) -> tuple[int, ...]:
    if given is None:
        raise ValueError(
            "A function as the generator needs the shape of one latent, such as latent_shape=128."
        )
    sizes = given if np.iterable(given) else [given]
    shape = tuple(whole_number("A size in latent_shape", size, 1, _MAX_LATENT) for size in sizes)
    whole_number("The size of a latent", math.prod(shape), 1, _MAX_LATENT)
    return shape


def _pixel_range(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = real_numbers("pixel_range", given)
    if ends.shape != (2,) or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(
            f"pixel_range must be the values of black and white, such as (-1, 1), but got {given}."
        )
    return float(ends[0]), float(ends[1])
