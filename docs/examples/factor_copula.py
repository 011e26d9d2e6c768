"""A factor copula, which has a sampler but no closed CDF or density.

Three losses share one skewed, heavy-tailed factor, so that they are large together more often than
they are small together. Counting draws turns the sampler into a grid, which answers every query.
"""

import numpy as np
from scipy import stats

import mmgrid as mg

LOADINGS = np.array([1.0, 0.8, 1.2])


def draw(size, rng):
    factor = rng.exponential(size=(size, 1))
    return LOADINGS * factor + rng.normal(scale=0.7, size=(size, 3))


copula = mg.Grid.from_sampler(draw, 1_000_000, bins=50, rng=0).copula()

print("   q   P(all three in the top q)   in the bottom q   if independent")
for q in (0.1, 0.05, 0.01):
    print(f"{q:4}   {copula.sf([1 - q] * 3):25.5f}   {copula.cdf([q] * 3):15.5f}   {q**3:14.6f}")

# The same dependence under the margins of a portfolio.
losses = copula.with_margins([stats.lognorm(0.8), stats.gamma(2.0), stats.pareto(3.0)], bins=100)
hit = losses.where(x1=(losses.quantile("x1", 0.99), np.inf))
print(f"\nThe mean of x2 is {losses.mean('x2'):.2f},", end=" ")
print(f"and {hit.mean('x2'):.2f} when x1 is past its 99% quantile.")
