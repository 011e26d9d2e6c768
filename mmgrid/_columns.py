"""The door: every kind of array, series and data frame becomes the same plain columns.

Nothing further in asks what came in. Numbers keep their dtype and their memory; anything else
becomes integer codes beside a tuple of labels.
"""

import dataclasses
import itertools
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw

from mmgrid._labels import Labels, factorise, is_missing_type, is_number_type, number_by_bytes, tidy
from mmgrid._threaded import map_on_threads
from mmgrid_kernels.columns import LARGEST_EXACT

# An array with more columns than this, and than rows, was meant the other way round.
_MOST_COLUMNS = 64
_FORMS = "an (n, k) array, a mapping of columns such as {'x': x, 'y': y}, or a data frame"


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Column:
    """One variable.

    `values` is 1-D and numeric, of any stride and byte order. With `labels` it holds indices into
    them, and -1 where missing. Without, a value is missing if it is NaN or `missing` is true
    there. `declared` says that the user's dtype listed the labels, so some may not occur.
    """

    name: str
    values: NDArray[Any]
    labels: Labels | None = None
    missing: NDArray[np.bool_] | None = None
    declared: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Column:
        missing = None if self.missing is None else self.missing[rows]
        return Column(self.name, self.values[rows], self.labels, missing, self.declared)

    def renamed(self, name: str) -> Column:
        return Column(name, self.values, self.labels, self.missing, self.declared)

    def labelled(self) -> Column:
        """Return the column with its distinct values as labels."""
        if self.labels is not None:
            return self
        return _from_labels(self.values, self.name, self.missing)


def default_names(k: int) -> tuple[str, ...]:
    return tuple(f"x{j + 1}" for j in range(k))


def has_names(data: Any) -> bool:
    """Tell whether columns are picked from `data` by name, and not by position."""
    return _named_columns(data) is not None


def as_columns(data: Any, names: Sequence[str] | None = None) -> tuple[Column, ...]:
    """Split a table into columns of equal length.

    With `names`, named data gives just those columns, in that order, and an array must have one
    column for each. Without, the columns of an array are x1, x2, ...
    """
    if (named := _named_columns(data)) is not None:
        keys, fetch = named
        keys = _select(keys, names)
        parts: Sequence[Any] = list(map(fetch, keys))
        work = len(data) * len(keys) if _is_frame(data) else 0  # text is slow to encode
        columns = tuple(map_on_threads(as_column, work, parts, list(map(str, keys))))
    else:
        parts = _positional_columns(data)
        if names is None:
            names = _names_for(data, parts)
        elif len(parts) != len(names):
            raise ValueError(
                f"the data has {len(parts)} columns, but the variables are {list(names)}. Pass "
                f"an (n, {len(names)}) array, or named columns."
            )
        columns = tuple(map(as_column, parts, names, strict=True))
    if not columns:
        raise ValueError(f"the data is empty: it has no columns. Pass {_FORMS}.")
    if len(set(map(len, columns))) > 1:
        lengths = {column.name: len(column) for column in columns}
        raise ValueError(f"columns must be equally long, but their lengths are {lengths}")
    return columns


def as_column(values: Any, name: str = "x1") -> Column:
    """Normalise a 1-D array, a series, or a list of numbers or labels."""
    if isinstance(values, np.ndarray):
        return _from_array(values, name)
    if isinstance(values, Column):
        return values.renamed(name)
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_array(np.asarray(values), name)
    if (convert := _SERIES.get(_library(values))) and not _is_frame(values):
        return convert(values, name)
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return _from_objects(np.fromiter(values, object, len(values)), name)
    if hasattr(values, "__array__"):
        return _from_array(np.asarray(values), name)
    raise TypeError(
        f"column {name!r} must be an array, a series or a list, not {type(values).__name__}"
    )


def _library(value: Any) -> str:
    """Return the data frame library that a value's class comes from, or ""."""
    homes = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((home for home in homes if home in _SERIES), "")


