"""Exact nearest-neighbour search. Other packages use only these three classes.

``PointTree`` is for points that stay. ``Spacing`` and ``DistanceLists`` follow points that come and go, and
what they report depends only on the points held, so they are rebuilt and never stored.
"""

from ribs_qdhf.neighbors.distance_lists import DistanceLists
from ribs_qdhf.neighbors.point_tree import PointTree
from ribs_qdhf.neighbors.spacing import Spacing

__all__ = ["DistanceLists", "PointTree", "Spacing"]
