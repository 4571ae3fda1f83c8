"""Stored files with random edits. Each ends in a load or a StorageError, with nothing done on its word."""

import json
import random
import signal
import sys
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from format_1_files import ARCHIVES, check_whole, model_for, unpack

from ribs_qdhf import StorageError, load_archive, save_archive
from ribs_qdhf.experiments.folder.checkpoint import Checkpoint
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.folder.trust import TrustError
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.storage.declarations import BLANKS

RUNS = [
    f"runs/interrupted-{name}"
    for name in ("noise", "qdhf-paper", "gauntlet", "ns-nslc", "menov-menov", "best-of-n", "ica", "cma_mae")
]
NAMES = [
    *("os:mkdir", "this:s", "antigravity", "subprocess:Popen", "builtins:eval", "MARKER", "MARKER.npy"),
    *("qd_envs.lsi.task:LatentIlluminationTask", "ribs_qdhf.feedback.store:AnswerStore", "AnswerStore"),
    *("ribs_qdhf.archives.spread:SpreadArchive", "ribs.archives:GridArchive", "sklearn.pipeline", "Pipeline"),
    *("__class__", "__dict__", "__init__", "add", "tofile", "transform", "_store", "cnf", "V999999999", "O"),
    *("object", "method", "store", "torch", "outside", "tuple", "set", "state", "attributes", "module"),
    *("$tag", "$same", "$array", "$fixed", "$given", "$tensor", "$set", "$objects", "$tree", *BLANKS),
]
NUMBERS = [0, -1, 1, 3, 10**4, 10**7, 10**9, 2**31, 10**12, 10**30, -(10**9), 0.5, 1e308, None, True]
WATCHED = (
    "import",
    "exec",
    "compile",
    "open",
    "os.",
    "subprocess.",
    "socket.",
    "pickle.",
    "shutil.",
    "sqlite3.",
)


class Watch:
    events = None

    def __call__(self, event, arguments):
        if self.events is not None and event.startswith(WATCHED):
            self.events.append((event, *arguments[:2]))


sys.addaudithook(watch := Watch())


