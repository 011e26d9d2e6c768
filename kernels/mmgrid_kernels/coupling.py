"""Give a joint law new margins while keeping its odds ratios.

The result is P(a) exp(sum_i lambda_i(a_i)) / Z, where lambda minimises the convex function
ln Z - sum_i <lambda_i, target_i>. A tilted row is still a row, and a product a product,
so the law is never written out as a table. A sweep of iterative proportional fitting makes each
margin right in turn. Under strong dependence sweeps gain little, and Newton steps take over.
"""

import math
from typing import NamedTuple

import numpy as np

from mmgrid_kernels.jit import In, Out, device
from mmgrid_kernels.mixture import Terms

#: With more symbols than this, a Hessian costs more than the sweeps that it saves.
_MOST_NEWTON_SYMBOLS = 1024
_MOST_SWEEPS = 5000
_LONGEST_STEP = 4.0
_TINY = 1e-300


class Law(NamedTuple):
    """A weighted sum of the rows of some `Terms` and of products, with the margins to give it."""

    mass: Out  # (rows,)
    weights: Out  # (products,)
    factors: Out  # (symbols, products)
    source: Out  # (symbols,): the margins that the sum has
    target: Out  # (symbols,)


class Scratch(NamedTuple):
    """One task's working arrays."""

    ratios: Out  # (symbols,)
    step: Out  # (symbols,)
    sums: Out  # (products,)
    hessian: Out  # (symbols, symbols), or empty


@device
def new_scratch(terms: Terms) -> Scratch:
    symbols, products = terms.factors.shape
    side = symbols if symbols <= _MOST_NEWTON_SYMBOLS else 0
    return Scratch(np.empty(symbols), np.empty(symbols), np.empty(products), np.empty((side, side)))


@device(inline=True, reassociate=True)
def measure_margin(terms: Terms, law: Law, i: int) -> None:
    """Bring the law's `source` up to date for series `i`."""
    first = terms.offsets[i]
    for symbol in range(first, terms.offsets[i + 1]):
        total = _TINY
        for product in range(len(law.weights)):
            total += law.weights[product] * law.factors[symbol, product]
        law.source[symbol] = total
    for row in range(len(law.mass)):
        law.source[first + terms.rows[row, i]] += law.mass[row]


@device(inline=True, reassociate=True)
def _reweight(terms: Terms, law: Law, i: int, ratios: In, sums: Out) -> None:
    """Multiply the law by a function of series `i`; each factor still sums to 1 afterwards."""
    first, last = terms.offsets[i], terms.offsets[i + 1]
    for row in range(len(law.mass)):
        law.mass[row] *= ratios[first + terms.rows[row, i]]
    for product in range(len(sums)):
        sums[product] = _TINY
    for symbol in range(first, last):
        ratio = ratios[symbol]
        for product in range(len(sums)):
            sums[product] += ratio * law.factors[symbol, product]
    for product in range(len(sums)):
        law.weights[product] *= sums[product]
        sums[product] = 1.0 / sums[product]
    for symbol in range(first, last):
        ratio = ratios[symbol]
        for product in range(len(sums)):
            law.factors[symbol, product] *= ratio * sums[product]


@device(reassociate=True)
def _sweep(terms: Terms, law: Law, scratch: Scratch, length: float) -> tuple[float, float]:
    """Tilt each series in turn: by `length` times the Newton step or, if that is 0, to its target.

    Return the largest relative error of a margin, and what the Newton step adds to the objective.
    """
    error = change = 0.0
    ratios = scratch.ratios
    for i in range(len(terms.offsets) - 1):
        measure_margin(terms, law, i)
        total = 0.0
        for symbol in range(terms.offsets[i], terms.offsets[i + 1]):
            ratios[symbol] = law.target[symbol] / law.source[symbol]
            error = max(error, abs(ratios[symbol] - 1.0))
            if length != 0.0:
                ratios[symbol] = math.exp(length * scratch.step[symbol])
                total += ratios[symbol] * law.source[symbol]
                change -= length * scratch.step[symbol] * law.target[symbol]
        if length != 0.0:
            change += math.log(total)
            for symbol in range(terms.offsets[i], terms.offsets[i + 1]):
                ratios[symbol] /= total
        _reweight(terms, law, i, ratios, scratch.sums)
    return error, change


