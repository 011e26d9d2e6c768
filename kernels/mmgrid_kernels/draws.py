"""Drawing cells in proportion to their mass, by inversion with a guide table.

Entry j of a guide in g steps is the first cell whose running share reaches j / g, so a search from
there takes a step or two.
"""

import numpy as np

from mmgrid_kernels.cells import as_float
from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

_BLOCK = 256


@device(inline=True)
def _entry(running_share: float, size: int) -> int:
    return min(int(running_share * (size - 2)), size - 2)


@kernel
def build_guide(mass: In, whole: bool, total: float, shares: Out, guide: Out) -> None:
    """Fill in the running shares of `mass`, and a zeroed guide to them."""
    running = 0.0
    for i in range(len(mass)):
        running += as_float(mass[i], whole)
        shares[i] = running / total
        guide[np.uint64(_entry(running / total, len(guide)) + 1)] = i + 1
    latest = guide[0]
    for entry in range(len(guide)):
        guide[entry] = latest = max(guide[entry], latest)


@kernel(parallel=True)
def draw(
    task: int,
    tasks: int,
    shares: In,
    guide: In,
    coordinates: In,
    starts: In,
    ends: In,
    uniform: In,
    out: Out,
) -> None:
    """Turn each row of `uniform` into a point: the first number picks a cell, the rest a place.

    Without `coordinates`, the shares are those of every cell of a flat table. The cells of an axis
    span ``ends[starts[axis]:starts[axis + 1]]``.
    """
    start, stop = share(len(out), task, tasks)
    rows, k, top = np.empty(_BLOCK, np.int64), out.shape[1], shares[-1]
    for first in range(start, stop, _BLOCK):
        n = min(_BLOCK, stop - first)
        # Each table has a loop of its own, so that its cache misses overlap.
        for i in range(n):
            rows[i] = guide[np.uint64(_entry(uniform[first + i, 0] * top, len(guide)))]
            prefetch(shares, rows[i])
        for i in range(n):
            row, target = np.uint64(rows[i]), uniform[first + i, 0] * top
            while shares[row] <= target:
                row += np.uint64(1)
            rows[i] = row
        for axis in range(k - 1, -1, -1):
            origin, size = starts[axis], np.uint64(starts[axis + 1] - starts[axis])
            for i in range(n):
                row, point = np.uint64(rows[i]), np.uint64(first + i)
                if len(coordinates):
                    cell = origin + coordinates[row, axis]
                else:
                    cell, rows[i] = origin + np.int64(row % size), row // size
                low, high = ends[np.uint64(cell), 0], ends[np.uint64(cell), 1]
                out[point, axis] = min(low + uniform[point, 1 + axis] * (high - low), high)
