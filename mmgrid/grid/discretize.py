"""Cells from a model that has only a CDF, only a density, or only a sampler.

A cell's probability is the CDF differenced once along each axis, or the density integrated over it,
or the share of draws that fall in it. What is left of 1 lies off the axes.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._cells import DenseCells
from mmgrid._chunks import Chunks
from mmgrid._columns import as_columns
from mmgrid._dense import sum_out
from mmgrid._extras import tracked
from mmgrid._limits import require_memory
from mmgrid.grid import cubature
from mmgrid.grid.axes import Axes, as_axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.counting import Counted, count
from mmgrid.grid.gaussian import as_size

type Array = NDArray[Any]
type Function = Callable[[Array], Array]

#: More probability than this off the axes is an error by default.
MATERIAL = 1e-3
# Stretched axes leave less than this beyond each end.
_NEGLIGIBLE = 1e-6
# How far they try, in lengths of the axis.
_STRETCHES = 3.0 ** np.arange(9) / 16
# Negative mass that adds up to less than this is rounding.
_ROUNDING = 1e-9
_DRAWS_AT_ONCE = 1 << 20
_DRAWS_KEPT = 1 << 22
_MOST_POINTS = 1 << 36


def from_cdf(f: Function, axes: Any, *, outside: str = "raise", progress: bool = False) -> Counted:
    """Return the probability of each cell under the joint CDF `f`."""
    return _fit_to_axes(_differenced, _checked(f, "CDF"), as_axes(axes), outside, progress)


def from_pdf(f: Function, axes: Any, *, outside: str = "raise", progress: bool = False) -> Counted:
    """Return the probability of each cell under the joint density `f`."""
    return _fit_to_axes(_integrated, _checked(f, "density"), as_axes(axes), outside, progress)


def from_sampler(
    draw: Callable[..., Any], n: int, axes: Any = None, *, rng: Any = None, **options: Any
) -> Counted:
    """Count `n` rows of ``draw(size, rng)``, a batch at a time; `options` are those of `count`."""
    n = as_size(n, "n", least=1)
    if not callable(draw):
        raise TypeError(f"draw must be a function of (size, rng), such as model.rvs, not {draw!r}")
    entropy = np.random.default_rng(rng).integers(1 << 63, size=2).tolist()

    # Each batch has its own seed, so that the passes that exact breaks need see the same rows.
    def batches() -> Iterator[Any]:
        for start in range(0, n, _DRAWS_AT_ONCE):
            size = min(_DRAWS_AT_ONCE, n - start)
            rows = draw(size, np.random.default_rng([*entropy, start]))
            if (drawn := len(as_columns(rows)[0])) != size:
                raise ValueError(
                    f"draw({size}, rng) must return {size} rows, one column a variable, not "
                    f"{drawn}: lambda size, rng: rng.normal(size=(size, 2))"
                )
            yield rows

    keep = axes is None and n <= _DRAWS_KEPT
    return count(Chunks(list(batches()) if keep else batches), axes, **options)


def _checked(f: Function, what: str) -> Function:
    if not callable(f):
        raise TypeError(f"the {what} must be a function of (m, k) points, such as model.cdf: {f!r}")

    def checked(points: Array) -> Array:
        # The axes' ends are often where a formula takes ln 0 on its way to the right value.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = np.asarray(f(points), float)
        if values.size != len(points):
            raise ValueError(
                f"the {what} must map points of shape {points.shape} to {len(points)} values, not "
                f"to the shape {values.shape}: lambda x: norm.cdf(x[:, 0]) * expon.cdf(x[:, 1])"
            )
        values = values.reshape(-1)
        low, high = (-MATERIAL, 1 + MATERIAL) if what == "CDF" else (-_ROUNDING, 1e300)
        if not (values.min() >= low and values.max() <= high):
            bad = np.argmin((values >= low) & (values <= high))
            raise ValueError(
                f"the {what} is {values[bad]} at {points[bad].tolist()}, which no {what} can be. "
                "Where the model has no mass, return 0, or start and end the axes inside it"
            )
        return values

    return checked


def _fit_to_axes(
    method: Callable[[Function, Sequence[Axis], bool], tuple[Array, float]],
    f: Function,
    axes: Axes,
    outside: str,
    progress: bool,
) -> Counted:
    if outside not in ("raise", "extend", "drop"):
        raise ValueError(f"outside must be 'raise', 'extend' or 'drop', not {outside!r}")
    mass, error = method(f, list(axes), progress)
    if outside == "extend" and 1 - mass.sum() > max(error, _NEGLIGIBLE):
        mass, error = method(f, [_padded(axis) for axis in axes], progress)
        mass, axes = _folded(mass, axes)
    total = float(mass.sum())
    if total > 1 + MATERIAL + error:
        raise ValueError(f"the model's mass on these axes is {total:.6g}: divide it by its total")
    if not total > 0 or (total < 1 - MATERIAL - error and outside != "drop"):
        raise ValueError(
            f"{1 - total:.3g} of the model's probability is off the axes, or in a peak much finer "
            "than a cell. Give axes that cover it; or outside='extend' to stretch the outer cells "
            "of continuous variables; or outside='drop' to keep what is on the axes"
        )
    return Counted(axes, DenseCells(mass), 0, 1 - total if 1 - total > error + 1e-12 else 0)


def _padded(axis: Axis) -> Axis:
    if axis.edges is None:
        return axis
    steps = (axis.edges[-1] - axis.edges[0] or 1.0) * _STRETCHES
    edges = np.concatenate([axis.edges[0] - steps[::-1], axis.edges, axis.edges[-1] + steps])
    return Axis(axis.name, edges=edges)


def _folded(mass: Array, axes: Axes) -> tuple[Array, Axes]:
    """Add the cells that `_padded` made to the outer ones, and stretch those as far as needed."""
    stretched, pad = list(axes), len(_STRETCHES)
    for i, axis in enumerate(axes):
        if axis.edges is None:
            continue
        margin, wide = _margin(mass, i), _padded(axis).edges
        assert wide is not None
        below = (margin[:pad].cumsum() > _NEGLIGIBLE).sum()
        above = (margin[: -pad - 1 : -1].cumsum() > _NEGLIGIBLE).sum()
        # A point cannot stretch, so an interval is added beside it.
        first = pad + (0 if below and axis.is_point[0] else 1)
        last = pad + len(axis) + (1 if above and axis.is_point[-1] else 0)
        edges = np.r_[wide[pad - below], wide[first:last], wide[pad + len(axis) + above]]
        mass = np.add.reduceat(mass, np.r_[0, first:last], axis=i)
        stretched[i] = Axis(axis.name, edges=edges) if below or above else axis
    return mass, Axes(stretched)


def _integrated(f: Function, axes: Sequence[Axis], progress: bool) -> tuple[Array, float]:
    _require_room([len(axis) for axis in axes], cubature.n_points(len(axes)))
    return cubature.integrate(f, [a.lower for a in axes], [a.upper for a in axes], progress)


def _differenced(f: Function, axes: Sequence[Axis], progress: bool) -> tuple[Array, float]:
    _require_room([len(axis) + 1 if axis.edges is not None else 2 * len(axis) for axis in axes], 1)
    # The first interval is closed. That matters only if there is mass at or before its start, and
    # otherwise f, which may be a copula, is not asked about any point off the axes.
    starts = np.tile([axis.upper.max() for axis in axes], (len(axes), 1))
    np.fill_diagonal(starts, [axis.lower[0] for axis in axes])
    cuts, places = zip(*map(_cuts, axes, f(starts) > 0, strict=True), strict=True)
    mass = _on_mesh(f, cuts, progress)
    for i, (lower, upper) in enumerate(places):
        adjacent = (lower == np.arange(len(lower))).all() and (upper == lower + 1).all()
        mass = np.diff(mass, axis=i) if adjacent else mass.take(upper, i) - mass.take(lower, i)
    noise = max(-float(mass.min()), 0.0)
    rounding = noise * mass.size < _ROUNDING or -mass.sum(where=mass < 0) < _ROUNDING
    return np.maximum(mass, 0.0, out=mass) if rounding else _denoised(mass), noise


def _cuts(axis: Axis, closed: bool) -> tuple[Array, Array]:
    """Return where to take the CDF, and which two of those values each cell lies between."""
    lower, upper = axis.lower.copy(), axis.upper.copy()
    includes_start = axis.is_point.copy()
    includes_start[0] |= closed
    lower[includes_start] = np.nextafter(lower[includes_start], -np.inf)
    if axis.edges is not None:
        upper[:-1] = lower[1:]
    cuts, places = np.unique(np.concatenate([lower, upper]), return_inverse=True)
    return cuts, places.reshape(2, -1)


def _on_mesh(f: Function, cuts: Sequence[Array], progress: bool) -> Array:
    """Return `f` at every combination of the cuts, without ever holding all those points."""
    shape, k = tuple(map(len, cuts)), len(cuts)
    # The last axes, as many as fit, are spanned whole by each batch.
    split = next(i for i in range(1, k + 1) if math.prod(shape[i:]) <= cubature.POINTS_AT_ONCE)
    spanned = [mesh.ravel() for mesh in np.meshgrid(*cuts[split:], indexing="ij")]
    values = np.empty((math.prod(shape[:split]), math.prod(shape[split:])))
    step = cubature.POINTS_AT_ONCE // values.shape[1]
    for start in tracked(range(0, len(values), step), progress, unit="batch"):
        rows = values[start : start + step]
        index = np.unravel_index(start + np.arange(len(rows))[:, None], shape[:split])
        points = np.empty((k, *rows.shape))
        for i, coordinate in enumerate([*map(np.take, cuts[:split], index, strict=True), *spanned]):
            points[i] = coordinate
        rows[:] = f(points.reshape(k, -1).T).reshape(rows.shape)
    return values.reshape(shape)


def _denoised(mass: Array) -> Array:
    """Remove negative mass, which is a CDF's noise, without adding the positive noise up.

    A block of cells has no more noise than one cell, since both are differences of 2^k values.
    So blocks are trusted over their cells, and the margins, which are blocks too, are restored.
    """
    result = _shared_downwards(mass)
    margins = [_shared_downwards(_margin(mass, i)) for i in range(mass.ndim)]
    for i in list(range(mass.ndim)) * 3:
        scale = _ratio(margins[i], _margin(result, i))
        result *= scale.reshape(-1, *[1] * (mass.ndim - i - 1))
    return result


def _shared_downwards(mass: Array) -> Array:
    """Share out each block's mass, from the whole table down, among its parts that are positive."""
    if mass.min() < -MATERIAL:
        raise ValueError(
            f"this is no CDF: it gives the probability {mass.min():.3g} to a block of cells. "
            "For a density, use Grid.from_pdf(f, axes)"
        )
    positive = np.maximum(mass, 0.0)
    if mass.size == 1:
        return positive
    scale = _ratio(_shared_downwards(_paired(mass)), _paired(positive))
    return positive * scale[np.ix_(*[np.arange(n) // 2 for n in mass.shape])]


def _paired(mass: Array) -> Array:
    def pair(table: Array, i: int) -> Array:
        return np.add.reduceat(table, np.arange(0, table.shape[i], 2), axis=i)

    return functools.reduce(pair, range(mass.ndim), mass)


def _ratio(wanted: Array, held: Array) -> Array:
    return np.divide(wanted, held, out=np.zeros(held.shape), where=held > 0)


def _margin(mass: Array, axis: int) -> Array:
    return sum_out(mass, [other for other in range(mass.ndim) if other != axis])


def _require_room(shape: Sequence[int], points_a_cell: int) -> None:
    what = f"a model on {' x '.join(map(str, shape))} cells"
    way_out = "Use fewer cells, or count draws: mg.Grid.from_sampler(draw, n, axes)."
    require_memory(24 * math.prod(shape), what, way_out)
    if math.prod(shape) * points_a_cell > _MOST_POINTS or points_a_cell > 1 << 22:
        raise ValueError(f"{what} would need too many values of its density. {way_out}")
