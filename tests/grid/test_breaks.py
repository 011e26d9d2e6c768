import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mmgrid as mg
from mmgrid.grid import passes
from tests.grid import naive_binning as naive

SAMPLES = naive.UNTIED | naive.TIED


def sample(kind, n):
    return SAMPLES[kind](np.random.default_rng(n), n)


def axis_of(values, **options):
    return mg.make_axes(values, **options)[0]


def counts_of(values, **options):
    return mg.Grid.from_data(values, **options).counts


@pytest.mark.parametrize("n", [50, 70_001])
@pytest.mark.parametrize("kind", naive.UNTIED)
def test_quantiles_are_numpys(kind, n):
    values = sample(kind, n)
    expected = np.unique(np.quantile(values, np.linspace(0, 1, 38)))
    assert_array_equal(axis_of(values, bins=37, breaks="quantile").edges, expected)
    probs = [0.001, 0.5, 0.9]
    assert_array_equal(axis_of(values, probs=probs).edges, np.quantile(values, probs))


@pytest.mark.parametrize("kind", SAMPLES)
def test_passes_over_chunks_give_the_axes_of_a_sort(kind, monkeypatch):
    rng = np.random.default_rng(0)
    values = sample(kind, 4000).astype(float)
    values[rng.integers(4000, size=30)] = [np.nan, np.inf, -np.inf] * 10
    choices = [
        {"bins": 20, "breaks": breaks, "midpoints": "median"}
        for breaks in ("tails", "quantile", "equal")
    ] + [{"discrete": True}, {"discrete": False}, {"probs": [0, 0.3, 0.99]}]
    expected = [mg.make_axes(values, **options) for options in choices]
    # A poor sample and no room force every kind of refinement.
    monkeypatch.setattr(passes, "_SORTED_WHOLE", 30)
    monkeypatch.setattr(passes, "_SAMPLE", 30)
    monkeypatch.setattr(passes, "_MOST_GATHERED", 1)
    chunks = mg.Chunks(np.split(values, [0, 5, 1700, 1700, 3000]))
    assert [mg.make_axes(chunks, **options) for options in choices] == expected


CROWDED = {
    "two clusters": lambda rng, n: rng.normal(1e6 * rng.integers(2, size=n)),
    "forty clusters": lambda rng, n: rng.normal(rng.integers(40, size=n), 1e-7),
    "clusters and zeros": lambda rng, n: (
        rng.normal(1e9 * rng.integers(1, 3, n)) * rng.integers(2, size=n)
    ),
    "cents": lambda rng, n: rng.normal(0, 100, n).round(2),
    "sixty decades": lambda rng, n: 10 ** rng.uniform(-30, 30, n),
    "both ends": lambda rng, n: rng.beta(0.2, 0.2, n),
    "all of float64": lambda rng, n: rng.normal(rng.choice([-8e307, 8e307], n), 1e300),
    "subnormal": lambda rng, n: rng.normal(rng.integers(2, size=n) * 1e-290, 1e-315),
}


@pytest.mark.parametrize("bins", [30, 3000])
@pytest.mark.parametrize("kind", CROWDED)
def test_crowded_values_give_the_axes_and_counts_of_a_sort(kind, bins, monkeypatch):
    values = CROWDED[kind](np.random.default_rng(bins), (400_003, 2))
    values[::1001] = np.nan
    grid = mg.Grid.from_data(values[:, 1], bins=bins)
    assert_array_equal(grid.counts, naive.counts([grid.axes[0].edges], [values[:, 1]]))
    axes = mg.make_axes(values, bins=bins, midpoints="median")
    monkeypatch.setattr(passes, "_SORTED_WHOLE", len(values))
    assert mg.make_axes(values, bins=bins, midpoints="median") == axes


def test_a_tied_column_sorted_whole_beside_one_in_buckets():
    values = np.random.default_rng(0).normal(0, 100, (60_000, 3))
    values[:, 1] = values[:, 1].round(1)
    values[::1001] = np.nan
    options = {"bins": 1000, "midpoints": "median"}
    assert mg.make_axes(values, **options) == mg.make_axes(mg.Chunks([values]), **options)


def test_far_clusters_take_no_more_passes():
    values, opened = CROWDED["forty clusters"](np.random.default_rng(0), 10**6), []
    mg.make_axes(mg.Chunks(lambda: opened.append(1) or [values]), bins=100, breaks="quantile")
    assert len(opened) == 3  # the sample, the counts, and the wanted buckets


