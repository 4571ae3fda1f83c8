"""How often a model that judges agrees with the truth.

    OPENAI_BASE_URL=http://127.0.0.1:8080/v1 python -m benchmarks.model_judge MODEL [--pictures]

Each item has two traits. One candidate shares only the trait to compare with the reference, and the other
candidate only the other trait. So chance is 50%, and so is overall likeness.
"""

import argparse
import contextlib
import io

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.markdown import print_markdown
from ribs_qdhf import ModelJudge

SUBJECTS = [
    ["My dog", "Our puppy", "That terrier"],
    ["The pizza", "This soup", "Our dinner"],
    ["The concert", "Her new song", "This album"],
    ["My train ride", "The flight", "Our bus trip"],
]
MOODS = [
    ["fills me with joy.", "is wonderful, and I am so happy.", "makes me smile all day."],
    ["makes me furious.", "is a disgrace, and I am so angry.", "drives me into a rage."],
    ["makes me want to cry.", "leaves me lonely and sad.", "breaks my heart."],
    ["terrifies me.", "gives me nightmares, and I am so afraid.", "makes me shake with fear."],
]


def sentence(item):
    topic, mood, one, other = item
    return f"{SUBJECTS[topic][one]} {MOODS[mood][other]}"


def shape(item):
    colour, kind, one, other = item
    picture, centre = Image.new("RGB", (256, 256), "white"), (108 + 20 * int(one), 108 + 20 * int(other))
    fill = ["red", "blue", "green", "gold"][colour]
    ImageDraw.Draw(picture).regular_polygon((*centre, 90), [3, 4, 6, 60][kind], fill=fill)
    return picture


def triplets(trait, count, rng):
    """Three batches of items, and the true answers."""
    reference = np.hstack([rng.integers(4, size=(count, 2)), rng.integers(3, size=(count, 2))])
    alike, unlike = reference.copy(), reference.copy()
    for items, changed in [(alike, 1 - trait), (unlike, trait)]:
        items[:, changed] = (items[:, changed] + rng.integers(1, 4, count)) % 4
        items[:, 2:] = (items[:, 2:] + rng.integers(1, 3, (count, 2))) % 3
    truth = rng.integers(2, size=count)
    first, second = np.where(truth[:, None], [unlike, alike], [alike, unlike])
    return [{"solution": items} for items in (reference, first, second)], truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--pictures", action="store_true")
    parser.add_argument("--triplets", type=int, default=50)
    arguments = parser.parse_args()
    show, traits = (
        (shape, ["the colour", "the shape"]) if arguments.pictures else (sentence, ["the topic", "the mood"])
    )
    rows = []
    for trait, compare in enumerate(traits):
        items, truth = triplets(trait, arguments.triplets, np.random.default_rng(trait))
        with contextlib.redirect_stdout(io.StringIO()):
            judge = ModelJudge(arguments.model, compare, show=show, store=":memory:", timeout=600)
        answers = judge(*items).filled(-1)
        counts = [(answers == each).sum() for each in (truth, 1 - truth, -1)]
        rows.append([arguments.model, compare, *counts])
    print_markdown(["Model", "Compares", "Right", "Wrong", "Can't tell"], rows)


if __name__ == "__main__":
    main()
