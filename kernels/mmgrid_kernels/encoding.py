"""Raw symbols to codes, given the distinct *keys* met so far and the code of each.

A few keys are compared with whole vectors of values at a time. More are looked up: directly if they
lie close together, and otherwise by hashing.
"""

import numpy as np

from mmgrid_kernels.intrinsics import array_at, on_stack
from mmgrid_kernels.jit import In, Out, device, kernel, share

#: The code of a missing value, and of the space between two sequences.
GAP = -1
#: The code of a value that is not in the table yet. No result holds it.
UNKNOWN = -2

#: What the keys and codes that `translate` gets hold.
COMPARE = 0  # lists, of a length that 4 divides
INDEX = 1  # the least key; the code of every value from there on, and last an unknown one
HASH = 2  # the slots that `fill_slots` made

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads consecutive keys evenly over the slots
_BLOCK = 4096


@kernel
def fill_slots(keys: In, codes: In, slot_keys: Out, slot_codes: Out) -> None:
    """Enter distinct keys in a hash table of unknown codes, a power of two in size and larger."""
    shift = _shift(len(slot_keys))
    for i in range(len(keys)):
        slot = _find(slot_keys, slot_codes, shift, keys[i])
        slot_keys[slot], slot_codes[slot] = keys[i], codes[i]


@kernel(parallel=True)
def translate(
    task: int, tasks: int, values: In, step: int, keys: In, codes: In, how: int, out: Out,
    unknown: Out,
) -> None:  # fmt: skip
    """Write the codes of ``values[::step]``, and for each task whether any was unknown."""
    first, stop = share(len(out), task, tasks)
    shift, least, buffer = _shift(len(keys)), out.dtype.type(0), on_stack(_BLOCK, values.dtype)
    for start in range(first, stop, _BLOCK):
        target, rest = out[start : min(start + _BLOCK, stop)], values[start * step :]
        for i in range(len(target) if step > 1 else 0):
            buffer[i] = rest[np.uint64(i * step)]
        address = buffer.ctypes.data if step > 1 else rest.ctypes.data
        source = array_at(address, len(target), values.dtype)
        if how == INDEX:
            low, last = np.uint64(keys[0]), np.uint64(len(codes) - 1)
            for i in range(len(source)):
                target[i] = codes[min(np.uint64(source[i]) - low, last)]
        elif how == HASH:
            for i in range(len(source)):
                target[i] = codes[_find(keys, codes, shift, source[i])]
        else:
            _compare(source, keys, codes, target)
        for i in range(len(target)):
            least = min(least, target[i])
    unknown[task] = least == UNKNOWN


@device(inline=True)
def _compare(values: In, keys: In, codes: In, out: Out) -> None:
    for i in range(len(out)):
        out[i] = UNKNOWN
    for k in range(0, len(keys), 4):
        key0, key1, key2, key3 = keys[k], keys[k + 1], keys[k + 2], keys[k + 3]
        code0, code1, code2, code3 = codes[k], codes[k + 1], codes[k + 2], codes[k + 3]
        for i in range(len(values)):
            value, code = values[i], out[i]
            code = code0 if value == key0 else code
            code = code1 if value == key1 else code
            code = code2 if value == key2 else code
            out[i] = code3 if value == key3 else code


@device(inline=True)
def _find(slot_keys: In, slot_codes: In, shift: np.uint64, key: int) -> np.uint64:
    slot = (np.uint64(key) * _GOLDEN) >> shift
    while slot_keys[slot] != key and slot_codes[slot] != UNKNOWN:
        slot = (slot + np.uint64(1)) & np.uint64(len(slot_keys) - 1)
    return slot


@device(inline=True)
def _shift(slots: int) -> np.uint64:
    shift = 64
    while slots > 1:
        slots, shift = slots >> 1, shift - 1
    return np.uint64(shift)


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
