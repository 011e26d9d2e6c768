"""Smoothing by diffusion, with widths chosen on held-back rows.

Mass flows between neighbouring interval cells, in proportion to the difference of their densities
and to the harmonic mean of their sizes. Nothing flows over an axis's ends, or into or out of a
point. On equal cells that is a bell-shaped kernel, reflected at the ends, whose standard deviation
is `width` cells; on uneven ones the kernel is as wide as the cells around it.

Unless a width is given there are two stages. Each margin is smoothed as far as suits it alone.
Then the dependence is, by the same flow with the margin's masses in place of the sizes, which is
diffusion on the copula and leaves every margin as it is. One wide kernel would inflate the tails.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._cells import Cells, DenseCells
from mmgrid._dense import around, copy_run, sum_out
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid_kernels import diffusion as kernels
from mmgrid_kernels import jit

type Array = NDArray[Any]

_STEPS = 3
_HELD_BACK = 0.125
# The noise of one split would move the widths, so a small table is split many times.
_CELLS_SCORED, _MOST_SPLITS = 1 << 16, 48
# Widths are tried on a ladder: rung 0 is no smoothing, and each other rung is this much wider.
_NARROWEST, _RUNG = 0.1, math.sqrt(2.0)
# How far smoothing may move a margin's moments.
_STANDARD_ERRORS = 0.3


def smooth(cells: Cells, axes: Axes, *, width: Any = None) -> Cells:
    """Return the cells smoothed over `width` cells (one value, one a variable, or by name)."""
    table = copy_run(cells.dense(), 0, 0, cells.shape[0], as_floats=True)
    sizes = [np.where(axis.is_point, 0.0, axis.sizes) for axis in axes]
    if width is not None:
        return DenseCells(_diffused(table, sizes, _as_widths(width, axes)))
    if not (cells.total > 0 and any(size.any() for size in sizes)):
        return cells

    way_out = "Give the width, which needs no search: g.smooth(width=1)."
    require_memory(8 * table.nbytes, f"choosing a width for {table.size:,} cells", way_out)
    fitted, scored = _splits(table)
    margins = []
    for i, size in enumerate(sizes):
        others = [j for j in range(len(axes)) if j != i]
        own, held = (sum_out(part, [j + 1 for j in others]) for part in (fitted, scored))
        (likeliest,) = _best_widths(own, held, [size])
        widths = [0.0] * len(axes)
        widths[i] = _narrowed(likeliest, own[0] + held[0], size, axes[i].midpoints)
        table, fitted = _diffused(table, sizes, widths), _diffused(fitted, sizes, widths)
        margins.append(np.where(size > 0, sum_out(table, others), 0.0))
    if len(axes) > 1:
        table = _diffused(table, margins, _best_widths(fitted, scored, margins))
    return DenseCells(table)


def _as_widths(width: Any, axes: Axes) -> list[float]:
    if hasattr(width, "keys"):
        named = {axes.index(name): width[name] for name in width}
        width = [named.get(i, 0.0) for i in range(len(axes))]
    widths = np.asarray(width)
    shaped = widths.dtype.kind in "iuf" and widths.shape in ((), (len(axes),))
    if not (shaped and (widths >= 0).all() and np.isfinite(widths).all()):
        raise ValueError(
            f"width must be a number of cells, 0 or more, or one for each of {axes.names}, not "
            f"{width!r}: g.smooth(width=1.5)"
        )
    return list(np.broadcast_to(widths, len(axes)).astype(float))


def _diffused(table: Array, sizes: Sequence[Array], widths: Sequence[float]) -> Array:
    """Smooth the last axes of a table in place. Cells of size 0 take no part."""
    for axis, (size, width) in enumerate(zip(sizes, widths, strict=True), table.ndim - len(sizes)):
        if width and len(cells := np.flatnonzero(size > 1e-200 * size.max())) > 1:
            size = size[cells] / size.max()
            # A step adds twice its conductance to the variance, in squared cells.
            flow = min(width, 1e9) ** 2 / _STEPS / (1 / size[:-1] + 1 / size[1:])
            factors = np.empty((len(cells), 3))
            kernels.eliminate(size, flow, factors)
            kernels.diffuse(jit.tasks(table.size), around(table, axis), cells, factors, _STEPS)
    return table


def _narrowed(width: float, rows: Array, size: Array, midpoints: Array) -> float:
    """Narrow a margin's kernel until it hardly moves the mean excess on either side of the mean.

    The likelihood barely notices a few rows pushed out into a wide tail cell, but moments do.
    """
    n = rows.sum()
    centred = midpoints - (rows * midpoints).sum() / n
    excess = np.maximum([centred, -centred], 0.0) / (np.abs(centred).max() or 1.0)
    spread = np.square(excess - (excess * rows).sum(axis=1, keepdims=True) / n)
    allowed = _STANDARD_ERRORS * np.sqrt((spread * rows).sum(axis=1))
    while width >= _NARROWEST:
        moved = _diffused(rows.copy(), [size], [width]) - rows
        if (np.abs((excess * moved).sum(axis=1)) <= allowed).all():
            return width
        width /= math.sqrt(_RUNG)
    return 0.0


def _splits(table: Array) -> tuple[Array, Array]:
    """Deal the rows at random into a part to fit and one to score, along a new first axis."""
    occupied = np.flatnonzero(table)
    mass = table.ravel()[occupied]
    whole = (mass == mass.round()).all() and mass.sum() < 2**53
    rng = np.random.default_rng(0)
    rows = mass if whole else mass / _weight_of_a_row(table) + rng.random(len(mass))
    n_splits = min(math.ceil(_CELLS_SCORED / table.size), _MOST_SPLITS)
    rows = rows.astype(np.int64)
    held = rng.binomial(rows, _HELD_BACK, (n_splits, len(rows)))
    fitted, scored = np.zeros((2, n_splits, table.size))
    fitted[:, occupied], scored[:, occupied] = rows - held, held
    return fitted.reshape(-1, *table.shape), scored.reshape(-1, *table.shape)


def _weight_of_a_row(table: Array) -> float:
    """Estimate it from the noise: a sum of rows of weight w has a variance w times its mean."""
    # Differences of high order leave little but the noise, whose variance grows by `gain`.
    rough, level, gain = table / table.sum(), table / table.sum(), 1
    for axis, n in enumerate(table.shape):
        order = min(4, n // 3)
        rough, gain = np.diff(rough, order, axis), gain * math.comb(2 * order, order)
        level = level.take(np.arange(n - order) + order // 2, axis)
    share = np.square(rough).sum() / gain / max(level.sum(), 0.01)
    return float(table.sum() * max(share, 1e-12))


def _best_widths(fitted: Array, scored: Array, sizes: Sequence[Array]) -> list[float]:
    """Return the widths under which the fitted rows make the scored ones most likely."""
    # The same mass added to both keeps the score proper, and lone rows from setting the width.
    floor = min(fitted.mean(), 1.0)
    weights = scored * ((1 - _HELD_BACK) / _HELD_BACK) + floor
    # Beyond the length of its axis, a kernel changes nothing more.
    tops = [round(math.log(len(s) / _NARROWEST, _RUNG)) + 2 if s.any() else 0 for s in sizes]

    def widths(rungs: Sequence[int]) -> list[float]:
        return [_NARROWEST * _RUNG ** (rung - 1) if rung else 0.0 for rung in rungs]

    @functools.cache
    def score(rungs: tuple[int, ...]) -> float:
        predicted = _diffused(fitted.copy(), sizes, widths(rungs))
        predicted += floor
        return float(np.multiply(np.log(predicted, out=predicted), weights, out=predicted).sum())

    common = [tuple(min(rung, top) for top in tops) for rung in range(0, max(tops) + 1, 3)]
    best = max(common, key=score)
    for stride in (2, 1):
        for axis, top in enumerate(tops):
            best = _climbed(score, best, axis, stride, top)
    return widths(best)


def _climbed(
    score: Callable[[tuple[int, ...]], float], at: tuple[int, ...], axis: int, stride: int, top: int
) -> tuple[int, ...]:
    for step in (stride, -stride):
        while True:
            beside = (*at[:axis], min(max(at[axis] + step, 0), top), *at[axis + 1 :])
            if not score(beside) > score(at):
                break
            at = beside
    return at
