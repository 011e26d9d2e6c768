"""A table of mass over cells, held whole or as its occupied cells.

Mass is int64 while it is a count and float64 once it has been weighted. Cells know positions only:
what a position means is an axis's business.
"""

import abc
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid import _dense
from mmgrid._dense import bits, require_dense, resized
from mmgrid._limits import require_memory
from mmgrid._tally import sum_rows
from mmgrid._values import frozen
from mmgrid_kernels import cells as kernels
from mmgrid_kernels import jit

type Array = NDArray[Any]
type Shape = tuple[int, ...]

#: A table with more cells than this (256 MB) keeps only those that are occupied.
DENSE_LIMIT = 1 << 25
_BLOCK = 1024


def fits_dense(shape: Sequence[int]) -> bool:
    """Tell whether a table of this shape is held whole."""
    return len(shape) <= _dense.MOST_AXES and math.prod(shape) <= DENSE_LIMIT


class Cells(abc.ABC):
    """Non-negative mass on the cells of a grid. Every operation returns new cells."""

    shape: Shape
    #: The stored mass: a value for each cell, or for each occupied one.
    mass: Array

    @functools.cached_property
    def total(self) -> Any:
        """All the mass, an int if it is a count."""
        mass = self.mass.ravel()
        if len(mass) < _BLOCK**2 // 8:
            return mass.sum().item()
        rest = len(mass) % _BLOCK
        return (mass[:rest].sum() + _dense.sum_out(mass[rest:].reshape(-1, _BLOCK), [0, 1])).item()

    @functools.cached_property
    def margins(self) -> list[Array]:
        """The mass of each cell of each axis."""
        return [self.marginal([axis]).dense() for axis in range(len(self.shape))]

    @abc.abstractmethod
    def dense(self) -> Array:
        """Return the whole table, read-only, or refuse if it cannot fit."""

    @abc.abstractmethod
    def occupied(self) -> tuple[Array, Array]:
        """Return the coordinates of the cells with mass, in lexicographic order, and that mass."""

    @abc.abstractmethod
    def marginal(self, axes: Sequence[int]) -> Cells:
        """Sum out all but `axes`, which come in the order given."""

    @abc.abstractmethod
    def transform(self, axis: int, matrix: Any) -> Cells:
        """Move the share ``matrix[i, j]`` of cell i along `axis` to new cell j.

        `matrix` is an array or a SciPy sparse matrix. An integer one keeps counts whole.
        """

    @abc.abstractmethod
    def contract(self, axis: int, weights: Array) -> list[Array]:
        """Return a dense table over the other axes for each row of `weights` along `axis`."""

    @abc.abstractmethod
    def select(self, axis: int, cells: Array) -> Cells:
        """Keep these distinct, increasing `cells` of `axis`."""

    @abc.abstractmethod
    def crop(self, axis: int, first: int, fractions: Array) -> Cells:
        """Keep a fraction of the mass of each cell in a run from `first`."""

    @abc.abstractmethod
    def fix(self, axis: int, cell: int) -> Cells:
        """Return the slice through one cell of `axis`, without that axis."""

    @abc.abstractmethod
    def lookup(self, cells: Array) -> Array:
        """Return the mass of (k, m) int32 `cells`, all of which are within the shape."""

    def embed(self, shape: Sequence[int], places: Sequence[Array]) -> Cells:
        """Move cell i of each axis to ``places[axis][i]`` in a table of another shape."""
        if tuple(shape) == self.shape and all((p == np.arange(len(p))).all() for p in places):
            return self
        coordinates, mass = self.occupied()
        moved = np.stack([place[coordinates[:, axis]] for axis, place in enumerate(places)], axis=1)
        return collect(shape, moved, mass)

    def __add__(self, other: Cells) -> Cells:
        if self.shape != other.shape:
            raise ValueError(f"cannot add cells of shapes {self.shape} and {other.shape}")
        limit = np.iinfo(np.int64).max if self.mass.dtype == other.mass.dtype == int else math.inf
        if self.total + other.total >= limit:
            raise OverflowError(f"counts of {self.total} and {other.total} are too large to add")
        if isinstance(self, DenseCells) or isinstance(other, DenseCells):
            return DenseCells(self.dense() + other.dense())
        coordinates, mass = map(np.concatenate, zip(self.occupied(), other.occupied(), strict=True))
        return collect(self.shape, coordinates, mass)


