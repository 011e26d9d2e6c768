import time

import numpy as np
import pytest

from mmgrid._threaded import map_on_threads, sort_in_place
from mmgrid_kernels import jit


@pytest.mark.parametrize("tasks", [1, 2, 5])
def test_sorting_on_any_number_of_threads(tasks, monkeypatch):
    monkeypatch.setattr(jit, "tasks", lambda work: tasks)
    values = np.random.default_rng(0).integers(1000, size=500_001)
    expected = np.sort(values)
    sort_in_place(values)
    np.testing.assert_array_equal(values, expected)


def test_results_keep_their_order_and_kernels_stay_on_their_thread():
    def slowly(number):
        time.sleep(0.002 * (number % 3))
        return number, jit.tasks(10**9)

    assert map_on_threads(slowly, 10**9, range(9)) == [(number, 1) for number in range(9)]


def test_threads_have_the_callers_error_state():
    def state(_):
        time.sleep(0.002)
        return np.geterr()["over"]

    with np.errstate(over="raise"):
        assert map_on_threads(state, 10**9, range(9)) == ["raise"] * 9


@pytest.mark.parametrize("kind", [IndexError, KeyboardInterrupt])
def test_the_first_error_is_raised(kind):
    def fail(number):
        time.sleep(0.01 * (number == 2))
        if number >= 2:
            raise kind(number)

    with pytest.raises(kind, match="2"):
        map_on_threads(fail, 10**9, range(9))
