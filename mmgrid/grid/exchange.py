"""Grids to and from the histograms of other libraries.

Their bins are [a, b) and our cells (a, b]. Among floats, x > a is the same as x >= next(a), so an
edge moves to the neighbouring float on its way in or out, and every value stays in the cell that
counted it. A point cell {v} is the bin [v, next(v)).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmgrid._cells import Array, Cells, DenseCells, checked_cells
from mmgrid._columns import default_names
from mmgrid._dense import require_dense
from mmgrid._extras import require
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.counting import Counted

_FORMS = (
    "Grid.from_histogram takes a histogram of boost-histogram or hist, or all that np.histogram, "
    "np.histogram2d or np.histogramdd returns: Grid.from_histogram(np.histogram(x))"
)
# Boost's integer categories are C ints.
_CATEGORY_LIMIT = 2**31


class _Binning(NamedTuple):
    """An axis, and the bin of the histogram that each of its cells comes from."""

    axis: Axis
    bins: Array


def to_uhi(cells: Cells, axes: Axes, n_missing: float, n_outside: float) -> dict[str, Any]:
    """Return a grid in the Unified Histogram Interface's serialisation, with empty flow bins."""
    flows = [int(axis.edges is not None) for axis in axes]
    require_dense([n + 2 * flow for n, flow in zip(axes.shape, flows, strict=True)])
    values = np.pad(cells.dense(), [(flow, flow) for flow in flows])
    return {
        "uhi_schema": 1,
        "metadata": {
            "n_missing": np.array(n_missing).item(),
            "n_outside": np.array(n_outside).item(),
        },
        "axes": [_uhi_axis(axis) for axis in axes],
        "storage": {"type": "double" if values.dtype.kind == "f" else "int", "values": values},
    }


def from_histogram(histogram: Any, outside: str, names: Sequence[str] | None = None) -> Counted:
    """Read a histogram. Its flow bins, and bins that reach to infinity, are outside the axes."""
    if outside not in ("raise", "drop"):
        raise ValueError(
            f"outside must be 'raise' or 'drop', not {outside!r}: a histogram does not know how "
            "far its flow bins reach, so its axes cannot be extended"
        )
    read = _read_numpy if isinstance(histogram, tuple | list) else _read_boost
    values, binnings, metadata = read(histogram)
    axes = _named([binning.axis for binning in binnings], names)
    values, kept = checked_cells(values, values.shape).dense(), np.zeros(values.shape, bool)
    inner = np.ix_(*(binning.bins for binning in binnings))
    kept[inner] = True
    beyond = values.sum(where=~kept).item()
    if beyond and outside == "raise":
        raise ValueError(
            f"the histogram holds {beyond:g} in flow bins or bins without end, which a grid has no "
            "cells for. Widen its axes, or use Grid.from_histogram(h, outside='drop')."
        )
    n_outside = metadata.get("n_outside", 0) + (beyond or 0)
    return Counted(axes, DenseCells(values[inner]), metadata.get("n_missing", 0), n_outside)


def _uhi_axis(axis: Axis) -> dict[str, Any]:
    metadata: dict[str, Any] = {"name": axis.name}
    if axis.labels is None:
        flows = {"underflow": True, "overflow": True, "circular": False}
        return {"type": "variable", "edges": _left_closed(axis), **flows, "metadata": metadata}
    if axis.labels == (False, True) and isinstance(axis.labels[0], bool):
        return {"type": "boolean", "metadata": metadata}
    places, categories = axis.lower, list[Any]()
    if axis.numeric and (places % 1 == 0).all() and abs(places).max() < _CATEGORY_LIMIT:
        kind, categories = "category_int", places.astype(int).tolist()
    else:
        kind, categories = "category_str", [*map(str, places if axis.numeric else axis.labels)]
        metadata["numeric"] = axis.numeric
    if len(set(categories)) < len(axis):
        raise ValueError(
            f"a histogram's categories are text, and as text the labels of {axis.name!r} are not "
            f"distinct. It has {axis.describe()}."
        )
    return {"type": kind, "categories": categories, "flow": False, "metadata": metadata}


def _left_closed(axis: Axis) -> Array:
    """Return the least float of each cell, and the float after the last cell."""
    closed = axis.is_point | (np.arange(len(axis)) == 0)
    starts = np.where(closed, axis.lower, np.nextafter(axis.lower, np.inf))
    edges = np.append(starts, np.nextafter(axis.upper[-1], np.inf))
    if len(hollow := np.flatnonzero(edges[1:] <= edges[:-1])):
        raise ValueError(
            f"no float lies in cell {hollow[0]} of {axis.name!r}, at {axis.lower[hollow[0]]}, and "
            "a histogram cannot have such a bin. Leave out one of its edges."
        )
    return edges


def _right_closed(name: str, edges: Array, first: int) -> _Binning:
    """Return the cells of the bins [a, b), of which `first` is the first, that are not void."""
    bins = np.flatnonzero((edges[:-1] < edges[1:]) & np.isfinite(edges[:-1] + edges[1:]))
    if not len(bins):
        raise ValueError(f"{name!r} has no bin of finite width. {_FORMS}")
    least, greatest = edges[bins], np.nextafter(edges[bins + 1], -np.inf)
    closed = (least == greatest) | (bins == bins[0])
    lower = np.where(closed, least, np.nextafter(least, -np.inf))
    return _Binning(Axis(name, edges=np.append(lower, greatest[-1])), bins + first)


