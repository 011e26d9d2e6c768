"""The law of a row several steps ahead, under coupled chains.

The last `order` rows are a Markov chain of order 1, so their law is carried forward as a weighted
set of windows. While there is room, each window is continued by every row, which is exact. When
there is not, windows are resampled and continued at random. Either way a step's answer is the
average of whole laws, so no cell gets probability 0 for want of a draw.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._tally import group_rows
from mmgrid.markov.paths import Walker
from mmgrid_kernels import jit

_MOST_EXACT_CELLS = 1 << 21


def forecast(
    walker: Walker,
    window: NDArray[np.int32],
    steps: int,
    series: Sequence[int],
    paths: int,
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """Return the law of some series at each of the next steps, as (steps, cells)."""
    coupling, sizes = walker.coupling, walker.coupling.mixture.sizes
    out = np.zeros((steps, math.prod(sizes[i] for i in series)))
    windows, chances = window[None], np.ones(1)
    for step in range(steps):
        keys, places = group_rows(walker.keys_after(windows))
        shares = np.bincount(places, chances)
        for some in jit.slices(len(keys), 8 * out.shape[1]):
            out[step] += np.einsum("k,kc->c", shares[some], coupling.tables(keys[some], series))
        if coupling.order == 0 or step == steps - 1:
            out[step:] = out[step]
            break
        if len(windows) * math.prod(sizes) <= _MOST_EXACT_CELLS:
            joint = chances[:, None] * coupling.tables(keys, range(len(sizes)))[places]
            windows, chances = _branch(windows, joint, sizes)
        else:
            evenly = (np.arange(paths) + rng.random()) / paths
            chosen = np.searchsorted(np.cumsum(chances)[:-1], evenly)
            windows = walker.simulate(windows[chosen], 1, rng)[:, :, 1:]
            chances = np.full(paths, 1 / paths)
    return out


def _branch(
    windows: NDArray[np.int32], joint: NDArray[np.float64], sizes: tuple[int, ...]
) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Continue every window by every row, given the chance of each pair."""
    count, series, order = windows.shape
    kept, places = group_rows(windows[:, :, 1:].reshape(count, series * (order - 1)))
    cells = np.arange(joint.shape[1])
    branches = np.empty((len(kept), len(cells), series, order), np.int32)
    branches[..., :-1] = kept.reshape(len(kept), 1, series, order - 1)
    branches[..., -1] = digits(cells, sizes)
    chances = np.bincount((places[:, None] * len(cells) + cells).ravel(), joint.ravel())
    return branches.reshape(-1, series, order), chances


def digits(numbers: NDArray[np.int64], sizes: Sequence[int]) -> NDArray[np.int64]:
    """Return the coordinates of cells of a table in C order; NumPy's own stops at 64 axes."""
    strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
    return numbers[:, None] // strides % np.array(sizes, np.int64)
