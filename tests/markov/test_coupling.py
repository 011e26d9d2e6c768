"""The copulas on codes, against whole tables."""

import itertools

import numpy as np
import pytest
from scipy.stats import chisquare

import mmgrid as mg
from mmgrid.markov import mixture as mixtures
from mmgrid.markov.coupling import COPULAS, Coupling
from mmgrid.markov.mixture import Mixture
from mmgrid.markov.paths import Walker
from tests.markov import naive_mixed as naive

NAIVE = {"odds-ratio": naive.odds_ratio, "checkerboard": naive.checkerboard}


def memoryless(law):
    return mg.PartitionMarkov.from_parts([[()]], [law], alphabet=range(len(law)))


def all_rows(sizes):
    return np.array(list(itertools.product(*map(range, sizes))), np.int32)


def couple(mixture, weights, targets, copula):
    joint = memoryless(np.full(mixture.n_symbols, 1 / mixture.n_symbols))
    marginals = tuple(map(memoryless, targets))
    return Coupling(mixture, weights[None], joint, marginals, (None,) * len(targets), copula)


def couple_table(table, targets, copula):
    mixture = mixtures.table_of(table.shape, all_rows(table.shape), np.ones(table.size, int))
    return couple(mixture, table.ravel(), targets, copula)


def law_of(coupling, series=None):
    sizes = coupling.mixture.sizes
    series = range(len(sizes)) if series is None else series
    key = np.zeros((1, len(coupling.chains)), np.int32)
    return coupling.tables(key, series).reshape([sizes[i] for i in series])


def random_case(seed, copula):
    """Some single rows and some products, and the law that the slow twin makes of them."""
    rng = np.random.default_rng(seed)
    sizes = tuple(rng.integers(1, 5, size=rng.integers(1, 4)).tolist())
    rows, products = all_rows(sizes), rng.integers(1, 10)
    rows = rows[rng.random(len(rows)) < rng.choice([0, 0.6])]
    factors = np.vstack([rng.dirichlet(np.ones(size), products).T for size in sizes])
    weights = rng.dirichlet(np.ones(len(rows) + products))
    targets = [rng.dirichlet(np.ones(size)) for size in sizes]
    mixture = Mixture(sizes, rows, factors, weights[len(rows) :])
    expected = NAIVE[copula](naive.whole_table(sizes, rows, factors, weights), targets)
    return couple(mixture, weights, targets, copula), targets, expected


@pytest.mark.parametrize("copula", COPULAS)
@pytest.mark.parametrize("seed", range(12))
def test_tables_and_scores_are_the_slow_twins(seed, copula):
    coupling, targets, expected = random_case(seed, copula)
    np.testing.assert_allclose(law_of(coupling), expected, atol=1e-10)
    np.testing.assert_allclose(law_of(coupling, range(expected.ndim)[::-1]), expected.T, atol=1e-10)
    for i, target in enumerate(targets):
        np.testing.assert_allclose(law_of(coupling, [i]), target, atol=1e-10)

    rows = all_rows(np.add(expected.shape, 1)) - 1
    summed = [expected[tuple(slice(None) if b < 0 else b for b in row)].sum() for row in rows]
    summed[0] = np.nan
    np.testing.assert_allclose(np.exp(coupling.log_prob(rows.T)), summed, atol=1e-10)


@pytest.mark.parametrize("copula", COPULAS)
@pytest.mark.parametrize("seed", [0, 2, 4, 7])
def test_draws_follow_the_law(seed, copula):
    coupling, _, expected = random_case(seed, copula)
    windows = np.empty((1, expected.ndim, 0), np.int32)
    (path,) = Walker(coupling).simulate(windows, 50_000, np.random.default_rng(seed))
    counts = np.bincount(np.ravel_multi_index(path, expected.shape), minlength=expected.size)
    assert chisquare(counts, 50_000 * expected.ravel()).pvalue > 1e-3


def test_two_by_two_copula_has_the_density_on_the_slide():
    table = np.array([[0.3, 0.1], [0.2, 0.4]])  # F_1(1) = 0.4 and F_2(1) = 0.5
    density = table / np.outer([0.4, 0.6], [0.5, 0.5])

    def copula(u, v):
        return law_of(couple_table(table, [[u, 1 - u], [v, 1 - v]], "checkerboard"))[0, 0]

    for (i, u), (j, v) in itertools.product(enumerate([0.1, 0.6]), enumerate([0.2, 0.7])):
        volume = copula(u + 0.1, v + 0.1) - copula(u, v + 0.1) - copula(u + 0.1, v) + copula(u, v)
        assert volume / 0.01 == pytest.approx(density[i, j])


@pytest.mark.parametrize("copula", COPULAS)
def test_a_table_with_its_own_margins_comes_back(copula):
    table = np.random.default_rng(0).dirichlet(np.ones(24)).reshape(2, 3, 4)
    np.testing.assert_allclose(law_of(couple_table(table, naive.margins(table), copula)), table)


@pytest.mark.parametrize("rare", [1e-3, 1e-8, 1e-14])
@pytest.mark.parametrize("targets", [(0.2, 0.7), (0.5, 0.500001), (1e-9, 0.999)])
def test_odds_ratio_is_kept_under_strong_dependence(rare, targets):
    table = np.array([[1, rare], [rare, 1]]) / (2 + 2 * rare)
    law = law_of(couple_table(table, [[p, 1 - p] for p in targets], "odds-ratio"))
    np.testing.assert_allclose([law[0].sum(), law[:, 0].sum()], targets, rtol=1e-9)
    assert law[0, 1] * law[1, 0] / (law[0, 0] * law[1, 1]) / rare**2 == pytest.approx(1)


@pytest.mark.parametrize("copula", COPULAS)
def test_a_row_of_a_thousand_series_does_not_underflow(copula):
    mixture = Mixture(
        (2,) * 1000, np.empty((0, 1000), np.int32), np.full((2000, 1), 0.5), np.ones(1)
    )
    marginals = (memoryless([0.1, 0.9]),) * 1000
    coupling = Coupling(
        mixture, np.ones((1, 1)), memoryless([1]), marginals, (None,) * 1000, copula
    )
    assert coupling.log_prob(np.zeros((1000, 1), np.int8)) == pytest.approx(1000 * np.log(0.1))


def test_em_finds_two_products_despite_gaps():
    rng = np.random.default_rng(0)
    source = rng.random(6000) < 0.3
    codes = (rng.random((8, 6000)) < np.where(source, 0.9, 0.2)).astype(np.int8)
    codes[rng.random(codes.shape) < 0.3] = -1
    _, mixture = itertools.islice(mixtures.growing_mixtures([2] * 8, codes), 2)
    rarer = np.argsort(mixture.priors)
    np.testing.assert_allclose(mixture.priors[rarer], [0.3, 0.7], atol=0.02)
    np.testing.assert_allclose(mixture.factors[1::2, rarer], [[0.9, 0.2]] * 8, atol=0.03)
    assert np.mean((mixture.symbols(codes) == rarer[0]) == source) > 0.9
