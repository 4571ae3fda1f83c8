"""Imports that need an optional extra. The plugin may not import the copy in qd_envs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a missing module in the block into an error that names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'Run `pip install ".[{extra}]"` in the checkout, or `pip install "ribs-qdhf[{extra}]"`.'
        raise ModuleNotFoundError(f"{error}. {advice}", name=error.name) from error
