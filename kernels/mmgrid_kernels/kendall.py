"""Kendall's exceedance P(F(X) > t), for a CDF F that is multilinear in each cell.

A cell whose least F exceeds t counts whole. In one that the level crosses, F is linear along the
steepest axis, so the share above t is exact on each line that way; a fixed set of lines is
averaged.
"""

import numpy as np

from mmgrid_kernels import lanes
from mmgrid_kernels.bisection import first_at_least
from mmgrid_kernels.intrinsics import on_stack
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share
from mmgrid_kernels.lanes import LANES

MOST_LINES = 32


@device(inline=True)
def _count_below(levels: In, value: float, guess: int) -> int:
    """Return how many of the sorted levels are below `value`, which is often `guess`."""
    n = len(levels)
    if (guess == 0 or levels[guess - 1] < value) and (guess == n or levels[guess] >= value):
        return guess
    low = first_at_least(levels, int64(0), n, value)
    return low + (levels[low] < value)


@device(inline=True)
def _add_crossed(
    cdf: In, top: int, back: In, lines: In, mass: float, levels: In, corners: Out, out: Out
) -> None:
    """Add one cell's mass above each level. `back` steps from its `top` corner along each axis."""
    steepest = 0
    for axis in range(len(back)):
        if cdf[top - back[axis]] < cdf[top - back[steepest]]:
            steepest = axis
    corners[0], n = top, 1
    for axis in range(len(back)):
        if axis != steepest:
            for corner in range(n):
                corners[n + corner] = corners[corner] - back[axis]
            n *= 2
    highs, slopes = on_stack(MOST_LINES, np.float64), on_stack(MOST_LINES, np.float64)
    for line in range(len(lines)):
        low = high = 0.0
        for corner in range(n):
            high += lines[line, corner] * cdf[corners[corner]]
            low += lines[line, corner] * cdf[corners[corner] - back[steepest]]
        highs[line], slopes[line] = high, -1.0 / max(high - low, 1e-300)
    weight, shares = mass / len(lines), on_stack(LANES, np.float64)
    for i in range(0, len(levels), LANES):
        whole = i + LANES <= len(levels)
        for lane in range(0 if whole else LANES):
            shares[lane] = levels[min(i + lane, len(levels) - 1)]
        some, total = (
            lanes.load(levels, i) if whole else lanes.load(shares, 0),
            lanes.filled(0, np.float64),
        )
        for line in range(len(lines)):
            total = total + lanes.lesser(lanes.greater((some - highs[line]) * slopes[line], 0), 1)
        if whole:
            lanes.store(out, i, lanes.load(out, i) + total * weight)
        else:
            lanes.store(shares, 0, total * weight)
            for lane in range(len(levels) - i):
                out[i + lane] += shares[lane]


@kernel(parallel=True)
def exceed(
    task: int, tasks: int, cdf: In, tops: In, backs: In, mass: In, lines: In, levels: In, out: Out
) -> None:
    """Add these cells' mass to `out`, (2, len(levels)), for sorted levels.

    ``out[0, i]`` gets the cells wholly above level i but not the next, and ``out[1, i]`` the parts
    above it of those that it crosses. `lines` holds each line's weights on the corners of a face.
    """
    first, last = share(len(levels), task, tasks)
    # One level more than the task's own tells which cells belong to the next task.
    seen, own = levels[first : last + 1], last - first
    corners = np.empty(lines.shape[1], np.int64)
    below = reached = own
    for cell in range(len(mass)):
        top = bottom = tops[cell]
        for axis in range(backs.shape[1]):
            bottom -= backs[cell, axis]
        below = _count_below(seen, cdf[bottom], below)
        reached = _count_below(seen, cdf[top], reached)
        if 0 < below <= own:
            out[0, first + below - 1] += mass[cell]
        if below < min(reached, own):
            run = slice(first + below, first + min(reached, own))
            _add_crossed(
                cdf, top, backs[cell], lines, mass[cell], levels[run], corners, out[1, run]
            )