def _is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def _named_columns(data: Any) -> tuple[Sequence[Any], Callable[[Any], Any]] | None:
    """Return the keys of named data, and a function from a key to its column."""
    if isinstance(data, np.ndarray):
        return None if data.dtype.names is None else (data.dtype.names, data.__getitem__)
    if isinstance(data, Mapping):
        return list(data), data.__getitem__
    if isinstance(data, tuple | list) and data and isinstance(data[0], Column):
        return _named_columns({column.name: column for column in data})
    if not _is_frame(data):
        return None
    if type(data).__name__ == "RecordBatch":
        frame = nw.from_arrow(data, backend="pyarrow")
    else:
        frame = nw.from_native(data)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "a lazy frame has no rows yet. Pass frame.collect(), or frame.collect_batches to "
            "read it in chunks."
        )
    return frame.columns, frame.to_native().__getitem__


def _select(keys: Sequence[Any], names: Sequence[str] | None) -> Sequence[Any]:
    by_name = {str(key): key for key in keys}
    if len(by_name) < len(keys):
        raise ValueError(f"columns need distinct names, but they are {list(map(str, keys))}")
    if names is None:
        return keys
    if absent := [name for name in names if name not in by_name]:
        raise ValueError(f"the data has no column {absent[0]!r}; its columns are {list(by_name)}")
    return [by_name[name] for name in names]


def _positional_columns(data: Any) -> Sequence[Any]:
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        if len(data) and (isinstance(data[0], Mapping) or len(getattr(data[0], "shape", ())) == 2):
            raise ValueError(
                f"the data is a list of {type(data[0]).__name__}. For tables that continue one "
                "another, pass mg.Chunks(data); for one record a row, pd.DataFrame(data)."
            )
        if not (len(data) and isinstance(data[0], list | tuple | np.ndarray)):
            return [data]
        rows = np.array(data, object)
        if rows.ndim == 1:
            raise ValueError(
                f"the rows are ragged: row 0 has {len(data[0])} values and others do not. "
                f"Pass {_FORMS}."
            )
        data = rows
    elif isinstance(data, Column) or _library(data):
        return [data]
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim not in (1, 2):
        what = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise ValueError(f"the data must be {_FORMS}, not {what}")
    return [array] if array.ndim == 1 else list(array.T)


def _names_for(data: Any, parts: Sequence[Any]) -> Sequence[str]:
    if len(parts) == 1 and isinstance(name := getattr(data, "name", None), str) and name:
        return [name]
    if len(parts) > _MOST_COLUMNS and 0 < len(parts[0]) < len(parts):
        raise ValueError(
            f"the data has {len(parts[0])} rows of {len(parts)} variables, so it looks "
            "transposed. Pass np.column_stack(data), or name the columns in a mapping."
        )
    return default_names(len(parts))


def _from_array(array: NDArray[Any], name: str, missing: NDArray[np.bool_] | None = None) -> Column:
    if array.ndim != 1:
        raise ValueError(f"column {name!r} must be 1-D, but its shape is {array.shape}")
    if type(array) is not np.ndarray:
        missing = np.ma.getmaskarray(array) if np.ma.is_masked(array) else missing
        array = np.asarray(array)
    kind = array.dtype.kind
    if kind in "iuf":
        return Column(name, _readable(array), None, missing)
    if kind == "b":
        codes = array.view(np.int8) if missing is None else np.where(missing, np.int8(-1), array)
        return Column(name, codes, (False, True))
    if kind == "O":
        return _from_objects(
            array if missing is None else np.where(missing, np.array(None), array), name
        )
    if kind in "SUT":
        return _from_labels(array, name, missing)
    if kind in "mM":
        raise _time_error(name, array.dtype)
    raise ValueError(
        f"column {name!r} has dtype {array.dtype}, which is neither real numbers nor labels"
    )


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    """Return numbers in a dtype that kernels read, which most are in already."""
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if dtype.itemsize < 4 else np.float64)
    return array


def _from_labels(array: NDArray[Any], name: str, missing: NDArray[np.bool_] | None) -> Column:
    try:
        if missing is None:
            return Column(name, *factorise(array))
        codes = np.full(len(array), -1, np.int32)
        codes[~missing], labels = factorise(array[~missing])
        return Column(name, codes, labels)
    except TypeError as error:
        raise TypeError(
            f"column {name!r} must hold one number or one hashable label a row ({error})"
        ) from None


