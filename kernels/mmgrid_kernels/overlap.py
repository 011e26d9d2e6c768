"""The checkerboard copula's one operation: how two ways of cutting [0, 1] overlap.

A discrete law cuts [0, 1] at its CDF. With a cell's mass uniform on its interval J, another law on
the same copula receives, in its interval I, the share |I & J| / |J| of that mass.
"""

from mmgrid_kernels.jit import In, Out, device, kernel


@device(inline=True)
def overlap(low: float, high: float, target_low: float, target_high: float) -> float:
    """Return the share of the interval (low, high] that lies in (target_low, target_high].

    An interval of no length is a point, and goes whole to the target that holds it; the point 0
    goes to the one that starts there. So the shares over a cut of [0, 1] always sum to 1.
    """
    if high > low:
        return max(min(high, target_high) - max(low, target_low), 0.0) / (high - low)
    holds = target_low < high <= target_high or high == target_low == 0.0 < target_high
    return 1.0 if holds else 0.0


@kernel
def overlaps(source: In, target: In, old: Out, new: Out, shares: Out) -> int:
    """List the pairs of intervals that meet, from two CDFs that run from 0 to 1; return how many.

    The outputs need room for ``len(source) + len(target)`` pairs.
    """
    i = j = found = 0
    while i < len(source) - 1:
        share = overlap(source[i], source[i + 1], target[j], target[j + 1])
        if share > 0.0:
            old[found], new[found], shares[found] = i, j, share
            found += 1
        ends_first = target[j + 1] < source[i + 1] or target[j + 1] == 0.0
        if ends_first and j < len(target) - 2:
            j += 1
        else:
            i += 1
    return found
