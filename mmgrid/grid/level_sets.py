"""Level sets: the lower boundary of {F >= p}, or the upper boundary of {S >= p}.

F rises along every line of the grid and is linear between corners, so the point where a line first
reaches p is exact. The level set is all those points. They are found as (cell, fraction) pairs,
in which F is continuous even across a point cell, and only then turned into values.
"""

import numpy as np

from mmgrid._cells import Array, Cells
from mmgrid._dense import require_dense, strides
from mmgrid._tally import group_rows
from mmgrid.grid.axes import Axes
from mmgrid.grid.cumulative import crossings, running_sums
from mmgrid.grid.queries import require_numeric


def level_set(cells: Cells, axes: Axes, p: float, of: str) -> Array:
    """Return (m, k) points of a level set; for two variables, in order of rising first variable."""
    if of not in ("cdf", "sf"):
        raise ValueError(f"of must be 'cdf' or 'sf', not {of!r}: g.level_set(0.1, of='sf')")
    if np.ndim(p) or not 0 < p <= 1:
        raise ValueError(f"p must be one probability above 0, not {p!r}: g.level_set(0.9)")
    for axis in axes:
        require_numeric(axis, "level set")
    sums = running_sums(cells.dense(), range(len(axes)), mirrored=of == "sf")
    found = [_line_crossings(sums, axis, float(p)) for axis in range(len(axes))]
    cell, fraction = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    if len(axes) == 2:
        cell, fraction = _along_curve(cell, fraction)
    if of == "sf":
        cell, fraction = (np.array(axes.shape)[:, None] - 1 - cell)[:, ::-1], 1 - fraction[:, ::-1]
    points = np.stack([axis.value(cell[i], fraction[i]) for i, axis in enumerate(axes)], axis=1)
    if len(axes) == 2:
        # Rounding must not turn a straight stretch back on itself.
        np.maximum.accumulate(points[:, 0], out=points[:, 0])
        np.minimum.accumulate(points[:, 1], out=points[:, 1])
        return points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    # Several lines meet at a corner, and each may have found it.
    inner = [
        (f % 1 > 0) & ~axis.is_point[c] for axis, c, f in zip(axes, cell, fraction, strict=True)
    ]
    corner = ~np.any(inner, axis=0)
    corners = group_rows(points[corner].view(np.int64))[0].view(float)
    return np.concatenate([points.compress(~corner, axis=0), corners])


def _line_crossings(sums: Array, axis: int, p: float) -> tuple[Array, Array]:
    """Return (k, m) cells and fractions where the lines along `axis` reach the share p."""
    total, k = sums.flat[-1], sums.ndim
    reached = sums[(slice(None),) * axis + (slice(-1, None),)] / total >= p
    require_dense([int(np.count_nonzero(reached)), k, 6 * k])
    cells = np.array(np.nonzero(reached))
    fractions, lines = np.ones(cells.shape), strides(sums.shape, range(k)) @ cells
    cells[axis], fractions[axis] = crossings(sums, axis, lines, p, total)
    return cells, fractions


def _along_curve(cell: Array, fraction: Array) -> tuple[Array, Array]:
    """Order crossings along the curve, and add where it enters a column or leaves a row.

    Next to a point cell those are the corners of the staircase; elsewhere they repeat a crossing.
    """
    order = np.argsort((cell[0] - cell[1]) + (fraction[0] - fraction[1]), kind="stable")
    cell, fraction = (np.repeat(part[:, order], 3, axis=1) for part in (cell, fraction))
    # Each crossing is now (arrival, itself, departure).
    departures = 2 + 3 * np.flatnonzero(np.diff(cell[0, ::3]) > 0)
    arrivals = 3 + 3 * np.flatnonzero(np.diff(cell[1, ::3]) < 0)
    for axis, places in enumerate((departures, arrivals)):
        cell[axis, places] += 1
        fraction[axis, places] = 0.0
    return cell, fraction
