"""Raw symbols to codes: bytes through a table of all 256, wider values through a hash table."""

import numpy as np
from numba import prange

from mmgrid_kernels.jit import In, Out, device, kernel, share

#: The code of a missing value, and of the space between two sequences.
GAP = -1
#: The code of a value that is not in the table yet. No result holds it.
UNKNOWN = -2

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads consecutive keys evenly over the slots


@kernel(parallel=True)
def translate_bytes(tasks: int, values: In, table: In, out: Out) -> bool:
    """Look each byte up in `table`, and return whether any was unknown."""
    least = np.zeros(tasks, np.int64)
    for task in prange(tasks):
        start, stop = share(len(values), task, tasks)
        least[task] = _translate_bytes(values[start:stop], table, out[start:stop])
    return _least(least) == UNKNOWN


@device
def _translate_bytes(values: In, table: In, out: Out) -> int:
    for i in range(len(values)):
        out[i] = table[values[i]]
    return _least(out)


@kernel
def fill_slots(keys: In, codes: In, slot_keys: Out, slot_codes: Out) -> None:
    """Enter distinct keys in a hash table of unknown codes, a power of two in size and larger."""
    shift = _shift(len(slot_keys))
    for i in range(len(keys)):
        slot = _find(slot_keys, slot_codes, shift, np.uint64(keys[i]))
        slot_keys[slot], slot_codes[slot] = keys[i], codes[i]


@kernel(parallel=True)
def translate(tasks: int, values: In, slot_keys: In, slot_codes: In, out: Out) -> bool:
    """Look each value up in the hash table, and return whether any was unknown."""
    least = np.zeros(tasks, np.int64)
    for task in prange(tasks):
        start, stop = share(len(values), task, tasks)
        least[task] = _translate(values[start:stop], slot_keys, slot_codes, out[start:stop])
    return _least(least) == UNKNOWN


@device
def _translate(values: In, slot_keys: In, slot_codes: In, out: Out) -> int:
    shift = _shift(len(slot_keys))
    for i in range(len(values)):
        out[i] = slot_codes[_find(slot_keys, slot_codes, shift, np.uint64(values[i]))]
    return _least(out)


@device(inline=True)
def _find(slot_keys: In, slot_codes: In, shift: np.uint64, key: np.uint64) -> np.uint64:
    slot = (key * _GOLDEN) >> shift
    while slot_keys[slot] != key and slot_codes[slot] != UNKNOWN:
        slot = (slot + np.uint64(1)) & np.uint64(len(slot_keys) - 1)
    return slot


@device(inline=True)
def _shift(slots: int) -> np.uint64:
    shift = 64
    while slots > 1:
        slots, shift = slots >> 1, shift - 1
    return np.uint64(shift)


@device
def _least(codes: In) -> int:
    least = codes.dtype.type(0)
    for i in range(len(codes)):
        least = min(least, codes[i])
    return least


@kernel
def separate(codes: In, lengths: In, out: Out) -> None:
    """Copy sequences that lie end to end, with a gap after each."""
    start = 0
    for sequence in range(len(lengths)):
        source, target = codes[start : start + lengths[sequence]], out[start + sequence :]
        for i in range(len(source)):
            target[i] = source[i]
        target[len(source)] = GAP
        start += len(source)
