"""What MixedMarkov takes and returns: tables of every kind, gaps, recordings, and real units."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mmgrid as mg
from benchmarks import mixed_studies as studies
from mmgrid.markov import coupling, memo, series

fit = mg.MixedMarkov.fit
ROWS = studies.own_memories(600, np.random.default_rng(0), series=2)
NAMED = {"x1": ROWS[:, 0], "x2": ROWS[:, 1]}


@functools.cache
def plain():
    return fit(ROWS)


@functools.cache
def weather():
    """Skewed wind, rain with an atom at zero, whole counts and labels; and their model."""
    rng = np.random.default_rng(0)
    wind = rng.lognormal(size=8000)
    table = {
        "wind": wind,
        "rain": np.maximum(wind * rng.lognormal(size=8000) - 1.2, 0),
        "gusts": rng.poisson(4, size=8000),
        "sky": np.where(wind > 1, "grey", "clear"),
    }
    return fit(table, bins=3), table


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.asfortranarray(ROWS, np.int8),
        lambda: ROWS.astype(np.float32),
        ROWS.tolist,
        lambda: NAMED,
        lambda: pd.DataFrame(NAMED),
        lambda: pl.DataFrame(NAMED),
        lambda: pa.table(NAMED),
        lambda: iter(np.split(ROWS, [0, 1, 3, 3, 200])),
        lambda: mg.Chunks([pd.DataFrame(NAMED)[:9], pd.DataFrame(NAMED)[9:][["x2", "x1"]]]),
    ],
)
def test_any_form_gives_the_same_model_and_scores(make):
    assert fit(make()) == plain()
    np.testing.assert_array_equal(plain().log_prob(make()), plain().log_prob(ROWS))


def test_a_memory_map_is_read_in_pieces(tmp_path, monkeypatch):
    model, scores = plain(), plain().log_prob(ROWS)
    monkeypatch.setattr(series, "_PIECE", 97)
    monkeypatch.setattr(coupling, "_VALUES_AT_ONCE", 200)
    np.save(tmp_path / "rows.npy", ROWS)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert fit(mapped) == model
    np.testing.assert_array_equal(model.log_prob(mapped), scores)


@pytest.mark.parametrize("copula", coupling.COPULAS)
@pytest.mark.parametrize("order", [0, 1, 3])
def test_remembered_scores_are_those_worked_out_afresh(copula, order, monkeypatch):
    rng = np.random.default_rng(order)
    rows = np.column_stack([rng.choice(3, (50_000, 2), p=[0.9, 0.07, 0.03]), np.zeros(50_000)])
    rows[rng.random(rows.shape) < 0.02] = np.nan
    rows[5:9] = np.nan
    options = {"joint_order": min(order, 1), "marginal_order": order, "method": "fixed"}
    model = fit(np.column_stack([ROWS, np.zeros(len(ROWS))]), copula=copula, **options)
    monkeypatch.setattr(memo, "_TIMES_AT_ONCE", 40_000)
    first, again = model.log_prob(rows), model.log_prob(rows)
    monkeypatch.setattr(memo, "_MOST_WINDOWS", 1)
    expected = pickle.loads(pickle.dumps(model)).log_prob(rows)
    np.testing.assert_array_equal([first, again], [expected, expected])


def test_progress_is_shown_only_when_asked(capsys):
    fit(ROWS)
    assert not capsys.readouterr().err
    assert fit(ROWS, progress=True) == plain()
    assert "model" in capsys.readouterr().err


@pytest.mark.parametrize(
    "form", [np.asarray, functools.partial(pd.DataFrame, columns=["x1", "x2"])]
)
@pytest.mark.parametrize("piece", [50, 1 << 20])
def test_no_context_spans_two_recordings(form, piece, monkeypatch):
    monkeypatch.setattr(series, "_PIECE", piece)
    recordings = np.split(ROWS, [100, 100, 101, 350])
    many = mg.Sequences([form(rows) for rows in recordings])
    model = fit(many, marginal_order=2)
    own = mg.Sequences([rows[:, 0] for rows in recordings])
    assert model.marginals[0] == mg.PartitionMarkov.fit(own, order=2)
    for scores, rows in zip(model.log_prob(many), recordings, strict=True):
        np.testing.assert_array_equal(scores, model.log_prob(rows))
    assert model.log_likelihood(many) == pytest.approx(sum(map(model.log_likelihood, recordings)))


def test_each_margin_uses_every_value_of_its_column():
    rows = ROWS.astype(float)
    rows[::3, 1] = np.nan
    model = fit(rows, marginal_order=2)
    assert model.marginals[0] == mg.PartitionMarkov.fit(ROWS[:, 0], order=2)
    assert (model.marginals[1].n, model.joint.n >= 400) == (400, True)
    assert (
        fit(np.nan_to_num(rows, nan=-9), marginal_order=2, missing=-9).n_parameters
        == model.n_parameters
    )


def test_series_that_are_never_seen_together():
    rows = np.where(np.arange(600)[:, None] // 300 == [0, 1], ROWS, np.nan)
    law = fit(rows).predict_proba(ROWS)
    np.testing.assert_allclose(law, np.outer(law.sum(axis=1), law.sum(axis=0)))


def test_labels_of_different_kinds_keep_their_order_and_type():
    levels = ["low", "mid", "high", "extreme"]
    frame = pd.DataFrame(
        {
            "level": pd.Categorical.from_codes(ROWS[:, 0], levels, ordered=True),
            "wet": ROWS[:, 1] > 0,
            "code": np.array([10**15, -7, 3])[ROWS[:, 1]],
        }
    )
    model = fit(frame)
    grid = model.predict(frame[["code", "wet", "level"]])
    assert [axis.labels for axis in grid.axes] == [tuple(levels), (False, True), (-7, 3, 10**15)]
    np.testing.assert_array_equal(grid.counts, model.predict_proba(frame.iloc[-model.order :]))
    assert list(map(type, model.simulate(1, rng=0)[0])) == [str, bool, int]
    assert np.isfinite(model.log_prob(model.simulate(20, rng=0))).all()


def test_a_given_alphabet_sets_the_order_and_allows_unseen_symbols():
    model = fit(ROWS, alphabet={"x2": [3, 2, 1, 0]})
    assert np.isfinite(model.log_likelihood([[0, 3]]))
    np.testing.assert_allclose(model.predict(ROWS).counts, model.predict_proba(ROWS)[:, ::-1])


def test_one_column_is_its_own_chain():
    chain = mg.PartitionMarkov.fit(ROWS[:, 0], order=3)
    model = fit(ROWS[:, 0], marginal_order=3)
    np.testing.assert_allclose(model.log_prob(ROWS[:, :1]), chain.log_prob(ROWS[:, 0]))


@pytest.mark.parametrize("options", [{}, {"copula": "checkerboard", "split": True}, {"bins": 3}])
def test_a_constant_column_changes_nothing(options):
    model = fit({**NAMED, "still": np.full(600, 2.5)}, **options)
    assert model.predict_proba([], variables="still") == pytest.approx([1])
    assert (model.simulate(5, rng=0)[:, 2] == 2.5).all()


def test_bins_cut_at_even_quantiles_and_outer_cells_are_open():
    model, table = weather()
    np.testing.assert_allclose(
        model.cuts["wind"].edges, np.quantile(table["wind"], np.arange(4) / 3)
    )
    assert model.cuts.names == ("wind", "rain", "gusts")
    top = {"wind": [5, 1e9], "rain": [0, 0], "gusts": [0, -1], "sky": ["grey"] * 2}
    first, second = (model.log_prob({x: [values[i]] for x, values in top.items()}) for i in (0, 1))
    assert first == second
    assert fit(table, bins={"wind": 2, "rain": 4}).cuts.names == ("wind", "rain")


@pytest.mark.parametrize("variables", [None, ["gusts", "rain", "wind"]])
def test_answers_in_real_units_follow_the_training_values(variables):
    model, table = weather()
    grid = model.predict(table, variables=variables)
    rows = dict(zip(model.names, model.simulate(40_000, rng=0).T, strict=True))
    for name, level in [("wind", 0.3), ("wind", 8), ("rain", 0), ("rain", 20), ("gusts", 7)]:
        observed = np.mean(table[name] > level)
        assert grid.marginal(name).sf(level) == pytest.approx(observed, rel=0.1)
        assert np.mean(rows[name] > level) == pytest.approx(observed, rel=0.15)
        assert grid.mean(name) == pytest.approx(table[name].mean(), rel=0.05)
    assert set(rows["gusts"]) <= set(table["gusts"])


def test_a_grid_sums_back_to_the_cells_probabilities():
    model, table = weather()
    names = ["wind", "rain"]
    corners = np.stack(np.meshgrid(*(model.cuts[x].upper for x in names), indexing="ij"), axis=-1)
    expected = model.predict_proba(table, variables=names).cumsum(axis=0).cumsum(axis=1)
    cdf = model.predict(table, variables=names).cdf(corners.reshape(-1, 2))
    np.testing.assert_allclose(cdf, expected.ravel())


def test_many_cut_series_get_fewer_cells_or_a_refusal():
    values = np.random.default_rng(0).exponential(size=(3000, 12))
    model = fit(values, bins=2)
    grid = model.predict(values, variables=range(4))
    assert grid.marginal("x4").sf(4.0) == pytest.approx(np.mean(values[:, 3] > 4), rel=0.15)
    with pytest.raises(MemoryError, match="variables="):
        model.predict(values)


def test_cuts_survive_chunks_gap_markers_and_saving(tmp_path):
    values = np.random.default_rng(0).normal(size=(500, 2))
    values[::7, 0] = np.nan
    model = fit(values, bins=3)
    assert fit(mg.Chunks(np.split(values, [3, 200])), bins=3) == model
    marked = fit(np.nan_to_num(values, nan=-999), bins=3, missing=-999)
    marked.save(tmp_path / "model.npz")
    loaded = mg.load(tmp_path / "model.npz")
    assert loaded.predict(values) == pickle.loads(pickle.dumps(model)).predict(values)
    assert loaded.log_prob([[-999, 0]]) == model.log_prob([[np.nan, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(np.random.default_rng(0).random((5000, 2))), r"'x1' looks continuous.*bins=3"),
        (lambda: fit({"a": ROWS[:, 0], "b": np.arange(600) % 99 / 10}), "'b' looks continuous"),
        (lambda: fit(np.arange(200).reshape(-1, 2)), "looks continuous"),
        (lambda: fit([[0.1, 0.7], [0.4, 0.2]]), "looks continuous"),
        (lambda: fit({"a": [0, 1], "b": [None, None]}), "'b' has nothing to fit"),
        (lambda: fit(np.empty((0, 2))), "no rows"),
        (lambda: fit(mg.Sequences([])), "no rows"),
        (lambda: fit(iter([ROWS]), bins=2), "can be read only once"),
        (lambda: fit(ROWS, bins={"wind": 3}), "bins= names 'wind'"),
        (lambda: fit(ROWS, bins=[3, 3, 3]), "bins= has 3 values"),
        (lambda: plain().log_prob([[0, 0], [0, 7]]), "symbol 7 at row 1 of 'x2'"),
        (lambda: plain().predict_proba(np.zeros((4, 3))), "has 3 columns"),
        (lambda: plain().predict_proba({"x1": [0]}), "no column 'x2'"),
        (lambda: plain().predict(ROWS, variables="x3"), "unknown variable 'x3'"),
        (lambda: plain().predict(ROWS, variables=[0, "x1"]), "only once"),
        (lambda: plain().predict(ROWS, variables=[]), "variables= is empty"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
