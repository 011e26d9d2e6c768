"""The two kinds of pass that select order statistics without sorting the data.

`count_buckets` counts each column's finite values by bucket. `sift` then visits only the values in
chosen ranges: it gathers those of a small range, and counts a large one in finer pieces. Both do
all columns at once, so that row-major data is read once. The tables of all columns are joined end
to end, and ``offsets[j]`` is where column j's part begins.
"""

from typing import NamedTuple

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.bisection import first_at_least
from mmgrid_kernels.columns import STRIDE, WIDTH, read_lanes, upcoming
from mmgrid_kernels.intrinsics import (
    Stream,
    array_at,
    atomic_add,
    on_stack,
    prefetch_at,
    trailing_zeros,
)
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share
from mmgrid_kernels.lanes import LANES
from mmgrid_kernels.scale import (
    SCALE_SIZE,
    SHIFT,
    find_buckets,
    fit_scale,
    from_ordinal,
    keys_of,
    ordinal,
    terms_of,
    zoom_in,
)

#: Beyond the ordinal of any float.
FAR = (1 << 63) - 1
_BLOCK = 1024
# A bucket is worked out this many values before it is looked up, so that nothing waits for it.
_LEAD = 4 * LANES
_TWO_BLOCKS = 2 * _BLOCK
_LARGEST = float(np.finfo(np.float64).max)


@kernel
def make_scale(points: In, most_buckets: int, scale: Out) -> None:
    fit_scale(points, most_buckets, scale)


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
            find_buckets(scale, probes, found)
            for i in range(n):
                if ends[0, i] + 1 < ends[1, i]:
                    ends[int(found[i] >= buckets[i] + side), i] = ordinal(probes[i])
        for i in range(n):
            if side == 0:
                low[i] = from_ordinal(ends[1, i])
            else:
                high[i] = from_ordinal(ends[0, i])


@device(inline=True)
def _turn(table: Out) -> int:
    """Return how many rows of one column to take together, so that the cache keeps its table.

    Row-major data must stay in the cache too, until every column has had its turn.
    """
    return _BLOCK * (256 if table[0, STRIDE] == table[0, WIDTH] else 8)


class Buckets(NamedTuple):
    """What `count_buckets` counts. The last entry of the tally takes all that is not finite.

    A column with pivots has three slots a bucket: below its pivot, equal to it, and above it.
    """

    scales: In
    scale_offsets: In
    offsets: In
    pivots: In
    pivot_offsets: In


@kernel(parallel=True)
def count_buckets(
    task: int, tasks: int, table: Out, plan: Buckets, start: int, stop: int, private: Out,
    extremes: Out,
) -> None:  # fmt: skip
    """Tally slots, and widen ``extremes[task, j]``: the least and greatest finite value.

    `private` holds each task's 32-bit counts, with a spare one after them.
    """
    (first, last), turn = share(stop - start, task, tasks), _turn(table)
    buffer, slots = on_stack(_BLOCK, np.float64), on_stack(_BLOCK, np.uint32)
    counts, discard, waiting = private[task], plan.offsets[-1], 0
    for run in range(start + first, start + last, turn):
        for j in range(len(table)):
            scale = plan.scales[plan.scale_offsets[j] : plan.scale_offsets[j + 1]]
            pivots = plan.pivots[plan.pivot_offsets[j] : plan.pivot_offsets[j + 1]]
            offset, plain = plan.offsets[j], len(scale) == SCALE_SIZE and not len(pivots)
            terms, shift, base = terms_of(scale), scale[SHIFT], offset * plain
            for row in range(run, min(run + turn, start + last), _BLOCK):
                n = min(_BLOCK, start + last - row)
                values = read_lanes(table[j], row, n, buffer)
                for i in range(len(values), waiting):
                    counts[slots[i]] += 1
                for i in range(waiting, len(values)):
                    slots[i] = discard + 1
                # Each block is counted while the next one's slots take its place.
                stream = upcoming(table, j, row, int64(_BLOCK), turn)
                least = lanes.first(keys_of(lanes.filled(extremes[task, j, 0], np.float64), terms))
                most = lanes.first(keys_of(lanes.filled(extremes[task, j, 1], np.float64), terms))
                furthest = lanes.filled(0, np.uint32)
                for i in range(0, len(values), LANES):
                    prefetch_at(stream, i)
                    for lane in range(LANES):
                        counts[slots[np.uint64(i + lane)]] += 1
                    keys = keys_of(lanes.load(values, i), terms)
                    furthest = lanes.greater(furthest, keys - (least + 1))
                    lanes.store(slots, i, (keys >> shift) + base)
                waiting = n
                if not plain:
                    zoom_in(scale, values, slots)
                    _place(values, pivots, offset, slots)
                if lanes.bits_of(furthest >= max(int64(most) - int64(least) - 1, 0)):
                    _widen(values, slots, discard, extremes[task, j])
    for i in range(waiting):
        counts[slots[i]] += 1


