"""Cumulative mass: F(x) = P(all X_i <= x_i) and S(x) = P(all X_i > x_i).

Mass is uniform in a cell, so F is multilinear between its values at the cells' upper corners, which
are running sums of the table. S is F of the mirrored grid, in which every axis runs backwards. So
it is summed from the top, and keeps its relative accuracy however far out in the tail.
"""

import math
from collections.abc import Sequence

import numpy as np

from mmgrid._cells import Array, Cells, DenseCells, around, require_dense, strides
from mmgrid.grid.axes import Axes
from mmgrid_kernels import cumulative as kernels
from mmgrid_kernels import dominance, jit

_SLAB = 1 << 16  # cells that the second-level cache holds
# Interpolation reads 2^k corners; beyond this many axes with intervals, boxes are faster.
_MOST_SPREAD = 10
_KEY_BITS = 32
_ROW = 64


def running_sums(
    table: Array, summed: Sequence[int], *, mirrored: bool = False, exclusive: bool = False
) -> Array:
    """Return the sums of a table, or of its mirror image, up to each cell along some axes."""
    shape = table.shape
    require_dense(shape)
    leading = table.ndim - 1
    while leading and math.prod(shape[leading - 1 :]) <= _SLAB:
        leading -= 1
    flags = np.array([axis in summed for axis in range(leading, table.ndim)])
    sums, tasks = np.empty(shape), jit.tasks(table.size / 2)
    slabs = sums.reshape(math.prod(shape[:leading]), -1)
    slab_shape = np.array(shape[leading:])
    kernels.sum_slabs(tasks, table.ravel(), slab_shape, flags, mirrored, exclusive, slabs)
    for axis in summed:
        if axis < leading:
            kernels.sum_along(tasks, around(sums, axis), exclusive)
    return sums


def normalised(
    table: Array,
    totals: Array,
    given: Sequence[int],
    *,
    sizes: Sequence[Array] | None = None,
    ceiling: float = math.inf,
    out: Array | None = None,
) -> Array:
    """Divide a table by `totals`, a table over its `given` axes, and by one size a cell an axis."""
    shape, steps = table.shape, strides(table.shape, given)
    if out is None:
        require_dense(shape)
        out = np.empty(shape)
    # Short rows, in which the totals seldom change from one to the next.
    split = max(i for i in range(table.ndim) if i == 0 or math.prod(shape[i:]) >= _ROW)
    places, volumes = [np.zeros(1, np.int64)] * 2, [np.ones(1)] * 2
    for axis, n in enumerate(shape):
        side = axis >= split
        places[side] = (places[side][:, None] + steps[axis] * np.arange(n)).ravel()
        volumes[side] = (volumes[side][:, None] * (sizes[axis] if sizes else np.ones(n))).ravel()
    matrix = (len(places[0]), len(places[1]))
    kernels.normalise(
        jit.tasks(table.size / 2),
        table.reshape(matrix),
        np.array(totals, float).ravel(),
        places[0],
        places[1],
        volumes[0],
        volumes[1],
        ceiling,
        out.reshape(matrix),
    )
    return out


def corner_cdf(table: Array, given: Sequence[int] = (), *, mirrored: bool = False) -> Array:
    """Return F at the upper corners, within each cell of the increasing axes `given`."""
    summed = [axis for axis in range(table.ndim) if axis not in given]
    sums = running_sums(table, summed, mirrored=mirrored)
    # The last sum, not a total added in another order, so that F ends at exactly 1.
    totals = sums[tuple(-1 if axis in summed else slice(None) for axis in range(table.ndim))]
    return normalised(sums, totals, given, out=sums)


def corner_sf(table: Array, given: Sequence[int], totals: Array) -> Array:
    """Return S at the upper corners, within each cell of `given`, whose mass is `totals`."""
    summed = [axis for axis in range(table.ndim) if axis not in given]
    sums = running_sums(table, summed, mirrored=True, exclusive=True)
    return np.flip(normalised(sums, np.flip(totals), given, ceiling=1.0, out=sums))


def crossings(cdf: Array, axis: int, levels: Array) -> tuple[Array, Array]:
    """Return the cell and fraction at which each line along `axis` first reaches each level.

    Both have shape (levels, *other axes). The fraction is NaN where a line never does.
    """
    shape = (len(levels), *cdf.shape[:axis], *cdf.shape[axis + 1 :])
    require_dense((*shape, 2))
    cells, fractions = np.empty(math.prod(shape), np.int64), np.empty(math.prod(shape))
    kernels.crossings(jit.tasks(8 * len(cells)), around(cdf, axis), levels, cells, fractions)
    return cells.reshape(shape), fractions.reshape(shape)


class Cumulative:
    """F, or S if `mirrored`, ready to be evaluated at any number of points."""

    def __init__(self, cells: Cells, axes: Axes, *, mirrored: bool) -> None:
        self._mirrored = mirrored
        self._last = np.array(cells.shape, np.int32)[:, None] - 1
        spread = np.array([not axis.is_point.all() for axis in axes])
        if isinstance(cells, DenseCells) and spread.sum() <= _MOST_SPREAD:
            corners = corner_cdf(cells.dense(), mirrored=mirrored)
            self._kernel = kernels.interpolate
            self._tables = (corners.ravel(), strides(cells.shape, range(len(axes))), spread)
            #: Steps of work for one point.
            self.cost = 4.0 * 2 ** int(spread.sum())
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
    bits = np.array([widths[axis] - 1 - depth for depth, axis in digits], np.int64)
    keys = np.empty(n, np.int64)
    dominance.z_order(jit.tasks(n * len(digits)), coordinates, axes, bits, keys)
    # Sorting keys with their positions attached is several times faster than argsort.
    order = np.sort(keys << n.bit_length() | np.arange(n)) & (1 << n.bit_length()) - 1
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
