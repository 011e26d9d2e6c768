"""Drawing cells in proportion to their mass, by inversion with a guide table.

Entry j of a guide of g entries is the first cell whose running share exceeds j / g, so a search
from there takes about one step.
"""

import numpy as np

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

_BLOCK = 256


@kernel
def build_guide(mass: In, shares: Out, guide: Out) -> None:
    """Fill in the running shares of `mass`, the last exactly 1, and a zeroed guide to them."""
    total = 0.0
    for i in range(len(mass)):
        total += mass[i]
        shares[i] = total
    for i in range(len(mass)):
        shares[i] /= total
        entry = int(np.ceil(shares[i] * len(guide)))
        if entry < len(guide):
            guide[entry] = i + 1
    for entry in range(1, len(guide)):
        guide[entry] = max(guide[entry], guide[entry - 1])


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

    Cell c of an axis spans ``ends[starts[axis] + c]``. The guide's length is a power of two, which
    makes its products with shares exact.
    """
    start, stop = share(len(out), task, tasks)
    _draw_share(shares, guide, coordinates, starts, ends, uniform[start:stop], out[start:stop])


@device
def _draw_share(
    shares: In, guide: In, coordinates: In, starts: In, ends: In, uniform: In, out: Out
) -> None:
    rows = np.empty(_BLOCK, np.int64)
    for first in range(0, len(out), _BLOCK):
        n = min(_BLOCK, len(out) - first)
        # Each table has a loop of its own, so that its cache misses overlap.
        for i in range(n):
            rows[i] = guide[int(uniform[first + i, 0] * len(guide))]
            prefetch(shares, rows[i])
            prefetch(coordinates, rows[i] * len(starts))
        for i in range(n):
            while shares[rows[i]] <= uniform[first + i, 0]:
                rows[i] += 1
        for axis in range(len(starts)):
            for i in range(n):
                cell = starts[axis] + coordinates[rows[i], axis]
                low, high = ends[cell, 0], ends[cell, 1]
                out[first + i, axis] = min(low + uniform[first + i, 1 + axis] * (high - low), high)
