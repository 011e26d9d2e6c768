"""Slow, obvious answers from a table of counts and the (lower, upper) ends of its cells."""

import numpy as np


def _weighted(counts, weights):
    for weight in weights:
        counts = np.tensordot(weight, counts, 1)
    return float(counts)


def _below(lower, upper, x):
    pairs = zip(lower, upper, strict=True)
    return np.array(
        [float(x >= b) if a == b else np.clip((x - a) / (b - a), 0, 1) for a, b in pairs]
    )


def cdf(counts, ends, point):
    weights = [_below(*end, x) for end, x in zip(ends, point, strict=True)]
    return _weighted(counts, weights) / counts.sum()


def sf(counts, ends, point):
    weights = [1 - _below(*end, x) for end, x in zip(ends, point, strict=True)]
    return _weighted(counts, weights) / counts.sum()


def pdf(counts, ends, point):
    weights = []
    for (lower, upper), x in zip(ends, point, strict=True):
        atoms = (lower == upper) & (lower == x)
        intervals = ((lower < x) | (x == lower[0]) & (lower == x)) & (x <= upper)
        sizes = np.where(lower == upper, 1, upper - lower)
        weights.append((atoms if atoms.any() else intervals) / sizes)
    return _weighted(counts, weights) / counts.sum()


def quantile(counts, lower, upper, p):
    total, before = counts.sum(), 0
    for count, a, b in zip(counts, lower, upper, strict=True):
        if count and (before + count) / total >= p:
            return a + (p * total - before) / count * (b - a)
        before += count
    return np.nan


def table(counts, ends, kind, given):
    free = tuple(axis for axis in range(counts.ndim) if axis not in given)
    with np.errstate(invalid="ignore"):
        values = counts / counts.sum(free, keepdims=True)
    for axis in free:
        lower, upper = ends[axis]
        n = len(lower)
        matrix = {
            "pdf": np.diag(1 / np.where(lower == upper, 1, upper - lower)),
            "cdf": np.triu(np.ones((n, n))),
            "sf": np.tril(np.ones((n, n)), -1),
        }.get(kind, np.eye(n))
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)
    return values * counts.sum() if kind == "frequency" else values
