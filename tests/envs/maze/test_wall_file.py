import numpy as np
import pytest

from qd_envs import make_task
from qd_envs.maze import Layout

CLEAN = "x1,y1,x2,y2\n0.5,0,0.5,1.25\n-1,1.5,1,1.5\nstart,0.25,0.5,0\ntarget,1.5,0.25,0.1\nbounds,-1,0,2,2\n"
EXPECTED = Layout([(0.5, 0, 0.5, 1.25), (-1, 1.5, 1, 1.5)], (0.25, 0.5, 0), (1.5, 0.25, 0.1), (-1, 0, 2, 2))


def load(tmp_path, content):
    path = tmp_path / "walls.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return make_task("maze", layout=str(path))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
        CLEAN.partition("\n")[2],
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("\n", "  # a note, with 3 words\n"),
        CLEAN.replace("-", "−").replace("start,", "Start: "),
        "\n".join('"' + line.replace(",", '","').replace(".", ",") + '"' for line in CLEAN.splitlines()),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ",\t"),
        ",x1,y1,x2,y2,note\n0,0.5,0,0.5,1.25,a; b\n1,-1,1.5,1,1.5,\n" + CLEAN.split("\n", 3)[3],
        "# x1 x2 y1 y2\n0.5 0.5 0 1.25\n-1 1 1.5 1.5\n" + CLEAN.split("\n", 3)[3],
        f"Here is the maze:\n\n```csv\n{CLEAN}```\n\nSave it as a file.",
        f"~~~\n{CLEAN}~~~\n",
        "Walls of maze 2\nTarget practice\n\n" + CLEAN,
        "X1,X2,Y1,Y2\n0.5,0.5,0,1.25\n-1,1,1.5,1.5\n" + CLEAN.split("\n", 3)[3],
    ],
)
def test_spellings_of_one_file_give_one_maze(tmp_path, text):
    layout = load(tmp_path, text).layout
    np.testing.assert_array_equal(layout.walls, EXPECTED.walls)
    assert (layout.start, layout.target, layout.bounds) == (EXPECTED.start, EXPECTED.target, EXPECTED.bounds)


def test_a_file_of_the_standard_walls_behaves_as_the_standard_maze(tmp_path):
    standard = make_task("maze")
    np.savetxt(tmp_path / "walls.txt", standard.layout.walls)
    solutions = standard.initial_solutions(50, seed=0)
    result = make_task("maze", layout=tmp_path / "walls.txt").evaluate(solutions)
    np.testing.assert_array_equal(result.features, standard.evaluate(solutions).features)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no walls"),
        ("just some words", "no walls"),
        ("0.5,0,0.5,1\n0.7,0,0.7\n", "line 2.*3 values"),
        ("0.5,0,0.5,1,1\n", "line 1.*5 values"),
        ("0.5,0,oops,1\n0.7,0,0.7,1\n", "line 1.*'oops' is not a number"),
        ("0.7,0,0.7,1\n#DIV/0!,0,0.5,1\n", "line 2.*not a number"),
        ("x1,y1,x2,y2\n0,5,0,0,5,1\n", "line 2.*4 columns, but this line has 6"),
        ("(0.5, 0) (0.5, 1)\n0.7,0,0.7,1\n", "line 1"),
        ("0.5,1\n0.7,0,0.7,1\n", "line 1"),
        pytest.param("\n" * 50_001, "at most 50,000 lines", id="many lines"),
        ("0.5,0,,1\n", "line 1.*not a number"),
        ("0.5,0,0.5,1\nsome,more,words,here\n", "line 2"),
        ("0.5,0,nan,1\n", "line 1.*finite"),
        ("0.5,0.5,0.5,0.5\n", "line 1.*no length"),
        ("strat 0.5 0.5 0\n0.7,0,0.7,1\n", "line 1"),
        ("start 0.5 0.5\n", "line 1.*x, y, heading"),
        ("start 0.5 0.5 0\nstart 0.2 0.2 0\n", "line 2.*twice"),
        ("x_from,x_to,y_from,y_to\n0.5,0.5,0,1\n", "line 1.*header"),
        ("0;0;1,000;1\n", "thousands or decimals"),
        ("100,100,200,100\n", "outside the bounds"),
        ("start 2 2 0\n", "start.*outside the bounds"),
        ("bounds 0 1 0 1\n", "x1 < x2"),
        ("target 0.5 0.5 0\n", "radius must be positive"),
        ("0,0.15,1,0.15\n", "inside the wall"),
        pytest.param(CLEAN.encode("utf-16"), "UTF-8", id="utf-16"),
        pytest.param("0.5,0,0.5,1\n" * 10_001, "at most 10,000 walls", id="many walls"),
        pytest.param("#" * 2_000_001, "at most 2,000,000 bytes", id="large file"),
    ],
)
def test_faulty_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content)
