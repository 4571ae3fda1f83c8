import subprocess
import sys

import numpy as np


def test_short_texts_grow_from_a_real_language_model(pytestconfig, tmp_path):
    options = ["--iterations", "2", "--batch-size", "8", "--judgments", "10", "--out", tmp_path]
    command = [sys.executable, "-m", "ribs_qdhf.experiments", "run", "short_texts:ShortTexts", *options]
    subprocess.run(command, cwd=pytestconfig.rootpath / "examples", check=True)
    with np.load(tmp_path / "elites.npz", allow_pickle=False) as elites:
        texts, features = elites["solution"].tolist(), elites["features"]
    assert len(set(texts)) == len(texts) >= 6
    assert all(len(text.split()) > 3 and text[-1] in ".!?" for text in texts)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
