import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ribs_qdhf import read_triplets
from ribs_qdhf.experiments.picking.material import Columns
from ribs_qdhf.experiments.picking.sources import read_source
from ribs_qdhf.picking.table import Table

TEXTS = ['She said "no, thanks"; then left', "Zwei große Bäume im Wind", "one\ntwo three four", "42"]
SCORES = [1234.5, -0.25, 3, 0.5]
NAMES = ["cat.png", "pets/Dog.JPG", "007.png", "émeu.png"]


def written(rows, separator=",", **options):
    csv.writer(text := io.StringIO(), delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def table(header=("id", "text", "score"), scores=SCORES, above=(), **options):
    return written([*above, header, *zip(range(4), TEXTS, scores, strict=True)], **options)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        table(),
        "\ufeff" + table(separator="\t", lineterminator="\n"),
        table(separator=";", scores=["1.234,5", "-0,25", "3", "50%"]),
        table(scores=["1,234.50", "−0.25", " 3 ", "$.5"], quoting=csv.QUOTE_ALL),
        table(header=("", " Text ", "SCORE")),
        table(header=("No.", "Idea", "Quality"), above=[["My ideas, 2026"], []]),
        table(above=[["My ideas", "", ""], ["Exported", "today", ""], ["", "", ""]]),
        f"```csv\n{table()}```\n",
        table(above=[["About", "Details", "Values"]]) + "Total,,1237.75\n",
        "sep=;\n" + table(separator=";"),
        table().replace("\r\n", ",,\r\n\r\n,,,,\r\n"),
        table().replace("\n2,", "\nid,text,score\r\n2,"),
    ],
)
def test_a_table_of_text_as_people_save_it(content, saved):
    material = read_source(saved(content), Columns())
    assert (material.texts, material.score.tolist()) == (TEXTS, SCORES)


