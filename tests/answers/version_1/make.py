"""Made the files beside it, in this folder, with release 0.2.0."""

import shutil
from pathlib import Path

import httpx
import numpy as np

from ribs_qdhf import BlindStudy, Grid, Pair, export_triplets, import_answers

values = np.arange(6.0)[:, None] ** 2
sheet = export_triplets("crowd", {"solution": values, "features": values}, str, 10, seed=0)
for file, cells in {"unnamed.csv": b",A,\r\n", "named.csv": ",B,Zoë\r\n".encode()}.items():
    Path(file).write_bytes(sheet.read_bytes().replace(b",,\r\n", cells))
    import_answers("crowd", file)
shutil.move("crowd/judgments.sqlite", ".")
shutil.rmtree("crowd")

pairs = [
    Pair(Grid(values[:4], str), Grid(values[2:], str), "numbers"),
    Pair(Grid(["a"], str), Grid(["b"], str)),
]
with BlindStudy(pairs, ("ours", "theirs")) as study:
    for name in ("Ada", "Bo"):
        ballot = None
        while "pair" in (
            turn := httpx.post(
                study.participant_url + "api/turn", json={"name": name, "ballot": ballot}
            ).json()
        ):
            left = httpx.get(study.participant_url + turn["grids"][0][0]).text in ("[0.]", "a")
            ballot = {"pair": turn["pair"], "preferred": "left" if left else "right", "diverse": "neither"}
Path(".votes.sqlite.links").unlink()
