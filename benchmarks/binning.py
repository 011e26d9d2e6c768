"""Counting rows on given axes."""

import numpy as np

import mmgrid as mg

from . import samples
from .harness import Race, Skip, optional, sized


class _Binning(Race):
    floor = "read"

    def make(self, breaks, n=2 * 10**7, k=3, bins=100, law="normal", weighted=False, **layout):
        self.data = samples.table(law, sized(n), k, **layout)
        self.weights = np.random.default_rng(9).random(len(self.data)) if weighted else None
        # The peers' cells are closed on the other side, so no value may lie on an even edge.
        low, high = self.data.min(axis=0) - 0.001234, self.data.max(axis=0) + 0.004321
        edges = np.linspace(low.astype(float), high.astype(float), sized(bins, 5) + 1)
        if breaks == "quantile":
            probs = np.linspace(0, 1, len(edges))[1:-1]
            inner = np.quantile(self.data[:: 1 + len(self.data) // 10**6].astype(float), probs, 0)
            edges[1:-1], edges[0], edges[-1] = inner, -1e31, 1e31
        self.edges = list(edges.T.copy())
        self.axes = mg.Axes(mg.Axis(f"x{j + 1}", edges=x) for j, x in enumerate(self.edges))

    def ours(self):
        return mg.Grid.from_data(self.data, self.axes, weights=self.weights).counts

    def check(self, ours, theirs):
        if self.weights is None:
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours, theirs)

    def fill(self, axis):
        bh = optional("boost_histogram")
        storage = bh.storage.Int64() if self.weights is None else bh.storage.Double()
        histogram = bh.Histogram(*(axis(bh, edges) for edges in self.edges), storage=storage)
        threads = samples.THREADS if len(self.data) >= 10**6 else None
        return histogram.fill(*self.data.T, weight=self.weights, threads=threads).view()

    def read(self):
        if len(self.data) < 10**6 and sized(10**6) == 10**6:
            raise Skip("starting threads would be most of it")
        return samples.read(self.data)


class EqualBins(_Binning):
    """Counting in equal bins; unless stated, 2e7 rows of float64 columns in 100^3 cells."""

    cases = {
        "100^3": {},
        "200^3": {"bins": 200},
        "row-major": {"order": "C"},
        "weights": {"weighted": True, "n": 10**7},
        "10^4 bins, 1e8 float32": {"n": 10**8, "k": 1, "bins": 10**4, "dtype": np.float32},
        "10^6, 1e7 int64": {"n": 10**7, "k": 6, "bins": 10, "law": "integers"},
        "one variable, 1e7 rows": {"n": 10**7, "k": 1},
        "one variable, sorted, 1e7 rows": {"n": 10**7, "k": 1, "law": "sorted"},
        "30^2, 1e5 rows": {"n": 10**5, "k": 2, "bins": 30},
        "10^2, 100 rows": {"n": 100, "k": 2, "bins": 10},
    }
    peers = {"boost-histogram": "boost", "fast-histogram": "fast"}
    targets = {"100^3": 2, "200^3": 2}

    def prepare(self, **case):
        self.make("equal", **case)

    def boost(self):
        return self.fill(lambda bh, x: bh.axis.Regular(len(x) - 1, x[0], x[-1]))

    def fast(self):
        fast, columns = optional("fast_histogram"), tuple(self.data.T)
        bins, ranges = [len(x) - 1 for x in self.edges], [(x[0], x[-1]) for x in self.edges]
        if len(columns) == 1:
            return fast.histogram1d(*columns, *bins, *ranges, weights=self.weights)
        if len(columns) == 2:
            return fast.histogram2d(*columns, bins, ranges, weights=self.weights)
        return fast.histogramdd(columns, bins, ranges, weights=self.weights)


class AwkwardValues(Race):
    """Counting 1e7 rows of 2 columns in 64^2 equal bins, with values on the edges or off them."""

    cases = {
        "every value on an edge": {"edges": (-8, 8), "rounded": True},
        "1% off the axes, dropped": {"edges": (-2.8, 2.8), "outside": "drop"},
        "0.01% off the axes, which extend": {"edges": (-4, 4), "outside": "extend"},
        "1% off the axes, which extend": {"edges": (-2.8, 2.8), "outside": "extend"},
    }
    peers = {"boost-histogram": "boost"}

    def prepare(self, edges, rounded=False, outside="raise"):
        self.data = self.shifted = samples.table("normal", sized(10**7), 2)
        if rounded:  # the peer's cells are closed on the other side
            self.data = np.ceil(4 * self.data) / 4
            self.shifted = self.data - 0.125
        self.edges, self.outside = np.linspace(*edges, 65), outside

    def ours(self):
        return mg.Grid.from_data(self.data, [self.edges] * 2, outside=self.outside).counts

    def boost(self):
        bh = optional("boost_histogram")
        axis = bh.axis.Regular(64, *self.edges[[0, -1]])
        histogram = bh.Histogram(axis, axis, storage=bh.storage.Int64())
        return histogram.fill(*self.shifted.T, threads=samples.THREADS).view(flow=True)

    def check(self, ours, theirs):
        merged = theirs[1:-1, 1:-1]
        if self.outside == "extend":
            starts = [0, *range(2, 65)]
            merged = np.add.reduceat(np.add.reduceat(theirs, starts, 0), starts, 1)
        np.testing.assert_array_equal(ours, merged)


class QuantileBins(_Binning):
    """Counting in quantile bins; unless stated, 2e7 rows of float64 columns in 100^3 cells."""

    cases = {
        "100^3": {},
        "heavy tails": {"law": "heavy tails"},
        "offset and outliers, 5e6 rows": {"law": "outliers", "n": 5 * 10**6},
        "two far clusters, 5e6 rows": {"law": "clusters", "n": 5 * 10**6},
        "10^4 bins, 1e7 rows": {"n": 10**7, "k": 1, "bins": 10**4},
        "30^2, 1e5 rows": {"n": 10**5, "k": 2, "bins": 30},
    }
    peers = {"boost-histogram": "boost"}
    targets = {"100^3": 20, "heavy tails": 6}

    def prepare(self, **case):
        self.make("quantile", **case)

    def boost(self):
        return self.fill(lambda bh, edges: bh.axis.Variable(np.nextafter(edges, np.inf)))


class Frames(Race):
    """A grid from a data frame of two columns of labels, its axes included."""

    cases = {
        "pandas text, 5e6 rows": {"library": "pandas", "n": 5 * 10**6},
        "pandas categories, 1e7 rows": {"library": "pandas", "n": 10**7, "categories": True},
        "polars text, 5e6 rows": {"library": "polars", "n": 5 * 10**6},
    }
    peers = {"its own group-by": "group"}

    def prepare(self, library, n, categories=False):
        pa, rng = optional("pyarrow"), np.random.default_rng(0)
        self.library, self.size = library, sized(40, 3)
        labels = pa.array([f"site {i:02}" for i in range(self.size)])
        codes = {name: rng.integers(self.size, size=sized(n)) for name in "ab"}
        table = pa.table({name: labels.take(codes[name]) for name in codes})
        self.frame = (
            table.to_pandas() if library == "pandas" else optional(library).from_arrow(table)
        )
        if categories:
            self.frame = self.frame.astype("category")

    def ours(self):
        return mg.Grid.from_data(self.frame).counts.ravel()

    def group(self):
        if self.library == "pandas":
            return self.frame.groupby(["a", "b"], observed=False).size().to_numpy()
        return self.frame.group_by("a", "b").len().sort("a", "b")["len"].to_numpy()


class SparseCounts(Race):
    """Counting 1e6 rows of 10 variables in 100^10 cells."""

    cases = {"100^10": {}}
    peers = {"searchsorted, lexsort": "numpy"}

    def prepare(self):
        self.data = samples.table("normal", sized(10**6), 10)
        self.axes = mg.make_axes(self.data, bins=100, breaks="quantile")

    def ours(self):
        return mg.Grid.from_data(self.data, self.axes).cells.occupied()

    def numpy(self):
        pairs = zip(self.axes, self.data.T, strict=True)
        cells = np.array([axis.edges[1:].searchsorted(x) for axis, x in pairs], np.uint8)
        rows = cells.T[np.lexsort(cells[::-1])]
        firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        return rows[firsts], np.diff(firsts, append=len(rows))

    def check(self, ours, theirs):
        np.testing.assert_equal(ours, theirs)