@contextmanager
def harmless(path):
    """The alarm only turns a hang into a failure."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("It does not end."))
    signal.alarm(20)
    watch.events = events = []
    try:
        with suppress(StorageError):
            yield
    finally:
        watch.events = None
        signal.alarm(0)
    # NumPy compiles an array's header, as a literal.
    others = [
        each for each in events if each[:2] != ("open", str(path)) and b"'descr'" not in str(each[1]).encode()
    ]
    assert [each for each in others if each != ("open", path, "r")] == []


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, list | dict):
            yield from places(value)


def edit_json(header, rng):
    spots = list(places(header))
    (parent, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
    value = parent[key]
    match rng.randrange(7):
        case 0:
            del parent[key]
        case 1:
            parent[key] = json.loads(json.dumps(other[other_key]))
        case 2:
            parent[key] = rng.choice([[value], {"a": value}, {"$tuple": [value]}, [value, value], [], {}])
        case 3 if isinstance(parent, dict):
            parent[rng.choice(NAMES)] = parent.pop(key)
        case 4 | 5:
            parent[key] = rng.choice(NAMES if isinstance(value, str) else NUMBERS)
        case _:
            parent[key] = rng.choice([{"$same": []}, {"$same": ["archive"]}, [0], *NAMES, *NUMBERS])


def edit_array(arrays, rng):
    name = rng.choice(sorted(arrays))
    values = arrays[name]
    arrays[name] = rng.choice(
        [
            np.full(values.shape, rng.choice([-1, 2**30, 10**15, np.nan, np.inf])),
            values[..., None],
            np.ravel(values),
            np.atleast_1d(values)[1:],
            np.concatenate([np.atleast_1d(values)] * 2),
            values.astype(str),
            np.empty((10**12, 0)),
            np.empty((0, 10**7)),
            arrays[rng.choice(sorted(arrays))],
        ]
    )


def write(path, header, arrays=None):
    text = header if isinstance(header, str) else json.dumps(header)
    np.savez(path, header=np.frombuffer(text.encode(), np.uint8), **arrays or {})


def edited_copies(path, seed, count):
    with np.load(path) as file:
        stored = dict(file)
    text, rng = stored.pop("header").tobytes(), random.Random(seed)
    for _ in range(count):
        header, arrays = json.loads(text), dict(stored)
        for _ in range(rng.choice([1, 1, 2, 4])):
            edit_array(arrays, rng) if rng.random() < 0.3 else edit_json(header, rng)
        write(path, header, arrays)
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ARCHIVES
        if not name.startswith(("archives/cvt-", "archives/grid-")) or "triplet" in name
    ],
)
def test_an_edited_archive(name, version, tmp_path):
    path, expected = unpack(name, tmp_path)
    loaded, model = check_whole(path, name, expected), model_for(name)
    if version == 2:
        save_archive(path, *loaded)
    for _ in edited_copies(path, name, 40):
        with harmless(path):
            load_archive(path, model=model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", RUNS)
def test_an_edited_checkpoint(name, version, tmp_path):
    folder, _ = unpack(name, tmp_path)
    manifest = Manifest.read(folder, trust=True)
    checkpoint = Checkpoint(folder, run := Run(manifest.spec.build(), manifest.settings))
    checkpoint.load()
    if version == 2:
        checkpoint.save()
    for _ in edited_copies(checkpoint.path, name, 60):
        fresh = Checkpoint(folder, run.afresh())
        with harmless(checkpoint.path):
            fresh.load()


@pytest.mark.parametrize("version", [1, 2])
def test_an_edited_manifest_never_names_code_unnoticed(version, tmp_path):
    folder, _ = unpack("runs/interrupted-qdhf", tmp_path)
    if version == 2:
        Manifest.read(folder).write()
    text, rng, read = (folder / "run.json").read_text(), random.Random(0), []
    for _ in range(600):
        edit_json(content := json.loads(text), rng)
        (folder / "run.json").write_text(json.dumps(content))
        with suppress(StorageError, TrustError):
            read.append(Manifest.read(folder))
    assert 50 < len(read) < 550
    assert not any(":" in each.spec.name + each.settings.method for each in read)


def doubling(version):
    """Sixty tuples, each of which holds the next twice. Hashing the first would never end."""
    if version == 1:
        nodes = [["set", [1]], *(["tuple", [n + 1], [n + 1]] for n in range(1, 60)), ["tuple"]]
        return {"nodes": nodes, "roots": {"archive": [0]}}
    tuples = [*({"$tuple": [{"$same": ["t", n + 1]}] * 2} for n in range(60)), {"$tuple": []}]
    return {"t": tuples, "archive": {"$set": [{"$same": ["t", 0]}]}}


WRITING_METHOD = [
    ["object", "ribs.archives:GridArchive", [1]],
    ["dict", ["x", [2]]],
    ["method", [3], "tofile"],
    ["array"],
]


@pytest.mark.parametrize(
    "header",
    [
        {"format_version": 1, **doubling(1)},
        {"format_version": 2, **doubling(2)},
        {"format_version": 1, "roots": {"archive": [0]}, "nodes": WRITING_METHOD},
        {"format_version": 1, "roots": {"archive": [0]}, "nodes": [["list", [n + 1]] for n in range(9999)]},
        '{"format_version": 2, "archive": ' + "[" * 100_000 + "]" * 100_000 + "}",
        {"format_version": 2, "archive": {"$same": ["archive"]}},
        {"format_version": 2, "archive": {"$tag": "Popen", "module": "subprocess", "attributes": {}}},
        {"format_version": 2, "archive": {"$tag": "PCA", "module": "sklearn.decomposition._pca"}},
        {"format_version": 2, "archive": [], "judgments": None},
    ],
    ids=range(9),
)
def test_a_crafted_file_is_refused(header, tmp_path):
    write(tmp_path / "a.npz", header, {"3": np.zeros(1)})
    with harmless(tmp_path / "a.npz"), pytest.raises(StorageError, match=r"a\.npz"):
        load_archive(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("stock-dns", '"capacity": 12', '"capacity": 10000000000', "limit"),
        ("spread-pca", '"reserve": 20', '"reserve": 1000000000', "limit"),
        ("stock-cvt", '"centroids": {', '"centroids": "MARKER.npy", "x": {', "centroids"),
        ("stock-density", '"kde"', '"cnf"', "neural"),
    ],
)
def test_an_option_cannot_ask_for_memory_a_file_or_a_library(name, old, new, message, tmp_path):
    path, _ = unpack(f"archives/{name}", tmp_path)
    save_archive(path, *load_archive(path))
    arrays = dict(np.load(path))
    write(path, arrays.pop("header").tobytes().decode().replace(old, new), arrays)
    with harmless(path), pytest.raises(StorageError, match=message):
        load_archive(path)


def test_a_small_file_cannot_unpack_to_a_huge_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("header.npy", bytes(2**28 + 1))
    with pytest.raises(StorageError, match="unpacks to more"):
        load_archive(Path(tmp_path, "a.npz"))
