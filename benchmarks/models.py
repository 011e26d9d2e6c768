"""Grids from models, smoothing and new margins, beside the NumPy and SciPy one would write."""

import functools

import numpy as np
from scipy import ndimage, special, stats

import mmgrid as mg
from benchmarks import harness
from benchmarks.harness import sized

CORR = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
TALK = [stats.norm(), stats.expon(), stats.uniform()]


def talk_by_hand(size, rng):
    x = rng.standard_normal((size, 3)) @ np.linalg.cholesky(CORR).T
    x[:, 1] = -np.log(special.ndtr(-x[:, 1]))
    x[:, 2] = special.ndtr(x[:, 2])
    return x


def talk_edges(bins, k=3):
    return [np.linspace(*ends, bins + 1) for ends in [(-6.5, 6.5), (0, 24), (0, 1)][:k]]


def mesh(vectors):
    return np.stack(np.meshgrid(*vectors, indexing="ij"), axis=-1).reshape(-1, len(vectors))


class Sampling(harness.Race):
    """Sampling a Gaussian copula"""

    cases = {
        "the talk's example, 10^2 rows": {"n": 10**2},
        "the talk's example, 10^5 rows": {"n": 10**5},
        "the talk's example, 10^7 rows": {"n": 10**7},
        "gamma, t and Poisson margins, 10^5 rows": {
            "n": 10**5,
            "margins": [stats.gamma(2), stats.t(4), stats.poisson(3)],
        },
    }
    peers = {"NumPy and scipy.special": "by_hand"}
    targets = {"the talk's example, 10^7 rows": 2}

    def prepare(self, n, margins=TALK):
        self.n, self.model = sized(n), mg.GaussianCopula(CORR, margins)

    def ours(self):
        return self.model.rvs(self.n, rng=0)

    def by_hand(self):
        rng = np.random.default_rng(0)
        if self.model.margins[0] is TALK[0]:
            return talk_by_hand(self.n, rng)
        u = special.ndtr(rng.standard_normal((self.n, 3)) @ np.linalg.cholesky(CORR).T)
        return np.stack([law.ppf(u[:, j]) for j, law in enumerate(self.model.margins)], axis=1)

    def check(self, ours, theirs):
        # The streams differ, so the samples can agree only in law.
        for direction in [*np.eye(3), [1, -1, 0]]:
            assert stats.ks_2samp(ours[:50_000] @ direction, theirs[:50_000] @ direction)[1] > 1e-4


class CopulaAtPoints(harness.Race):
    """A Gaussian copula's density and CDF"""

    cases = {
        "density, 10^6 points": {"function": "pdf", "n": 10**6},
        "CDF of two, 10^4 points": {"function": "cdf", "n": 10**4, "corr": CORR[:2, :2]},
        "CDF of three, 10^2 points": {"function": "cdf", "n": 10**2, "corr": (1 + np.eye(3)) / 2},
    }
    peers = {"scipy.stats": "by_hand"}

    def prepare(self, function, n, corr=CORR):
        self.model = mg.GaussianCopula(corr, TALK[: len(corr)])
        self.function, self.points = function, self.model.rvs(sized(n, 10), rng=0)

    def ours(self):
        return getattr(self.model, self.function)(self.points)

    def by_hand(self):
        pairs = list(zip(self.model.margins, self.points.T, strict=True))
        z = special.ndtri([law.cdf(x) for law, x in pairs]).T
        normal = stats.multivariate_normal(cov=self.model.corr, seed=0)
        if self.function == "cdf":
            return normal.cdf(z)
        margins = np.prod([law.pdf(x) for law, x in pairs], axis=0)
        return normal.pdf(z) / stats.norm.pdf(z).prod(axis=1) * margins

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-4)


