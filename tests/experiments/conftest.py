import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from ribs_qdhf.experiments.cli import app

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, children_without_torch):
    """An empty working directory, with user_tasks importable here and in child processes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(HERE)
    for folder in (HERE, HERE.with_name("fixtures")):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def qdhf():
    """Runs the command in this process, checks its exit code, and returns what it printed."""

    def invoke(line, exit_code=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke


@pytest.fixture
def spawn():
    """Starts the command in a process of its own."""
    started = []

    def start(line, **options):
        command = [sys.executable, "-m", "ribs_qdhf.experiments", *line.split()]
        started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def elites():
    def read(folder):
        with np.load(Path(folder, "elites.npz"), allow_pickle=False) as arrays:
            return dict(arrays)

    return read
