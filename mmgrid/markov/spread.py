"""From the symbols of several series back to real units.

Chains see only coarse cells. Within them, values are spread as the training rows were, and jointly:
where two series are both in their top cells, both tend to be high in them. So the training rows
are put in clusters c, within each of which the series are taken as independent:

    P(fine cells | coarse cells) = sum_c P(c | coarse cells) prod_i theta_ci(fine_i | coarse_i).
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.vq import kmeans, vq
lazy from scipy.special import ndtr, ndtri

from mmgrid._archive import Record
from mmgrid._cells import DenseCells
from mmgrid._labels import are_numbers
from mmgrid._limits import require_memory
from mmgrid._tally import group_times
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.model import Grid
from mmgrid.markov.alphabet import GAP
from mmgrid.markov.cuts import Cut
from mmgrid.markov.series import Series

type Floats = NDArray[np.float64]

#: The way out of an answer that is too large.
FEWER_SERIES = "Name the series that you need: variables=['x1', 'x2']."

# A grid gets about this many cells, but never fewer than so many an axis.
_GRID_CELLS = 1 << 22
_FEWEST_AXIS_CELLS = 12
# In a table no larger, the series that are not asked for still tell where the others lie.
_MOST_CONDITIONS = 1 << 14
_MOST_CLUSTERS, _ROWS_PER_CLUSTER = 48, 15
# So many rows of each band are shared among all clusters, so that no cell is impossible.
_SMOOTHING = 0.1
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class Spread:
    """`counts` has, for each series that was cut, the rows of each cluster in each of its bands."""

    series: tuple[Series, ...]
    counts: tuple[NDArray[np.int64], ...]

    @classmethod
    def fit(cls, series: tuple[Series, ...], sample: NDArray[Any]) -> Self:
        """Fit the fine cells of some rows, a line for each series that was cut."""
        cuts = [one.cut for one in series if one.cut]
        clusters = _clusters(cuts, sample)
        counts = [np.zeros((clusters.max(initial=0) + 1, cut.bands[-1] + 1), int) for cut in cuts]
        for cut, line, table in zip(cuts, sample, counts, strict=True):
            np.add.at(table, (clusters[line != GAP], cut.bands[line[line != GAP]]), 1)
        return cls(series, tuple(counts))

    def conditions(self, chosen: list[int]) -> list[int]:
        """Return the series whose symbols `grid` needs: those chosen, and then perhaps others."""
        every = chosen + [i for i in self._cuts if i not in chosen]
        small = math.prod(len(self.series[i].alphabet) for i in every) <= _MOST_CONDITIONS
        return every if small and self._cuts.keys() & chosen else chosen

    def axes(self, chosen: Sequence[int]) -> Axes:
        """Return the axes of a grid of some series. With many, fewer cells describe each."""
        plain = [len(self.series[i].alphabet) for i in chosen if i not in self._cuts]
        each = (_GRID_CELLS / math.prod(plain)) ** (1 / max(len(chosen) - len(plain), 1))
        cells = max(int(each), _FEWEST_AXIS_CELLS)
        return Axes(
            self._cuts[i].axis(cells) if i in self._cuts else self._plain[i] for i in chosen
        )

    def grid(self, table: Floats, series: Sequence[int], axes: Axes) -> Grid:
        """Spread a table of the symbols of some `conditions` over the `axes` of the first."""
        cut = [place for place, i in enumerate(series[: len(axes)]) if i in self._cuts]
        for place, (i, axis) in enumerate(zip(series, axes, strict=False)):
            if place not in cut and axis.labels != (labels := self.series[i].alphabet.labels):
                table = table.take(np.argsort(labels), place)
        if not cut:
            return Grid(DenseCells(table), axes)
        chances = self._posterior(series, np.indices(table.shape, sparse=True))
        clusters, last = chances.shape[-1], cut[-1]
        require_memory(
            16 * clusters * table.shape[last] * math.prod(axes.shape) // axes.shape[last],
            f"spreading a forecast over {' x '.join(map(str, axes.shape))} cells",
            FEWER_SERIES,
        )
        table = np.moveaxis(chances * table[..., None], -1, 0)
        table = table.sum(tuple(range(1 + len(axes), table.ndim)))
        for place in cut:
            shares = self._cuts[series[place]].merged(self._shares[series[place]], axes[place])
            table = np.moveaxis(table, 1 + place, -1)
            if place == last:  # the clusters are summed out in the same step
                moved = np.tensordot(table, shares, ([0, -1], [0, 1]))[None]
            else:
                moved = table.reshape(clusters, -1, table.shape[-1]) @ shares
            table = np.moveaxis(moved.reshape(len(moved), *table.shape[1:-1], -1), -1, 1 + place)
        return Grid(DenseCells(table[0]), axes)

    def values(self, codes: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        """Return (n, series) values for (series, n) codes; objects, if they differ in kind."""
        n, series = codes.shape[1], range(len(self.series))
        columns = [
            np.empty(n) if one.cut else one.alphabet.decode(line)
            for one, line in zip(self.series, codes, strict=True)
        ]
        for start in range(0, n if self._cuts else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            examples, places = group_times(list(codes[:, rows]))
            chances = self._posterior(series, codes[:, start + examples])
            uniforms = rng.random((len(places), 1 + len(self._cuts))).T
            # The chances of the r-th distinct row hold (r, r + 1] of their running sum.
            found = chances.cumsum().searchsorted(places + uniforms[0], "right")
            clusters = (found - places * chances.shape[1]).clip(0, chances.shape[1] - 1)
            for (i, cut), uniform in zip(self._cuts.items(), uniforms[1:], strict=True):
                columns[i][rows] = cut.draw(self._shares[i], clusters, codes[i, rows], uniform)
        kinds = {column.dtype.kind for column in columns}
        exact = len(kinds) == 1 or (
            kinds == {"i", "f"} and all(float(x) == x for one in self.series for x in one.alphabet)
        )
        return np.stack(columns, axis=-1, dtype=None if exact else object)

    def record(self) -> Record:
        return {"series": [one.record() for one in self.series], "clusters": list(self.counts)}

    @classmethod
    def restore(cls, series: tuple[Series, ...], counts: list[NDArray[Any]]) -> Self:
        for cut, table in zip((one.cut for one in series if one.cut), counts, strict=True):
            shape = len(counts[0]), cut.bands[-1] + 1
            if (table.dtype, table.shape) != (np.int64, shape) or table.min() < 0:
                raise ValueError("the clusters do not agree with the series' cells")
        return cls(series, tuple(counts))

    def _posterior(self, series: Sequence[int], symbols: Any) -> Floats:
        """Return each cluster's chance, along a last axis, given arrays of some series' symbols."""
        logs = np.log(self._priors)
        for i, codes in zip(series, symbols, strict=True):
            logs = logs + self._log_likelihoods[i][codes] if i in self._cuts else logs
        chances = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return chances / chances.sum(axis=-1, keepdims=True)

    @functools.cached_property
    def _cuts(self) -> dict[int, Cut]:
        return {i: one.cut for i, one in enumerate(self.series) if one.cut}

    @functools.cached_property
    def _plain(self) -> dict[int, Axis]:
        """The axes of the series that were not cut. Numbers must increase along one."""
        labels = {i: one.alphabet.labels for i, one in enumerate(self.series) if not one.cut}
        return {
            i: Axis(self.series[i].name, labels=sorted(x) if are_numbers(x) else x)
            for i, x in labels.items()
        }

    @functools.cached_property
    def _priors(self) -> Floats:
        rows = np.mean([table.sum(axis=1) for table in self.counts], axis=0) + _SMOOTHING
        return rows / rows.sum()

    @functools.cached_property
    def _weights(self) -> dict[int, Floats]:
        """Each cluster's law of the fine cells. Together they give the training counts exactly."""
        priors, weights = self._priors[:, None], {}
        for (i, cut), table in zip(self._cuts.items(), self.counts, strict=True):
            chances = (table + _SMOOTHING * priors) / (table.sum(axis=0) + _SMOOTHING)
            weights[i] = (chances / priors)[:, cut.bands] * cut.weights
        return weights

    @functools.cached_property
    def _log_likelihoods(self) -> dict[int, Floats]:
        return {i: np.log(self._cuts[i].totals(x)).T for i, x in self._weights.items()}

    @functools.cached_property
    def _shares(self) -> dict[int, Floats]:
        return {i: self._cuts[i].shares(x) for i, x in self._weights.items()}