@given(
    st.lists(st.lists(st.text('ab ,;|"\t\n', min_size=1).map("x{}x".format), min_size=3, max_size=3)),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    file = tmp_path_factory.mktemp("table") / "table.csv"
    file.write_text(written([["p", "q", "r"], *rows], separator, lineterminator="\n"))
    assert Table.read(file).rows == rows


@pytest.mark.parametrize(
    "content",
    [
        "name,price,weight\na,10,0.5\nb,30,2.5\n",
        "Product ID,brand,Price,Weight\n1,Acme,1000,500\n2,Zed,3000,2500\n",
        "10,0.5\n30,2.5\n",
        ",0,1\n0,10,0.5\n1,30,2.5\n",
        "price;weight\n10;0,5\n30;2,5\n",
    ],
)
def test_columns_of_numbers_count_alike_in_any_units(content, saved):
    np.testing.assert_allclose(read_source(saved(content), Columns()).features, [[1, 0.5], [3, 2.5]])


def test_many_numbered_columns_keep_their_proportions(saved):
    vectors = np.random.default_rng(0).normal(size=(9, 20)) * np.arange(1, 21)
    features = read_source(
        saved(written([[f"e{n}" for n in range(20)], *vectors.tolist()])), Columns()
    ).features
    np.testing.assert_allclose(features / vectors, features[0, 0] / vectors[0, 0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3\n4,5\n", "ragged: the header on line 1 has 2 cells, but line 3 has 1"),
        ("x,y\n1,2\n3,4,5\n4,5\n", "line 3 has 3"),
        ("text\nHello there\nWell, well\nGood day\n", "line 3 has 2. Text that holds a ','"),
        (
            "idea\nOh, what a fine day\nWell, so it is now\nYes, it is that too\n",
            "line 2: 'what a fine day' may",
        ),
        ('text,score\n"open,1\nshut,2\n', "line 2: a quotation mark is never closed"),
        ("x,y\n1,2\n3,n/a\n4,5\n", "line 3: 'y' is 'n/a'"),
        ("x,y\n1,2\n3,\n4,5\n", "line 3: 'y' is ''"),
        ("x,y\n1,2\n3,nan\n4,5\n", "line 3: 'y' is 'nan'"),
        ('x,y\n1,"1,234"\n3,5\n', "line 2: 'y' is '1,234', whose comma may mark decimals or thousands"),
        ("text,score\nhello,1\n,2\n", "line 3: 'text' is empty"),
        ("colour,shape\nred,round\nblue,flat\n", "Choose one with --text"),
        ("the very first item\nthe second\n", "may be an item or a heading"),
        ("hello there,1\ngood day,2\nfarewell,3\n", "line 1 looks like data"),
        ("text\n", "no rows"),
        ("\n\n", "is empty"),
        ("text\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("text\ncafe\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_table_that_is_broken_or_ambiguous_is_refused(content, message, saved):
    with pytest.raises(ValueError, match=message):
        read_source(saved(content), Columns())


@pytest.mark.parametrize(
    "content",
    [
        "reference,closer,farther\n0,1,2\n3,2,1\n",
        "1,2,3\n4,3,2\n",
        "0.0e+00,1.0e+00,2.0e+00\n3.0e+00,2.0e+00,1.0e+00\n",
        "Study 2\n\nWorker;Anchor;Negative;Positive\nann;1.0;3.0;2.0\nbo;4;2;3\n",
        "reference,a,b,answer\n0,2,1,B\n3,2,1,left\n0,1,3,\n",
        "head,left,right,winner\n0,2,1,1\n3,2,1,2\n",
        "reference,closer,farther\ncat.png,pets/Dog.JPG,007.png\némeu.png,007.png,pets/Dog.JPG\n",
        "CAT,dog,7\nC:\\pics\\Émeu.png,007,dog.jpg\n",
    ],
)
def test_triplets_by_number_or_name(content, saved):
    read = read_triplets(saved(content), np.arange(4)[:, None], NAMES)
    assert read.features[read.ordered(), 0].tolist() == [[0, 1, 2], [3, 2, 1]]


@pytest.mark.parametrize(("first_item", "rows"), [(0, [1, 2, 3]), (1, [0, 1, 2])])
def test_where_counting_starts_is_asked_if_the_file_does_not_show(first_item, rows, saved):
    file, features = saved("reference,a,b,answer\n1,2,3,can't tell\n"), np.arange(9)[:, None]
    with pytest.raises(ValueError, match="from 0 or from 1"):
        read_triplets(file, features)
    read = read_triplets(file, features, first_item=first_item)
    assert (read.features[read.triplets[0], 0].tolist(), read.answers.tolist()) == (rows, [-1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1,2\n0,1,4\n", "line 2: '4' is no item number from 0 to 3"),
        ("0,1,1\n", "line 1: a triplet needs three different items"),
        ("reference,closer,farther\ncat,dog,cow\n", "line 2: no items are called 'cow'"),
        ("reference,a,b,answer\ncat,dog,émeu,1\n", "line 2: the answer '1' should be"),
        ("reference,a,b,answer\n0,1,2,1\n0,2,3,0\n", "line 3: the answer '0' should be"),
        ("reference,a,b\n0,1,2\n", "needs the columns"),
        ("reference,closer,farther\n", "holds no answers"),
    ],
)
def test_bad_triplets_are_named(content, message, saved):
    with pytest.raises(ValueError, match=message):
        read_triplets(saved(content), np.eye(4), NAMES)


@pytest.mark.parametrize("middle", ["2.5", '"2,5"', "250%"])
@pytest.mark.parametrize("places", [[1], [2, 0, 1]])
def test_several_columns_read_as_each_does_alone(middle, places, tmp_path):
    (file := tmp_path / "table.csv").write_text(f"a,b,c\n1,{middle},-3\n4,5,6e1\n")
    assert (
        Table.read(file).matrix(places).tolist() == np.array([[1, 2.5, -3], [4, 5, 60]])[:, places].tolist()
    )
