"""A table to and from compressed sparse rows."""

import numpy as np

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

_AHEAD = 12


@kernel
def compress(table: In, starts: Out, symbols: Out, values: Out) -> None:
    """List the entries that are not zero. `symbols` and `values` need room for one more."""
    found = np.uint64(0)
    for row in range(len(table)):
        for symbol in range(table.shape[1]):
            symbols[found], values[found] = symbol, table[row, symbol]
            found += np.uint64(table[row, symbol] != 0)
        starts[row + 1] = found


@kernel(parallel=True)
def row_totals(task: int, tasks: int, starts: In, values: In, totals: Out) -> None:
    """Sum each row's entries, in order."""
    start, stop = share(len(totals), task, tasks)
    for row in range(start, stop):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry]
        totals[row] = total


@kernel(parallel=True)
def expand(
    task: int, tasks: int, starts: In, symbols: In, values: In, places: In, table: Out
) -> None:
    """Write each row at its place in a table of zeros, unless that place is -1."""
    start, stop = share(len(places), task, tasks)
    _expand(starts[start:], symbols, values, places[start:stop], table)


@device
def _expand(starts: In, symbols: In, values: In, places: In, table: Out) -> None:
    for row in range(len(places)):
        prefetch(table, places[min(row + _AHEAD, len(places) - 1)] * table.shape[1])
        if places[row] >= 0:
            for entry in range(starts[row], starts[row + 1]):
                table[places[row], symbols[entry]] = values[entry]
