import numpy as np
import pytest

from mmgrid._tally import Tally, group_rows, group_times, sum_rows
from mmgrid_kernels import tally
from mmgrid_kernels.jit import In, Out, kernel, share


@kernel(parallel=True)
def _count(task: int, tasks: int, indices: In, private: Out, totals: Out) -> None:
    start, stop = share(len(indices), task, tasks)
    tally.add(private, totals, task, indices[start:stop], ((0, 0), (0, 0)))


@pytest.mark.parametrize("size", [1, 700, 10**6])
def test_tally_equals_bincount_whatever_the_tasks(size):
    rng = np.random.default_rng(size)
    table, expected = Tally(size), np.zeros(size, int)
    for tasks, n in [(1, 30), (2, 300_000), (5, 200_000), (1, 0), (3, 100)]:
        indices = (size * rng.random(n) ** 8).astype(np.int64)
        if tasks == 5:
            indices.sort()  # some tasks then count one index only
        _count(tasks, indices, table.private(tasks, n), table.totals)
        expected += np.bincount(indices, minlength=size)
    np.testing.assert_array_equal(table.counts(), expected)


@pytest.mark.parametrize("size", [2, 10**5])
def test_a_total_passes_two_to_the_32(size):
    table, indices = Tally(size), np.tile([0, 0, 0, 1], 10**5)
    table.totals[0] = 2**32 - 1
    _count(2, indices, table.private(2, len(indices)), table.totals)
    assert table.counts()[:2].tolist() == [2**32 + 299_999, 10**5]


def test_wide_counts_are_merged_before_they_can_wrap():
    table = Tally(1, wide=True)
    for _ in range(3):
        table.wide_tables(1, 2**31)[0, 0] += 2**31
    assert table.counts().tolist() == [3 * 2**31]


def test_private_tables_do_not_multiply_memory_on_many_cores():
    table = Tally(10**8)
    assert 0 < table.private(64, 10**9).nbytes <= table.totals.nbytes
    assert 0 < Tally(10**8, wide=True).wide_tables(64, 10**9).nbytes <= table.totals.nbytes


@pytest.mark.parametrize(
    ("n", "width", "low", "high", "dtype"),
    [
        (0, 2, 0, 2, np.uint8),
        (9, 0, 0, 2, np.uint8),
        (50_000, 3, 0, 4, np.uint8),
        (500, 90, 0, 3, np.uint8),
        (500, 4, -(2**62), 2**62, np.int64),
        (500, 5, -3, 5000, np.int64),
    ],
)
def test_group_rows_equals_unique(n, width, low, high, dtype):
    rng = np.random.default_rng(n)
    rows = rng.integers(low, high, (n, width)).astype(dtype)
    rows[:, : width // 2] = rows[rng.integers(0, 7, n), : width // 2]
    rows = np.concatenate([rows, rows[::3]])
    distinct, places = group_rows(rows)
    assert distinct.tolist() == [list(row) for row in sorted(set(map(tuple, rows.tolist())))]
    np.testing.assert_array_equal(distinct[places], rows)


def test_sum_rows_widens_its_weights():
    rows = np.array([[1, 0], [0, 1], [1, 0]])
    assert sum_rows(rows)[1].tolist() == [1, 2]
    assert sum_rows(rows, np.array([250, 1, 250], np.uint8))[1].tolist() == [1, 500]
    assert sum_rows(rows, np.array([2**60, 1, 1]))[1].tolist() == [1, 2**60 + 1]


@pytest.mark.parametrize(("lines", "size"), [(3, 2), (90, 3), (5, 2**31 - 1)])
def test_group_times_equals_group_rows(lines, size):
    codes = np.random.default_rng(0).integers(-1, size, (lines, 400), np.int32).repeat(100, axis=1)
    examples, places = group_times(list(codes))
    np.testing.assert_equal((codes.T[examples], places), group_rows(codes.T))
