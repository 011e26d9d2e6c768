"""Numbering the last few rows of several series, to find what was worked out for them before."""

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.intrinsics import bits_float, on_stack
from mmgrid_kernels.jit import In, Out, kernel, share
from mmgrid_kernels.lanes import LANES

_BLOCK = 2048
_ROOM = _BLOCK + 32 + LANES  # a key of 32 bits spells at most 32 rows


@kernel(parallel=True)
def recall(
    task: int, tasks: int, codes: In, spans: In, order: int, known: In, first: int, keys: Out,
    out: Out, misses: Out,
) -> None:  # fmt: skip
    """Give each time from `first` on the key of its row and the `order` before, and its value.

    `codes` is (series, times), and series i has ``spans[i]`` codes from -1 up; earlier rows count
    as gaps. `known` has the bits of each key's value, or 0, which a task counts among its `misses`.
    A known value of zero is held as -0.0.
    """
    start, stop = share(len(out), task, tasks)
    rows, numbers = on_stack(_ROOM, np.uint32), on_stack(_ROOM, np.uint32)
    missed = 0
    for at in range(start, stop, _BLOCK):
        n, span = min(_BLOCK, stop - at), 1
        early = max(order - first - at, 0)
        for i in range(_ROOM):
            rows[i] = 0
        for series in range(len(codes)):
            line, later = codes[series, first + at + early - order :], rows[early : n + order]
            for i in range(len(later)):
                later[i] += np.uint32(line[i] + 1) * np.uint32(span)
            span *= spans[series]
        for i in range(0, n, LANES):
            key = lanes.load(rows, i)
            for lag in range(1, order + 1):
                key = key * span + lanes.load(rows, i + lag)
            lanes.store(numbers, i, key)
        own_keys, values = keys[at:], out[at:]
        for i in range(n):
            own_keys[i], bits = numbers[i], known[numbers[i]]
            values[i], missed = bits_float(bits) + 0.0, missed + (bits == 0)
    misses[task] = missed