class DenseCells(Cells):
    """Every cell of a table. The array is not copied: its maker gives it up."""

    def __init__(self, table: Array) -> None:
        self.mass = frozen(_as_mass(table))
        self.shape = self.mass.shape

    def dense(self) -> Array:
        return self.mass

    def occupied(self) -> tuple[Array, Array]:
        flat, tasks = self.mass.ravel().view(np.int64), jit.tasks(self.mass.size / 4)
        counts = np.empty(tasks, np.int64)
        kernels.count_occupied(tasks, flat, counts)
        ends = counts.cumsum()
        coordinates = np.empty((ends[-1], len(self.shape)), np.int32)
        mass = np.empty(ends[-1], np.int64)
        kernels.list_occupied(tasks, flat, np.array(self.shape), ends, coordinates, mass)
        return coordinates, mass.view(self.mass.dtype)

    def marginal(self, axes: Sequence[int]) -> Cells:
        table = _dense.sum_out(self.mass, [i for i in range(len(self.shape)) if i not in axes])
        return DenseCells(table.transpose([*map(sorted(axes).index, axes)]))

    def transform(self, axis: int, matrix: Any) -> Cells:
        old, new, shares = _entries(matrix, self.shape[axis])
        n = matrix.shape[1]
        firsts, stops = np.full(n, self.shape[axis]), np.zeros(n, np.int64)
        np.minimum.at(firsts, new, old)
        np.maximum.at(stops, new, old + 1)
        offsets = np.append(0, np.maximum(stops - firsts, 0).cumsum())
        weights = np.bincount(offsets[new] + old - firsts[new], shares, offsets[-1]).astype(float)
        table = _dense.banded_product(self.mass, axis, firsts, offsets, weights)
        return DenseCells(_dense.like(table, self.mass) if shares.dtype.kind == "i" else table)

    def contract(self, axis: int, weights: Array) -> list[Array]:
        rows, n = weights.shape
        bands = np.zeros(rows, np.int64), np.arange(0, n * rows + 1, n), weights.ravel()
        sums = _dense.banded_product(self.mass, axis, *bands)
        return [sums[(slice(None),) * axis + (row, ...)] for row in range(rows)]

    def select(self, axis: int, cells: Array) -> Cells:
        return DenseCells(self.mass.take(cells, axis))

    def crop(self, axis: int, first: int, fractions: Array) -> Cells:
        cut = np.flatnonzero(fractions < 1)
        table = _dense.copy_run(self.mass, axis, first, len(fractions), as_floats=len(cut) > 0)
        for cell in cut:  # at most the two ends
            _dense.around(table, axis)[:, cell] *= fractions[cell]
        return DenseCells(table)

    def fix(self, axis: int, cell: int) -> Cells:
        return DenseCells(_dense.copy_run(self.mass, axis, cell, 1, as_floats=False).squeeze(axis))

    def lookup(self, cells: Array) -> Array:
        return _dense.gather(self.mass, cells)


