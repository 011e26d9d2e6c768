"""The two kinds of pass that select order statistics without sorting the data.

`count_buckets` counts each column's finite values by bucket. `sift` then visits only the values in
chosen ranges: it gathers those of a small range, and counts a large one in finer pieces. Both do
all columns at once, so that row-major data is read once. The tables of all columns are joined end
to end, and ``offsets[j]`` is where column j's part begins.
"""

from typing import NamedTuple

import numpy as np

from mmgrid_kernels import tally
from mmgrid_kernels.columns import BLOCK, read_block
from mmgrid_kernels.intrinsics import array_at, atomic_add
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.scale import SCALE_SIZE, find_buckets, fit_scale, from_ordinal, ordinal

#: Beyond the ordinal of any float.
FAR = (1 << 63) - 1
_LARGEST = float(np.finfo(np.float64).max)


@kernel
def make_scale(points: In, most_buckets: int) -> Out:
    scale = np.empty(SCALE_SIZE, np.int64)
    fit_scale(points, most_buckets, scale)
    return scale


@kernel
def buckets_of(scale: In, values: In, buckets: Out) -> None:
    find_buckets(scale, values, buckets)


@kernel
def narrow(scale: In, buckets: In, low: Out, high: Out) -> None:
    """Shrink each range [low, high] to its part in a bucket, which must not be empty."""
    n = len(buckets)
    ends, probes, found = np.empty((2, n), np.int64), np.empty(n), np.empty(n, np.uint32)
    for side in range(2):
        # Bisect for the first float past `buckets - 1 + side`: ends[0] is before it, ends[1] not.
        for i in range(n):
            ends[0, i], ends[1, i] = ordinal(low[i]) - 1, ordinal(high[i]) + 1
        for _ in range(64):
            for i in range(n):
                probes[i] = from_ordinal(
                    (ends[0, i] & ends[1, i]) + ((ends[0, i] ^ ends[1, i]) >> 1)
                )
            find_buckets(scale, array_at(probes.ctypes.data, n, np.float64), found)
            for i in range(n):
                if ends[0, i] + 1 < ends[1, i]:
                    ends[int(found[i] >= buckets[i] + side), i] = ordinal(probes[i])
        for i in range(n):
            if side == 0:
                low[i] = from_ordinal(ends[1, i])
            else:
                high[i] = from_ordinal(ends[0, i])


class Buckets(NamedTuple):
    """What `count_buckets` counts. The last entry of the tally takes all that is not finite.

    A column with pivots has three slots a bucket: below its pivot, equal to it, and above it.
    """

    scales: In
    offsets: In
    pivots: In
    pivot_offsets: In


@kernel(parallel=True)
def count_buckets(
    task: int,
    tasks: int,
    table: Out,
    plan: Buckets,
    start: int,
    stop: int,
    private: Out,
    totals: Out,
    extremes: Out,
) -> None:
    """Tally slots, and widen ``extremes[task, j]``: the least and greatest finite value."""
    first, last = share(stop - start, task, tasks)
    _count(table, plan, start + first, start + last, private, totals, task, extremes[task])


@device
def _count(
    table: Out,
    plan: Buckets,
    start: int,
    stop: int,
    private: Out,
    totals: Out,
    task: int,
    extremes: Out,
) -> None:
    buffer, buckets, slots = np.empty(BLOCK), np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.int32)
    discard = np.int32(len(totals) - 1)
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        for j in range(len(table)):
            values = read_block(table[j], first, n, buffer)
            find_buckets(
                array_at(plan.scales[j].ctypes.data, SCALE_SIZE, np.int64), values, buckets
            )
            pivots = plan.pivots[plan.pivot_offsets[j] : plan.pivot_offsets[j + 1]]
            for i in range(n if len(pivots) else 0):
                pivot = pivots[buckets[i]]
                buckets[i] = 3 * buckets[i] + (values[i] >= pivot) + (values[i] > pivot)
            low, high, offset, usual = extremes[j, 0], extremes[j, 1], plan.offsets[j], True
            for i in range(n):
                usual &= (values[i] >= low) & (values[i] <= high)
                slots[i] = offset + buckets[i]
            if not usual:
                _widen(values, slots, discard, extremes[j])
            tally.add(private, totals, task, slots[:n])


