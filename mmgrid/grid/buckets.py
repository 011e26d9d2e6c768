"""Buckets that share a column's values about evenly, chosen from a sample of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid.grid.ranks import Floats, Integers
from mmgrid_kernels import quantiles
from mmgrid_kernels.scale import BUCKETS, SCALE_SIZE

# Fewer counts are quicker to reach, so buckets grow until the wanted ones hold this much.
_SHARE_WANTED = 1 / 56
_LEAST_BUCKETS_PER_RANK, _MOST_BUCKETS_PER_RANK = 64, 4096
# A zoom pays once two values share a bucket this many times as often as in even buckets.
_CROWDED = 16
_PAIRS_BY_CHANCE = 32
_MOST_ZOOMED = 1 << 12
_LARGEST = float(np.finfo(np.float64).max)


def choose_buckets(sample: Floats, ranks: int, most_buckets: int) -> tuple[Integers, Floats]:
    """Return a scale in which to seek some `ranks`, given a sorted sample of the column.

    If it has ties, also return each bucket's most frequent value.
    """
    sample = sample if len(sample) else np.zeros(1)
    firsts, frequencies = _runs(sample)
    distinct = sample[firsts]
    tied = has_ties(sample)
    ranks *= 2 if tied else 1  # the buckets beside a tie are wanted too
    most_buckets = min(most_buckets // (4 if tied else 1), _MOST_BUCKETS_PER_RANK * ranks)
    buckets = _buckets_of(_fitted(distinct, most_buckets), distinct)
    pairs, all_pairs = _pairs(buckets), len(distinct) ** 2
    allowed = _SHARE_WANTED * all_pairs / ranks
    if pairs > max(2 * allowed, _CROWDED * all_pairs / most_buckets, _PAIRS_BY_CHANCE):
        scale = _zoomed(distinct, min(most_buckets, 8 * _LEAST_BUCKETS_PER_RANK * ranks))
    else:
        while (
            most_buckets >= 2 * _LEAST_BUCKETS_PER_RANK * ranks and _pairs(buckets >> 1) < allowed
        ):
            buckets, most_buckets = buckets >> 1, most_buckets >> 1
        scale = _fitted(distinct, most_buckets)
    if not tied:
        return scale, np.empty(0)
    by_frequency = distinct[frequencies.argsort()]
    pivots = np.full(scale[BUCKETS], np.nan)
    pivots[_buckets_of(scale, by_frequency)] = by_frequency
    return scale, pivots


def has_ties(sample: Floats) -> bool:
    """Tell whether a sorted sample repeats its values more than now and then."""
    return int(np.count_nonzero(sample[1:] == sample[:-1])) > len(sample) // 256


def _fitted(distinct: Floats, most_buckets: int) -> Integers:
    """Fit a scale that reaches past the sample, as the column does."""
    steps, scale = min(32, len(distinct) - 1), np.empty(SCALE_SIZE, np.int64)
    points = distinct[np.arange(steps + 1) * (len(distinct) - 1) // max(steps, 1)].tolist()
    low, middle, high = points[0], points[steps // 2], points[-1]
    low, high = max(low - (middle - low), -_LARGEST), min(high + (high - middle), _LARGEST)
    quantiles.make_scale(np.array([low, *points, high]), most_buckets, scale)
    return scale


def _zoomed(distinct: Floats, most_buckets: int) -> Integers:
    """Return a coarser scale, with each bucket cut in proportion to the values in it."""
    scale = _fitted(distinct, min(most_buckets // 2 + 1, _MOST_ZOOMED))
    buckets = _buckets_of(scale, distinct)
    firsts, sizes = _runs(buckets)
    filled, low, high = buckets[firsts], distinct[firsts], distinct[firsts + sizes - 1]
    zoom, widths = np.zeros((scale[BUCKETS], 4)), np.ones(scale[BUCKETS])
    widths[filled] += (sizes - 1) * (most_buckets - scale[BUCKETS]) // len(distinct)
    with np.errstate(all="ignore"):  # an infinite slope is monotone too
        margin = (high - low) * np.maximum(3 / sizes, 0.25)  # for values beyond the sampled
        zoom[filled, 0], zoom[filled, 1] = low - margin, widths[filled] / (high - low + 2 * margin)
    ends = widths.cumsum()
    zoom[:, 2], zoom[:, 3], scale[BUCKETS] = ends - widths, ends - 1, ends[-1]
    return np.append(scale, zoom.view(np.int64))


def _pairs(buckets: NDArray[Any]) -> int:
    """Count the ordered pairs of sampled values that share a bucket."""
    sizes = _runs(buckets)[1]
    return int(sizes @ (sizes - 1))


def _runs(values: NDArray[Any]) -> tuple[Integers, Integers]:
    """Return where each run of equal values begins, and its length."""
    bounds = np.flatnonzero(np.concatenate(([True], values[1:] != values[:-1], [True])))
    return bounds[:-1], bounds[1:] - bounds[:-1]


def _buckets_of(scale: Integers, values: Floats) -> NDArray[Any]:
    buckets = np.empty(len(values), np.uint32)
    quantiles.buckets_of(scale, values, buckets)
    return buckets
