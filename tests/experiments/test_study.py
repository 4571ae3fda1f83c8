import csv
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ribs_qdhf.experiments.option_text import as_text, read_setting, split
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.study import Case, Report, compare, plots, run_study
from ribs_qdhf.experiments.study.latex import escaped, tables
from ribs_qdhf.experiments.study.statistics import holm, rank_test
from ribs_qdhf.experiments.tasks import TaskSpec

QD = "all_solutions_qd_score"
TASK = "user_tasks:Lifted"
SHORT = "--iterations 4 --batch-size 10 --out study"
SETTINGS = {"iterations": 4, "batch_size": 10}
EARLIER_STUDIES = Path(__file__).parents[1] / "fixtures" / "earlier-studies.zip"


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr(Report, "figures", lambda report: [])


def table(name="table.csv", folder="study"):
    with open(Path(folder, name), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def summaries(folder="study"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("summary.json")}


def test_a_study_keeps_its_runs_and_methods_and_gives_intervals(qdhf):
    qdhf(f"study arm --method qdhf --judgments 20 --seeds 2 {SHORT}")
    written = summaries()
    qdhf(f"study arm --method qdhf,map-elites --judgments 20 --seeds 3 {SHORT}")
    qdhf(f"study arm --method fitness,map-elites --seeds 1 {SHORT}")
    assert written.items() < summaries().items()
    rows = table()
    assert [(row["method"], row["seeds"]) for row in rows] == [
        ("qdhf", "3"),
        ("fitness", "1"),
        ("map-elites", "3"),
    ]

    paths = [Path(f"study/arm/qdhf/seed-{seed}/summary.json") for seed in range(3)]
    scores = [json.loads(path.read_text())["all_solutions"]["qd_score"] for path in paths]
    mean, half = float(rows[0][QD]), float(rows[0][f"{QD}_ci95"])
    assert (mean - half, mean + half) == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())
    assert [float(row[QD]) for row in table("runs.csv")[:3]] == scores
    assert b"Type3" not in (pdf := Path("study/arm.pdf").read_bytes())
    assert pdf.startswith(b"%PDF")
    assert "sigma 0.1, not 0.3" in qdhf(f"study arm --method dns,map-elites --sigma 0.3 {SHORT}", exit_code=1)
    assert not Path("study/arm/dns").exists()


@pytest.mark.usefixtures("undrawn")
def test_a_sweep_gives_the_single_runs_and_runs_a_method_once_if_it_ignores_the_setting(qdhf):
    sweeps = "--sweep sigma=.1,2 --sweep lift=0,50 --sweep task.seed=0,3 --sweep seed=5,2"
    qdhf(f"study {TASK} --method ME=map-elites,best-of-n {sweeps} {SHORT}")
    rows = table("runs.csv")
    assert len(rows) == len(summaries()) == (2 + 1) * 2 * 2 * 2
    for row in rows:
        task = TaskSpec(TASK, {"lift": int(row["lift"]), "seed": int(row["given_seed"])}).build()
        method, sigma = row["method"].replace("ME", "map-elites"), float(row["sigma"] or 9)
        run = Run(
            task, Settings.for_task(task, method=method, sigma=sigma, seed=int(row["seed"]), **SETTINGS)
        )
        assert float(row[QD]) == run.finish().scores()["all_solutions"]["qd_score"]

    written, sweep = summaries(), {"lift": np.array([0.0, 50]), "task.seed": (0, 3), "sigma": [2, 0.1]}
    report = compare(TASK, {"New": "map-elites"}, "study", seeds=[2], sweep=sweep, **SETTINGS)
    assert summaries() == written
    assert {row["method"] for row in report.table} == {"New", "best-of-n"}


