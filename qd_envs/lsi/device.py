"""Where the models run, in what precision, and how many images they take at once."""

import os
import time
from collections.abc import Callable

import torch

from qd_envs.checks import one_of

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
WORKER_NUMBER = "QD_ENVS_WORKER"  # An environment variable.


def choose_device(name: str | None = None) -> torch.device:
    """Returns the device called ``name``, or else the accelerator if there is one, or else the CPU.

    Numbered workers take the accelerators in turn, unless ``name`` has an index.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    usable = ["cpu"]
    if accelerator is not None:
        usable += [accelerator.type]
        usable += [f"{accelerator.type}:{index}" for index in range(torch.accelerator.device_count())]
    name = (accelerator.type if accelerator else "cpu") if name is None else str(name).lower()
    device = torch.device(one_of("On this machine, device", name, usable))
    if device.type == "cpu" or device.index is not None or WORKER_NUMBER not in os.environ:
        return device
    return torch.device(device.type, int(os.environ[WORKER_NUMBER]) % torch.accelerator.device_count())


def choose_dtype(device: torch.device, name: str | None = None) -> torch.dtype:
    """Returns the precision called ``name``, or else half precision where ``device`` is built for it."""
    if name is not None:
        return DTYPES[one_of("dtype", name, DTYPES)]
    if device.type != "cpu":
        return torch.float16
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32


class Batcher:
    """Runs a model without gradients, ``size`` rows at a time, and halves ``size`` when memory runs out."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, model: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
        results = []
        while len(rows):
            batch = rows[: self.size]
            try:
                with torch.inference_mode():
                    results.append(model(batch))
                rows = rows[len(batch) :]
            except RuntimeError as error:
                # Apple's backend raises a plain RuntimeError, so the type does not tell.
                if "out of memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise MemoryError(
                        "The device ran out of memory on a single image. Close other programs that use it, "
                        "or choose smaller models or the device 'cpu'."
                    ) from error
                self.size = len(batch) // 2
        return torch.cat(results)


def seconds(work: Callable[[], object]) -> float:
    """Times ``work``, which must wait for the device by bringing its result to the CPU."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
