"""The log-likelihood lost by pooling two rows of counts, and the groupings that it drives.

With f(c) = c ln c, a row x of total X has the log-likelihood own(x) = sum_a f(x_a) - f(X), and

    loss(x, y) = own(x) + own(y) - own(x + y)
               = own(y) + f(X + Y) - f(X) - sum_{a: y_a > 0} [f(x_a + y_a) - f(x_a)].

The second form visits only the symbols that y has seen, so its cost follows the data.
"""

from typing import NamedTuple

import numpy as np

from mmgrid_kernels.elementary import xlogx
from mmgrid_kernels.fan import fan_out
from mmgrid_kernels.intrinsics import float_bits
from mmgrid_kernels.jit import In, Out, device, kernel, share

_TILE = 512  # rows whose running sums stay in the first-level cache
_ENTRIES_PER_TASK = 4096
_ENTRIES_PER_CALL = 1 << 26
_GOLDEN = -7046029254386353131  # 2^64 over the golden ratio


class Pool(NamedTuple):
    """The parts still in play, as compressed sparse rows with room to append to."""

    size: Out  # one number: the rows in use, retired ones included
    starts: Out
    symbols: Out
    counts: Out
    totals: Out
    own: Out  # infinite once a row is retired, and so is its loss against any other
    first: Out  # the first input row of each part
    nearest: Out  # the closest earlier row, or -1 if that is not known
    bounds: Out  # the loss against it; still a lower bound after it has retired
    losses: Out  # against the row that was last spread
    spread: Out  # (2, alphabet size): that row's x and f(x), otherwise zero
    parents: Out  # for each input row, an earlier one in its part, or itself


@kernel
def load(starts: In, symbols: In, counts: In, chosen: In, slots: Out, pool: Pool) -> None:
    """Fill the pool with some rows. Given hash `slots` of -1, equal proportions go in as one.

    Their loss is 0, so merging would join them first, and in deep contexts most rows are such.
    """
    for row in range(len(chosen)):
        start, size = starts[chosen[row]], starts[chosen[row] + 1] - starts[chosen[row]]
        new = pool.size[0]
        end, total = pool.starts[new], 0.0
        for i in range(size):
            pool.symbols[end + i], pool.counts[end + i] = symbols[start + i], counts[start + i]
            total += counts[start + i]
        pool.starts[new + 1], pool.totals[new] = end + size, total
        twin = _find_twin(pool, slots, new) if len(slots) else new
        if twin == new:
            pool.first[new] = row
            pool.size[0] += 1
        else:
            for i in range(size):
                pool.counts[pool.starts[twin] + i] += counts[start + i]
            pool.totals[twin] += total
        pool.parents[row] = pool.first[twin]
    for row in range(pool.size[0]):
        _enter(pool, row)


@device(inline=True)
def _find_twin(pool: Pool, slots: Out, row: int) -> int:
    """Return the first row with the proportions of `row`, which may be itself."""
    start, size = pool.starts[row], pool.starts[row + 1] - pool.starts[row]
    digest = 0
    for i in range(start, start + size):
        proportion = float_bits(pool.counts[i] / pool.totals[row])
        digest = (digest + proportion + (proportion >> 32) + pool.symbols[i]) * _GOLDEN
    slot = (digest >> 32) & (len(slots) - 1)
    while slots[slot] >= 0:
        twin = slots[slot]
        shift = pool.starts[twin] - start
        same = pool.starts[twin + 1] - pool.starts[twin] == size
        for i in range(start, start + size):
            same = (
                same
                and pool.symbols[i] == pool.symbols[i + shift]
                and pool.counts[i] * pool.totals[twin] == pool.counts[i + shift] * pool.totals[row]
            )
        if same:
            return twin
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = row
    return row


