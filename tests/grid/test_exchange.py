"""Grids against the real boost-histogram, hist, NumPy and xarray."""

import json

import boost_histogram as bh
import hist
import numpy as np
import pytest
import uhi.io.json

import mmgrid as mg


def around(values):
    """The values, and the floats on either side of each."""
    return np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return {
        "rain": rng.choice([0, 0, 0.5, 1, 2, 2.5, 3], 500),
        "soil": rng.choice(["$clay$", "<sand>"], 500),
        "storms": rng.choice([-1, 0, 7], 500),
        "wet": rng.random(500) < 0.5,
    }


@pytest.fixture(scope="module")
def mixed(rows):
    axes = [
        mg.Axis("rain", edges=[0, 0, 1, 2, 2, 3]),
        mg.Axis("soil", labels=["<sand>", "$clay$"]),
        mg.Axis("storms", labels=[-1, 0, 7]),
        mg.Axis("wet", labels=[False, True]),
    ]
    return mg.Grid.from_data(rows, axes)


@pytest.mark.parametrize("library", [hist.Hist, bh.Histogram])
def test_a_histogram_of_a_grid_counts_the_same_rows_alike(mixed, rows, library):
    h = library(mixed)
    np.testing.assert_array_equal(h.values(), mixed.counts)
    assert [axis.name for axis in h.axes] == list(mixed.names)
    h.reset().fill(*rows.values())
    np.testing.assert_array_equal(h.values(), mixed.counts)
    assert mg.Grid.from_histogram(h) == mixed


@pytest.mark.parametrize(
    "edges", [[-1, 0, 0.1, 0.3], [0, 0, 1, 1, 2, 2], [-1e300, 1e-300, 5], [3, 3]]
)
def test_values_beside_edges_keep_their_cells_on_the_way_out(edges):
    x = around(np.array(edges, float))
    g = mg.Grid.from_data({"x": x}, {"x": edges}, outside="drop")
    h = hist.Hist(g)
    assert mg.Grid.from_histogram(h) == g
    h.reset().fill(x)
    assert h.values().tolist() == g.counts.tolist()


def test_weights_and_missing_rows_survive_json():
    g = mg.Grid.from_data({"x": [0.5, 1, np.nan]}, {"x": [0, 1, 2]}, weights=[0.25, 1.5, 2])
    text = json.dumps(g, default=uhi.io.json.default)
    assert mg.Grid.from_histogram(json.loads(text, object_hook=uhi.io.json.object_hook)) == g


@pytest.mark.parametrize("labels", [[0.1, 2.5], [1, 2**40], [0, 1]])
def test_numeric_labels_come_back_as_numbers(labels):
    g = mg.Grid.from_counts([1, 3], mg.Axis("x", labels=labels))
    assert mg.Grid.from_histogram(hist.Hist(g)).axes[0].labels == tuple(labels)


def test_a_histogram_does_not_write_to_its_grid():
    g = mg.Grid.from_counts([1, 3], mg.Axis("x", labels=["a", "b"]))
    h = hist.Hist(g).fill(["a"])
    back = mg.Grid.from_histogram(h)
    h.fill(["a"])
    assert (g.counts.tolist(), back.counts.tolist()) == ([1, 3], [2, 3])


def test_what_no_histogram_can_hold_is_refused():
    with pytest.raises(ValueError, match="not distinct"):
        hist.Hist(mg.Grid.from_counts([1, 3], mg.Axis("x", labels=[1, "1"])))
    with pytest.raises(ValueError, match="no float lies in cell 1"):
        hist.Hist(mg.Grid.from_counts([1, 0, 1], [[0, 0, 5e-324, 5e-324]]))


@pytest.mark.parametrize(
    "axis",
    [
        bh.axis.Regular(10, 0, 1),
        bh.axis.Regular(1, 0, 1),
        bh.axis.Regular(1000, -7, 993),
        bh.axis.Regular(50, 1.7e9, 1.7e9 + 1),
        bh.axis.Regular(30, -0.3, 2.7),
        bh.axis.Regular(10, -1, 1, underflow=False, overflow=False),
        bh.axis.Regular(6, 1e-3, 1e3, transform=bh.axis.transform.log),
        bh.axis.Variable([-1, 0, 0.1, 3]),
        bh.axis.Variable([-1, 0, 0.1, 3], overflow=False),
        bh.axis.Variable([-np.inf, 0, 0.1, 3, np.inf]),
    ],
    ids=repr,
)
def test_values_beside_edges_keep_their_cells_on_the_way_in(axis):
    edges = axis.edges[np.isfinite(axis.edges)]
    x = around(np.append(edges, edges.round(3)))
    h = bh.Histogram(axis, storage=bh.storage.Int64()).fill(x)
    g = mg.Grid.from_histogram(h, outside="drop")
    assert g.n + g.n_outside == h.sum(flow=True)
    np.testing.assert_allclose(g.axes[0].edges, edges, rtol=1e-14, atol=1e-12)
    assert g.counts.tolist() == mg.Grid.from_data(x, g.axes, outside="drop").counts.tolist()


