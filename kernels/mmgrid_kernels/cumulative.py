"""Running sums of a dense table, and what is read from them: values at points and crossings.

A table is summed along one axis after another. Its trailing axes form slabs that fit in the cache
and are finished in one sweep; each leading axis takes a sweep of its own.
"""

import numpy as np

from mmgrid_kernels.cells import STRIP
from mmgrid_kernels.jit import In, Out, device, kernel, share

#: Corners of cells that are interpolated together. One point has 2^(axes with intervals).
CORNERS = 2048


@kernel(parallel=True)
def sum_slabs(
    task: int,
    tasks: int,
    mass: In,
    shape: In,
    summed: In,
    mirrored: bool,
    exclusive: bool,
    out: Out,
) -> None:
    """Fill each row of `out`, a flat slab of `shape`, with running sums along the `summed` axes.

    `mirrored` reads the flat `mass` backwards, which reverses every axis. `exclusive` leaves out
    each cell's own layer.
    """
    start, stop = share(len(out), task, tasks)
    _sum_slabs(start, stop, mass, shape, summed, mirrored, exclusive, out)


@device
def _sum_slabs(
    start: int,
    stop: int,
    mass: In,
    shape: In,
    summed: In,
    mirrored: bool,
    exclusive: bool,
    out: Out,
) -> None:
    table, size, n, totals = out.ravel(), out.shape[1], shape[-1], np.empty(STRIP)
    origin, step = (len(mass) - 1, -1) if mirrored else (0, 1)
    carried = summed[-1]
    for slab in range(start * size, stop * size, size):
        for row in range(slab, slab + size, n):
            total = 0
            for i in range(row, row + n):
                before = total if carried else 0
                total = before + mass[np.uint64(origin + step * i)]
                table[np.uint64(i)] = before if exclusive and carried else total
        after = n
        for axis in range(len(shape) - 2, -1, -1):
            if summed[axis]:
                for block in range(slab, slab + size, shape[axis] * after):
                    for first in range(block, block + after, STRIP):
                        width = min(STRIP, block + after - first)
                        _sum_strip(table, first, shape[axis], after, width, exclusive, totals)
            after *= shape[axis]


@kernel(parallel=True)
def sum_along(task: int, tasks: int, table: Out, exclusive: bool) -> None:
    """Replace a (before, n, after) table by its running sums along the middle axis."""
    _sum_strips(task, tasks, table, exclusive)


