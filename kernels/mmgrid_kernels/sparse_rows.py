"""Rows of a compressed sparse table, picked in any order and written out in full."""

from numba import prange

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, kernel, share

_AHEAD = 16


@kernel(parallel=True)
def expand(tasks: int, starts: In, symbols: In, values: In, rows: In, table: Out) -> None:
    """Write the chosen rows into a table of zeros."""
    for task in prange(tasks):
        start, stop = share(len(rows), task, tasks)
        for row in range(start, stop):
            prefetch(starts, rows[min(row + 2 * _AHEAD, stop - 1)])
            soon = starts[rows[min(row + _AHEAD, stop - 1)]]
            prefetch(symbols, soon)
            prefetch(values, soon)
            for entry in range(starts[rows[row]], starts[rows[row] + 1]):
                table[row, symbols[entry]] = values[entry]
