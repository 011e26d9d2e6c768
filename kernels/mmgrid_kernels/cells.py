"""Moving, listing and finding the mass of cells.

A dense table is seen as (before, n, after) around the axis at work. Each result is summed by one
task in one order, so none depends on the number of tasks.
"""

import numpy as np

from mmgrid_kernels.jit import In, Out, device, kernel, share

#: Values along `after` that are summed together: they stay in the first-level cache.
STRIP = 1024


@kernel(parallel=True)
def transform(
    task: int, tasks: int, table: In, firsts: In, offsets: In, weights: In, out: Out
) -> None:
    """Set ``out[b, j, a]`` to the sum over i of ``w[i] * table[b, firsts[j] + i, a]``.

    Here ``w = weights[offsets[j]:offsets[j + 1]]`` is the band of new cell j.
    """
    _transform_share(task, tasks, table, firsts, offsets, weights, out)


@device
def _transform_share(
    task: int, tasks: int, table: In, firsts: In, offsets: In, weights: In, out: Out
) -> None:
    before, new, after = out.shape
    source, target, n = table.ravel(), out.ravel(), table.shape[1]
    strips = -(-after // STRIP)
    start, stop = share(before * strips * new, task, tasks)
    b, strip, j = start // new // strips, start // new % strips, start % new
    for _ in range(start, stop):
        first = (b * n + firsts[j]) * after + strip * STRIP
        place = (b * new + j) * after + strip * STRIP
        if after == 1:
            target[place] = _dot(source, first, weights, offsets[j], offsets[j + 1] - offsets[j])
        else:
            width = min(STRIP, after - strip * STRIP)
            for a in range(width):
                target[np.uint64(place + a)] = 0
            for i in range(offsets[j], offsets[j + 1]):
                weight = weights[i]
                for a in range(width):
                    target[np.uint64(place + a)] += weight * source[np.uint64(first + a)]
                first += after
        j += 1
        if j == new:
            b, strip, j = (b + 1, 0, 0) if strip + 1 == strips else (b, strip + 1, 0)


@device(inline=True, reassociate=True)
def _dot(values: In, first: int, weights: In, offset: int, n: int) -> float:
    total = 0
    for i in range(n):
        total += weights[np.uint64(offset + i)] * values[np.uint64(first + i)]
    return total


@kernel(parallel=True)
def count_occupied(task: int, tasks: int, mass: In, counts: Out) -> None:
    """Count the cells with mass in each task's share of a flat table."""
    start, stop = share(len(mass), task, tasks)
    counts[task] = _count_nonzero(mass[start:stop])


@device
def _count_nonzero(mass: In) -> int:
    count = 0
    for i in range(len(mass)):
        count += mass[i] != 0
    return count


@kernel(parallel=True)
def list_occupied(
    task: int, tasks: int, mass: In, shape: In, ends: In, coordinates: Out, kept: Out
) -> None:
    """List the cells with mass; `ends` is the running sum of what :func:`count_occupied` found."""
    _list_share(task, tasks, mass, shape, ends, coordinates, kept)


@device
def _list_share(
    task: int, tasks: int, mass: In, shape: In, ends: In, coordinates: Out, kept: Out
) -> None:
    start, stop = share(len(mass), task, tasks)
    row, last = ends[task - 1] if task else 0, len(shape) - 1
    cell, rest = np.empty(len(shape), np.int64), start
    for axis in range(last, -1, -1):
        rest, cell[axis] = divmod(rest, shape[axis])
    while start < stop:
        run = min(shape[last] - cell[last], stop - start)
        for i in range(run):
            if mass[np.uint64(start + i)] != 0:
                for axis in range(last):
                    coordinates[row, axis] = cell[axis]
                coordinates[row, last] = cell[last] + i
                kept[row] = mass[start + i]
                row += 1
        start += run
        cell[last] = 0
        for axis in range(last - 1, -1, -1):
            cell[axis] = cell[axis] + 1 if cell[axis] + 1 < shape[axis] else 0
            if cell[axis]:
                break


@kernel
def scatter(coordinates: In, strides: In, mass: In, out: Out) -> None:
    """Add each row's mass to a flat table, in order. An axis of stride 0 is summed out."""
    for row in range(len(mass)):
        place = 0
        for axis in range(len(strides)):
            place += coordinates[row, axis] * strides[axis]
        out[place] += mass[row]


@kernel(parallel=True)
def gather(task: int, tasks: int, table: In, strides: In, cells: In, out: Out) -> None:
    """Read a flat table at (k, m) `cells`."""
    start, stop = share(len(out), task, tasks)
    _gather_share(start, stop, table, strides, cells, out)


@device
def _gather_share(start: int, stop: int, table: In, strides: In, cells: In, out: Out) -> None:
    places = np.empty(STRIP, np.int64)
    for first in range(start, stop, STRIP):
        n = min(STRIP, stop - first)
        for i in range(n):
            places[i] = 0
        for axis in range(len(strides)):
            for i in range(n):
                places[i] += cells[axis, np.uint64(first + i)] * strides[axis]
        # A loop of loads alone, so that their cache misses overlap.
        for i in range(n):
            out[np.uint64(first + i)] = table[np.uint64(places[i])]


@kernel(parallel=True)
def per_volume(
    task: int, tasks: int, starts: In, sizes: In, cells: In, fractions: In, inside: In, values: Out
) -> None:
    """Divide `values` by the volumes of (k, m) `cells`: 0 off the axes, NaN at a missing point.

    Cell c of an axis has the size ``sizes[starts[axis] + c]``.
    """
    start, stop = share(len(values), task, tasks)
    for axis in range(len(starts)):
        for i in range(np.uint64(start), np.uint64(stop)):
            density = values[i] / sizes[np.uint64(starts[axis] + cells[axis, i])]
            values[i] = density if inside[axis, i] else density * 0.0 * fractions[axis, i]


@kernel(parallel=True)
def find_rows(task: int, tasks: int, rows: In, wanted: In, out: Out) -> None:
    """Find each wanted row among rows in lexicographic order; -1 where it is absent."""
    start, stop = share(len(wanted), task, tasks)
    for i in range(start, stop):
        out[i] = _find_row(rows, wanted, i)


@device
def _find_row(rows: In, wanted: In, i: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle, difference = (low + high) // 2, 0
        for axis in range(rows.shape[1]):
            difference = rows[middle, axis] - wanted[i, axis]
            if difference:
                break
        if difference == 0:
            return middle
        low, high = (middle + 1, high) if difference < 0 else (low, middle)
    return -1
