"""Axes that grow to take in new values, and the union that lets grids on them add.

An outer interval stretches. An outer point cannot, so it gains an interval beside it. Labels gain
labels. So two axes come from one if they differ only in their labels, or in their outer edges.
"""

import numpy as np
from numpy.typing import NDArray

from mmgrid._columns import Column
from mmgrid._labels import merge_labels
from mmgrid.grid.axis import Axis, Floats, off_axis
from mmgrid.grid.reading import Reader, number_labels


def extend(axis: Axis, column: Column) -> Axis:
    """Return the axis grown to hold every value of a column that has no missing ones."""
    off = column[off_axis(axis, column)]
    if not len(off):
        return axis
    if not axis.numeric:
        off = off.labelled()
        new = tuple((off.labels or ())[code] for code in np.unique(off.values).tolist())
        return Axis(axis.name, labels=merge_labels(axis.labels or (), new))
    values = Reader([off]).floats()[0]
    if np.isinf(values).any():
        raise ValueError(
            f"{axis.name!r} has an infinite value, and no cell can stretch that far. Use "
            "outside='drop', or make it NaN if it stands for missing."
        )
    if axis.labels is None:
        return _stretched(axis, values.min(), values.max())
    return union(axis, Axis(axis.name, labels=number_labels(np.unique(values))))


def union(left: Axis, right: Axis) -> Axis:
    """Return the least axis that both can grow into, or raise if they do not come from one."""
    if left is right or left == right:
        return left
    if left.labels is not None and right.labels is not None and left.numeric == right.numeric:
        return Axis(left.name, labels=merge_labels(left.labels, right.labels))
    if left.labels is None and right.labels is None:
        low, high = min(left.lower[0], right.lower[0]), max(left.upper[-1], right.upper[-1])
        overlap = left.lower[0] <= right.upper[-1] and right.lower[0] <= left.upper[-1]
        if overlap and (both := _stretched(left, low, high)) == _stretched(right, low, high):
            return both
    raise ValueError(
        f"the axes of {left.name!r} are incompatible: their cells or midpoints differ, with "
        f"{left.describe()} against {right.describe()}. Count both on the same axes: "
        "mg.Grid.from_data(data, g.axes, outside='extend')."
    )


def places(old: Axis, new: Axis) -> NDArray[np.int64]:
    """Return where each cell of `old` is on an axis that it has grown into."""
    if old.labels is not None and new.labels is not None:
        positions = dict(zip(new.labels, range(len(new)), strict=True))
        return np.fromiter(map(positions.__getitem__, old.labels), np.int64, len(old))
    return np.arange(len(old)) + int(old.is_point[0] and not new.is_point[0])


def _stretched(axis: Axis, low: float, high: float) -> Axis:
    edges: Floats = np.append(axis.lower, axis.upper[-1])
    before = int(axis.is_point[0] and low < edges[0])
    after = int(axis.is_point[-1] and high > edges[-1])
    edges = np.pad(edges, (before, after), mode="edge")
    edges[0], edges[-1] = min(low, edges[0]), max(high, edges[-1])
    if axis.centred:
        return Axis(axis.name, edges=edges)
    # A cell that grows keeps its midpoint; one beside a point starts at the point.
    midpoints = np.pad(axis.midpoints, (before, after), mode="edge")
    return Axis(axis.name, edges=edges, midpoints=midpoints)
