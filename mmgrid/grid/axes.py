"""The axes of a grid: one for each variable, found by name or by position."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record, Saved
from mmgrid._columns import Column, as_column, as_columns, default_names, has_names
from mmgrid._display import Summarised
from mmgrid.grid.axis import Axis, locate_columns


class Located(NamedTuple):
    """`Axis.locate` of m points on k axes, as (k, m) arrays; `single` if one point was given."""

    cells: NDArray[np.int32]
    fractions: NDArray[np.float64]
    inside: NDArray[np.bool_]
    single: bool


class Axes(Saved, Summarised, Sequence[Axis]):
    """A sequence of :class:`Axis` with distinct names, as :func:`make_axes` returns.

    Examples
    --------
    >>> axes = mg.Axes([mg.Axis("depth", edges=[0, 1, 3]), mg.Axis("soil", labels=["a", "b"])])
    >>> axes.names, axes.shape
    (('depth', 'soil'), (2, 2))
    >>> axes["soil"] == axes[1]
    True
    """

    __slots__ = ("_axes",)

    def __init__(self, axes: Iterable[Axis] = ()) -> None:
        self._axes = tuple(axes)
        if not all(isinstance(axis, Axis) for axis in self._axes):
            raise TypeError("Axes are made of Axis objects: mg.Axes([mg.Axis('x', edges=[0, 1])])")
        if len(set(self.names)) < len(self):
            raise ValueError(f"each variable can stand only once, unlike in {list(self.names)}")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([axis.name for axis in self._axes])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self._axes))

    def __len__(self) -> int:
        return len(self._axes)

    def __iter__(self) -> Iterator[Axis]:
        return iter(self._axes)

    def __contains__(self, item: object) -> bool:
        return item in (self.names if isinstance(item, str) else self._axes)

    @overload
    def __getitem__(self, key: int | str) -> Axis: ...
    @overload
    def __getitem__(self, key: slice) -> Axes: ...
    def __getitem__(self, key: int | str | slice) -> Axis | Axes:
        if isinstance(key, slice):
            return Axes(self._axes[key])
        return self._axes[self.index(key)]

    def __repr__(self) -> str:
        lines = [f"  {axis.name}: {axis.describe()}" for axis in self]
        return "\n".join([f"Axes of shape {self.shape}", *lines])

    def index(self, key: int | str | Axis) -> int:  # type: ignore[override]
        """Return the position of a variable, given by its name or its position."""
        if isinstance(key, Axis):
            return self._axes.index(key)
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(
                    f"there is no variable {key}: the variables are {list(self.names)}"
                )
            return operator.index(key) % len(self)
        if not isinstance(key, str) or key not in self.names:
            raise ValueError(f"unknown variable {key!r}: the variables are {list(self.names)}")
        return self.names.index(key)

    def select(self, keys: Iterable[int | str]) -> Axes:
        """Return the axes with the given names or positions, in that order."""
        return Axes(self[key] for key in keys)

    def locate(self, points: Any) -> Located:
        """Locate rows of data, in any form that a grid takes, or a single point."""
        columns, single = self.columns(points)
        return Located(*locate_columns(self, columns), single)

    def columns(self, points: Any) -> tuple[tuple[Column, ...], bool]:
        """Return `points` as one column an axis, and whether they were a single point.

        A mapping may give one value for some variables and many for others. With one variable a
        flat sequence is many points; with more, it is one.
        """
        if len(self) > 1 and hasattr(points, "keys") and np.ndim(points) == 1:  # a frame's row
            by_name = {str(key): points[key] for key in points.keys()}  # noqa: SIM118
            points = by_name if by_name.keys() >= set(self.names) else list(points)
        if isinstance(points, Mapping):
            return self._broadcast(points)
        single = _is_scalar(points)
        if single:
            points = [points]
        elif len(self) > 1 and not has_names(points) and len(points):
            first = points[0] if isinstance(points, list | tuple) else None
            single = np.ndim(points) == 1 if first is None else _is_scalar(first)
            if single:
                points = points[None] if isinstance(points, np.ndarray) else [list(points)]
        return as_columns(points, self.names), single

    def _broadcast(self, points: Mapping[Any, Any]) -> tuple[tuple[Column, ...], bool]:
        wanted = {str(key): values for key, values in points.items() if str(key) in self.names}
        lengths = [len(values) for values in wanted.values() if not _is_scalar(values)]
        for name, values in wanted.items():
            if _is_scalar(values):
                wanted[name] = as_column([np.asarray(values)[()]], name)[
                    np.zeros(lengths[0] if lengths else 1, np.intp)
                ]
        named = {str(key): None for key in points} | wanted
        return as_columns(named, self.names), not lengths

    def _record(self) -> Record:
        return {"axes": list(self._axes)}

    @classmethod
    def _restore(cls, record: Record) -> Self:
        return cls(record["axes"])


def as_axes(axes: Any, names: Sequence[str] | None = None) -> Axes:
    """Normalise `Axes`, one `Axis`, or one array of edges a variable, in a list or by name.

    Edges in a list take `names`, by default x1, x2, ... A flat array is the edges of one variable.
    """
    if isinstance(axes, Axes):
        return axes
    if isinstance(axes, Mapping):
        return Axes(_as_axis(item, str(name), rename=True) for name, item in axes.items())
    if not isinstance(axes, Axis) and (_is_scalar(axes) or not len(axes)):
        raise ValueError(
            f"axes must be Axes, or one array of edges a variable, not {axes!r}. For a number of "
            "cells, use bins=."
        )
    items = [axes] if isinstance(axes, Axis) or _is_scalar(next(iter(axes))) else list(axes)
    if names is None or names_itself(items):
        names = default_names(len(items))
    if len(names) != len(items):
        raise ValueError(
            f"there are edges for {len(items)} variables, but the variables are {list(names)}. "
            "Give one array of edges for each, or pick some by name: {'x': edges}."
        )
    return Axes(map(_as_axis, items, names, strict=True))


def names_itself(axes: Any) -> bool:
    """Tell whether `axes`, in any form that `as_axes` takes, names all of its variables."""
    if isinstance(axes, Axes | Axis | Mapping):
        return True
    return isinstance(axes, list | tuple) and all(isinstance(item, Axis) for item in axes)


def _as_axis(item: Any, name: str, rename: bool = False) -> Axis:
    if isinstance(item, Axis):
        return item.renamed(name) if rename else item
    return Axis(name, edges=item)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")
