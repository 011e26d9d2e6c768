"""What a chain answers: laws, scores, forecasts, simulations and its long run."""

import itertools
import math
import pickle

import numpy as np
import pytest

import mmgrid as mg
from benchmarks import chain_studies as studies
from mmgrid.markov import automaton, chain, sequences
from mmgrid_kernels import jit
from tests.markov import naive_chains as naive

fit, from_parts = mg.PartitionMarkov.fit, mg.PartitionMarkov.from_parts


def first_order(laws):
    return from_parts([[a] for a in range(len(laws))], laws, alphabet=range(len(laws)))


def ragged(rng, size=3, depth=4):
    """Return a chain on a random tree, whose leaves do not in general form a chain."""

    def leaves(context):
        if len(context) == depth or (context and rng.random() < 0.5):
            return [context]
        return [leaf for a in range(size) for leaf in leaves((a, *context))]

    contexts = leaves(())
    parts = [contexts[i::3] for i in range(3)]
    return from_parts(parts, rng.dirichlet(np.full(size, 0.7), 3), alphabet=range(size))


@pytest.fixture(scope="module", params=["given", "mdl", "fixed", "merge"])
def model(request):
    rng = np.random.default_rng(1)
    truth = ragged(rng)
    if request.param == "given":
        return truth
    n, order = (3000, None) if request.param == "mdl" else (60, 4)
    return fit(truth.simulate(n, rng=rng), method=request.param, order=order, alphabet=range(3))


