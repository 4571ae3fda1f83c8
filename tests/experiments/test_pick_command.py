import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from model_server import by_size, items_in
from PIL import Image

from ribs_qdhf import Judgments, pick
from ribs_qdhf.experiments.pages import FinishedRun
from ribs_qdhf.experiments.picture_files import open_picture
from ribs_qdhf.storage.apply_measure import apply_measure

IDEAS = [
    ("A cat sleeps in the sun, purring.", 9),
    ("a cat sleeps  in the sun, PURRING.", 9),
    ("A kitten naps in the warm sunlight.", 8.9),
    ("A cat is asleep in the sunshine.", 8.8),
    ("=Shares fell sharply on Monday morning.", 8),
    ("She baked bread with her grandmother.", 8.2),
    ("The rocket reached its orbit at dawn.", -1),
    ("Taxes are due by the end of April.", 2),
]


def picks(folder):
    with open(Path(folder, "picks.csv"), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def numbers(folder):
    return [int(row["item_number"]) for row in picks(folder)]


def save_table(name, header, rows):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture
def arrays():
    """A judge of the texts' length cares for the first feature, which is the quietest."""
    rng = np.random.default_rng(0)
    lengths = rng.permutation(150) + 1
    content = {
        "features": np.column_stack([lengths / 1000, rng.normal(size=(150, 5))]),
        "score": rng.normal(size=150),
        "text": np.array(["x" * length for length in lengths]),
        "names": np.array([f"item-{n}" for n in range(150)]),
    }
    np.savez("items.npz", **content)
    return content


def test_an_npz_file_gives_the_librarys_picks_as_a_table_and_a_folder(qdhf, arrays):
    qdhf("pick items.npz -k 7 --quality 0.3")
    expected = pick(arrays["features"], arrays["score"], 7, quality=0.3)
    assert numbers("runs/pick-items") == expected.tolist()
    assert [float(row["score"]) for row in picks("runs/pick-items")] == arrays["score"][expected].tolist()
    Path("items.npz").unlink()
    run = FinishedRun.read(Path("runs/pick-items"))
    assert list(map(run.task.show, run.elites["solution"])) == arrays["text"][expected].tolist()


def test_a_table_of_numbers_in_any_order_and_with_copies(qdhf):
    rng = np.random.default_rng(0)
    rows = [[f"n{n}", *rng.integers(-3, 3, 3), "-2"] for n in range(200)]
    save_table("one.csv", ["name", "x", "y", "Rating", "code"], rows)
    save_table("two.csv", ["name", "x", "y", "Rating", "code"], rows[::-1] + rows[:50])
    for name in ("one", "two"):
        qdhf(f"pick {name}.csv -k 12 --score rating --features x,y --out {name}")
    one, two = ([list(row.values())[1:] for row in picks(name)] for name in ("one", "two"))
    assert one == two
    assert len({tuple(row[2:4]) for row in one}) == 12
    assert one[0][-1] == "-2"
    assert "k is 37, but there are only 36 items, not counting 164 copies" in qdhf(
        "pick one.csv -k 37 --features x,y", 1
    )
    assert not any(Path("runs").iterdir())


def test_texts_are_embedded_by_a_real_model(qdhf):
    save_table("ideas.csv", ["idea", "score"], IDEAS)
    save_table("shuffled.csv", ["idea", "score"], IDEAS[::-1])
    for name in ("ideas", "shuffled"):
        qdhf(f"pick {name}.csv -k 3 --out {name}")
    chosen = [row["idea"] for row in picks("ideas")]
    assert chosen == [row["idea"] for row in picks("shuffled")]
    assert chosen[1:] == [IDEAS[5][0], f"'{IDEAS[4][0]}"]
    assert "only 7 items" in qdhf("pick ideas.csv -k 8", 1)
    Path("lines.txt").write_text("\n\n".join(text for text, _ in IDEAS))
    qdhf("pick lines.txt -k 1 --prompt spaceflight --out space")
    assert numbers("space") == [6]


def test_a_folder_of_images_is_embedded_and_scored_by_real_models(qdhf):
    Path("pictures/more").mkdir(parents=True)
    Image.new("RGB", (90, 60), "red").save("pictures/red.png")
    Image.new("P", (90, 60), "red").save("pictures/more/same red.GIF")
    Image.new("RGB", (50, 50), "blue").save("pictures/blue.jpg")
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 20).save("pictures/fractal.bmp")
    Path("pictures/._red.png").write_text("macOS leaves these")
    Path("pictures/notes.txt").write_text("no image")
    assert "4 images, and left out 1 other" in qdhf("pick pictures -k 3 --prompt blue --out pictures/blue")
    shutil.copytree("pictures/blue", "blue")
    assert picks("blue")[0]["file"] == "blue.jpg"
    assert sorted(row["file"] for row in picks("blue")) == ["blue.jpg", "fractal.bmp", "more/same red.GIF"]
    Path("scores.csv").write_text("File;Score\nRED.png;2,5\nsame red;1\nblue.jpg;0\nfractal.bmp;0\n")
    qdhf("pick pictures -k 1 --score scores.csv --out red")
    Path("pictures/broken.jpg").write_bytes(Path("pictures/blue.jpg").read_bytes()[:-40])
    assert "broken.jpg can't be read as an image" in qdhf("pick pictures -k 1", 1)
    assert "no score for 1 images, such as broken.jpg" in qdhf("pick pictures -k 1 --score scores.csv", 1)
    shutil.rmtree("pictures")
    run = FinishedRun.read(Path("red"))
    assert run.task.show(run.elites["solution"][0]).getpixel((0, 0)) == (255, 0, 0)
    Image.new("RGB", (9, 9)).save("private.png")
    with pytest.raises(ValueError, match="leads out"):
        run.task.show("../../private.png")


