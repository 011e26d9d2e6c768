"""A hash index of integer rows, for kernels that meet one row at a time.

`slots` has a length that is a power of two. It holds positions in `rows`, or -1, and is never more
than half full, so a linear probe always ends.
"""

import numpy as np

from mmgrid_kernels.jit import In, Out, device, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def empty_slots(capacity: int) -> Out:
    """Return an index with room for `capacity` rows."""
    return np.full(2 << max(capacity - 1, 1).bit_length(), -1, np.int32)


@device(inline=True)
def probe(slots: In, rows: In, row: In) -> int:
    """Return the slot that holds `row`, or the empty one where it belongs."""
    mixed = np.uint64(0)
    for i in range(len(row)):
        mixed = (mixed + np.uint64(row[i] + 1)) * _GOLDEN
        mixed ^= mixed >> np.uint64(32)
    last = len(slots) - 1
    slot = int(np.int64(mixed >> np.uint64(1))) & last
    while slots[slot] >= 0:
        difference = 0
        for i in range(len(row)):
            difference |= rows[slots[slot], i] ^ row[i]
        if difference == 0:
            break
        slot = (slot + 1) & last
    return slot


@kernel
def fill(slots: Out, rows: In) -> None:
    """Enter all of `rows` into an empty index."""
    for position in range(len(rows)):
        slots[probe(slots, rows, rows[position])] = position
