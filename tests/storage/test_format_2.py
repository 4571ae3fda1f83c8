"""Files that version 0.3.0 wrote."""

import json

import numpy as np
import pytest
from format_1_files import ZIP, check_whole, names_in, unpack

from ribs_qdhf import save_archive
from ribs_qdhf.experiments.session import Options, resume_folder

FORMAT_2 = ZIP.with_name("format-2.zip")
QUIET = Options(reports=False)


@pytest.mark.parametrize("name", names_in(FORMAT_2, "archives"))
def test_an_archive_opens_whole_and_again_once_saved_anew(name, tmp_path):
    path, expected = unpack(name, tmp_path, FORMAT_2)
    save_archive(path, *check_whole(path, name, expected))
    check_whole(path, name, expected)


@pytest.mark.parametrize("name", names_in(FORMAT_2, "runs"))
def test_a_run_opens_whole_finishes_and_extends(name, tmp_path):
    folder, expected = unpack(name, tmp_path, FORMAT_2)
    _, judgments = check_whole(folder, name, expected)
    scores, metrics = json.loads(str(expected["scores"]))
    trust = "cma_mae" in name  # A user's method.
    run = resume_folder(folder, trust=trust, options=QUIET)
    assert (run.evaluations, run.metrics[: len(metrics)]) == (64, metrics)
    if judgments:
        np.testing.assert_array_equal(
            run.search.scheduler.judgments.answers[: len(judgments)], judgments.answers
        )
        assert run.judgments_used == 20
    if "finished" in name:
        assert run.scores() == scores
        check_whole(folder, name, expected)
    assert resume_folder(folder, iterations=10, trust=trust, options=QUIET).evaluations == 80