def test_dask_gives_the_local_axes():
    data = np.column_stack([sample(kind, 50_000) for kind in ("cauchy", "rain", "counts")])
    with dask.config.set(scheduler="synchronous"):
        spread = da.from_array(data, chunks=((10, 0, 30_000, 19_990), 2))
        assert mg.make_axes(spread, bins=30) == mg.make_axes(data, bins=30)


def test_medians_on_threads_leave_numpys_error_state_alone():
    x, before = np.random.default_rng(0).normal(size=(2_000_000, 2)), np.geterr()
    axes = mg.make_axes(x, bins=1000, breaks="equal", midpoints="median")
    assert np.geterr() == before
    low, high = axes[1].edges[500:502]
    assert axes[1].midpoints[500] == np.median(x[(x[:, 1] > low) & (x[:, 1] <= high), 1])


def test_equal_breaks_and_both_midpoints():
    values = sample("lognormal", 40_000) ** 0.1
    axis = axis_of(values, bins=7, breaks="equal")
    assert_array_equal(axis.edges, np.linspace(values.min(), values.max(), 8))
    assert_allclose(axis.midpoints, (axis.edges[1:] + axis.edges[:-1]) / 2)
    cells = naive.cells(axis.edges, values)
    medians = axis_of(values, bins=7, breaks="equal", midpoints="median").midpoints
    assert_array_equal(medians, [np.median(values[cells == cell]) for cell in range(7)])


