"""Counting words in a table, where all of them fit in one. `contexts` says what a word is.

A word's cell is the number that it spells, oldest symbol first, in base A with the digits 1 to A.
So cell 0 is free for gaps, the short words come next, and the whole ones last, as a table of
states by symbols.

Incrementing cells is the one step that cannot vectorise. With few symbols, a table of slightly
longer *windows* still fits the cache. Counting a window at every second or fourth position divides
that step by as much, and each window later stands for all the words in it.
"""

import numpy as np

from mmgrid_kernels import lanes, tally
from mmgrid_kernels.contexts import LIMB_BITS
from mmgrid_kernels.intrinsics import array_at, on_stack
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share
from mmgrid_kernels.lanes import LANES

_BLOCK = 4096
_QUADS = _BLOCK // 4


@kernel(parallel=True)
def count_cells(
    task: int, tasks: int, codes: In, order: int, size: int, stride: int, private: Out, totals: Out
) -> None:
    """Count the words that end at ``codes[order:]``.

    If `stride` is not 1 but 2 or 4, codes are bytes, and after the words the table has the windows
    of ``order + stride`` symbols, in lexicographic order.
    """
    first, stop = share(len(codes) - order, task, tasks)
    buffer, weights = on_stack(_BLOCK, np.uint32), np.zeros(order + 4, np.uint32)
    weight, whole = int64(1), int64(0)
    for lag in range(order, -1, -1):
        weights[lag], whole, weight = weight, whole + weight, weight * size
    windows = whole + weight if stride > 1 else whole
    for start in range(first, stop, _BLOCK):
        block = codes[start : min(start + _BLOCK, stop) + order]
        least, address = codes.dtype.type(0), int64(block.ctypes.data)
        for i in range(len(block)):
            least = min(least, block[i])
        # The last block is left to the plain way, so that no read of four bytes runs past it.
        if codes.itemsize == 1 and least >= 0 and start + _BLOCK + 4 <= stop:
            cells = buffer[: _BLOCK // stride]
            for phase in range(4 // stride):
                out = cells[phase * _QUADS :]
                _index_windows(address + phase * stride, order + stride, size, windows, out)
        else:
            cells = buffer[: len(block) - order]
            _add_weighted(block, order, weights, whole, cells)
            if least < 0:
                _mend_gaps(block, order, size, cells)
        step = _BLOCK * codes.itemsize // len(cells)
        upcoming = address + _BLOCK * codes.itemsize, step
        tally.add(private, totals, task, cells, (upcoming, upcoming))


@device(inline=True)
def _index_windows(address: int, length: int, size: int, offset: int, cells: Out) -> None:
    """Index the window at every fourth byte of a block.

    Four bytes times the powers of A, a byte each, leave the number that they spell in the top
    byte. So one product reads as many symbols as can spell no more than 255.
    """
    done = 0
    while done < length:
        quads, earlier = array_at(address + done, _QUADS, np.uint32), done > 0
        powers, span, place = 0, 1, 24
        while done < length and span * size <= 256 and place >= 0:
            powers, span, place, done = (
                powers * size + (1 << place),
                span * size,
                place - 8,
                done + 1,
            )
        last = offset if done == length else 0
        for i in range(0, _QUADS, LANES):
            number = (lanes.load(quads, i) * powers >> 24) + last
            lanes.store(cells, i, number + lanes.load(cells, i) * span if earlier else number)


@device
def _add_weighted(codes: In, order: int, weights: In, offset: int, cells: Out) -> None:
    """Index every word as if it had no gap. A weighted sum vectorises; a rolling one does not."""
    for i in range(len(cells)):
        cells[i] = offset
    for lag in range(0, order + 1, 4):
        a, b = codes[lag:], codes[min(lag + 1, order) :]
        c, d = codes[min(lag + 2, order) :], codes[min(lag + 3, order) :]
        u, v, w, x = weights[lag], weights[lag + 1], weights[lag + 2], weights[lag + 3]
        for i in range(len(cells)):
            cells[i] += a[i] * u + b[i] * v + c[i] * w + d[i] * x


@device
def _mend_gaps(codes: In, order: int, size: int, cells: Out) -> None:
    """Index each gap again, and the words that reach back to it."""
    t = 0
    while t < len(codes):
        if codes[np.uint64(t)] >= 0:
            t += 1
            continue
        if t >= order:
            cells[t - order] = 0
        t += 1
        cell, stop = 0, min(t + order, len(codes))
        while t < stop and codes[t] >= 0:
            cell = cell * size + codes[t] + 1
            if t >= order:
                cells[t - order] = cell
            t += 1


@kernel
def list_cells(cells: In, order: int, size: int, bits: int, words: Out, frequencies: Out) -> None:
    """Write the occupied cells as sorted words of one limb. The outputs need one spare entry."""
    top = (LIMB_BITS // bits - 1) * bits
    number, weight, depth, context, found = 0, 1, 0, 0, 0  # the weight of the oldest digit
    while True:
        row = cells[number * size + 1 :]
        for symbol in range(size):
            words[np.uint64(found)] = context | (symbol + 1) << (top - order * bits)
            frequencies[np.uint64(found)] = row[symbol]
            found += row[symbol] > 0
        if depth < order:
            weight, depth = weight * size if depth else 1, depth + 1
        else:  # back up to the deepest context that has a next sibling
            while depth and (context >> (top - (depth - 1) * bits)) & ((1 << bits) - 1) == size:
                context -= size << (top - (depth - 1) * bits)
                number, weight, depth = number - size * weight, weight // size, depth - 1
            if not depth:
                return
        number += weight
        context += 1 << (top - (depth - 1) * bits)


@kernel(parallel=True)
def mark_seen(task: int, tasks: int, table: In, seen: Out) -> None:
    """Mark the rows that are not all zero."""
    start, stop = share(len(table), task, tasks)
    for row in range(np.uint64(start), np.uint64(stop)):
        bits = 0
        for symbol in range(table.shape[1]):
            bits |= table[row, symbol]
            if symbol & 7 == 7 and bits:
                break
        seen[row] = bits != 0