def _read_numpy(histogram: Sequence[Any]) -> tuple[Array, list[_Binning], dict[str, Any]]:
    try:
        counts, *given = histogram
        values = np.asarray(counts)
        nested = len(given) == 1 and np.ndim(given[0][0])
        edges = [np.array(each, np.float64) for each in (given[0] if nested else given)]
    except (IndexError, TypeError, ValueError) as error:
        raise TypeError(_FORMS) from error
    if not edges or [each.shape for each in edges] != [(n + 1,) for n in values.shape]:
        raise ValueError(f"counts of shape {values.shape} do not fit these edges. {_FORMS}")
    if not all((each[1:] >= each[:-1]).all() for each in edges):
        raise ValueError(f"the edges must increase. {_FORMS}")
    if values.dtype.kind == "f":
        values = _undo_density(values, edges)
    for each in edges:
        each[-1] = np.nextafter(each[-1], np.inf)  # NumPy's last bin is closed
    names = default_names(len(edges))
    return values, [_right_closed(*pair, 0) for pair in zip(names, edges, strict=True)], {}


def _undo_density(values: Array, edges: list[Array]) -> Array:
    """Return the mass of what ``density=True`` gave, which integrates to 1; counts stay."""
    mass = values
    with np.errstate(invalid="ignore"):
        for widths in np.ix_(*map(np.diff, edges)):
            mass = mass * widths
        return mass if abs(mass.sum() - 1) < 1e-9 and (values % 1).any() else values


def _read_boost(histogram: Any) -> tuple[Array, list[_Binning], dict[str, Any]]:
    if not (hasattr(histogram, "_to_uhi_") or hasattr(histogram, "_to_boost_histogram_")) and not (
        isinstance(histogram, dict) and "uhi_schema" in histogram
    ):
        raise TypeError(f"{_FORMS}. This is a {type(histogram).__name__}.")
    boost = require("boost_histogram")
    if hasattr(histogram, "_to_uhi_") and not isinstance(histogram, boost.Histogram):
        histogram = histogram._to_uhi_()
    histogram = boost.Histogram(histogram)
    if histogram.kind != "COUNT" or not histogram.ndim:
        raise ValueError(
            "a grid needs counts or weights over one or more axes, and this histogram has "
            f"{histogram.ndim} axes and {histogram.storage_type.__name__} storage"
        )
    pairs = zip(histogram.axes, default_names(histogram.ndim), strict=True)
    binnings = [_boost_binning(axis, name, boost.axis) for axis, name in pairs]
    return histogram.values(flow=True), binnings, vars(histogram)


def _boost_binning(axis: Any, default: str, kinds: Any) -> _Binning:
    notes, first = vars(axis), int(axis.traits.underflow)
    given = notes.get("name"), notes.get("metadata"), default
    name = next(text for text in given if text and isinstance(text, str))
    if axis.traits.continuous:
        return _right_closed(name, _exact_edges(axis, name), first)
    labels = list(axis)
    if isinstance(axis, kinds.Boolean):
        labels = list(map(bool, labels))
    elif notes.get("numeric") is True:
        labels = list(map(float, labels))
    # Text keeps a declared order, but not the order in which a growing axis happened to meet it.
    declared = not axis.traits.growth and all(isinstance(label, str) for label in labels)
    order = np.arange(len(labels)) if declared else np.argsort(labels)
    return _Binning(Axis(name, labels=[labels[i] for i in order]), order + first)


def _exact_edges(axis: Any, name: str) -> Array:
    """Return the least float of each bin of a boost axis, and the float after the last bin.

    A regular axis bins by arithmetic, which can disagree in the last bits with the edges that it
    reports, and its last bin may be closed. So bisect on its own ``index``.
    """
    edges = np.array(axis.edges)
    if edges[0] > edges[-1]:
        raise ValueError(f"the edges of {name!r} fall. Fill a histogram whose axis runs upwards.")
    sought = np.isfinite(edges)
    sought[0] &= not axis.traits.circular and edges[0] != 0
    sought[-1] &= not axis.traits.circular
    bins, guess = np.flatnonzero(sought), edges[sought]
    before, after = np.nextafter(guess, -np.inf), np.nextafter(guess, np.inf)
    reach = 1e-9 * np.maximum(abs(guess), np.diff(edges).min())
    low = np.where(axis.index(before) < bins, before, guess - reach)
    high = np.where(axis.index(after) >= bins, after, guess + reach)
    while ((low < (middle := (low + high) / 2)) & (middle < high)).any():
        reached = axis.index(middle) >= bins
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    edges[sought] = high
    return edges


def _named(axes: list[Axis], names: Sequence[str] | None) -> Axes:
    if names is None:
        return Axes(axes)
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(axes):
        raise ValueError(f"the histogram has {len(axes)} axes, but the names are {names}")
    return Axes(map(Axis.renamed, axes, names, strict=True))
