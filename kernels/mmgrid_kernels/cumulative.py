"""Running sums of a dense table, and what is read from them: values at points and crossings.

A table is summed along one axis after another. Its trailing axes form slabs that fit in the cache
and are finished in one sweep; each leading axis takes a sweep of its own.
"""

import numpy as np

from mmgrid_kernels.cells import WIDEST, as_float, cut_strips
from mmgrid_kernels.intrinsics import on_stack
from mmgrid_kernels.jit import In, Out, device, kernel, share

# Corners of cells that are interpolated together.
_CORNERS = 2048
# Lines that are summed side by side: as many as fill the second-level cache, within these bounds.
_FEWEST_LANES, _MOST_LANES, _LANE_CELLS = 16, 256, 1 << 15


@kernel(parallel=True)
def sum_slabs(
    task: int, tasks: int, mass: In, whole: bool, mirrored: bool, shape: In, summed: In, out: Out
) -> None:
    """Fill each row of `out`, a flat slab of `shape`, with running sums along the `summed` axes.

    `mirrored` reads the flat `mass` backwards, which reverses every axis.
    """
    start, stop = share(len(out), task, tasks)
    size, n, carried = out.shape[1], shape[-1], summed[-1]
    origin, step = (len(mass) - 1, -1) if mirrored else (0, 1)
    for slab in range(start, stop):
        for row in range(0, size, n):
            total = 0.0
            for i in range(row, row + n):
                value = as_float(mass[np.uint64(origin + step * (slab * size + i))], whole)
                total += value
                out[slab, np.uint64(i)] = total if carried else value
        after = n
        for axis in range(len(shape) - 2, -1, -1):
            span = after * shape[axis]
            for block in range(0, size if summed[axis] else 0, span):
                for i in range(block, block + span - after):
                    out[slab, np.uint64(i + after)] += out[slab, np.uint64(i)]
            after = span


@kernel(parallel=True)
def sum_along(task: int, tasks: int, total: float, table: Out) -> None:
    """Replace a (before, n, after) table by its running sums along the middle, over `total`."""
    before, n, after = table.shape
    strips, width = cut_strips(before, after, tasks)
    (start, stop), sums = share(before * strips, task, tasks), on_stack(WIDEST, np.float64)
    for item in range(start, stop):
        b, left = item // strips, item % strips * width
        for i in range(n):
            row = table[b, i, left : left + width]
            for a in range(len(row)):
                sums[a] = value = sums[a] + row[a] if i else row[a]
                row[a] = value / total if total != 1 else value


@kernel(parallel=True)
def normalise(
    task: int,
    tasks: int,
    mass: In,
    whole: bool,
    totals: In,
    rows: tuple[In, In],
    columns: tuple[In, In],
    out: Out,
) -> None:
    """Divide each cell of a matrix by its total and its size. 0 / 0 is NaN; `out` may be `mass`.

    Each row and each column has a place and a size. A cell's total stands at the sum of its two
    places, and its size is the product of its two sizes.
    """
    (row_places, row_sizes), (column_places, column_sizes) = rows, columns
    start, stop = share(len(mass), task, tasks)
    n = mass.shape[1]
    divisors, quotients = np.empty(n), np.empty(n)
    for r in range(start, stop):
        place, size = row_places[r], row_sizes[r]
        if r == start or place != row_places[r - 1]:
            for c in range(n):
                divisors[c] = totals[np.uint64(place + column_places[c])] * column_sizes[c]
        # Through a buffer, so that both loops vectorise even when out is mass.
        for c in range(n):
            quotients[c] = as_float(mass[r, c], whole) / (divisors[c] * size)
        for c in range(n):
            out[r, c] = quotients[c]