@device
def _widen(values: In, slots: Out, discard: np.int32, extremes: Out) -> None:
    """Take in new extremes, and discard what is not finite. Unlike floats, ordinals vectorise."""
    low, high = ordinal(extremes[0]), ordinal(extremes[1])
    for i in range(len(values)):
        finite, number = abs(values[i]) <= _LARGEST, ordinal(values[i])
        low, high = min(low, number if finite else FAR), max(high, number if finite else -FAR)
        slots[i] = slots[i] if finite else discard
    extremes[0], extremes[1] = from_ordinal(low), from_ordinal(high)


class Ranges(NamedTuple):
    """What `sift` looks for: sorted, disjoint ranges [low, high], and the buckets that they touch.

    A range with ``pieces < 0`` is gathered, into its column's part of the output. Any other is cut
    into pieces of ``2**shifts`` consecutive floats, which are numbered from `pieces` on.
    """

    scales: In
    wanted: In
    wanted_offsets: In
    low: In
    high: In
    pieces: In
    shifts: In
    offsets: In


@kernel(parallel=True)
def sift(
    task: int,
    tasks: int,
    table: Out,
    plan: Ranges,
    start: int,
    stop: int,
    pieces: Out,
    gathered: Out,
    cursors: Out,
) -> None:
    """Gather values, in no fixed order, and update each piece's count and extreme ordinals.

    Column j writes from ``cursors[j, 0]``, which moves on, and never at or past ``cursors[j, 1]``.
    """
    first, last = share(stop - start, task, tasks)
    _sift(table, plan, start + first, start + last, pieces[task], gathered, cursors)


@device
def _sift(
    table: Out, plan: Ranges, start: int, stop: int, pieces: Out, gathered: Out, cursors: Out
) -> None:
    buffer, buckets, hits = np.empty(BLOCK), np.empty(BLOCK, np.uint32), np.empty(BLOCK + 1)
    held, counts = np.empty((len(table), 2 * BLOCK)), np.zeros(len(table), np.int64)
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        for j in range(len(table)):
            values = read_block(table[j], first, n, buffer)
            find_buckets(
                array_at(plan.scales[j].ctypes.data, SCALE_SIZE, np.int64), values, buckets
            )
            wanted, found = plan.wanted[plan.wanted_offsets[j] :], np.uint64(0)
            for i in range(n):
                if wanted[buckets[i]]:
                    hits[found] = values[i]
                    found += np.uint64(1)
            for hit in range(np.int64(found)):
                x = hits[hit] + 0.0  # -0.0 becomes 0.0
                r = _range_of(plan.high, plan.offsets[j], plan.offsets[j + 1], x)
                if not plan.low[r] <= x <= plan.high[r]:
                    continue
                if plan.pieces[r] < 0:
                    held[j, counts[j]] = x
                    counts[j] += 1
                    continue
                number = ordinal(x)
                step = np.uint64(number) - np.uint64(ordinal(plan.low[r]))
                p = plan.pieces[r] + np.int64(step >> np.uint64(plan.shifts[r]))
                pieces[p, 0] += 1
                pieces[p, 1], pieces[p, 2] = min(pieces[p, 1], number), max(pieces[p, 2], number)
            if counts[j] >= BLOCK or first + n == stop:
                at = atomic_add(cursors, 2 * j, counts[j])
                for i in range(min(counts[j], cursors[j, 1] - at)):
                    gathered[at + i] = held[j, i]
                counts[j] = 0


@device(inline=True)
def _range_of(high: In, start: int, stop: int, x: float) -> int:
    """Return the first range that reaches x, or the last, without a branch to mispredict."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half * (high[np.uint64(start + half - 1)] < x)
        size -= half
    return start


@kernel
def floats_of(numbers: In, out: Out) -> None:
    """Turn ordinals back into floats."""
    for i in range(len(numbers)):
        out[i] = from_ordinal(numbers[i])


@kernel
def piece_shifts(low: In, high: In, pieces: int, shifts: Out) -> None:
    """Find the least shift that cuts each range into at most `pieces`, which is 2 or more."""
    for r in range(len(low)):
        span, shifts[r] = np.uint64(ordinal(high[r])) - np.uint64(ordinal(low[r])), 0
        while span >> np.uint64(shifts[r]) >= np.uint64(pieces):
            shifts[r] += 1
