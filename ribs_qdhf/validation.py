"""Checks of user input, run before anything is changed."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ribs_qdhf.rows import Rows

MAX_CELLS = 10_000_000
MAX_JUDGMENTS = 1_000_000

Layout = dict[str, tuple[tuple[int, ...], np.dtype]]
"""The shape of one row, and the dtype, of each field."""


def check_count(name: str, value: Any, minimum: int = 1, maximum: float = np.inf) -> int:
    """Returns ``value`` as an int, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, but got {value!r}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, but got {value:,}.")
    return int(value)


def check_array(
    name: str,
    values: ArrayLike,
    row_shape: tuple[int, ...],
    *,
    dtype: DTypeLike = np.float64,
    rows: int | None = None,
    finite: bool = True,
) -> np.ndarray:
    """Returns ``values`` as an array of shape ``(rows, *row_shape)``. ``rows=None`` takes any number."""
    if type(values) is np.ndarray and values.dtype == dtype:
        array = values
    elif isinstance(values, list | tuple) and not row_shape and np.dtype(dtype).kind == "O":
        array = np.fromiter(values, object, len(values))  # NumPy would take lists among them for an axis.
    else:
        array = _converted(name, values, dtype)
    if array.ndim == 0 or array.shape[1:] != row_shape or rows not in (None, len(array)):
        expected = str(("n" if rows is None else rows, *row_shape)).replace("'", "")
        raise ValueError(f"Expected {name} with shape {expected}, but got shape {array.shape}.")
    if finite and array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{name} must be finite, but row {row} has NaN or infinity as {array.dtype}.")
    return array


def _converted(name: str, values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):  # The caller reports overflow, as a value that is not finite.
            return np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Could not read {name} as an array of {np.dtype(dtype)}: {error}") from error


def check_dims(dims: Collection[int], grid: str = "the grid") -> None:
    """Checks the shape of a grid."""
    if np.ndim(dims) != 1 or len(dims) == 0:  # type: ignore[arg-type]
        raise ValueError(f"dims must give the number of cells along each axis, but got {dims!r}.")
    cells = 1
    for dim in dims:
        cells *= check_count("Each of dims", dim)
    check_count(f"The number of cells in {grid}", cells, maximum=MAX_CELLS)


def check_ranges(ranges: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lows and the highs of ``(low, high)`` pairs."""
    low, high = check_array("ranges", ranges, (2,)).T.copy()
    if len(low) == 0 or (low >= high).any():
        raise ValueError(f"ranges must give each axis a low below its high, but got {ranges!r}.")
    return low, high


def check_triplets(triplets: ArrayLike | None, items: int) -> np.ndarray:
    """Returns ``triplets`` as ``(n, 3)`` row numbers below ``items``."""
    if triplets is None or np.size(triplets) == 0:
        return np.empty((0, 3), np.intp)
    numbers = check_array("triplets", triplets, (3,))
    if not ((numbers >= 0) & (numbers < items) & (numbers == numbers.round())).all():
        raise ValueError(f"triplets must hold row numbers of features, from 0 to {items - 1}.")
    return numbers.astype(np.intp)


def check_numbers(name: str, row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns ``row``, if each of its values is a number or None."""
    if not all(value is None or isinstance(value, Real) for value in row.values()):
        raise ValueError(f"{name} must hold only numbers.")
    return row


def check_places(name: str, places: np.ndarray, size: int) -> np.ndarray:
    """Returns ``places``, if they are different row numbers below ``size``."""
    if places.ndim != 1 or places.dtype.kind not in "iu" or len(np.unique(places)) < len(places):
        raise ValueError(f"{name} must be a list of different whole numbers.")
    if not ((places >= 0) & (places < size)).all():
        raise ValueError(f"{name} must be from 0 to {size - 1}.")
    return places


def check_rows(layout: Layout, data: Mapping[str, Any], also_finite: tuple[str, ...] = ()) -> Rows:
    """Checks that ``data`` has just the fields of ``layout``, with as many rows each as ``solution``.

    An objective of None becomes zeros. Extra fields may hold NaN, unless named in ``also_finite``.
    """
    if data.keys() != layout.keys():
        if missing := layout.keys() - data.keys():
            raise ValueError(f"The fields {sorted(missing)} are missing: the archive stores them.")
        unknown = sorted(data.keys() - layout.keys())
        raise ValueError(f"The fields {unknown} are not among the archive's extra_fields.")
    finite = ("solution", "objective", "features", *also_finite)
    checked: Rows = {}
    rows = None
    for name, (shape, dtype) in layout.items():
        values = np.zeros(rows or 0) if name == "objective" and data[name] is None else data[name]
        checked[name] = check_array(name, values, shape, dtype=dtype, rows=rows, finite=name in finite)
        rows = len(checked[name])
    return checked


def layout_of(archive: Any) -> Layout:
    """The fields that a caller supplies to a pyribs archive, other than measures, ``solution`` first."""
    return {
        name: (values.shape[1:], values.dtype)
        for name, values in archive.data().items()
        if name not in ("measures", "threshold", "index")
    }


def field_options(elites: Rows) -> dict[str, Any]:
    """The arguments that give a pyribs archive the fields of this ``data()``."""
    shape, main = elites["solution"].shape[1:], ("solution", "objective", "measures")
    extra = [name for name in elites if name not in (*main, "threshold", "index")]
    return {
        "solution_dim": shape[0] if len(shape) == 1 else shape,
        **{f"{name}_dtype": elites[name].dtype for name in main},
        "extra_fields": {name: (elites[name].shape[1:], elites[name].dtype) for name in extra},
    }


def stores_solutions(archive: Any) -> bool:
    """False for such as a ``DensityArchive``, whose ``data`` is only pyribs' placeholder."""
    return type(archive).data.__qualname__ != "ArchiveBase.data"


def plain_seed(seed: Any) -> int | None:
    """A seed that can be stored, and used twice, from any that NumPy takes."""
    if seed is None or isinstance(seed, Integral):
        return seed if seed is None else int(seed)
    return int(np.random.default_rng(seed).integers(2**63))
