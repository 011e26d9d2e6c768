import numpy as np
import pytest

from mmgrid_kernels import lanes
from mmgrid_kernels.jit import In, Out, kernel


@kernel
def _integers(left: In, right: In, out: Out) -> int:
    a, b = lanes.load(left, 1), lanes.load(right, 1)
    lanes.store(out, 0, (a * b + 3 - b) >> 5)
    lanes.store(out, 8, a << 3 & b | 1)
    lanes.store(out, 16, lanes.where(a > b, lanes.lesser(a, 7), lanes.greater(a, b)))
    lanes.store(out, 24, lanes.gather(left, lanes.bitcast(b & 7, np.uint32)))
    return lanes.bits_of(a < b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integers_wrap_shift_and_compare_as_numpys(dtype):
    left, right = np.random.default_rng(0).integers(2**32, size=(2, 9)).astype(dtype)
    out, a, b = np.empty(32, dtype), left[1:], right[1:]
    assert _integers(left, right, out) == (a < b) @ 2 ** np.arange(8)
    chosen = np.where(a > b, np.minimum(a, 7), np.maximum(a, b))
    expected = (a * b + 3 - b) >> 5, a << 3 & b | 1, chosen, left[b & 7]
    np.testing.assert_array_equal(out, np.concatenate(expected))


@kernel
def _floats(values: In, out: Out) -> None:
    lanes.store(out, 0, lanes.lesser(lanes.narrowed(lanes.load(values, 0) * 2 - 0.1), 5))


def test_floats_round_once_and_nan_gives_way():
    values = np.array([np.nan, np.inf, -np.inf, -1e300, 0.1, -0.3, 2.5, 2.6])
    _floats(values, out := np.empty(8, np.float32))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out, np.fmin((values * 2 - 0.1).astype(np.float32), 5))
