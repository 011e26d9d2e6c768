"""Columns as the grid's kernels read them: as float64, straight from where they lie in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._columns import Column
from mmgrid._labels import are_numbers
from mmgrid_kernels.columns import INEXACT, LARGEST_EXACT, converter, read_columns

#: The position of each label on an axis whose labels are not numbers; None for any other axis.
type Positions = Mapping[Any, int] | None


class Reader:
    """The table that describes columns to a kernel, and the memory that it points into.

    A column with positions is read as the positions of its labels, and as infinity, which is off
    every axis, where it has another label. Any other column must be numbers.
    """

    def __init__(self, columns: Sequence[Column], positions: Iterable[Positions] = ()) -> None:
        self.columns, self._arrays = columns, list[NDArray[Any]]()
        places = list(positions) or [None] * len(columns)
        self.table = np.array(list(map(self._describe, columns, places, strict=True)), np.int64)

    def __len__(self) -> int:
        return len(self.columns[0])

    def floats(self) -> NDArray[np.float64]:
        """Return a (k, n) copy of what the kernels see."""
        out = np.empty((len(self.columns), len(self)))
        read_columns(self.table, out)
        self.check_exact()
        return out

    def check_exact(self) -> None:
        """Raise if a kernel has met integers that it could not tell apart."""
        for column, inexact in zip(self.columns, self.table[:, INEXACT].tolist(), strict=True):
            if inexact:
                raise _inexact_error(column.name)

    def _describe(self, column: Column, positions: Positions) -> list[int]:
        lookup = None
        if positions is not None:
            column = column.labelled()
            lookup = np.array([np.nan, *(positions.get(x, np.inf) for x in column.labels or ())])
        elif column.labels is not None:
            lookup = np.concatenate([[np.nan], label_numbers(column.labels, column.name)])
        values, mask = column.values, column.missing
        row = [self._address(values), values.strides[0], ord(values.dtype.kind), values.itemsize]
        row += [not values.dtype.isnative]
        row += [0, 0] if mask is None else [self._address(mask), mask.strides[0]]
        row += [0, 0] if lookup is None else [self._address(lookup), len(lookup)]
        plain = values.dtype == np.float64 and mask is None and lookup is None
        return [*row, 0 if plain else converter(), 0]

    def _address(self, array: NDArray[Any]) -> int:
        self._arrays.append(array)
        return array.ctypes.data


def value_at(column: Column, row: int) -> Any:
    """Return one value that is not missing, as the user gave it."""
    value = column.values[row].item()
    return value if column.labels is None else column.labels[value]


def label_numbers(labels: Sequence[Any], name: str) -> NDArray[np.float64]:
    """Return labels as floats, or say why they are not numbers."""
    if not are_numbers(labels):
        raise text_error(labels, name)
    if any(abs(label) >= LARGEST_EXACT for label in labels if isinstance(label, int)):
        raise _inexact_error(name)
    return np.array(labels, np.float64)


def number_labels(values: NDArray[np.float64]) -> list[Any]:
    """Return floats as labels. Whole ones become integers, so the dtype does not show."""
    labels = values.astype(object)
    whole = (np.floor(values) == values) & (np.abs(values) < LARGEST_EXACT)
    labels[whole] = values[whole].astype(np.int64)
    return labels.tolist()


def strays(labels: Iterable[Any]) -> list[Any]:
    """Return the labels that are not numbers and do not spell one."""
    return [label for label in labels if not _spells_number(label)]


def text_error(labels: Iterable[Any], name: str, otherwise: str = "") -> ValueError:
    found = strays(labels)
    what = f"has values that are not numbers: {listing(found)}" if found else "is numbers as text"
    return ValueError(
        f"column {name!r} {what}. Convert it, as in pd.to_numeric(data[{name!r}], "
        f"errors='coerce'), which makes any stray value missing{otherwise}."
    )


def listing(items: Sequence[Any], most: int = 8) -> str:
    """Show the first few of some labels or numbers."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def _spells_number(label: Any) -> bool:
    try:
        float(label)
    except TypeError, ValueError:
        return False
    return True


def _inexact_error(name: str) -> ValueError:
    return ValueError(
        f"column {name!r} has integers of 2^53 or more, which float64 cannot tell apart. Subtract "
        "an origin, as in x - x.min(); or round them on purpose, with x.astype(float); or count "
        "them as labels, with x.astype(str) and discrete=."
    )
