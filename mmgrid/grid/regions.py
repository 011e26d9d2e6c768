"""The highest-density region of two variables: {f >= c}, with c set by the mass left outside.

Cells are left out from the least dense up. The outline passes between the centres of a kept cell
and its neighbour, where the interpolated log density is ln c. Towards an empty neighbour, or the
end of an axis, the density falls in a straight line to 0 at the kept cell's edge.
"""

import numpy as np

from mmgrid._cells import Array, Cells
from mmgrid.grid.axes import Axes
from mmgrid.grid.smoothing import smooth
from mmgrid_kernels.outlines import trace


def densest_region(cells: Cells, axes: Axes, outside: float) -> list[Array]:
    """Return the closed outlines, longest first, of the region that leaves out this share."""
    mass, sizes = cells.dense(), np.outer(axes[0].sizes, axes[1].sizes)
    density = mass / sizes
    if cells.mass.dtype.kind == "i":
        # Counts tie. Of equally dense cells, those in the emptiest surroundings go first.
        nearby = smooth(cells, axes, width=3.0).dense()
        density *= 1 + 1e-6 * nearby / (1 + nearby)
    level = _level(density, mass, outside * cells.total)
    padded = np.pad(density, 1)
    pairs, ends = _outlines(padded >= level)
    inner, outer = padded.ravel()[pairs].T
    with np.errstate(divide="ignore"):
        fraction = np.log(inner / level) / (np.log(inner) - np.log(outer))
    fraction = np.where(outer > 0, fraction, 1 - level / inner)
    coordinates = []
    for axis, cell in zip(axes, np.unravel_index(pairs, padded.shape), strict=True):
        centres = np.pad(axis.lower / 2 + axis.upper / 2, 1)
        (start, stop), own = centres[cell].T, cell[:, 0] - 1
        edge = np.choose(cell[:, 1] - own, [axis.lower[own], start, axis.upper[own]])
        coordinates.append(start + fraction * (np.where(outer > 0, stop, edge) - start))
    loops = np.split(np.stack(coordinates, axis=1), ends[:-1])
    return [np.concatenate([loop, loop[:1]]) for loop in sorted(loops, key=len, reverse=True)]


def _level(density: Array, mass: Array, outside: float) -> float:
    # The leading bits of the densities sort them roughly; only the deciding bucket is sorted fully.
    density, mass = density.ravel(), mass.ravel()
    buckets = np.maximum(density.view(np.int64), 0) >> 50
    below = np.append(0, np.bincount(buckets, mass).cumsum())
    deciding = min(int(below.searchsorted(outside, side="right")) - 1, len(below) - 2)
    candidates = np.flatnonzero(buckets == deciding)
    order = candidates[density[candidates].argsort()]
    first_kept = mass[order][:-1].cumsum().searchsorted(outside - below[deciding], side="right")
    level = density[order[first_kept]]
    if level > density.max() * (1 - 1e-9):
        raise ValueError(
            "the density is flat at the contour's level, so no region is densest. "
            "Use more bins, or give a copula its margins: g.with_margins({name: distribution})"
        )
    return float(level)


def _outlines(inside: Array) -> tuple[Array, Array]:
    flat = inside.ravel()
    starts = np.flatnonzero(flat[:-1] & ~flat[1:])
    n_pairs = 2 * len(starts) + np.count_nonzero(inside[:-1] != inside[1:])
    pairs, ends = np.empty((n_pairs, 2), np.int64), np.empty(len(starts), np.int64)
    n_outlines = trace(flat, inside.shape[1], starts, np.zeros_like(flat), pairs, ends)
    return pairs, ends[:n_outlines]