@pytest.mark.parametrize("edges", [[0, 1, 2, 3], [0, 0, 0, 1, 3], [0, 1, 3, 3]])
def test_numpys_last_bin_is_closed_and_its_void_bins_go(edges):
    x = np.array([0, 0, 1, 1, 1, 2, 3.0])
    g = mg.Grid.from_histogram(np.histogram(x, edges))
    assert g == mg.Grid.from_data(x, g.axes)
    assert (g.axes[0].edges[0], g.axes[0].edges[-1], g.n) == (0, 3, 7)


def test_circular_and_growing_axes_are_read():
    axes = bh.axis.Regular(4, 0, 360, circular=True), bh.axis.Regular(1, 0, 1, growth=True)
    g = mg.Grid.from_histogram(bh.Histogram(*axes).fill([90, 450], [2, 2]))
    assert g.where(x1=90).pdf(2) == pytest.approx(1)


def test_numpys_three_forms_agree():
    x = np.random.default_rng(0).integers(0, 5, (200, 2))
    g = mg.Grid.from_histogram(np.histogramdd(x, (4, 2)), names=["a", "b"])
    assert g == mg.Grid.from_histogram(np.histogram2d(*x.T, (4, 2)), names=["a", "b"])
    line = mg.Grid.from_histogram(np.histogramdd(x[:, :1], 4), names="a")
    assert line == g.marginal("a")
    assert g.where(a=1).n == (x[:, 0] == 1).sum()


def test_a_density_is_read_as_one():
    density = np.histogram([0.5, 0.6, 4.0, 5.0], [0, 1, 10], density=True)
    np.testing.assert_allclose(mg.Grid.from_histogram(density).counts, [0.5, 0.5])


def test_flow_bins_are_never_dropped_silently():
    h = hist.Hist.new.Reg(2, 0, 2, name="x").StrCat(["a"], name="s").Weight()
    h.fill([-1, 0.5, 2, 0.5], ["a", "a", "a", "other"], weight=[1, 2, 4, 8])
    with pytest.raises(ValueError, match=r"holds 13 in flow bins.*outside='drop'"):
        mg.Grid.from_histogram(h)
    g = mg.Grid.from_histogram(h, outside="drop")
    assert (g.names, g.n, g.n_outside) == (("x", "s"), 2, 13)


def test_integer_and_category_axes_become_labels():
    h = bh.Histogram(
        bh.axis.Integer(1, 4, metadata="floor"),
        bh.axis.IntCategory([9, 2]),
        bh.axis.StrCategory([], growth=True),
    ).fill([1, 3, 3], [9, 2, 2], ["z", "a", "a"])
    g = mg.Grid.from_histogram(h)
    assert g.names == ("floor", "x2", "x3")
    assert [axis.labels for axis in g.axes] == [(1, 2, 3), (2, 9), ("a", "z")]
    assert g.pdf([3, 2, "a"]) == pytest.approx(2 / 3)
    assert g.mean("floor") == pytest.approx(7 / 3)


@pytest.mark.parametrize(
    ("histogram", "message"),
    [
        (np.ones(3), "This is a ndarray"),
        ((), "np.histogram"),
        (([1, 2], [0, 1]), "do not fit"),
        (([1, 2], [2, 1, 0]), "must increase"),
        (([1, -2], [0, 1, 2]), "0 or more"),
        (([1], [0, np.inf]), "no bin of finite width"),
        (bh.Histogram(bh.axis.Regular(2, 1, 0)), "fall"),
        (bh.Histogram(bh.axis.Regular(2, 0, 1), storage=bh.storage.Mean()), "Mean storage"),
    ],
)
def test_what_is_no_table_of_counts_is_refused(histogram, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.Grid.from_histogram(histogram)


def test_xarray_selects_by_real_values_and_labels(mixed):
    table = mixed.quantile("rain", [0.5, 0.9], given=["soil", "storms"])
    array = table.to_xarray()
    assert (array.name, array.dims) == ("rain", ("p", "soil", "storms"))
    cell, given = array.sel(p=0.9, soil="$clay$", storms=7), mixed.where(soil="$clay$", storms=7)
    assert (cell.item(), cell.support.item()) == (given.quantile("rain", 0.9), given.n)


def test_xarray_has_a_cdf_at_the_upper_edges_and_writes_netcdf(tmp_path):
    array = mg.Grid.from_counts([1, 3], {"support": [0, 1, 5]}).table("cdf").to_xarray()
    assert array.sel(support=1).item() == 0.25
    assert array.support_lower.values.tolist() == [0, 1]
    array.to_netcdf(tmp_path / "cdf.nc", engine="scipy")
