"""Counting rows into cells. Counts add, so an array, a file in chunks and Dask are one fold.

Every row ends in exactly one place: a cell; the missing, if any of its values is; or the outside.
With weights, all three hold the rows' weight.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from mmgrid._cells import Cells
from mmgrid._chunks import as_chunks
from mmgrid._columns import Column, as_column, as_columns, has_names
from mmgrid.grid import extension
from mmgrid.grid.axes import Axes, as_axes, names_itself
from mmgrid.grid.axis import off_axis
from mmgrid.grid.breaks import choose_axes
from mmgrid.grid.reading import Reader, value_at
from mmgrid.grid.totals import Totals, batches, new_totals
from mmgrid_kernels import binning, jit

type Columns = Sequence[Column]

_STEPS_TO_EXTEND = 64
_OUTSIDE = ("raise", "extend", "drop")
_AXES_OPTIONS = ("bins", "breaks", "probs", "midpoints", "discrete")


class Counted(NamedTuple):
    """Mass on axes, and the mass that is in no cell."""

    axes: Axes
    cells: Cells
    n_missing: Any = 0
    n_outside: Any = 0


def count(
    data: Any,
    axes: Any = None,
    *,
    weights: Any = None,
    outside: str = "raise",
    progress: bool = False,
    **options: Any,
) -> Counted:
    """Count data, or its chunks, on `axes`, or on those that ``make_axes(**options)`` chooses.

    `weights` is one number a row, or the name of the column that holds them.
    """
    _check_options(axes, outside, options)
    chunks = as_chunks(data)
    if chunks is not None and not (weights is None or isinstance(weights, str)):
        raise ValueError(
            "with chunks, weights must be one of their columns, given by its name: weights='w'. "
            "The columns of an array are named x1, x2, ..."
        )
    if axes is None:
        data = as_columns(data) if chunks is None else chunks
        variables = functools.partial(_variables, weights if isinstance(weights, str) else None)
        axes = choose_axes(data, variables, progress, **options)
    start = functools.partial(
        _Counter, as_axes(axes) if names_itself(axes) else axes, weights, outside
    )
    if chunks is None:
        counter = start().take(data)
    else:
        counter = chunks.fold(start, _Counter.take, operator.add, progress=progress)
    if not counter.rows:
        raise ValueError("the data is empty: there are no rows to count")
    return counter.result()


def add(left: Counted, right: Counted) -> Counted:
    """Add counts whose axes are the same, or have grown from the same."""
    if set(left.axes.names) != set(right.axes.names):
        odd = min(set(left.axes.names) ^ set(right.axes.names))
        raise ValueError(
            f"the axes are incompatible: only one grid has {odd!r}, as the variables are "
            f"{list(left.axes.names)} and {list(right.axes.names)}. Take the same marginal of each."
        )
    if left.axes.names != right.axes.names:
        order = list(map(right.axes.index, left.axes.names))
        right = right._replace(axes=right.axes.select(order), cells=right.cells.marginal(order))
    axes = Axes(map(extension.union, left.axes, right.axes, strict=True))
    one, other = (
        part.cells.embed(axes.shape, list(map(extension.places, part.axes, axes, strict=True)))
        for part in (left, right)
    )
    missing, outside = left.n_missing + right.n_missing, left.n_outside + right.n_outside
    return Counted(axes, one + other, missing, outside)


class _Counter:
    """The counts so far: those settled, and running totals on the newest axes."""

    def __init__(self, axes: Any, weights: Any, outside: str) -> None:
        self.axes, self.weights, self.outside = axes, weights, outside
        self.rows, self._weight = 0, 0.0
        self._settled: list[Counted] = []
        self._totals: Totals | None = None
        self._given = Axes()

    def take(self, chunk: Any) -> _Counter:
        columns, weights = self._split(chunk)
        if weights is None:
            for rows in jit.slices(len(columns[0]), len(columns) + 3):
                self._count([column[rows] for column in columns], None)
        else:
            for *part, part_weights in batches([*columns, weights]):
                self._count(part, self._checked(part_weights))
        return self

    def __add__(self, other: _Counter) -> _Counter:
        both = _Counter(self.axes, self.weights, self.outside)
        both.rows, parts = self.rows + other.rows, self._parts() + other._parts()
        both._settled = [functools.reduce(add, parts)] if parts else []
        return both

    def result(self) -> Counted:
        return functools.reduce(add, self._parts())

    def _parts(self) -> list[Counted]:
        if self._totals is None:
            return self._settled
        cells, missing, outside = self._totals.result()
        # Under "extend", rows that were off the axes have been counted again since.
        running = Counted(self.axes, cells, missing, outside if self.outside == "drop" else 0)
        return [*self._settled, running]

    def _split(self, chunk: Any) -> tuple[Columns, Column | None]:
        """Return one column for each axis, and the weights."""
        names = self.axes.names if isinstance(self.axes, Axes) else None
        if not isinstance(self.weights, str):
            columns = as_columns(chunk, names)
            weights = None if self.weights is None else as_column(self.weights, "weights")
        elif names is not None and has_names(chunk):
            *rest, weights = as_columns(chunk, [*names, self.weights])
            columns = tuple(rest)
        else:
            everything = as_columns(chunk)
            (weights,) = as_columns(everything, [self.weights])
            columns = _variables(self.weights, everything)
        if weights is not None and len(weights) != len(columns[0]):
            raise ValueError(f"there are {len(weights):,} weights for {len(columns[0]):,} rows")
        self.axes = as_axes(self.axes, [column.name for column in columns])
        if len(self.axes) != len(columns):
            raise ValueError(
                f"the data has {len(columns)} columns beside its weights, but the variables are "
                f"{list(self.axes.names)}"
            )
        return columns, weights

    def _count(self, columns: Columns, weights: NDArray[Any] | None) -> None:
        if not (n := len(columns[0])):
            return
        off = self._add(columns, weights, {"drop": 0, "raise": 1, "extend": n}[self.outside])
        if len(off) and self.outside == "raise":
            self._refuse([column[off[:1]] for column in columns])
        for run in jit.slices(len(off), _STEPS_TO_EXTEND):
            strangers = [column[off[run]] for column in columns]
            self._grow(strangers)
            self._add(strangers, None if weights is None else weights[off[run]], 0)
        self.rows += n

    def _add(self, columns: Columns, weights: NDArray[Any] | None, wanted: int) -> NDArray[Any]:
        self._totals = self._totals or new_totals(self.axes.shape)
        return self._totals.add(self.axes, columns, weights, wanted)

    def _grow(self, strangers: Columns) -> None:
        # Growing from the given axes keeps the order of new labels free of the order of the rows.
        self._given = self._given or self.axes
        extended = map(extension.extend, self._given, strangers, strict=True)
        axes = Axes(map(extension.union, self.axes, extended, strict=True))
        if axes.shape != self.axes.shape and self._totals is not None:
            self._settled, self._totals = [self.result()], None
        self.axes = axes

    def _refuse(self, row: Columns) -> NoReturn:
        axis, column = next(pair for pair in zip(self.axes, row, strict=True) if off_axis(*pair)[0])
        raise ValueError(
            f"{axis.name!r} has the value {value_at(column, 0)!r}, which is off its axis of "
            f"{axis.describe()}. Pass outside='extend' to grow the axes, or outside='drop' to "
            "count such rows in n_outside."
        )

    def _checked(self, column: Column) -> NDArray[Any]:
        """Return weights as int64 if their type is whole, and otherwise as float64."""
        numbers = column.labels is None and column.missing is None
        weights = column.values if numbers else Reader([column]).floats()[0]
        whole, tasks = weights.dtype.kind != "f", jit.tasks(len(weights) / 4)
        plain, survey = (
            weights.astype(np.int64 if whole else float, copy=False),
            np.empty((tasks, 2)),
        )
        binning.survey_weights(tasks, plain, survey)
        self._weight += sum(survey[:, 1].tolist())
        if survey[:, 0].any() or not self._weight < (2.0**62 if whole else np.inf):
            if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
                raise ValueError(
                    f"weights must be finite and not negative, but one is {weights[bad[0]]}. "
                    "Give a row the weight 0 to leave it out."
                )
            raise ValueError("the weights are too large to add up. Scale them: w / w.max().")
        return plain


def _variables(weights: str | None, chunk: Any) -> tuple[Column, ...]:
    """Return the columns of a chunk, less the one named `weights`."""
    columns = tuple(column for column in as_columns(chunk) if column.name != weights)
    if not columns:
        raise ValueError(f"the data has no column to count beside its weights, {weights!r}")
    return columns


def _check_options(axes: Any, outside: str, options: dict[str, Any]) -> None:
    if outside not in _OUTSIDE:
        raise ValueError(f"outside must be one of {list(_OUTSIDE)}, not {outside!r}")
    if unknown := [option for option in options if option not in _AXES_OPTIONS]:
        raise TypeError(f"unknown option {unknown[0]}=: axes are chosen by {list(_AXES_OPTIONS)}")
    if axes is not None and (given := [key for key in options if options[key] is not None]):
        raise ValueError(f"{given[0]}= chooses axes, but axes were given. Pass one or the other.")
