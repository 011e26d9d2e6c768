"""Numbering the distinct rows of a matrix of words, in the order in which they first appear.

A row is a fixed-width string or the address of an object. The table of slots is open-addressed,
is a power of two long, and holds a row's number plus one, or zero where it is free.
"""

import numpy as np

from mmgrid_kernels.jit import In, Out, device, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def number_rows(
    rows: In, start: int, stop: int, found: int, slots: Out, examples: Out, codes: Out
) -> tuple[int, int]:
    """Number rows until `stop`, or until `examples` is full; return the row reached and `found`.

    ``examples[code]`` is the first row with that code. It must be shorter than `slots`.
    """
    for code in range(found):
        slots[_slot(rows, examples[code], slots, examples)] = code + 1
    for row in range(start, stop):
        slot = _slot(rows, row, slots, examples)
        if slots[slot] == 0:
            if found == len(examples):
                return row, found
            examples[found] = row
            found += 1
            slots[slot] = found
        codes[row] = slots[slot] - 1
    return stop, found


@device(inline=True)
def _slot(rows: In, row: int, slots: Out, examples: Out) -> np.uint64:
    """Return the slot that holds a row, or the free one where it belongs."""
    here, digest = np.uint64(row), np.uint64(0)
    for word in range(rows.shape[1]):
        digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(rows[here, word])) * _GOLDEN
    last = np.uint64(len(slots) - 1)
    slot = (digest >> np.uint64(33)) & last
    while slots[slot]:
        there, same = np.uint64(examples[np.uint64(slots[slot] - 1)]), True
        for word in range(rows.shape[1]):
            same &= rows[there, word] == rows[here, word]
        if same:
            break
        slot = (slot + np.uint64(1)) & last
    return slot
