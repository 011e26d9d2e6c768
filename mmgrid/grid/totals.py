"""Running totals of rows on a table of fixed shape: for every cell, or for the occupied ones."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._cells import Cells, DenseCells, SparseCells, fits_dense
from mmgrid._columns import Column
from mmgrid._limits import require_memory
from mmgrid._tally import Tally, sum_rows
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import index_rows, read_against
from mmgrid.grid.reading import Reader
from mmgrid_kernels import binning, jit

type Array = NDArray[Any]
type Columns = Sequence[Column]

# Rows whose indices or weights are held at once.
_BATCH = 1 << 20
_LEAST_MERGED = 1 << 22
_NO_ROWS = np.empty(0, np.int64)


def batches(columns: Columns) -> Iterator[Columns]:
    """Cut columns into runs of rows that are cheap to copy."""
    if len(columns[0]) <= _BATCH:
        return iter([columns])
    starts = range(0, len(columns[0]), _BATCH)
    return ([column[start : start + _BATCH] for column in columns] for start in starts)


def _coordinates(axes: Axes, columns: Columns) -> tuple[Array, Array]:
    """Return (k, n) cells, and for each row 1 if it is missing, 0 if it is off, or less."""
    cells = np.array([index_rows([x], [column]) for x, column in zip(axes, columns, strict=True)])
    return cells, (cells - np.array(axes.shape, np.int32)[:, None]).max(axis=0)


class DenseTotals:
    """A total for every cell, then one for rows off the axes and one for incomplete rows."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._shape, self._tally = shape, Tally(math.prod(shape) + 2)

    def add(self, axes: Axes, columns: Columns, weights: Array | None, wanted: int) -> Array:
        """Count rows. Return those that are off the axes, or at least the first `wanted` ones."""
        reader, rulers = read_against(axes, columns)
        if weights is None:
            off = self._count(reader, rulers, wanted)
        else:
            off = self._weigh(reader, rulers, weights, wanted)
        reader.check_exact()
        return np.concatenate(off)

    def _weigh(self, reader: Reader, rulers: Array, weights: Array, wanted: int) -> list[Array]:
        totals = self._tally.totals
        if weights.dtype.kind == "f" and totals.dtype.kind != "f":
            totals = self._tally.totals = totals.astype(np.float64)
        weights, off = weights.astype(totals.dtype, copy=False), [_NO_ROWS]
        earlier, step = np.empty(0, np.int32), _BATCH // 8
        for start in [*range(0, len(weights), step), len(weights)]:
            indices, shared = np.empty(min(step, len(weights) - start), np.int32), np.zeros(2, int)
            adding = earlier, weights[start - len(earlier) : start], totals
            tasks = jit.tasks(len(rulers) * len(indices))
            binning.weigh_rows(tasks, reader.table, rulers, start, indices, shared, *adding)
            if wanted and shared[1]:
                off.append(start + np.flatnonzero(indices == len(totals) - 2))
            earlier = indices
        return off

    def _count(self, reader: Reader, rulers: Array, wanted: int) -> list[Array]:
        n, tally = len(reader), self._tally
        tasks = jit.tasks(len(rulers) * n)
        off = np.empty((tasks, min(wanted, -(-n // tasks)) + 1), np.int32)
        binning.count_rows(
            tasks, reader.table, rulers, n, tally.private(tasks, n), tally.totals, off
        )
        return [rows[: rows[-1]] for rows in off]

    def result(self) -> tuple[Cells, Any, Any]:
        """Return the cells, the missing mass and the mass off the axes."""
        totals = self._tally.counts()
        outside, missing = totals[-2:].tolist()
        return DenseCells(totals[:-2].reshape(self._shape)), missing, outside


class SparseTotals:
    """The same for occupied cells. Rows wait until they are as many as the cells that they join."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._shape, self._missing, self._outside = shape, 0, 0
        self._rows, self._mass = [np.empty((0, len(shape)), np.int32)], [np.empty(0, np.int64)]
        self._held = 0

    def add(self, axes: Axes, columns: Columns, weights: Array | None, wanted: int) -> Array:
        off, first = [_NO_ROWS], 0
        for part in [columns] if weights is not None else batches(columns):
            cells, state = _coordinates(axes, part)
            mass = np.ones(len(state), np.int64) if weights is None else weights
            self._missing += mass[state == 1].sum().item()
            self._outside += mass[state == 0].sum().item()
            off += [first + np.flatnonzero(state == 0)] if wanted else []
            first += len(state)
            inside = slice(None) if state.max(initial=-1) < 0 else state < 0
            self._rows.append(cells.T[inside])
            self._mass.append(mass[inside].copy())
            self._held += len(self._mass[-1])
            if self._held > max(2 * len(self._mass[0]), _LEAST_MERGED):
                self._merge()
        return np.concatenate(off)

    def result(self) -> tuple[Cells, Any, Any]:
        self._merge()
        return SparseCells(self._shape, self._rows[0], self._mass[0]), self._missing, self._outside

    def _merge(self) -> None:
        if len(self._rows) == 1:
            return
        what = f"counting {self._held:,} occupied cells of {len(self._shape)} variables"
        require_memory(self._held * (12 * len(self._shape) + 48), what, "Use fewer bins.")
        rows = np.concatenate(self._rows, out=np.empty((self._held, len(self._shape)), np.int32))
        rows, mass = sum_rows(rows, np.concatenate(self._mass))
        self._rows, self._mass, self._held = [rows], [mass], len(mass)


type Totals = DenseTotals | SparseTotals


def new_totals(shape: Sequence[int]) -> Totals:
    return DenseTotals(shape) if fits_dense(shape) else SparseTotals(shape)
