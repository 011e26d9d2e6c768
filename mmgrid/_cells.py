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

from mmgrid._limits import require_memory
from mmgrid._tally import sum_rows
from mmgrid._values import frozen
from mmgrid_kernels import cells as kernels
from mmgrid_kernels import jit

Array = NDArray[Any]
Shape = tuple[int, ...]

#: A table with more cells than this (256 MB) keeps only those that are occupied.
DENSE_LIMIT = 1 << 25
_BLOCK = 1024
_MOST_ARRAY_AXES = 63  # NumPy's 64, less one for the probabilities of a table of quantiles


def fits_dense(shape: Sequence[int]) -> bool:
    """Tell whether a table of this shape is held whole."""
    return len(shape) <= _MOST_ARRAY_AXES and math.prod(shape) <= DENSE_LIMIT


def require_dense(shape: Sequence[int]) -> None:
    """Refuse a whole table of this shape if it cannot fit."""
    way_out = "Use fewer bins, or take the variables that you need first: g.marginal('x1', 'x2')."
    what = f"a dense table of {' x '.join(map(str, shape))} cells"
    require_memory(8 * math.prod(shape), what, way_out)
    if len(shape) > _MOST_ARRAY_AXES:
        raise ValueError(f"{what} has more than {_MOST_ARRAY_AXES} axes. {way_out}")


def around(table: Array, axis: int) -> Array:
    """View a table as (cells before, cells along, cells after) `axis`."""
    shape = table.shape
    return table.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def strides(shape: Sequence[int], axes: Sequence[int]) -> Array:
    """Return each axis's step in a flat table over `axes`, in that order; 0 for the others."""
    steps, step = np.zeros(len(shape), np.int64), 1
    for axis in reversed(axes):
        steps[axis], step = step, step * shape[axis]
    return steps


def gather(table: Array, cells: Array) -> Array:
    """Return a table's values at (k, m) `cells`, all of which are within its shape."""
    out = np.empty(cells.shape[1], table.dtype)
    steps = strides(table.shape, range(table.ndim))
    kernels.gather(jit.tasks(cells.size), table.ravel(), steps, cells, out)
    return out


