"""Counting indices into a table, on many threads.

Each task counts in a private table of bytes, an eighth the size of the result, so it stays in the
cache for longer. A byte that wraps carries 256 to the shared 64-bit totals, so nothing overflows.
A task without a private table adds straight to the totals.
"""

import numpy as np

from mmgrid_kernels.intrinsics import atomic_add, prefetch
from mmgrid_kernels.jit import Out, device, kernel, share

_CACHED_CELLS = 1 << 21
_AHEAD = 48
# A loop of this constant length is unrolled.
_GROUP = 8
_CELLS_PER_PAGE = 512


@device
def add(private: Out, totals: Out, task: int, indices: Out) -> None:
    """Count a block of indices, each of which the caller has checked to be in the table."""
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
    table = private[task]
    ahead = max(len(indices) - _AHEAD, 0) if len(table) > _CACHED_CELLS else 0
    for i in range(_AHEAD if ahead else 0):
        prefetch(table, indices[i])
    later = indices[_AHEAD:]
    for i in range(ahead):
        prefetch(table, later[i])
        increment(table, totals, indices[i])
    rest = len(indices) - (len(indices) - ahead) % _GROUP
    for group in range(ahead, rest, _GROUP):
        for i in range(_GROUP):
            increment(table, totals, indices[np.uint64(group + i)])
    for i in range(rest, len(indices)):
        increment(table, totals, indices[i])


@device(inline=True)
def increment(table: Out, totals: Out, index: int) -> None:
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
            counts = private[task, first:last]
            for i in range(len(sums)):
                sums[i] += counts[i]