def _clusters(cuts: Sequence[Cut], sample: NDArray[Any]) -> NDArray[Any]:
    """Return each row's cluster, by k-means on normal scores, which gives the tails their share."""
    wanted = min(sample.shape[1] // _ROWS_PER_CLUSTER, _MOST_CLUSTERS)
    if len(cuts) < 2 or wanted < 2:
        return np.zeros(sample.shape[1], int)
    scores = np.empty(sample.shape[::-1])
    for cut, line, column in zip(cuts, sample, scores.T, strict=True):
        shares = cut.weights / cut.weights.sum()
        middles = (shares.cumsum() - shares / 2).clip(1e-9, 1 - 1e-9)
        column[:] = np.append(ndtri(middles), 0.0)[line]  # a gap is in the middle
    # The first centres are rows along the main direction, from one tail to the other.
    direction = np.linalg.eigh(scores.T @ scores)[1][:, -1]
    order = (scores @ (direction * np.sign(direction[abs(direction).argmax()]))).argsort(
        kind="stable"
    )
    reach = -ndtri(_ROWS_PER_CLUSTER / 3 / len(order))
    first = order[(ndtr(np.linspace(-reach, reach, wanted)) * len(order)).astype(int)]
    return vq(scores, kmeans(scores, np.unique(scores[first], axis=0), thresh=1e-3)[0])[0]
