import numpy as np
import pytest
from scipy import stats

import mmgrid as mg

GRID = mg.Grid.from_counts(
    [[3, 1], [0, 0], [1, 5]], [mg.Axis("peak", edges=[0, 1, 2, 9]), mg.Axis("sky", labels="ab")]
)
LEVELS = np.random.default_rng(0).random((200, 2))


def test_copula_drops_empty_slices_and_spreads_points():
    copula = GRID.copula()
    assert copula.names == GRID.names
    assert copula.counts.tolist() == [[3, 1], [1, 5]]
    assert copula.pdf([0.2, 0.2]) == pytest.approx(0.3 / 0.4**2)
    for name in copula.names:
        np.testing.assert_allclose(copula.marginal(name).cdf(LEVELS[:, 0]), LEVELS[:, 0])
    assert copula.copula() == copula


def test_copula_of_a_model_with_vanishing_tails():
    model = mg.GaussianCopula([[1, 0.6], [0.6, 1]], [stats.norm()] * 2)
    copula = mg.Grid.from_pdf(model.pdf, [np.linspace(-12, 12, 161)] * 2).copula()
    assert not any(axis.is_point.any() for axis in copula.axes)
    np.testing.assert_allclose(copula.cdf(LEVELS), model.cdf(stats.norm.ppf(LEVELS)), atol=2e-3)


def test_new_margins_keep_the_copula_and_the_mass():
    gev, gamma = stats.genextreme(-0.2, 100, 30), stats.gamma(0.4)
    g = GRID.with_margins({"sky": gamma, "peak": gev})
    assert g.n == pytest.approx(GRID.n)
    assert g == GRID.with_margins([gev, gamma])
    np.testing.assert_allclose(g.copula().cdf(LEVELS), GRID.copula().cdf(LEVELS), atol=1e-12)
    p = np.array([1e-6, 0.01, 0.5, 0.99, 1 - 1e-4, 1 - 1e-9])
    np.testing.assert_allclose(g.quantile("peak", p), gev.ppf(p), rtol=1e-3)
    assert (g.mean("peak"), g.mean("sky")) == pytest.approx((gev.mean(), 0.4), rel=1e-3)


def test_other_variables_stay_as_they_are():
    g = GRID.with_margins({"peak": stats.Normal(mu=5, sigma=2)}, bins=40)
    assert g.axes["sky"] == GRID.axes["sky"]
    assert g.shape == (41, 2)
    np.testing.assert_allclose(g.marginal("sky").counts, [4, 6])
    assert g.where(sky="a").cdf(stats.norm(5, 2).ppf(0.4)) == pytest.approx(0.75)


@pytest.mark.parametrize(
    "law",
    [
        stats.poisson(3),
        stats.bernoulli(0.3),
        stats.poisson(1e6),
        stats.rv_discrete(values=([0.5, 2, 7.5], [0.2, 0.5, 0.3])),
    ],
)
def test_discrete_margins(law):
    g = GRID.with_margins({"peak": law})
    values = g.axes["peak"].upper
    wanted = GRID.copula().cdf({"peak": law.cdf(values), "sky": 0.4})
    np.testing.assert_allclose(g.cdf({"peak": values, "sky": "a"}), wanted, atol=1e-9)
    assert g.mean("peak") == pytest.approx(law.mean(), rel=1e-5)


def test_sparse_cells():
    rows = np.random.default_rng(0).normal(size=(500, 6))
    g = mg.Grid.from_data(rows, bins=40, breaks="equal")
    margins = {"x2": stats.expon()}
    for change in (mg.Grid.copula, lambda grid: grid.with_margins(margins, bins=30)):
        whole, part = change(g).marginal("x2", "x5"), change(g.marginal("x2", "x5"))
        np.testing.assert_allclose(whole.counts, part.counts)


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        (stats.norm(), "must name its variables"),
        ([stats.norm()], "one distribution for each"),
        ({"flow": stats.norm()}, "unknown variable"),
        ({"peak": (0.1, 2, 3)}, "'peak' must be a SciPy distribution"),
        ({"peak": stats.norm([0, 1])}, "single numbers"),
    ],
)
def test_bad_margins(margins, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GRID.with_margins(margins)
