"""Several archives, each with its own measure, driving one search."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase, ArchiveStats, ArrayStore

from ribs_qdhf.archives.capacity_archive import add_one
from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.archives.sampling import check_sample
from ribs_qdhf.rows import Rows, State, take
from ribs_qdhf.validation import Layout, check_array, check_rows, layout_of, stores_solutions


class MultiMeasureArchive(ArchiveBase):
    """Offers every solution to each of several pyribs archives, and draws parents equally from each.

    Its measures are its members' measures side by side, in the dict's order. Each member is given its own
    columns, and those extra fields that it stores. A member that stores no solutions, such as a
    ``DensityArchive``, is offered them all the same, and gives no parents.

    The rows of ``data()`` and ``sample_elites()`` have the fields that all members share, and ``member``: the
    position of the archive that holds the row. Another member's measures are NaN there, unless the row has an
    extra field with that member's name, or for a learned member, ``features``.

    Args:
        archives: The members, by name.
        seed: Seeds how parents are split between members, and their order.

    Attributes:
        archives: The members, by name.
    """

    state_tag = "multi-measure archive"

    def __init__(self, archives: Mapping[str, ArchiveBase], *, seed: int | None = None) -> None:
        self.archives = _checked_members(archives)
        self._layouts = {
            name: layout_of(member) for name, member in self.archives.items() if stores_solutions(member)
        }
        self._shared = _shared_layout(self._layouts)
        edges = np.cumsum([0, *(member.measure_dim for member in self.archives.values())]).tolist()
        self._columns = {name: edges[at : at + 2] for at, name in enumerate(self.archives)}
        self._measure_dtypes = {
            name: np.dtype(member.dtypes["measures"] if name in self._layouts else float)
            for name, member in self.archives.items()
        }
        first = self.archives[next(iter(self._layouts))]
        super().__init__(solution_dim=first.solution_dim, objective_dim=(), measure_dim=edges[-1])
        numeric = all(dtype.kind == "f" for dtype in self._measure_dtypes.values())
        self._measures_dtype = np.result_type(*self._measure_dtypes.values()) if numeric else np.dtype(object)
        self._rng = np.random.default_rng(seed)

    @property
    def dtypes(self) -> dict[str, np.dtype]:
        """The dtype of each field of ``data()``."""
        shared = {name: dtype for name, (_, dtype) in self._shared.items()}
        return {
            **shared,
            "measures": self._measures_dtype,
            "member": np.dtype(np.int32),
            "index": np.dtype(np.int32),
        }

    @property
    def field_list(self) -> list[str]:
        """The fields of ``data()``."""
        return list(self.dtypes)

    @property
    def empty(self) -> bool:
        """Whether no member has an elite."""
        return all(self.archives[name].empty for name in self._layouts)

    @property
    def lower_bounds(self) -> np.ndarray:
        """The members' lower bounds, side by side."""
        return self._side_by_side("lower_bounds")

    @property
    def upper_bounds(self) -> np.ndarray:
        """The members' upper bounds, side by side."""
        return self._side_by_side("upper_bounds")

    @property
    def stats(self) -> ArchiveStats:
        """The members' statistics. Counts and QD scores are summed, and shares are averaged."""
        every: list[Any] = [self.archives[name].stats for name in self._layouts]
        filled = [stats for stats in every if stats.num_elites]
        count = sum(stats.num_elites for stats in every)
        return ArchiveStats(
            num_elites=count,
            coverage=np.mean([stats.coverage for stats in every]),
            qd_score=np.sum([stats.qd_score for stats in every]),
            norm_qd_score=np.mean([stats.norm_qd_score for stats in every]),
            obj_max=max((stats.obj_max for stats in filled), default=None),
            obj_mean=sum(stats.obj_mean * stats.num_elites for stats in filled) / count if count else None,
        )

    @property
    def best_elite(self) -> dict[str, Any] | None:
        """The best elite that any member holds."""
        rows = self.data()
        return take(rows, rows["objective"].argmax()) if len(self) else None

    def __len__(self) -> int:
        return sum(len(self.archives[name]) for name in self._layouts)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = self.data()
        return (take(rows, row) for row in range(len(self)))

    def join_measures(self, measures: Mapping[str, ArrayLike]) -> np.ndarray:
        """Puts each member's ``(n, k)`` measures side by side, for ``tell``. Other entries are left out."""
        parts: list[np.ndarray] = []
        for name, member in self.archives.items():
            if name not in measures:
                raise ValueError(f"The measures of member {name!r} are missing: got only {list(measures)}.")
            shape, dtype = (int(member.measure_dim),), self._measures_dtype
            rows = len(parts[0]) if parts else None
            parts.append(
                check_array(f"the measures of member {name!r}", measures[name], shape, dtype=dtype, rows=rows)
            )
        return np.concatenate(parts, axis=1)

    def add(self, solution: ArrayLike, objective: ArrayLike | None, measures: Any, **fields: Any) -> Rows:
        """Offers a batch to every member. If any member would refuse it as malformed, none is changed.

        Returns:
            For each solution, the best ``status`` that a member gave it, and the best ``value`` among the
            members that gave that status. Whatever a member reports is there as ``"member/key"``, and a key
            such as ``novelty`` also under its own name, from the first member that has it.
        """
        given = {"solution": solution, "objective": objective, **fields}
        joint = self._checked_measures(measures)
        checked: list[tuple[Layout, Rows]] = []
        offers = {name: self._offer(name, given, joint, checked) for name in self.archives}
        infos = {name: self.archives[name].add(**rows) for name, rows in offers.items()}

        merged = {key: values for info in reversed(infos.values()) for key, values in info.items()}
        merged |= {f"{name}/{key}": values for name, info in infos.items() for key, values in info.items()}
        if len(joint) == 0:
            return merged | {"status": np.empty(0, np.int32), "value": np.empty(0)}
        # A DensityArchive calls everything new, which would drown what the others say.
        judges = [info for info in infos.values() if "density" not in info]
        merged["status"] = np.maximum.reduce([info["status"] for info in judges])
        if valued := [info for info in judges if "value" in info]:
            statuses = np.array([info["status"] for info in valued])
            values = np.array([info["value"] for info in valued])
            merged["value"] = np.where(statuses == statuses.max(axis=0), values, -np.inf).max(axis=0)
        return merged

    def add_single(
        self, solution: ArrayLike, objective: ArrayLike | None, measures: Any, **fields: Any
    ) -> Any:
        """Like :meth:`add`, for one solution."""
        return add_one(self, solution=solution, objective=objective, measures=measures, **fields)

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites, shuffled: as many from each member that has any, give or take one."""
        sizes = {name: len(self.archives[name]) for name in self._layouts}
        check_sample(sum(sizes.values()), n, replace)
        names = [name for name, size in sizes.items() if size]
        self._rng.shuffle(names)
        if not replace:
            names.sort(key=sizes.__getitem__)  # What a small member cannot give falls to the larger ones.
        parts, left = {}, n
        for at, name in enumerate(names):
            count = min(left // (len(names) - at), n if replace else sizes[name])
            parts[name] = self.archives[name].sample_elites(count, replace)
            left -= count
        return self._merge(parts, self._rng.permutation(n), self._shared)

    def data(self, fields: Any = None, return_type: Any = None) -> Any:
        """Every member's elites, as pyribs returns them. A solution that two members hold has two rows."""
        wanted = {fields} if isinstance(fields, str) else set(self.field_list if fields is None else fields)
        needed = {"index", *wanted, *(["features", *self.archives] if "measures" in wanted else ())}
        parts = {
            name: self.archives[name].data([key for key in (*layout, "measures", "index") if key in needed])
            for name, layout in self._layouts.items()
        }
        rows = self._merge(parts, np.arange(len(self)), wanted)
        count = len(rows.pop("index"))
        # A store gives every return type, and pyribs' errors.
        store = ArrayStore({name: (values.shape[1:], values.dtype) for name, values in rows.items()}, count)
        store.add(np.arange(count), {**rows})
        return store.data(fields, return_type)

    def clear(self) -> None:
        """Clears every member that stores solutions."""
        for name in self._layouts:
            self.archives[name].clear()

    def state_dict(self) -> State:
        """The members, and the generator that splits parents between them."""
        return {"archives": self.archives, "rng": self._rng}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(state["archives"])

    def load_state_dict(self, state: State) -> None:
        self._rng = state["rng"]

    def _side_by_side(self, bounds: str) -> np.ndarray:
        for name, member in self.archives.items():
            if not hasattr(member, bounds):
                raise AttributeError(f"Member {name!r} has no {bounds}.")
        return np.concatenate([getattr(member, bounds) for member in self.archives.values()])

    def _checked_measures(self, measures: Any) -> np.ndarray:
        if isinstance(measures, Mapping):
            return self.join_measures(measures)
        try:
            dtype = object if self._measures_dtype.kind == "O" else float
            return check_array("measures", measures, (int(self.measure_dim),), dtype=dtype, finite=False)
        except ValueError as error:
            widths = ", ".join(f"{member.measure_dim} for {name!r}" for name, member in self.archives.items())
            raise ValueError(f"{error} The members' columns go side by side: {widths}.") from None

    def _offer(
        self, name: str, given: dict[str, Any], joint: np.ndarray, checked: list[tuple[Layout, Rows]]
    ) -> Rows:
        """What to pass to a member's ``add``. Members with the same layout share one entry of ``checked``."""
        member: Any = self.archives[name]
        layout = self._layouts.get(name) or {key: self._shared[key] for key in ("solution", "objective")}
        start, stop = self._columns[name]
        dtype = self._measure_dtypes[name]
        try:
            if not checked or checked[-1][0] != layout:
                checked.append(
                    (layout, check_rows(layout, {key: given[key] for key in layout if key in given}))
                )
            rows = dict(checked[-1][1])
            count = len(rows["solution"])
            rows["measures"] = check_array(
                "measures", joint[:, start:stop], (stop - start,), dtype=dtype, rows=count
            )
            if dtype.kind != "f":
                member.index_of(rows["measures"])
        except KeyError as error:
            raise ValueError(f"Member {name!r} has no category {error}.") from None
        except ValueError as error:
            raise ValueError(f"For member {name!r}: {error}") from None
        return rows

    def _merge(self, parts: dict[str, Rows], places: np.ndarray, fields: Container[str]) -> Rows:
        """Makes one batch of the members' rows, which go to ``places`` in turn, with these shared fields."""
        count, done = len(places), 0
        layout = {key: self._shared[key] for key in self._shared if key in fields}
        rows = {key: np.empty((count, *shape), dtype) for key, (shape, dtype) in layout.items()}
        measures = np.full((count, self.measure_dim), np.nan, self._measures_dtype)
        member, index = np.empty(count, np.int32), np.empty(count, np.int32)
        for holder, part in parts.items():
            at = places[done : done + len(part["index"])]
            done += len(at)
            member[at], index[at] = list(self.archives).index(holder), part["index"]
            for key, values in rows.items():
                values[at] = part[key]
            for name, (start, stop) in self._columns.items():
                known = part.get("measures" if name == holder else name)
                other = self.archives[name]
                if isinstance(other, LearnedArchiveBase) and known is None and len(part.get("features", ())):
                    known = other.encode(part["features"])
                if known is not None and known.shape[1:] == (stop - start,):
                    measures[at, start:stop] = known
        return {**rows, "measures": measures, "member": member, "index": index}


