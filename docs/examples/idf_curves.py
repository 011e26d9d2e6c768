"""Intensity-duration-frequency curves, the motivation of Bacigál's talk.

For each duration, take each year's greatest mean intensity over a window that long. The intensity
that returns once in T years is then the quantile 1 - 1/T of those maxima, given the duration.
The hourly record here is simulated; put a gauge's in its place.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mmgrid as mg

YEARS, HOURS, STORMS_A_YEAR = 300, 8760, 80
DURATIONS = np.array([1, 2, 3, 6, 12, 24, 48])
PERIODS = np.array([2, 10, 50])

# Short storms are the intense ones.
rng = np.random.default_rng(0)
storms = mg.GaussianCopula(
    [[1, -0.5], [-0.5, 1]], {"hours": stats.geom(1 / 6), "mm/h": stats.lognorm(0.8, scale=2.0)}
)
hours, intensity = storms.rvs(YEARS * STORMS_A_YEAR, rng).T
start = rng.integers(YEARS * HOURS, size=len(hours))
changes = np.bincount(np.r_[start, start + hours.astype(int)], np.r_[intensity, -intensity])
rain = np.pad(changes, (0, HOURS)).cumsum()[: YEARS * HOURS].reshape(YEARS, HOURS)

depth = rain.cumsum(axis=1)
maxima = [(depth[:, d:] - depth[:, :-d]).max(axis=1) / d for d in DURATIONS]
g = mg.Grid.from_data(
    {"duration": DURATIONS.repeat(YEARS), "intensity": np.concatenate(maxima)}, bins=200
)
curves = g.quantile("intensity", 1 - 1 / PERIODS, given=["duration"]).values

print("mm/h over", *(f"{d:4} h" for d in DURATIONS))
_, ax = plt.subplots()
for years, curve in zip(PERIODS, curves, strict=True):
    print(f"{years:3} years", *(f"{value:6.1f}" for value in curve))
    ax.loglog(DURATIONS, curve, marker="o", label=f"{years} years")
ax.set(xlabel="duration (h)", ylabel="mean intensity (mm/h)")
ax.set_xticks(DURATIONS, map(str, DURATIONS))
ax.legend(title="return period")
plt.savefig("idf_curves.png")
