"""Kendall's distribution: the law of F(X), where F is the CDF of X itself."""

import functools
import math

import numpy as np
lazy from scipy.optimize import brentq

from mmgrid._cells import Array, Cells
from mmgrid._dense import strides
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid_kernels import jit
from mmgrid_kernels import kendall as kernels

# An atom at a level is not above it, though its CDF may have been rounded another way.
_ROUNDING = 1 + 4e-15


class Kendall:
    """P(F(X) > t) and its inverse, from cells and the CDF at their upper corners."""

    def __init__(self, cells: Cells, axes: Axes, cdf: Array) -> None:
        shape, k = [n + 1 for n in axes.shape], len(axes)
        needed = 8 * (math.prod(shape) + (2 * k + 2) * cdf.size + kernels.MOST_LINES * 2**k)
        way_out = "Take the variables that you need first: g.marginal('x1', 'x2')."
        require_memory(needed, f"Kendall's distribution of {k} variables", way_out)
        self._cdf, self._lines = np.pad(cdf, (1, 0)).ravel(), _lines(k)
        # A model's far corners hold many cells that together are lost in rounding.
        kept = cells.dense() > 1e-17 * cells.total / cdf.size
        self._mass, self._tops = (
            cells.dense()[kept] / cells.total,
            np.flatnonzero(np.pad(kept, (1, 0))),
        )
        self._backs = np.empty((len(self._mass), k), np.int64)
        for i, (axis, step) in enumerate(zip(axes, strides(shape, range(k)), strict=True)):
            # In a point cell X is at the upper corner, so there is no step back.
            point = axis.is_point[self._tops // step % shape[i] - 1] if axis.is_point.any() else 0
            self._backs[:, i] = np.where(point, 0, step)
        self._work_a_level = len(self._lines) * sum(cdf.size / n for n in axes.shape) / 4

    def sf(self, levels: Array) -> Array:
        """Return P(F(X) > t) for each of the `levels`, none of which is NaN."""
        levels, places = np.unique(levels * _ROUNDING, return_inverse=True)
        out, lines = np.zeros((2, len(levels))), self._lines
        work = self._work_a_level * len(levels)
        for run in jit.slices(len(self._mass), 4 + work / len(self._mass) + lines.size / 8):
            cells = self._tops[run], self._backs[run], self._mass[run]
            kernels.exceed(
                max(min(jit.tasks(work), len(levels)), 1), self._cdf, *cells, lines, levels, out
            )
        return (out[0, ::-1].cumsum()[::-1] + out[1])[places]

    def isf(self, p: float) -> float:
        """Return the least level that F(X) exceeds with a probability of at most `p`."""

        # The tail is close to a power of 1 - t, so the root is sought between logarithms.
        def excess(log_rest: float) -> float:
            return math.log(self.sf(np.array([-math.expm1(log_rest)]))[0] / p + 1e-300)

        return -math.expm1(brentq(excess, -40.0, 0.0, xtol=1e-10))


@functools.cache
def _lines(k: int) -> Array:
    """Return the weights, on the corners of a cell's face, of points spread evenly over it."""
    n = min(16 ** (k - 1), kernels.MOST_LINES)
    weights = np.ones((n, 1))
    for axis in range(k - 1):
        # A lattice rule: each axis takes the same midpoints, in an order of its own.
        place = (np.arange(n)[:, None] * pow(13, axis, n) % n + 0.5) / n
        weights = np.hstack([weights * place, weights * (1 - place)])
    return weights
