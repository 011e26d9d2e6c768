"""MixedMarkov as a model: the talk's procedure, the defaults, and what is asked of a fit."""

import functools
import itertools
import pickle

import numpy as np
import pytest

import mmgrid as mg
from benchmarks import mixed_studies as studies
from mmgrid.markov import horizon, paths
from tests.markov import naive_mixed as naive

TALK = {"joint_order": 1, "marginal_order": 2, "copula": "checkerboard", "split": True}
KINDS = ["talk", "default", "repaired", "mixture", "checkerboard mixture"]


@functools.cache
def pair():
    return studies.own_memories(4001, np.random.default_rng(0), series=2)


@functools.cache
def fitted(kind):
    """A model of each kind, and its data."""
    rng = np.random.default_rng(0)
    rows, options = {
        "talk": (pair(), TALK),
        "default": (pair(), {}),
        "repaired": (studies.lagged_copy(2000, rng), {}),
        "mixture": (studies.common_factor(600, rng, 10), {}),
        "checkerboard mixture": (studies.common_factor(600, rng, 10), {"copula": "checkerboard"}),
    }[kind]
    return mg.MixedMarkov.fit(rows, **options), rows


def joint_table(model, history):
    table = np.zeros([len(chain.alphabet) for chain in model.marginals])
    table[tuple(np.transpose(model.joint.alphabet.labels))] = model.joint.predict_proba(
        list(map(tuple, history.tolist()))
    )
    return table


@pytest.mark.parametrize("method", ["greedy", "merge", "fixed", "tree", "mdl"])
def test_the_talks_three_steps(method):
    rows = pair()
    model = mg.MixedMarkov.fit(rows, **TALK, method=method)
    joint = mg.PartitionMarkov.fit(list(map(tuple, rows[:2000].tolist())), order=1, method=method)
    first = mg.PartitionMarkov.fit(rows[2000:3000, 0], order=2, method=method)
    second = mg.PartitionMarkov.fit(rows[3000:4000, 1], order=2, method=method)
    assert (model.joint, model.marginals, model.repaired) == (joint, (first, second), ())
    assert model.n_parameters == 8 * joint.n_parts + 2 * (first.n_parts + second.n_parts)
    for t in range(10, 16):
        targets = first.predict_proba(rows[:t, 0]), second.predict_proba(rows[:t, 1])
        expected = naive.checkerboard(joint_table(model, rows[:t]), targets)
        np.testing.assert_allclose(model.predict_proba(rows[:t]), expected, atol=1e-12)


def test_the_talk_counts_parameters_for_rows_never_seen():
    twins = np.repeat(pair()[:, :1], 2, axis=1)
    model = mg.MixedMarkov.fit(twins, **TALK)
    assert len(model.joint.alphabet) == 9
    assert np.isfinite(model.log_prob(pair())).all()


def test_parts_refine_the_joint_and_marginal_partitions():
    model, _ = fitted("talk")
    expected = {}
    for state in itertools.product(itertools.product(range(3), repeat=2), repeat=2):
        own = [
            chain.part_of(s) for chain, s in zip(model.marginals, np.transpose(state), strict=True)
        ]
        key = (model.joint.part_of(list(state)), *own)
        assert model.part_of(state) == key
        expected.setdefault(key, []).append(state)
    assert list(model.parts) == [expected[key] for key in sorted(expected)]
    for key, states in expected.items():
        assert model.parts[key] == states
        assert len({model.predict_proba(state).tobytes() for state in states}) == 1


def test_default_law_has_the_joint_odds_ratios_and_the_long_margins():
    model, rows = fitted("default")
    for t in range(8):
        targets = [chain.predict_proba(rows[:t, i]) for i, chain in enumerate(model.marginals)]
        expected = naive.odds_ratio(joint_table(model, rows[:t]), targets)
        np.testing.assert_allclose(model.predict_proba(rows[:t]), expected, atol=1e-10)


