"""Return periods, design events and environmental contours, for any grid.

A row of the grid is one event: a year's largest flood, or a three-hour sea state. If events come
`events_per_year` times a year, and each is dangerous with the probability p, a dangerous one
returns every 1 / (p * events_per_year) years on average. Against a point x, an event X is dangerous
when

- ``"or"``: any X_i > x_i, so that p = 1 - F(x);
- ``"and"``: every X_i > x_i, so that p is the survival function;
- ``"kendall"``: F(X) > F(x), that is, X lies beyond the level curve through x.
"""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.ndimage import map_coordinates
lazy from scipy.special import ndtr, ndtri

from mmgrid._cells import Array
from mmgrid.grid.cumulative import corner_cdf, crossings
from mmgrid.grid.kendall import Kendall
from mmgrid.grid.model import Grid
from mmgrid.grid.queries import require_numeric
from mmgrid.grid.regions import densest_region

__all__ = ["density_contour", "design_event", "iform_contour", "return_curve", "return_period"]

# In this last share of a variable's top cell, a curve would only follow the edge of the grid.
_EDGE = 0.2
# Below this, 1 - F is mostly rounding.
_LEAST_PROBABILITY = 1e-12
# A top cell with less of a row than this was not counted: its tail comes from a model.
_MODELLED = 1e-3
_SLACK = 1 - 1e-9
_ANGLES = 360


def return_period(g: Grid, points: Any, *, kind: str = "or", events_per_year: float = 1.0) -> Any:
    """Return the mean time, in years, between events that exceed each point.

    Parameters
    ----------
    g : Grid
        The law of one event, in any number of variables.
    points : array_like, mapping or data frame
        As for `Grid.cdf`. One point gives one number, and a missing coordinate gives NaN.
    kind : {"or", "and", "kendall"}
        Whether an event exceeds a point in any variable, in all, or in the value of the CDF.
    events_per_year : float
        1 for annual maxima; ``365.25 * 8`` for three-hour sea states.

    Raises
    ------
    ValueError
        If a point is rarer than the grid can tell. `Grid.with_margins` reaches further.

    Examples
    --------
    >>> g = mg.Grid.from_cdf(lambda u: u.prod(axis=1), [np.linspace(0, 1, 101)] * 2)
    >>> [round(mg.risk.return_period(g, [0.9, 0.9], kind=kind), 1) for kind in ("or", "and")]
    [5.3, 100.0]
    """
    _check(g, kind)
    rate, limits = _positive(events_per_year, "events_per_year"), _limits(g)
    found = g.sf(points) if kind == "and" else g.cdf(points)
    level = np.atleast_1d(found)
    p = level if kind == "and" else 1 - level
    at_edge = p < max(limit.edge for limit in limits) * _SLACK
    if kind == "kendall":
        known = ~np.isnan(level)
        p[known] = _kendall(g).sf(level[known])
    elif kind == "and" and at_edge.any():
        # Exceeding every variable at once can be rare far from any edge.
        cells, fractions, *_ = g.axes.locate(points)
        starts = np.array([[limit.edge_start] for limit in limits])
        at_edge &= (cells + fractions * _SLACK > starts).any(axis=0)
    beyond = at_edge | (p < max(limit.probability for limit in limits) * _SLACK)
    if beyond.any():
        which = f"point {beyond.argmax()}" if np.ndim(found) else "this point"
        others = f" (and {beyond.sum() - 1} more)" if beyond.sum() > 1 else ""
        raise _unsupported(g, f"the return period of {which}{others}", rate)
    years = 1 / (p * rate)
    return years if np.ndim(found) else float(years[0])


