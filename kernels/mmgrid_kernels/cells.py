"""Moving, listing and finding the mass of cells.

A dense table is seen as (before, n, after) around the axis at work. Each result is summed by one
task in one order, so none depends on the number of tasks.

Mass comes as its 64 bits, with a flag `whole` for counts, so that a kernel compiles once for counts
and weights alike. In both, a cell is occupied if its bits are a positive integer.
"""

import numpy as np

from mmgrid_kernels.intrinsics import bits_float, float_bits
from mmgrid_kernels.jit import In, Out, device, kernel, share

# Values along `after` that are summed together stay in the first-level cache.
_NARROWEST, WIDEST = 64, 2048
_BLOCK = 1024


@device(inline=True)
def as_float(bits: int, whole: bool) -> float:
    """Return the mass that has these bits."""
    return np.float64(bits) if whole else bits_float(bits)


@device(inline=True)
def cut_strips(before: int, after: int, tasks: int) -> tuple[int, int]:
    """Return the number and the width of strips along `after` that give every task some work."""
    width = min(max(-(-after // -(-tasks // before)), _NARROWEST), WIDEST)
    return -(-after // width), width


@kernel(parallel=True)
def transform(
    task: int, tasks: int, mass: In, whole: bool, firsts: In, offsets: In, weights: In, out: Out
) -> None:
    """Set ``out[b, j, a]`` to the sum over i of ``w[i] * mass[b, firsts[j] + i, a]``.

    Here ``w = weights[offsets[j]:offsets[j + 1]]`` is the band of new cell j.
    """
    before, new, after = out.shape
    strips, width = cut_strips(before * new, after, tasks)
    start, stop = share(before * strips * new, task, tasks)
    b, strip, j = start // new // strips, start // new % strips, start % new
    for _ in range(start, stop):
        if after == 1:
            out[b, j, 0] = _dot(mass, whole, b, firsts[j], weights, offsets[j], offsets[j + 1])
        else:
            left, right = np.uint64(strip * width), np.uint64(min((strip + 1) * width, after))
            for a in range(left, right):
                out[b, j, a] = 0.0
            for i in range(offsets[j], offsets[j + 1]):
                weight, old = weights[i], firsts[j] + i - offsets[j]
                for a in range(left, right):
                    out[b, j, a] += weight * as_float(mass[b, old, a], whole)
        j += 1
        if j == new:
            j, strip = 0, strip + 1
            if strip == strips:
                strip, b = 0, b + 1


@device(inline=True, reassociate=True)
def _dot(mass: In, whole: bool, b: int, first: int, weights: In, start: int, stop: int) -> float:
    total, origin = 0.0, b * mass.shape[1] + first - start
    for i in range(start, stop):
        total += weights[np.uint64(i)] * as_float(mass.flat[origin + i], whole)
    return total


@kernel(parallel=True)
def copy_columns(task: int, tasks: int, mass: In, first: int, to_float: bool, out: Out) -> None:
    """Copy the bits of a matrix from column `first` on, or turn its counts into floats."""
    width = out.shape[1]
    start, stop = share(out.size, task, tasks)
    for row in range(start // width, -(-stop // width)):
        for column in range(max(start - row * width, 0), min(stop - row * width, width)):
            bits = mass[row, np.uint64(first + column)]
            out[row, np.uint64(column)] = float_bits(np.float64(bits)) if to_float else bits


@kernel(parallel=True)
def count_occupied(task: int, tasks: int, mass: In, counts: Out) -> None:
    """Count the cells with mass in each task's share of a flat table."""
    start, stop = share(len(mass), task, tasks)
    count = 0
    for i in range(start, stop):
        count += mass[np.uint64(i)] > 0
    counts[task] = count


@kernel(parallel=True)
def list_occupied(
    task: int, tasks: int, mass: In, shape: In, ends: In, coordinates: Out, kept: Out
) -> None:
    """List the cells with mass; `ends` is the running sum of what :func:`count_occupied` found."""
    start, stop = share(len(mass), task, tasks)
    row, last = ends[task - 1] if task else 0, len(shape) - 1
    cell, rest = np.empty(len(shape), np.int64), start
    for axis in range(last, -1, -1):
        rest, cell[axis] = divmod(rest, shape[axis])
    while start < stop:
        run = min(shape[last] - cell[last], stop - start)
        for i in range(run):
            if mass[np.uint64(start + i)] > 0:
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
def scatter(coordinates: In, axes: In, strides: In, mass: In, whole: bool, out: Out) -> None:
    """Add each row's mass, in order, to the bits of a flat table over some `axes`."""
    for row in range(len(mass)):
        place = 0
        for j in range(len(axes)):
            place += coordinates[row, np.uint64(axes[j])] * strides[j]
        held, more = out[np.uint64(place)], mass[row]
        out[place] = held + more if whole else float_bits(bits_float(held) + bits_float(more))


@kernel(parallel=True)
def mark_rows(task: int, tasks: int, coordinates: In, axis: int, wanted: In, out: Out) -> None:
    """Mark the rows whose cell along `axis` is `wanted`."""
    start, stop = share(len(out), task, tasks)
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = wanted[np.uint32(coordinates[row, axis])]


@kernel(parallel=True)
def gather(task: int, tasks: int, table: In, strides: In, cells: In, out: Out) -> None:
    """Read a flat table at (k, m) `cells`. Both it and `out` are int64, or the bits of floats."""
    start, stop = share(len(out), task, tasks)
    for first in range(start, stop, _BLOCK):
        left, right = np.uint64(first), np.uint64(min(first + _BLOCK, stop))
        for axis in range(len(strides)):
            stride = strides[axis]
            for i in range(left, right):
                out[i] = (out[i] if axis else 0) + cells[axis, i] * stride
        # A loop of loads alone, so that their cache misses overlap.
        for i in range(left, right):
            out[i] = table[np.uint64(out[i])]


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
def find_rows(task: int, tasks: int, rows: In, mass: In, cells: In, out: Out) -> None:
    """Read the mass of (k, m) `cells` among rows in lexicographic order; 0 where one is absent."""
    start, stop = share(len(out), task, tasks)
    for i in range(start, stop):
        low, high, out[i] = 0, len(rows), 0
        while low < high:
            middle, difference = (low + high) // 2, 0
            for axis in range(len(cells)):
                difference = rows[middle, axis] - cells[axis, i]
                if difference:
                    break
            if difference == 0:
                out[i] = mass[middle]
                break
            low, high = (middle + 1, high) if difference < 0 else (low, middle)
