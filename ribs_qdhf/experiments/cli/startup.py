"""Keeps the command quick to start."""

import gc
import sys
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# pyribs imports these for its grids, CVT and Bayesian emitter. They take most of its time to load.
_PUT_OFF = [
    "numpy_groupies",
    "scipy.stats",
    "scipy.stats.qmc",
    *(f"sklearn.{name}" for name in ("cluster", "exceptions", "gaussian_process", "neighbors")),
    "sklearn.gaussian_process.kernels",
]
_OBJECTS_PER_COLLECTION = 20_000  # At Python's default, later imports set off several full collections.


class _PutOff(ModuleType):
    """Stands in for a module, with functions that import it when they are first called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        real = cache(lambda: resolve_name(f"{self.__name__}:{name}"))
        return lambda *arguments, **options: real()(*arguments, **options)


def load_pyribs_lightly(*names: str) -> None:
    """Imports pyribs with only what built-in methods need, unless one of ``names`` is a user's own code.

    pyribs imports torch wherever it is installed, which costs seconds, and half a gigabyte. Keeping the
    garbage collector off the imported objects saves a second more.
    """
    if "ribs" in sys.modules:
        return
    light = not any(":" in given for given in names)

    class NoTorch:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == "torch" and light:
                raise ModuleNotFoundError(name=name)

    stand_ins = {name: _PutOff(name) for name in _PUT_OFF if light and name not in sys.modules}
    sys.modules.update(stand_ins)
    sys.meta_path.insert(0, finder := NoTorch())
    gc.disable()
    try:
        import_module("ribs")
    finally:
        sys.meta_path.remove(finder)
        for name in stand_ins:
            del sys.modules[name]
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
