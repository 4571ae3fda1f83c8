"""One write to disk for all the answers that arrive during the one before."""

import asyncio
from collections.abc import Callable

from ribs_qdhf.answers.answer import Answer


class GroupCommit:
    """Without it, a slow disk would limit how many people can answer at once."""

    def __init__(self, commit: Callable[[list[Answer]], None]) -> None:
        self._commit = commit
        self._waiting: list[Answer] = []
        self._next: asyncio.Task[None] | None = None

    async def add(self, answers: list[Answer]) -> None:
        """Returns once they are committed, or raises what the commit raised."""
        self._waiting += answers
        self._next = self._next or asyncio.create_task(self._commit_waiting())
        await asyncio.shield(self._next)

    async def _commit_waiting(self) -> None:
        await asyncio.sleep(0)  # The requests that the server has already read get here first.
        answers, self._waiting, self._next = self._waiting, [], None
        self._commit(answers)
