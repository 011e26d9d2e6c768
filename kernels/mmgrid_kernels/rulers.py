"""Finding the cell of a value on one axis, exactly as the axis's own bounds say.

A *ruler* cuts the whole line into slots ``(cuts[s - 1], cuts[s]]``. A slot is a cell or a gap:
below the axis, above it, or between two points. A table indexed by a value's bucket gives the first
slot that it can be in, and comparisons with the cuts settle it. Where cuts are about evenly
spaced, arithmetic finds the nearest, and one comparison is enough.

A block of values is first *guessed*, as fixed-point numbers whose high bits are their cells: by
arithmetic on evenly spaced edges, and otherwise by adding a number for each bucket to their keys.
The guess stands unless a value is in no cell, or its low bits put it within rounding of an edge.

A ruler is one int64 array, passed by its address: a header, a scale, then its tables.
"""

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.columns import BLOCK
from mmgrid_kernels.intrinsics import (
    Stream,
    array_at,
    bits_float,
    float_bits,
    on_stack,
    prefetch_at,
    words_of,
)
from mmgrid_kernels.jit import In, Out, device, int64, kernel
from mmgrid_kernels.lanes import LANES
from mmgrid_kernels.scale import (
    BUCKETS,
    SCALE_SIZE,
    SHIFT,
    find_keys,
    fit_scale,
    from_ordinal,
    ordinal,
)

#: The cell of NaN. A value in the gap before cell c has the cell ``-1 - c``.
MISSING = -(1 << 31)

_CELLS, _SLOTS, _GUESSES, _ORIGIN, _STEP, _STEPS, _DENSITY, _DOUBT, _CROWD, _SCALE = range(10)
_HEADER = _SCALE + SCALE_SIZE
_BUCKETS_PER_SLOT = 256
_MOST_BUCKETS = 1 << 20

# Adding this to a place on the axis leaves its cell in the high half of the float, and the fraction
# of that cell in the low half.
_FIXED_POINT = 2.0**20
_FIRST_CELL = int(np.float64(_FIXED_POINT).view(np.int64)) >> 32
# Adding this rounds a place to a whole number, in the low bits of the float.
_WHOLE = 2.0**52
# Edges count as even if none is further from its place than this, in 2^-32 of a cell.
_EVEN = 1 << 21


@kernel
def make_ruler(lower: In, upper: In) -> Out:
    """Return the ruler of cells with the given finite bounds, which must be in order."""
    m = len(lower)
    cuts, cells = np.empty(2 * m + 1), np.empty(2 * m + 1, np.int64)
    slots, points = 0, False
    for c in range(m):
        if c == 0 or lower[c] > upper[c - 1]:
            cuts[slots], cells[slots] = lower[c], -1 - c
            slots += 1
        if cells[slots - 1] < 0 or lower[c] == upper[c]:  # this cell owns its lower bound
            cuts[slots - 1] = from_ordinal(ordinal(lower[c]) - 1)
        cuts[slots], cells[slots] = upper[c], c
        slots, points = slots + 1, points or lower[c] == upper[c]
    cuts[slots], cells[slots] = np.inf, -1 - m
    slots += 1

    header, keys = np.empty(_HEADER, np.int64), np.empty(slots - 1, np.uint32)
    _measure_evenness(lower, upper, header)
    _part_cuts(array_at(cuts.ctypes.data, slots - 1, np.float64), header[_SCALE:], keys)
    start, buckets, shift = (
        _HEADER + 2 * slots + 2 * m,
        header[_SCALE + BUCKETS],
        header[_SCALE + SHIFT],
    )
    header[_CELLS], header[_SLOTS] = m, slots
    header[_GUESSES] = not points and slots << shift < 1 << 32
    ruler = np.empty(start + buckets, np.int64)
    for i in range(_HEADER):
        ruler[i] = header[i]
    for s in range(slots):
        ruler[_HEADER + s], ruler[_HEADER + slots + s] = float_bits(cuts[s]), cells[s]
    for c in range(m):
        ruler[start - 2 * m + c], ruler[start - m + c] = float_bits(lower[c]), float_bits(upper[c])

    tables, last, crowd = words_of(ruler[start:]), 0, 0
    for bucket in range(buckets):
        first = last
        while last < len(keys) and keys[last] >> shift == bucket:
            last += 1
        # Past its cut's key, a value carries into the next cell. Two cuts leave no guess.
        guess = ((first - 1 if last <= first + 1 else m) - bucket) << shift
        tables[bucket] = guess + (~keys[first] & ((1 << shift) - 1) if last == first + 1 else 0)
        tables[buckets + bucket], crowd = first, max(crowd, last - first)
    ruler[_CROWD] = crowd
    return ruler


