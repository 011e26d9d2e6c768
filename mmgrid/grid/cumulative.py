"""Cumulative mass: F(x) = P(all X_i <= x_i) and S(x) = P(all X_i > x_i).

Mass is uniform in a cell, so F is multilinear between its values at the cells' upper corners, which
are running sums of the table. S is F of the mirrored grid, in which every axis runs backwards. So
it is summed from the top, and keeps its relative accuracy however far out in the tail.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mmgrid._cells import Array, Cells, DenseCells
from mmgrid._dense import around, bits, require_dense, strides
from mmgrid._threaded import sort_in_place
from mmgrid.grid.axes import Axes
from mmgrid_kernels import cumulative as kernels
from mmgrid_kernels import dominance, jit

_SLAB = 1 << 16  # cells that the second-level cache holds
# Interpolation reads 2^k corners; beyond this many axes with intervals, boxes are faster.
_MOST_SPREAD = 10
_KEY_BITS = 32
_ROW_COST = 4  # that of starting a row of a division, where preparing a column costs 1


def running_sums(
    table: Array,
    summed: Sequence[int],
    *,
    mirrored: bool = False,
    shares: bool = False,
    out: Array | None = None,
) -> Array:
    """Return the sums of a table, or of its mirror image, up to each cell along some axes.

    If all axes are summed, `shares` divides by the last sum in the same sweep.
    """
    shape = table.shape
    require_dense(shape)
    leading = table.ndim - 1
    while leading and math.prod(shape[leading - 1 :]) <= _SLAB:
        leading -= 1
    flags = np.array([axis in summed for axis in range(leading, table.ndim)])
    sums, tasks = np.empty(shape) if out is None else out, jit.tasks(table.size / 2)
    slabs = sums.reshape(math.prod(shape[:leading]), -1)
    kernels.sum_slabs(
        tasks, *bits(table.ravel()), mirrored, np.array(shape[leading:]), flags, slabs
    )
    sweeps = [around(sums, axis) for axis in summed if axis < leading]
    for sweep in sweeps[:-1] if shares else sweeps:
        kernels.sum_along(tasks, 1.0, sweep)
    if shares:
        last = sweeps[-1] if sweeps else sums.reshape(1, 1, -1)
        kernels.sum_along(tasks, last[-1, :, -1].cumsum()[-1], last)
    return sums


def normalised(
    table: Array,
    totals: Array,
    given: Sequence[int],
    sizes: Mapping[int, Array],
    out: Array | None = None,
) -> Array:
    """Divide a table by `totals`, a table over its `given` axes, and by sizes along some axes."""
    shape, steps = table.shape, strides(table.shape, given)
    if out is None:
        require_dense(shape)
        out = np.empty(shape)

    def side(axes: range) -> tuple[Array, Array]:
        lengths = [shape[axis] for axis in axes]
        places, volumes = np.zeros(lengths, np.int64), np.ones(lengths)
        for axis in axes:
            along = (-1,) + (1,) * (axes.stop - axis - 1)
            if axis in given:
                places += steps[axis] * np.arange(shape[axis]).reshape(along)
            if axis in sizes:
                volumes *= sizes[axis].reshape(along)
        return places.ravel(), volumes.ravel()

    # As a matrix that is about square, so that both sides are cheap to describe.
    split = min(
        range(table.ndim), key=lambda i: _ROW_COST * math.prod(shape[:i]) + math.prod(shape[i:])
    )
    matrix = (math.prod(shape[:split]), -1)
    kernels.normalise(
        jit.tasks(table.size / 2),
        *bits(table.reshape(matrix)),
        np.array(totals, float).ravel(),
        side(range(split)),
        side(range(split, table.ndim)),
        out.reshape(matrix),
    )
    return out


def corner_cdf(table: Array, given: Sequence[int] = ()) -> Array:
    """Return F at the upper corners, within each cell of the increasing axes `given`."""
    summed = [axis for axis in range(table.ndim) if axis not in given]
    sums = running_sums(table, summed, shares=not given)
    return normalised(sums, _last(sums, summed), given, {}, sums) if given else sums


def corner_sf(table: Array, given: Sequence[int]) -> Array:
    """Return S at the upper corners, likewise."""
    summed = [axis for axis in range(table.ndim) if axis not in given]
    # S leaves out a cell's own layers, so the sums are read one step back along each axis.
    shift = strides(table.shape, range(table.ndim))[summed].sum()
    require_dense([shift + table.size])
    flat = np.zeros(shift + table.size)
    sums = running_sums(table, summed, mirrored=True, out=flat[shift:].reshape(table.shape))
    shifted = flat[: table.size].reshape(table.shape)
    # In the first layers that reads other cells, which an infinite size turns into 0.
    sizes = {axis: np.where(np.arange(table.shape[axis]), 1.0, np.inf) for axis in summed}
    return np.flip(normalised(shifted, _last(sums, summed), given, sizes, shifted))


def _last(sums: Array, summed: Sequence[int]) -> Array:
    """Return the last sums. Totals added in another order would not make F end at exactly 1."""
    return sums[tuple(-1 if axis in summed else slice(None) for axis in range(sums.ndim))]


def crossings(sums: Array, axis: int, lines: Any, levels: Any, total: float) -> tuple[Array, Array]:
    """Return the cell and fraction at which lines along `axis` first reach shares of `total`.

    `lines` are the flat positions of their first cells, and broadcast against `levels`.
    """
    shape, (_, n, stride) = np.broadcast(lines, levels).shape, around(sums, axis).shape
    lines, levels = np.full(shape, lines, np.int64).ravel(), np.full(shape, levels, float).ravel()
    cells, fractions = np.empty(len(lines), np.int64), np.empty(len(lines))
    tasks, out = jit.tasks(8 * len(lines)), (cells, fractions)
    kernels.crossings(tasks, sums.ravel(), lines, n, stride, total, levels, out)
    return cells.reshape(shape), fractions.reshape(shape)


def line_quantiles(table: Array, axis: int, levels: Array) -> tuple[Array, Array, Array]:
    """Return the mass of each line along `axis`, and where its own CDF reaches each level.

    The cells and the fractions have the shape (levels, *other axes); an empty line gives NaN.
    """
    totals = np.empty(table.shape[:axis] + table.shape[axis + 1 :])
    require_dense([len(levels), totals.size, 6])
    shape = (len(levels), totals.size)
    cells, fractions = np.empty(shape, np.int64), np.empty(shape)
    tasks, out = jit.tasks(table.size + 8 * cells.size), (cells, fractions)
    kernels.quantiles(tasks, *bits(around(table, axis)), levels, totals.ravel(), out)
    tabled = (len(levels), *totals.shape)
    return totals, cells.reshape(tabled), fractions.reshape(tabled)


class Cumulative:
    """F, or S if `mirrored`, ready to be evaluated at any number of points."""

    def __init__(self, cells: Cells, axes: Axes, *, mirrored: bool) -> None:
        self._mirrored = mirrored
        self._kernel: Callable[..., None]
        self._tables: tuple[Array, ...]
        self._last = np.array(cells.shape, np.int32)[:, None] - 1
        spread = np.array([len(axis) > 1 and not axis.is_point.all() for axis in axes])
        if isinstance(cells, DenseCells) and spread.sum() <= _MOST_SPREAD:
            every_axis = range(len(axes))
            sums = running_sums(cells.dense(), every_axis, mirrored=mirrored)
            steps, corners = strides(cells.shape, every_axis), [0]
            for step in steps[spread].tolist():
                corners = [corner + back for corner in corners for back in (0, step)]
            self._kernel = kernels.interpolate
            self._tables = (sums.ravel(), steps, spread, np.array(corners))
            #: Steps of work for one point.
            self.cost = 4.0 * len(corners)
        else:
            coordinates, mass = cells.occupied()
            coordinates = self._last.T - coordinates if mirrored else coordinates
            self._kernel = dominance.share_below
            self._tables = _box_tree(cells.shape, coordinates, mass)
            self.cost = len(axes) * len(mass) ** (1 - 1 / len(axes))

    def __call__(self, cells: Array, fractions: Array, inside: Array) -> Array:
        """Evaluate at points given as (k, m) cells and the fractions of them below each point."""
        if self._mirrored:
            cells, fractions = self._last - cells, 1.0 - fractions
        out = np.empty(cells.shape[1])
        self._kernel(jit.tasks(self.cost * len(out)), *self._tables, cells, fractions, out)
        return out


def _box_tree(shape: Sequence[int], coordinates: Array, mass: Array) -> tuple[Array, ...]:
    """Return the leaves, their weights, and the boxes and totals of all nodes."""
    n, k = coordinates.shape
    widths = [(size - 1).bit_length() for size in shape]
    digits = sorted((depth, axis) for axis in range(k) for depth in range(widths[axis]))[:_KEY_BITS]
    axes = np.array([axis for _, axis in digits], np.int64)
    places = np.array([widths[axis] - 1 - depth for depth, axis in digits], np.int64)
    keys = np.empty(n, np.int64)
    dominance.z_order(jit.tasks(n * len(digits)), coordinates, axes, places, keys)
    # Sorting keys with their positions attached is several times faster than argsort.
    order = keys << n.bit_length() | np.arange(n)
    sort_in_place(order)
    order &= (1 << n.bit_length()) - 1
    n_leaves = -(-n // dominance.LEAF)
    nodes = 2 << (n_leaves - 1).bit_length()
    leaves = np.empty((n_leaves, k, dominance.LEAF), np.int32)
    weights, totals = np.empty((n_leaves, dominance.LEAF)), np.zeros(nodes)
    # Inside out, so that the unused leaves stretch no box above them.
    boxes = np.tile(np.array([np.iinfo(np.int32).max, 0], np.int32), (nodes, k, 1))
    used, tasks = slice(nodes // 2, nodes // 2 + n_leaves), jit.tasks(n * k)
    dominance.fill_leaves(
        tasks, coordinates, mass.astype(float), order, leaves, weights, boxes[used]
    )
    totals[used] = weights.sum(axis=1)
    dominance.join_boxes(boxes, totals)
    return leaves, weights, boxes, totals
