"""Plots that combine several answers. Grids, tables and chains draw themselves, with ``.plot()``.

Each function draws on the matplotlib axes `ax`, or on a new figure, and returns the axes.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial.distance import squareform

from mmgrid import risk
from mmgrid._canvas import axes_or_new, legend, literal
from mmgrid._cells import Array
from mmgrid._extras import require
from mmgrid.grid.axes import as_axes
from mmgrid.grid.layout import lay_out
from mmgrid.grid.model import Grid
from mmgrid.grid.queries import positions
from mmgrid.markov.contexts import ContextCounts
from mmgrid.markov.drawing import draw_distances
from mmgrid.markov.grouping import distance_matrix, partition

__all__ = ["breaks", "conditional", "contours", "distances", "level_sets"]

#: A picture has about this many pixels a side.
MAX_DRAWN_STATES = 4096
_FEW_POINTS = 20

_CURVES = {
    "density": "highest density",
    "iform": "IFORM",
    "or": "OR",
    "and": "AND",
    "kendall": "Kendall",
}


def breaks(axes: Any, *, ax: Any = None, color: Any = "0.4") -> Any:
    """Draw the edges of one or two variables as lines, and the cells' midpoints as crosses.

    Parameters
    ----------
    axes : Axes, or one array of edges a variable
    ax : matplotlib axes, optional
    color : matplotlib colour

    Examples
    --------
    >>> mg.plot.breaks({"depth": [0, 1, 3], "speed": [0, 2, 3]}).get_ylabel()
    'speed'
    """
    axes = as_axes(axes)
    if len(axes) > 2:
        raise ValueError(f"a plot shows one or two of {list(axes.names)}: mg.plot.breaks(axes[:2])")
    ax = axes_or_new(ax)
    x, *others = [
        lay_out(axis, side) for axis, side in zip(axes, (ax.xaxis, ax.yaxis), strict=False)
    ]
    style = {"color": color, "linewidth": 0.7}
    if not others:
        frame = ax.get_xaxis_transform()
        ax.vlines(np.union1d(x.lower, x.upper), 0, 1, transform=frame, **style)
        ax.plot(x.midpoints, np.full(len(x.midpoints), 0.5), "+", color=color, transform=frame)
        return ax
    (y,) = others
    ax.vlines(np.union1d(x.lower, x.upper), y.lower[0], y.upper[-1], **style)
    ax.hlines(np.union1d(y.lower, y.upper), x.lower[0], x.upper[-1], **style)
    ax.plot(*map(np.ravel, np.meshgrid(x.midpoints, y.midpoints)), "+", color=color)
    return ax


def conditional(
    g: Grid,
    variable: Any,
    *,
    given: Any,
    p: ArrayLike = (0.05, 0.25, 0.5, 0.75, 0.95),
    mean: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a variable's quantile bands and its mean, in each cell of another variable.

    Parameters
    ----------
    g : Grid
    variable, given : name or position
    p : array_like
        The quantiles. They are paired into bands from the outside in, and one left over is a line.
    mean : bool
        Whether to draw the mean.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
    >>> ax = mg.plot.conditional(g, "x2", given="x1", p=[0.1, 0.9])
    >>> ax.get_legend_handles_labels()[1]
    ['10% to 90%', 'mean']
    """
    if len(positions(g.axes, given)) != 1:
        raise ValueError(
            f"given must be one variable, not {given!r}. For a map over two, use "
            f"g.mean({variable!r}, given=[...]).plot()."
        )
    means = g.mean(variable, given=given)
    if np.size(p):
        ax = g.quantile(variable, np.ravel(p), given=given).plot(ax=ax)
    ax = means.plot(ax=ax, color="C3", label="mean") if mean else axes_or_new(ax)
    ax.set_ylabel(literal(means.name))
    legend(ax)
    return ax


def level_sets(g: Grid, p: ArrayLike, *, of: str = "cdf", ax: Any = None, **style: Any) -> Any:
    """Draw the curves on which the CDF or the survival function of two variables is `p`.

    Parameters
    ----------
    g : Grid
    p : float or array_like
    of : {"cdf", "sf"}
    ax : matplotlib axes, optional
    **style
        For matplotlib's ``plot``.

    Examples
    --------
    >>> g = mg.Grid.from_counts([[1, 3], [2, 2]], [[0, 1, 2], [0, 10, 20]])
    >>> mg.plot.level_sets(g, [0.5, 0.9]).get_legend_handles_labels()[1]
    ['CDF = 0.5', 'CDF = 0.9']
    """
    _require_plane(g)
    name = "CDF" if of == "cdf" else "survival"
    curves = {f"{name} = {level:.10g}": [g.level_set(level, of=of)] for level in np.ravel(p)}
    return _draw_curves(g, curves, ax, style)


