"""One participant's answer, named by the features that it is about."""

import unicodedata
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Triplet = tuple[int, int, int]
"""The keys of a reference and of two candidates."""

MAX_NAME_LENGTH = 60
QUESTION = "Which is more like the reference?"


def as_stored(features: ArrayLike) -> np.ndarray:
    """Features as little-endian doubles, with no negative zero, so that equal values have equal bytes."""
    return np.ascontiguousarray(np.add(features, 0.0, dtype=np.float64), "<f8")


def keys_of(rows: ArrayLike) -> list[int]:
    """A 64-bit hash of each row's values."""
    digests = b"".join([blake2b(row, digest_size=8).digest() for row in as_stored(rows)])
    return np.frombuffer(digests, "<i8").tolist()


def question_of(triplet: Triplet) -> Triplet:
    """The same for either order of the candidates."""
    reference, first, second = triplet
    return triplet if first <= second else (reference, second, first)


def triplets_between(features: np.ndarray) -> list[Triplet]:
    """The triplets of ``(3 * n, feature_dim)`` features: the references, the firsts, then the seconds."""
    return list(zip(*np.reshape(keys_of(features), (3, -1)).tolist(), strict=True))


def items_of(triplets: list[Triplet], features: np.ndarray) -> dict[int, np.ndarray]:
    """The features that :func:`triplets_between` was given, by their keys."""
    return dict(zip(chain(*zip(*triplets, strict=True)), as_stored(features), strict=True))


def clean_name(name: str) -> str:
    """A participant's name, checked, with its spaces tidied."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"A name needs 1 to {MAX_NAME_LENGTH} characters.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("A name cannot hold control characters.")
    return name


class Answer(NamedTuple):
    """What a participant said about a triplet, with the candidates in the order that they were shown.

    Attributes:
        choice: 0 for first, 1 for second, -1 for "can't tell". None takes back an earlier answer.
        participant: Their id: a browser's or a platform's, or the name in a crowd file.
        showing: How often this participant had been asked this question before.
    """

    triplet: Triplet
    choice: int | None
    participant: str = ""
    showing: int = 0
