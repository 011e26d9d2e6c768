"""Choosing axes: its speed, its memory, and how well the default keeps heavy tails."""

import tracemalloc

import numpy as np
from scipy import stats

import mmgrid as mg

from . import samples
from .harness import Race, Skip, Study, sized


class Quantiles(Race):
    """Exact quantile breaks; unless stated, 101 of each of 3 float64 columns of 2e7 rows."""

    cases = {
        "101 of 3 columns": {},
        "heavy tails, row-major": {"law": "heavy tails", "order": "C"},
        "rounded, 1e7 rows": {"law": "rounded", "n": 10**7},
        "half zeros, 1e7 rows": {"law": "rain", "n": 10**7},
        "two far clusters, 1e7 rows": {"law": "clusters", "n": 10**7},
        "10^4 bins, 1e7 rows": {"bins": 10**4, "n": 10**7},
        "10^4 bins, rounded, 1e7 rows": {"law": "cents", "bins": 10**4, "n": 10**7},
        "sixty decades, 1e7 rows": {"law": "sixty decades", "n": 10**7},
        "1e5 rows": {"n": 10**5},
        "10 bins, 100 rows": {"n": 100, "bins": 10},
    }
    peers = {"np.sort": "sort"}
    targets = {"101 of 3 columns": 10}
    floor = "read"

    def prepare(self, law="normal", n=2 * 10**7, bins=100, **layout):
        self.data, self.bins = samples.table(law, sized(n), 3, **layout), sized(bins, 10)

    def ours(self):
        return mg.make_axes(self.data, bins=self.bins, breaks="quantile")

    def sort(self):
        if len(self.data) < 10**5:
            return list(map(np.sort, self.data.T))
        return samples.on_threads(np.sort, self.data.T)

    def read(self):
        if len(self.data) < 10**6 and sized(10**6) == 10**6:
            raise Skip("starting threads would be most of it")
        return samples.read(self.data)

    def check(self, axes, columns):
        for axis, ordered in zip(axes, columns, strict=True):
            if (ordered[1:] > ordered[:-1]).all():
                expected = np.quantile(ordered, np.linspace(0, 1, self.bins + 1))
                np.testing.assert_array_equal(axis.edges, expected)
            else:  # edges move off ties, and must leave no cell empty
                assert (np.diff(ordered.searchsorted(axis.edges[1:], "right")) > 0).all()


class FromData(Race):
    """A grid straight from 3 float64 columns: equal breaks, then counting."""

    cases = {"100^3, 1e7 rows": {"n": 10**7, "bins": 100}, "5^3, 100 rows": {"n": 100, "bins": 5}}
    peers = {"np.histogramdd": "numpy"}

    def prepare(self, n, bins):
        self.data, self.bins = samples.table("normal", sized(n), 3), sized(bins, 5)

    def ours(self):
        return mg.Grid.from_data(self.data, bins=self.bins, breaks="equal").counts

    def numpy(self):
        return np.histogramdd(self.data, self.bins)[0]


class ExtraMemory(Study):
    """Peak memory of breaks and counting in 100^3 cells, beyond the input and the result."""

    cases = {"1e8 rows of 3 float32": {}}
    targets = dict.fromkeys(cases, "at most 10")
    unit = "% of the input"

    def measure(self):
        data = np.random.default_rng(0).random((sized(10**8), 3), np.float32)
        mg.Grid.from_data(data[: 10**5], bins=10)
        tracemalloc.start()
        grid = mg.Grid.from_data(data, bins=sized(100, 5), breaks="quantile")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return 100 * (peak - grid.counts.nbytes) / data.nbytes


class HeavyTails(Study):
    """Error of the default breaks on 1e6 values in 100 bins; the median of nine samples."""

    laws = {
        "lognormal, sigma 1": stats.lognorm(1),
        "lognormal, sigma 2": stats.lognorm(2),
        "Pareto, index 2": stats.pareto(2),
        "Weibull, shape 0.5": stats.weibull_min(0.5),
    }
    cases = {
        f"{name}: {figure}": {"law": law, "p": p}
        for name, law in laws.items()
        for figure, p in (("mean", None), ("99.9% quantile", 0.999))
    }
    targets = {case: "at most 1" if case.endswith("mean") else "at most 3" for case in cases}
    unit = "%"

    def measure(self, law, p):
        errors = []
        for seed in range(sized(9, 1)):
            values = law.rvs(sized(10**6), random_state=np.random.default_rng(seed))
            grid = mg.Grid.from_data(values, bins=100)
            ours = grid.mean("x1") if p is None else grid.quantile("x1", p)
            errors.append(ours / (values.mean() if p is None else np.quantile(values, p)) - 1)
        return 100 * np.median(np.abs(errors))
