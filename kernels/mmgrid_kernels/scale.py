"""A cheap, monotone map from floats to buckets, which heavy tails and large offsets do not defeat.

The *key* of x follows ``sign(d) * log(1 + |d| / core)``, where ``d = x - centre``: linear within
`core` of the centre and logarithmic beyond. The logarithm is the bits of a float32, which fill a
vector twice as well as those of a float64. A bucket is the keys that agree but for their last
``scale[SHIFT]`` bits. Every step is monotone in floating point too, so x <= y always gives
key(x) <= key(y); a poor scale costs time, never accuracy. NaN has the last key.

A scale is a short int64 array, whose first two entries hold the bits of floats.
"""

import numpy as np

from mmgrid_kernels.intrinsics import bits_float, bits_float32, float32_bits, float_bits
from mmgrid_kernels.jit import In, Out, device, int64

_CENTRE, _STRETCH, _LOW, _HIGH, SHIFT, BUCKETS, SCALE_SIZE = range(7)
_MAGNITUDE = (1 << 63) - 1
_ONE = int(np.float32(1).view(np.int32))


@device
def fit_scale(points: In, most_buckets: int, scale: Out) -> None:
    """Fit a scale that tells sorted, finite `points` apart. It is flat beyond their ends."""
    centre, narrowest = points[0], np.inf
    for i in range(len(points) - 1):
        gap = points[i + 1] - points[i]
        # A tie, or the two sides of a point cell, say nothing about the density around them.
        if ordinal(points[i + 1]) > ordinal(points[i]) + 1 and gap < narrowest:
            centre, narrowest = points[i], gap
    stretch = 1 / min(max(narrowest * len(points) / 4, 1e-300), 1e300)
    low = int64(_logarithm(_distance(points[0], centre, stretch)))
    high = int64(_logarithm(_distance(points[-1], centre, stretch)))
    shift = 0
    while (high - low) >> shift >= most_buckets:
        shift += 1
    scale[_CENTRE], scale[_STRETCH] = float_bits(centre), float_bits(stretch)
    scale[_LOW], scale[_HIGH] = low, high
    scale[SHIFT], scale[BUCKETS] = shift, ((high - low) >> shift) + 1


@device(inline=True)
def find_buckets(scale: In, values: In, first: int, buckets: Out) -> bool:
    """Write each value's bucket, numbered from `first`. Return whether all are inside the ends."""
    return find_keys(scale, values, scale[SHIFT] & 31, first, buckets)


@device(inline=True)
def find_keys(scale: In, values: In, shift: int, first: int, keys: Out) -> bool:
    """Do the same for keys less their last `shift` bits. They are uint32."""
    centre, stretch = bits_float(scale[_CENTRE]), bits_float(scale[_STRETCH])
    low, high = np.int32(scale[_LOW]), np.int32(scale[_HIGH])
    furthest = np.uint32(0)
    # In one loop, the float64 would leave the vectors of keys half empty.
    for i in range(len(values)):
        keys[i] = _distance(values[i], centre, stretch)
    for i in range(len(values)):
        key = np.uint32(min(max(_logarithm(keys[i]), low), high) - low)
        furthest = max(furthest, np.uint32(key - 1))
        keys[i] = np.uint32(key >> shift) + first
    return bool(furthest < scale[_HIGH] - scale[_LOW] - 1)


@device(inline=True)
def _distance(x: float, centre: float, stretch: float) -> np.uint32:
    return np.uint32(float32_bits(np.float32((x - centre) * stretch)))


@device(inline=True)
def _logarithm(distance_bits: np.uint32) -> np.int32:
    distance = bits_float32(distance_bits)
    size = np.int32((float32_bits(abs(distance) + np.float32(1)) & 0x7FFFFFFF) - _ONE)
    return np.int32(-size) if distance < 0 else size


@device(inline=True)
def ordinal(x: float) -> int:
    """Number the floats in order, so that neighbours differ by one and both zeros are 0."""
    bits = float_bits(x)
    return -(bits & _MAGNITUDE) if bits < 0 else bits


@device(inline=True)
def from_ordinal(number: int) -> float:
    return -bits_float(-number) if number < 0 else bits_float(number)
