"""A grid's copula, and that copula under other margins.

Each margin cuts [0, 1] at its CDF. With each cell's mass spread evenly over the product of its
intervals, the cells are the checkerboard copula. New margins cut [0, 1] elsewhere, and each new
interval takes its overlap with the old ones, one axis at a time.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array

from mmgrid._cells import Cells
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.gaussian import as_size
from mmgrid.grid.laws import Law, as_law
from mmgrid_kernels.overlap import overlaps

type Array = NDArray[Any]

# New edges are even in normal scores out to this one, which leaves 1.3e-12 beyond each end.
_REACH = 7.0
_FEWEST_BINS, _MOST_BINS, _CELLS_WANTED = 16, 500, 1 << 22


def copula(cells: Cells, axes: Axes) -> tuple[Cells, Axes]:
    """Return the cells on the unit cube, without empty slices."""
    uniform, margins = [], cells.margins
    for i, axis in enumerate(axes):
        levels = _levels(margins[i])
        # A slice too light to raise the CDF joins the one before it, and an empty one vanishes.
        edges = np.unique(levels)
        if len(edges) < len(levels):
            cells = _recut(cells, i, levels, edges)
        uniform.append(Axis(axis.name, edges=edges))
    return cells, Axes(uniform)


def with_margins(
    cells: Cells, axes: Axes, margins: Mapping[Any, Any] | Sequence[Any], *, bins: int | None = None
) -> tuple[Cells, Axes]:
    """Return the same copula and mass under SciPy distributions, by name or one a variable."""
    if not isinstance(margins, Mapping):
        if not isinstance(margins, Sequence) or len(margins) != len(axes):
            raise ValueError(
                f"margins must name its variables, or have one distribution for each of "
                f"{axes.names}: g.with_margins({{{axes.names[0]!r}: scipy.stats.expon()}})"
            )
        margins = dict(zip(axes.names, margins, strict=True))
    laws = {axes.index(name): as_law(margin, name) for name, margin in margins.items()}
    if bins is None:
        kept = math.prod(n for i, n in enumerate(axes.shape) if i not in laws)
        bins = int((_CELLS_WANTED // kept) ** (1 / max(len(laws), 1)))
        bins = min(max(bins, _FEWEST_BINS), _MOST_BINS)
    bins = as_size(bins, "bins", least=2)
    require_memory(100 * bins, f"an axis of {bins:,} cells", "Use fewer bins.")
    swapped, masses = list(axes), cells.margins
    # The last axis first: its product is the slowest, and the table is then at its smallest.
    for i in sorted(laws, reverse=True):
        law, levels = laws[i], _levels(masses[i])
        swapped[i] = _axis(axes[i].name, law, levels, bins)
        inner = np.maximum.accumulate(law.cdf(swapped[i].upper[:-1]).clip(0.0, 1.0))
        cells = _recut(cells, i, levels, np.r_[0.0, inner, 1.0])
    return cells, Axes(swapped)


def _levels(margin: Array) -> Array:
    """Return a margin's CDF at the ends of its cells, from exactly 0 to exactly 1."""
    sums = np.append(0, margin.cumsum())
    return sums / sums[-1]


def _axis(name: Any, law: Law, levels: Array, bins: int) -> Axis:
    """Return cells that follow a law into both tails, and end where the copula's cells do."""
    values = law.values(np.linspace(-_REACH, _REACH, bins + 1))
    if law.log_pdf is None and (values == values.round()).all():
        if values[-1] - values[0] < max(bins, _MOST_BINS):
            return Axis(name, labels=np.arange(values[0], values[-1] + 1).astype(int).tolist())
        # Too many values for a cell each. Edges at whole numbers keep the CDF exact there.
        values[0] -= 1
    elif law.log_pdf is None:
        return Axis(name, labels=np.unique(values).tolist())
    inner = law.ppf(levels[(levels > 0) & (levels < 1)])
    edges = np.concatenate([values, inner[(inner > values[0]) & (inner < values[-1])], law.support])
    edges = np.unique(edges[np.isfinite(edges)])
    # Two edges that differ only by rounding would make a cell whose density is noise.
    apart = np.diff(edges) > 1e-12 * np.abs(edges[1:])
    return Axis(name, edges=np.append(edges[:-1][apart], edges[-1]))


def _recut(cells: Cells, axis: int, source: Array, target: Array) -> Cells:
    """Move the mass along `axis` from one cut of [0, 1] to another."""
    room = len(source) + len(target)
    old, new, shares = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    n = overlaps(source, target, old, new, shares)
    shares = shares[:n].astype(np.int64) if (shares[:n] == 1).all() else shares[:n]
    matrix = coo_array((shares, (old[:n], new[:n])), shape=(len(source) - 1, len(target) - 1))
    return cells.transform(axis, matrix)
