"""The secrets in a site's two links, and its port."""

import hmac
import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self


def _secret() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Links:
    """What makes up the two links. Kept in a private file, so that open pages outlast a restart."""

    owner: str = field(default_factory=_secret)
    participant: str = field(default_factory=_secret)
    port: int = 0

    @classmethod
    def load(cls, file: Path | None) -> Self:
        """New links if there is no file, or nothing usable in it."""
        if file is not None:
            with suppress(FileNotFoundError, ValueError, TypeError):
                return cls(**json.loads(file.read_bytes()))
        return cls()

    def save(self, file: Path) -> None:
        """Only this user can read the file."""
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
            json.dump(asdict(self), stream)

    def sign(self, text: str) -> str:
        """Random to a participant, and the same after a reload or a restart."""
        # hmac.digest would let go of the GIL, and then wait for the search to give it back.
        return hmac.new(self.owner.encode(), text.encode(), "sha256").hexdigest()[:20]