@device
def _sum_strips(task: int, tasks: int, table: Out, exclusive: bool) -> None:
    before, n, after = table.shape
    flat, totals, strips = table.ravel(), np.empty(STRIP), -(-after // STRIP)
    start, stop = share(before * strips, task, tasks)
    for item in range(start, stop):
        b, a = item // strips, item % strips * STRIP
        _sum_strip(flat, b * n * after + a, n, after, min(STRIP, after - a), exclusive, totals)


@device(inline=True)
def _sum_strip(
    table: Out, first: int, n: int, stride: int, width: int, exclusive: bool, totals: Out
) -> None:
    for a in range(width):
        totals[a] = 0.0
    for row in range(first, first + n * stride, stride):
        for a in range(width):
            before = totals[a]
            total = before + table[np.uint64(row + a)]
            totals[a] = total
            table[np.uint64(row + a)] = before if exclusive else total


@kernel(parallel=True)
def normalise(
    task: int,
    tasks: int,
    table: In,
    totals: In,
    row_places: In,
    column_places: In,
    row_sizes: In,
    column_sizes: In,
    ceiling: float,
    out: Out,
) -> None:
    """Divide ``table[r, c]`` by its sizes and by ``totals[row_places[r] + column_places[c]]``.

    No result exceeds `ceiling`, and 0 / 0 is NaN. `out` may be `table` itself.
    """
    start, stop = share(len(table), task, tasks)
    _normalise_rows(
        table[start:stop],
        totals,
        row_places[start:stop],
        column_places,
        row_sizes[start:stop],
        column_sizes,
        ceiling,
        out[start:stop],
    )


@device
def _normalise_rows(
    table: In,
    totals: In,
    row_places: In,
    column_places: In,
    row_sizes: In,
    column_sizes: In,
    ceiling: float,
    out: Out,
) -> None:
    n = table.shape[1]
    divisors, quotients = np.empty(n), np.empty(n)
    for r in range(len(table)):
        place = row_places[r]
        if r == 0 or place != row_places[r - 1]:
            for c in range(n):
                divisors[c] = totals[np.uint64(place + column_places[c])] * column_sizes[c]
        size = row_sizes[r]
        # Through a buffer, so that both loops vectorise even when out is table.
        for c in range(n):
            quotients[c] = table[r, c] / (divisors[c] * size)
        for c in range(n):
            out[r, c] = ceiling if quotients[c] > ceiling else quotients[c]


@kernel(parallel=True)
def interpolate(
    task: int, tasks: int, sums: In, strides: In, spread: In, cells: In, fractions: In, out: Out
) -> None:
    """Evaluate the multilinear function that has flat `sums` at the cells' upper corners.

    It is 0 on the lower faces of the table. Point i lies ``fractions[axis, i]`` of the way through
    ``cells[axis, i]``; on axes that are not `spread` that is 0 or 1.
    """
    start, stop = share(len(out), task, tasks)
    _interpolate_share(start, stop, sums, strides, spread, cells, fractions, out)


@device
def _interpolate_share(
    start: int, stop: int, sums: In, strides: In, spread: In, cells: In, fractions: In, out: Out
) -> None:
    splits = 0
    for axis in range(len(spread)):
        splits += spread[axis]
    block = CORNERS >> splits
    places, values = np.empty((1 << splits, block), np.int64), np.empty((1 << splits, block))
    steps, weights = np.empty((splits + 1, block), np.int64), np.empty((splits + 1, block))
    factors = np.empty(block)
    for first in range(start, stop, block):
        n, split = min(block, stop - first), 0
        for i in range(n):
            places[0, i], factors[i] = 0, 1.0
        for axis in range(len(spread)):
            stride = strides[axis]
            for i in range(n):
                cell = cells[axis, np.uint64(first + i)]
                fraction = fractions[axis, np.uint64(first + i)]
                # At a corner, and in the first cell, whose lower face is 0, one layer is enough.
                places[0, i] += stride * (cell - ((cell > 0) & (fraction == 0.0)))
                factors[i] *= fraction if (cell == 0) | np.isnan(fraction) else 1.0
                steps[split, i] = stride if (cell > 0) & (fraction > 0.0) & (fraction < 1.0) else 0
                weights[split, i] = fraction
            split += spread[axis]
        for split in range(splits):
            for corner in range(1 << split):
                for i in range(n):
                    places[corner + (1 << split), i] = places[corner, i] - steps[split, i]
        for corner in range(1 << splits):
            for i in range(n):
                values[corner, i] = sums[np.uint64(places[corner, i])]
        for split in range(splits - 1, -1, -1):
            for corner in range(1 << split):
                for i in range(n):
                    low = values[corner + (1 << split), i]
                    values[corner, i] = low + weights[split, i] * (values[corner, i] - low)
        for i in range(n):
            out[np.uint64(first + i)] = values[0, i] * factors[i]


@kernel(parallel=True)
def crossings(task: int, tasks: int, sums: In, levels: In, cells: Out, fractions: Out) -> None:
    """Find where each rising line ``sums[b, :, a]``, starting from 0, first reaches each level.

    The results are (levels, before, after). The fraction is NaN where the line never does. Level 0
    is reached where the line starts to rise.
    """
    start, stop = share(cells.size, task, tasks)
    _cross(start, stop, sums, levels, cells.ravel(), fractions.ravel())


@device
def _cross(start: int, stop: int, sums: In, levels: In, cells: Out, fractions: Out) -> None:
    before, n, after = sums.shape
    flat = sums.ravel()
    which, b, a = start // after // before, start // after % before, start % after
    for item in range(start, stop):
        level, line = levels[which], b * n * after + a
        target = max(level, 5e-324)
        cell, remaining = 0, n
        while remaining > 1:
            half = remaining >> 1
            cell += half * (flat[np.uint64(line + (cell + half - 1) * after)] < target)
            remaining -= half
        high = flat[np.uint64(line + cell * after)]
        low = flat[np.uint64(line + (cell - 1) * after)] if cell else 0.0
        cells[item] = cell
        fractions[item] = (level - low) / (high - low) if high >= target else np.nan
        a += 1
        if a == after:
            which, b, a = (which + 1, 0, 0) if b + 1 == before else (which, b + 1, 0)