@pytest.mark.usefixtures("undrawn")
def test_pooling_tests_each_seeds_mean_and_leaves_out_what_is_incomplete(qdhf):
    qdhf(f"study {TASK} --method map-elites,best-of-n,fitness --sweep lift=0,900 --seeds 6 {SHORT}")
    qdhf(f"study {TASK} --method ns --sweep lift=900 --seeds 2 {SHORT}")
    assert "2 of the 2 seeds of ns are left out" in " ".join(qdhf("study --out study --pool lift").split())
    runs = table("runs.csv")

    def means(method):
        return np.reshape([float(run[QD]) for run in runs if run["method"] == method], (2, 6)).mean(axis=0)

    assert [float(row[QD]) for row in table()] == pytest.approx(
        [means(name).mean() for name in ("map-elites", "best-of-n", "fitness")]
    )
    tests = [test for test in table("comparisons.csv") if test["score"] == QD]
    assert len(tests) == 3
    for test in tests:
        first, second = means(test["method"]), means(test["other"])
        assert float(test["p"]) == stats.mannwhitneyu(first, second).pvalue
        assert float(test["a12"]) == pytest.approx((first[:, None] > second).mean())
    assert min(float(test["p_holm"]) for test in tests) == pytest.approx(3 * 2 / 924)
    lines = Path("study/table.tex").read_text().splitlines()
    assert any("each seed averaged over 2 runs" in line for line in lines)
    assert [line.split(" & ")[0] for line in lines if re.search(r"& 6 & \$\\mathbf", line)] == ["best-of-n"]

    against = Report("study", pool="lift", against="fitness", scores="max_objective").comparisons
    assert [(test["method"], test["other"], test["score"]) for test in against] == [
        (method, "fitness", "max_objective") for method in ("map-elites", "best-of-n")
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_correction_and_the_effect_size_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    p = (rng.random(9) ** 4).round(3)
    for level in rng.random(30):
        rejected = np.cumprod([value <= level / (9 - step) for step, value in enumerate(sorted(p))])
        np.testing.assert_array_equal(holm(p)[p.argsort()] <= level, rejected)
    first, second = rng.integers(3, size=(7, 1)), rng.integers(3, size=5)
    assert rank_test(first[:, 0], second)["a12"] == pytest.approx((1 + np.sign(first - second).mean()) / 2)
    assert rank_test(np.zeros(5), np.zeros(5)) == {"a12": 0.5, "u": 12.5, "p": 1}


@pytest.mark.usefixtures("undrawn")
def test_a_method_with_larger_batches_stops_at_the_budget():
    import user_tasks

    methods = ["map-elites", user_tasks.two_emitters, user_tasks.two_learning_emitters]
    report = compare(user_tasks.Lifted, methods, "study", seeds=1, iterations=41, batch_size=7, judgments=40)
    assert [run["evaluations"] for run in report.runs] == [287] * 3
    fits = json.loads(Path("study", report.runs[2]["folder"], "summary.json").read_text())["fits"]
    assert (report.runs[2]["judgments"], fits[-1]["iteration"] < 19) == (40, True)


@pytest.mark.parametrize("budget", [1, 7, 8, 30])
@pytest.mark.parametrize("method", ["map-elites", "user_tasks:two_emitters"])
def test_a_budget_is_spent_exactly_on_the_start_of_the_longer_run(method, budget):
    task, seen = TaskSpec("user_tasks:Censored").build(), []

    def evaluated(**length):
        seen.clear()
        settings = Settings(method, batch_size=5, initial=7, **length)
        Run(task, settings, evaluate=lambda rows: seen.extend(rows.copy()) or task.evaluate(rows)).finish()
        return np.array(seen)

    np.testing.assert_array_equal(evaluated(evaluation_budget=budget), evaluated(iterations=9)[:budget])


def test_a_run_with_a_budget_can_be_extended(qdhf):
    def evaluations():
        return json.loads(Path("run/summary.json").read_text())["evaluations"]

    qdhf(f"run {TASK} --method user_tasks:two_emitters --batch-size 5 --evaluation-budget 23 --out run")
    qdhf("resume run")
    assert evaluations() == 23
    qdhf("resume run --iterations 4")
    assert evaluations() == 33


@pytest.mark.usefixtures("undrawn")
def test_other_budgets_and_other_options_are_never_compared(qdhf):
    study = f"study {TASK} --seeds 2 --out study"
    qdhf(f"{study} --method map-elites --sweep batch-size=7,20 --evaluation-budget 50")
    qdhf(f"{study} --method ns --evaluation-budget 50 -o lift=9")
    printed = qdhf(f"{study} --method fitness --iterations 3")
    assert "(300 evaluations)" in printed
    assert "had different budgets" in printed
    assert {(test["method"], test["other"], test["evaluations"]) for test in table("comparisons.csv")} == {
        ("map-elites, batch_size=7", "map-elites, batch_size=20", "50")
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("arm --method qdhf/a,qdhf/b", "no measure 'a'"),
        ("maze --method qdhf/endpoint,qdhf/direction", "qdhf/endpoint would change nothing"),
        ("maze --method ns,ns/endpoint", "same experiment"),
        ("arm --method A=ns,B=ns[sigma=0.1]", "same experiment"),
        ("arm --method A=ns,A=nslc", "both be called 'A'"),
        ("maze --method ns/endpoint --measures direction", "--measures would change nothing"),
        ("arm --method map-elites,fitness --noise 0.1", "--noise would change nothing"),
        ("arm --method map-elites --sweep noise=0,0.1", "--noise would change nothing"),
        ("arm --method qdhf,ns[noise=0.1]", "--noise would change nothing"),
        ("arm --seeds 100000000", "at most 10,000"),
        ("arm --seeds 10000 --sweep sigma=1,2,3,4,5,6,7,8,9,10,11 --method ns", "at most 100,000"),
        ("arm leg", "Unknown task 'leg'"),
        ("arm --sweep joints=3,0", "joints must be"),
        ("arm --sweep sigm=1,2", "sigm"),
        ("arm --sweep sigma=1,big", "sigma must be a number"),
        ("arm --sweep sigma=1,1.0", "a value twice"),
        ("arm --sweep sigma=1,", "empty value"),
        ("arm --sweep sigma", "NAME=V1,V2"),
        ("arm --sweep sigma=1 --sweep sigma=2", "given twice"),
        ("arm --sweep joints=3,4 -o joints=5", "both given and swept"),
        ("arm --sweep joints=3,4 --method ns[joints=5]", "both given and swept"),
        ("arm --sweep batch_size=5,10", "budgets must be equal"),
        ("arm --method ns,nslc[iterations=5]", "budgets must be equal"),
        ("arm --iterations 3 --evaluation-budget 5000", "either --iterations"),
        ("arm --sweep judge=simulated,web", "People can't judge"),
        ("arm --sweep joints=3,4 --pool joint", "This study has: joints"),
        ("arm --against ns", "one of qdhf"),
        ("arm --method ns[sigma=1", "not closed"),
        ("--sigma 1", "without a task"),
        ("", "no finished run"),
    ],
)
def test_a_study_is_refused_before_any_run(qdhf, arguments, message):
    assert message in qdhf(f"study {arguments} --out study", exit_code=1)
    assert not Path("study").exists()


