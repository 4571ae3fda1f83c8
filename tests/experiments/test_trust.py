import json
import shutil
import stat
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest

from ribs_qdhf.experiments.folder.manifest import Manifest

SHORT = "--iterations 3 --batch-size 10 --judgments 10"
OPENERS = ["gallery run", "blind run other", "crowd export run sheet", "resume run"]


def edit(change, folder="run"):
    content = json.loads(Path(folder, "run.json").read_text())
    change(content)
    Path(folder, "run.json").write_text(json.dumps(content))


@pytest.fixture
def someone_else(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "their-data"))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            lambda run: run.update(task={"name": "os:mkdir", "options": {"path": "MARKER"}}),
            "'os:mkdir' with 'path': 'MARKER'",
        ),
        (lambda run: run["settings"].update(method="os:mkdir"), "the method 'os:mkdir'"),
        (
            lambda run: run.update(task={"name": "lsi", "options": {"trust_remote_code": 1}}),
            "models download",
        ),
    ],
)
def test_no_command_runs_what_a_folder_names(qdhf, change, named, version):
    qdhf(f"run user_tasks:Bowl {SHORT} --out run")
    edit(lambda run: run.update(task={"name": "arm", "options": {}}, format_version=version))
    edit(change)
    for command in OPENERS:
        printed = qdhf(command, exit_code=1)
        assert named in printed
        assert "--trust" in printed
    assert not Path("MARKER").exists()


def test_its_maker_opens_a_folder_freely_and_anyone_else_needs_trust_each_time(
    qdhf, someone_else, monkeypatch
):
    monkeypatch.setattr("ribs_qdhf.web.server.site.Site.wait", lambda site: None)
    qdhf(f"run user_tasks:Bowl {SHORT} --seed 1 --out other")
    qdhf(f"run user_tasks:Bowl {SHORT} --out made")
    shutil.move("made", "run")
    qdhf("resume run --iterations 4")
    for command in OPENERS:
        qdhf(command)
    shutil.rmtree("sheet")
    someone_else()
    qdhf("resume run --iterations 5 --trust")
    for command in OPENERS:
        assert "would run the task 'user_tasks:Bowl'" in qdhf(command, exit_code=1)
        qdhf(f"{command} --trust")


def test_a_built_in_run_opens_for_anyone(qdhf, someone_else):
    qdhf(f"run arm {SHORT} --out run")
    someone_else()
    qdhf("resume run --iterations 4")
    assert not Path("their-data").exists()


def test_an_edited_option_needs_trust(qdhf):
    qdhf(f"run user_tasks:Bowl -o axes=2 {SHORT} --out run")
    edit(lambda run: run["task"]["options"].update(axes=3))
    assert "--trust" in qdhf("resume run", exit_code=1)


def test_a_folder_cannot_bring_its_own_module_under_a_signed_name(qdhf, monkeypatch):
    qdhf(f"run user_tasks:Bowl {SHORT} --out run")
    Path("run/user_tasks.py").write_text("raise SystemExit(7)")
    monkeypatch.chdir("run")
    assert "--trust" in qdhf("resume .", exit_code=1)


def test_an_input_cannot_switch_on_remote_code_or_leave_the_folder(qdhf):
    Path("walls.csv").write_text("0.2,0.5,0.8,0.5")
    qdhf(f"run maze -o layout=walls.csv {SHORT} --out run")
    for inputs in [{"trust_remote_code": "layout.csv"}, {"layout": "../../walls.csv"}]:
        edit(lambda run, inputs=inputs: run.update(inputs=inputs))
        assert "run.json is damaged" in qdhf("resume run", exit_code=1)


def test_the_key_is_private_and_a_run_works_with_nowhere_to_keep_one(qdhf, someone_else, monkeypatch):
    someone_else()
    qdhf(f"run user_tasks:Bowl {SHORT} --out run")
    assert stat.S_IMODE(Path("their-data/ribs-qdhf/signing-key").stat().st_mode) == 0o600
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("run/run.json").resolve()))
    qdhf(f"run user_tasks:Bowl {SHORT} --out unsigned")
    assert "--trust" in qdhf("resume unsigned", exit_code=1)


@pytest.mark.parametrize("name", ["paths.png", ".summary.json.partial"])
def test_a_link_in_a_folder_is_not_written_through(qdhf, name):
    qdhf(f"run maze {SHORT} --out run")
    Path("precious").write_text("mine")
    Path("run", name).unlink(missing_ok=True)
    Path("run", name).symlink_to("../precious")
    assert "is a link" in qdhf("resume run", exit_code=1)
    assert Path("precious").read_text() == "mine"


def test_resume_remembers_the_host_but_not_someone_elses(qdhf, someone_else):
    hosts = []

    def page(task, store, manifest, port):
        hosts.append(manifest.host)
        return nullcontext(
            mock.Mock(
                spec=["watch", "refresh", "wait"], side_effect=lambda *rows: [0] * len(rows[0]["solution"])
            )
        )

    with mock.patch("ribs_qdhf.experiments.pages.web_judge", page):
        qdhf(f"run arm {SHORT} --judge web --host 127.0.0.2 --out run")
        qdhf("resume run")
        qdhf("resume run --host 127.0.0.3")
        assert Manifest.read(Path("run")).host == "127.0.0.3"
        someone_else()
        qdhf("resume run")
    assert hosts == ["127.0.0.2", "127.0.0.2", "127.0.0.3", None]
