"""Slow, obvious binning, and samples of the kinds that break histograms."""

import itertools

import numpy as np


def cells(edges, values):
    """Return each value's cell by the definition, or -1."""
    values = np.asarray(values, np.float64)
    found = np.full(len(values), -1)
    pairs = list(enumerate(itertools.pairwise(edges)))
    found[values == edges[0]] = 0
    for cell, (low, high) in pairs:
        found[(low < values) & (values <= high)] = cell
    for cell, (low, high) in pairs:
        if low == high:
            found[values == low] = cell
    return found


def counts(all_edges, columns, weights=None):
    """Return the table of complete rows that are on the axes."""
    places = np.array([cells(*pair) for pair in zip(all_edges, columns, strict=True)])
    inside = (places >= 0).all(axis=0)
    weights = np.ones(len(inside), int) if weights is None else weights
    table = np.zeros([len(edges) - 1 for edges in all_edges], weights.dtype)
    np.add.at(table, tuple(places[:, inside]), weights[inside])
    return table


UNTIED = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "uniform": lambda rng, n: rng.random(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 4, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "offset": lambda rng, n: 1e9 + rng.permutation(n) / 64,
    "sorted": lambda rng, n: np.sort(rng.exponential(size=n)),
    "outliers": lambda rng, n: np.append(rng.random(n - 2), [-1e300, 1e300]),
    "clusters": lambda rng, n: 1e3 * rng.integers(3, size=n) + rng.permutation(n) * 2.0**-40,
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
    "subnormal": lambda rng, n: rng.permutation(n) * 5e-324,
}

TIED = {
    "rounded": lambda rng, n: rng.standard_normal(n).round(1),
    "prices": lambda rng, n: rng.lognormal(3, 1, n).round(2),
    "float32": lambda rng, n: (100 + rng.standard_normal(n)).astype(np.float32),
    "rain": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.4),
    "clipped": lambda rng, n: rng.standard_normal(n).clip(-1, 0.5),
    "inner atom": lambda rng, n: np.where(rng.random(n) < 0.3, 0.25, rng.standard_normal(n)),
    "close pair": lambda rng, n: rng.choice([1, 1 + 2e-16, 7.5], n) + (rng.random(n) < 0.01) * 9,
    "signed zeros": lambda rng, n: rng.choice([-0.0, 0.0, 0.5, -0.5], n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "many counts": lambda rng, n: rng.geometric(0.01, n),
}
