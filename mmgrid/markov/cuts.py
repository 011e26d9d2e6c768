"""A continuous series cut into a few symbols, and the way back to real units.

Chains see coarse cells at even quantiles. An answer spreads each cell's probability as the training
values were spread within it, which finer cells record. Spread evenly, the top cell would put far
too much on the rare values near its far edge.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid._columns import Column
from mmgrid.grid.axis import Axis, locate_columns
from mmgrid.markov.alphabet import GAP, code_dtype

#: The most fine cells, before the coarse edges are added.
FINE_CELLS = 128


@dataclass(frozen=True, eq=False)
class Cut:
    """Each cell of `fine` lies in one of `coarse`, and `counts` are its training values."""

    coarse: Axis
    fine: Axis
    counts: NDArray[np.int64]

    @functools.cached_property
    def _owners(self) -> NDArray[np.int64]:
        """The coarse cell of each fine one."""
        ending = np.searchsorted(self.coarse.upper, self.fine.upper)
        return np.where(self.fine.is_point, self.coarse.locate(self.fine.upper)[0], ending)

    @functools.cached_property
    def _shares(self) -> NDArray[np.float64]:
        weights = self.counts + 1e-12  # so that an empty coarse cell is spread too
        return weights / np.bincount(self._owners, weights)[self._owners]

    def spread(self, cells: int) -> tuple[Axis, NDArray[np.float64]]:
        """Return an axis of about so many cells, and each coarse cell's shares of them."""
        stride = 1 if self.fine.edges is None else -(-FINE_CELLS // cells)
        return self._spreads(stride)

    @functools.cached_property
    def _spreads(self) -> Any:
        return functools.cache(self._merge)

    def _merge(self, stride: int) -> tuple[Axis, NDArray[np.float64]]:
        """Join runs of fine cells; points, the outer cells and coarse edges stay."""
        fine, position = self.fine, np.arange(len(self.fine))
        starts = (position % stride == 0) | (position == 1) | (position == len(fine) - 1)
        starts[1:] |= fine.is_point[1:] | fine.is_point[:-1] | (np.diff(self._owners) != 0)
        merged = np.cumsum(starts) - 1
        matrix = np.zeros((len(self.coarse), merged[-1] + 1))
        np.add.at(matrix, (self._owners, merged), self._shares)
        if fine.edges is None:
            return fine, matrix
        edges = np.append(fine.lower[starts], fine.upper[-1])
        means = np.bincount(merged, self._shares * fine.midpoints) / matrix.sum(axis=0)
        return Axis(fine.name, edges=edges, midpoints=means.clip(edges[:-1], edges[1:])), matrix

    def draw(self, codes: NDArray[Any], rng: np.random.Generator) -> NDArray[np.float64]:
        """Return a real value in each coarse cell."""
        ends = np.cumsum(self._shares)  # coarse cell b holds (b, b + 1] of this
        places = codes + rng.random(codes.shape)
        cells = np.minimum(np.searchsorted(ends, places, side="right"), len(ends) - 1)
        return self.fine.value(cells, (1 - (ends[cells] - places) / self._shares[cells]).clip(0))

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
        ):
            raise ValueError("a series' coarse cells, fine cells and counts do not agree")
        return cut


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
