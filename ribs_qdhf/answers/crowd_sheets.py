"""Crowd work: triplets go out as a page to answer in, and as pictures with a CSV."""

import os
import shutil
from hashlib import blake2b
from pathlib import Path

import numpy as np

from ribs_qdhf.answers.answer import QUESTION, Triplet, keys_of
from ribs_qdhf.answers.store import FILE_NAME, AnswerStore
from ribs_qdhf.answers.weights import REPEAT_EVERY
from ribs_qdhf.feedback.triplet_choice import TripletDeck
from ribs_qdhf.media import Show, encode_each, solution_id
from ribs_qdhf.rows import Rows, distinct, take
from ribs_qdhf.standalone import data_url, standalone_page
from ribs_qdhf.tables import spreadsheet
from ribs_qdhf.validation import check_count

SHEET, PAGE, PICTURES = "triplets.csv", "triplets.html", "pictures"
MAX_TRIPLETS = 100_000


def export_triplets(
    folder: str | os.PathLike[str],
    elites: Rows,
    show: Show,
    count: int,
    *,
    seed: int | None = None,
    question: str = QUESTION,
    title: str = "",
    legend: str = "",
) -> Path:
    """Writes random triplets of ``elites`` to a new folder, and returns the path of the CSV to fill in.

    Args:
        elites: ``solution`` and ``features``, as ``archive.data()`` gives them.
        show: Returns a solution as a picture, an animation or text.
        count: How many different triplets. A tenth come a second time, swapped, to measure consistency.
        question: What the page asks. Its ``title`` and ``legend`` are as for :class:`WebJudge`.
    """
    folder = Path(folder)
    check_count("count", count, maximum=MAX_TRIPLETS)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} exists and is not empty, and is never overwritten.")
    elites = take({name: elites[name] for name in ("solution", "features")}, distinct(elites["features"]))
    if len(elites["solution"]) < 3:
        raise ValueError("A triplet needs three solutions with different features.")
    rng = np.random.default_rng(seed)
    drawn = TripletDeck(len(elites["solution"]), rng).draw(count)
    # Each repeat follows its original by 5 to 20 rows, so that one person's share tends to hold both.
    originals = np.arange(0, len(drawn) - REPEAT_EVERY + 1, REPEAT_EVERY)
    places = np.concatenate([np.arange(len(drawn)), originals + rng.uniform(5, 20, len(originals))])
    order = np.argsort(places)
    rows = np.concatenate([drawn, drawn[originals][:, [0, 2, 1]]])[order].tolist()

    used = np.unique(drawn)
    exhibits = dict(zip(used.tolist(), _exhibits(folder, elites["solution"][used], show), strict=True))
    keys = keys_of(elites["features"])
    sheet: dict[str, tuple[Triplet, int]] = {}
    table, cards = [], []
    for items, repeat in zip(rows, (order >= len(drawn)).tolist(), strict=True):
        triplet = keys[items[0]], keys[items[1]], keys[items[2]]
        # The letter keeps a spreadsheet from taking the id for a number.
        name = "q" + blake2b(repr(triplet).encode(), digest_size=6).hexdigest()
        sheet[name] = triplet, int(repeat)
        reference, a, b = (exhibits[item][0] for item in items)
        table.append({"id": name, "reference": reference, "a": a, "b": b, "answer": "", "participant": ""})
        cards.append([name, *items])
    with AnswerStore(folder / FILE_NAME) as store:
        store.add_sheet(sheet, elites["features"][used])
    about = {"question": question, "title": title, "legend": legend, "cards": cards}
    pictures = {f"item/{item}": address for item, (_, address) in exhibits.items()}
    (folder / PAGE).write_bytes(standalone_page("sheet", {"api/sheet": about, **pictures}))
    (folder / SHEET).write_bytes(spreadsheet(table))
    return folder / SHEET


def _exhibits(folder: Path, solutions: np.ndarray, show: Show) -> list[tuple[str, str]]:
    """Saves the pictures. Returns each solution's cell in the CSV, and its address in the page."""
    exhibits = []
    try:
        for solution, (full, compact) in zip(
            solutions, encode_each(solutions, show, "full", "compact"), strict=True
        ):
            if full.type == "text/plain":
                cell = full.content.decode()
            else:
                cell = f"{PICTURES}/{solution_id(solution)}{full.suffix}"
                (folder / PICTURES).mkdir(parents=True, exist_ok=True)
                (folder / cell).write_bytes(full.content)
            exhibits.append((cell, data_url(*compact)))
    except BaseException:
        shutil.rmtree(folder / PICTURES, ignore_errors=True)  # Or the next try would refuse the folder.
        raise
    return exhibits
