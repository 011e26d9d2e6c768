"""What each method fits, from every kind of input."""

import math

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest

import mmgrid as mg
from benchmarks.chain_studies import few_successors, five_part_chain
from tests.markov import naive_chains as naive

METHODS = ["mdl", "greedy", "merge", "fixed", "tree"]
fit = mg.PartitionMarkov.fit


@pytest.fixture(scope="module")
def codes():
    return five_part_chain().simulate(3000, rng=0).astype(int)


def transitions(model):
    """Count the symbols that were pooled into parts."""
    return model.chain.laws.totals[: model.n_parts].sum()


@pytest.mark.parametrize("method", METHODS)
def test_scores_and_bic_follow_from_the_parts(codes, method):
    gaps = np.random.default_rng(0).random((2, len(codes))) < 0.05
    train, test = (
        np.where(gap, None, x).tolist() for gap, x in zip(gaps, (codes, codes[::-1]), strict=True)
    )
    model = fit(train, method=method)
    assert model.order >= 1
    nodes = naive.node_counts(train, model.parts, 3)
    scores = model.log_prob(test)
    np.testing.assert_array_equal(np.isnan(scores), gaps[1])
    expected = naive.log_probs(test, nodes, model.chain.laws.pseudo_count)
    np.testing.assert_allclose(scores[~gaps[1]], expected)
    raw = sum(naive.log_probs(train, nodes, 0))
    assert model.n == (~gaps[0]).sum()
    assert model.bic == pytest.approx(-2 * raw + 2 * model.n_parts * math.log(model.n))


@pytest.mark.parametrize("method", ["greedy", "merge"])
@pytest.mark.parametrize(("order", "threshold"), [(2, 1.0), (3, 0.3), (6, 0.5)])
def test_states_are_grouped_as_partition_groups_them(codes, method, order, threshold):
    counts = mg.count_contexts(codes, order)
    model = mg.PartitionMarkov.from_counts(counts, method=method, threshold=threshold)
    expected = mg.partition(counts, method=method, threshold=threshold)
    assert [model.part_of(state) for state in counts.states] == expected.tolist()
    assert model == fit(codes, order=order, method=method, threshold=threshold)


def test_fixed_is_the_table_of_transitions():
    model = fit("aabab" * 40, order=1, method="fixed")
    assert model.parts == (("a",), ("b",))
    smoothed = np.array([[40, 80], [79, 0]]) + 0.5
    np.testing.assert_allclose(model.probabilities, smoothed / smoothed.sum(axis=1, keepdims=True))
    assert model.n_parameters == 2


def test_tree_is_the_best_of_all_trees_by_bic(codes):
    x = codes.tolist()
    counts = naive.suffix_counts(x, 2, 3)

    def bic(leaves):
        nodes = naive.node_counts(x, [[leaf] for leaf in leaves], 3)
        return -2 * sum(naive.log_probs(x, nodes, 0)) + 2 * len(leaves) * math.log(len(x))

    model = fit(x, max_order=2, method="tree")
    assert {leaf for (leaf,) in model.parts} == set(min(naive.trees(counts), key=bic))
    assert fit(x, method="tree", threshold=50).n_parts == 1


@pytest.mark.parametrize("method", METHODS)
def test_any_form_of_the_same_data_gives_the_same_model(codes, method):
    model = fit(codes, method=method)
    pieces = np.split(codes, [0, 1, 3, 700, 700, 2999])
    forms = [
        codes.tolist(),
        np.repeat(codes, 2).astype(">i2")[::2],
        pd.Series(codes),
        pl.Series(codes),
        mg.Chunks(pieces),
        iter(pieces),
        dask.array.from_array(codes, chunks=((1, 0, 1500, 1499),)),
        mg.Sequences([codes]),
        mg.Sequences(iter([codes])),
    ]
    for form in forms:
        assert fit(form, method=method) == model
    text = "".join(map(str, codes))
    for form in (text, text.encode(), pd.Categorical(list(text))):
        np.testing.assert_array_equal(fit(form, method=method).probabilities, model.probabilities)


@pytest.mark.parametrize("method", METHODS)
def test_deeper_counts_give_the_same_model(codes, method):
    counts = mg.count_contexts(codes, 6)
    for options in ({"order": 2}, {"max_order": 4}):
        model = mg.PartitionMarkov.from_counts(counts, method=method, **options)
        assert model == fit(codes, method=method, **options)


