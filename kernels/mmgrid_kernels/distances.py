"""The loss of pooling, as `divergence` defines it, between every two rows of a dense table."""

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.elementary import xlogx
from mmgrid_kernels.intrinsics import on_stack
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.lanes import LANES

_TILE = 512  # rows whose running sums stay in the first-level cache
_ROUNDING = 2.0**-48  # of the largest terms; a smaller loss is that of equal proportions


@kernel
def tabulate(counts: In, out: Out) -> None:
    """Write f(c) = c ln c of each count."""
    for i in range(len(out)):
        out[i] = xlogx(counts[i])


@kernel(parallel=True)
def distances(
    task: int, tasks: int, columns: In, wholes: In, table: In, terms: In, own: In, scale: float,
    offset: int, out: Out,
) -> None:  # fmt: skip
    """Fill a run of the condensed matrix of ``scale * loss``, from its position `offset`.

    `columns` has the states' counts of each symbol and then their totals; `terms` is f of it.
    Unless `table` is empty, `wholes` is the same as uint32, and `table` has f of any sum of two.
    """
    done, stop = share(len(out), task, tasks)
    row, other, states, totals = 0, offset + done + 1, len(own), len(columns) - 1
    sums = on_stack(_TILE, np.float64)
    while done < stop:
        while other >= states:
            row += 1
            other += row + 1 - states
        size = min(_TILE, states - other, stop - done)
        for i in range(size):
            sums[i] = own[row]
        for symbol in range(len(columns)):
            count, before = columns[symbol, row], terms[symbol, other:]
            sign = 1.0 if symbol == totals else -1.0
            if count > 0 and len(table):
                _add_looked_up(
                    table[int(count) :], wholes[symbol, other:], before, sign, sums[:size]
                )
            elif count > 0:
                _add_computed(count, columns[symbol, other:], before, sign, sums[:size])
        largest = terms[totals, other:]
        for i in range(size):
            noise = _ROUNDING * (abs(terms[totals, row]) + abs(largest[i]))
            out[np.uint64(done + i)] = sums[i] * scale if sums[i] > noise else 0.0
        other += size
        done += size


@device(inline=True)
def _add_looked_up(table: In, counts: In, before: In, sign: float, sums: Out) -> None:
    whole = len(sums) - len(sums) % LANES
    for i in range(0, whole, LANES):
        gains = lanes.gather(table, lanes.load(counts, i)) - lanes.load(before, i)
        lanes.store(sums, i, lanes.load(sums, i) + gains * sign)
    for i in range(whole, len(sums)):
        sums[i] += sign * (table[counts[i]] - before[i])


@device(inline=True)
def _add_computed(count: float, counts: In, before: In, sign: float, sums: Out) -> None:
    for i in range(len(sums)):
        sums[i] += sign * (xlogx(count + counts[i]) - before[i])
