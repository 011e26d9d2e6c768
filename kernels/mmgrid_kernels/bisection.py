"""Binary search without a branch to mispredict."""

import numpy as np

from mmgrid_kernels.jit import In, device


@device(inline=True)
def first_at_least(values: In, start: int, n: int, x: float) -> int:
    """Return the place of the first of `n` sorted values from `start` to reach x, or the last."""
    while n > 1:
        half = n >> 1
        start, n = start + half * (values[np.uint64(start + half - 1)] < x), n - half
    return start
