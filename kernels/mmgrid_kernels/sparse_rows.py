"""Rows of a compressed sparse table, written out in full and in another order."""

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

_AHEAD = 12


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