class Cells(abc.ABC):
    """Non-negative mass on the cells of a grid. Every operation returns new cells."""

    shape: Shape
    #: The stored mass: a value for each cell, or for each occupied one.
    mass: Array

    @functools.cached_property
    def total(self) -> Any:
        """All the mass, an int if it is a count."""
        mass = self.mass.ravel()
        rest = len(mass) % _BLOCK
        if len(mass) < _BLOCK**2 // 4:
            return mass.sum().item()
        blocks = _weighted_sum(mass[rest:].reshape(-1, _BLOCK), 1, np.ones(_BLOCK, mass.dtype))
        return (mass[:rest].sum() + blocks.sum()).item()

    @abc.abstractmethod
    def dense(self) -> Array:
        """Return the whole table, read-only, or refuse if it cannot fit."""

    @abc.abstractmethod
    def occupied(self) -> tuple[Array, Array]:
        """Return the coordinates of the cells with mass, in lexicographic order, and that mass."""

    @abc.abstractmethod
    def marginal(self, axes: Sequence[int]) -> "Cells":
        """Sum out all but `axes`, which come in the order given."""

    @abc.abstractmethod
    def transform(self, axis: int, matrix: Any) -> "Cells":
        """Move the share ``matrix[i, j]`` of cell i along `axis` to new cell j.

        `matrix` is an array or a SciPy sparse matrix. An integer one keeps counts whole.
        """

    @abc.abstractmethod
    def contract(self, axis: int, weights: Array) -> Array:
        """Return the dense table over the other axes of the weighted sums along `axis`."""

    @abc.abstractmethod
    def select(self, axis: int, cells: Array, fractions: Array | None = None) -> "Cells":
        """Keep these distinct, increasing `cells` of `axis`, or a fraction of the mass of each."""

    @abc.abstractmethod
    def fix(self, axis: int, cell: int) -> "Cells":
        """Return the slice through one cell of `axis`, without that axis."""

    @abc.abstractmethod
    def lookup(self, coordinates: Array) -> Array:
        """Return the mass at (m, k) coordinates, all of which are within the shape."""

    def crop(self, axis: int, first: int, fractions: Array) -> "Cells":
        """Keep a fraction of the mass of each cell in a run from `first`."""
        whole = bool((fractions == 1).all())
        return self.select(axis, first + np.arange(len(fractions)), None if whole else fractions)

    def embed(self, shape: Sequence[int], places: Sequence[Array]) -> "Cells":
        """Move cell i of each axis to ``places[axis][i]`` in a table of another shape."""
        if tuple(shape) == self.shape and all((p == np.arange(len(p))).all() for p in places):
            return self
        coordinates, mass = self.occupied()
        moved = np.stack([place[coordinates[:, axis]] for axis, place in enumerate(places)], axis=1)
        return collect(shape, moved, mass)

    def __add__(self, other: "Cells") -> "Cells":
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
        flat, tasks = self.mass.ravel(), jit.tasks(self.mass.size / 4)
        counts = np.empty(tasks, np.int64)
        kernels.count_occupied(tasks, flat, counts)
        ends = counts.cumsum()
        coordinates = np.empty((ends[-1], len(self.shape)), np.int32)
        mass = np.empty(ends[-1], flat.dtype)
        kernels.list_occupied(tasks, flat, np.array(self.shape), ends, coordinates, mass)
        return coordinates, mass

    def marginal(self, axes: Sequence[int]) -> Cells:
        table = self.mass
        others = [axis for axis in range(table.ndim) if axis not in axes]
        # The longest axis first leaves the least for the later sums to read.
        for axis in sorted(others, key=lambda axis: -self.shape[axis]):
            table = _weighted_sum(table, axis, np.ones(self.shape[axis], table.dtype))
        return DenseCells(table.squeeze(tuple(others)).transpose([*map(sorted(axes).index, axes)]))

    def transform(self, axis: int, matrix: Any) -> Cells:
        old, new, shares = _entries(matrix, self.shape[axis])
        n = matrix.shape[1]
        firsts, stops = np.full(n, self.shape[axis]), np.zeros(n, np.int64)
        np.minimum.at(firsts, new, old)
        np.maximum.at(stops, new, old + 1)
        offsets = np.append(0, np.maximum(stops - firsts, 0).cumsum())
        weights = np.zeros(offsets[-1], np.result_type(shares, self.mass))
        np.add.at(weights, offsets[new] + old - firsts[new], shares)
        return DenseCells(_banded_product(self.mass, axis, firsts, offsets, weights))

    def contract(self, axis: int, weights: Array) -> Array:
        return _weighted_sum(self.mass, axis, np.asarray(weights, float)).squeeze(axis)

    def select(self, axis: int, cells: Array, fractions: Array | None = None) -> Cells:
        weights = np.ones(len(cells), self.mass.dtype) if fractions is None else fractions
        offsets = np.arange(len(cells) + 1)
        return DenseCells(_banded_product(self.mass, axis, cells, offsets, weights))

    def fix(self, axis: int, cell: int) -> Cells:
        return DenseCells(self.mass.take(cell, axis))

    def lookup(self, coordinates: Array) -> Array:
        return gather(self.mass, coordinates.T)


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
        shape = _resized(self.shape, axis, matrix.shape[1])
        return collect(shape, coordinates, np.repeat(self.mass, copies) * shares[entry])

    def contract(self, axis: int, weights: Array) -> Array:
        weighted = self.mass * np.asarray(weights, float)[self.coordinates[:, axis]]
        others = [other for other in range(len(self.shape)) if other != axis]
        return _scattered(self.shape, self.coordinates, weighted, others)

    def select(self, axis: int, cells: Array, fractions: Array | None = None) -> Cells:
        places = np.full(self.shape[axis], -1, np.int32)
        places[cells] = np.arange(len(cells))
        place = places[self.coordinates[:, axis]]
        rows = np.flatnonzero(place >= 0)
        coordinates, mass, place = self.coordinates.take(rows, 0), self.mass[rows], place[rows]
        coordinates[:, axis] = place
        mass = mass if fractions is None else mass * fractions[place]
        return _in_order(_resized(self.shape, axis, len(cells)), coordinates, mass)

    def fix(self, axis: int, cell: int) -> Cells:
        rows = np.flatnonzero(self.coordinates[:, axis] == cell)
        coordinates = np.delete(self.coordinates[rows], axis, axis=1)
        return _in_order(self.shape[:axis] + self.shape[axis + 1 :], coordinates, self.mass[rows])

    def lookup(self, coordinates: Array) -> Array:
        rows = np.empty(len(coordinates), np.int64)
        wanted = np.asarray(coordinates, np.int32)
        kernels.find_rows(jit.tasks(100 * len(rows)), self.coordinates, wanted, rows)
        mass, found = np.zeros(len(rows), self.mass.dtype), rows >= 0
        mass[found] = self.mass[rows[found]]
        return mass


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


def _resized(shape: Shape, axis: int, n: int) -> Shape:
    return (*shape[:axis], n, *shape[axis + 1 :])


def _scattered(shape: Sequence[int], coordinates: Array, mass: Array, axes: Sequence[int]) -> Array:
    """Sum rows of mass into a dense table over `axes`."""
    kept = [shape[axis] for axis in axes]
    require_dense(kept)
    table = np.zeros(kept, mass.dtype)
    kernels.scatter(coordinates, strides(shape, axes), mass, table.reshape(-1))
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


def _weighted_sum(table: Array, axis: int, weights: Array) -> Array:
    return _banded_product(table, axis, np.array([0]), np.array([0, table.shape[axis]]), weights)


def _banded_product(
    table: Array, axis: int, firsts: Array, offsets: Array, weights: Array
) -> Array:
    shape = _resized(table.shape, axis, len(firsts))
    require_dense(shape)
    out = np.empty(shape, np.result_type(table, weights))
    work = table.size // table.shape[axis] * len(weights) / 8
    kernels.transform(
        jit.tasks(work), around(table, axis), firsts, offsets, weights, around(out, axis)
    )
    return out
