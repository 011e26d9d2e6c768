"""Slow, obvious twins of the two copulas, on whole tables."""

import itertools

import numpy as np


def margins(table):
    return [table.sum(axis=tuple(np.delete(range(table.ndim), i))) for i in range(table.ndim)]


def cdf(probabilities):
    return np.concatenate([[0], np.cumsum(probabilities)])


def copula(table, point):
    """García's C(u): the integral up to u of the density p(b) / (p_1(b_1) ... p_k(b_k))."""
    own = margins(table)
    total = 0.0
    for cell in np.ndindex(table.shape):
        volume = table[cell]
        for margin, b, u in zip(own, cell, point, strict=True):
            volume *= np.clip(u - cdf(margin)[b], 0, margin[b]) / margin[b]
        total += volume
    return total


def checkerboard(table, targets):
    """The copula's volume over each cell, by inclusion and exclusion of its corners."""
    law = np.zeros(table.shape)
    for cell in np.ndindex(table.shape):
        for lower in itertools.product([0, 1], repeat=table.ndim):
            corner = [cdf(t)[a + 1 - low] for t, a, low in zip(targets, cell, lower, strict=True)]
            law[cell] += (-1) ** sum(lower) * copula(table, corner)
    return law


def odds_ratio(table, targets):
    """Iterative proportional fitting, for as long as it takes."""
    law = table.copy()
    while max(abs(m / t - 1).max() for m, t in zip(margins(law), targets, strict=True)) > 1e-12:
        for i, target in enumerate(targets):
            law = np.moveaxis(np.moveaxis(law, i, -1) * target / margins(law)[i], -1, i)
    return law


def whole_table(sizes, rows, factors, weights):
    """Add up single rows, then products."""
    table = np.zeros(sizes)
    for row, weight in zip(rows, weights, strict=False):
        table[tuple(row)] += weight
    for factor, weight in zip(factors.T, weights[len(rows) :], strict=True):
        product = np.array(weight)
        for margin in np.split(factor, np.cumsum(sizes)[:-1]):
            product = np.multiply.outer(product, margin)
        table += product
    return table
