import itertools
import tracemalloc

import dask
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmgrid as mg
from mmgrid import _cells
from mmgrid.grid import totals
from tests.grid import naive_binning as naive

EDGES = [np.linspace(0, 100, 11), np.array([0, 0, 3, 50, 50, 99.5]), np.geomspace(1, 127, 6)]


@pytest.fixture(params=["dense", "sparse"])
def _either_form(request, monkeypatch):
    monkeypatch.setattr(totals, "_BATCH", 700)
    if request.param == "sparse":
        monkeypatch.setattr(_cells, "DENSE_LIMIT", 1)
        monkeypatch.setattr(totals, "_LEAST_MERGED", 500)


def whole_numbers(n):
    return np.random.default_rng(n).integers(0, 105, (n, 3))


def unaligned(data):
    packed = np.zeros(len(data), [("pad", "u1"), ("row", data.dtype, 3)])
    packed["row"] = data
    return packed["row"]


def read_only(data):
    data.setflags(write=False)
    return data


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    read_only,
    unaligned,
    lambda data: np.asfortranarray(data)[::-1],
    lambda data: np.repeat(data, 2, axis=0)[::2],
    lambda data: data.astype(data.dtype.newbyteorder()),
]


@pytest.mark.parametrize("dtype", [*"bBhHiIlLefdg"])
def test_any_dtype_and_layout_counts_the_same(dtype):
    data = whole_numbers(20_011)
    expected = naive.counts(EDGES, data.T)
    for layout in LAYOUTS:
        grid = mg.Grid.from_data(layout(data.astype(dtype)), EDGES, outside="drop")
        assert_array_equal(grid.counts, expected)
        assert (grid.n_outside, grid.n_missing) == (len(data) - expected.sum(), 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32])
def test_the_extremes_of_each_integer_type(dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    assert mg.make_axes(np.array(ends, dtype), discrete=True)[0].labels == tuple(ends)


def test_float32_is_compared_as_float64():
    edges = np.linspace(0.1, 0.9, 9)
    values = edges.astype(np.float32)
    grid = mg.Grid.from_data(values, [edges], outside="drop")
    assert_array_equal(grid.counts, naive.counts([edges], [values]))


@pytest.mark.parametrize(
    "values",
    [[2**53 + 1, 0], np.array([-(2**63), 0]), np.array([2**64 - 1, 0], np.uint64), [2**70, 0]],
)
def test_integers_are_never_merged_in_silence(values):
    for axes in (None, [[-1e30, 1e30]]):
        with pytest.raises(ValueError, match=r"'id' has integers of 2\^53"):
            mg.Grid.from_data({"id": values}, axes)
    hidden = np.ma.array([2**62, 1], mask=[True, False])
    assert mg.Grid.from_data(hidden).n_missing == 1


@pytest.mark.usefixtures("_either_form")
@pytest.mark.parametrize("seed", range(4))
def test_any_order_and_chunking_counts_the_same(seed):
    rng = np.random.default_rng(seed)
    data = rng.uniform(-2, 104, (3000, 3)).round(seed)
    data[rng.random(data.shape) < 0.02] = np.nan
    data[rng.random(data.shape) < 0.01] = np.inf
    weights = rng.integers(0, 9, len(data))
    frame = pd.DataFrame({"w": weights, "a": data[:, 0], "b": data[:, 1], "c": data[:, 2]})
    cuts = [0, *np.sort(rng.integers(3000, size=5)), 3000]
    shuffled = frame.iloc[rng.permutation(3000)]
    chunks = (shuffled.iloc[a:b] for a, b in itertools.pairwise(cuts))
    grid = mg.Grid.from_chunks(chunks, EDGES, weights="w", outside="drop")
    assert_array_equal(grid.counts, naive.counts(EDGES, data.T, weights))
    assert grid.n_missing == weights[np.isnan(data).any(axis=1)].sum()
    assert grid.n + grid.n_missing + grid.n_outside == weights.sum()
    plain = mg.Grid.from_data(frame[["a", "b", "c"]], EDGES, outside="drop")
    assert_array_equal(plain.counts, naive.counts(EDGES, data.T))
    assert plain.n_missing == np.isnan(data).any(axis=1).sum()


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_with_labels_and_gaps(make):
    data = {
        "kind": ["b", "a", None, "b", "b", "a"],
        "wet": [True, False, True, None, True, True],
        "size": [1, 2, 1, 2, None, 2],
    }
    grid = mg.Grid.from_data(make(data))
    assert [axis.labels for axis in grid.axes] == [("a", "b"), (False, True), (1, 2)]
    assert (grid.counts.ravel().tolist(), grid.n_missing) == ([0, 1, 0, 1, 0, 0, 1, 0], 3)
    assert (
        mg.Grid.from_data(make({"extra": [0] * 6} | dict(reversed(data.items()))), grid.axes)
        == grid
    )


def test_weights_add_in_wide_types():
    assert mg.Grid.from_data([1, 1], weights=np.array([250, 250], np.uint8)).counts.tolist() == [
        500
    ]
    exact = mg.Grid.from_data([1, 1], weights=[2**60, 1])
    assert exact.n == 2**60 + 1
    mixed = mg.Chunks([{"x": [1], "w": [2]}, {"x": [1], "w": [0.5]}])
    assert mg.Grid.from_data(mixed, weights="w").n == 2.5
    first = mg.Grid.from_data(np.array([[5, 0], [7, 1]]), weights="x1", bins=2)
    assert (first.names, first.counts.tolist()) == (("x2",), [5, 7])


def test_float_weights_do_not_depend_on_threads():
    rng = np.random.default_rng(0)
    data, weights = rng.uniform(1, 99, (100_000, 3)), rng.lognormal(0, 5, 100_000)
    many, threads = mg.Grid.from_data(data, EDGES, weights=weights), numba.get_num_threads()
    assert_allclose(many.counts, naive.counts(EDGES, data.T, weights))
    numba.set_num_threads(1)
    try:
        assert mg.Grid.from_data(data, EDGES, weights=weights) == many
    finally:
        numba.set_num_threads(threads)


def days():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "level": rng.standard_normal(2000) * np.linspace(0.1, 3, 2000),
            "rain": rng.standard_normal(2000).round(1) * (np.arange(2000) > 900),
            "site": np.array([*"mczab"])[rng.integers(np.linspace(1, 5.9, 2000).astype(int))],
            "count": rng.poisson(np.linspace(0, 3, 2000)),
            "w": rng.integers(1, 4, 2000),
        }
    )
    frame.loc[5, ["level", "site"]] = 99, None
    axes = [
        mg.Axis("level", edges=[-1, 0, 0.5, 1], midpoints=[-0.1, 0.2, 0.6]),
        mg.Axis("rain", edges=[0, 0, 1]),
        mg.Axis("site", labels=["m", "c"]),
        mg.Axis("count", labels=[0, 2]),
    ]
    return frame, mg.Axes(axes)


