"""Labels: finding the distinct ones, and the order in which they stand.

Labels are sorted, so that neither the order of rows nor a split into chunks changes them. Only an
order that the user declared is kept instead.
"""

import decimal
import numbers
import operator
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import jit
from mmgrid_kernels.labels import number_rows
from mmgrid_kernels.rows import look_up

type Labels = tuple[Any, ...]

# Below this many items, a dictionary is done before a kernel has been called.
_FEW = 512
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})


def is_missing_type(kind: type) -> bool:
    """Tell the types of None, of pandas' NA and NaT, and of NumPy's masked constant."""
    return kind.__name__ in _MISSING_TYPES


def is_missing(label: Any) -> bool:
    return is_missing_type(type(label)) or bool(label != label)


def mark_missing(labels: Sequence[Any]) -> NDArray[np.bool_]:
    """Do `is_missing` for each label, without a call of it unless their types need one."""
    odd = any(map(is_missing_type, set(map(type, labels))))
    marks = map(is_missing, labels) if odd else map(operator.ne, labels, labels, strict=True)
    return np.fromiter(marks, bool, len(labels))


def is_number_type(kind: type) -> bool:
    return issubclass(kind, numbers.Real | decimal.Decimal) and kind is not np.timedelta64


def are_numbers(labels: Iterable[Any]) -> bool:
    """Tell whether all labels are numbers; booleans are 0 and 1."""
    return all(map(is_number_type, set(map(type, labels))))


def plain(labels: Iterable[Any]) -> Labels:
    """Turn NumPy's numbers and strings into Python's."""
    labels = tuple(labels)
    if not any(issubclass(kind, np.generic) for kind in set(map(type, labels))):
        return labels
    return tuple(
        label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufSU" else label
        for label in labels
    )


def refuse_respellings(labels: Iterable[Any], way_out: str) -> None:
    """Refuse words that differ only in case, spaces or encoding. Codes, as "Aa" and "aa", may."""
    seen: dict[str, str] = {}
    for label in labels:
        word = unicodedata.normalize("NFKC", label).strip().casefold() if type(label) is str else ""
        if len(word) > 2 and (other := seen.setdefault(word, label)) != label:
            raise ValueError(
                f"the labels {other!a} and {label!a} look like one, spelt in two ways. Make them "
                f"alike, as in column.str.strip().str.lower(); or, if they differ, {way_out}."
            )


def sort_labels(labels: Iterable[Any]) -> Labels:
    labels = tuple(labels)
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(sorted(labels, key=lambda label: (type(label).__name__, repr(label))))


def merge_labels(left: Labels, right: Labels) -> Labels:
    """Return the union: sorted if both are, and otherwise with new labels after the declared."""
    union = dict.fromkeys(left + right)
    if len(union) in (len(left), len(right)):
        return left if len(union) == len(left) else right
    declared = [labels for labels in (left, right) if labels != sort_labels(labels)]
    if not declared:
        return sort_labels(union)
    pairs = enumerate(zip(declared[0], declared[-1], strict=False))
    kept = declared[0][: next((i for i, (a, b) in pairs if a != b), len(declared[0]))]
    return kept + sort_labels(union.keys() - set(kept))


def tidy(codes: NDArray[Any], found: Sequence[Any]) -> tuple[NDArray[np.int32], Labels]:
    """Recode indices into `found` as indices into its sorted, distinct labels; missing is -1.

    The codes may be overwritten.
    """
    found = plain(found)
    labels = sort_labels({label for label in found if not is_missing(label)})
    places = dict(zip(labels, range(len(labels)), strict=True))
    recoding = [-1 if is_missing(label) else places[label] for label in found]
    return _recoded(codes, np.array([*recoding, -1], np.int32)), labels


def _recoded(codes: NDArray[Any], recoding: NDArray[np.int32]) -> NDArray[np.int32]:
    if len(codes) < _FEW:
        return recoding[codes]
    out = np.require(codes, np.int32, ["C", "A", "W"])
    look_up(jit.tasks(len(out)), recoding, out)
    return out


def factorise(array: NDArray[Any]) -> tuple[NDArray[np.int32], Labels]:
    """Return codes and labels for a 1-D array of numbers, strings or hashable objects."""
    if array.dtype.kind == "T":
        array = array.astype(object)
    if len(array) < _FEW or array.itemsize == 0:
        return _factorise_items(array.tolist())
    codes, examples = number_by_bytes(np.ascontiguousarray(array))
    recoding, labels = _factorise_items(array[examples].tolist())
    return _recoded(codes, recoding), labels


def _factorise_items(items: list[Any]) -> tuple[NDArray[np.int32], Labels]:
    places: dict[Any, int] = dict.fromkeys(items, 0)
    found = list(places)
    places.update(zip(found, range(len(found)), strict=True))
    return tidy(np.fromiter(map(places.__getitem__, items), np.intp, len(items)), found)


def number_by_bytes(array: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return a code for each item and an example of each code. Objects compare by address."""
    word = next(size for size in (8, 4, 1) if array.itemsize % size == 0)
    rows = np.frombuffer(array.data, f"u{word}").reshape(len(array), array.itemsize // word)
    codes, examples = np.empty(len(array), np.int32), np.empty(1 << 10, np.int64)
    row = found = 0
    for part in jit.slices(len(array), 8 * rows.shape[1]):
        while row < part.stop:
            if found == len(examples):
                examples = np.resize(examples, 4 * found)
            slots = np.zeros(2 * len(examples), np.int32)
            row, found = number_rows(rows, row, part.stop, found, slots, examples, codes)
    return codes, examples[:found]