@device(inline=True)
def _measure_evenness(lower: In, upper: In, header: Out) -> None:
    """Record the most by which ``(edge - origin) * density`` misses an edge's own number.

    Record too the steps between bounds, as edges or as points, if each is near its number;
    and their length, if ``np.linspace`` would give those very bounds, or else 0.
    """
    m, width = len(lower), int(upper[0] > lower[0])
    origin, span, steps = lower[0], upper[-1] - lower[0], m - 1 + width
    step, density = (span / steps, steps / span) if span else (1.0, 1.0)
    doubt, near = 0.0 if width and density < np.inf and m < _FIXED_POINT else 1.0, True
    for c in range(m):
        doubt = max(doubt, abs((lower[c] - origin) * density - c))
        doubt = max(doubt, abs((upper[c] - origin) * density - (c + 1)))
        for number, bound in ((c, lower[c]), (c + width, upper[c])):
            near &= abs((bound - origin) * density - number) < 0.25
            step = step if bound == number * step + origin or number == steps else 0.0
        near &= c < width or lower[c] == upper[c - width]
    header[_ORIGIN], header[_DENSITY] = float_bits(origin), float_bits(density)
    header[_STEP] = float_bits(step)
    header[_DOUBT] = int(min(doubt, 1.0) * 2.0**32) + 3  # and the arithmetic's own rounding
    header[_STEPS] = steps if near else -1


@device(inline=True)
def _part_cuts(cuts: In, scale: Out, keys: Out) -> None:
    """Fit a scale with as few buckets as keep the cuts apart, and write their keys."""
    fit_scale(cuts, min(_BUCKETS_PER_SLOT * len(cuts), _MOST_BUCKETS), scale)
    find_keys(scale, cuts, int64(0), keys)
    nearest = np.int64(keys[-1])
    for i in range(len(keys) - 1):
        gap = np.int64(keys[i + 1]) - np.int64(keys[i])
        nearest = min(nearest, gap) if gap > 1 else nearest
    while nearest >> scale[SHIFT] > 1 and len(cuts) << scale[SHIFT] < 1 << 30:  # a guess must fit
        scale[SHIFT] += 1
    scale[BUCKETS] = (keys[-1] >> scale[SHIFT]) + 1


@device(inline=True)
def cell_count(ruler: int) -> int:
    return array_at(ruler, _HEADER, np.int64)[_CELLS]


@device(inline=True)
def cell_bounds(ruler: int) -> tuple[In, In]:
    header = array_at(ruler, _HEADER, np.int64)
    m, address = header[_CELLS], ruler + 8 * (_HEADER + 2 * header[_SLOTS])
    return array_at(address, m, np.float64), array_at(address + 8 * m, m, np.float64)


@device
def find_cells(ruler: int, values: In, stream: Stream, out: Out) -> bool:
    """Write the cells of a block of whole lanes, as int32. True says that all are in a cell."""
    header = array_at(ruler, _HEADER, np.int64)
    even = header[_DOUBT] < _EVEN
    if even and _divide(header, values, stream, out):
        return True
    if header[_STEPS] >= 0:
        _compare(header, cell_bounds(ruler)[1], values, out)
        return False
    slots, buckets, shift = header[_SLOTS], header[_SCALE + BUCKETS], header[_SCALE + SHIFT] & 31
    address = ruler + 8 * (_HEADER + 2 * slots + 2 * header[_CELLS])
    keys = on_stack(BLOCK, np.uint32)[: len(values)]
    find_keys(header[_SCALE:], values, int64(0), keys)
    guesses = array_at(address, buckets, np.uint32)
    guessing = not even and header[_GUESSES]
    if guessing and _look_up(guesses, shift, header[_CELLS], keys, stream, out):
        return True
    cuts = array_at(ruler + 8 * _HEADER, slots, np.float64)
    cells = array_at(ruler + 8 * (_HEADER + slots), slots, np.int64)
    firsts = array_at(address + 4 * buckets, buckets, np.uint32)
    _search(cuts, firsts, shift, header[_CROWD], values, keys)
    for i in range(len(values)):
        out[i] = cells[keys[i]]
    for i in range(len(values)):
        out[i] = out[i] if values[i] == values[i] else MISSING
    return False


