"""How each class is stored: by the state that it declares, by its attributes, or by both."""

import dis
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from ribs_qdhf.archives.hand_made.multi_measure import MultiMeasureArchive
from ribs_qdhf.archives.hand_made.novelty import Novelty
from ribs_qdhf.archives.hand_made.novelty_grid import NoveltyGridArchive
from ribs_qdhf.archives.hand_made.populations import DistinctPopulation, FitnessPopulation, NoveltyPopulation
from ribs_qdhf.archives.hand_made.two_slot_grid import TwoSlotGridArchive
from ribs_qdhf.archives.learned.cvt import LearnedMeasureCVTArchive
from ribs_qdhf.archives.learned.grid import LearnedMeasureArchive
from ribs_qdhf.archives.learned.spread import SpreadArchive
from ribs_qdhf.measures.autoencoder import AutoencoderMeasure
from ribs_qdhf.measures.hinge import HingeTripletMeasure
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.pyribs_internals import STOCK_STATES
from ribs_qdhf.rows import State

_OURS: list[Any] = [
    *(SpreadArchive, LearnedMeasureArchive, LearnedMeasureCVTArchive),
    *(MultiMeasureArchive, NoveltyGridArchive, TwoSlotGridArchive),
    *(FitnessPopulation, DistinctPopulation, NoveltyPopulation, Novelty),
    *(TripletMeasure, HingeTripletMeasure, PCAMeasure, AutoencoderMeasure),
]
BLANKS: dict[str, Callable[[State], Any]] = {
    **{kind.state_tag: kind.blank_for for kind in _OURS},
    **{stock.tag: stock.blank_for for stock in STOCK_STATES.values() if stock.blank_for},
}
"""All that a file can have built, by tag. Anything else is loaded into an object that the caller built."""


def package_of(kind: type) -> str:
    """The top-level package or module that defines a class."""
    return kind.__module__.partition(".")[0]


@dataclass(frozen=True)
class Declaration:
    """How one class is stored.

    Attributes:
        tag: Its name in files.
        state_dict: Gives its declared state. None if it declares none.
        is_checked: Whether a stored state must have the names and shapes of a new object's.
        keeps_attribute: Which attributes are stored too, by name. None if the state is all.
    """

    tag: str
    state_dict: Callable[[Any], Any] | None = None
    load_state_dict: Callable[[Any, Any], Any] | None = None
    is_checked: bool = False
    keeps_attribute: Callable[[str], bool] | None = None

    @property
    def is_complete(self) -> bool:
        """Whether this project declares all that is stored, so that its tests show that it reads back."""
        return self.is_checked and self.keeps_attribute is None


def declaration_of(value: Any) -> Declaration:
    """How an object's class is stored."""
    kind: Any = type(value)
    return _declaration(kind)


@cache
def _declaration(kind: Any) -> Declaration:
    """A subclass that declares nothing itself is stored as its base is, with the attributes that it sets."""
    tag = STOCK_STATES[kind].tag if kind in STOCK_STATES else vars(kind).get("state_tag", kind.__qualname__)
    for at, base in enumerate(kind.__mro__):
        source: Any = STOCK_STATES.get(base, kind)
        if base in STOCK_STATES or ("state_dict" in vars(base) and hasattr(kind, "load_state_dict")):
            added = [each for each in kind.__mro__[:at] if not is_ours(each)]
            keeps = None
            if package_of(base) == "torch":
                keeps = _is_public
            elif added:
                inherited = _assigned(*(each for each in kind.__mro__ if each not in added)) - _assigned(
                    *added
                )
                keeps = lambda name, inherited=inherited: name not in inherited  # noqa: E731
            checked = base in STOCK_STATES or is_ours(base)
            return Declaration(tag, source.state_dict, source.load_state_dict, checked, keeps)
    return Declaration(tag, keeps_attribute=lambda name: True)


def is_torch_module(kind: type) -> bool:
    """Without importing torch."""
    return any(package_of(base) == "torch" and base.__name__ == "Module" for base in kind.__mro__)


def is_ours(kind: type) -> bool:
    """Whether this project defines the class."""
    return package_of(kind) in ("ribs_qdhf", "qd_envs")


def _is_public(name: str) -> bool:
    return not name.startswith("_")


def _assigned(*kinds: type) -> set[str]:
    """The attributes that the classes' methods assign. ``__static_attributes__`` would miss ``x += 1``."""
    methods = [member for kind in kinds for member in vars(kind).values() if hasattr(member, "__code__")]
    return {
        step.argval
        for method in methods
        for step in dis.get_instructions(method)
        if step.opname == "STORE_ATTR"
    }