def _checked_members(archives: Mapping[str, ArchiveBase]) -> dict[str, ArchiveBase]:
    if not isinstance(archives, Mapping):
        raise TypeError(
            f"archives must be a dict of pyribs archives by name, but got {type(archives).__name__}."
        )
    names: dict[int, str] = {}
    for name, member in archives.items():
        if not isinstance(member, ArchiveBase):
            raise TypeError(f"Member {name!r} must be a pyribs archive, but got {member!r}.")
        if isinstance(member, MultiMeasureArchive):
            raise TypeError(f"Member {name!r} is itself a MultiMeasureArchive. Pass its members instead.")
        if getattr(member, "free_axes", False):
            raise ValueError(
                f"Member {name!r} needs a fixed measure_dim, as the members' measures lie side by side."
            )
        if names.setdefault(id(member), name) != name:
            raise ValueError(f"Members {names[id(member)]!r} and {name!r} are the same archive.")
    if not any(map(stores_solutions, archives.values())):
        raise ValueError(f"At least one member must store solutions, but got {list(archives)}.")
    return dict(archives)


def _shared_layout(layouts: dict[str, Layout]) -> Layout:
    """The fields that every member stores, each in the widest of their dtypes."""
    owners: dict[str, str] = {}
    for name, layout in layouts.items():
        if "member" in layout:
            raise ValueError(f"Member {name!r} has a field called 'member', which is reserved.")
        for key, (shape, _) in layout.items():
            owner = owners.setdefault(key, name)
            if shape != (expected := layouts[owner][key][0]):
                raise ValueError(
                    f"Member {name!r} stores {key} with shape {shape}, but {owner!r} with {expected}."
                )
    return {
        key: (layouts[owner][key][0], np.result_type(*(layout[key][1] for layout in layouts.values())))
        for key, owner in owners.items()
        if all(key in layout for layout in layouts.values())
    }
