"""Counting indices into a table, on many threads.

Each task counts in a private table. A large one is of bytes, an eighth the size of the result, so
it stays in the cache for longer; a byte that wraps carries 256 to the shared 64-bit totals. A small
one is *wide*: its counts have 32 bits, and it is merged before any can wrap. Either comes as a row
of bytes, whose length tells which it is. A task without a table adds straight to the totals.
"""

import numpy as np

from mmgrid_kernels.intrinsics import Stream, atomic_add, prefetch, prefetch_at, words_of
from mmgrid_kernels.jit import Out, device, kernel, share
from mmgrid_kernels.lanes import LANES

_CACHED_CELLS = 1 << 21
_AHEAD = 48
_CELLS_PER_PAGE = 512


@device
def add(private: Out, totals: Out, task: int, indices: Out, streams: tuple[Stream, Stream]) -> None:
    """Count a block of indices, each of which the caller has checked to be in the table.

    Counting leaves the memory idle, so it fetches two `streams` of the next input meanwhile.
    """
    # Sorted data would wait on one counter again and again.
    if len(indices) and indices[0] == indices[len(indices) // 2] == indices[-1]:
        others = 0
        for i in range(len(indices)):
            others |= indices[i] ^ indices[0]
        if not others:
            atomic_add(totals, indices[0], len(indices))
            return
    if task >= len(private):
        for i in range(len(indices)):
            atomic_add(totals, indices[i], 1)
        return
    table, counts, wide = private[task], words_of(private[task]), _is_wide(private, totals)
    whole = len(indices) - len(indices) % LANES
    far = not wide and len(table) > _CACHED_CELLS
    for i in range(min(_AHEAD, whole) if far else 0):
        prefetch(table, indices[i])
    for group in range(0, whole, LANES):
        prefetch_at(streams[0], group)
        prefetch_at(streams[1], group)
        if wide:
            for i in range(LANES):
                counts[np.uint64(indices[np.uint64(group + i)])] += 1
            continue
        if far and group + _AHEAD < whole:
            for i in range(LANES):
                prefetch(table, indices[np.uint64(group + _AHEAD + i)])
        for i in range(LANES):
            _increment(table, totals, indices[np.uint64(group + i)])
    for i in range(whole, len(indices)):
        atomic_add(totals, indices[i], 1)


@device(inline=True)
def _is_wide(private: Out, totals: Out) -> bool:
    return bool(private.shape[1] >= 4 * len(totals))


@device(inline=True)
def _increment(table: Out, totals: Out, index: int) -> None:
    """Count one index in a private table."""
    cell = np.uint64(index)  # unsigned, so that Numba does not test it for being negative
    count = np.uint8(table[cell] + 1)
    table[cell] = count
    if count == 0:
        atomic_add(totals, cell, 256)


@kernel(parallel=True)
def merge(task: int, tasks: int, private: Out, totals: Out) -> None:
    """Add the private tables to the totals."""
    start, stop = share(len(totals), task, tasks)
    _merge_range(private, totals, start, stop)


@device
def _merge_range(private: Out, totals: Out, start: int, stop: int) -> None:
    for first in range(start, stop, _CELLS_PER_PAGE):
        last = min(first + _CELLS_PER_PAGE, stop)
        # Reading an untouched page before writing it would take two page faults.
        atomic_add(totals, last - 1, 0)
        sums = totals[first:last]
        for task in range(len(private)):
            if _is_wide(private, totals):
                words = words_of(private[task])[first:last]
                for i in range(len(sums)):
                    sums[i] += words[i]
            else:
                counts = private[task, first:last]
                for i in range(len(sums)):
                    sums[i] += counts[i]