def _from_objects(objects: NDArray[np.object_], name: str) -> Column:
    """Read Python objects as numbers if all are and nothing is lost by it, or else as labels."""
    if len(objects) and isinstance(objects[0], str):
        return _from_labels(objects, name, None)
    kinds = set(map(type, objects))
    gaps = set(filter(is_missing_type, kinds))
    kinds -= gaps
    if kinds and kinds <= {bool, np.bool_}:
        column = _from_labels(objects, name, None)
        return _from_array(np.array(column.labels)[column.values], name, column.values < 0)
    missing = None
    if gaps:
        missing = np.fromiter(map(gaps.__contains__, map(type, objects)), bool, len(objects))
    if not all(map(is_number_type, kinds)):
        return _from_labels(objects, name, missing)
    filled = objects if missing is None else np.where(missing, 0, objects)
    whole = [issubclass(kind, numbers.Integral) for kind in kinds]
    try:
        values = filled.astype(np.int64 if kinds and all(whole) else np.float64)
    except OverflowError:
        return _from_labels(objects, name, missing)
    if any(whole) and not all(whole):
        large = np.abs(values) >= LARGEST_EXACT
        if (filled[large] != values[large].astype(object)).any():
            return _from_labels(objects, name, missing)
    return Column(name, values, None, missing)


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        categorical = getattr(series, "array", series)
        return Column(name, categorical.codes, tuple(dtype.categories.tolist()), declared=True)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(sys.modules["pyarrow"].array(series), name)
    if dtype.kind in "mM" or dtype.name.startswith("period"):
        raise _time_error(name, dtype)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        missing = np.asarray(series.isna())
        values = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_array(values, name, missing if missing.any() else None)
    if dtype.name in ("str", "string"):
        codes, found = series.factorize()
        return Column(name, *tidy(codes, found.tolist()))
    return _from_array(np.asarray(series), name)


def _from_polars(series: Any, name: str) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    if dtype.is_temporal():
        raise _time_error(name, dtype)
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Column(name, codes, tuple(dtype.categories), declared=True)
    if dtype in (pl.String, pl.Categorical):
        # Numbering hashes and checking the result takes about half the time of a cast to Enum.
        for seed in itertools.count():
            codes, examples = number_by_bytes(series.hash(seed).to_numpy())
            if (found := series.gather(examples)).gather(codes.view(np.uint32)).equals(series):
                return Column(name, *tidy(codes, found.to_list()), declared=dtype != pl.String)
    if dtype == pl.Boolean or dtype.is_integer():
        missing = series.is_null().to_numpy() if series.null_count() else None
        filled = series if missing is None else series.fill_null(strategy="zero")
        return _from_array(filled.to_numpy(), name, missing)
    return _from_array((series.cast(pl.Float64) if dtype.is_decimal() else series).to_numpy(), name)


def _from_arrow(series: Any, name: str) -> Column:
    pa, dtype = sys.modules["pyarrow"], series.type
    if pa.types.is_temporal(dtype):
        raise _time_error(name, dtype)
    if pa.types.is_dictionary(dtype) or "string" in str(dtype):
        encoded = series.dictionary_encode()
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        codes = encoded.indices.cast(pa.int32())
        codes = (codes.fill_null(-1) if codes.null_count else codes).to_numpy()
        found, declared = encoded.dictionary.to_pylist(), pa.types.is_dictionary(dtype)
        if declared and dtype.ordered:
            return Column(name, codes, tuple(found), declared=True)
        return Column(name, *tidy(codes, found), declared=declared)
    if series.null_count and (pa.types.is_boolean(dtype) or pa.types.is_integer(dtype)):
        filled = series.fill_null(pa.scalar(0).cast(dtype))
        return _from_array(np.asarray(filled), name, np.asarray(series.is_null()))
    return _from_array(np.asarray(series), name)


_SERIES = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def _time_error(name: str, dtype: Any) -> ValueError:
    return ValueError(
        f"column {name!r} holds dates or durations ({dtype}). Give it as numbers in a unit that "
        "you choose, as in (t - t.min()) / np.timedelta64(1, 'D'), or leave it out."
    )
