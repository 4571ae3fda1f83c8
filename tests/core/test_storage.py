import json

import numpy as np
import pytest
import torch

from ribs_qdhf import StorageError, TorchTripletMeasure, load_archive, save_archive


class Halves:
    needs_judgments = False

    def fit(self, features, triplets):
        self.mean = features.mean(axis=0)

    def transform(self, features):
        return (features - self.mean).reshape(-1, 2, 10).sum(axis=2)


def test_an_archive_comes_back_whole(arm, kind, tmp_path):
    scheduler = arm.drive(arm.scheduler(arm.archive(kind)))
    save_archive(tmp_path / "a.npz", scheduler.archive, scheduler.judgments)
    archive, judgments = load_archive(tmp_path / "a.npz")
    np.testing.assert_equal(vars(judgments), vars(scheduler.judgments))
    carried_on = [
        arm.drive(arm.scheduler(each, judgments=judgments, seed=1)).archive.data()
        for each in (archive, scheduler.archive)
    ]
    np.testing.assert_equal(*carried_on)


@pytest.mark.parametrize("make", [Halves, lambda: TorchTripletMeasure(torch.nn.Linear(20, 2), steps=5)])
def test_a_users_model_needs_an_example(arm, make, tmp_path):
    archive = arm.drive(arm.scheduler(arm.archive(model=make())), 3).archive
    save_archive(tmp_path / "a.npz", archive)
    with pytest.raises(StorageError, match="model="):
        load_archive(tmp_path / "a.npz")
    features = arm.rows(9, seed=3)["features"]
    loaded = load_archive(tmp_path / "a.npz", model=make()).archive
    np.testing.assert_array_equal(loaded.encode(features), archive.encode(features))


def test_object_fields_are_stored_without_pickling(arm, tmp_path):
    archive = arm.archive("spread", extra_fields={"endpoint": ((2,), float), "note": ((), object)})
    archive.add(**arm.rows(3), note=["a", {"b": (1, np.inf)}, None])
    save_archive(tmp_path / "a.npz", archive)
    assert load_archive(tmp_path / "a.npz").archive.data("note").tolist() == ["a", {"b": (1, np.inf)}, None]


@pytest.mark.parametrize(
    ("version", "name", "message"),
    [
        (2, "", "format version 2"),
        (1, "pathlib:Path", "not ours"),
        (1, "ribs_qdhf.storage.files:Path", "not ours"),
    ],
)
def test_refuses_newer_files_and_foreign_classes(tmp_path, version, name, message):
    header = {"format_version": version, "roots": {"archive": [0]}, "nodes": [["object", name, None]]}
    np.savez(tmp_path / "a.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(StorageError, match=message):
        load_archive(tmp_path / "a.npz")