@device(inline=True)
def _enter(pool: Pool, row: int) -> None:
    likelihood = -xlogx(pool.totals[row])
    for i in range(pool.starts[row], pool.starts[row + 1]):
        likelihood += xlogx(pool.counts[i])
    pool.own[row], pool.nearest[row], pool.bounds[row] = likelihood, -1, -np.inf


@device
def _spread(pool: Pool, row: int, weight: float) -> None:
    """Write a row out in full, with weight 1, or wipe it again, with weight 0."""
    for i in range(pool.starts[row], pool.starts[row + 1]):
        count = weight * pool.counts[i]
        pool.spread[0, pool.symbols[i]], pool.spread[1, pool.symbols[i]] = count, xlogx(count)


@device
def _measure(driver: int, tasks: int, pool: Pool, row: int, rows: int) -> None:
    """Find the losses of the first `rows` rows against `row`."""
    _spread(pool, row, 1.0)
    tasks = max(1, min(tasks, pool.starts[rows] // _ENTRIES_PER_TASK))
    fan_out(_measure_share, driver if tasks > 1 else 0, tasks, (pool, pool.totals[row], rows))
    _spread(pool, row, 0.0)


@device
def _measure_share(task: int, tasks: int, pool: Pool, total: float, rows: int) -> None:
    start, stop = share(rows, task, tasks)
    spread, before = pool.spread[0], pool.spread[1]
    terms = np.empty(max(4 * _TILE, len(spread)))
    while start < stop:
        size = min(_TILE, stop - start)
        starts = pool.starts[start:]
        while starts[size] - starts[0] > len(terms):
            size //= 2
        symbols, counts = pool.symbols[starts[0] : starts[size]], pool.counts[starts[0] :]
        # The look-ups have a loop of their own, so that the logarithms vectorise.
        for i in range(len(symbols)):
            terms[i] = spread[symbols[i]]
        for i in range(len(symbols)):
            terms[i] = xlogx(terms[i] + counts[i])
        # A running sum would be quicker, but its rounding would depend on where tiles begin.
        losses, own, totals = pool.losses[start:], pool.own[start:], pool.totals[start:]
        for row in range(size):
            gain = 0.0
            for j in range(
                np.uint64(starts[row] - starts[0]), np.uint64(starts[row + 1] - starts[0])
            ):
                gain += terms[j] - before[symbols[j]]
            losses[row] = gain
        alone = xlogx(total)
        for row in range(size):
            loss = own[row] + (xlogx(total + totals[row]) - alone) - losses[row]
            losses[row] = loss if loss > 0 else 0.0
        start += size


@device
def _compact(pool: Pool) -> None:
    """Drop the retired rows, keeping the others in order."""
    moved = np.empty(pool.size[0], np.int64)
    size, end = 0, 0
    for row in range(pool.size[0]):
        moved[row] = -1
        if pool.own[row] < np.inf:
            start, stop = pool.starts[row], pool.starts[row + 1]
            pool.starts[size] = end
            for i in range(start, stop):
                pool.symbols[end], pool.counts[end] = pool.symbols[i], pool.counts[i]
                end += 1
            pool.totals[size], pool.own[size] = pool.totals[row], pool.own[row]
            pool.first[size], pool.bounds[size] = pool.first[row], pool.bounds[row]
            pool.nearest[size] = moved[pool.nearest[row]] if pool.nearest[row] >= 0 else -1
            moved[row] = size
            size += 1
    pool.starts[size], pool.size[0] = end, size


@device
def _last_minimum(values: In, size: int) -> int:
    """Among ties the last wins, so that equidistant rows do not all wait on one neighbour."""
    best, least = 0, np.inf
    for i in range(size):
        if values[i] <= least:
            best, least = i, values[i]
    return best


@kernel
def greedy(driver: int, tasks: int, pool: Pool, limit: float, leaders: int) -> bool:
    """Let the most frequent row take all within `limit` of it, and repeat. Return whether done.

    Only the first `leaders` rows may take others.
    """
    work = 0
    while pool.size[0] and pool.first[0] < leaders:
        if work > _ENTRIES_PER_CALL:
            return False
        size = pool.size[0]
        seed = _most_frequent(pool, leaders)
        _measure(driver, tasks, pool, seed, size)
        work += pool.starts[size] + size
        _take_part(pool, seed, limit)
    return True


@device
def _most_frequent(pool: Pool, leaders: int) -> int:
    best = row = 0
    while row < pool.size[0] and pool.first[row] < leaders:
        best, row = row if pool.totals[row] > pool.totals[best] else best, row + 1
    return best


@device
def _take_part(pool: Pool, seed: int, limit: float) -> None:
    first = len(pool.parents)
    for row in range(pool.size[0]):
        if row == seed or pool.losses[row] < limit:
            first = min(first, pool.first[row])
            pool.parents[pool.first[row]], pool.own[row] = first, np.inf
    _compact(pool)


@kernel
def merge(driver: int, tasks: int, pool: Pool, limit: float) -> bool:
    """Join the closest two rows while their loss is below `limit`. Return whether done.

    A joined pair retires and is appended as a new row, so the rows before any row only get fewer,
    and its bound holds. The least bound is thus either the closest pair or due to be measured
    again. Nothing here assumes the triangle inequality, which the loss does not obey.
    """
    work = 0
    while work < _ENTRIES_PER_CALL:
        row = _join_closest(pool, limit)
        if row < 0:
            return True
        _measure(driver, tasks, pool, row, row)
        nearest = _last_minimum(pool.losses, row)
        pool.nearest[row], pool.bounds[row] = nearest, pool.losses[nearest] if row else np.inf
        work += pool.starts[row] + pool.size[0]
    return False


@device
def _join_closest(pool: Pool, limit: float) -> int:
    """Join the closest pair if it is known. Return the next row to measure, or -1 at the end."""
    row = _last_minimum(pool.bounds, pool.size[0])
    if not pool.bounds[row] < limit:
        return -1
    other = pool.nearest[row]
    if other < 0 or pool.own[other] == np.inf:
        return row
    _append_sum(pool, row, other)
    retired = 0
    for i in range(pool.size[0]):
        retired += pool.own[i] == np.inf
    # Live entries fill at most a third of the room, so with a third free the next sum fits.
    if 16 * retired > pool.size[0] or 3 * pool.starts[pool.size[0]] > 2 * len(pool.counts):
        _compact(pool)
    return pool.size[0] - 1


@device(inline=True)
def _append_sum(pool: Pool, left: int, right: int) -> None:
    new = pool.size[0]
    i, j, end = pool.starts[left], pool.starts[right], pool.starts[new]
    past = pool.spread.shape[1]
    while i < pool.starts[left + 1] or j < pool.starts[right + 1]:
        a = np.int64(pool.symbols[i]) if i < pool.starts[left + 1] else past
        b = np.int64(pool.symbols[j]) if j < pool.starts[right + 1] else past
        pool.symbols[end] = min(a, b)
        pool.counts[end] = (pool.counts[i] if a <= b else 0.0) + (pool.counts[j] if b <= a else 0.0)
        i, j, end = i + (a <= b), j + (b <= a), end + 1
    pool.starts[new + 1], pool.totals[new] = end, pool.totals[left] + pool.totals[right]
    pool.first[new] = min(pool.first[left], pool.first[right])
    for row in (left, right):
        pool.parents[pool.first[row]] = pool.first[new]
        pool.own[row] = pool.bounds[row] = np.inf
    pool.size[0] += 1
    _enter(pool, new)


@kernel
def number_parts(parents: In, parts: Out) -> None:
    """Number the parts by their first rows, in `parts` of -1.

    A row's parent is an earlier row of its part, or else the one row that is its own parent.
    """
    found = 0
    for row in range(len(parents)):
        if parts[parents[row]] < 0:
            parts[parents[row]] = found
            found += 1
        parts[row] = parts[parents[row]]