@pytest.mark.parametrize("name", ["table.csv", "runs.csv", "arm.png"])
def test_a_users_own_file_is_never_replaced(qdhf, name):
    Path("study").mkdir()
    (own := Path("study", name)).write_text("mine")
    assert name in qdhf(f"study arm --method ns --seeds 1 {SHORT}", exit_code=1)
    assert (own.read_text(), summaries()) == ("mine", {})


@pytest.mark.usefixtures("undrawn")
def test_an_edited_table_is_kept_and_a_deleted_method_is_dropped(qdhf):
    qdhf(f"study arm --method ns,fitness --seeds 1 {SHORT}")
    Path("study/table.tex").write_text("edited")
    shutil.rmtree("study/arm/ns")
    assert "table.tex" in qdhf("study --out study", exit_code=1)
    Path("study/table.tex").rename("study/mine.tex")
    qdhf("study --out study")
    assert [row["method"] for row in table()] == ["fitness"]
    assert {path.name for path in Path("study").glob("*.tex")} == {"table.tex", "mine.tex"}


def test_metrics_that_are_cut_anywhere_are_named():
    case = Case("arm", "ns", TaskSpec("arm"), {"method": "ns", **SETTINGS})
    run_study([case], [0], "study")
    whole = (path := case.folder("study", 0) / "metrics.csv").read_bytes()
    for length in (0, 9, whole.index(b"\n") + 1, 250, whole.rindex(b"\n", 0, -1) + 1, len(whole) - 4):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"seed-0.metrics\.csv is damaged"):
            Report("study").write()


