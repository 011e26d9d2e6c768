"""Draw the README's picture: a grid of waves, a regression from it, and the parts of a chain."""

import matplotlib.pyplot as plt
from scipy import stats

import mmgrid as mg

margins = {
    "wave height (m)": stats.weibull_min(1.5, 0.9, 2.8),
    "period (s)": stats.lognorm(0.2, scale=7),
}
waves = mg.GaussianCopula([[1, 0.7], [0.7, 1]], margins)
g = mg.Grid.from_data(dict(zip(waves.names, waves.rvs(10**6, rng=0).T, strict=True)), bins=60)

parts = [["A", "GG"], ["C", "CG"], ["T", "AG", "TG"]]
laws = [[0.4, 0.15, 0.25, 0.2], [0.25, 0.4, 0.05, 0.3], [0.15, 0.2, 0.3, 0.35]]
dna = mg.PartitionMarkov.from_parts(parts, laws, alphabet="ACGT").simulate(100_000, rng=0)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
g.plot(ax=left, colorbar=False)
mg.plot.contours(g.smooth(), [0.1, 1], events_per_year=365.25 * 8, ax=left)
left.set_title("Density and contours")
mg.plot.conditional(g, "period (s)", given="wave height (m)", ax=middle)
middle.set_title("Conditional quantiles")
mg.PartitionMarkov.fit(dna).plot(ax=right).set_title("The parts of a chain")
figure.savefig("picture.png", dpi=90)
