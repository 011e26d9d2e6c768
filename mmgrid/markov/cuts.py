"""A continuous series cut into a few symbols, and the finer cells within those.

Chains see coarse cells at even quantiles. An answer spreads each cell's probability as the training
values were spread within it, which finer cells record. Spread evenly, the top cell would put far
too much on the rare values near its far edge.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid._columns import Column
from mmgrid.grid.axis import Axis, locate_columns
from mmgrid.markov.alphabet import GAP, code_dtype

#: The most fine cells, before the coarse edges are added.
FINE_CELLS = 128
_BANDS = 20
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")

type Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Cut:
    """Each cell of `fine` lies in one of `coarse`, and `counts` are its training values."""

    coarse: Axis
    fine: Axis
    counts: NDArray[np.int64]

    @functools.cached_property
    def _owners(self) -> NDArray[np.int64]:
        return _owners(self.coarse, self.fine)

    @functools.cached_property
    def weights(self) -> Floats:
        """The counts, and a little more, so that an empty coarse cell is spread too."""
        return np.add(self.counts, 1e-9, dtype=np.float64)

    @functools.cached_property
    def bands(self) -> NDArray[np.int64]:
        """The band of each fine cell: a run of them that is long enough to fit dependence on."""
        return self._starts(_BANDS).cumsum() - 1

    def axis(self, cells: int) -> Axis:
        """Return an axis of about so many cells, each a run of fine ones."""
        return self.fine if self.fine.edges is None else self._axes(min(cells, len(self.fine)))

    def totals(self, weights: Floats) -> Floats:
        """Sum each row of weights of the fine cells within the coarse ones."""
        return np.add.reduceat(weights, np.flatnonzero(np.diff(self._owners, prepend=-1)), axis=1)

    def shares(self, weights: Floats) -> Floats:
        """Scale each row of weights to sum to 1 within each coarse cell."""
        return weights / self.totals(weights)[:, self._owners]

    def merged(self, shares: Floats, axis: Axis) -> Floats:
        """Return `shares` as (rows, coarse cells, cells of an `axis`)."""
        starts = np.flatnonzero(np.diff(_owners(axis, self.fine), prepend=-1))
        out = np.zeros((len(shares), len(self.coarse), len(axis)))
        out[:, self._owners[starts], range(len(axis))] = np.add.reduceat(shares, starts, axis=1)
        return out

    def draw(self, shares: Floats, rows: Any, codes: Any, uniforms: Floats) -> Floats:
        """Return a real value in each coarse cell, by one row of `shares` for each."""
        ends = shares.cumsum()  # the b-th of all rows' coarse cells holds (b, b + 1] of this
        places = rows * len(self.coarse) + codes + uniforms
        first = rows * len(self.fine)
        lowest, stop = (first + self._owners.searchsorted(codes, side) for side in _SIDES)
        cells = ends.searchsorted(places, "right").clip(lowest, stop - 1)
        fractions = 1 - (ends[cells] - places) / shares.flat[cells]
        return self.fine.value(cells - first, fractions.clip(1e-9))

    def _starts(self, cells: int) -> NDArray[np.bool_]:
        """Mark the starts of runs of fine cells; points, the outer cells and coarse edges stay."""
        fine, position = self.fine, np.arange(len(self.fine))
        starts = position % -(-len(fine) // cells) == 0
        starts[1:2] = starts[-1] = True
        starts[1:] |= fine.is_point[1:] | fine.is_point[:-1] | (np.diff(self._owners) != 0)
        return starts

    @functools.cached_property
    def _axes(self) -> Callable[[int], Axis]:
        return functools.cache(self._join)

    def _join(self, cells: int) -> Axis:
        fine, starts = self.fine, np.flatnonzero(self._starts(cells))
        edges = np.append(fine.lower[starts], fine.upper[-1])
        moments, totals = np.add.reduceat([self.weights * fine.midpoints, self.weights], starts, 1)
        return Axis(
            fine.name, edges=edges, midpoints=(moments / totals).clip(edges[:-1], edges[1:])
        )

    def record(self) -> Record:
        return {"coarse": self.coarse, "fine": self.fine, "counts": self.counts}

    @classmethod
    def restore(cls, record: Record) -> Self:
        cut = cls(record["coarse"], record["fine"], record["counts"])
        if not (
            all(isinstance(axis, Axis) and axis.numeric for axis in (cut.coarse, cut.fine))
            and cut.counts.shape == (len(cut.fine),)
            and cut.counts.dtype == np.int64
            and cut.counts.min() >= 0
            and np.array_equal(np.unique(cut._owners), np.arange(len(cut.coarse)))
            and (np.diff(cut._owners) >= 0).all()
        ):
            raise ValueError("a series' coarse cells, fine cells and counts do not agree")
        return cut


def _owners(coarse: Axis, fine: Axis) -> NDArray[np.int64]:
    """Return the coarse cell that holds each fine one."""
    ending = np.searchsorted(coarse.upper, fine.upper)
    if not fine.is_point.any():
        return ending
    return np.where(fine.is_point, coarse.locate(fine.upper)[0], ending)


def cell_codes(axes: Sequence[Axis], columns: Sequence[Column]) -> NDArray[Any]:
    """Return each value's cell, a line a column; the outer cells take what lies beyond them."""
    cells, fractions, _ = locate_columns(axes, columns)
    codes = cells.astype(code_dtype(max(map(len, axes))))
    np.putmask(codes, np.isnan(fractions), GAP)
    return codes


def refine(coarse: Axis, fine: Axis) -> Axis:
    """Return `fine` with the edges and points of `coarse` added."""
    if fine.edges is None or coarse.edges is None:
        return fine
    points = np.union1d(coarse.lower[coarse.is_point], fine.lower[fine.is_point])
    inner = fine.edges.clip(coarse.edges[0], coarse.edges[-1])
    return Axis(coarse.name, edges=np.sort(np.append(np.union1d(coarse.edges, inner), points)))
