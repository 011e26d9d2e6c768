"""A cheap, monotone map from floats to buckets, which heavy tails and large offsets do not defeat.

The bucket of x follows ``sign(d) * log(1 + |d| / core)``, where ``d = x - centre``: linear within
`core` of the centre and logarithmic beyond. The logarithm is the bits of a float. Every step is
monotone in floating point too, so x <= y always gives bucket(x) <= bucket(y); a poor scale costs
time, never accuracy.

A scale is a short int64 array, whose first four entries hold the bits of floats.
"""

import numpy as np

from mmgrid_kernels.intrinsics import bits_float, float_bits
from mmgrid_kernels.jit import In, Out, device

_LOW, _HIGH, _CENTRE, _CORE, _BASE, _SHIFT, BUCKETS, SCALE_SIZE = range(8)
_MAGNITUDE = (1 << 63) - 1


@device
def fit_scale(points: In, most_buckets: int, scale: Out) -> None:
    """Fit a scale that tells sorted, finite `points` apart. It is flat beyond their ends."""
    centre, narrowest = points[0], np.inf
    for i in range(len(points) - 1):
        gap = points[i + 1] - points[i]
        # A tie, or the two sides of a point cell, say nothing about the density around them.
        if ordinal(points[i + 1]) > ordinal(points[i]) + 1 and gap < narrowest:
            centre, narrowest = points[i], gap
    core = min(narrowest * len(points) / 4, 1e300)
    low, high = points[0], points[-1]
    scale[_LOW], scale[_HIGH] = float_bits(low), float_bits(high)
    scale[_CENTRE], scale[_CORE] = float_bits(centre), float_bits(core)
    scale[_BASE] = -_logarithm(low - centre, core)
    span, shift = np.uint64(_logarithm(high - centre, core)) + np.uint64(scale[_BASE]), 0
    while span >> np.uint64(shift) >= np.uint64(most_buckets):
        shift += 1
    scale[_SHIFT], scale[BUCKETS] = shift, np.int64(span >> np.uint64(shift)) + 1


@device
def find_buckets(scale: In, values: In, buckets: Out) -> None:
    """Write each value's bucket. NaN gets one of its own, ``scale[BUCKETS]``."""
    low, high = bits_float(scale[_LOW]), bits_float(scale[_HIGH])
    centre, core = bits_float(scale[_CENTRE]), bits_float(scale[_CORE])
    base, shift, nan = np.uint64(scale[_BASE]), np.uint64(scale[_SHIFT]), np.uint32(scale[BUCKETS])
    for i in range(len(values)):
        x = values[i] if values[i] > low else low
        x = x if x < high else high
        bucket = np.uint32((np.uint64(_logarithm(x - centre, core)) + base) >> shift)
        buckets[i] = bucket if values[i] == values[i] else nan


@device(inline=True)
def _logarithm(distance: float, core: float) -> int:
    size = float_bits(abs(distance) + core) - float_bits(core)
    return -size if distance < 0 else size


@device(inline=True)
def ordinal(x: float) -> int:
    """Number the floats in order, so that neighbours differ by one and both zeros are 0."""
    bits = float_bits(x)
    return -(bits & _MAGNITUDE) if bits < 0 else bits


@device(inline=True)
def from_ordinal(number: int) -> float:
    return -bits_float(-number) if number < 0 else bits_float(number)
