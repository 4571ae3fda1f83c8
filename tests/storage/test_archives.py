import json
from collections import Counter, deque
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from ribs.archives import ArchiveBase, CVTArchive, GridArchive, SlidingBoundariesArchive
from sklearn import (
    cluster,
    decomposition,
    manifold,
    neural_network,
    pipeline,
    preprocessing,
    random_projection,
)

import ribs_qdhf
from ribs_qdhf import (
    LearnedMeasureArchive,
    NoveltyGridArchive,
    SpreadArchive,
    StorageError,
    TorchTripletMeasure,
    load_archive,
    save_archive,
)
from ribs_qdhf.storage.declarations import BLANKS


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
        (3, "", "format version 3"),
        (1, "pathlib:Path", "not ours"),
        (1, "ribs_qdhf.storage.files:Path", "not ours"),
    ],
)
def test_refuses_newer_files_and_foreign_classes(tmp_path, version, name, message):
    header = {
        "format_version": version,
        "roots": {"archive": [0], "judgments": None},
        "nodes": [["object", name, [1]], ["dict"]],
    }
    np.savez(tmp_path / "a.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(StorageError, match=message):
        load_archive(tmp_path / "a.npz")


class Wrapped:
    """Unfitted, it holds no estimator."""

    def __init__(self, make=None):
        self.make = make

    def fit(self, features, triplets=None):
        self.estimator, self.make = self.make().fit(features, features[:, :2]), None
        self.notes = Notes(Counter(fits=1), [len(features)])
        return self

    def transform(self, features):
        return (getattr(self.estimator, "transform", None) or self.estimator.predict)(features)


@dataclass
class Notes:
    counts: Counter
    sizes: list


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: decomposition.FastICA(2),
        lambda: decomposition.KernelPCA(2, kernel="rbf"),
        lambda: decomposition.NMF(2, random_state=0),
        lambda: pipeline.make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(2)),
        lambda: cluster.KMeans(2),
        lambda: manifold.Isomap(n_neighbors=12),
        lambda: random_projection.SparseRandomProjection(2),
        lambda: neural_network.MLPRegressor(hidden_layer_sizes=(3,), max_iter=5),
    ],
)
def test_a_fitted_scikit_learn_model_comes_back(make, tmp_path):
    features = np.random.default_rng(0).uniform(size=(80, 4))
    archive = SpreadArchive(solution_dim=4, feature_dim=4, capacity=20)
    archive.remeasure(Wrapped(make).fit(features), features)
    save_archive(tmp_path / "a.npz", archive)
    example = Wrapped()
    loaded = load_archive(tmp_path / "a.npz", model=example).archive
    np.testing.assert_allclose(loaded.encode(features**2), archive.encode(features**2))
    assert vars(example) == {"make": None}


def test_an_estimator_that_would_unpickle_its_cache_is_refused(tmp_path):
    features = np.random.default_rng(0).uniform(size=(80, 4))
    archive = SpreadArchive(solution_dim=4, feature_dim=4, capacity=20)
    model = Wrapped(lambda: pipeline.make_pipeline(decomposition.PCA(2), memory=str(tmp_path)))
    archive.remeasure(model.fit(features), features)
    with pytest.raises(StorageError, match="unpickle"):
        save_archive(tmp_path / "a.npz", archive)


class Unchanged:
    def fit(self, features, triplets):
        pass

    def transform(self, features):
        return features


@pytest.mark.parametrize("make", [lambda mean: lambda x: x - mean, lambda mean: partial(np.add, -mean)])
def test_a_function_that_holds_what_a_fit_found_is_refused(make, tmp_path):
    archive, model = SpreadArchive(solution_dim=2, feature_dim=2), Unchanged()
    model.centred = make(np.ones(2))
    archive.remeasure(model, np.eye(2))
    with pytest.raises(StorageError, match="Cannot save the function"):
        save_archive(tmp_path / "a.npz", archive)


