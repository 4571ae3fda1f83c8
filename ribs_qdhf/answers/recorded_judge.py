"""A judge whose answers are kept, and never asked for twice."""

from typing import Any

import numpy as np

from ribs_qdhf.answers.answer import Answer, items_of, triplets_between
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.feedback.judges import OPTIONAL_MEMBERS, Judge, ask_judge
from ribs_qdhf.rows import Rows, take


class RecordedJudge:
    """Answers from a store what it holds, asks ``judge`` the rest, and commits those before it returns."""

    def __init__(self, judge: Judge, store: AnswerStore) -> None:
        self.judge = judge
        self.store = store

    def __getattr__(self, name: str) -> Any:
        if name in OPTIONAL_MEMBERS:
            return getattr(self.judge, name)
        raise AttributeError(name)

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        features = np.concatenate([items["features"] for items in (reference, first, second)])
        triplets = triplets_between(features)
        choices = self.store.choices(triplets)
        if len(rest := np.flatnonzero(choices.mask)):
            given = ask_judge(self.judge, *(take(items, rest) for items in (reference, first, second)))
            choices[rest] = given
            answered = zip(rest.tolist(), given.tolist(), strict=True)
            answers = [Answer(triplets[row], choice) for row, choice in answered if choice is not None]
            self.store.add(answers, items_of(triplets, features))
        return choices