class SparseCells(Cells):
    """The occupied cells of a table, as distinct rows of coordinates in lexicographic order.

    Rows stand in for flat indices, which overflow at 100^10 cells.
    """

    def __init__(self, shape: Sequence[int], coordinates: Array, mass: Array) -> None:
        self.shape = tuple(map(int, shape))
        if not mass.all():
            coordinates, mass = coordinates[mass != 0], mass[mass != 0]
        self.coordinates = frozen(np.ascontiguousarray(coordinates, np.int32))
        self.mass = frozen(_as_mass(mass))

    def dense(self) -> Array:
        return frozen(_scattered(self.shape, self.coordinates, self.mass, range(len(self.shape))))

    def occupied(self) -> tuple[Array, Array]:
        return self.coordinates, self.mass

    def marginal(self, axes: Sequence[int]) -> Cells:
        shape = [self.shape[axis] for axis in axes]
        if fits_dense(shape):
            return DenseCells(_scattered(self.shape, self.coordinates, self.mass, axes))
        if list(axes) == list(range(len(self.shape))):
            return self
        return collect(shape, self.coordinates.take(axes, axis=1), self.mass)

    def transform(self, axis: int, matrix: Any) -> Cells:
        old, new, shares = _entries(matrix, self.shape[axis])
        order, spread = np.argsort(old, kind="stable"), np.bincount(old, minlength=self.shape[axis])
        cells = self.coordinates[:, axis]
        copies = spread[cells]
        n = int(copies.sum())
        what = f"spreading {len(cells):,} occupied cells over {n:,}"
        way_out = "Take the variables that you need first: g.marginal('x1', 'x2')."
        require_memory(n * (8 * len(self.shape) + 32), what, way_out)
        entry = order[np.repeat(spread.cumsum()[cells] - copies.cumsum(), copies) + np.arange(n)]
        coordinates = np.repeat(self.coordinates, copies, axis=0)
        coordinates[:, axis] = new[entry]
        shape = resized(self.shape, axis, matrix.shape[1])
        return collect(shape, coordinates, np.repeat(self.mass, copies) * shares[entry])

    def contract(self, axis: int, weights: Array) -> list[Array]:
        cells, others = self.coordinates[:, axis], np.delete(range(len(self.shape)), axis).tolist()
        return [
            _scattered(self.shape, self.coordinates, self.mass * row[cells], others)
            for row in weights
        ]

    def select(self, axis: int, cells: Array) -> Cells:
        return _in_order(resized(self.shape, axis, len(cells)), *self._rows_in(axis, cells))

    def crop(self, axis: int, first: int, fractions: Array) -> Cells:
        coordinates, mass = self._rows_in(axis, first + np.arange(len(fractions)))
        mass = mass if (fractions == 1).all() else mass * fractions[coordinates[:, axis]]
        return _in_order(resized(self.shape, axis, len(fractions)), coordinates, mass)

    def fix(self, axis: int, cell: int) -> Cells:
        coordinates, mass = self._rows_in(axis, np.array([cell]))
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return _in_order(shape, np.delete(coordinates, axis, axis=1), mass)

    def lookup(self, cells: Array) -> Array:
        found, mass = np.empty(cells.shape[1], np.int64), self.mass.view(np.int64)
        kernels.find_rows(jit.tasks(100 * len(found)), self.coordinates, mass, cells, found)
        return found.view(self.mass.dtype)

    def _rows_in(self, axis: int, cells: Array) -> tuple[Array, Array]:
        """Return the rows in some `cells` of `axis`, which are numbered afresh, and their mass."""
        wanted, marks = np.zeros(self.shape[axis], bool), np.empty(len(self.mass), bool)
        wanted[cells] = True
        kernels.mark_rows(jit.tasks(len(marks)), self.coordinates, axis, wanted, marks)
        rows = np.flatnonzero(marks)
        coordinates = self.coordinates.take(rows, 0)
        coordinates[:, axis] = (wanted.cumsum(dtype=np.int32) - 1).take(coordinates[:, axis])
        return coordinates, self.mass.take(rows)


def collect(shape: Sequence[int], coordinates: Array, mass: Array) -> Cells:
    """Sum mass at (m, k) coordinates within `shape`, in any order and with repeats, into cells."""
    coordinates, mass = np.asarray(coordinates, np.int32), _as_mass(mass)
    if not fits_dense(shape):
        coordinates, mass = sum_rows(coordinates, mass)
    return _in_order(shape, coordinates, mass)


