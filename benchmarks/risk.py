"""Return periods and contours, beside what one would write on the table of counts."""

import functools

import numpy as np
from scipy import special, stats
from scipy.interpolate import RegularGridInterpolator

import mmgrid as mg
from benchmarks import harness
from benchmarks.harness import optional, sized
from mmgrid import risk

SEA_STATES_A_YEAR = 365.25 * 8


@functools.cache
def sea_states():
    """Vanem and Bitner-Gregersen's model of wave height and period, in cells 0.05 wide."""

    def density(x):
        h, t = x.T
        spread, median = 0.04 + 0.1748 * np.exp(-0.2243 * h), np.exp(0.1 + 1.489 * h**0.1901)
        return stats.weibull_min.pdf(h, 1.471, 0.8888, 2.776) * stats.lognorm.pdf(
            t, spread, 0, median
        )

    return mg.Grid.from_pdf(density, {"Hs": np.linspace(0, 20, 401), "Tz": np.linspace(0, 18, 361)})


class ReturnPeriods(harness.Race):
    """Return periods on the sea states' grid"""

    cases = {
        "or, 10^2 points": {"kind": "or", "n": 10**2},
        "and, 10^6 points": {"kind": "and", "n": 10**6},
        "Kendall, 10^2 points": {"kind": "kendall", "n": 10**2},
        "Kendall, 10^5 points": {"kind": "kendall", "n": 10**5},
    }
    peers = {"NumPy and SciPy": "by_hand"}

    def prepare(self, kind, n):
        self.g, self.kind = sea_states(), kind
        self.points = np.random.default_rng(0).uniform([2, 5], [8, 10], (sized(n), 2))
        self.edges, mass = [axis.edges for axis in self.g.axes], self.g.counts / self.g.n
        corners = np.pad(np.flip(mass) if kind == "and" else mass, (1, 0)).cumsum(0).cumsum(1)
        self.at = RegularGridInterpolator(
            self.edges, np.flip(corners) if kind == "and" else corners
        )

    def ours(self):
        return risk.return_period(self.g, self.points, kind=self.kind)

    def by_hand(self):
        level = self.at(self.points)
        if self.kind != "kendall":
            return 1 / (level if self.kind == "and" else 1 - level)
        # Each cell's mass at 2 x 2 points inside it.
        nodes = [np.interp(np.arange(0.25, len(e) - 1, 0.5), range(len(e)), e) for e in self.edges]
        levels = self.at(tuple(np.meshgrid(*nodes, indexing="ij"))).ravel()
        order = levels.argsort()
        below = self.g.counts.repeat(2, 0).repeat(2, 1).ravel()[order].cumsum()
        return 1 / (1 - np.interp(level, levels[order], below / below[-1]))

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=0.01 if self.kind == "kendall" else 1e-9)


class Contours(harness.Race):
    """25-year curves on the sea states' grid"""

    cases = {
        "highest density": {"function": risk.density_contour},
        "IFORM": {"function": risk.iform_contour},
        "return curve": {"function": risk.return_curve},
    }
    peers = {"NumPy and contourpy": "by_hand"}

    def prepare(self, function):
        self.g, self.function = sea_states(), function

    def ours(self):
        return self.function(self.g, 25, events_per_year=SEA_STATES_A_YEAR)[0]

    def by_hand(self):
        mass, p, (h, t) = self.g.counts / self.g.n, 1 / (25 * SEA_STATES_A_YEAR), self.g.axes
        if self.function is risk.iform_contour:
            circle = -special.ndtri(p) * np.exp(1j * np.linspace(0, 2 * np.pi, 361))
            x = np.interp(special.ndtr(circle.real), np.append(0, mass.sum(1).cumsum()), h.edges)
            slices = np.pad(mass[h.edges.searchsorted(x) - 1], ((0, 0), (1, 0))).cumsum(axis=1)
            levels = special.ndtr(circle.imag) * slices[:, -1]
            return np.c_[
                x, [np.interp(*pair, t.edges) for pair in zip(levels, slices, strict=True)]
            ]
        contours = optional("contourpy").contour_generator
        if self.function is risk.return_curve:
            return contours(h.upper, t.upper, mass.cumsum(0).cumsum(1).T).lines(1 - p)[0]
        ordered = np.sort(mass, axis=None)
        level = ordered[ordered.cumsum().searchsorted(p)]
        return contours(h.midpoints, t.midpoints, mass.T).lines(level)[0]

    def check(self, ours, theirs):
        for extreme in (np.min, np.max):
            np.testing.assert_allclose(extreme(ours, axis=0), extreme(theirs, axis=0), atol=0.1)


class SeaStateContours(harness.Study):
    """The largest wave height and period on the 25-year contours, against virocon's"""

    cases = {
        "highest density, Hs": {"contour": risk.density_contour, "column": 0},
        "highest density, Tz": {"contour": risk.density_contour, "column": 1},
        "IFORM, Hs": {"contour": risk.iform_contour, "column": 0},
        "IFORM, Tz": {"contour": risk.iform_contour, "column": 1},
    }
    targets = dict(zip(cases, map("{} ± 0.05".format, [16.79, 14.64, 15.23, 13.96]), strict=True))

    def measure(self, contour, column):
        return contour(sea_states(), 25, events_per_year=SEA_STATES_A_YEAR)[0][:, column].max()
