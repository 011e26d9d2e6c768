"""Conditioning a grid: on the cell that holds a value, on a range, or on some labels.

Mass is kept as it is, not rescaled, so the result's total is the mass that meets the conditions.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmgrid._cells import Cells
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.queries import positions


def where(
    cells: Cells, axes: Axes, conditions: Mapping[Any, Any], named: Mapping[str, Any]
) -> tuple[Cells, Axes]:
    """Apply conditions: a value removes its variable, a range or several labels keep it."""
    if not isinstance(conditions, Mapping):
        raise TypeError(
            f"conditions must be a mapping, not {type(conditions).__name__}: g.where({{'x1': 0.4}})"
        )
    pairs = [*conditions.items(), *named.items()]
    wanted = dict(zip(positions(axes, [k for k, _ in pairs]), (v for _, v in pairs), strict=True))
    fixed = [i for i in sorted(wanted, reverse=True) if _is_value(axes[i], wanted[i])]
    if len(fixed) == len(axes):
        raise ValueError(
            "where must leave a variable free. For the density at a point, use g.pdf(point)."
        )
    for i in fixed:
        cells = cells.fix(i, _cell_of(axes[i], wanted[i]))
    kept: list[Axis] = []
    for i, axis in enumerate(axes):
        if i in fixed:
            continue
        if i in wanted:
            cells, axis = _restricted(cells, len(kept), axis, wanted[i])
        kept.append(axis)
    if not cells.total:
        raise ValueError(
            f"no mass is left where {dict(pairs)}, so there is no conditional law. Condition on a "
            "range, as in g.where(x1=(0.2, 0.6)), or use fewer bins, or g.smooth()."
        )
    return cells, Axes(kept)


def _is_value(axis: Axis, condition: Any) -> bool:
    if isinstance(condition, tuple):
        return condition in (axis.labels or ())
    return not isinstance(condition, set | frozenset) and np.ndim(condition) == 0


def _cell_of(axis: Axis, value: Any) -> int:
    cell, _, inside = axis.locate(value)
    if not inside:
        raise ValueError(f"{axis.name} = {value!r} is in no cell of that axis: {axis.describe()}")
    return int(cell)


def _restricted(cells: Cells, position: int, axis: Axis, condition: Any) -> tuple[Cells, Axis]:
    if axis.numeric and _is_range(axis, condition):
        cropped, first, fractions = axis.crop(*condition)
        return cells.crop(position, first, fractions), cropped
    labels = axis.labels
    if labels is None or isinstance(condition, tuple) or not len(condition):
        raise ValueError(
            f"cannot read {condition!r} as a condition on {axis.name!r}. Give one value, a tuple "
            "(low, high) for a range of numbers, or a set of labels such as {'a', 'b'}."
        )
    chosen = np.unique([_cell_of(axis, label) for label in condition])
    return cells.select(position, chosen), Axis(axis.name, labels=[labels[i] for i in chosen])


def _is_range(axis: Axis, condition: Any) -> bool:
    if not isinstance(condition, Sequence | np.ndarray) or len(condition) != 2:
        return False
    if axis.labels is not None and not isinstance(condition, tuple):
        low, high = condition
        raise ValueError(
            f"{axis.name!r} is discrete, so {condition!r} is ambiguous. Give ({low}, {high}) for "
            f"the values above {low} and up to {high}, or {{{low}, {high}}} for those two values."
        )
    return True