def contours(
    g: Grid,
    years: ArrayLike,
    *,
    kind: str = "density",
    events_per_year: float = 1.0,
    ax: Any = None,
    **style: Any,
) -> Any:
    """Draw the curves of some return periods, for two variables.

    Parameters
    ----------
    g : Grid
    years : float or array_like
    kind : {"density", "iform", "or", "and", "kendall"}
        `risk.density_contour`, `risk.iform_contour`, or that kind of `risk.return_curve`.
    events_per_year : float
    ax : matplotlib axes, optional
    **style
        For matplotlib's ``plot``.

    Examples
    --------
    >>> g = mg.Grid.from_cdf(lambda u: u.prod(axis=1), [np.linspace(0, 1, 101)] * 2)
    >>> mg.plot.contours(g, [2, 10], kind="and").get_legend_handles_labels()[1]
    ['2 years, AND', '10 years, AND']
    """
    _require_plane(g)
    if kind not in _CURVES:
        raise ValueError(f"kind must be one of {list(_CURVES)}, not {kind!r}")

    def trace(period: float) -> list[Array]:
        if kind in ("density", "iform"):
            contour = risk.density_contour if kind == "density" else risk.iform_contour
            return contour(g, period, events_per_year=events_per_year)
        return risk.return_curve(g, period, kind=kind, events_per_year=events_per_year)

    curves = {
        f"{period:,.10g} year{'s' * (period != 1)}, {_CURVES[kind]}": trace(period)
        for period in np.ravel(years).tolist()
    }
    return _draw_curves(g, curves, ax, style)


def distances(
    counts: ContextCounts | ArrayLike,
    *,
    method: Literal["greedy", "merge"] = "greedy",
    threshold: float = 1.0,
    n: float | None = None,
    ax: Any = None,
) -> Any:
    """Draw García's distance between every two states, with a frame round each part.

    Parameters
    ----------
    counts, method, threshold, n
        As for `partition`. There may be 4,096 states.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> ax = mg.plot.distances(mg.count_contexts("aab" * 50, order=2))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['aa', 'ab', 'ba']
    """
    rows = counts.states if isinstance(counts, ContextCounts) else np.atleast_1d(counts)
    if not 0 < len(rows) <= MAX_DRAWN_STATES:
        raise ValueError(
            f"there are {len(rows):,} states, and a picture shows from 1 to {MAX_DRAWN_STATES:,}. "
            "Use a lower order, as in counts.truncate(3)."
        )
    parts = partition(counts, method=method, threshold=threshold, n=n)
    states: Any = range(len(rows))
    if isinstance(counts, ContextCounts):
        states = [counts.alphabet.spell(state) for state in rows.tolist()]
    return draw_distances(ax, squareform(distance_matrix(counts, n=n)), parts, states, threshold)


def _require_plane(g: Grid) -> None:
    if len(g.axes) != 2:
        raise ValueError(
            f"curves are drawn for two variables, not {list(g.names)}. Choose them with "
            "g.marginal, or fix the others with g.where."
        )


def _draw_curves(g: Grid, curves: dict[str, list[Array]], ax: Any, style: dict[str, Any]) -> Any:
    ax = axes_or_new(ax)
    for axis, side in zip(g.axes, (ax.xaxis, ax.yaxis), strict=True):
        lay_out(axis, side)
    # A white border keeps a curve in sight on any colour of a map.
    halo = require("matplotlib.patheffects").withStroke(linewidth=3, foreground="white")
    for label, pieces in curves.items():
        # A row of NaN lifts the pen, so that all pieces share one colour and one entry.
        points = np.vstack([row for piece in pieces for row in (piece, [np.nan, np.nan])])[:-1]
        lone = {"marker": "o"} if len(points) == 1 else {}
        options = {"label": label, "path_effects": [halo], **lone, **style}
        # The view follows the points that a line is first given.
        ax.plot(*_bend(points).T, **options)[0].set_data(*points.T)
    legend(ax)
    return ax


def _bend(curve: Array) -> Array:
    """Return a curve without the straight ends that follow a fitted margin far into its tail."""
    steps = np.diff(curve, axis=0)
    if not ((steps[:, 0] >= 0) & (steps[:, 1] <= 0)).all():
        return curve
    near = 1e-3 * np.ptp(curve, axis=0)
    bent = ((abs(curve - curve[0]) > near) & (abs(curve - curve[-1]) > near)).all(axis=1)
    return curve[bent] if bent.sum() > _FEW_POINTS else curve