def cells_record(cells: Cells) -> dict[str, Array]:
    """Return the arrays to save. Their form follows from the mass, so equal cells record alike."""
    size, k = math.prod(cells.shape), len(cells.shape)
    if fits_dense(cells.shape) or 8 * size <= (4 * k + 8) * int(np.count_nonzero(cells.mass)):
        return {"mass": cells.dense()}
    return dict(zip(("coordinates", "mass"), cells.occupied(), strict=True))


def restore_cells(shape: Shape, record: dict[str, Any]) -> Cells:
    """Rebuild cells of this shape from their record, trusting nothing in it."""
    if "coordinates" not in record:
        return checked_cells(record["mass"], shape)
    coordinates, mass = np.asarray(record["coordinates"]), _checked_mass(record["mass"])
    if (
        coordinates.dtype.kind != "i"
        or mass.ndim != 1
        or coordinates.shape != (len(mass), len(shape))
    ):
        raise ValueError(f"the occupied cells are not rows of {len(shape)} whole coordinates")
    if ((coordinates < 0) | (coordinates >= shape)).any():
        raise ValueError(f"an occupied cell is outside the shape {shape}")
    return collect(shape, coordinates, mass)


def checked_cells(counts: Any, shape: Shape) -> Cells:
    """Return a copy of a user's table as cells, or say what is wrong with it."""
    if np.shape(counts) != shape:
        raise ValueError(
            f"counts have shape {np.shape(counts)}, but the axes have {shape} cells. An axis of n "
            "cells has n + 1 edges: Grid.from_counts([3, 5], [[0, 1, 2]])"
        )
    return DenseCells(_checked_mass(counts))


def _checked_mass(counts: Any) -> Array:
    values = np.asarray(counts)
    if values.dtype.kind not in "biuf" or np.ma.is_masked(counts):
        kind = "masked" if values.dtype.kind in "biuf" else f"of dtype {values.dtype}"
        raise ValueError(f"counts must be numbers, but these are {kind}. Use 0 for an empty cell.")
    if not values.min(initial=0) >= 0:
        cell = tuple(np.argwhere(~(values >= 0))[0].tolist())
        raise ValueError(f"counts must be 0 or more, but cell {cell} holds {values[cell]}")
    with np.errstate(over="ignore"):
        total = values.sum(dtype=float)
    if total >= (math.inf if values.dtype.kind == "f" else 2.0**63):
        raise ValueError(f"counts sum to {total:g}, which is too large. Pass smaller floats.")
    return np.array(values, np.float64 if values.dtype.kind == "f" else np.int64, order="C")


def _in_order(shape: Sequence[int], coordinates: Array, mass: Array) -> Cells:
    if fits_dense(shape):
        return DenseCells(_scattered(shape, coordinates, mass, range(len(shape))))
    return SparseCells(shape, coordinates, mass)


def _as_mass(values: Array) -> Array:
    return np.asarray(values, np.float64 if values.dtype.kind == "f" else np.int64, order="C")


def _scattered(shape: Sequence[int], coordinates: Array, mass: Array, axes: Sequence[int]) -> Array:
    """Sum rows of mass into a dense table over `axes`."""
    kept = [shape[axis] for axis in axes]
    require_dense(kept)
    table = np.zeros(kept, mass.dtype)
    steps, flat = _dense.strides(kept, range(len(kept))), table.reshape(-1).view(np.int64)
    kernels.scatter(coordinates, np.array(axes, np.int64), steps, *bits(mass), flat)
    return table


def _entries(matrix: Any, n: int) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values of the nonzero entries of a matrix of `n` rows."""
    if matrix.shape[0] != n:
        raise ValueError(f"a matrix of shape {matrix.shape} cannot move the mass of {n} cells")
    if isinstance(matrix, np.ndarray):
        old, new = np.nonzero(matrix)
        return old, new, _as_mass(matrix[old, new])
    entries = matrix.tocoo()
    return entries.row.astype(np.int64), entries.col.astype(np.int64), _as_mass(entries.data)