@pytest.mark.usefixtures("_either_form")
@pytest.mark.parametrize("weights", [None, "w"])
def test_extended_grids_add_to_the_grid_of_all_rows(weights):
    frame, axes = days()
    whole = mg.Grid.from_data(frame, axes, weights=weights, outside="extend")
    complete = frame.dropna()
    assert whole.axes["level"].edges.tolist() == [
        complete.level.min(),
        0,
        0.5,
        complete.level.max(),
    ]
    assert whole.axes["rain"].edges.tolist() == [frame.rain.min(), 0, 0, frame.rain.max()]
    assert whole.axes["site"].labels == tuple("mcabz")
    assert whole.axes["count"].labels == tuple(np.unique(frame["count"]))
    assert whole == mg.Grid.from_data(frame, whole.axes, weights=weights)
    parts = [frame[start : start + 400] for start in range(0, 2000, 400)]
    daily = [mg.Grid.from_data(part, axes, weights=weights, outside="extend") for part in parts]
    assert sum(daily) == sum(daily[::-1]) == whole
    assert mg.Grid.from_chunks(parts[::-1], axes, weights=weights, outside="extend") == whole


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reach", [0.01, 2, 4])
def test_every_task_finds_its_rows_off_the_axes(reach, weighted):
    rng = np.random.default_rng(0)
    x, edges = rng.normal(size=(300_001, 2)), np.linspace(-reach, reach, 7)
    x[::97, 0], x[-1] = np.nan, 9
    options = {"weights": rng.integers(5, size=len(x)) if weighted else None}
    grown = mg.Grid.from_data(x, [edges] * 2, outside="extend", **options)
    clipped = mg.Grid.from_data(x.clip(-reach, reach), [edges] * 2, **options)
    assert_array_equal(grown.counts, clipped.counts)
    assert (grown.n_missing, grown.axes[1].edges[-1]) == (clipped.n_missing, 9)
    complete = x[~np.isnan(x[:, 0])].ravel()
    with pytest.raises(ValueError, match=f"the value {complete[abs(complete) > reach][0]},"):
        mg.Grid.from_data(x, [edges] * 2, **options)