@device(inline=True)
def _place(values: In, pivots: In, offset: int, slots: Out) -> None:
    """Turn buckets into slots."""
    for i in range(0, len(values), LANES):
        found = lanes.load(slots, i)
        if len(pivots):
            x, pivot = lanes.load(values, i), lanes.gather(pivots, found)
            found = found * 3
            found = lanes.where(x > pivot, found + 2, lanes.where(x == pivot, found + 1, found))
        lanes.store(slots, i, found + offset)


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
    any. A range with ``pieces < 0`` is gathered, into its column's part of the output. Any other
    is cut into pieces of ``2**shifts`` consecutive floats, which are numbered from `pieces` on.
    No range holds a column's `commonest` value, which may be NaN.
    """

    scales: In
    scale_offsets: In
    offsets: In
    wanted: In
    firsts: In
    low: In
    high: In
    pieces: In
    shifts: In
    commonest: In


@kernel(parallel=True)
def sift(
    task: int, tasks: int, table: Out, plan: Ranges, start: int, stop: int,
    pieces: Out, gathered: Out, cursors: Out,
) -> None:  # fmt: skip
    """Gather values, in no fixed order, and update each piece's count and extreme ordinals.

    Column j writes from ``cursors[j, 0]``, which moves on, and never at or past ``cursors[j, 1]``.
    """
    (first, last), turn = share(stop - start, task, tasks), _turn(table)
    buffer, kept = on_stack(_BLOCK, np.float64), on_stack(_TWO_BLOCKS, np.float64)
    for run in range(start + first, start + last, turn):
        end = min(run + turn, start + last)
        for j in range(len(table)):
            scale = plan.scales[plan.scale_offsets[j] : plan.scale_offsets[j + 1]]
            wanted, held = plan.wanted[plan.offsets[j] :], 0
            for row in range(run, end, _BLOCK):
                n = min(_BLOCK, end - row)
                values = read_lanes(table[j], row, n, buffer)
                stream = upcoming(table, j, row, int64(_BLOCK), turn)
                held += _screen(scale, wanted, plan.commonest[j], values, n, stream, kept[held:])
                if held >= _BLOCK or row + n == end:
                    found = _sort_out(plan, j, scale, kept, held, pieces[task])
                    held, at = 0, atomic_add(cursors, 2 * j, found)
                    for i in range(min(found, cursors[j, 1] - at)):
                        gathered[at + i] = kept[i]


@device
def _screen(
    scale: In, wanted: In, common: float, values: In, n: int, stream: Stream, kept: Out
) -> int:
    """Copy those of `n` values that are in a wanted bucket to `kept`, and say how many."""
    buckets, marks = on_stack(_TWO_BLOCKS, np.uint32), on_stack(_BLOCK, np.int32)
    terms, shift, found, held = terms_of(scale), scale[SHIFT], np.uint64(0), 0
    lead = min(_LEAD, len(values)) if len(scale) == SCALE_SIZE else len(values)
    find_buckets(scale, array_at(values.ctypes.data, lead, np.float64), buckets)
    for i in range(0, len(values), LANES):
        prefetch_at(stream, i)
        hit = np.uint8(0)
        for lane in range(LANES):
            hit |= wanted[buckets[np.uint64(i + lane)]]
        later = lanes.load(values, min(i + lead, len(values) - LANES))
        lanes.store(buckets, i + lead, keys_of(later, terms) >> shift)
        marks[found] = i
        found += hit
    for mark in range(np.int64(found)):
        i, hits = marks[mark], 0
        for lane in range(LANES):
            hits += wanted[buckets[np.uint64(i + lane)]] << lane
        hits &= ~lanes.bits_of(lanes.load(values, i) == common)
        hits &= (1 << min(n - i, LANES)) - 1
        while hits:
            kept[np.uint64(held)] = values[np.uint64(i + trailing_zeros(hits))]
            held, hits = held + 1, hits & (hits - 1)
    return held


@device
def _sort_out(plan: Ranges, j: int, scale: In, kept: Out, n: int, pieces: Out) -> int:
    """Count some values in their pieces, and move those to gather to the front; say how many."""
    buckets, firsts, held = on_stack(_TWO_BLOCKS, np.uint32), plan.firsts[plan.offsets[j] :], 0
    find_buckets(scale, array_at(kept.ctypes.data, n, np.float64), buckets)
    for i in range(n):
        x, bucket = kept[i] + 0.0, buckets[i]  # -0.0 becomes 0.0
        first = int64(firsts[bucket])
        r = first_at_least(plan.high, first, firsts[bucket + 1] - first, x)
        if not plan.low[r] <= x <= plan.high[r]:
            continue
        if plan.pieces[r] < 0:
            kept[held] = x
            held += 1
            continue
        number = ordinal(x)
        step = np.uint64(number) - np.uint64(ordinal(plan.low[r]))
        piece = pieces[plan.pieces[r] + np.int64(step >> np.uint64(plan.shifts[r]))]
        piece[0] += 1
        piece[1], piece[2] = min(piece[1], number), max(piece[2], number)
    return held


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