def test_the_talks_example():
    m = from_parts([["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]], alphabet="01")
    assert (m.order, m.n_parts, m.n_parameters) == (2, 2, 2)
    assert [m.part_of(h) for h in ("00", "01", "10", "11", "11101")] == [0, 0, 1, 1, 0]
    np.testing.assert_allclose(m.predict_proba("0010"), [0.2, 0.8])
    np.testing.assert_allclose(m.stationary(), [0.25, 0.75])
    entropies = [-p * math.log(p) - (1 - p) * math.log(1 - p) for p in (0.4, 0.2)]
    assert m.entropy_rate() == pytest.approx(np.dot([0.25, 0.75], entropies))
    assert math.isnan(m.bic)


def test_a_history_uses_its_longest_known_suffix():
    m = fit("aab" * 30, order=2, method="fixed", alphabet="abc")
    for history, suffix in [
        ("bb", "b"),
        ("cca", "a"),
        ("aac", ""),
        ("cbcbaa", "aa"),
        (["a", None, "a"], "a"),
    ]:
        np.testing.assert_array_equal(m.predict_proba(history), m.predict_proba(suffix))
        assert m.part_of(history) == m.part_of(suffix)
    np.testing.assert_allclose(m.predict_proba(""), [2 / 3, 1 / 3, 0], atol=0.01)
    assert m.parts[m.part_of("b")] == ("ab",)


def test_a_lone_label_is_a_history():
    m = fit(["dry", "wet"] * 20)
    np.testing.assert_array_equal(m.predict_proba("dry"), m.predict_proba(["dry"]))
    assert "('dry',)" in repr(m)


@pytest.mark.parametrize("jump_bits", [0, 2, 16])
def test_scores_are_the_predictions(model, jump_bits, monkeypatch):
    monkeypatch.setattr(chain, "_JUMP_BITS", jump_bits)
    monkeypatch.setattr(chain, "_BLOCK", 7)
    model = pickle.loads(pickle.dumps(model))
    x = np.random.default_rng(0).choice([0, 1, 2, None], 150, p=[0.3, 0.3, 0.3, 0.1]).tolist()
    expected = [
        np.nan if a is None else np.log(model.predict_proba(x[:t])[a]) for t, a in enumerate(x)
    ]
    np.testing.assert_allclose(model.log_prob(x), expected)
    assert model.log_likelihood(x) == pytest.approx(np.nansum(expected))
    assert model.log_likelihood(mg.Chunks([x[:1], [], x[1:50], x[50:]])) == pytest.approx(
        np.nansum(expected)
    )


def test_each_sequence_is_scored_alone(model, monkeypatch):
    monkeypatch.setattr(sequences, "PIECE", 16)
    monkeypatch.setattr(sequences, "_BATCH", 12)
    rng = np.random.default_rng(0)
    reads = [rng.integers(3, size=n) for n in (0, 3, 50, 0, 1, 5, 40, 0)]
    alone = [model.log_prob(read) for read in reads]
    np.testing.assert_allclose(model.log_likelihoods(iter(reads)), list(map(np.sum, alone)))
    assert model.log_likelihood(mg.Sequences(reads)) == pytest.approx(np.concatenate(alone).sum())
    for ours, expected in zip(model.log_prob(mg.Sequences(reads)), alone, strict=True):
        np.testing.assert_array_equal(ours, expected)
    assert model.log_likelihoods([]).shape == (0,)


@pytest.mark.parametrize(("factored", "steps"), [(0, 200), (0, 1), (10**6, 1)])
def test_forecasts_and_the_long_run_match_all_histories(model, factored, steps, monkeypatch):
    monkeypatch.setattr(automaton, "_MIXING_STEPS", steps)
    monkeypatch.setattr(automaton, "_FACTORED_STATES", factored)
    model = pickle.loads(pickle.dumps(model))
    index, laws, matrix = naive.history_chain(model.predict_proba, 3, model.order)
    powers = [np.linalg.matrix_power(matrix, step) for step in range(6)]
    for history in list(index)[::7]:
        expected = [power[index[history]] @ laws for power in powers]
        np.testing.assert_allclose(model.forecast(list(history), 6), expected, atol=1e-14)
    mass = np.linalg.matrix_power(matrix, 2**12)[0]
    np.testing.assert_allclose(model.stationary(), mass @ laws, atol=1e-10)
    np.testing.assert_allclose(model.forecast([], 2**12)[-1], mass @ laws, atol=1e-10)
    assert model.entropy_rate() == pytest.approx(-mass @ (laws * np.log(laws)).sum(axis=1))
    assert model.forecast([], 0).shape == (0, 3)


@pytest.mark.parametrize(
    ("laws", "expected"),
    [
        ([[0, 1], [1, 0]], [0.5, 0.5]),
        ([[0, 0.3, 0.7], [1, 0, 0], [1, 0, 0]], [0.5, 0.15, 0.35]),
        ([[0.5, 0.5], [0, 1]], [0, 1]),
        ([[1, 1e-17], [3e-17, 1]], [0.75, 0.25]),
        (np.roll(np.eye(400), 1, axis=1), np.full(400, 1 / 400)),
    ],
    ids=["period 2", "periodic with a choice", "absorbing", "nearly split", "a long cycle"],
)
def test_awkward_chains_have_their_stationary_law(laws, expected):
    np.testing.assert_allclose(first_order(laws).stationary(), expected, atol=1e-12)


@pytest.mark.parametrize(
    "split",
    [
        lambda: first_order([[1, 0, 0], [0.3, 0.3, 0.4], [0, 0, 1]]),
        lambda: from_parts([["00", "01"], ["10", "11"]], np.eye(2), alphabet="01"),
    ],
)
def test_several_closed_classes_are_an_error(split):
    for question in (split().stationary, split().entropy_rate):
        with pytest.raises(ValueError, match=r"not unique.*closed classes"):
            question()


def test_an_impossible_symbol_scores_minus_infinity():
    m = first_order([[0, 1], [1, 0]])
    np.testing.assert_array_equal(m.log_prob([0, 1, 1]), [math.log(0.5), 0, -np.inf])
    assert m.entropy_rate() == 0


def test_simulated_paths_have_their_probabilities(model):
    history, n = [2, 0, 1], 100_000
    paths = model.simulate(4, history=history, paths=n, rng=0)
    expected = n * np.exp(
        [
            model.log_prob([*history, *path])[3:].sum()
            for path in itertools.product(range(3), repeat=4)
        ]
    )
    observed = np.bincount(paths @ [27, 9, 3, 1], minlength=81)
    assert (abs(observed - expected) < 4.5 * np.sqrt(expected) + 2).all()


def test_simulation_on_many_symbols_follows_a_long_row():
    model = fit(np.random.default_rng(0).geometric(0.05, 300), order=0, alphabet=range(200))
    expected = 200_000 * model.probabilities[0]
    observed = np.bincount(model.simulate(200_000, rng=0), minlength=200)
    assert (abs(observed - expected) < 4.5 * np.sqrt(expected)).all()


def test_a_simulation_continues_from_its_history(model, monkeypatch):
    whole = model.simulate(300, rng=0)
    monkeypatch.setattr(chain, "_BLOCK", 2)
    rng = np.random.default_rng(0)
    first = model.simulate(1, rng=rng)
    np.testing.assert_array_equal([*first, *model.simulate(299, history=first, rng=rng)], whole)
    assert model.simulate(0).shape == (0,)
    assert model.simulate(1, paths=2).shape == (2, 1)


def test_nothing_depends_on_the_number_of_tasks(monkeypatch):
    def results():
        truth = studies.five_part_chain()
        paths = truth.simulate(1000, paths=7, rng=0)
        model = fit(mg.Sequences(paths))
        return paths.tolist(), model, model.log_likelihoods(paths).tolist()

    expected = results()
    monkeypatch.setattr(jit, "tasks", lambda work: 5)
    assert results() == expected


def test_saving_changes_nothing(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = mg.load(tmp_path / "model.npz")
    assert loaded == model
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.simulate(50, rng=0), model.simulate(50, rng=0))
    with pytest.raises(ValueError, match="read-only"):
        loaded.probabilities[0, 0] = 1


def test_an_inconsistent_record_is_refused(model):
    record = model._record()
    damage = [("n_parts", 0), ("n_parts", 10**6), ("order", 0), ("n", -1), ("pseudo_count", np.nan)]
    for name, array in record.items():
        if isinstance(array, np.ndarray):
            damage += [(name, array[:-1]), (name, array.astype(np.float32)), (name, array[None])]
            for place, value in itertools.product(
                (1, -1), (-2, 2**30 if name != "weights" else np.inf)
            ):
                damage.append((name, array.copy()))
                damage[-1][1][place] = value
    for name, value in damage:
        with pytest.raises(ValueError, match="the chain's"):
            mg.PartitionMarkov._restore(record | {name: value})


def test_the_repr_is_short_and_keeps_labels_as_text():
    model = fit(np.random.default_rng(0).integers(30, size=3000), order=2, method="fixed")
    assert len(repr(model).splitlines()) == 14
    assert "<b>" not in fit(["<b>", "$"] * 20)._repr_html_()


def test_written_parts_come_back(model):
    truth = ragged(np.random.default_rng(2))
    again = from_parts(truth.parts, truth.probabilities, alphabet=truth.alphabet)
    assert again.parts == truth.parts
    assert all(model.part_of(c) == i for i, part in enumerate(model.parts) for c in part)


@pytest.mark.parametrize(
    ("parts", "laws", "message"),
    [
        ([["00", "01"], ["10"]], np.eye(2), "'11' are in no part"),
        ([["0", "1"], ["10"]], np.eye(2), "'0' are listed twice"),
        ([["0", "1"], ["1"]], np.eye(2), "'1' are listed twice"),
        (["0", "1"], np.eye(2), "part 0 must be a list"),
        ([["0", "1"], []], np.eye(2), "part 1 must be a list"),
        ([], [], "no parts"),
        ([["0"], ["2"]], np.eye(2), "'2'"),
        ([["0"], [[None]]], np.eye(2), "holds a gap"),
        ([["0"], ["1"]], [[0.5, 0.5]], r"\(2, 2\)"),
        ([["0"], ["1"]], [[0.5, 0.5], [0.5, 0.6]], "part 1 must be 0 or more and sum to 1"),
        ([["0"], ["1"]], [[1.5, -0.5], [0.5, np.nan]], "part 0 must be 0 or more"),
    ],
)
def test_bad_parts_are_named(parts, laws, message):
    with pytest.raises(ValueError, match=message):
        from_parts(parts, laws, alphabet="01")


def test_bad_questions_are_named():
    m = studies.five_part_chain()
    with pytest.raises(ValueError, match="'x' at position 1"):
        m.predict_proba("0x012")
    with pytest.raises(ValueError, match="steps must be 0 or more"):
        m.forecast("0", -1)
    with pytest.raises(TypeError, match="n must be a whole number"):
        m.simulate(1e3)
    with pytest.raises(MemoryError, match="in pieces"):
        m.simulate(10**15)
    with pytest.raises(MemoryError, match="stationary"):
        m.forecast("0", 10**15)
