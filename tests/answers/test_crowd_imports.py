"""Imports as units, and the layouts of crowd platforms and spreadsheet programs."""

import csv
import json
import random
import shutil
import subprocess

import numpy as np
import pytest

from ribs_qdhf import AnswerStore, export_triplets
from ribs_qdhf.answers.crowd_imports import import_answers, take_back_answers

VALUES = np.arange(8.0)[:, None] ** 2
MTURK = [
    "HITId",
    "Title",
    "AssignmentId",
    "WorkerId",
    "AssignmentStatus",
    "RejectionTime",
    "Input.id",
    "Input.answer",
]


class Crowd:
    def __init__(self, folder):
        self.folder = folder
        sheet = export_triplets(
            folder, {"solution": VALUES, "features": VALUES}, "é, {}\n=1".format, 9, seed=0
        )
        with open(sheet, encoding="utf-8-sig", newline="") as file:
            self.ids = [row["id"] for row in csv.DictReader(file)]

    def write(self, name, rows, **dialect):
        with open(self.folder / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return self.folder / name

    def take(self, name, letters, person="", **options):
        rows = [[id, letter.strip(), person] for id, letter in zip(self.ids, letters, strict=False)]
        return import_answers(self.folder, self.write(name, [["id", "answer", "name"], *rows]), **options)

    def standing(self):
        """Each participant's answers, as a letter for each row of the sheet."""
        with AnswerStore(self.folder / "judgments.sqlite") as store:
            places = {store.sheet()[id][0]: place for place, id in enumerate(self.ids)}
            panel, said = store.panel(), {}
        for triplet, choice, participant, _ in panel.standing.answers().values():
            said.setdefault(panel.by_id[participant].name, [" "] * 9)[places[triplet]] = "AB?"[choice]
        return {name: "".join(letters).rstrip() for name, letters in said.items()}


@pytest.fixture
def crowd(tmp_path):
    return Crowd(tmp_path)


def test_following_the_advice_to_give_a_name_stores_nothing_twice(crowd):
    crowd.take("one.csv", "AAAA")
    assert "--name" in crowd.take("two.csv", "AABBB").problems[4]
    crowd.take("two.csv", "AABBB", participant="Bo")
    assert crowd.standing() == {"crowd": "AAAA", "Bo": "AABBB"}
    for name in ("Ad", "Ada"):
        crowd.take("one.csv", "AAAA", participant=name)
    for file in ("one.csv", "copy.csv"):
        assert crowd.take(file, "AAAA").known == 4
    assert crowd.standing() == {"Ada": "AAAA", "Bo": "AABBB"}


def test_a_correction_replaces_the_answer_and_can_be_taken_back(crowd):
    crowd.take("one.csv", "AAAA", "Zoë")
    report = crowd.take("one.csv", "AB ", "Zoë")
    assert (report.known, report.corrected, report.dropped, crowd.standing()) == (1, 1, 2, {"Zoë": "AB"})
    assert crowd.take("later.csv", "?", "ZOE\u0308").corrected == 1
    assert crowd.standing() == {"Zoë": "?B"}
    take_back_answers(crowd.folder, crowd.folder / "later.csv")
    take_back_answers(crowd.folder, report.number)
    assert crowd.standing() == {"Zoë": "AAAA"}
    crowd.take("one.csv", "BB", "Zoë")
    take_back_answers(crowd.folder, crowd.folder / "one.csv")
    assert crowd.standing() == {}


def test_someone_elses_file_under_the_same_name_replaces_nothing(crowd):
    crowd.take("answers.csv", "AAB", "Ada")
    crowd.take("answers.csv", "ABB", "Bo")
    crowd.take("answers.csv", "BBB", participant="Cy")
    assert crowd.standing() == {"Ada": "AAB", "Bo": "ABB", "Cy": "BBB"}


@pytest.mark.parametrize("seed", range(5))
def test_any_imports_corrections_and_take_backs_leave_each_files_last_version(crowd, seed):
    rng, meant = random.Random(seed), {}
    for _ in range(25):
        person = rng.choice(["ada", "bo", "cy"])
        if person in meant and rng.random() < 0.25:
            take_back_answers(crowd.folder, crowd.folder / f"{person}.csv")
            del meant[person]
            continue
        if person not in meant or rng.random() < 0.6:
            meant[person] = "".join(rng.choices("AB?", k=rng.randint(1, 9)))
        named = rng.choice([{"person": person}, {"participant": person}])
        assert not crowd.take(f"{person}.csv", meant[person], **named).problems
        assert crowd.standing() == meant
    assert crowd.standing() == meant


FORMS = {
    "a text box": (["Answer.answer"], lambda c: [c]),
    "a classifier": (["Answer.similar.label", "Answer.comments"], lambda c: [c, "left early"]),
    "radio buttons": (["Answer.A.on", "Answer.B.on"], lambda c: [str(c == side).lower() for side in "AB"]),
    "JSON of a classifier": (["Answer.taskAnswers"], lambda c: [json.dumps([{"similar": {"label": c}}])]),
    "JSON of a text box": (["Answer.taskAnswers"], lambda c: [json.dumps([{"choice": c, "time": 3}])]),
    "JSON of radio buttons": (
        ["Answer.taskAnswers"],
        lambda c: [json.dumps([{"choice": {side: c == side for side in "AB"}}])],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_mturk_batches_come_in_without_their_rejected_work(crowd, form):
    columns, cells = FORMS[form]

    def batch(name, status, reason):
        work = [("W1", "Approved", []), ("W2", status, []), ("W3", "Submitted", ["", reason])]
        rows = [
            ["3H", "Answer which is nearer", "3A", worker, state, "", id, "", *cells(letter), *review]
            for worker, state, review in work
            for id, letter in zip(crowd.ids, "ABBA", strict=False)
        ]
        header = [*MTURK, *columns, "Approve", "Reject"]
        return import_answers(crowd.folder, crowd.write(name, [header, *rows], quoting=csv.QUOTE_ALL))

    assert batch("batch.csv", "Submitted", "Too quick").rejected == 4
    assert crowd.standing() == {"W1": "ABBA", "W2": "ABBA"}
    assert batch("batch (1).csv", "Rejected", "").dropped == 4
    assert crowd.standing() == {"W1": "ABBA", "W3": "ABBA"}


def test_prolific_ids_name_the_rows_of_a_long_table_and_of_a_survey(crowd):
    long = [["Submission id", "Participant id", "Status", "id", "answer"]]
    long += [
        ["s", person, status, crowd.ids[0], "B"]
        for person, status in [("5e9", "APPROVED"), ("6f0", "RETURNED")]
    ]
    import_answers(crowd.folder, crowd.write("long.csv", long))
    survey = [
        ["StartDate", "Status", "Q1", "Q2", "Q3", "PROLIFIC_PID"],
        [
            "Start Date",
            "Response Type",
            *(f"Which is nearer?\n({id})" for id in crowd.ids[:3]),
            "PROLIFIC_PID",
        ],
        [json.dumps({"ImportId": name}) for name in "abcdef"],
        ["2026-01-02", "IP Address", "A", "", "Can't tell", "7a1"],
    ]
    assert not import_answers(crowd.folder, crowd.write("survey.csv", survey)).problems
    assert crowd.standing() == {"5e9": "B", "7a1": "A ?"}


def test_joined_files_may_differ_in_columns_and_separators(crowd):
    a, b, c, *_ = crowd.ids
    (file := crowd.folder / "all.csv").write_text(
        f'id,answer,name\n{a},A,Ada\nWorkerId,note,Answer,ID\nBo,,B,{b}\n"answer";"participant";"id"\nA;Cy;{c}\n'
    )
    assert import_answers(crowd.folder, file).added == 3
    assert crowd.standing() == {"Ada": "A", "Bo": " B", "Cy": "  A"}


def test_a_sheet_comes_back_through_libreoffice(crowd, tmp_path):
    def convert(file, kind, folder, *options):
        office = [
            shutil.which("soffice"),
            f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
            "--headless",
        ]
        subprocess.run(
            [*office, *options, "--convert-to", kind, "--outdir", tmp_path / folder, file], check=True
        )
        return next((tmp_path / folder).iterdir())

    filled = tmp_path / "filled.csv"
    filled.write_bytes((tmp_path / "triplets.csv").read_bytes().replace(b",,\r\n", ",b,Zoë\r\n".encode()))
    workbook = convert(filled, "xlsx", "workbook", "--infilter=CSV:44,34,76")
    with pytest.raises(ValueError, match="workbook"):
        import_answers(tmp_path, workbook)
    # The options are the separator and the quotation mark, as ASCII codes, and Windows-1252 or UTF-8.
    with pytest.raises(ValueError, match="not UTF-8"):
        import_answers(tmp_path, convert(workbook, "csv:Text - txt - csv (StarCalc):44,34,1", "western"))
    import_answers(tmp_path, convert(workbook, "csv:Text - txt - csv (StarCalc):59,34,76", "semicolons"))
    assert crowd.standing() == {"Zoë": "B" * 9}
