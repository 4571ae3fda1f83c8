"""Imports that need an optional extra."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a missing module in the block into an error that names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This needs the '{extra}' extra of ribs-qdhf: "
            f'run `pip install ".[{extra}]"` in its checkout, or `pip install "ribs-qdhf[{extra}]"`.',
            name=error.name,
        ) from error
