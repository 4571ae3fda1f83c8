"""What pyribs' novelty, density and NSLC rankers read from an archive."""

import numpy as np
from ribs.archives import ArchiveBase

from ribs_qdhf.neighbors import PointTree
from ribs_qdhf.rows import Rows


def describe_neighbourhoods(archive: ArchiveBase, rows: Rows, neighbours: int) -> Rows:
    """Compares each row with its nearest elites. In an empty archive, all rows come out alike."""
    count = len(rows["solution"])
    distances, beaten, unlikeness = np.zeros((3, count, 1))
    if not archive.empty and count:
        elites = archive.data(["objective", "measures"])
        ranks = list(range(1, min(neighbours, len(archive)) + 1))
        distances, nearest = PointTree(elites["measures"]).nearest(rows["measures"], ranks)
        beaten = elites["objective"][nearest] < rows["objective"][:, None]
        # Text has no distance of its own.
        genes = "features" if rows["solution"].dtype.hasobject else "solution"
        differences = archive.data(genes)[nearest] - rows[genes][:, None]
        unlikeness = np.linalg.norm(differences.reshape(*nearest.shape, -1), axis=2)
    novelty = distances.mean(axis=1)
    return {
        "novelty": novelty,
        "density": 1 / (novelty + 1e-12),
        "local_competition": beaten.sum(axis=1),
        "genotypic_diversity": unlikeness.mean(axis=1),
    }