@device(inline=True)
def _search(cuts: In, firsts: In, shift: int, crowd: int, values: In, slots: Out) -> None:
    """Replace keys by slots. No bucket has more than `crowd` cuts, and most have one at most."""
    unsettled, n, last = on_stack(BLOCK, np.uint32), np.uint64(0), len(cuts) - 1
    for i in range(len(values)):
        slot = np.uint64(firsts[np.uint32(slots[i] >> shift)])
        slot += np.uint64(values[i] > cuts[slot])
        slots[i], unsettled[n] = slot, i
        n += np.uint64(values[i] > cuts[slot])
    # Bisecting all of them a step at a time has no branch to mispredict, and no load to wait for.
    while crowd > 1:
        half = crowd >> 1
        crowd -= half
        for position in range(np.int64(n)):
            at = unsettled[position]
            slots[at] += half * (cuts[np.uint64(min(slots[at] + half - 1, last))] < values[at])


@device(inline=True)
def _divide(header: In, values: In, stream: Stream, out: Out) -> bool:
    origin, density = bits_float(header[_ORIGIN]), bits_float(header[_DENSITY])
    doubt, last, nearest = header[_DOUBT], lanes.filled(0, np.uint32), lanes.filled(-1, np.uint32)
    start = _FIXED_POINT + doubt * 2.0**-32  # so that all doubtful fractions are small
    for i in range(0, len(values), LANES):
        prefetch_at(stream, i)
        bits = lanes.bitcast((lanes.load(values, i) - origin) * density + start, np.uint64)
        cells = lanes.narrowed(bits >> 32) - _FIRST_CELL
        lanes.store(out, i, cells)
        last, nearest = lanes.greater(last, cells), lanes.lesser(nearest, lanes.narrowed(bits))
    return not (lanes.bits_of(last >= header[_CELLS]) | lanes.bits_of(nearest < 2 * doubt + 1))


@device(inline=True)
def _compare(header: In, upper: In, values: In, out: Out) -> None:
    """Settle each value's cell by the nearest of evenly spaced bounds."""
    origin, density = bits_float(header[_ORIGIN]), bits_float(header[_DENSITY])
    steps, width = header[_STEPS], header[_STEPS] + 1 - header[_CELLS]
    step, end = bits_float(header[_STEP]), upper[-1]
    for i in range(0, len(values), LANES):
        x = lanes.load(values, i)
        place = lanes.lesser(lanes.greater((x - origin) * density, width), steps) + _WHOLE
        nearest = lanes.bitcast(lanes.narrowed(lanes.bitcast(place, np.uint64)), np.int32)
        cells = nearest - width  # the cell whose upper bound that is
        if step:
            bound = lanes.where(place < _WHOLE + steps, (place - _WHOLE) * step + origin, end)
        else:
            bound = lanes.gather(upper, lanes.bitcast(cells, np.uint32))
        cells = lanes.where(x > bound, cells + 1, cells)
        gaps = lanes.filled(-1, np.int32) - cells
        if width:
            cells = lanes.where(cells == steps, gaps, lanes.where(x >= origin, cells, -1))
        else:
            cells = lanes.where(x == bound, cells, gaps)
        lanes.store(out, i, lanes.where(x == x, cells, MISSING))


@device(inline=True)
def _look_up(guesses: In, shift: int, m: int, keys: In, stream: Stream, out: Out) -> bool:
    last = nearest = lanes.filled(0, np.uint32)
    fraction = (1 << shift) - 1
    for i in range(0, len(keys), LANES):
        prefetch_at(stream, i)
        some = lanes.load(keys, i)
        guess = lanes.gather(guesses, some >> shift) + some
        lanes.store(out, i, guess >> shift)
        last, nearest = lanes.greater(last, guess), lanes.greater(nearest, guess & fraction)
    return not (lanes.bits_of(last >> shift >= m) | lanes.bits_of(nearest == fraction))
