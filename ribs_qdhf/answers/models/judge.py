"""The judge that asks a language or vision model."""

import json
import logging
import os
from collections.abc import Iterator
from threading import Semaphore, Thread
from time import monotonic
from typing import Any, Self

import numpy as np

from ribs_qdhf.answers.models.prompt import Exhibit, choice_in, messages
from ribs_qdhf.answers.models.replies import FILE_NAME, ReplyStore, request_key
from ribs_qdhf.answers.models.server import ModelServer
from ribs_qdhf.feedback.judges import CANT_TELL, JudgeError
from ribs_qdhf.media import Show, is_numeric
from ribs_qdhf.rows import Rows, plain, row_keys
from ribs_qdhf.validation import check_count

Request = tuple[bytes, list[dict[str, Any]]]
"""Its key, and its messages."""

_UNREADABLE_SHARE = 0.2  # A model may decline the odd item, and would do so again on each resume.
_GRACE_SECONDS = 5  # After Ctrl-C, for the replies that are on their way.


class ModelJudge:
    """A judge that asks a model, on any server with OpenAI's chat API. It prints what will be sent where.

    Each triplet is asked in both orders, and a disagreement is "can't tell".

    Args:
        model: The server's name for it.
        compare: What matters, in your words, such as ``"the mood"``. By default, overall likeness.
        show: Returns a solution as text or a picture. By default the solutions are text or JSON data.
        context: A sentence or two on what the items are.
        store: The SQLite file of replies. What it holds is not asked again. ``":memory:"`` keeps nothing.
        workers: How many requests run side by side.
        client: Arguments of ``openai.OpenAI``, such as ``base_url``, ``api_key``, ``timeout`` and
            ``max_retries``. There is no default address but that in ``OPENAI_BASE_URL``.

    Attributes:
        requests: How many were answered by the server, and not from the store.
    """

    min_batch = 10

    def __init__(
        self,
        model: str,
        compare: str = "",
        *,
        show: Show | None = None,
        context: str = "",
        store: str | os.PathLike[str] = FILE_NAME,
        workers: int = 8,
        **client: Any,
    ) -> None:
        if not (isinstance(model, str) and model.strip() and isinstance(compare, str)):
            raise ValueError(f"model must be a name and compare text, but got {model!r} and {compare!r}.")
        self._model, self._compare, self._context = model, compare.strip(), context.strip()
        self._show = show or _as_text
        self._workers = check_count("workers", workers, maximum=256)
        self._server = ModelServer(model, client)
        self._replies = ReplyStore(store)
        self.requests = 0
        print(
            f"The model {self._server.name} will be sent the text or pictures of the items, three at a time "
            f"and twice for each judgment, to compare {repr(compare) if compare else 'them'}.",
            flush=True,
        )

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        keys: list[bytes] = []

        def unanswered() -> Iterator[Request]:
            sent = set()
            for key, chat in self._requests(reference["solution"], first["solution"], second["solution"]):
                keys.append(key)
                if key not in sent and self._replies.choice(key) is None:
                    sent.add(key)
                    yield key, chat

        count = len(reference["solution"])
        self._send(unanswered(), tolerated=min(2 * count - 1, max(2, int(_UNREADABLE_SHARE * 2 * count))))
        forward, backward = np.array([self._replies.choice(key) for key in keys], float).reshape(-1, 2).T
        # The same letter in both orders is a liking for that place, and says nothing of the items.
        answers = np.where(forward + backward == 1, forward, CANT_TELL).astype(np.int8)
        return np.ma.array(answers, mask=np.isnan(forward + backward))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections and the store."""
        self._server.close()
        self._replies.close()

    def _requests(self, *solutions: np.ndarray) -> Iterator[Request]:
        """Each triplet in both orders. ``show`` runs on the caller's thread, once for each solution."""
        exhibits: dict[bytes, Exhibit] = {}
        for row, names in enumerate(zip(*map(row_keys, solutions), strict=True)):
            for name, batch in zip(names, solutions, strict=True):
                if name not in exhibits:
                    exhibits[name] = Exhibit.of(self._show(batch[row]))
            reference, first, second = (exhibits[name] for name in names)
            for pair in [(first, second), (second, first)]:
                chat = messages(self._compare, self._context, reference, *pair)
                yield request_key(self._model, chat), chat

    def _send(self, requests: Iterator[Request], tolerated: int) -> None:
        """Stores each reply as it comes. A failure stops the sending, and those under way are awaited."""
        room = Semaphore(self._workers)
        threads: list[Thread] = []
        failures: list[Exception] = []
        unreadable: list[str] = []

        def ask(key: bytes, chat: list[dict[str, Any]]) -> None:
            try:
                if (choice := choice_in(reply := self._server.reply(chat))) is None:
                    unreadable.append(reply)
                else:
                    self._replies.add(key, choice)
            except Exception as error:
                failures.append(error)
            finally:
                room.release()

        try:
            for request in requests:
                room.acquire()
                if failures or len(unreadable) > tolerated:
                    break
                # An executor's threads would hold up the exit for as long as a server stalls.
                (thread := Thread(target=ask, args=request, daemon=True)).start()
                threads.append(thread)
            for thread in threads:
                thread.join()
        finally:
            deadline = monotonic() + _GRACE_SECONDS
            for thread in threads:
                thread.join(deadline - monotonic())
            self.requests += len(threads) - len(failures)
        if failures:
            raise failures[0]
        if unreadable:
            problem = (
                f"The model {self._server.name} said neither A nor B in {len(unreadable)} of {len(threads)} "
                f"replies, such as {self._server.quoted(unreadable[0])}."
            )
            if len(unreadable) > tolerated:
                raise JudgeError(f"{problem} The others are stored.")
            logging.getLogger(__name__).warning("%s Those triplets stay unanswered.", problem)


def _as_text(solution: Any) -> str:
    if is_numeric(solution):
        raise JudgeError(
            "These solutions are numbers. Give ModelJudge a show= that returns text or a picture."
        )
    return solution if isinstance(solution, str) else json.dumps(solution, ensure_ascii=False, default=plain)