def test_repaired_margin_combines_the_leader_and_its_own_long_memory():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(6000, 2))
    for t, draw in enumerate(rng.random(6000)):
        rows[t, 1] = rows[t - 1, 0] if draw < 0.45 else rows[t - 3, 1] if draw < 0.9 else rows[t, 1]
    model = mg.MixedMarkov.fit(rows, joint_order=1, marginal_order=3)
    assert "x2" in model.repaired
    short = mg.PartitionMarkov.fit(rows[:, 1], order=1)
    for t in range(5, 10):
        target = joint_table(model, rows[:t]).sum(axis=0) / short.predict_proba(rows[:t, 1])
        target *= model.marginals[1].predict_proba(rows[:t, 1])
        np.testing.assert_allclose(model.predict_proba(rows[:t]).sum(axis=0), target / target.sum())


def test_the_joint_chain_comes_back_when_it_knows_all():
    model, rows = fitted("repaired")
    for t in range(1, 9):
        np.testing.assert_allclose(
            model.predict_proba(rows[:t]), joint_table(model, rows[:t]), atol=0.03
        )
    assert model.predict_proba([1, 0], variables="x2") == pytest.approx([0.1, 0.9], abs=0.02)


@pytest.mark.parametrize(
    ("make", "rival", "least"),
    [
        (studies.own_memories, studies.joint_loss, 0.1),
        (studies.own_memories, studies.independent_loss, 0.1),
        (studies.lagged_copy, studies.joint_loss, -0.015),
        (studies.independent, studies.independent_loss, -0.015),
    ],
)
def test_gain_on_held_out_rows(make, rival, least):
    rows = make(8000, np.random.default_rng(11))
    assert rival(rows, 5600) - studies.mixed_loss(rows, 5600) >= least


def test_a_leader_four_rows_ahead_is_found():
    rows = studies.lagged_copy(6000, np.random.default_rng(0))
    rows[:, 1] = np.roll(rows[:, 1], 3)
    assert studies.mixed_loss(rows, 4000) < np.log(2) + 0.325 + 0.04


@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_the_predictions_with_gaps_summed_out(kind):
    model, rows = fitted(kind)
    rows = np.where(np.random.default_rng(0).random(rows[:25].shape) < 0.15, np.nan, rows[:25])
    rows[12] = np.nan
    expected = []
    for t, row in enumerate(rows):
        law = model.predict_proba(rows[:t])
        assert law.sum() == pytest.approx(1, abs=1e-12)
        assert law.min() > 0
        cell = tuple(slice(None) if np.isnan(b) else int(b) for b in row)
        expected.append(np.nan if np.isnan(row).all() else np.log(law[cell].sum()))
    np.testing.assert_allclose(model.log_prob(rows), expected)
    assert model.log_likelihood(rows) == pytest.approx(np.nansum(expected))


@pytest.mark.parametrize("kind", KINDS)
def test_forecast_is_what_simulated_paths_do(kind):
    model, rows = fitted(kind)
    forecast = model.forecast(rows, 4, variables=[1, 0], rng=0)
    np.testing.assert_allclose(forecast[0], model.predict_proba(rows, variables=[1, 0]))
    drawn = model.simulate(4, history=rows, paths=4000, rng=0)
    seen = np.zeros(forecast.shape)
    np.add.at(seen, (np.arange(4), drawn[..., 1], drawn[..., 0]), 1 / len(drawn))
    np.testing.assert_allclose(seen, forecast, atol=0.03)


def test_forecast_sums_over_every_future(monkeypatch):
    model, rows = fitted("talk")
    expected = np.zeros((3, 3))
    for future in itertools.product(np.ndindex(3, 3), repeat=2):
        longer = np.vstack([rows[:5], future])
        expected += np.exp(model.log_prob(longer)[5:].sum()) * model.predict_proba(longer)
    np.testing.assert_allclose(model.forecast(rows[:5], 3)[2], expected)
    monkeypatch.setattr(horizon, "_MOST_EXACT_CELLS", 0)
    np.testing.assert_allclose(model.forecast(rows[:5], 3, rng=0)[2], expected, atol=0.01)
    assert model.forecast(rows, 0).shape == (0, 3, 3)


