"""Keeps the command quick to start."""

import gc
import sys
from importlib import import_module
from typing import Any


def load_pyribs_lightly(*names: str) -> None:
    """Imports pyribs without torch, unless one of ``names`` is a user's own code.

    pyribs imports torch wherever it is installed, for archives that no built-in method uses. That costs
    seconds, and half a gigabyte. Keeping the garbage collector off the imported objects saves a second more.
    """

    class NoTorch:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == "torch" and not any(":" in given for given in names):
                raise ModuleNotFoundError(name=name)

    if "ribs" not in sys.modules:
        sys.meta_path.insert(0, finder := NoTorch())
        gc.disable()
        try:
            import_module("ribs")
        finally:
            sys.meta_path.remove(finder)
            gc.freeze()
            gc.enable()
