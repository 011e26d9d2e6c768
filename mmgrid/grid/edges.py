"""Where one column of numbers is cut, as a function of its order statistics.

With N cells, ``"equal"`` edges divide the range evenly, ``"quantile"`` edges stand at the
probabilities i / N, and ``"tails"`` edges at Phi(s z_i), which gives the tails finer cells. s is 2,
or as much less, down to 1, as leaves five rows in the outer cells. The z_i are Phi^-1(i / N), moved
(s - 1) / 2 of the way to even spacing: their last steps are otherwise too long for a heavy tail.

An *atom* is a value that fills more than a cell's share and far outnumbers both of its
neighbours. It gets a point cell, and the other values share the other cells. Any other tie is taken
as rounding: an edge that falls on one moves halfway to the next distinct value.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtr, ndtri

from mmgrid.grid.axis import MOST_CELLS, Axis
from mmgrid.grid.ranks import Floats, Integers, Question, Runs, SortedRanks, unique_sorted
from mmgrid.grid.reading import number_labels

_ROWS_IN_A_TAIL = 5
# An atom has this many times the rows of either neighbour, and two more against chance.
_OUTNUMBERS = 3
_NO_RUNS = Runs(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))


class Recipe(NamedTuple):
    """What was asked for one variable."""

    bins: int
    #: Whole numbers that mostly repeat are points if they have at most this many values.
    most_points: int
    #: "equal", "quantile", "tails", or the edges themselves.
    breaks: Any
    probs: Floats | None
    medians: bool
    discrete: bool | None


def numeric_axis(name: str, ranks: SortedRanks, recipe: Recipe) -> Question[Axis]:
    if ranks.n == 0:
        raise ValueError(f"column {name!r} has no finite value to make an axis from. Leave it out.")
    if not isinstance(recipe.breaks, str):
        edges = recipe.breaks
    elif (points := (yield from _points(name, ranks, recipe))) is not None:
        return Axis(name, labels=number_labels(points))
    else:
        edges = yield from _edges(name, ranks, recipe)
    axis = Axis(name, edges=edges)
    if recipe.medians:
        return Axis(name, edges=edges, midpoints=(yield from _medians(axis, ranks)))
    return axis


def _points(name: str, ranks: SortedRanks, recipe: Recipe) -> Question[Floats | None]:
    """Return the values of a column that is discrete."""
    if recipe.discrete:
        if (values := (yield from ranks.distinct(MOST_CELLS))) is None:
            raise ValueError(
                f"{name!r} has more than {MOST_CELLS:,} distinct values. Take it out of discrete=."
            )
        return values
    if recipe.discrete is False or ranks.untied or not _whole(ranks.least, ranks.greatest):
        return None
    values = yield from ranks.distinct(min(recipe.most_points, ranks.n // 2))
    return values if values is not None and _whole(*values) else None


def _whole(*values: float) -> bool:
    return all(map(float.is_integer, values))


def _edges(name: str, ranks: SortedRanks, recipe: Recipe) -> Question[Floats]:
    if ranks.least == ranks.greatest:
        return np.array([ranks.least, ranks.least])
    if float(ranks.greatest) - float(ranks.least) == np.inf:
        raise ValueError(
            f"column {name!r} runs from {ranks.least} to {ranks.greatest}, further than float64 "
            "can measure. Rescale it, or make such values NaN if they stand for missing."
        )
    atoms = _NO_RUNS
    if recipe.discrete is None and not ranks.untied:
        atoms = yield from _atoms(ranks, recipe.bins)
    if recipe.probs is not None:
        edges = yield from _quantiles(ranks, recipe.probs, atoms, _NO_RUNS)
    elif recipe.breaks == "equal":
        edges = np.minimum(
            np.linspace(ranks.least, ranks.greatest, recipe.bins + 1), ranks.greatest
        )
    else:
        # An atom inside the range also cuts a cell in two.
        inner = (atoms.value != ranks.least) & (atoms.value != ranks.greatest)
        bins = max(recipe.bins - len(inner) - sum(inner), 1)
        rows = ranks.n - sum(atoms.size.tolist())
        probs = _even_probs(bins) if recipe.breaks == "quantile" else _tail_probs(bins, rows)
        edges = yield from _quantiles(ranks, probs, atoms, atoms)
    if len(atoms.value):
        return np.sort(np.concatenate([np.union1d(edges, atoms.value), atoms.value]))
    edges = unique_sorted(edges)
    return edges if len(edges) > 1 else edges.repeat(2)


@functools.lru_cache(maxsize=4)
def _even_probs(bins: int) -> Floats:
    return np.linspace(0, 1, bins + 1)


@functools.lru_cache(maxsize=4)
def _tail_probs(bins: int, rows: int) -> Floats:
    if bins < 3 or rows <= _ROWS_IN_A_TAIL * bins:
        return _even_probs(bins)
    scores = ndtri(_even_probs(bins)[1:-1])
    stretch = min(ndtri(_ROWS_IN_A_TAIL / rows) / scores[0], 2)
    scores += (stretch - 1) / 2 * (np.linspace(scores[0], scores[-1], bins - 1) - scores)
    return np.concatenate([[0], ndtr(stretch * scores), [1]])


def _atoms(ranks: SortedRanks, bins: int) -> Question[Runs]:
    share = ranks.n // bins
    # A run of more than `share` values holds one of these ranks.
    runs = yield from ranks.at(np.arange(share, ranks.n, share + 1), share)
    large = runs.size > max(share, _OUTNUMBERS + 1)
    large[1:] &= runs.below[1:] != runs.below[:-1]
    if not large.any():
        return _NO_RUNS
    value, below, size = runs.value[large], runs.below[large], runs.size[large]
    sides, allowed = np.concatenate([below - 1, below + size]), (size - 2) / _OUTNUMBERS
    clipped = sides.clip(0, ranks.n - 1)
    beside = yield from ranks.at(clipped, allowed.min())
    atom = np.where(clipped == sides, beside.size, 0).reshape(2, -1).max(axis=0) <= allowed
    return Runs(value[atom], below[atom], size[atom])


def _quantiles(ranks: SortedRanks, probs: Floats, atoms: Runs, left_out: Runs) -> Question[Floats]:
    """Return edges at quantiles of the values that are not `left_out`, less any beside an atom."""
    rows = ranks.n - sum(left_out.size.tolist())
    place = probs * (rows - 1)
    rank = place.astype(np.int64)
    part, skipped = place - rank, _skipped(rank, left_out)
    rank += skipped
    if ranks.untied:
        return _interpolate(ranks.values[rank], ranks.values.take(rank + 1, mode="clip"), part)
    inner = (probs > 0) & (probs < 1) & (rank < ranks.n - 1)
    rank, part, target = rank[inner], part[inner], (probs * rows + skipped)[inner]
    runs = yield from ranks.at(np.concatenate([rank, rank + 1]))
    (low, high), (size, next_size) = runs.value.reshape(2, -1), runs.size.reshape(2, -1)
    below = runs.below[: len(rank)]
    edges, tied = _interpolate(low, high, part), (size > 1) | (next_size > 1)
    if tied.any() or len(atoms.value):
        cuts = _nearest_cut(below, below + size, np.where(low == high, target, np.inf), ranks.n)
        beside = yield from ranks.at(np.concatenate([cuts[tied] - 1, cuts[tied]]))
        edges[tied] = _halfway(*beside.value.reshape(2, -1))
        # Two edges at one cut between the rows, or an edge beside an atom, leave an empty cell.
        cuts, first = np.unique(cuts, return_index=True)
        edges = edges[first][~np.isin(cuts, [atoms.below, atoms.below + atoms.size])]
    ends = [ranks.least] * int(probs[0] == 0), [ranks.greatest] * int(probs[-1] == 1)
    edges = np.concatenate([ends[0], edges, ends[1]])
    return edges if len(edges) else low[:1]


def _skipped(rank: Integers, left_out: Runs) -> Any:
    """Return how many left-out rows lie before each rank among the other rows."""
    if not len(left_out.size):
        return 0
    through = left_out.size.cumsum()
    kept_below = left_out.below - (through - left_out.size)
    return np.append(0, through)[kept_below.searchsorted(rank, "right")]


def _nearest_cut(before: Integers, after: Integers, target: Floats, n: int) -> Integers:
    """Choose the side of a run of ties that is nearer to `target` and not an end of the data."""
    use_before = (after == n) | ((before > 0) & (target - before < after - target))
    return np.where(use_before, before, after)


def _interpolate(low: Floats, high: Floats, part: Floats) -> Floats:
    """Interpolate from the nearer end, which is how ``np.quantile`` rounds."""
    gap = high - low
    return np.where(part < 0.5, low + gap * part, high - gap * (1 - part))


def _halfway(low: Floats, high: Floats) -> Floats:
    middle = low + (high - low) / 2
    return np.where(middle < high, middle, low)


def _medians(axis: Axis, ranks: SortedRanks) -> Question[Floats]:
    """Return the median of the values in each cell, or its centre if it is empty."""
    bounds = np.append(axis.lower, axis.upper[-1])
    owns_lower = np.append(axis.is_point, False)
    owns_lower[0] = True
    with np.errstate(over="ignore"):
        bounds = np.where(owns_lower, np.nextafter(bounds, -np.inf), bounds)
    cuts = yield from ranks.at_most(bounds)
    filled = cuts[1:] > cuts[:-1]
    twice = (cuts[:-1] + cuts[1:])[filled]
    runs = yield from ranks.at(np.concatenate([(twice - 1) // 2, twice // 2]))
    low, high = runs.value.reshape(2, -1)
    midpoints = axis.midpoints.copy()
    midpoints[filled] = (low / 2 + high / 2).clip(low, high)
    return midpoints
