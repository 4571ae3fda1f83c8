import csv

import numpy as np
import pytest
from PIL import Image

from ribs_qdhf import export_triplets, import_answers
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.media import solution_id
from ribs_qdhf.tables import csv_text

VALUES = np.random.default_rng(0).permutation(2 ** np.arange(8)).astype(np.uint8)[:, None]
ELITES = {"solution": VALUES, "features": VALUES * 1.0}


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def filled(tmp_path):
    """Rows of an id, and the answer by the pictures' brightness."""
    rows = []
    for row in read(export_triplets(tmp_path, ELITES, lambda x: np.full((4, 4), x[0]), 30, seed=0)):
        reference, a, b = (np.mean(Image.open(tmp_path / row[role])) for role in ("reference", "a", "b"))
        rows.append([row["id"], "AB"[int(abs(reference - b) < abs(reference - a))]])
    return rows


def lines(rows, pattern="{},{}"):
    return "\n".join(pattern.format(*row) for row in rows) + "\n"


SAVED_AS = {
    "plain": lambda rows: "id,answer\n" + lines(rows),
    "excel": lambda rows: ("\ufeffsep=;\nID;Answer;;\n" + lines(rows, "{};{};;") + ";;;\n").replace(
        "\n", "\r\n"
    ),
    "titled": lambda rows: "Batch 1, by us\n\n Answer \t Id\n" + lines(rows, " {1} \t{0}\n").swapcase(),
    "old mac": lambda rows: ("id,answer\n" + lines(rows, '"{}", "{}"')).replace("\n", "\r"),
    "words": lambda rows: (
        "id|answer\n" + lines([(i, {"A": "Left", "B": "second."}[c]) for i, c in rows], "{}|{}")
    ),
    "platform": lambda rows: (
        "HITId,WorkerId,Input.id,Input.answer,Input.participant,Answer.answer\n"
        + lines(rows, "h,crowd,{},,,{}")
    ),
    "joined": lambda rows: "".join("\ufeffid,answer\n" + lines(part) for part in (rows[:9], rows[9:])),
    "fenced": lambda rows: "```csv\nid,answer\n" + lines(rows) + "```\n",
    "full width": lambda rows: "id,answer\n" + lines(rows).replace("A", "\uff21").replace("B", "\uff42"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_answers_come_back_however_the_file_is_saved(tmp_path, filled, way):
    (tmp_path / "in.csv").write_bytes(SAVED_AS[way](filled).encode())
    assert (
        str(import_answers(tmp_path, tmp_path / "in.csv"))
        == "33 added, 0 already stored, 0 unanswered, 0 unusable."
    )
    assert import_answers(tmp_path, tmp_path / "in.csv").known == 33
    with AnswerStore(tmp_path / "judgments.sqlite") as store:
        judgments, person = store.judgments(), store.panel().participants["crowd"]
    assert len(judgments) == 30
    assert judgments.agreement(judgments.features).all()
    assert judgments.at_random.all()
    assert (person.answers, person.repeats, person.agreed) == (33, 3, 3)


def test_unusable_rows_are_reported_by_line_and_the_rest_are_kept(tmp_path, filled):
    ids = [name for name, _ in filled]
    text = (
        f'id,answer,participant,note\n{ids[0]},A,Ada,"two\nlines"\n\n{ids[1]},1,Ada\nq123,A,Ada\n{ids[0]},B,Ada\n'
        f"{ids[0]},B,Bo\n{ids[2]},,Ada\n{ids[3]}\n{ids[4]},Can\u2019t tell,Ada\n"
    )
    (tmp_path / "in.csv").write_bytes(text.encode("cp1252"))
    report = import_answers(tmp_path, tmp_path / "in.csv")
    assert (report.added, report.unanswered, list(report.problems)) == (3, [9, 10], [5, 6, 7])
    for problem, cause in zip(report.problems.values(), ["'1'", "q123", "differently"], strict=True):
        assert cause in problem
    assert "No answer on line 9 to 10." in str(report)


def test_a_file_that_cannot_be_read_names_the_cause_and_adds_nothing(tmp_path, filled):
    unclosed = "id,answer,note\n" + lines(filled[:2]) + lines(filled[2:3], '{},{},"oops') + lines(filled[3:])
    for content, cause in [
        (b"", "header"),
        ("id,answer\n".encode("utf-16"), "UTF-8"),
        (unclosed.encode(), "line 4"),
        (b"id,answer\n", "no rows"),
        (("id,answer,name\n" + lines(filled, "{},{},José")).encode("cp1252"), "not UTF-8, as line 2"),
    ]:
        (tmp_path / "in.csv").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            import_answers(tmp_path, tmp_path / "in.csv")
    with AnswerStore(tmp_path / "judgments.sqlite") as store:
        assert len(store) == 0


def test_text_solutions_stay_text(tmp_path):
    sheet = export_triplets(tmp_path, ELITES, lambda x: f'=cmd("<script>{x[0]}")\nnext', 5)
    assert all(row["a"].startswith("'=cmd(") and row["a"].endswith("\nnext") for row in read(sheet))
    assert "<script>" not in (tmp_path / "triplets.html").read_text()
    assert import_answers(tmp_path, sheet).unanswered == [2, 6, 10, 14, 18]


def test_an_export_never_overwrites(tmp_path, filled):
    with pytest.raises(FileExistsError):
        export_triplets(tmp_path, ELITES, str, 5)


def test_a_failed_export_can_be_tried_again(tmp_path):
    pictures = iter([np.zeros((4, 4))] * 2)
    with pytest.raises(TypeError, match="show"):
        export_triplets(tmp_path, ELITES, lambda x: next(pictures, None), 5)
    assert len(read(export_triplets(tmp_path, ELITES, str, 5))) == 5


def test_of_two_columns_with_one_name_neither_is_ignored(tmp_path, filled):
    (first, _), (second, _) = filled[:2]
    (tmp_path / "in.csv").write_text(f"id,Input.id,answer,answer\n7,{first},A,left\n8,{second},A,B\n")
    report = import_answers(tmp_path, tmp_path / "in.csv")
    assert (report.added, list(report.problems)) == (1, [3])
    assert "different answers, 'A' and 'B'" in report.problems[3]


def test_no_formula_starts_where_a_spreadsheet_may_split_a_cell():
    assert csv_text([{"name": "a;=1\t @b", "n": -1}]) == "name,n\r\na;'=1\t' @b,-1\r\n"


def test_a_show_that_reuses_its_buffer_exports_each_picture(tmp_path):
    values, buffer = np.arange(80, dtype=np.uint8)[:, None], np.zeros((300, 300), np.uint8)

    def show(solution):
        buffer[:] = solution
        return buffer

    export_triplets(tmp_path, {"solution": values, "features": values}, show, 500, seed=0)
    for value in values:
        assert (np.asarray(Image.open(tmp_path / "pictures" / f"{solution_id(value)}.png")) == value).all()