@device(reassociate=True)
def _fill_hessian(terms: Terms, law: Law, scratch: Scratch) -> None:
    """Write the lower triangle of the covariance of the symbols' indicators, and the gradient.

    Within one series the covariance is singular. Writing diag(margin) there makes it definite,
    and changes the step only by a constant a series, which the law ignores.
    """
    offsets, hessian = terms.offsets, scratch.hessian
    for i in range(len(offsets) - 1):
        measure_margin(terms, law, i)
        for p in range(offsets[i], offsets[i + 1]):
            for product in range(len(law.weights)):
                scratch.sums[product] = law.weights[product] * law.factors[p, product]
            for q in range(offsets[i]):
                total = -law.source[p] * law.source[q]
                for product in range(len(law.weights)):
                    total += scratch.sums[product] * law.factors[q, product]
                hessian[p, q] = total
            for q in range(offsets[i], p):
                hessian[p, q] = 0.0
            hessian[p, p] = law.source[p]
            scratch.step[p] = law.target[p] - law.source[p]
        for row in range(len(law.mass)):
            p = offsets[i] + terms.rows[row, i]
            for j in range(i):
                hessian[p, offsets[j] + terms.rows[row, j]] += law.mass[row]


@device(reassociate=True)
def _solve(matrix: Out, vector: Out) -> float:
    """Solve in place by Cholesky's method, and return the share of the step that is safe to take.

    A pivot that is lost to rounding is raised to a floor.
    """
    for p in range(len(vector)):
        for q in range(p + 1):
            total = matrix[p, q]
            for r in range(q):
                total -= matrix[p, r] * matrix[q, r]
            if q < p:
                matrix[p, q] = total / matrix[q, q]
            else:
                matrix[p, p] = math.sqrt(max(total, 1e-14 * matrix[p, p]))
        total = vector[p]
        for q in range(p):
            total -= matrix[p, q] * vector[q]
        vector[p] = total / matrix[p, p]
    longest = _LONGEST_STEP
    for p in range(len(vector) - 1, -1, -1):
        vector[p] /= matrix[p, p]
        longest = max(longest, abs(vector[p])) if math.isfinite(vector[p]) else math.inf
        for q in range(p):
            vector[q] -= matrix[p, q] * vector[p]
    return _LONGEST_STEP / longest


@device
def fit_margins(terms: Terms, law: Law, scratch: Scratch, tolerance: float) -> None:
    """Tilt the law until each margin is its target, to a relative `tolerance`."""
    rows, series = terms.rows.shape
    symbols, products = law.factors.shape
    sweep_cost = 2 * rows * series + symbols * (products + 4)
    hessian_cost = rows * series**2 / 2 + symbols**2 * (products / 8 + symbols / 24 + 2)
    sweeps_per_newton = 4 * (hessian_cost / sweep_cost + 3)
    previous = math.inf
    stalled = False
    for _ in range(_MOST_SWEEPS):
        error, _ = _sweep(terms, law, scratch, 0.0)
        if error <= tolerance:
            return
        # Sweeps converge linearly: see where those that Newton's method costs would end.
        stalled = stalled or error * (error / previous) ** sweeps_per_newton > tolerance
        previous = error
        if stalled and len(scratch.hessian):
            _fill_hessian(terms, law, scratch)
            length = _solve(scratch.hessian, scratch.step)
            _, change = _sweep(terms, law, scratch, length)
            while change > 1e-13 and length > 1e-9:  # too far: go half of the way back
                length /= 2
                change += _sweep(terms, law, scratch, -length)[1]