@pytest.mark.parametrize(
    ("x", "options", "labels", "expected"),
    [
        (["x", "y", None, "x"], {}, ("x", "y"), 1),
        ([1.0, 2.0, np.nan, 1.0], {}, (1, 2), 1),
        (pd.Series(["x", "y", None, "x"], dtype="category"), {}, ("x", "y"), 1),
        (np.ma.masked_equal([1, 2, 9, 1], 9), {}, (1, 2), 1),
        ("xy-x", {"missing": "-"}, ("x", "y"), 1),
        (mg.Sequences(["xy", "y", "yxx"]), {}, ("x", "y"), 3),
        (["dry", "wet", "wet"], {}, ("dry", "wet"), 2),
        ("acGTnnAC", {"alphabet": mg.DNA}, tuple("ACGT"), 4),
        (np.array([-7, 3, 10**15, 3]), {}, (-7, 3, 10**15), 3),
    ],
)
def test_no_transition_crosses_a_gap(x, options, labels, expected):
    model = fit(x, order=1, method="fixed", **options)
    assert model.alphabet.labels == labels
    assert transitions(model) == expected
    assert np.isfinite(model.log_likelihood(x))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("x", "order"), [("ababababc", 1), ("abcab", None), ("abcab", 4), ("a", None), ("a" * 50, 2)]
)
def test_scant_data_gives_proper_laws(method, x, order):
    model = fit(x, method=method, order=order)
    np.testing.assert_allclose(model.probabilities.sum(axis=1), 1)
    assert (model.probabilities > 0).all()
    assert np.isfinite([*model.log_prob(x[::-1] * 2), model.bic, model.entropy_rate()]).all()
    assert model.stationary().sum() == pytest.approx(1)
    assert len(model.simulate(1, rng=0)) == 1
    assert order in (None, model.order)


@pytest.mark.parametrize("method", METHODS)
def test_short_sequences_are_not_lost(method):
    model = fit(mg.Sequences(["ab", "ba", "c"] * 100 + ["cc"] * 50), method=method)
    assert (model.n, model.order) == (600, 1)
    assert model.predict_proba("a")[1] > 0.98


def test_a_context_that_never_reaches_the_order_still_predicts():
    model = fit(mg.Sequences(["aab"] * 20 + ["cb"] * 20), order=2, method="fixed")
    assert model.parts == (("aa",),)
    assert model.predict_proba("ac")[1] > 0.9
    assert model.part_of("ac") == 0


def test_the_order_grows_while_the_model_uses_all_of_it():
    model = fit(("a" * 40 + "b") * 100)
    assert (model.order, model.n_parts) == (40, 2)
    assert fit(("a" * 40 + "b") * 100, max_order=10).order <= 10


@pytest.mark.parametrize(("size", "order"), [(4, 20), (5000, 3)])
@pytest.mark.parametrize("method", ["mdl", "fixed"])
def test_only_seen_states_are_held(size, order, method):
    x = np.random.default_rng(0).integers(size, size=2000)
    model = fit(x, order=order, method=method, alphabet=range(size))
    assert len(model.chain.laws.rows.symbols) <= (order + 1) * len(x)
    assert np.isfinite(model.log_likelihood(x[::-1]))
    np.testing.assert_allclose(model.forecast(x, 3).sum(axis=1), 1)


def test_the_pseudo_count_shrinks_on_a_large_alphabet():
    x = few_successors(40_000, 600, np.random.default_rng(0))
    assert -fit(x[:30_000]).log_prob(x)[30_000:].mean() < math.log(3) + 0.07


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fit("ACXT", alphabet="ACGT"), ValueError, "'X' at position 2"),
        (lambda: fit(""), ValueError, "no symbols"),
        (lambda: fit("NN", alphabet=mg.DNA), ValueError, "no symbols"),
        (lambda: fit("", alphabet="ab", order=0, method="merge"), ValueError, "no symbols"),
        (lambda: fit(np.zeros((3, 3))), ValueError, "Sequences"),
        (lambda: fit("abab", method="bic"), ValueError, "method must be one of"),
        (lambda: fit("abab", threshold=2), ValueError, "has no threshold"),
        (lambda: fit("abab", method="merge", threshold=-1), ValueError, "threshold must be"),
        (lambda: fit("abab", order=-1), ValueError, "order must be 0 or more"),
        (lambda: fit("abab", max_order=2.5), TypeError, "max_order must be a whole number"),
        (lambda: fit("abab", order=3, max_order=2), ValueError, "above max_order"),
        (lambda: fit("abab", order=4, method="fixed"), ValueError, "order=3 or less"),
        (lambda: mg.PartitionMarkov.from_counts([[1, 2]]), TypeError, "count_contexts"),
        (
            lambda: mg.PartitionMarkov.from_counts(mg.count_contexts("abab", 1), order=2),
            ValueError,
            "Count again",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
