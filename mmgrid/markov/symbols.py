"""One sequence as users hold it, reduced to an array of raw values and what they stand for."""

import ctypes
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._columns import as_column, as_columns

_utf8_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyUnicode_AsUTF8AndSize", ctypes.pythonapi)
)
_WORTH_SHARING = 1 << 16  # characters; a shorter string is quicker to copy
_CHARACTER_DTYPES = {np.dtype("S1"): np.uint8, np.dtype("U1"): np.uint32}


@dataclass(frozen=True, slots=True)
class Symbols:
    """Code points if `text`; places in `labels`, or -1, if there are labels; else plain numbers."""

    values: NDArray[Any]
    text: bool = False
    labels: tuple[Any, ...] | None = None
    missing: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, run: slice) -> Self:
        missing = None if self.missing is None else self.missing[run]
        return type(self)(self.values[run], self.text, self.labels, missing)

    @property
    def keys(self) -> NDArray[Any]:
        """The bits of the values, as signed integers."""
        return self.values.view(f"i{self.values.itemsize}")

    def labels_of(self, keys: NDArray[Any]) -> list[Any]:
        values = keys.view(self.values.dtype).tolist()
        if self.labels is not None:
            return [self.labels[value] if value >= 0 else None for value in values]
        return list(map(chr, values)) if self.text else values


def as_symbols(x: Any) -> Symbols:
    """Read a string, bytes, a 1-D array, a series, a frame of one column or a list of labels."""
    if isinstance(x, str):
        return Symbols(_code_points(x), text=True)
    if isinstance(x, bytes | bytearray):
        return Symbols(np.frombuffer(x, np.uint8), text=True)
    _require_one_sequence(x)
    if type(x) in (np.ndarray, np.memmap) and x.dtype in _CHARACTER_DTYPES:
        points = x.view(_CHARACTER_DTYPES[x.dtype])
        if points.all():  # a zero is the empty string
            return Symbols(points, text=True)
    column = as_columns(x)[0] if len(getattr(x, "shape", ())) == 2 else as_column(x, "x")
    return Symbols(column.values, labels=column.labels, missing=column.missing)


def symbol_runs(x: Any, size: int) -> Iterator[Symbols]:
    """Read one sequence `size` symbols at a time, so that no conversion copies all of it."""
    converted = not x.isascii() if isinstance(x, str) else isinstance(x, np.ndarray) and x.ndim == 1
    if converted:
        return (as_symbols(x[start : start + size]) for start in range(0, len(x), size))
    symbols = as_symbols(x)
    return (symbols[start : start + size] for start in range(0, len(symbols), size))


def _code_points(text: str) -> NDArray[Any]:
    if not text.isascii():
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    if len(text) < _WORTH_SHARING:
        return np.frombuffer(text.encode(), np.uint8)
    # An ASCII string is its own UTF-8, so a genome is read in place.
    memory: Any = (ctypes.c_char * len(text)).from_address(_utf8_address(text, None))
    memory.owner = text
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)


def _require_one_sequence(x: Any) -> None:
    many = "For one sequence a row, pass mg.Sequences(x); for one series a column, mg.MixedMarkov."
    if isinstance(x, Mapping | Set) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) == 0:
        raise TypeError(
            "a sequence is a string, bytes, a 1-D array, a series or a list of labels, not "
            f'{type(x).__name__}: pass "xyyx" or ["dry", "wet"], or mg.Sequences(reads) for many'
        )
    shape = getattr(x, "shape", ())
    if len(shape) > 1 and (isinstance(x, np.ndarray) or shape[1:] != (1,)):
        raise ValueError(f"one sequence must be 1-D, but this has shape {shape}. {many}")
    if isinstance(x, list | tuple) and x and isinstance(x[0], list | np.ndarray):
        raise ValueError(f"one sequence must be 1-D, but this is a list of sequences. {many}")
