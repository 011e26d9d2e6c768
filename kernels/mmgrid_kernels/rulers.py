"""Finding the cell of a value on one axis, exactly as the axis's own bounds say.

A *ruler* cuts the whole line into slots ``(cuts[s - 1], cuts[s]]``. A slot is a cell or a gap:
below the axis, above it, or between two points. A table indexed by a value's bucket gives the first
slot that it can be in, and comparisons with the cuts settle it. On evenly spaced edges a whole
block is first tried by arithmetic, which stands unless a value lies within rounding of an edge.

A ruler is one int64 array, passed by its address: a header, a scale, then its tables.
"""

import numpy as np

from mmgrid_kernels.intrinsics import array_at, bits_float, float_bits
from mmgrid_kernels.jit import In, Out, device, kernel
from mmgrid_kernels.scale import (
    BUCKETS,
    SCALE_SIZE,
    find_buckets,
    fit_scale,
    from_ordinal,
    ordinal,
)

#: The cell of NaN. A value in the gap before cell c has the cell ``-1 - c``.
MISSING = -(1 << 31)

_CELLS, _SLOTS, _ORIGIN, _DENSITY, _DOUBT, _SCALE = range(6)
_HEADER = _SCALE + SCALE_SIZE
_BUCKETS_PER_SLOT = 32
_MOST_BUCKETS = 1 << 18
# Edges count as even if none is further from its place than this share of a cell.
_EVEN = 2.0**-11


@kernel
def make_ruler(lower: In, upper: In) -> Out:
    """Return the ruler of cells with the given finite bounds, which must be in order."""
    m = len(lower)
    cuts, cells = np.empty(2 * m + 2), np.empty(2 * m + 2, np.int64)
    slots = 0
    for c in range(m):
        if c == 0 or lower[c] > upper[c - 1]:
            cuts[slots], cells[slots] = lower[c], -1 - c
            slots += 1
        if cells[slots - 1] < 0 or lower[c] == upper[c]:  # this cell owns its lower bound
            cuts[slots - 1] = from_ordinal(ordinal(lower[c]) - 1)
        cuts[slots], cells[slots] = upper[c], c
        slots += 1
    cuts[slots], cells[slots] = np.inf, -1 - m
    cuts[slots + 1], cells[slots + 1] = np.inf, MISSING
    slots += 2

    most_buckets = min(_BUCKETS_PER_SLOT * slots, _MOST_BUCKETS)
    ruler = np.empty(_HEADER + 2 * slots + 2 * m + most_buckets // 2 + 1, np.int64)
    ruler[_CELLS], ruler[_SLOTS] = m, slots
    for s in range(slots):
        ruler[_HEADER + s], ruler[_HEADER + slots + s] = float_bits(cuts[s]), cells[s]
    for c in range(m):
        ruler[_HEADER + 2 * slots + c] = float_bits(lower[c])
        ruler[_HEADER + 2 * slots + m + c] = float_bits(upper[c])
    _measure_evenness(lower, upper, ruler)

    # The outer cuts are left out of the fit, so that one outlier does not stretch the scale.
    scale = array_at(ruler.ctypes.data + 8 * _SCALE, SCALE_SIZE, np.int64)
    fit_scale(cuts[1 : max(slots - 3, 2)], most_buckets, ruler[_SCALE:_HEADER])
    buckets = np.empty(slots, np.uint32)
    find_buckets(scale, array_at(cuts.ctypes.data, slots, np.float64), buckets)
    first = ruler[_HEADER + 2 * slots + 2 * m :].view(np.uint32)
    slot = 0
    for bucket in range(scale[BUCKETS]):
        while buckets[slot] < bucket:
            slot += 1
        first[bucket] = slot
    first[scale[BUCKETS]] = slots - 1
    return ruler


@device
def _measure_evenness(lower: In, upper: In, ruler: Out) -> None:
    """Record the most by which ``(edge - origin) * density`` misses an edge's own number."""
    origin, density = lower[0], len(lower) / (upper[-1] - lower[0])
    doubt = 0.0 if density < np.inf else 1.0
    for c in range(len(lower)):
        doubt = max(doubt, abs((lower[c] - origin) * density - c))
        doubt = max(doubt, abs((upper[c] - origin) * density - (c + 1)))
    ruler[_ORIGIN], ruler[_DENSITY] = float_bits(origin), float_bits(density)
    ruler[_DOUBT] = float_bits(doubt)


@device(inline=True)
def cell_count(ruler: int) -> int:
    return array_at(ruler, _HEADER, np.int64)[_CELLS]


@device(inline=True)
def cell_bounds(ruler: int) -> tuple[In, In]:
    header = array_at(ruler, _HEADER, np.int64)
    m, address = header[_CELLS], ruler + 8 * (_HEADER + 2 * header[_SLOTS])
    return array_at(address, m, np.float64), array_at(address + 8 * m, m, np.float64)


@device
def find_cells(ruler: int, values: In, buckets: Out, out: Out) -> None:
    """Write each value's cell to `out`, which is int32. `buckets` is uint32 scratch."""
    header = array_at(ruler, _HEADER, np.int64)
    if bits_float(header[_DOUBT]) < _EVEN and _divide(header, values, out):
        return
    slots, scale = header[_SLOTS], header[_SCALE:]
    cuts = array_at(ruler + 8 * _HEADER, slots, np.float64)
    cells = array_at(ruler + 8 * (_HEADER + slots), slots, np.int64)
    address = ruler + 8 * (_HEADER + 2 * slots + 2 * header[_CELLS])
    first = array_at(address, scale[BUCKETS] + 1, np.uint32)
    find_buckets(scale, values, buckets)
    for i in range(len(values)):
        x, slot = values[i], np.uint64(first[buckets[i]])
        slot += np.uint64(x > cuts[slot])
        if x > cuts[slot]:  # rare: several cuts share the bucket
            slot = _bisect(cuts, x, slot, np.uint64(first[buckets[i] + 1]))
        out[i] = cells[slot]


@device(inline=True)
def _bisect(cuts: In, x: float, below: np.uint64, above: np.uint64) -> np.uint64:
    """Return the first cut that is at least x, given ``cuts[below] < x <= cuts[above]``."""
    while above - below > np.uint64(1):
        middle = (below + above) >> np.uint64(1)
        below, above = (middle, above) if x > cuts[middle] else (below, middle)
    return above


@device(inline=True)
def _divide(header: In, values: In, out: Out) -> bool:
    """Find cells on even edges by arithmetic; return whether every one of them is certain."""
    origin, density = bits_float(header[_ORIGIN]), bits_float(header[_DENSITY])
    doubt, end = bits_float(header[_DOUBT]) + 2.0**-52, np.float64(header[_CELLS])
    certain = True
    for i in range(len(values)):
        place = (values[i] - origin) * density
        place = place if place > 0.0 else 0.0
        place = place if place < end else end
        certain &= abs(place - np.rint(place)) > doubt
        out[i] = np.int32(place)
    return certain
