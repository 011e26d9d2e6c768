"""Give a joint law new margins while keeping its odds ratios.

The result is P(a) exp(sum_i lambda_i(a_i)) / Z, where lambda minimises the convex function
ln Z - sum_i <lambda_i, target_i>. A tilted row is still a row, and a product a product,
so the law is never written out as a table. A sweep of iterative proportional fitting makes each
margin right in turn. Under strong dependence sweeps gain little, and Newton steps take over.
"""

import math
from typing import NamedTuple

from mmgrid_kernels.jit import In, Out, device

_LONGEST_STEP = 4.0
_TINY = 1e-300


class Laws(NamedTuple):
    """Weighted sums of the rows of some `Terms` and of products, with the margins to give them."""

    mass: Out  # (laws, rows)
    weights: Out  # (laws, products)
    factors: Out  # (laws, symbols, products)
    source: Out  # (laws, symbols): the margins that a sum has
    target: Out  # (laws, symbols)


@device(inline=True, reassociate=True)
def _measure_margin(offsets: In, rows: In, laws: Laws, law: int, i: int) -> None:
    """Bring a law's `source` up to date for series `i`."""
    mass, weights, factors, source, _ = laws
    first = offsets[i]
    for symbol in range(first, offsets[i + 1]):
        total = _TINY
        for product in range(weights.shape[1]):
            total += weights[law, product] * factors[law, symbol, product]
        source[law, symbol] = total
    for row in range(len(rows)):
        source[law, first + rows[row, i]] += mass[law, row]


@device(inline=True, reassociate=True)
def _sweep(
    offsets: In, rows: In, laws: Laws, law: int, scratch: Out, length: float
) -> tuple[float, float]:
    """Tilt each series in turn: by `length` times the Newton step or, if that is 0, to its target.

    Return the largest relative error of a margin, and what the Newton step adds to the objective.
    Each factor still sums to 1 afterwards.
    """
    mass, weights, factors, source, target = laws
    ratios, sums, step = scratch[0], scratch[1], scratch[2]
    products, error, change = weights.shape[1], 0.0, 0.0
    for i in range(len(offsets) - 1):
        first, last, total = offsets[i], offsets[i + 1], 0.0
        _measure_margin(offsets, rows, laws, law, i)
        for product in range(products):
            sums[product] = _TINY
        for symbol in range(first, last):
            ratio = target[law, symbol] / source[law, symbol]
            error = error if error > abs(ratio - 1.0) else abs(ratio - 1.0)
            if length != 0.0:
                ratio = math.exp(length * step[symbol])
                change -= length * step[symbol] * target[law, symbol]
            ratios[symbol] = ratio
            total += ratio * source[law, symbol]
            for product in range(products):
                sums[product] += ratio * factors[law, symbol, product]
        scale = 1.0
        if length != 0.0:
            change, scale = change + math.log(total), 1.0 / total
        for row in range(len(rows)):
            mass[law, row] *= scale * ratios[first + rows[row, i]]
        for product in range(products):
            weights[law, product] *= scale * sums[product]
            sums[product] = 1.0 / sums[product]
        for symbol in range(first, last):
            ratio = ratios[symbol]
            for product in range(products):
                factors[law, symbol, product] *= ratio * sums[product]
    return error, change


@device(inline=True, reassociate=True)
def _fill_hessian(offsets: In, rows: In, laws: Laws, law: int, scratch: Out, hessian: Out) -> None:
    """Write the upper triangle of the covariance of the symbols' indicators, and the gradient.

    Within one series the covariance is singular. Writing diag(margin) there makes it definite,
    and changes the step only by a constant a series, which the law ignores.
    """
    mass, weights, factors, source, target = laws
    sums, step, series = scratch[1], scratch[2], len(offsets) - 1
    for i in range(series - 1, -1, -1):
        _measure_margin(offsets, rows, laws, law, i)
        for p in range(offsets[i], offsets[i + 1]):
            for product in range(weights.shape[1]):
                sums[product] = weights[law, product] * factors[law, p, product]
            for q in range(p, offsets[series]):
                total = 0.0
                if q >= offsets[i + 1]:
                    total = -source[law, p] * source[law, q]
                    for product in range(weights.shape[1]):
                        total += sums[product] * factors[law, q, product]
                hessian[p, q] = total
            hessian[p, p] = source[law, p]
            step[p] = target[law, p] - source[law, p]
        for row in range(len(rows)):
            p = offsets[i] + rows[row, i]
            for j in range(i + 1, series):
                hessian[p, offsets[j] + rows[row, j]] += mass[law, row]


@device(inline=True, reassociate=True)
def _solve(matrix: Out, diagonal: In, vector: Out) -> float:
    """Solve in place by elimination, and return the share of the step that is safe to take.

    A pivot that is lost to rounding is raised to a floor, relative to the `diagonal` at the start.
    """
    n = len(diagonal)
    for p in range(n):
        floor = 1e-14 * diagonal[p]
        matrix[p, p] = pivot = matrix[p, p] if matrix[p, p] > floor else floor
        for q in range(p + 1, n):
            factor, above, below = matrix[p, q] / pivot, matrix[p, q:], matrix[q, q:]
            vector[q] -= factor * vector[p]
            for r in range(n - q):
                below[r] -= factor * above[r]
    longest = _LONGEST_STEP
    for p in range(n - 1, -1, -1):
        total = vector[p]
        for q in range(p + 1, n):
            total -= matrix[p, q] * vector[q]
        vector[p] = total = total / matrix[p, p]
        if not abs(total) <= longest:
            longest = abs(total) if total == total else math.inf
    return _LONGEST_STEP / longest


@device(inline=True)
def fit_margins(
    offsets: In, rows: In, laws: Laws, law: int, tolerance: float, sweeps: int, scratch: Out,
    hessian: Out | None,
) -> None:  # fmt: skip
    """Tilt a law until each margin is its target, to a relative `tolerance`, or `sweeps` are spent.

    `scratch` is (3, symbols + products). Without a (symbols, symbols) `hessian` there are only
    sweeps, and the rest is not even compiled.
    """
    _, symbols, products = laws.factors.shape
    sweep_cost = 2 * rows.size + symbols * (products / 2 + 8)
    newton_cost = rows.size * rows.shape[1] / 2 + symbols * symbols * (products + symbols + 32) / 16
    sweeps_per_newton = 4 * (newton_cost / sweep_cost + 3)
    previous, stalled, length, rise = math.inf, False, 0.0, 0.0
    for _ in range(sweeps):
        error, change = _sweep(offsets, rows, laws, law, scratch, length)
        if length != 0.0:
            rise += change  # if the step went too far, go half of the way back
            length = -abs(length) / 2 if rise > 1e-13 and abs(length) > 1e-9 else 0.0
        elif error <= tolerance:
            break
        elif hessian is not None:
            # Sweeps converge linearly: see where those that Newton's method costs would end.
            stalled = stalled or error * (error / previous) ** sweeps_per_newton > tolerance
            previous = error
            if stalled:
                _fill_hessian(offsets, rows, laws, law, scratch, hessian)
                length, rise = _solve(hessian, laws.source[law], scratch[2]), 0.0
