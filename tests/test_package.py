import os
import pydoc
import re
import shutil
import subprocess
import sys

import pytest

import qd_envs
import ribs_qdhf

EXTRAS = [
    "torch",
    "jax",
    "kheperax",
    "diffusers",
    "open_clip",
    "fastapi",
    "uvicorn",
    "dask",
    "distributed",
    "openai",
    "sentence_transformers",
]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("import qd_envs, ribs_qdhf; qd_envs.make_task('maze')", []),
        ("from ribs_qdhf import *", ["torch"]),  # pyribs imports it wherever it is installed.
        ("from ribs_qdhf.experiments.cli import app; app({command}, standalone_mode=False)", []),
    ],
)
def test_extras_are_not_loaded(code, loaded, tmp_path):
    code = code.format(command=["run", "arm", "--iterations", "3", "--out", str(tmp_path)])
    result = python(f"{code}; import sys; print([name for name in {EXTRAS} if name in sys.modules])")
    assert result.stdout.splitlines()[-1:] == [str(loaded)], result.stderr


@pytest.mark.parametrize(
    ("method", "loaded"),
    [("qdhf", []), ("map-elites", ["numpy_groupies"]), ("cvt-map-elites", ["scipy.stats", "sklearn"])],
)
def test_the_command_loads_slow_libraries_only_for_a_method_that_calls_them(method, loaded, tmp_path):
    command = ["run", "arm", "--method", method, "--iterations", "8", "--out", str(tmp_path)]
    command += ["--dims", "8x8"] if method == "cvt-map-elites" else []  # Fewer centroids to place.
    result = python(
        f"from ribs_qdhf.experiments.cli import app; app({command}, standalone_mode=False); import sys; "
        "print([name for name in ['numpy_groupies', 'scipy.stats', 'sklearn'] if name in sys.modules])"
    )
    assert result.stdout.splitlines()[-1:] == [str(loaded)], result.stderr


def test_a_missing_extra_names_the_install_command():
    uses = {
        "torch": "ribs_qdhf.TorchTripletMeasure",
        "web": "ribs_qdhf.WebJudge",
        "openai": "ribs_qdhf.ModelJudge",
        "text": "from ribs_qdhf.experiments.picking import embedding; embedding._text_model('any', None)",
        "lsi": "qd_envs.make_task('lsi')",
        "jax": "import qd_envs.maze.jax",
        "dask": "connect().__enter__()",
    }
    result = python(f"""
import sys, qd_envs, ribs_qdhf
from ribs_qdhf.experiments.cluster import connect

class Missing:
    def find_spec(self, name, *_):
        if name in {EXTRAS}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Missing())
for use in {list(uses.values())}:
    try:
        exec(use)
    except ImportError as error:
        print(error)
""")
    messages = result.stdout.splitlines()
    assert len(messages) == len(uses), result.stderr
    for extra, message in zip(uses, messages, strict=True):
        assert f'pip install ".[{extra}]"' in message


@pytest.mark.parametrize("name", [name for name in dir(ribs_qdhf) if name[0].isupper() or "_" in name[1:-1]])
def test_every_public_name_is_in_the_manual(name, pytestconfig):
    assert f"### {name}\n" in (pytestconfig.rootpath / "docs/reference/api.md").read_text(encoding="utf-8")


def test_help_does_not_spell_out_numpys_type_aliases():
    assert re.search("solutions: '?ArrayLike", pydoc.plaintext.document(qd_envs.make_task("arm").evaluate))


def test_a_gallery_loads_no_learner():
    result = python("import sys; from ribs_qdhf import Gallery; print('sklearn' in sys.modules)")
    assert result.stdout.split() == ["False"], result.stderr


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """A file stands where each folder would be made, which stops root too."""
    for package in (qd_envs, ribs_qdhf):
        copy = tmp_path / package.__name__
        shutil.copytree(package.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
        for source in list(copy.rglob("__init__.py")):
            source.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    with_kernels = [
        ".".join(path.relative_to(tmp_path).with_suffix("").parts)
        for path in tmp_path.rglob("*.py")
        if re.search(r"^@(numba\.)?(njit|kernel|compiled)", path.read_text(), re.MULTILINE)
    ]
    code = (
        f"import {', '.join(with_kernels)}; task = qd_envs.make_task('maze')\n"
        "print(qd_envs.__file__, task.noise_keys(task.initial_solutions(1, 0))[0])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | folders, text=True
    )
    task = qd_envs.make_task("maze")
    assert printed.split() == [
        str(tmp_path / "qd_envs/__init__.py"),
        str(task.noise_keys(task.initial_solutions(1, 0))[0]),
    ]
