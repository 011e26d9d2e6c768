"""The one file format: a NumPy ``.npz`` archive of plain arrays and a JSON header, no pickle.

A saved class describes itself as a *record*: a dict of arrays, labels, numbers and other saved
values, nested in dicts, lists and tuples. The record also defines equality and pickling.
"""

import abc
import datetime
import decimal
import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1

type Record = dict[str, Any]
type Arrays = dict[str, NDArray[Any]]

# Labels that JSON has no type for: how each becomes JSON, and how it comes back.
_LABEL_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: (repr, float),
    bytes: (bytes.hex, bytes.fromhex),
    decimal.Decimal: (str, decimal.Decimal),
    datetime.date: (datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: (datetime.time.isoformat, datetime.time.fromisoformat),
    datetime.datetime: (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.timedelta: (
        lambda span: span // datetime.timedelta.resolution,
        lambda count: count * datetime.timedelta.resolution,
    ),
}
_LABEL_READERS = {kind.__name__: read for kind, (_, read) in _LABEL_TYPES.items()}


class Saved(abc.ABC):
    """A value that can be saved, loaded, compared and pickled, given its record."""

    __slots__ = ()
    _classes: ClassVar[dict[str, type[Saved]]] = {}

    def __init_subclass__(cls) -> None:
        Saved._classes.setdefault(cls.__name__, cls)

    @abc.abstractmethod
    def _record(self) -> Record:
        """Describe this value in full."""

    @classmethod
    @abc.abstractmethod
    def _restore(cls, record: Record) -> Self:
        """Rebuild a value, raising ValueError on anything that a kernel could not trust."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this value to `path`, for :func:`mmgrid.load`.

        The write is atomic: if it fails or is killed, a file already at `path` stays whole.
        """
        arrays: Arrays = {}
        header = {"version": FORMAT_VERSION, "value": _encode(self, arrays)}
        arrays["mmgrid"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        _write_atomically(Path(path).resolve(), arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Saved) or type(other) is not type(self):
            return NotImplemented
        return self is other or _same(self._record(), other._record())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._restore, (self._record(),)


def load(path: str | os.PathLike[str]) -> Any:
    """Read axes, a grid, context counts or a model that ``save`` wrote.

    Parameters
    ----------
    path : str or path
        The file. Nothing in it is executed.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, not mmgrid's, or from a newer mmgrid.

    Examples
    --------
    >>> counts = mg.count_contexts("xyxyy", order=1)
    >>> counts.save("counts.npz")
    >>> mg.load("counts.npz") == counts
    True
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                return _read(archive)
        except MemoryError:
            raise
        except Exception as error:  # a damaged file can fail in the zip, the JSON or any record
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise ValueError(
                f"cannot load {os.fspath(path)!r} as a file that mmgrid saved: {cause}"
            ) from error


def _read(archive: Any) -> Saved:
    if "mmgrid" not in archive:
        raise ValueError("it has no mmgrid header")
    header = json.loads(archive["mmgrid"].tobytes())
    if header["version"] != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {header['version']}, and this mmgrid reads version "
            f"{FORMAT_VERSION}. Upgrade mmgrid."
        )
    value = _decode(header["value"], archive)
    if not isinstance(value, Saved):
        raise ValueError("it holds no mmgrid value")
    return value


def _write_atomically(path: Path, arrays: Arrays) -> None:
    draft = path.with_name(f".mmgrid-{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        error.filename = os.fspath(path)  # the draft's name would mean nothing to the user
        raise
    finally:
        draft.unlink(missing_ok=True)


def _encode(value: Any, arrays: Arrays) -> Any:
    """Turn a record into JSON, in which an object is always ``{type: content}``."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind in _LABEL_TYPES:
        return {kind.__name__: _LABEL_TYPES[kind][0](value)}
    if kind is list:
        return [_encode(item, arrays) for item in value]
    if kind is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if kind is dict:
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, Saved):
        return {kind.__name__: _encode(value._record(), arrays)["dict"]}
    if isinstance(value, np.generic):
        return {"scalar": [value.dtype.str, value.tobytes().hex()]}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    raise TypeError(
        f"cannot save the label {value!r}, of type {kind.__name__}, without pickle. Use text, "
        "bytes, numbers, dates or tuples of these, as in column.astype(str), or use pickle.dump."
    )


def _decode(node: Any, archive: Any) -> Any:
    if isinstance(node, list):
        return [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in _LABEL_READERS:
        return _LABEL_READERS[kind](content)
    if kind == "tuple":
        return tuple(_decode(content, archive))
    if kind == "scalar":
        return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
    if kind == "array":
        array = archive[content]
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    record = {key: _decode(item, archive) for key, item in content.items()}
    return record if kind == "dict" else Saved._classes[kind]._restore(record)


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.array_equal(left, right, equal_nan=left.dtype.kind == right.dtype.kind == "f")
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return False
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right, strict=True))
    return bool(left == right or (left != left and right != right))