def test_simulation_does_not_depend_on_what_is_remembered(monkeypatch):
    model, _ = fitted("default")
    path = model.simulate(2000, rng=0)
    monkeypatch.setattr(paths, "_REMEMBERED_BYTES", 2000)
    np.testing.assert_array_equal(model.simulate(2000, rng=0), path)
    assert [model.simulate(n).shape for n in (0, 1)] == [(0, 2), (1, 2)]


def test_forty_series():
    rows = studies.common_factor(1500, np.random.default_rng(0))
    model = mg.MixedMarkov.fit(rows[:1000])
    assert -model.log_prob(rows)[1000:].mean() < studies.independent_loss(rows, 1000) - 1
    path = model.simulate(1000, rng=0)
    forecasts = [model.predict_proba(path[:t], variables=[2, 39]) for t in range(len(path))]
    seen = np.bincount(2 * path[:, 2] + path[:, 39]).reshape(2, 2) / len(path)
    np.testing.assert_allclose(np.mean(forecasts, axis=0), seen, atol=3 * 0.5 / len(path) ** 0.5)
    assert path.mean(axis=1).std() > 2 * 0.5 / 40**0.5  # twice that of independent series
    assert model.predict(rows, variables=["x3", "x40"]).shape == (2, 2)
    for call in model.predict_proba, model.predict, functools.partial(model.forecast, steps=1):
        with pytest.raises(MemoryError, match="variables="):
            call(rows)
    assert "Parts" in repr(model.parts)
    with pytest.raises(MemoryError, match="part_of"):
        len(model.parts)
    assert np.isfinite(mg.MixedMarkov.fit(rows[:300], **TALK).log_prob(rows[-50:])).all()


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_pickling_change_nothing(kind, tmp_path):
    model, rows = fitted(kind)
    model.save(tmp_path / "model.npz")
    for copy in mg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy == model
        assert repr(copy) == repr(model)
        np.testing.assert_array_equal(copy.log_prob(rows[:50]), model.log_prob(rows[:50]))


@pytest.mark.parametrize(
    ("kind", "field", "damage"),
    [
        ("talk", "rows", lambda rows: rows + 1),
        ("talk", "rows", lambda rows: rows * 0),
        ("talk", "rows", lambda rows: rows[:, :1]),
        ("talk", "weights", lambda weights: weights[:-1]),
        ("talk", "weights", lambda weights: weights * np.nan),
        ("talk", "copula", str.upper),
        ("talk", "shorts", lambda shorts: [fitted("repaired")[0].marginals[0], None]),
        ("talk", "series", lambda series: series[:1] * 2),
        ("mixture", "factors", lambda factors: factors[1:]),
        ("mixture", "priors", lambda priors: -priors),
        ("mixture", "joint", lambda joint: fitted("talk")[0].joint),
    ],
)
def test_an_inconsistent_record_is_refused(kind, field, damage):
    record = fitted(kind)[0]._record()
    with pytest.raises(ValueError, match=r"agree|one name"):
        mg.MixedMarkov._restore({**record, field: damage(record[field])})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copula": "gaussian"}, "copula must be one of"),
        ({"method": "best"}, "method must be one of"),
        ({"joint_order": -1}, "joint_order must be 0 or more"),
        ({"marginal_order": 1.5}, "marginal_order must be a whole number"),
        ({"split": 0.5}, "split must be True or False"),
        ({"marginal_order": 20}, "too few rows for marginal_order=20"),
        ({"joint_order": 10, "split": True}, "too few rows for joint_order=10"),
        ({**TALK, "marginal_order": 5}, "split=True leaves that chain only 5"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mg.MixedMarkov.fit(pair()[:20], **options)


@pytest.mark.parametrize("n", [1, 2, 5, 8, 30])
@pytest.mark.parametrize("method", ["mdl", "fixed"])
@pytest.mark.parametrize("largest_order", [False, True])
def test_few_rows_give_a_proper_model(n, method, largest_order):
    rows, order = pair()[:n], min(n - 1, 6) if largest_order else None
    model = mg.MixedMarkov.fit(rows, method=method, joint_order=order, marginal_order=order)
    assert model.predict_proba(rows).sum() == pytest.approx(1)
    assert np.isfinite(model.log_prob(rows[::-1])).all()
