"""Naming a folder, and claiming it for one process, so that nothing is ever overwritten."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ribs_qdhf.experiments.folder.files import RUN


def safe_name(text: str) -> str:
    """A short file name made from any text."""
    words = "".join(letter if letter.isascii() and letter.isalnum() else " " for letter in text).split()
    return "-".join(words)[:60] or "run"


def distinct_name(text: str) -> str:
    """Like :func:`safe_name`, but different texts get different names, also where letter case is ignored."""
    name = safe_name(text).lower()
    return name if name == text else f"{name}-{zlib.crc32(text.encode()):08x}"


@contextmanager
def new_folder(name: str) -> Iterator[Path]:
    """Claims a folder under ``runs/``, numbered if the name is taken. It is removed if it stays unused."""
    for number in count(1):
        folder = Path("runs", safe_name(name) + (f"-{number}" if number > 1 else ""))
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        yield folder
    finally:
        if _is_unused(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_unused(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())
    )


def check_unused(folder: Path) -> None:
    """Refuses a folder that holds anything of value."""
    if not _is_unused(folder):
        hint = f"Continue it with `qdhf resume {folder}`, or choose" if (folder / RUN).exists() else "Choose"
        raise FileExistsError(
            f"{folder} exists and is not empty, and is never overwritten. {hint} another folder."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out. The system lifts the lock if this one is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(f"Another process is running in {folder}. Wait for it, or stop it.") from None
    with lock:
        yield
