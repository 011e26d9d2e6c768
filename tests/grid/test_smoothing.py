import numpy as np
import pytest
from scipy import stats

import mmgrid as mg

MODEL = mg.GaussianCopula([[1, 0.8], [0.8, 1]], [stats.norm(), stats.expon()])
MIXED = [
    mg.Axis("rain", edges=[0, 0, 1, 2, 2, 4, 9]),
    mg.Axis("sky", labels=["fog", "sun"]),
    mg.Axis("wind", edges=np.geomspace(1, 50, 9)),
    mg.Axis("gusts", labels=[0, 1, 2]),
]


@pytest.mark.parametrize("breaks", ["equal", "quantile", "tails"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_error_of_a_small_sample_falls(breaks, weighted):
    weights = np.random.default_rng(0).uniform(0.01, 0.03, 300) if weighted else None
    g = mg.Grid.from_data(MODEL.rvs(300, rng=0), bins=25, breaks=breaks, weights=weights)
    truth = mg.Grid.from_cdf(MODEL.cdf, g.axes, outside="drop").counts
    before, after = (np.abs(h.counts / h.n - truth).sum() for h in (g, g.smooth()))
    assert after < 0.6 * before


def test_a_large_sample_and_a_model_are_left_nearly_alone():
    g = mg.Grid.from_data(MODEL.rvs(300_000, rng=0), bins=30)
    assert g.smooth().quantile("x2", 0.999) == pytest.approx(g.quantile("x2", 0.999), rel=0.01)
    exact = mg.Grid.from_cdf(MODEL.cdf, [np.linspace(-5, 5, 61), np.linspace(0, 15, 61)])
    assert np.abs(exact.smooth().counts - exact.counts).sum() < 0.02


@pytest.mark.parametrize("n", [100, 2000, 50_000])
def test_a_heavy_tail_is_not_inflated(n):
    x = np.random.default_rng(0).lognormal(0, 1.5, n)
    g = mg.Grid.from_data({"x": x})
    assert abs(g.smooth().mean("x") - g.mean("x")) < x.std() / np.sqrt(n)


@pytest.mark.parametrize("width", [None, 0.7, 1e30, {"wind": 2}, [1, 1, 0, 1]])
def test_mass_support_labels_and_atoms_are_kept(width):
    g = mg.Grid.from_counts(np.random.default_rng(0).poisson(0.7, (6, 2, 8, 3)), MIXED)
    smooth = g.smooth(width=width)
    assert smooth.axes == g.axes
    assert smooth.counts.min() >= 0
    assert not np.allclose(smooth.counts, g.counts)
    before, after = g.counts.sum(axis=2), smooth.counts.sum(axis=2)
    np.testing.assert_allclose(after[[0, 3]], before[[0, 3]])
    np.testing.assert_allclose(after.sum(axis=0), before.sum(axis=0))
    assert smooth == g.smooth(width=width)


def test_width_is_the_standard_deviation_in_cells():
    spike = mg.Grid.from_counts(np.arange(201) == 100, [np.arange(202)])
    assert spike.smooth(width=3).counts @ (np.arange(201) - 100) ** 2 == pytest.approx(9)
    np.testing.assert_array_equal(spike.smooth(width=0).counts, spike.counts)


def test_an_even_density_on_uneven_cells_stays_even():
    edges = [np.geomspace(1, 1e6, 40), np.geomspace(1e-9, 1, 50)]
    mass = np.outer(*map(np.diff, edges))
    np.testing.assert_allclose(mg.Grid.from_counts(mass, edges).smooth(width=2).counts, mass)


def test_each_axis_gets_the_same_linear_solve():
    counts = np.random.default_rng(0).poisson(2, (41, 37, 35))
    g = mg.Grid.from_counts(counts, [np.arange(n + 1) for n in counts.shape])
    wanted = counts
    for n in counts.shape:
        slopes = np.diff(np.eye(n), axis=0)
        step = np.linalg.inv(np.eye(n) + 1.5**2 / 6 * slopes.T @ slopes)
        wanted = np.tensordot(wanted, np.linalg.matrix_power(step, 3), (0, 0))
    np.testing.assert_allclose(g.smooth(width=1.5).counts, wanted)


@pytest.mark.parametrize("counts", [[[1]], [[0, 0], [0, 1]], [[0.25, 0]], [[2**60, 1]]])
def test_degenerate_grids(counts):
    g = mg.Grid.from_counts(counts, [np.arange(n + 1) for n in np.shape(counts)])
    assert g.smooth().n == pytest.approx(g.n)


@pytest.mark.parametrize("width", [-1, np.nan, "wide", [1, 2, 3], {"x9": 1}])
def test_bad_width(width):
    with pytest.raises(ValueError, match=r"width must be|unknown variable"):
        mg.Grid.from_counts([[1, 2], [3, 4]], [[0, 1, 2]] * 2).smooth(width=width)
