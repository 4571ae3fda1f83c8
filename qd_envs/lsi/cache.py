"""Images, and the vectors that models gave for them, on disk."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image


class ImageCache:
    """A file for each image, and a table of vectors. An interrupted write leaves neither damaged.

    The images are uncompressed, since writing a PNG would cost nearly as much as scoring it.

    Args:
        folder: Where to keep them. The default is a temporary folder, which goes when the cache does.
    """

    def __init__(self, folder: Path | None = None) -> None:
        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="qdhf-images-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        with self._table() as table:
            table.execute("CREATE TABLE IF NOT EXISTS vectors (model, key, vector, PRIMARY KEY (model, key))")

    def image_path(self, key: str) -> Path:
        return self.folder / f"{key}.ppm"

    def save_image(self, key: str, image: np.ndarray) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".partial", delete=False) as file:
            Image.fromarray(image).save(file, "ppm")
        Path(file.name).replace(self.image_path(key))

    def load_image(self, key: str) -> np.ndarray | None:
        """Returns ``(height, width, 3)`` uint8 pixels, or None if the image is gone or damaged."""
        try:
            with Image.open(self.image_path(key)) as image:
                return np.array(image)
        except OSError, ValueError:
            return None

    def keep_images(self, keys: Collection[str]) -> None:
        """Deletes every other image. Their vectors stay."""
        for path in self.folder.glob("*.ppm"):
            if path.stem not in keys:
                path.unlink(missing_ok=True)

    def save_vectors(self, model: str, vectors: Mapping[str, np.ndarray]) -> None:
        rows = [(model, key, vector.astype(np.float32).tobytes()) for key, vector in vectors.items()]
        with self._table() as table:
            table.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def load_vectors(self, model: str, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Returns the vector of each of ``keys`` that has one."""
        query = "SELECT vector FROM vectors WHERE model = ? AND key = ?"
        with self._table() as table:
            rows = {key: table.execute(query, (model, key)).fetchone() for key in keys}
        return {key: np.frombuffer(row[0], np.float32) for key, row in rows.items() if row}

    @contextmanager
    def _table(self) -> Iterator[sqlite3.Connection]:
        # A connection belongs to one thread, so each use opens its own.
        with closing(sqlite3.connect(self.folder / "vectors.sqlite", timeout=60)) as connection, connection:
            yield connection
