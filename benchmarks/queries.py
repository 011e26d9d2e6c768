"""Every query of a grid, beside the NumPy or SciPy that a user would write instead.

A grid keeps the tables that `cdf`, `sf` and `rvs` prepare. Here each call starts from a grid that
has none yet, as each peer starts from the counts.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.interpolate import RegularGridInterpolator

import mmgrid as mg
from benchmarks import samples
from benchmarks.harness import Race, Skip, Study, optional, peak_megabytes, sized
from mmgrid._cells import collect


class Query(Race):
    """Counts on uneven cells, and points among them."""

    peers = {"NumPy": "by_hand"}

    def prepare(self, bins=200, k=3, m=0, **options):
        rng = np.random.default_rng(0)
        bins = sized(bins, 5)
        self.counts = rng.integers(1, 9, (bins,) * k)
        self.edges = [np.sinh(np.linspace(-2, 2 + axis, bins + 1)) for axis in range(k)]
        self.points = rng.uniform(-3.6, 3.6, (sized(m), k))
        self.cells, self.axes = (
            (made := mg.Grid.from_counts(self.counts, self.edges)).cells,
            made.axes,
        )
        vars(self).update(options)

    @property
    def grid(self):
        return mg.Grid(self.cells, self.axes)

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def running_sums(table, axes):
    for axis in axes:
        table = np.cumsum(table, axis)
    return table


class CdfTable(Query):
    """The CDF at every corner"""

    cases = {"200^3 cells": {}, "50^3 cells": {"bins": 50}, "10^2 cells": {"bins": 10, "k": 2}}
    targets = {"200^3 cells": 4}
    floor = "write_only"

    def ours(self):
        return self.grid.table("cdf").values

    def by_hand(self):
        sums = running_sums(self.counts, range(self.counts.ndim))
        return sums / sums.flat[-1]

    def write_only(self):
        out, threads = np.empty(self.counts.size), numba.config.NUMBA_NUM_THREADS
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: part.fill(1.0), np.array_split(out, threads)))


class OtherTables(Query):
    """Tables of 200^3 cells"""

    cases = {
        "pdf": {"kind": "pdf", "given": ()},
        "sf": {"kind": "sf", "given": ()},
        "pmf given x1, x3": {"kind": "pmf", "given": (0, 2)},
        "cdf given x2": {"kind": "cdf", "given": (1,)},
    }

    def ours(self):
        return self.grid.table(self.kind, given=self.given).values

    def by_hand(self):
        free = tuple(axis for axis in range(3) if axis not in self.given)
        table, totals = self.counts, self.counts.sum(free, keepdims=True)
        if self.kind == "pdf":
            a, b, c = np.ix_(*map(np.diff, self.edges))
            return table / (totals * a * b * c)
        if self.kind == "sf":
            table = np.pad(np.flip(running_sums(np.flip(table[1:, 1:, 1:]), free)), (0, 1))
        return (running_sums(table, free) if self.kind == "cdf" else table) / totals


class CdfAtPoints(Query):
    """The CDF and the survival function at points"""

    cases = {
        "cdf, 10^6 points, 100^3 cells": {"bins": 100, "m": 10**6, "query": "cdf"},
        "sf, 10^5 points, 10^6 cells of 6 variables": {
            "bins": 10,
            "k": 6,
            "m": 10**5,
            "query": "sf",
        },
        "cdf, 100 points, 10^2 cells": {"bins": 10, "k": 2, "m": 100, "query": "cdf"},
    }
    targets = {"cdf, 10^6 points, 100^3 cells": 5}
    peers = {"scipy RegularGridInterpolator": "by_hand"}
    floor = "read"

    def read(self):
        if len(self.points) < sized(10**6):
            raise Skip("starting threads would be most of it")
        return samples.read(self.points)

    def ours(self):
        return getattr(self.grid, self.query)(self.points)

    def by_hand(self):
        turn = np.flip if self.query == "sf" else np.asarray
        sums = running_sums(turn(self.counts), range(self.counts.ndim))
        corners = turn(np.pad(sums / sums.flat[-1], (1, 0)))
        return RegularGridInterpolator(self.edges, corners)(self.points)


class PdfAtPoints(Query):
    """The density at points"""

    cases = {"10^6 points, 100^3 cells": {"bins": 100, "m": 10**6}}

    def ours(self):
        return self.grid.pdf(self.points)

    def by_hand(self):
        cells = [np.searchsorted(e, x) - 1 for e, x in zip(self.edges, self.points.T, strict=True)]
        a, b, c = (np.diff(e)[cell] for e, cell in zip(self.edges, cells, strict=True))
        return self.counts[tuple(cells)] / (self.counts.sum() * a * b * c)


class Marginal(Query):
    """Marginals of 200^3 cells"""

    cases = {"x1, x2": {"kept": (0, 1)}, "x3": {"kept": (2,)}}
    floor = "read"

    def ours(self):
        return self.grid.marginal(*self.kept).counts

    def read(self):
        return samples.read(self.counts)

    def by_hand(self):
        return self.counts.sum(tuple({0, 1, 2} - set(self.kept)))


class Where(Query):
    """Conditioning 200^3 cells, with the mass that is left"""

    cases = {"on a cell": {"condition": 0.4}, "on a range": {"condition": (0.4, np.inf)}}

    def ours(self):
        given = self.grid.where(x2=self.condition)
        return given.counts, given.n

    def by_hand(self):
        edges = self.edges[1]
        cell = np.searchsorted(edges, 0.4) - 1
        if self.condition == 0.4:
            counts = self.counts[:, cell].copy()
        else:
            counts = self.counts[:, cell:].astype(float)
            counts[:, 0] *= (edges[cell + 1] - 0.4) / (edges[cell + 1] - edges[cell])
        return counts, counts.sum()

    def check(self, ours, theirs):
        for pair in zip(ours, theirs, strict=True):
            super().check(*pair)


class Mean(Query):
    """The mean of x1 given the other variables"""

    cases = {"200^3 cells": {}}

    def ours(self):
        return self.grid.mean("x1", given=["x2", "x3"]).values

    def by_hand(self):
        midpoints = (self.edges[0][1:] + self.edges[0][:-1]) / 2
        return np.einsum("i,ijk->jk", midpoints, self.counts) / self.counts.sum(0)


class Quantile(Query):
    """Three quantiles of x1 given the other variables"""

    cases = {"200^3 cells": {}, "10^2 cells": {"bins": 10, "k": 2}}
    p = (0.05, 0.5, 0.95)

    def ours(self):
        return self.grid.quantile("x1", self.p, given=self.axes.names[1:]).values

    def by_hand(self):
        sums = self.counts.cumsum(0)
        return [first_crossings(sums, self.edges[0], p * sums[-1]) for p in self.p]


def first_crossings(sums, edges, level):
    """Return where each line along the first axis reaches a level; NaN if it never does."""
    cell = (sums >= level).argmax(0)[None]
    high = np.take_along_axis(sums, cell, 0)
    low = np.where(cell > 0, np.take_along_axis(sums, cell - 1, 0), 0)
    crossing = edges[cell] + (level - low) / (high - low) * np.diff(edges)[cell]
    return np.where(high >= level, crossing, np.nan)[0]


class LevelSet(Query):
    """The level set of the CDF at 0.3"""

    cases = {"2000^2 cells": {"bins": 2000, "k": 2}, "100^3 cells": {"bins": 100}}

    def ours(self):
        return self.grid.level_set(0.3)

    def by_hand(self):
        sums, found = running_sums(self.counts, range(self.counts.ndim)), []
        for axis, edges in enumerate(self.edges):
            others = [e[1:] for e in self.edges if e is not edges]
            columns = list(np.meshgrid(*others, indexing="ij"))
            lines = np.moveaxis(sums, axis, 0)
            columns.insert(axis, first_crossings(lines, edges, 0.3 * sums.flat[-1]))
            found.append(np.stack(columns, -1)[~np.isnan(columns[axis])])
        return np.concatenate(found)

    def check(self, ours, theirs):
        super().check(*(np.unique(points.round(7), axis=0) for points in (ours, theirs)))


class Draws(Query):
    """Random points"""

    cases = {
        "10^6 from 100^3 cells": {"bins": 100, "m": 10**6},
        "100 from 10^2 cells": {"bins": 10, "k": 2, "m": 100},
    }

    def ours(self):
        return self.grid.rvs(len(self.points), rng=0)

    def by_hand(self):
        rng, m = np.random.default_rng(0), len(self.points)
        flat = rng.choice(self.counts.size, m, p=self.counts.ravel() / self.counts.sum())
        cells = zip(self.edges, np.unravel_index(flat, self.counts.shape), strict=True)
        return np.column_stack([e[cell] + rng.random(m) * np.diff(e)[cell] for e, cell in cells])

    def check(self, ours, theirs):
        """The draws differ, so their means must agree to five standard errors."""
        error = theirs.std(0) * np.sqrt(2 / len(theirs))
        assert (abs(ours.mean(0) - theirs.mean(0)) < 5 * error).all()


class Frame(Query):
    """A table of 100^3 cells as a pandas frame in long format"""

    cases = {"100^3 cells": {"bins": 100}}

    def prepare(self, **case):
        super().prepare(**case)
        self.pandas, self.table = optional("pandas"), self.grid.table("pmf")

    def ours(self):
        return self.table.to_frame()

    def by_hand(self):
        columns = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in self.edges), indexing="ij")
        named = {f"x{i}": column.ravel() for i, column in enumerate(columns, 1)}
        return self.pandas.DataFrame({**named, "pmf": self.table.values.ravel()})


class Sparse(Query):
    """Queries of 10^6 occupied cells among 100^10"""

    cases = {name: {"query": name} for name in ("marginal", "where", "cdf at 100 points")}

    def prepare(self, query):
        rng, self.query = np.random.default_rng(0), query
        rows = rng.integers(100, size=(sized(10**6, 3000), 10))
        self.cells = collect((100,) * 10, rows, np.ones(len(rows), int))
        self.axes = mg.Axes(mg.Axis(f"x{i}", edges=np.arange(101)) for i in range(1, 11))
        self.rows, self.mass = self.cells.occupied()
        self.points = rng.integers(50, 101, (sized(100, 5), 10))

    def ours(self):
        if self.query == "marginal":
            return self.grid.marginal("x2", "x7").counts.ravel()
        if self.query == "where":
            return self.grid.where(x5=40.5).cells.occupied()[0]
        return self.grid.cdf(self.points)

    def by_hand(self):
        rows, mass = self.rows, self.mass
        if self.query == "marginal":
            return np.bincount(rows[:, 1] * 100 + rows[:, 6], mass, 100**2)
        if self.query == "where":
            return np.delete(rows[rows[:, 4] == 40], 4, axis=1)
        return [mass[(rows < point).all(1)].sum() / mass.sum() for point in self.points]


class SparseMemory(Study):
    """Peak memory of a process that counts 10^6 rows in 100^10 cells and queries them"""

    cases = {"10 normal variables": {}}
    targets = dict.fromkeys(cases, "under 1,200")
    unit = "MB"

    def measure(self):
        rows = np.random.default_rng(0).normal(size=(sized(10**6), 10))
        grid = mg.Grid.from_data(rows, bins=100)
        grid.where(x3=0.1).quantile("x1", 0.9, given=["x2"])
        grid.cdf(grid.rvs(10, rng=0))
        return peak_megabytes()
