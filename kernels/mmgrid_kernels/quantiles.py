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
from mmgrid_kernels.intrinsics import atomic_add, on_stack
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share
from mmgrid_kernels.rulers import first_at_least
from mmgrid_kernels.scale import SCALE_SIZE, find_buckets, fit_scale, from_ordinal, ordinal

#: Beyond the ordinal of any float.
FAR = (1 << 63) - 1
# A loop of this constant length is unrolled.
_GROUP = 16
# Rows of one column that are taken together, so that only its table is in the first-level cache.
_RUN = 32 * BLOCK
_LARGEST = float(np.finfo(np.float64).max)


@kernel
def make_scale(points: In, most_buckets: int) -> Out:
    scale = np.empty(SCALE_SIZE, np.int64)
    fit_scale(points, most_buckets, scale)
    return scale


@kernel
def buckets_of(scale: In, values: In, buckets: Out) -> None:
    find_buckets(scale, values, int64(0), buckets)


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
            find_buckets(scale, probes, int64(0), found)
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
    """Tally slots, and widen ``extremes[task, j]``: the least and greatest finite value.

    Extremes are sought only at and beyond the ends of the scale, so fit it to some of the values.
    """
    first, last = share(stop - start, task, tasks)
    buffer, slots = on_stack(BLOCK, np.float64), on_stack(BLOCK, np.uint32)
    for run in range(start + first, start + last, _RUN):
        for j in range(len(table)):
            for row in range(run, min(run + _RUN, start + last), BLOCK):
                n = min(BLOCK, start + last - row)
                values, offset = read_block(table[j], row, n, buffer), plan.offsets[j]
                pivots = plan.pivots[plan.pivot_offsets[j] : plan.pivot_offsets[j + 1]]
                inside = find_buckets(plan.scales[j], values, 0 if len(pivots) else offset, slots)
                for i in range(n if len(pivots) else 0):
                    pivot = pivots[slots[i]]
                    slots[i] = offset + 3 * slots[i] + (values[i] >= pivot) + (values[i] > pivot)
                if not inside:
                    _widen(values, slots, len(totals) - 1, extremes[task, j])
                tally.add(private, totals, task, slots[:n])


@device
def _widen(values: In, slots: Out, discard: int, extremes: Out) -> None:
    """Take in new extremes, and discard what is not finite. Unlike floats, ordinals vectorise."""
    usual = True
    for i in range(len(values)):
        usual &= (values[i] >= extremes[0]) & (values[i] <= extremes[1])
    if usual:
        return
    low, high = ordinal(extremes[0]), ordinal(extremes[1])
    for i in range(len(values)):
        finite, number = abs(values[i]) <= _LARGEST, ordinal(values[i])
        low, high = min(low, number if finite else FAR), max(high, number if finite else -FAR)
        slots[i] = slots[i] if finite else discard
    extremes[0], extremes[1] = from_ordinal(low), from_ordinal(high)


class Ranges(NamedTuple):
    """What `sift` looks for: the values in [low, high] of some buckets.

    Bucket b has the sorted, disjoint ranges ``firsts[b]:firsts[b + 1]``, and is `wanted` if it has
    any; one more, the last, never is. A range with ``pieces < 0`` is gathered, into its column's
    part of the output. Any other is cut into pieces of ``2**shifts`` consecutive floats, which
    are numbered from `pieces` on.
    """

    scales: In
    offsets: In
    wanted: In
    firsts: In
    low: In
    high: In
    pieces: In
    shifts: In


@kernel(parallel=True)
def sift(
    task: int, tasks: int, table: Out, plan: Ranges, start: int, stop: int,
    pieces: Out, gathered: Out, cursors: Out,
) -> None:  # fmt: skip
    """Gather values, in no fixed order, and update each piece's count and extreme ordinals.

    Column j writes from ``cursors[j, 0]``, which moves on, and never at or past ``cursors[j, 1]``.
    """
    first, last = share(stop - start, task, tasks)
    buffer = on_stack(BLOCK, np.float64)
    buckets, hits = on_stack(BLOCK, np.uint32), on_stack(BLOCK, np.uint32)
    held, counts = np.empty((len(table), 2 * BLOCK)), np.zeros(len(table), np.int64)
    for run in range(start + first, start + last, _RUN):
        for j in range(len(table)):
            for row in range(run, min(run + _RUN, start + last), BLOCK):
                n = min(BLOCK, start + last - row)
                values, found = read_block(table[j], row, n, buffer), np.uint64(0)
                find_buckets(plan.scales[j], values, plan.offsets[j], buckets)
                for i in range(n, BLOCK):
                    buckets[i] = len(plan.wanted) - 1
                for group in range(0, BLOCK, _GROUP):
                    for i in range(_GROUP):
                        if plan.wanted[buckets[np.uint64(group + i)]]:
                            hits[found] = group + i
                            found += np.uint64(1)
                for hit in range(np.int64(found)):
                    x, bucket = values[hits[hit]] + 0.0, buckets[hits[hit]]  # -0.0 becomes 0.0
                    r = first_at_least(plan.high, plan.firsts[bucket], plan.firsts[bucket + 1], x)
                    if not plan.low[r] <= x <= plan.high[r]:
                        continue
                    if plan.pieces[r] < 0:
                        held[j, counts[j]] = x
                        counts[j] += 1
                        continue
                    number = ordinal(x)
                    step = np.uint64(number) - np.uint64(ordinal(plan.low[r]))
                    piece = pieces[
                        task, plan.pieces[r] + np.int64(step >> np.uint64(plan.shifts[r]))
                    ]
                    piece[0] += 1
                    piece[1], piece[2] = min(piece[1], number), max(piece[2], number)
                if counts[j] >= BLOCK or row + n == start + last:
                    at = atomic_add(cursors, 2 * j, counts[j])
                    for i in range(min(counts[j], cursors[j, 1] - at)):
                        gathered[at + i] = held[j, i]
                    counts[j] = 0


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
