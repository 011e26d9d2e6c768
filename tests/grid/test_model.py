import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmgrid as mg
from mmgrid._cells import collect
from tests.grid.random_grids import as_sparse, random_grid

EDGES = [[0, 1, 2], [0, 1]]


def huge_grid():
    axes = mg.Axes(mg.Axis(f"x{i}", edges=range(101)) for i in range(1, 11))
    rows = np.random.default_rng(0).integers(100, size=(50, 10))
    return mg.Grid(collect(axes.shape, rows, np.ones(50, int)), axes, n_missing=3)


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", np.uint64, np.float16, np.float32])
def test_counts_of_any_type_and_layout_are_copied(dtype):
    counts = np.array([[1, 0], [1, 1]], dtype).T
    grid = mg.Grid.from_counts(counts, [[0, 1, 2]] * 2)
    counts[:] = 0
    assert grid.counts.tolist() == [[1, 1], [0, 1]]
    assert grid.n == 3
    assert not grid.counts.flags.writeable


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2], r"shape \(2,\), but the axes have \(2, 1\)"),
        ([[1], [-2]], r"cell \(1, 0\) holds -2"),
        ([[np.nan], [1]], r"cell \(0, 0\) holds nan"),
        ([[np.inf], [1]], "too large"),
        ([[1e308], [1e308]], "too large"),
        ([[2**62], [2**62]], "too large"),
        ([["1"], ["2"]], "must be numbers"),
        (np.ma.array([[1], [2]], mask=[[1], [0]]), "masked"),
    ],
)
def test_bad_counts_say_what_is_wrong(counts, message):
    with pytest.raises(ValueError, match=message):
        mg.Grid.from_counts(counts, EDGES)


def test_the_total_of_a_large_table_is_exact():
    counts = np.random.default_rng(0).integers(2**40, size=(601, 503))
    assert mg.Grid.from_counts(counts, [range(602), range(504)]).n == counts.sum()


def test_a_grid_without_mass_has_counts_but_no_law():
    empty = mg.Grid.from_counts([[0], [0]], EDGES)
    assert empty.marginal("x1").table("frequency").values.tolist() == [0, 0]
    for ask in empty.pdf, empty.cdf, empty.sf, empty.rvs, empty.mean, empty.level_set:
        with pytest.raises(ValueError, match="has no mass"):
            ask(1)


def test_grids_add_with_the_rows_left_out():
    days = [{"x": [0.5, np.nan]}, {"x": [1.5, 9, 0.1]}, {"x": [np.nan, 2]}]
    total = sum(mg.Grid.from_data(day, [[0, 1, 2]], outside="drop") for day in days)
    assert total == mg.Grid.from_chunks(days, [[0, 1, 2]], outside="drop")
    assert (total.counts.tolist(), total.n_missing, total.n_outside) == ([2, 2], 2, 1)
    assert repr(total).startswith("Grid of 2 cells, n = 4, n_missing = 2, n_outside = 1\n  x: ")
    with pytest.raises(TypeError):
        total + 1


@pytest.mark.parametrize("make", [huge_grid, *(lambda s=s: random_grid(s) for s in range(6))])
def test_saving_and_pickling_change_nothing(make, tmp_path):
    grid = make()
    grid.save(tmp_path / "grid.npz")
    for copy in mg.load(tmp_path / "grid.npz"), pickle.loads(pickle.dumps(grid)):
        assert copy == grid
        assert (copy.n, type(copy.n), copy.n_missing) == (grid.n, type(grid.n), grid.n_missing)
        assert_array_equal(copy.rvs(9, rng=0), grid.rvs(9, rng=0))


def test_equality_is_of_mass_however_it_is_held():
    assert as_sparse(random_grid(4)) == random_grid(4)
    assert mg.Grid.from_counts([[1], [2]], EDGES) != mg.Grid.from_counts([[1], [3]], EDGES)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("coordinates", lambda rows: rows + 100),
        ("coordinates", lambda rows: -rows),
        ("coordinates", lambda rows: rows[:, 1:]),
        ("coordinates", lambda rows: rows / 2),
        ("mass", lambda mass: mass[1:]),
        ("mass", lambda mass: -mass),
        ("axes", lambda axes: list(axes)),
        ("n_missing", lambda n: "3"),
        ("n_outside", lambda n: -1),
    ],
)
def test_an_inconsistent_file_is_refused(field, damage, tmp_path, monkeypatch):
    record = huge_grid()._record()
    monkeypatch.setattr(mg.Grid, "_record", lambda _: {**record, field: damage(record[field])})
    huge_grid().save(tmp_path / "grid.npz")
    with pytest.raises(ValueError, match="cannot load"):
        mg.load(tmp_path / "grid.npz")


def test_what_must_be_dense_refuses_and_points_to_marginal():
    grid = huge_grid()
    assert "(50 occupied)" in repr(grid)
    for ask in (
        lambda: grid.counts,
        lambda: grid.table("cdf"),
        lambda: grid.smooth(),
        lambda: grid.level_set(0.5),
        lambda: grid.mean("x1", given=grid.names[1:]),
    ):
        with pytest.raises(MemoryError, match=r"GB.*g\.marginal"):
            ask()


def test_more_variables_than_an_array_has_axes():
    rows = np.random.default_rng(0).integers(2, size=(200, 80))
    grid = mg.Grid.from_data(rows)
    assert_allclose(grid.where(x80=1).mean("x3"), rows[rows[:, 79] == 1, 2].mean())
    assert grid.pdf(rows[0]) == 1 / 200


MILLION_ROWS = """
import numpy as np, mmgrid as mg
rows = np.random.default_rng(0).random((10**6, 10))
edges = np.linspace(0, 1, 101)
grid = mg.Grid.from_data(rows, [edges] * 10)
pair = lambda x: np.histogram2d(x[:, 6], x[:, 1], [edges, edges])[0]
assert (grid.marginal("x7", "x2").counts == pair(rows)).all()
chosen = rows[(rows[:, 4] > edges[40]) & (rows[:, 4] <= edges[41])]
assert (grid.where(x5=0.405).marginal("x7", "x2").counts == pair(chosen)).all()
assert grid.cdf([edges[90]] * 10) == (rows <= edges[90]).all(axis=1).mean()
assert grid.sf([edges[10]] * 10) == (rows > edges[10]).all(axis=1).mean()
assert (grid.pdf(grid.rvs(1000, rng=0)) > 0).all()
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_million_rows_of_ten_variables_are_exact_in_little_memory():
    kibibytes = subprocess.check_output([sys.executable, "-c", MILLION_ROWS], text=True)
    assert 1024 * int(kibibytes) < 1.2e9
