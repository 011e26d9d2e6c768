import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from mmgrid import _cells
from mmgrid._cells import DenseCells, SparseCells, collect

SHAPES = [(7,), (1, 5), (4, 3, 5), (2, 1, 3, 2), (12, 3, 2100), (3,) * 10]


@pytest.fixture(params=SHAPES, ids=str)
def table(request):
    rng = np.random.default_rng(len(request.param))
    return rng.integers(1, 9, request.param) * (rng.random(request.param) < 0.6)


@pytest.fixture(params=["dense", "sparse", "always sparse"])
def hold(request, monkeypatch):
    if request.param == "always sparse":
        monkeypatch.setattr(_cells, "DENSE_LIMIT", 0)
    if request.param == "dense":
        return DenseCells
    return lambda table: SparseCells(table.shape, np.argwhere(table), table[table != 0])


def test_occupied_cells_come_in_order(table, hold):
    coordinates, mass = hold(table).occupied()
    assert_array_equal(coordinates, np.argwhere(table))
    assert_array_equal(mass, table[table != 0])
    assert hold(table).total == table.sum()


def test_marginals_keep_the_order_asked_for(table, hold):
    for size in range(1, table.ndim + 1):
        axes = np.random.default_rng(size).permutation(table.ndim)[:size].tolist()
        expected = np.einsum(table, range(table.ndim), axes)
        assert_array_equal(hold(table).marginal(axes).dense(), expected, strict=True)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_transform_is_a_matrix_product(table, hold, form):
    rng = np.random.default_rng(0)
    for axis, n in enumerate(table.shape):
        matrix = rng.random((n, 4)) * (rng.random((n, 4)) < 0.5) * [1, 0, 1, 1]
        expected = np.moveaxis(np.tensordot(table, matrix, (axis, 0)), -1, axis)
        assert_allclose(hold(table).transform(axis, form(matrix)).dense(), expected)
        assert_allclose(hold(table).contract(axis, matrix.T), np.moveaxis(expected, axis, 0))


def test_slices(table, hold):
    for axis, n in enumerate(table.shape):
        kept = np.arange(n)[::2]
        assert_array_equal(
            hold(table).select(axis, kept).dense(), table.take(kept, axis), strict=True
        )
        cropped = hold(table).crop(axis, n - 1, np.array([0.25])).dense()
        assert_array_equal(cropped, table.take([n - 1], axis) / 4)
        if table.ndim > 1:
            assert_array_equal(hold(table).fix(axis, n - 1).dense(), table.take(n - 1, axis))


def test_lookup_finds_full_and_empty_cells(table, hold):
    everywhere = np.argwhere(table >= 0)[::-1]
    assert_array_equal(hold(table).lookup(everywhere.T.astype(np.int32)), table.ravel()[::-1])


def test_embedding_and_adding(table, hold):
    shape = [n + 1 for n in table.shape]
    moved = hold(table).embed(shape, [np.arange(n, 0, -1) for n in table.shape])
    assert_array_equal(moved.dense(), np.pad(np.flip(table), (1, 0)))
    assert_array_equal((hold(table) + hold(np.flip(table))).dense(), table + np.flip(table))


def test_counts_stay_exact_beyond_floats(hold):
    cells = hold(np.array([[2**60, 1], [1, 2]]))
    assert cells.marginal([0]).dense().tolist() == [2**60 + 1, 3]
    assert cells.marginal([1]).dense().tolist() == [2**60 + 1, 3]
    with pytest.raises(OverflowError, match="too large"):
        hold(np.array([2**62])) + hold(np.array([2**62]))


@pytest.mark.parametrize("high", [9, 2**45])
def test_sums_of_a_large_table_are_exact(high):
    table = np.random.default_rng(0).integers(high, size=(300, 2, 300))
    for kept in [0], [1], [2], [0, 1], [1, 2]:
        expected = np.einsum(table, range(3), kept)
        assert_array_equal(DenseCells(table).marginal(kept).dense(), expected, strict=True)


def test_a_huge_table_is_sparse_and_refuses_to_be_dense():
    cells = collect((100,) * 10, np.array([[99] * 10, [0] * 10, [99] * 10]), np.array([1, 2, 3]))
    assert cells.mass.tolist() == [2, 4]
    with pytest.raises(MemoryError, match=r"100 x 100 .* GB.*marginal"):
        cells.dense()