class OwnGrid(GridArchive):
    pass


@pytest.mark.parametrize("solution", [Notes({}, []), print, deque(), [np.ma.array([1])]])
def test_a_solution_that_could_not_be_read_back_is_refused_and_nothing_is_written(solution, tmp_path):
    archive = GridArchive(solution_dim=(), solution_dtype=object, dims=(3,), ranges=[(0, 3)])
    archive.add(np.fromiter([solution], object), [1], [[0.5]])
    with pytest.raises(StorageError, match=r"Cannot save the \w+ at archive/elites/solution"):
        save_archive(tmp_path / "a.npz", archive)
    assert not any(tmp_path.iterdir())


def test_an_archive_of_a_users_class_is_refused(tmp_path):
    with pytest.raises(StorageError, match="Cannot save the OwnGrid"):
        save_archive(tmp_path / "a.npz", OwnGrid(solution_dim=1, dims=(3,), ranges=[(0, 3)]))


@pytest.mark.parametrize(
    "make",
    [
        lambda **box: SlidingBoundariesArchive(dims=(4, 5), remap_frequency=15, buffer_capacity=25, **box),
        lambda **box: CVTArchive(centroids=9, samples=99, nearest_neighbors="sklearn_nn", **box),
    ],
)
def test_stock_archives_go_on_as_they_would_have(make, tmp_path):
    archive, (first, second) = (
        make(solution_dim=2, ranges=[(-1, 1)] * 2),
        np.random.default_rng(0).normal(size=(2, 40, 2)),
    )
    archive.add(first, first.sum(axis=1), first)
    save_archive(tmp_path / "a.npz", archive)
    outcomes = [
        (each.add(second, second.sum(axis=1), second), each.data(), each.sample_elites(5), vars(each.stats))
        for each in (archive, load_archive(tmp_path / "a.npz").archive)
    ]
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize(
    "make",
    [
        lambda side: LearnedMeasureArchive(solution_dim=2, feature_dim=512, dims=(side, side)),
        lambda side: SpreadArchive(solution_dim=2, feature_dim=512, capacity=side**2),
        lambda side: NoveltyGridArchive(solution_dim=2, dims=(side, side), ranges=[(-3, 3)] * 2),
    ],
)
def test_a_files_size_follows_its_contents(make, tmp_path):
    rows = np.random.default_rng(0).normal(size=(10, 512))
    archive = make(200)
    archive.add(rows[:, :2], rows[:, 0], rows[:, : getattr(archive, "feature_dim", 2)])
    save_archive(tmp_path / "a.npz", archive)
    assert (tmp_path / "a.npz").stat().st_size < 2 * rows.nbytes


def test_a_loaded_spread_archive_breaks_ties_as_the_saved_one_does(tmp_path):
    rng = np.random.default_rng(0)
    archive = SpreadArchive(solution_dim=2, feature_dim=2, capacity=60, seed=0, align=False)
    archive.remeasure(Unchanged(), np.array([[-1.0, -1], [1, 1]]))
    for _ in range(20):
        points, objective = rng.integers(-20, 20, (40, 2)), rng.integers(5, size=40)
        save_archive(tmp_path / "a.npz", archive)
        both = archive, load_archive(tmp_path / "a.npz", model=Unchanged()).archive
        np.testing.assert_equal(
            *((a.add(points, objective, points), a.data(), a.sample_elites(9)) for a in both)
        )


def test_every_public_archive_and_model_has_a_tag_that_a_file_can_build():
    public = [getattr(ribs_qdhf, name) for name in ribs_qdhf.__all__]
    kinds = [
        k
        for k in public
        if isinstance(k, type) and (issubclass(k, ArchiveBase) or k.__name__.endswith("Measure"))
    ]
    tags = {vars(kind)["state_tag"] for kind in kinds}
    assert len(tags) == len(kinds) == 12
    assert tags <= BLANKS.keys()