class FromModel(harness.Race):
    """A grid from a model's CDF, density or sampler"""

    cases = {
        "Clayton's CDF, 10^2 cells": {"source": "cdf", "bins": 10, "k": 2},
        "Clayton's CDF, 200^3 cells": {"source": "cdf", "bins": 200, "k": 3},
        "normal density, 60^3 cells": {"source": "pdf", "bins": 60, "k": 3},
        "the talk's sampler, 10^7 draws": {"source": "sampler", "bins": 100, "k": 3},
    }
    peers = {"NumPy": "by_hand"}

    def prepare(self, source, bins, k):
        self.source, self.n, bins = source, sized(10**7), sized(bins, 30)
        self.model = mg.GaussianCopula(CORR, TALK)
        ends = (1e-9, 1) if source == "cdf" else (-6, 6)
        self.edges = talk_edges(bins) if source == "sampler" else [np.linspace(*ends, bins + 1)] * k

    @staticmethod
    def cdf(u):
        return ((u**-2.0).sum(axis=1) - u.shape[1] + 1) ** -0.5

    pdf = staticmethod(stats.multivariate_normal(cov=CORR).pdf)

    def ours(self):
        if self.source == "sampler":
            return mg.Grid.from_sampler(self.model.rvs, self.n, self.edges, rng=0).counts
        return getattr(mg.Grid, f"from_{self.source}")(
            getattr(self, self.source), self.edges
        ).counts

    def by_hand(self):
        if self.source == "sampler":
            return np.histogramdd(talk_by_hand(self.n, np.random.default_rng(0)), self.edges)[0]
        edges, k = self.edges[0], len(self.edges)
        if self.source == "cdf":
            corners = self.cdf(mesh(self.edges)).reshape([len(edges)] * k)
            return functools.reduce(lambda table, i: np.diff(table, axis=i), range(k), corners)
        # Three Gauss points an axis: the fewest that agree with ours to 1e-7.
        roots, weights = np.polynomial.legendre.leggauss(3)
        radius = (edges[1] - edges[0]) / 2
        nodes = (edges[:-1, None] + radius * (1 + roots)).ravel()
        values = self.pdf(mesh([nodes] * 3)).reshape([len(edges) - 1, 3] * 3)
        return np.einsum("aibjck,i,j,k->abc", values, *[weights * radius] * 3, optimize=True)

    def check(self, ours, theirs):
        if self.source == "sampler":
            assert (np.abs(ours - theirs) <= 6 * np.sqrt(ours + theirs)).all()
        else:
            np.testing.assert_allclose(ours, theirs, 0, 1e-6 if harness.TINY else 1e-7)


class Smoothing(harness.Race):
    """Smoothing with a given width"""

    cases = {
        "10^2 cells, width 1": {"shape": (10, 10), "width": 1},
        "300^2 cells, width 5": {"shape": (300, 300), "width": 5},
        "200^3 cells, width 2": {"shape": (200, 200, 200), "width": 2},
    }
    peers = {"scipy.ndimage.gaussian_filter": "by_hand"}

    def prepare(self, shape, width):
        shape = [sized(n, 20) for n in shape]
        counts = np.random.default_rng(0).poisson(3, shape)
        self.g, self.width = mg.Grid.from_counts(counts, [np.arange(n + 1) for n in shape]), width

    def ours(self):
        return self.g.smooth(width=self.width).counts

    def by_hand(self):
        return ndimage.gaussian_filter(self.g.counts, self.width, output=float)

    def check(self, ours, theirs):
        # The kernels have one variance, but ours is more peaked.
        assert np.abs(ours - theirs).mean() < 0.2 * np.abs(self.g.counts - theirs).mean()


class NewMargins(harness.Race):
    """The same copula under new margins"""

    cases = {"12^2 cells": {"bins": 12, "k": 2}, "30^3 cells": {"bins": 30, "k": 3}}
    peers = {"NumPy": "by_hand"}

    def prepare(self, bins, k):
        self.g = mg.Grid.from_data(talk_by_hand(10**4, np.random.default_rng(0))[:, :k], bins=bins)
        self.laws, self.bins = [stats.genextreme(-0.1)] * k, 20 if harness.TINY else None
        self.sizes = self.g.with_margins(self.laws, bins=self.bins).axes

    def ours(self):
        return self.g.with_margins(self.laws, bins=self.bins).counts

    def by_hand(self):
        """Given the new edges, which ours has to find."""
        table = self.g.counts / 1.0
        for law, axis in zip(self.laws, self.sizes, strict=True):
            old = (
                np.append(0, table.reshape(len(table), -1).sum(axis=1).cumsum())[:, None] / self.g.n
            )
            new = law.cdf(axis.edges)
            overlap = np.minimum(old[1:], new[1:]) - np.maximum(old[:-1], new[:-1])
            table = np.tensordot(table, overlap.clip(0) / np.diff(old, axis=0), (0, 0))
        return table

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


class SmoothingError(harness.Study):
    """Total variation from the talk's model after smooth(), as a share of that before"""

    cases = {
        "300 rows, 25^2 cells": {"n": 300, "bins": 25, "k": 2},
        "10^4 rows, 20^3 cells": {"n": 10**4, "bins": 20, "k": 3},
    }
    targets = dict.fromkeys(cases, "below 1")

    def measure(self, n, bins, k):
        model, ratios = mg.GaussianCopula(CORR[:k, :k], TALK[:k]), []
        for seed in range(sized(20, 1)):
            g = mg.Grid.from_data(model.rvs(n, seed), bins=bins)
            truth = mg.Grid.from_cdf(model.cdf, g.axes, outside="drop").counts
            before, after = (np.abs(h.counts / n - truth).sum() for h in (g, g.smooth()))
            ratios.append(after / before)
        return np.mean(ratios)