def return_curve(
    g: Grid, years: float, *, kind: str = "or", events_per_year: float = 1.0
) -> list[Array]:
    """Return the points whose return period is `years`, as a list of one (m, k) array.

    For two variables the points are in order along the curve. The options and the error are those
    of `return_period`.

    Examples
    --------
    >>> g = mg.Grid.from_cdf(lambda u: u.prod(axis=1), [np.linspace(0, 1, 101)] * 2)
    >>> (curve,) = mg.risk.return_curve(g, 10)
    >>> np.allclose(curve[:, 0] * curve[:, 1], 0.9)
    True
    """
    _check(g, kind)
    p = _probability(years, events_per_year)
    level = _kendall(g).isf(p) if kind == "kendall" else 1 - p
    _require_support(g, years, p, reach=1 - level)
    return [g.level_set(p, of="sf") if kind == "and" else g.level_set(level)]


def design_event(g: Grid, years: float, *, kind: str = "or", events_per_year: float = 1.0) -> Array:
    """Return the most likely point of `return_curve`, one value a variable.

    The density is interpolated between the cells' centres. On counts it is noisy: `Grid.smooth`
    steadies the result.

    Examples
    --------
    >>> from scipy import stats
    >>> model = mg.GaussianCopula([[1, 0.5], [0.5, 1]], [stats.norm(), stats.norm()])
    >>> g = mg.Grid.from_cdf(model.cdf, [np.linspace(-6, 6, 601)] * 2)
    >>> mg.risk.design_event(g, 100, kind="and").round(1)
    array([1.7, 1.7])
    """
    (curve,) = return_curve(g, years, kind=kind, events_per_year=events_per_year)
    cells, fractions, *_ = g.axes.locate(curve)
    points = [axis.is_point[cell] for axis, cell in zip(g.axes, cells, strict=True)]
    places = cells + np.where(points, 0.0, fractions - 0.5)
    density = map_coordinates(g.table("pdf").values, places, order=1, mode="grid-constant")
    # Where the density is flat, the middle of the curve stands for it.
    likeliest = np.flatnonzero(density >= density.max() * (1 - 1e-8))
    return curve[likeliest[len(likeliest) // 2]].copy()


def density_contour(g: Grid, years: float, *, events_per_year: float = 1.0) -> list[Array]:
    """Return the outline of the smallest region that an event leaves once in `years`.

    The grid has two variables. The result is a list of closed (m, 2) curves, the longest first: one
    for each separate part of the region, anticlockwise, and one for each hole, clockwise. Raw
    counts give ragged parts, which `Grid.smooth` joins.

    Examples
    --------
    >>> from scipy import stats
    >>> g = mg.Grid.from_pdf(stats.multivariate_normal([0, 0]).pdf, [np.linspace(-6, 6, 121)] * 2)
    >>> (curve,) = mg.risk.density_contour(g, 100)
    >>> print(np.hypot(*curve.T).mean().round(1))  # the square root of 2 ln 100
    3.0
    """
    p = _contour_probability(g, years, events_per_year)
    # The p left out is spread all round, so the outline reaches well past a margin's quantile.
    _require_support(g, years, p, reach=p * _EDGE)
    return densest_region(g.cells, g.axes, p)


def iform_contour(g: Grid, years: float, *, events_per_year: float = 1.0) -> list[Array]:
    """Return the inverse first-order reliability contour, as a list of one closed (m, 2) curve.

    A circle of normal scores, of the radius that one of them exceeds once in `years`, is mapped to
    the first variable's quantiles, and to the second's given the first. For the other order, pass
    ``g.marginal("x2", "x1")``.

    Examples
    --------
    >>> from scipy import stats
    >>> g = mg.Grid.from_pdf(stats.multivariate_normal([0, 0]).pdf, [np.linspace(-6, 6, 121)] * 2)
    >>> (curve,) = mg.risk.iform_contour(g, 100)
    >>> print(curve.max(axis=0).round(2))
    [2.33 2.33]
    """
    p = _contour_probability(g, years, events_per_year)
    if p >= 0.5:
        raise ValueError(
            f"{years:g} years hold {1 / p:g} events, and an IFORM contour needs more than 2: "
            "iform_contour(g, 25, events_per_year=2922)"
        )
    _require_support(g, years, p, reach=p)
    angles = np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False)
    u, v = ndtr(-ndtri(p) * np.array([np.cos(angles), np.sin(angles)]))
    first, second = g.axes
    x = np.asarray(g.quantile(first.name, u))
    # A cell's quantile stands at its centre, and is interpolated to the next that has mass.
    occupied = np.flatnonzero(g.cells.margins[0])
    place = np.interp(x, (first.lower / 2 + first.upper / 2)[occupied], np.arange(len(occupied)))
    lines = len(second) * occupied[np.array([np.floor(place), np.ceil(place)], int)]
    left, right = second.value(*crossings(corner_cdf(g.counts, [0]), 1, lines, v, 1.0))
    curve = np.stack([x, left + place % 1 * (right - left)], axis=1)
    return [np.concatenate([curve, curve[:1]])]


class _Limit(NamedTuple):
    """How far into its upper tail one variable is known."""

    #: The least probability that the rows can tell from 0, and that dropped mass does not swamp.
    probability: float
    #: The probability of the last part of the top cell, and where that starts, in cells.
    edge: float
    edge_start: float


def _limits(g: Grid) -> list[_Limit]:
    limits = []
    for axis, margin in zip(g.axes, g.cells.margins, strict=True):
        top = np.flatnonzero(margin)[-1]
        counted = g.n >= 2 and margin[top] > _MODELLED
        least = max(g.n_outside / (g.n + g.n_outside), _LEAST_PROBABILITY, counted / g.n)
        edge = 0.0 if axis.is_point[top] else _EDGE
        limits.append(_Limit(least, edge * margin[top] / g.n, top + 1 - edge))
    return limits


def _require_support(g: Grid, years: float, p: float, reach: float) -> None:
    """Refuse a curve of probability `p` that runs where a variable is exceeded with `reach`."""
    if any(p < limit.probability * _SLACK or reach < limit.edge * _SLACK for limit in _limits(g)):
        raise _unsupported(g, f"a period of {years:g} years", 1 / (p * years), p / reach)


def _unsupported(g: Grid, what: str, rate: float, p_per_reach: float = 1.0) -> ValueError:
    least = [max(limit.probability, limit.edge * p_per_reach) for limit in _limits(g)]
    name = g.names[int(np.argmax(least))]
    dropped = " Count without outside='drop', too." if g.n_outside > g.n * max(least) / 2 else ""
    return ValueError(
        f"this grid cannot support {what}: at {rate:g} events a year, it knows {name!r} to about "
        f"{1 / (max(least) * rate):.3g} years. To reach past the record, fit the margins: "
        f"g.with_margins({{{name!r}: scipy.stats.genextreme(*parameters), ...}}). If the rows or "
        f"the model do reach that far, use axes that are wider, and finer in the tail.{dropped}"
    )


def _kendall(g: Grid) -> Kendall:
    return Kendall(g.cells, g.axes, corner_cdf(g.counts))


def _check(g: Grid, kind: str = "or") -> None:
    if not isinstance(g, Grid):
        raise TypeError(f"g must be a Grid, not {type(g).__name__}: g = mg.Grid.from_data(data)")
    if kind not in ("or", "and", "kendall"):
        raise ValueError(f"kind must be 'or', 'and' or 'kendall', not {kind!r}")
    if not g.n > 0:
        raise ValueError("the grid is empty, so nothing in it returns: count some rows first")
    for axis in g.axes:
        require_numeric(axis, "return period")


def _positive(value: Any, name: str) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be one positive number, not {value!r}: {name}=25")
    return float(value)


def _probability(years: float, events_per_year: float) -> float:
    events = _positive(years, "years") * _positive(events_per_year, "events_per_year")
    if events <= 1:
        raise ValueError(
            f"years={years:g} does not exceed the time between events. If a row is not a year, "
            "say how many make one: events_per_year=365.25 * 24 for hourly rows"
        )
    return 1 / events


def _contour_probability(g: Grid, years: float, events_per_year: float) -> float:
    _check(g)
    if len(g.axes) != 2:
        raise ValueError(f"a contour needs two variables, not {g.names}: g.marginal('x1', 'x2')")
    return _probability(years, events_per_year)
