import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mmgrid as mg

CORR = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
TALK = mg.GaussianCopula(CORR, [stats.norm(), stats.expon(), stats.uniform()])


def normal(corr):
    return mg.GaussianCopula(corr, [stats.norm()] * len(corr))


def test_scores_are_normal_with_the_given_correlation_and_rows_are_independent():
    corr = np.array([[1, 0.8, -0.3], [0.8, 1, 0.1], [-0.3, 0.1, 1]])
    z = normal(corr).rvs(300_000, rng=0)
    np.testing.assert_allclose(np.cov(z.T), corr, atol=0.01)
    white = np.linalg.solve(np.linalg.cholesky(corr), z.T)
    assert all(stats.kstest(column, "norm").pvalue > 0.001 for column in white)
    assert stats.kstest((white**2).sum(axis=0), "chi2", (3,)).pvalue > 0.001
    for lag in (1, 128, 256):
        lagged = np.corrcoef(white[:, lag:] ** 2, white[:, :-lag] ** 2)[:3, 3:]
        assert np.abs(lagged).max() < 0.01


@pytest.mark.parametrize(
    "margin",
    [
        stats.expon(),
        stats.gamma(0.3),
        stats.cauchy(),
        stats.triang(0.3),
        stats.beta(0.5, 0.5),
        stats.genextreme(-0.2, 1e6, 3),
        stats.poisson(3),
        stats.poisson(1e4),
        stats.rv_discrete(values=([0, 2, 7], [0.2, 0.5, 0.3])),
    ],
)
def test_a_draw_is_the_margins_quantile_of_its_score(margin):
    z = normal([[1]]).rvs(5000, rng=1)
    x = mg.GaussianCopula([[1]], [margin]).rvs(5000, rng=1)
    np.testing.assert_allclose(x, margin.ppf(special.ndtr(z)), rtol=1e-8, atol=1e-12)
    assert not hasattr(margin, "pmf") or (x == x.round()).all()


def test_new_distribution_classes_equal_the_old():
    new = mg.GaussianCopula(CORR, [stats.Normal(), stats.expon(), stats.Uniform(a=0, b=1)])
    x = TALK.rvs(100, rng=0)
    np.testing.assert_allclose(new.rvs(100, rng=0), x)
    np.testing.assert_allclose([new.pdf(x), new.cdf(x)], [TALK.pdf(x), TALK.cdf(x)])


def test_a_sample_depends_on_the_seed_alone():
    threads, many = numba.get_num_threads(), TALK.rvs(3_000_001, rng=5)
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(TALK.rvs(2_900_000, rng=5), many[:2_900_000])
    finally:
        numba.set_num_threads(threads)
    assert len(np.unique(many[::256, 0])) == len(many[::256])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(TALK)).rvs(7, 5), many[:7])
    rng = np.random.default_rng(5)
    assert (TALK.rvs(7, rng) != TALK.rvs(7, rng)).all()
    assert TALK.rvs(0).shape == (0, 3)


def test_density():
    x = TALK.rvs(500, rng=0)
    z = np.c_[x[:, 0], stats.norm.isf(np.exp(-x[:, 1]))]
    wanted = stats.multivariate_normal(cov=CORR[:2, :2]).pdf(z) / stats.norm.pdf(z[:, 1])
    np.testing.assert_allclose(TALK.pdf(x), wanted * np.exp(-x[:, 1]), rtol=1e-9)
    off = [[0, -1, 0.5], [0, 1, 2], [np.inf, 1, 0.5], [0, 0, 0], [np.nan, 1, 0.5]]
    np.testing.assert_allclose(TALK.pdf(off), [0, 0, 0, 0, np.nan], atol=1e-300)
    far = stats.multivariate_normal(cov=CORR).pdf([12, 11, 0])
    assert normal(CORR).pdf([12, 11, 0]) == pytest.approx(far, rel=1e-9, abs=0)


@pytest.mark.parametrize("r", [0.05, 0.5, -0.8, 0.99, -0.9999])
def test_cdf_of_two_is_owens_formula(r):
    h, k = np.random.default_rng(0).normal(0, 2, (2, 400))
    k[:200] = np.sign(r) * h[:200] + k[:200] * np.geomspace(1e-4, 1, 200)
    s = np.sqrt(1 - r * r)
    owen = special.owens_t(h, (k - r * h) / (h * s)) + special.owens_t(k, (h - r * k) / (k * s))
    wanted = (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2 - owen
    np.testing.assert_allclose(normal([[1, r], [r, 1]]).cdf(np.c_[h, k]), wanted, 0, 1e-13)


@pytest.mark.parametrize("loadings", [(0.9, -0.6, 0.3), (0.99, 0.99, 0.99), (0.7, 0.5, 0.6, -0.4)])
def test_cdf_of_one_factor_is_an_integral_over_it(loadings):
    a = np.array(loadings)
    z = np.random.default_rng(0).normal(size=(5, len(a)))
    factor = np.linspace(-9, 9, 3001)[:, None, None]
    given = special.ndtr((z - a * factor) / np.sqrt(1 - a * a)) * stats.norm.pdf(factor) ** (
        1 / len(a)
    )
    wanted = np.trapezoid(given.prod(axis=2), factor.ravel(), axis=0)
    model = normal(np.outer(a, a) + np.diag(1 - a * a))
    np.testing.assert_allclose(model.cdf(z), wanted, 0, 1e-12 if len(a) == 3 else 1e-4)
    np.testing.assert_array_equal(model.cdf(z), model.cdf(z))


def test_points_match_by_name_and_may_be_infinite_or_missing():
    model = mg.GaussianCopula(CORR[:2, :2], {"a": stats.norm(), "b": stats.expon()})
    frame = pd.DataFrame({"b": [np.inf, 1, -1, None], "a": [0, np.inf, 0, 0]}).astype("Float64")
    np.testing.assert_allclose(model.cdf(frame), [0.5, 1 - np.exp(-1), 0, np.nan])
    assert model.cdf({"a": 0, "b": np.inf}) == 0.5
    assert "a, b" in repr(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.GaussianCopula(0.8, [stats.norm()] * 2), "shape"),
        (lambda: normal([[1, 0.5], [0.4, 1]]), "symmetric"),
        (lambda: normal([[2, 0], [0, 2]]), "ones on its diagonal"),
        (lambda: normal([[1, np.nan], [np.nan, 1]]), "symmetric"),
        (lambda: normal([[1, 1], [1, 1]]), "positive definite"),
        (lambda: mg.GaussianCopula([[1]], stats.norm()), "one distribution a variable"),
        (lambda: mg.GaussianCopula([[1]], ["norm"]), "SciPy distribution"),
        (lambda: mg.GaussianCopula([[1]], [stats.gamma]), "parameters set"),
        (lambda: mg.GaussianCopula([[1]], [stats.norm(0, -1)]), "valid single"),
        (lambda: mg.GaussianCopula([[1]], [stats.poisson(2)]).pdf(1), "discrete"),
        (lambda: TALK.rvs(-1), "at least 0"),
        (lambda: TALK.rvs(2.5), "whole number"),
        (lambda: TALK.rvs(10**14), "from_sampler"),
        (lambda: TALK.cdf([0, 1]), "2 columns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()
