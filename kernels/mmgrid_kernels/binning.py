"""Rows to cells: counting them, indexing them, and locating them inside their cells.

Each kernel takes a table of columns and the address of one ruler for each. A row's *index* is the
row-major position of its cell in a table of `size` cells; it is ``size`` for a row off the axes
and ``size + 1`` for a row with a missing value. Indices are int32.
"""

import numpy as np

from mmgrid_kernels import lanes, tally
from mmgrid_kernels.columns import BLOCK, read_lanes, upcoming
from mmgrid_kernels.intrinsics import atomic_add, on_stack, prefetch, trailing_zeros, words_of
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share
from mmgrid_kernels.lanes import LANES
from mmgrid_kernels.rulers import MISSING, cell_bounds, cell_count, find_cells

# Rows indexed before they are tallied; the tally's prefetching wants a long run.
_RUN = 4 * BLOCK
_AHEAD = 32


@kernel(parallel=True)
def count_rows(
    task: int,
    tasks: int,
    table: Out,
    rulers: In,
    n: int,
    private: Out,
    totals: Out,
    off: Out,
) -> None:
    """Tally the indices of `n` rows.

    ``off[task]`` lists those of them that are off the axes, as far as there is room, and its last
    entry says how many it lists.
    """
    first, last = share(n, task, tasks)
    indices, found, lead = on_stack(_RUN, np.int32), 0, int64(_RUN)
    room = off.shape[1] - 1
    for row in range(first, last, _RUN):
        run = indices[: min(_RUN, last - row)]
        if _index(table, rulers, row, run) and found < room:
            for i in range(0, len(run), LANES):
                hits = lanes.bits_of(lanes.load(indices, i) == len(totals) - 2)
                hits &= (1 << min(len(run) - i, LANES)) - 1
                while hits and found < room:
                    off[task, found] = row + i + trailing_zeros(hits)
                    found, hits = found + 1, hits & (hits - 1)
        one = upcoming(table, int64(0), row, lead, lead)
        other = upcoming(table, len(table) - 1, row, lead, lead)
        tally.add(private, totals, task, words_of(run), (one, other))
    off[task, room] = found


@kernel(parallel=True)
def index_rows(task: int, tasks: int, table: Out, rulers: In, indices: Out) -> None:
    """Write the index of every row."""
    first, last = share(len(indices), task, tasks)
    _index(table, rulers, first, indices[first:last])


@device
def _index(table: Out, rulers: In, start: int, out: Out) -> int:
    """Write the indices of the rows from `start` on; return how many are off the axes."""
    buffer, cells, off = on_stack(BLOCK, np.float64), on_stack(BLOCK, np.int32), 0
    for first in range(0, len(out), BLOCK):
        indices, size, inside = out[first : first + BLOCK], 1, True
        for j in range(len(rulers)):
            values = read_lanes(table[j], start + first, len(indices), buffer)
            stream = upcoming(table, j, start + first, int64(BLOCK), int64(BLOCK))
            direct = j == 0 and len(values) == len(indices)
            inside &= find_cells(rulers[j], values, stream, indices if direct else cells)
            m = cell_count(rulers[j])
            size *= m
            if j == 0 and not direct:
                for i in range(len(indices)):
                    indices[i] = cells[i]
            for i in range(len(indices) if j else 0):
                # A negative cell sticks, and MISSING is the most negative.
                least = min(indices[i], cells[i])
                indices[i] = least if least < 0 else np.int32(indices[i] * m + cells[i])
        strays = np.int32(0)
        for i in range(0 if inside else len(indices)):
            index = indices[i]
            strays = np.int32(strays + ((index < 0) & (index != MISSING)))
            indices[i] = index if index >= 0 else np.int32(size + (index == MISSING))
        off += int(strays)
    return off


@kernel(parallel=True)
def weigh_rows(
    task: int, tasks: int, table: Out, rulers: In, start: int, indices: Out, shared: Out,
    earlier: In, weights: In, totals: Out,
) -> None:  # fmt: skip
    """Write the indices of the rows from `start` on, and add the weights of `earlier` indices.

    One task adds, in the order of the rows, so that no sum depends on the number of threads. Tasks
    claim rows by ``shared[0]`` when they are free, and count those off the axes in ``shared[1]``.
    """
    for i in range(len(earlier) if task == 0 else 0):
        prefetch(totals, earlier[np.uint64(min(i + _AHEAD, len(earlier) - 1))])
        totals[np.uint32(earlier[i])] += weights[i]
    row = atomic_add(shared, 0, _RUN)
    while row < len(indices):
        atomic_add(shared, 1, _index(table, rulers, start + row, indices[row : row + _RUN]))
        row = atomic_add(shared, 0, _RUN)


@kernel(parallel=True)
def survey_weights(task: int, tasks: int, weights: In, out: Out) -> None:
    """Write how many weights in each task's share are negative or NaN, and about their sum."""
    start, stop = share(len(weights), task, tasks)
    out[task, 0], out[task, 1] = _survey(weights[start:stop])


@device(inline=True, reassociate=True)
def _survey(weights: In) -> tuple[int, float]:
    bad, total = 0, 0.0
    for i in range(len(weights)):
        bad, total = bad + (not weights[i] >= 0), total + weights[i]
    return bad, total


@kernel(parallel=True)
def locate_rows(
    task: int,
    tasks: int,
    table: Out,
    rulers: In,
    start: int,
    stop: int,
    cells: Out,
    parts: Out,
    inside: Out,
) -> None:
    """Fill columns `start` to `stop` of three (k, m) arrays, as `_locate_block` does."""
    first, last = share(stop - start, task, tasks)
    buffer, found = on_stack(BLOCK, np.float64), on_stack(BLOCK, np.int32)
    for row in range(start + first, start + last, BLOCK):
        n = min(BLOCK, start + last - row)
        for j in range(len(rulers)):
            values = read_lanes(table[j], row, n, buffer)
            find_cells(
                rulers[j], values, upcoming(table, j, row, int64(BLOCK), int64(BLOCK)), found
            )
            _locate_block(
                rulers[j], values[:n], found, cells[j, row:], parts[j, row:], inside[j, row:]
            )


@device
def _locate_block(ruler: int, values: In, places: Out, cells: Out, parts: Out, inside: Out) -> None:
    """Write each value's cell, the part of that cell at or below it, and whether it is in it.

    A value in a gap gets the whole of the cell before it, or none of the first. NaN gets NaN.
    """
    lower, upper = cell_bounds(ruler)
    for i in range(len(values)):
        found = places[i]
        cell = np.uint64(found if found >= 0 else 0 if found == MISSING else max(-2 - found, 0))
        width = upper[cell] - lower[cell]
        within = (values[i] - lower[cell]) / width if width > 0 else 1.0
        beyond = np.nan if found == MISSING else 0.0 if found == -1 else 1.0
        cells[i], parts[i], inside[i] = cell, within if found >= 0 else beyond, found >= 0
