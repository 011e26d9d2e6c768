import numpy as np
import pytest
from scipy import stats

import mmgrid as mg
from mmgrid.markov import spread

CORR = np.array([[1, 0.8, -0.5], [0.8, 1, -0.4], [-0.5, -0.4, 1]])
TRUTH = mg.GaussianCopula(CORR, [stats.weibull_min(2, scale=10), stats.expon(), stats.norm()])


@pytest.fixture(scope="module")
def rows():
    return TRUTH.rvs(20_000, rng=0)


@pytest.fixture(scope="module")
def model(rows):
    return mg.MixedMarkov.fit(rows, bins=3)


@pytest.mark.parametrize("conditions", [1 << 14, 0])
@pytest.mark.parametrize("p", [0.8, 0.95, 0.99])
def test_series_are_extreme_together_within_their_top_cells(
    model, rows, p, conditions, monkeypatch
):
    monkeypatch.setattr(spread, "_MOST_CONDITIONS", conditions)
    point = [law.ppf(p) for law in TRUTH.margins[:2]]
    both = stats.multivariate_normal(cov=CORR[:2, :2], seed=0).cdf([-stats.norm.ppf(p)] * 2)
    assert model.predict(rows, variables=[0, 1]).sf(point) == pytest.approx(both, rel=0.15)


def test_fewer_variables_give_the_margin_of_all(model, rows):
    whole, pair = model.predict(rows), model.predict(rows, variables=["x3", "x1"])
    np.testing.assert_allclose(whole.marginal("x3", "x1").counts, pair.counts, atol=1e-15)


def test_simulation_follows_the_predicted_grid(model, rows):
    draws, points = model.simulate(1, history=rows, paths=40_000, rng=0)[:, 0], rows[:50]
    shares = (draws > points[:, None]).all(axis=2).mean(axis=1)
    np.testing.assert_allclose(model.predict(rows).sf(points), shares, atol=4 * 0.5 / 200)


def test_labels_keep_their_places_among_cut_series(rows):
    table = {"a": rows[:, 0], "sign": np.sign(rows[:, 2]).astype(int), "b": rows[:, 1]}
    model = mg.MixedMarkov.fit(table, bins={"a": 3, "b": 2}, alphabet={"sign": [1, -1]})
    grid = model.predict(table)
    for sign in (-1, 1):
        expected = rows[table["sign"] == sign, 0].mean()
        assert grid.where(sign=sign).mean("a") == pytest.approx(expected, rel=0.05)