@pytest.mark.parametrize(("n", "bins"), [(1000, 100), (100_000, 100), (300, 100)])
def test_tails_leave_five_rows_in_the_outer_cells(n, bins):
    counts = counts_of(sample("normal", n), bins=bins)
    assert counts[0] == counts[-1] == min(5, n // bins)


def test_tails_stretch_normal_scores_by_two_and_half_even_them():
    values, scores = sample("uniform", 100_000), stats.norm.ppf(np.arange(1, 10) / 10)
    probs = [0, *stats.norm.cdf(scores + np.linspace(scores[0], scores[-1], 9)), 1]
    assert_allclose(axis_of(values, bins=10).edges, np.quantile(values, probs))


@pytest.mark.parametrize(
    "law", [stats.lognorm(1), stats.lognorm(2), stats.pareto(2.5), stats.weibull_min(0.5)]
)
def test_defaults_keep_the_mean_and_far_quantiles_of_heavy_tails(law):
    values = law.rvs(10**6, random_state=np.random.default_rng(0))
    grid = mg.Grid.from_data(values, bins=100)
    assert grid.mean("x1") == pytest.approx(values.mean(), rel=0.01)
    assert grid.quantile("x1", 0.999) == pytest.approx(np.quantile(values, 0.999), rel=0.03)


@pytest.mark.parametrize("breaks", ["quantile", "tails"])
@pytest.mark.parametrize("bins", [2, 10, 300])
@pytest.mark.parametrize("kind", naive.TIED)
def test_ties_leave_no_empty_cell(kind, bins, breaks):
    values = sample(kind, 5000)
    grid = mg.Grid.from_data(values, bins=bins, breaks=breaks)
    axis = grid.axes[0]
    assert (grid.counts > 0).all()
    assert len(axis) <= max(bins, 3)
    if kind in ("rounded", "prices", "float32"):
        assert not axis.is_point.any()


@pytest.mark.parametrize("breaks", ["equal", "quantile", "tails"])
@pytest.mark.parametrize(
    ("kind", "atoms"), [("rain", [0]), ("clipped", [-1, 0.5]), ("inner atom", [0.25])]
)
def test_atoms_get_point_cells(kind, atoms, breaks):
    values = sample(kind, 50_000)
    grid = mg.Grid.from_data(values, bins=20, breaks=breaks)
    axis = grid.axes[0]
    assert axis.lower[axis.is_point].tolist() == atoms
    assert grid.counts[axis.is_point].tolist() == [(values == atom).sum() for atom in atoms]
    assert not axis_of(values, bins=20, breaks=breaks, discrete=False).is_point.any()


def test_the_rest_share_the_cells_that_an_atom_leaves():
    values = sample("rain", 1000)
    wet = np.quantile(values[values > 0], [0.25, 0.5, 0.75, 1])
    assert_array_equal(axis_of(values, bins=5, breaks="quantile").edges, [0, 0, *wet])


def test_rounded_edges_stand_halfway():
    values = np.repeat([0.5, 1.5, 2.5], [30, 31, 29])
    assert axis_of(values, bins=3, breaks="quantile").edges.tolist() == [0.5, 1, 2, 2.5]


def test_what_is_all_points():
    assert counts_of([0] * 30 + [1] * 31, bins=2, breaks="quantile").tolist() == [30, 31]
    assert axis_of([3.0, 1.0] * 4).labels == (1, 3)
    assert axis_of([True, True]).labels == (False, True)
    assert axis_of(pd.Categorical([5, 2], [5, 2])).labels == (2, 5)
    assert axis_of([0.5, 2.5], discrete=True).labels == (0.5, 2.5)
    assert axis_of(np.arange(10), bins=20).labels is None
    assert axis_of(np.arange(40) % 4, bins=3).labels is None


@pytest.mark.parametrize("value", [1e20, -0.0, 7, 0.1, 1.7e308])
@pytest.mark.parametrize("n", [1, 40_000])
def test_a_constant_is_one_point(value, n):
    grid = mg.Grid.from_data(np.full(n, value), breaks="equal")
    assert (grid.counts.tolist(), grid.axes[0].is_point.tolist()) == ([n], [True])
    assert grid.mean("x1") == value


def test_options_go_by_variable():
    data = dict(zip("abc", np.random.default_rng(0).random((3, 2000)), strict=True))
    assert mg.make_axes(data).shape == (9, 9, 9)
    assert mg.make_axes(data, bins=[4, 3, 2]).shape == (4, 3, 2)
    assert mg.make_axes(data, bins={"b": 3}, probs={"c": [0, 0.5, 1]}).shape == (9, 3, 2)
    assert mg.make_axes(data, probs=[[0, 1], [0, 0.5, 1], [0, 1]]).shape == (1, 2, 1)
    assert mg.make_axes(data, breaks={"a": [0, 0.5, 1]}, discrete=["c"]).shape == (2, 9, 2000)


def test_text_that_is_mostly_numbers_is_refused():
    flow = {"flow": ["1050", "1950", "Eqp", None, "15.5"]}
    with pytest.raises(ValueError, match=r"'flow'.*'Eqp'.*to_numeric.*discrete"):
        mg.make_axes(flow)
    with pytest.raises(ValueError, match=r"'flow'.*'Eqp'"):
        mg.make_axes(mg.Chunks([{"flow": [1.0, 2.0]}, {"flow": ["Eqp"]}]))
    with pytest.raises(ValueError, match="numbers as text"):
        mg.make_axes(["1.5", "2.5"])
    assert len(axis_of(flow, discrete="flow")) == 4
    assert axis_of(["10", "9", "01"]).labels == ("01", "9", "10")


def test_labels_are_found_across_chunks():
    chunks = [{"s": ["c"]}, {"s": [np.nan]}, {"s": []}, {"s": ["b", "a"]}]
    assert axis_of(mg.Chunks(chunks)).labels == ("a", "b", "c")


def test_a_source_must_repeat_itself():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="only once"):
        mg.make_axes(iter([rng.random(9)]))
    with pytest.raises(ValueError, match="not the same each time"):
        mg.make_axes(lambda: [rng.random(50_000)])
    spent = iter([rng.random(50_000)])
    with pytest.raises(ValueError, match="can be read only once"):
        mg.make_axes(lambda: spent)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.empty((0, 2)), {}, "empty"),
        (mg.Chunks([]), {}, "empty"),
        ({"a": [np.nan, np.inf]}, {}, "'a' has no finite value"),
        ({"a": pd.Series([None], dtype="str")}, {}, "'a' has no finite value"),
        ([-1e308, 1e308], {}, "further than float64"),
        ([1, 2], {"bins": 0}, "not 0"),
        ([1, 2], {"bins": 2.5}, "not 2.5"),
        ([1, 2], {"bins": 10**12}, "1,000,000,000,000 cells"),
        ([1, 2], {"bins": [0, 1, 2]}, "Edges go in breaks="),
        ([1, 2], {"bins": {"y": 2}}, "unknown variable 'y'"),
        ([1, 2], {"breaks": "even"}, "not 'even'"),
        ([1, 2], {"probs": [0, 50, 100]}, "from 0 to 1"),
        ([1, 2], {"midpoints": "mode"}, "not 'mode'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(data, options, message):
    with pytest.raises(ValueError, match=message):
        mg.make_axes(data, **options)
