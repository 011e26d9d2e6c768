"""Tables, means and quantiles of a grid, overall or within each cell of some given variables.

With n_ij the mass of cell i of the free variables and cell j of the given ones, the conditional
law is n_ij / n_.j. Its density divides by the free cell's volume, its mean weighs the midpoints,
and its quantile is the least x with F(x | j) >= p. An empty cell j gives NaN.
"""

from typing import Any

import numpy as np

from mmgrid._cells import Array, Cells
from mmgrid._dense import like
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.cumulative import corner_cdf, corner_sf, crossings, line_quantiles, normalised
from mmgrid.grid.table import Table

KINDS = ("frequency", "pmf", "pdf", "cdf", "sf")


def table(cells: Cells, axes: Axes, kind: str, given: Any) -> Table:
    """Return a table over all the axes, in their own order."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, not {kind!r}: g.table('cdf', given=['x2'])")
    fixed = sorted(positions(axes, given))
    if len(fixed) == len(axes):
        raise ValueError(f"given must leave at least one of the variables {axes.names} free")
    mass = cells.dense()
    totals = cells.marginal(fixed).dense() if fixed else np.array(cells.total)
    if kind == "frequency":
        values = normalised(mass, totals / cells.total, fixed, {}) if fixed else mass
    elif kind == "cdf":
        values = corner_cdf(mass, fixed)
    elif kind == "sf":
        values = corner_sf(mass, fixed)
    else:
        sizes = {i: a.sizes for i, a in enumerate(axes) if kind == "pdf" and i not in fixed}
        values = normalised(mass, totals, fixed, sizes)
    support = totals.reshape([n if i in fixed else 1 for i, n in enumerate(axes.shape)])
    return Table(values, axes, support, kind, kind, tuple(axes[i].name for i in fixed))


def mean(cells: Cells, axes: Axes, variable: Any, given: Any) -> float | Table:
    """Return the mean of a variable, or a table of it over the given variables."""
    axis, fixed, joint, along = _regression(cells, axes, variable, given, "mean")
    # About a value of the axis, so that a large offset costs no digits and a constant is exact.
    centre = axis.midpoints[np.abs(axis.midpoints).argmin()]
    totals, moments = joint.contract(along, np.array([np.ones(len(axis)), axis.midpoints - centre]))
    with np.errstate(invalid="ignore"):
        means = centre + moments / totals
    if not fixed:
        return float(means)
    return _over_given(means, like(totals, joint.mass), axes, fixed, "mean", axis.name)


def quantile(cells: Cells, axes: Axes, variable: Any, p: Any, given: Any) -> float | Array | Table:
    """Return quantiles of a variable, or a table of them over the given variables."""
    levels = np.array(p, float)
    if not (levels.min(initial=0) >= 0 and levels.max(initial=1) <= 1):
        stray = levels[~((levels >= 0) & (levels <= 1))][0]
        raise ValueError(f"p must be from 0 to 1, not {stray}: g.quantile('x1', [0.5, 0.99])")
    axis, fixed, joint, along = _regression(cells, axes, variable, given, "quantile")
    if not fixed:
        sums = joint.dense().cumsum(dtype=float)
        values = axis.value(*crossings(sums, 0, 0, levels, sums[-1]))
        return values if levels.ndim else float(values)
    if levels.ndim > 1:
        raise ValueError(f"with given=, p must be a number or a list, not of shape {levels.shape}")
    totals, *places = line_quantiles(joint.dense(), along, levels.ravel())
    values = axis.value(*places).reshape(levels.shape + totals.shape)
    listed = levels if levels.ndim else None
    return _over_given(values, like(totals, joint.mass), axes, fixed, "quantile", axis.name, listed)


def positions(axes: Axes, variables: Any) -> list[int]:
    """Return the positions of one variable or several, given by name or position."""
    if variables is None:
        return []
    single = isinstance(variables, str | int | np.integer)
    found = [axes.index(variable) for variable in ([variables] if single else variables)]
    if len(set(found)) < len(found):
        raise ValueError(f"name each variable once, not {[axes[i].name for i in found]}")
    return found


def require_numeric(axis: Axis, what: str) -> None:
    """Refuse a query that needs numbers where a variable has other labels."""
    if not axis.numeric:
        raise ValueError(
            f"{axis.name!r} has labels that are not numbers, so it has no {what}. Fix it with "
            f"g.where({{{axis.name!r}: {axis.value(0, 1.0)!r}}}), leave it out with g.marginal, "
            f"or take its probabilities from g.marginal({axis.name!r}).table('pmf')."
        )


def _regression(
    cells: Cells, axes: Axes, variable: Any, given: Any, what: str
) -> tuple[Axis, list[int], Cells, int]:
    """Return a variable's axis, the given positions, their joint cells, and its place in those.

    The joint cells keep the grid's order of variables, so that a large table is never transposed.
    """
    target, fixed = axes.index(variable), positions(axes, given)
    if target in fixed:
        raise ValueError(f"the {what} of {axes[target].name!r} cannot be given that variable too")
    require_numeric(axes[target], what)
    kept = sorted([target, *fixed])
    return axes[target], fixed, cells.marginal(kept), kept.index(target)


def _over_given(
    values: Array,
    support: Array,
    axes: Axes,
    fixed: list[int],
    kind: str,
    name: str,
    p: Array | None = None,
) -> Table:
    """Make a table whose axes come in the order in which they were given."""
    order = [sorted(fixed).index(i) for i in fixed]
    values = values.transpose(order if p is None else [0, *(i + 1 for i in order)])
    over = axes.select(fixed)
    return Table(values, over, support.transpose(order), kind, name, over.names, p)
