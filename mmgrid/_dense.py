"""Operations on a whole table of mass, which is C-contiguous and int64 or float64."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid_kernels import cells as kernels
from mmgrid_kernels import jit

type Array = NDArray[Any]

#: NumPy's 64, less one for the probabilities of a table of quantiles.
MOST_AXES = 63
# NumPy sums this many cells in the time that it takes to call a kernel.
_FEW_CELLS = 1 << 15
# A loop over this many cells runs at full speed.
_LONG_RUN = 128


def require_dense(shape: Sequence[int]) -> None:
    """Refuse a whole table of this shape if it cannot fit."""
    way_out = "Use fewer bins, or take the variables that you need first: g.marginal('x1', 'x2')."
    what = f"a dense table of {' x '.join(map(str, shape))} cells"
    require_memory(8 * math.prod(shape), what, way_out)
    if len(shape) > MOST_AXES:
        raise ValueError(f"{what} has more than {MOST_AXES} axes. {way_out}")


def bits(mass: Array) -> tuple[Array, bool]:
    """Return mass as the kernels take it: its bits, and whether it is counts."""
    return mass.view(np.int64), mass.dtype.kind == "i"


def like(sums: Array, mass: Array) -> Array:
    """Return float sums of `mass` as counts, if it is counts and no sum can have been rounded."""
    return sums.astype(np.int64) if mass.dtype.kind == "i" and sums.max() < 2**53 else sums


def around(table: Array, axis: int) -> Array:
    """View a table as (cells before, cells along, cells after) `axis`."""
    shape = table.shape
    return table.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def resized(shape: Sequence[int], axis: int, n: int) -> tuple[int, ...]:
    return (*shape[:axis], n, *shape[axis + 1 :])


def strides(shape: Sequence[int], axes: Sequence[int]) -> Array:
    """Return each axis's step in a flat table over `axes`, in that order; 0 for the others."""
    steps, step = np.zeros(len(shape), np.int64), 1
    for axis in reversed(axes):
        steps[axis], step = step, step * shape[axis]
    return steps


def gather(table: Array, cells: Array) -> Array:
    """Return a table's values at (k, m) `cells`, all of which are within its shape."""
    out, steps = np.empty(cells.shape[1], np.int64), strides(table.shape, range(table.ndim))
    kernels.gather(jit.tasks(cells.size), table.ravel().view(np.int64), steps, cells, out)
    return out.view(table.dtype)


def copy_run(table: Array, axis: int, first: int, n: int, *, as_floats: bool) -> Array:
    """Return a copy of `n` cells along `axis`, from `first` on."""
    out = np.empty(resized(table.shape, axis, n), float if as_floats else table.dtype)
    source, whole = bits(around(table, axis))
    before, _, after = source.shape
    source, target = source.reshape(before, -1), out.view(np.int64).reshape(before, -1)
    tasks = jit.tasks(out.size / 2 + before)
    kernels.copy_columns(tasks, source, first * after, whole and as_floats, target)
    return out


def banded_product(table: Array, axis: int, firsts: Array, offsets: Array, weights: Array) -> Array:
    """Return floats in which cell j along `axis` is a weighted sum of cells from ``firsts[j]`` on.

    Its weights are ``weights[offsets[j]:offsets[j + 1]]``.
    """
    shape = resized(table.shape, axis, len(firsts))
    require_dense(shape)
    out, tasks = np.empty(shape), jit.tasks(table.size // table.shape[axis] * len(weights) / 4)
    kernels.transform(
        tasks, *bits(around(table, axis)), firsts, offsets, weights, around(out, axis)
    )
    return out


def sum_out(table: Array, axes: Sequence[int]) -> Array:
    """Return ``table.sum(axes)``, exactly if the table is counts."""
    sums = table
    while sums.size > _FEW_CELLS and (left := [axis for axis in axes if sums.shape[axis] > 1]):
        first, stop = _fastest_run(sums.shape, left)
        before, n, after = sums.shape[:first], math.prod(sums.shape[first:stop]), sums.shape[stop:]
        merged = sums.reshape(math.prod(before), n, -1)
        sums = banded_product(merged, 1, np.array([0]), np.array([0, n]), np.ones(n))
        sums = sums.reshape(*before, *[1] * (stop - first), *after)
    if sums is not table and (sums := like(sums, table)).dtype != table.dtype:
        sums = table  # too large for floats to have added exactly
    rest = tuple(axis for axis in axes if sums.shape[axis] > 1)
    return (sums.sum(rest, keepdims=True) if rest else sums).squeeze(tuple(axes))


def _fastest_run(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int]:
    """Return the run of adjacent `axes` whose sum has long loops and leaves little to sum."""
    runs = []
    for last in axes:
        first, n, after = last, shape[last], math.prod(shape[last + 1 :])
        while first - 1 in axes and n < _LONG_RUN:
            first, n = first - 1, n * shape[first - 1]
        runs.append(
            (min(n, _LONG_RUN) * min(after if after > 1 else n, _LONG_RUN), first, last + 1)
        )
    return max(runs)[1:]
