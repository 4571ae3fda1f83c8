import io
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.media import encode, solution_id
from ribs_qdhf.web.server import renderer

PIXELS = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)


def decoded(media):
    return Image.open(io.BytesIO(media.content))


@pytest.mark.parametrize("shown", [PIXELS, PIXELS / 255, PIXELS.tolist(), Image.fromarray(PIXELS), [PIXELS]])
def test_a_picture_keeps_its_pixels(shown):
    np.testing.assert_array_equal(decoded(encode(shown)).convert("RGB"), PIXELS)


def test_grey_pictures_figures_and_text():
    np.testing.assert_array_equal(decoded(encode(np.eye(5, dtype=bool))), 255 * np.eye(5))
    assert decoded(encode(Figure((3, 2), dpi=50))).size == (150, 100)
    assert encode("<b>é</b>") == ("<b>é</b>".encode(), "text/plain")


def test_frames_become_an_animation_whose_thumbnail_is_the_last():
    frames = np.stack([np.full((240, 480, 3), grey, np.uint8) for grey in (0, 120, 240)])
    for shown in (frames, list(map(Image.fromarray, frames)), decoded(encode(frames))):
        assert decoded(encode(shown)).n_frames == 3
    thumbnail = decoded(encode(frames, "thumbnail"))
    assert thumbnail.size == (240, 120)
    assert np.mean(thumbnail) == pytest.approx(240, abs=2)


@pytest.mark.parametrize(
    "shown", [None, np.zeros(3), np.zeros((3, 8, 8)), PIXELS * 1.0, np.full((2, 2), np.nan)]
)
def test_what_would_show_as_nonsense_is_refused(shown):
    with pytest.raises((TypeError, ValueError), match="Expected"):
        encode(shown)


def test_solutions_may_be_text():
    rows = {"solution": np.array(["a cat", "a dog"], object), "size": np.array([[1.0, 2.5], [3, 4]])}
    item = Item.from_row(rows, 0)
    assert (item.solution, item.caption) == ("a cat", "size 1, 2.5")
    assert item.id == solution_id("a " + "cat") != solution_id("a dog")


@pytest.mark.parametrize(
    "solution", [np.float32([[1, 2]]), np.int64(3), "é", None, [[1], [2, 3]], {"a": [0.5]}]
)
def test_any_solution_comes_back_from_a_store(solution):
    item = Item(solution_id(solution), solution, {"ok": True})
    back = Item.unpacked(*item.packed())
    np.testing.assert_equal(back, item)
    assert (type(back.solution), solution_id(back.solution)) == (type(solution), item.id)


def test_drawings_are_remembered_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(renderer, "_REMEMBERED_BYTES", 25)
    calls = []
    drawer = renderer.Renderer(lambda solution: calls.append(solution) or solution * 10)
    for letter in "abaca" + "b":
        assert drawer.media(Item(letter, letter, {})).result().content == letter.encode() * 10
    assert "".join(calls) == "abcb"


def test_an_urgent_drawing_jumps_the_queue_and_closing_drops_the_rest():
    started, go, drawn = threading.Semaphore(0), threading.Semaphore(0), []

    def show(solution):
        drawn.append(solution)
        started.release()
        go.acquire(timeout=5)
        return solution

    drawer, items = renderer.Renderer(show), [Item(name, name, {}) for name in "abc"]
    results = [drawer.media(item) for item in items]
    started.acquire(timeout=5)
    drawer.media(items[2], urgent=True)
    go.release()
    started.acquire(timeout=5)
    drawer.close()
    go.release()
    assert results[2].result(5).content == b"c"
    assert (drawn, results[1].cancelled()) == (["a", "c"], True)
