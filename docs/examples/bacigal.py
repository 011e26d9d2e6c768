"""Tomáš Bacigál's talk "Grid-based computing over joint probability distribution" (FSTA 2024).

Follows it from a hundred rows to a million, and saves its figures in the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mmgrid as mg


def panels(*titles):
    """Return a new figure's axes: one for each title, three to a row."""
    rows = len(titles) // 3
    _, axs = plt.subplots(rows, 3, figsize=(14, 4.2 * rows))
    plt.subplots_adjust(0.05, 0.13 / rows, 0.96, 1 - 0.08 / rows, wspace=0.33, hspace=0.33)
    for ax, title in zip(axs.flat, titles, strict=True):
        ax.set_title(title, y=1)
    return axs.flat


def save(name):
    plt.savefig(f"bacigal-{name}.png", dpi=80)
    plt.close()


# The model: normal, exponential and uniform margins, of which the first two are dependent.
model = mg.GaussianCopula(
    [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]], [stats.norm(), stats.expon(), stats.uniform()]
)
data = model.rvs(100, rng=1234)

# Breaks at equal distances or at quantiles; midpoints at the cells' centres or at their medians.
equal = mg.Grid.from_data(data, bins=[4, 3, 2], breaks="equal")
quantile = mg.Grid.from_data(data, bins=[4, 3, 2], breaks="quantile")
medians = mg.Grid.from_data(data, bins=[4, 3, 2], breaks="quantile", midpoints="median")
print(quantile, quantile.table("frequency").to_frame().head(), sep="\n")

axs = panels("Equal breaks", "Quantile breaks, centres", "Quantile breaks, medians")
for ax, g in zip(axs, (equal, quantile, medians), strict=True):
    ax.scatter(data[:, 0], data[:, 1], s=5 + 40 * data[:, 2], alpha=0.5, label="rows, sized by x3")
    mg.plot.breaks(g.axes[:2], ax=ax, color="C3")
axs[0].legend()
save("breaks")

# Frequencies: marginal, joint, and conditional.
x1, pair = quantile.marginal("x1"), quantile.marginal("x1", "x2")
axs = panels(
    "Margin between quartiles, real scale",
    "The same, indexed",
    "Margin of x1 and x2",
    "x1 given x2, equal breaks",
    "x1 given x2, quantile breaks",
    "A slice of the full grid: low x3",
)
x1.table("frequency").plot(ax=axs[0])
x1.table("frequency").plot(ax=axs[1], indexed=True)
pair.table("frequency").plot(ax=axs[2])
equal.marginal("x1", "x2").table("frequency", given="x2").plot(ax=axs[3])
pair.table("frequency", given="x2").plot(ax=axs[4])
quantile.where(x3=0.25).table("frequency").plot(ax=axs[5], indexed=True)
save("frequencies")

# Densities and distribution functions, with their level sets.
axs = panels(
    "Density of x1",
    "Density of x1 and x2",
    "Density of x1 given x2",
    "CDF of x1, cut at 0.6",
    "CDF of x1 given x2",
    "CDF of x1 and x2 given x3, cut at 0.6",
)
x1.plot(ax=axs[0])
pair.plot(ax=axs[1])
pair.table("pdf", given="x2").plot(ax=axs[2], by="x2")
x1.table("cdf").plot(ax=axs[3])
cut = x1.level_set(0.6).item()
axs[3].plot([data[:, 0].min(), cut, cut], [0.6, 0.6, 0], ":", color="C3")
pair.table("cdf", given="x2").plot(ax=axs[4], by="x2")
given_x3 = quantile.where(x3=0.25)
mg.plot.level_sets(given_x3, 0.6, ax=given_x3.table("cdf").plot(ax=axs[5]), color="C3")
save("distributions")

# Conditional means and quantiles.
axs = panels("Mean of x1 given x2", "Quartiles of x1 given x2", "Median of x1 given x2 and x3")
for ax in axs[:2]:
    ax.plot(data[:, 1], data[:, 0], ".", color="0.7")
quantile.mean("x1", given="x2").plot(ax=axs[0], label="from centres")
medians.mean("x1", given="x2").plot(ax=axs[0], label="from medians")
line = stats.linregress(data[:, 1], data[:, 0])
axs[0].axline((0, line.intercept), slope=line.slope, color="black", ls="--", label="least squares")
axs[0].legend()
quantile.quantile("x1", [0.25, 0.5, 0.75], given="x2").plot(ax=axs[1])
quantile.quantile("x1", 0.5, given=["x2", "x3"]).plot(ax=axs[2])
save("regression")

# The finer grid: a million rows in a million cells.
fine = mg.Grid.from_sampler(model.rvs, 10**6, bins=100, rng=1234)
pair = fine.marginal("x1", "x2")
axs = panels("Density", "CDF and its level sets", "x1 given x2")
pair.plot(ax=axs[0])
mg.plot.level_sets(pair, [0.3, 0.6, 0.9], ax=pair.table("cdf").plot(ax=axs[1]))
mg.plot.conditional(pair, "x1", given="x2", ax=axs[2])
x2 = np.geomspace(1e-3, 13, 200)
axs[2].plot(x2, 0.8 * stats.norm.isf(np.exp(-x2)), "--", color="black", label="true mean")
axs[2].legend()
save("finer")

point = [0.5, 1.0, 0.7]
print(f"CDF at {point}: {fine.cdf(point):.4f} on the grid, {model.cdf(point):.4f} in the model")