def test_labels_stay_text_and_ticks_do_not_overlap():
    label = "=$x^$ & \\input{a}\n_50%"
    methods = {label: "map-elites", "_b": {"method": "map-elites", "emitter": "iso-line"}}
    report = compare(TASK, methods, "study", seeds=2, sweep={"sigma": [1, 2]}, **SETTINGS)
    assert table()[0]["method"] == f"'{label}"
    latex = r"=\$x\textasciicircum{}\$ \& \textbackslash{}input\{a\} \_50\%"
    assert latex in Path("study/table.tex").read_text()
    assert escaped("[1] σ--<") == r"{[}1] \ensuremath{\sigma}-{}-\textless{}"
    (_, block), (_, sweep) = report.figures()
    assert [text.get_text() for text in sweep.legends[0].get_texts()] == [label.replace("\n", " "), "_b"]
    for most in (200_000, 999_936, 25_000_000):
        block.axes[1].set_xlim(0, most)
        plots.as_files("block", block)
        boxes = [text.get_window_extent() for text in block.axes[1].get_xticklabels()]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("sizes", [[1], [38], [39], [30, 30, 3], [200, 1]])
def test_a_long_table_is_split_into_pages_that_hold_every_row_under_its_title(sizes):
    parts = [(f"T{at}", [[f"T{at}", str(row)] for row in range(size)]) for at, size in enumerate(sizes)]
    found = []
    for page in tables("", ["a", "b"], parts, texts=1).split(r"\begin{tabular}")[1:]:
        assert page.count(r"\\") <= 40
        for part in page.split(r"\emph{")[1:]:
            found += re.findall(rf"({part[:2]}) & (\d+)", part)
    assert found == [tuple(row) for _, rows in parts for row in rows]


def test_a_sweeps_plot_holds_one_problem_and_a_pool_says_what_it_lacks(monkeypatch):
    monkeypatch.setattr(plots, "as_files", lambda name, figure: {})
    report = compare(TASK, "ns", "study", seeds=1, sweep={"sigma": [1, 2], "lift": [0, 900]}, **SETTINGS)
    drawn = {
        figure.get_suptitle().split(": means")[0]: list(figure.axes[0].lines[0].get_ydata())
        for name, figure in report.figures()
        if name.endswith("_by_sigma")
    }
    assert drawn == {
        f"{TASK} lift={lift}": [run[QD] for run in report.runs if run["lift"] == lift] for lift in (0, 900)
    }
    monkeypatch.setattr(Report, "figures", lambda report: [])
    longer = compare(TASK, "ns", "study", seeds=1, sweep={"lift": [5]}, pool="lift", iterations=2)
    assert f"{TASK} (200 evaluations) pools only {TASK} lift=5." in longer.notes


@pytest.mark.parametrize(("release", "others"), [("0.2.0", ""), ("0.3.0", "--method ns/endpoint")])
def test_a_study_of_an_earlier_release_opens_and_goes_on(qdhf, release, others):
    with zipfile.ZipFile(EARLIER_STUDIES) as fixtures:
        fixtures.extractall()
    before, written = table(folder=release), summaries(release)
    qdhf(f"study --out {release}")
    after = {row["method"]: row for row in table(folder=release)}
    for row in before:
        for name in (QD, f"{QD}_ci95", "seeds"):
            assert float(after[row["method"]][name]) == pytest.approx(float(row[name]))
    # As it was made, with a seed more.
    methods = f"--method qdhf,map-elites {others} --judgments 20"
    qdhf(f"study arm -o joints=3 {methods} --iterations 4 --batch-size 10 --seeds 3 --out {release}")
    assert written.items() < summaries(release).items()
    assert [row["seeds"] for row in table(folder=release)] == ["3"] * len(before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dims", (3, 4)),
        ("sigma", 1e-7),
        ("judgments", 1000),
        ("wait", False),
        ("emitter", None),
        ("compare", "12"),
    ],
)
def test_a_setting_reads_back_from_its_text(name, value):
    assert read_setting(name, as_text(value, name)) == value


def test_commas_in_brackets_and_quotes_do_not_split():
    assert split('[8], [8,8],"a, \\"b[",c (d, e)') == ["[8]", "[8,8]", '"a, \\"b["', "c (d, e)"]
