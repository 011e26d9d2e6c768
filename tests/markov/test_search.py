"""The description length, and whether the search finds the truth."""

import numpy as np
import pytest

import mmgrid as mg
from benchmarks import chain_studies as studies
from mmgrid.markov.search import search
from mmgrid.markov.suffixes import Suffixes
from tests.markov import naive_chains as naive

fit = mg.PartitionMarkov.fit
METHODS = ["mdl", "greedy", "merge", "fixed", "tree"]


def found_length(x, order):
    return search(Suffixes.from_counts(mg.count_contexts(x, order), order, whole=False))[1].length


@pytest.mark.parametrize("seed", range(4))
def test_the_length_is_that_of_coding_symbol_by_symbol(seed):
    rng = np.random.default_rng(seed)
    x = studies.random_partition(*[(2, 5, 2), (3, 2, 3)][seed % 2], rng).simulate(3000, rng=rng)
    x = np.where(rng.random(len(x)) < 0.03, None, x).tolist()
    model = fit(x, max_order=6)
    counts = naive.suffix_counts(x, 6, len(model.alphabet))
    alphas = (0.25, 0.5, 1, 2)[len(model.alphabet) == 2 :]
    expected = min(naive.description_length(counts, model.parts, alpha) for alpha in alphas)
    assert model.n_parts > 1
    assert found_length(x, 6) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_matches_trying_every_small_model(seed):
    rng = np.random.default_rng(seed)
    x = studies.chain_on_states(range(4), rng.dirichlet([2, 2], 4)).simulate(400, rng=rng).tolist()
    counts = naive.suffix_counts(x, 2, 2)
    best = min(
        naive.description_length(counts, parts, alpha)
        for leaves in naive.trees(counts)
        for parts in naive.partitions(leaves)
        for alpha in (0.5, 1, 2)
    )
    assert found_length(x, 2) == pytest.approx(best, abs=1e-6)


def test_the_five_part_chain_is_recovered():
    truth = studies.five_part_chain()
    paths = truth.simulate(12_000, paths=5, rng=0)
    assert all(studies.same_partition(fit(x), truth) for x in paths)
    assert set(map(frozenset, fit(paths[0]).parts)) == set(map(frozenset, truth.parts))


@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 6, 2), (3, 3, 3), (4, 3, 4)])
def test_a_random_partition_is_recovered(shape):
    rng = np.random.default_rng(0)
    truth = studies.random_partition(*shape, rng)
    assert studies.same_partition(fit(truth.simulate(300 * shape[0] ** shape[1], rng=rng)), truth)


def test_a_copy_at_lag_12_is_found():
    x = studies.lagged_copy(60_000, 12, 0.1, np.random.default_rng(0))
    model, loss = studies.held_out(x)
    assert (model.order, model.n_parts) == (12, 2)
    assert loss < 0.42
    assert fit(x, method="merge").order == 12


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [2, 4, 26])
def test_independent_symbols_have_one_part(method, size):
    model = fit(np.random.default_rng(0).integers(size, size=4000), method=method)
    assert (model.n_parts, model.order) == (1, 0)


def test_merging_errs_as_often_as_its_authors_found():
    rng = np.random.default_rng(0)
    errors = [studies.merging_error(np.linspace(0.25, 0.7, 10), 9000, rng) for _ in range(5)]
    assert np.mean(errors) == pytest.approx(0.1065, abs=0.015)
