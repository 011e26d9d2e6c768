"""A cheap, monotone map from floats to buckets, which heavy tails and large offsets do not defeat.

The *key* of x follows ``sign(d) * log(1 + |d| / core)``, where ``d = x - centre``: linear within
`core` of the centre and logarithmic beyond. The logarithm is the bits of a float32, which fill a
vector twice as well as those of a float64. A bucket is the keys that agree but for their last
``scale[SHIFT]`` bits. Every step is monotone in floating point too, so x <= y always gives
key(x) <= key(y); a poor scale costs time, never accuracy. NaN has the last key.

A scale is a short int64 array, whose first four entries hold the bits of floats. One centre cannot
resolve tight clusters far apart, so a *zoom* may follow it: four floats for each bucket, which cut
it evenly into finer ones. They are an origin, a slope, and the first and the last fine bucket.
"""

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.intrinsics import array_at, bits_float, float_bits
from mmgrid_kernels.jit import In, Out, device, int64
from mmgrid_kernels.lanes import LANES, Lanes

_CENTRE, _STRETCH, _LEAST, _GREATEST, _LOW, SHIFT, BUCKETS, SCALE_SIZE = range(8)
_MAGNITUDE = (1 << 63) - 1

#: What `keys_of` needs of a scale. Held as a tuple, it stays in registers.
type Terms = tuple[float, float, float, float, int]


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
    least, greatest = (points[0] - centre) * stretch, (points[-1] - centre) * stretch
    low = int64(lanes.first(_logarithm(lanes.filled(least, np.float32))))
    span, shift = lanes.first(_logarithm(lanes.filled(greatest, np.float32))) - low, 0
    while span >> shift >= most_buckets:
        shift += 1
    scale[_CENTRE], scale[_STRETCH] = float_bits(centre), float_bits(stretch)
    scale[_LEAST], scale[_GREATEST], scale[_LOW] = float_bits(least), float_bits(greatest), low
    scale[SHIFT], scale[BUCKETS] = shift, (span >> shift) + 1


@device(inline=True)
def terms_of(scale: In) -> Terms:
    floats = array_at(scale.ctypes.data, _LOW, np.float64)
    return floats[_CENTRE], floats[_STRETCH], floats[_LEAST], floats[_GREATEST], scale[_LOW]


@device(inline=True)
def keys_of(values: Lanes, terms: Terms) -> Lanes:
    """Return keys as uint32, which start at 0."""
    centre, stretch, least, greatest, low = terms
    distances = lanes.narrowed((values - centre) * stretch)
    distances = lanes.greater(lanes.lesser(distances, greatest), least)
    return lanes.bitcast(_logarithm(distances) - low, np.uint32)


@device(inline=True)
def _logarithm(distances: Lanes) -> Lanes:
    above, below = distances + 1, lanes.filled(1, np.float32) - distances
    above, below = lanes.greater(above, 1), lanes.greater(below, 1)
    return lanes.bitcast(above, np.int32) - lanes.bitcast(below, np.int32)


@device
def find_keys(scale: In, values: In, shift: int, keys: Out) -> None:
    """Write each value's key, less its last `shift` bits."""
    terms, whole = terms_of(scale), len(values) - len(values) % LANES
    for i in range(0, whole, LANES):
        lanes.store(keys, i, keys_of(lanes.load(values, i), terms) >> shift)
    for i in range(whole, len(values)):
        keys[i] = lanes.first(keys_of(lanes.filled(values[i], np.float64), terms) >> shift)


@device
def zoom_in(scale: In, values: In, buckets: Out) -> None:
    """Replace each value's bucket by its finer one, if the scale has a zoom."""
    zoom = array_at(scale.ctypes.data + 8 * SCALE_SIZE, len(scale) - SCALE_SIZE, np.float64)
    for i in range(len(values) if len(zoom) else 0):
        row = np.uint64(4) * buckets[i]
        first, last = zoom[row + np.uint64(2)], zoom[row + np.uint64(3)]
        place = first + (values[i] - zoom[row]) * zoom[row + np.uint64(1)]
        place = place if place > first else first
        buckets[i] = np.int64(place if place < last else last)


@device(inline=True)
def find_buckets(scale: In, values: In, buckets: Out) -> None:
    find_keys(scale, values, scale[SHIFT], buckets)
    zoom_in(scale, values, buckets)


@device(inline=True)
def ordinal(x: float) -> int:
    """Number the floats in order, so that neighbours differ by one and both zeros are 0."""
    bits = float_bits(x)
    return -(bits & _MAGNITUDE) if bits < 0 else bits


@device(inline=True)
def from_ordinal(number: int) -> float:
    return -bits_float(-number) if number < 0 else bits_float(number)
