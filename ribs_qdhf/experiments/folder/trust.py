"""Knows the run folders that this user made, by a signature under a key that only they can read."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path


class TrustError(PermissionError):
    """A folder from someone else would run code, or write outside itself."""


def sign(content: str) -> str | None:
    """None if there is nowhere to keep a key. The folder then needs ``--trust``, as anyone else's does."""
    with suppress(OSError):
        if not _key_file().exists():
            _make_key(_key_file())
        return _signature(content)
    return None


def is_signed(content: str, signature: object) -> bool:
    """Whether this user signed this content."""
    with suppress(OSError):
        return hmac.compare_digest(_signature(content).encode(), ascii(signature)[1:-1].encode())
    return False


def refuse_links(folder: Path) -> None:
    """Refuses a folder through whose links a run would overwrite other files."""
    for path in folder.rglob("*"):
        if path.is_symlink() and not (target := Path(os.path.realpath(path))).is_relative_to(
            folder.resolve()
        ):
            raise TrustError(
                f"{path} is a link, so the run could write to {target}. To allow that, add --trust."
            )


def _key_file() -> Path:
    return user_data_path("ribs-qdhf", appauthor=False) / "signing-key"


def _signature(content: str) -> str:
    if len(key := _key_file().read_bytes()) < 32:
        raise OSError(f"{_key_file()} is damaged.")
    return hmac.new(key, content.encode(), "sha256").hexdigest()


def _make_key(path: Path) -> None:
    """Of several processes that start together, the first one's key stands, and none sees half a key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_bytes(32))
        draft.flush()
        os.link(draft.name, path)