@kernel(parallel=True)
def interpolate(
    task: int,
    tasks: int,
    sums: In,
    strides: In,
    spread: In,
    corners: In,
    cells: In,
    fractions: In,
    out: Out,
) -> None:
    """Evaluate the multilinear function that has flat `sums`, over the last, at the upper corners.

    It is 0 on the lower faces of the table. Point i lies ``fractions[axis, i]`` of the way through
    ``cells[axis, i]``. An axis that is not `spread` has one cell, or fractions of 0 and 1 only.
    `corners` are the steps back from a cell's upper corner; the first spread axis changes slowest.
    """
    start, stop = share(len(out), task, tasks)
    block = _CORNERS // len(corners)
    places, values = np.empty(block, np.int64), np.empty(_CORNERS)
    for first in range(start, stop, block):
        n = min(block, stop - first)
        for axis in range(len(spread)):
            stride, split = strides[axis], spread[axis]
            for i in range(n):
                point = np.uint64(first + i)
                cell, fraction = cells[axis, point], fractions[axis, point]
                # The first cell is read as the start of the second, and scaled by its fraction.
                upper = max(cell, 1) if split else cell - ((cell > 0) & (fraction == 0.0))
                factor = fraction if (cell == 0) | (fraction != fraction) else 1.0
                places[i] = (places[i] if axis else 0) + stride * upper
                out[point] = (out[point] if axis else 1.0) * factor
        for corner in range(len(corners)):
            back = corners[corner]
            for i in range(n):
                values[np.uint64(corner * block + i)] = sums[np.uint64(places[i] - back)]
        half = _CORNERS
        for axis in range(len(spread)):
            half >>= spread[axis]
            for row in range(0, half if spread[axis] else 0, block):
                for i in range(n):
                    point, at = np.uint64(first + i), np.uint64(row + i)
                    low, high = values[at + np.uint64(half)], values[at]
                    weight = fractions[axis, point] if cells[axis, point] else 0.0
                    values[at] = low + weight * (high - low) if weight < 1.0 else high
        total = sums[-1]
        for i in range(n):
            out[np.uint64(first + i)] *= values[i] / total


@kernel(parallel=True)
def crossings(
    task: int,
    tasks: int,
    sums: In,
    lines: In,
    n: int,
    stride: int,
    total: float,
    levels: In,
    out: tuple[Out, Out],
) -> None:
    """Find the cell and the fraction at which each line of flat `sums` reaches its own level.

    Line i has `n` values, `stride` apart, from ``lines[i]`` on.
    """
    cells, fractions = out
    start, stop = share(len(lines), task, tasks)
    for i in range(np.uint64(start), np.uint64(stop)):
        cells[i], fractions[i] = _crossing(sums, lines[i], n, stride, total, levels[i])


@kernel(parallel=True)
def quantiles(
    task: int, tasks: int, mass: In, whole: bool, levels: In, totals: Out, out: tuple[Out, Out]
) -> None:
    """Find where the running share of each line ``mass[b, :, a]`` reaches each level.

    `totals` gets the mass of each line, and `out` the (levels, lines) cells and fractions.
    """
    cells, fractions = out
    _, n, after = mass.shape
    start, stop = share(len(totals), task, tasks)
    lanes = max(min(max(_LANE_CELLS // n, _FEWEST_LANES), min(_MOST_LANES, stop - start)), 1)
    sums, origins = np.empty(n * lanes), np.empty(lanes, np.int64)
    for first in range(start, stop, lanes):
        used = min(lanes, stop - first)
        for lane in range(used):
            origins[lane] = first + lane + (first + lane) // after * (n - 1) * after
        for i in range(n):
            for lane in range(used):
                value = as_float(mass.flat[origins[lane] + i * after], whole)
                below = sums[np.uint64((i - 1) * lanes + lane)] if i else 0.0
                sums[np.uint64(i * lanes + lane)] = below + value
        for lane in range(used):
            line = first + lane
            totals[line] = total = sums[(n - 1) * lanes + lane]
            for j in range(len(levels)):
                found = _crossing(sums, lane, n, lanes, total, levels[j])
                cells[j, line], fractions[j, line] = found


@device(inline=True)
def _crossing(
    sums: In, line: int, n: int, stride: int, total: float, level: float
) -> tuple[int, float]:
    """Return where a line that rises from 0 first reaches the share `level` of `total`.

    The fraction is NaN if it never does. Level 0 is reached where the line starts to rise. Shares
    are compared, not sums, so that 7 of 100 rows reach 0.07.
    """
    target, cell = max(level, 5e-324), 0
    while n > 1:
        half = n >> 1
        cell += half * (sums[np.uint64(line + (cell + half - 1) * stride)] / total < target)
        n -= half
    high = sums[np.uint64(line + cell * stride)] / total
    low = sums[np.uint64(line + (cell - 1) * stride)] / total if cell else 0.0
    return cell, (level - low) / (high - low) if high >= target else np.nan
