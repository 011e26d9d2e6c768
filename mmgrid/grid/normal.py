"""The CDF of a standard normal vector, without random error where that can be had.

Independent groups of variables multiply. For a group of two or three, Plackett's identity,
d Phi / d r_ij = phi_2(z_i, z_j; r_ij) P(Z_l <= z_l | z_i, z_j), is integrated along the matrices
I + t (R - I) from independence at t = 0. Larger groups go to SciPy's quasi-Monte Carlo.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.special import ndtr
lazy from scipy.stats import multivariate_normal

from mmgrid_kernels import gaussian as kernels
from mmgrid_kernels import jit

type Array = NDArray[Any]


def normal_cdf(corr: Array) -> Callable[[Array], Array]:
    """Return the CDF for a correlation matrix, as a function of (k, m) finite scores."""
    n_groups, labels = connected_components(corr != 0)
    groups = [np.flatnonzero(labels == label) for label in range(n_groups)]
    factors = [(group, _group_cdf(corr[np.ix_(group, group)])) for group in groups]
    return functools.partial(_product, factors)


def _product(factors: list[tuple[Array, Callable[[Array], Array]]], scores: Array) -> Array:
    return functools.reduce(np.multiply, (cdf(scores[group]) for group, cdf in factors))


def _group_cdf(corr: Array) -> Callable[[Array], Array]:
    if len(corr) > 3:
        return functools.partial(_quasi_monte_carlo, corr)
    pairs = [pair for pair in itertools.combinations(range(len(corr)), 2) if corr[pair]]
    orders = [[*pair, *(set(range(len(corr))) - set(pair))] for pair in pairs]
    terms = [(order, _nodes(corr[np.ix_(order, order)])) for order in orders]
    return functools.partial(_plackett, terms)


def _quasi_monte_carlo(corr: Array, scores: Array) -> Array:
    return np.atleast_1d(multivariate_normal(cov=corr, seed=0).cdf(scores.T))


def _plackett(terms: list[tuple[list[int], Array]], scores: Array) -> Array:
    margins = ndtr(scores)
    out = margins.prod(axis=0)
    for (i, j, *third), nodes in terms:
        cost = len(nodes) * (10 if third else 1)
        for rows in jit.slices(len(out), cost):
            z = scores[third[0], rows] if third else np.empty(0)
            tasks = jit.tasks(cost * len(out[rows]))
            kernels.plackett(tasks, scores[i, rows], scores[j, rows], z, nodes, out[rows])
    return out.clip(0.0, margins.min(axis=0))


def _nodes(corr: Array) -> Array:
    """Return the quadrature of the first two variables' term, as `kernels.plackett` takes it."""
    # The path turns singular at t = 1 + gap; nodes even in ln(1 + gap - t) crowd towards there.
    least = np.linalg.eigvalsh(corr)[0]
    gap = least / max(1.0 - least, 0.1)
    span = math.log1p(1.0 / gap)
    roots, weights = np.polynomial.legendre.leggauss(14 + math.ceil(7 * span))
    distance = gap * np.exp(span * (roots + 1) / 2)
    t = 1.0 + gap - distance
    r = t * corr[0, 1]
    rest = (1.0 - r) * (1.0 + r)
    nodes = np.zeros((len(t), 6))
    nodes[:, 0] = weights * distance * span / 2 * corr[0, 1] / (2 * math.pi * np.sqrt(rest))
    nodes[:, 1], nodes[:, 2] = 0.5 / rest, r / rest
    if len(corr) == 3:
        a, b = t * corr[0, 2], t * corr[1, 2]
        of_x, of_y = (a - r * b) / rest, (b - r * a) / rest
        scale = np.sqrt(2.0 * (1.0 - a * of_x - b * of_y))
        nodes[:, 3], nodes[:, 4], nodes[:, 5] = of_x / scale, of_y / scale, -1.0 / scale
    return nodes
