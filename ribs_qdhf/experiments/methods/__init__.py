"""The named methods. Each is a function that composes a :class:`Search` from :class:`Parts`."""

from ribs_qdhf.experiments.methods import baselines, hand_made, learned, stock
from ribs_qdhf.experiments.methods.parts import Method, Parts
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.experiments.tasks import load_name

__all__ = ["METHODS", "Parts", "Search", "compose", "find_method"]

METHODS: dict[str, Method] = {**learned.METHODS, **hand_made.METHODS, **stock.METHODS, **baselines.METHODS}


def find_method(name: str) -> Method:
    """Returns the method called ``name``, or the function that ``module:function`` names."""
    if ":" in name:
        return load_name("method", name)
    if name not in METHODS:
        raise ValueError(f"Unknown method {name!r}. The methods are {', '.join(METHODS)}.")
    return METHODS[name]


def compose(name: str, parts: Parts) -> Search:
    """The search that the method called ``name`` makes of ``parts``."""
    if not isinstance(search := find_method(name)(parts), Search):
        raise ValueError(
            f"The method {name} must return what parts.hand_made() or parts.learned() gives, "
            f"but returned {type(search).__name__}."
        )
    return search