def test_dask_frames_count_as_local_ones():
    frame, axes = days()
    spread = dd.from_pandas(frame, npartitions=5)
    kept = spread.map_partitions(lambda part: part[(part.index < 400) | (part.index >= 800)])
    with dask.config.set(scheduler="synchronous"):
        for options in ({"axes": axes, "outside": "extend"}, {"bins": 4, "weights": "w"}):
            assert mg.Grid.from_data(kept, **options) == mg.Grid.from_data(
                kept.compute(), **options
            )


def test_one_cell_counts_past_two_to_the_32():
    rows = np.broadcast_to(np.float64(0.5), 2**28)
    grid = mg.Grid.from_data(rows, [[0, 1, 2]])
    assert sum([grid] * 17).counts.tolist() == [17 * 2**28, 0]
    heavy = mg.Grid.from_data([0.5] * 3, [[0, 1]], weights=np.full(3, 2**32 - 1, np.uint32))
    assert heavy.counts.tolist() == [3 * (2**32 - 1)]


def test_grids_add_by_name():
    grid = mg.Grid.from_data(whole_numbers(50), bins=[2, 3, 4])
    assert_array_equal((grid + grid.marginal("x3", "x1", "x2")).counts, 2 * grid.counts)
    with pytest.raises(ValueError, match="only one grid has 'x3'"):
        grid + grid.marginal("x1", "x2")


@pytest.mark.parametrize(
    "other",
    [{"edges": [0, 1.5, 2]}, {"edges": [0, 1, 2, 3]}, {"labels": [1]}, {"edges": [0, 1, 1, 2]}],
)
def test_incompatible_axes_name_the_variable(other):
    one, two = (mg.Axis("flow", **cells) for cells in ({"edges": [0, 1, 2]}, other))
    with pytest.raises(ValueError, match="'flow' are incompatible"):
        mg.Grid.from_data([1], one) + mg.Grid.from_data([1], two)


def test_many_variables_are_counted_sparsely():
    data = np.random.default_rng(0).random((3000, 12))[np.arange(6000) // 2]
    grid = mg.Grid.from_data(data, bins=100, breaks="quantile")
    assert len(grid.cells.mass) == 3000
    expected = naive.counts([grid.axes[2].edges, grid.axes[9].edges], data.T[[2, 9]])
    assert_array_equal(grid.marginal("x3", "x10").counts, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ">f8"])
def test_a_memory_map_is_not_copied(dtype, tmp_path):
    data = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (3_000_000, 3))
    data[:] = np.random.default_rng(0).random(data.shape, np.float32)
    mg.Grid.from_data(data[:100_000], bins=10)
    tracemalloc.start()
    grid = mg.Grid.from_data(data, bins=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert grid.n == len(data)
    assert peak < 0.1 * data.nbytes


@pytest.mark.parametrize(
    ("data", "axes", "options", "message"),
    [
        ({"x": [0.5, 7.0]}, [[0, 1]], {}, "'x' has the value 7.0.*outside='extend'.*'drop'"),
        ([np.inf, 0.5, 1], None, {}, "the value inf.*outside="),
        ([np.inf], [[0, 1]], {"outside": "extend"}, "infinite.*outside='drop'"),
        (["a", "b"], mg.Axis("s", labels=["a"]), {}, "'s' has the value 'b'"),
        ([2], mg.Axis("n", labels=[1, 3]), {}, "'n' has the value 2"),
        ({"q": ["1", "Eqp"]}, [[0, 1]], {"outside": "drop"}, "'q'.*'Eqp'"),
        ([], [[0, 1]], {}, "empty"),
        (np.zeros((2, 2)), [[0, 1]], {}, "edges for 1 variables"),
        ([1], [[0, 1]], {"bins": 3}, "bins= chooses axes"),
        ([1], None, {"outside": "clip"}, "not 'clip'"),
        ([1, 2], None, {"weights": [1]}, "1 weights for 2 rows"),
        ([1, 2], None, {"weights": [1, -1]}, "one is -1"),
        ([1, 2], None, {"weights": [1, None]}, "one is nan"),
        ([1, 2], None, {"weights": [2**62, 2**62]}, "too large"),
        ({"x": [1]}, None, {"weights": "w"}, "no column 'w'"),
        (mg.Chunks([[1]]), None, {"weights": [1]}, "given by its name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(data, axes, options, message):
    with pytest.raises(ValueError, match=message):
        mg.Grid.from_data(data, axes, **options)
