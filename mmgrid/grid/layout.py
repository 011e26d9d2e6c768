"""Where the cells of one variable stand along one side of a plot.

Intervals stand at their edges, and labels that are not numbers at 0, 1, 2, ... A point has no
width, so it is lent one: a thin strip among intervals, and up to its neighbours among labels.
"""

from typing import Any, NamedTuple

import numpy as np

from mmgrid._canvas import literal, write_ticks
from mmgrid._cells import Array
from mmgrid.grid.axis import Axis

# The middle half of the cells must fill this much of a linear scale to be readable on it.
_LEAST_CORE = 0.05
# The width of a point's strip, as a share of the side.
_STRIP = 0.025
_MOST_EDGE_TICKS = 10
_CELLS = "_mmgrid_cells"


class Layout(NamedTuple):
    """For each cell, in the plot's coordinates: its true bounds and midpoint, and those drawn."""

    lower: Array
    upper: Array
    midpoints: Array
    left: Array
    right: Array

    @property
    def outline(self) -> Array:
        """The left and the right of each cell in turn."""
        return np.column_stack((self.left, self.right)).ravel()


def lay_out(axis: Axis, side: Any, indexed: bool = False) -> Layout:
    """Set up ``ax.xaxis`` or ``ax.yaxis`` for a variable. With `indexed`, all cells are as wide."""
    side.set_label_text(literal(axis.name))
    if indexed or not axis.numeric:
        return _evenly(axis, side)
    fit_scale(side, np.unique(np.append(axis.lower, axis.upper[-1])))
    apart = np.diff(axis.lower).min(initial=np.inf) >= np.ptp(axis.lower) / (2 * _MOST_EDGE_TICKS)
    if axis.labels and len(axis) <= _MOST_EDGE_TICKS and apart and side.get_scale() == "linear":
        write_ticks(side, axis.lower.tolist(), [_spelt(label) for label in axis.labels])
    left, right = axis.lower, axis.upper
    if axis.is_point.any():
        # Widths are lent as the eye sees them, on whatever scale the side has.
        scale = side.get_transform()
        widen = _strips if axis.labels is None else _tiles
        left, right = map(scale.inverted().transform, widen(axis, scale.transform))
    return Layout(axis.lower, axis.upper, axis.midpoints, left, right)


def fit_scale(side: Any, marks: Array) -> None:
    """Make a fresh side logarithmic, if heavy tails would squeeze most `marks` into a sliver."""
    if len(marks) < 8 or side.axes.has_data() or side.get_scale() != "linear":
        return
    low, high = np.quantile(marks, [0.25, 0.75])
    if high - low >= _LEAST_CORE * np.ptp(marks):
        return
    set_scale = getattr(side.axes, f"set_{side.axis_name}scale")
    if marks.min() > 0:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(np.median(abs(marks[marks != 0])))))
        side.get_major_locator().set_params(numticks=5)


def _evenly(axis: Axis, side: Any) -> Layout:
    places, cells = np.arange(float(len(axis))), (axis.labels, axis.lower.tolist())
    # Places mean nothing by themselves, so two plots can share a side only if they agree on them.
    if side.axes.has_data() and vars(side).get(_CELLS, cells) != cells:
        raise ValueError(
            f"this plot already shows other cells than those of {axis.name!r}, which has "
            f"{axis.describe()}. Count both grids on the same axes, or draw them apart."
        )
    vars(side)[_CELLS] = cells
    if axis.edges is None:
        write_ticks(side, places.tolist(), [_spelt(label) for label in axis.labels or ()])
        return Layout(places, places, places, places - 0.5, places + 0.5)
    shown = np.arange(0, len(axis) + 1, -(-len(axis) // _MOST_EDGE_TICKS))
    digits = next(d for d in range(3, 18) if _distinct_at(axis.edges[shown], d))
    write_ticks(side, (shown - 0.5).tolist(), [f"{e:.{digits}g}" for e in axis.edges[shown]])
    side.set_label_text(literal(f"{axis.name}, cell by cell"))
    return Layout(places - 0.5, places + 0.5, places, places - 0.5, places + 0.5)


def _distinct_at(edges: Array, digits: int) -> bool:
    return len({f"{edge:.{digits}g}" for edge in edges}) == len(set(edges))


def _spelt(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _tiles(axis: Axis, scale: Any) -> tuple[Array, Array]:
    """Widen numeric labels by the usual gap between them, or less where one is nearer."""
    places = scale(axis.lower)
    gaps = np.diff(places)
    usual = np.median(gaps) if len(gaps) else 1.0
    halves = np.r_[usual, np.minimum(gaps, usual), usual] / 2
    return places - halves[:-1], places + halves[1:]


def _strips(axis: Axis, scale: Any) -> tuple[Array, Array]:
    """Widen points at their neighbours' expense, or outwards at either end of the axis."""
    bounds, points = scale(np.append(axis.lower, axis.upper[-1])), np.flatnonzero(axis.is_point)
    nearest = np.diff(bounds[points]).min(initial=np.inf)
    width = min(_STRIP * (np.ptp(bounds) or 1.0), nearest / 2)
    below = np.where(points == 0, 1.0, np.where(points == len(axis) - 1, 0.0, 0.5))
    starts = bounds[points] - width * (below if len(axis) > 1 else 0.5)
    floor, ceiling = np.full(len(bounds), -np.inf), np.full(len(bounds), np.inf)
    floor[points + 1], ceiling[points] = starts + width, starts
    bounds = np.maximum(bounds, np.maximum.accumulate(floor))
    bounds = np.minimum(bounds, np.minimum.accumulate(ceiling[::-1])[::-1])
    return bounds[:-1], bounds[1:]