def test_pictures_open_upright_on_white_and_at_their_true_brightness():
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (4, 2)).save("turned.jpg", exif=exif)
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save("clear.png")
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save("deep.png")
    assert open_picture(Path("turned.jpg")).size == (2, 4)
    assert [open_picture(Path(name)).getpixel((0, 0))[0] for name in ("clear.png", "deep.png")] == [255, 64]


def smallest_gap(arrays, folder):
    return np.diff(np.sort(arrays["features"][numbers(folder), 0])).min()


def test_a_model_says_what_matters_and_a_failure_loses_nothing(qdhf, arrays, model_server):
    line = "pick items.npz -k 5 --judge model:small --compare length --judgments 60"
    qdhf("pick items.npz -k 5 --out plain")
    qdhf(f"{line} --out whole")
    assert smallest_gap(arrays, "whole") > max(0.015, smallest_gap(arrays, "plain"))
    assert set(items_in(model_server.requests[0])) <= set(arrays["text"])
    model_server.answered.clear()
    for limit in (3, 50):
        model_server.requests.clear()
        model_server.behave = lambda request, n, limit=limit: by_size(request) if n <= limit else (404, "")
        assert "Repeat the command with --out broken" in qdhf(f"{line} --out broken", 1)
    assert "repeat its `qdhf pick` command" in qdhf("resume broken", 1)
    assert "holds a run with compare 'length'" in qdhf(f"{line.replace('length', 'mood')} --out broken", 1)
    model_server.behave = lambda request, n: by_size(request)
    qdhf(f"{line} --out broken")
    assert (numbers("broken"), len(model_server.answered)) == (numbers("whole"), 120)
    assert "never overwritten" in qdhf(f"{line} --out broken", 1)
    qdhf("pick items.npz -k 5 --answers broken --out again")
    assert smallest_gap(arrays, "again") > 0.015


def test_an_older_studys_triplets_teach_a_pick(qdhf, arrays, judged):
    triplets = judged(arrays["features"][:, :1], 80)
    save_table("study.csv", ["reference", "closer", "farther"], arrays["names"][triplets])
    qdhf("pick items.npz -k 5 --answers study.csv --out out")
    given = Judgments.about(arrays["features"], triplets, np.zeros(80))
    assert numbers("out") == pick(arrays["features"], arrays["score"], 5, judgments=given).tolist()
    qdhf("pick items.npz -k 5 --out plain")
    assert smallest_gap(arrays, "out") > smallest_gap(arrays, "plain")


def test_a_tables_exported_measure_takes_its_columns_as_they_stand(qdhf, judged, elites):
    columns = np.random.default_rng(0).normal(size=(40, 3)) * [1, 1000, 0.01] + 5
    save_table("table.csv", ["x", "y", "z"], columns)
    save_table("study.csv", ["reference", "closer", "farther"], judged(columns[:, :1], 60))
    qdhf("pick table.csv -k 5 --answers study.csv --out out")
    measures = apply_measure(dict(np.load("out/measure.npz")), columns[numbers("out")], np)
    np.testing.assert_allclose(measures, elites("out")["measures"], atol=1e-9)


def test_an_older_studys_triplets_teach_a_run(qdhf, arm, judged, elites):
    rows = arm.rows(60)
    np.savez("items.npz", features=rows["features"])
    save_table("study.csv", ["anchor", "positive", "negative"], judged(rows["endpoint"], 90) + 1)
    assert "needs --items" in qdhf("run arm --answers study.csv", 1)
    qdhf("run arm --iterations 5 --answers study.csv --items items.npz --out run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["given_answers"], summary["judgments"]) == ({"source": "study.csv", "used": 90}, 0)
    measures = apply_measure(dict(np.load("run/measure.npz")), elites("run")["features"], np)
    np.testing.assert_allclose(measures, elites("run")["measures"], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("missing.csv -k 2", "no file or folder missing.csv"),
        ("items.npz -k 151", "k is 151, but there are only 150 items"),
        ("items.npz -k 2 --score votes", "no array 'votes'"),
        ("items.npz -k 2 --score features", "does not fit 150 items"),
        ("items.npz -k 2 --score score --prompt cats", "either --score or a --prompt"),
        ("items.npz -k 2 --embedding other", "--embedding would change nothing"),
        ("items.npz -k 2 --scorer other", "--scorer would change nothing"),
        ("items.npz -k 2 --judgments 5", "--judgments would change nothing"),
        ("items.npz -k 2 --first-item 1", "--first-item would change nothing"),
        ("items.npz -k 2 --port 8000", "--port would change nothing"),
        ("items.npz -k 2 --judge simulated", "must be web or model:NAME"),
        ("items.npz -k 2 --judge web --judgments 2000000", "at most 1,000,000"),
        ("items.npz -k 2 --out .", "not empty"),
        (". -k 2", "holds no images"),
    ],
)
def test_mistakes_are_named(qdhf, arrays, options, message):
    assert message in qdhf(f"pick {options}", 1)
