"""Answers at points, a slice at a time, so that working arrays stay in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmgrid._cells import Array, Cells
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import locate_columns
from mmgrid_kernels import cells as kernels
from mmgrid_kernels import jit

#: Takes the (k, m) cells, fractions and inside flags of points; returns (..., m) values.
type Evaluate = Callable[[Array, Array, Array], Array]

_COST_PER_VALUE = 128  # more than it takes, which makes a slice a few megabytes


def at_points(axes: Axes, points: Any, evaluate: Evaluate, cost: float = 0.0) -> Any:
    """Evaluate at points in any form, at `cost` steps each. One point has no axis of its own."""
    columns, single = axes.columns(points)
    m, out = len(columns[0]), None
    for rows in list(jit.slices(m, max(cost, _COST_PER_VALUE * len(axes)))) or [slice(0)]:
        values = evaluate(*locate_columns(axes, [column[rows] for column in columns]))
        if values.shape[-1] == m:
            out = values
            break
        if out is None:
            out = np.empty((*values.shape[:-1], m))
        out[..., rows] = values
    assert out is not None
    if single:
        return out[..., 0] if out.ndim > 1 else float(out[0])
    return out


def density(cells: Cells, axes: Axes, points: Any) -> Any:
    """Return the probability of each point's cell over that cell's volume."""
    starts, sizes = np.cumsum([0, *axes.shape[:-1]]), np.concatenate([a.sizes for a in axes])

    def evaluate(cell: Array, fractions: Array, inside: Array) -> Array:
        values = cells.lookup(cell) / cells.total
        kernels.per_volume(jit.tasks(cell.size), starts, sizes, cell, fractions, inside, values)
        return values

    return at_points(axes, points, evaluate)
