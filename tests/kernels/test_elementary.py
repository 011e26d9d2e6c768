import numpy as np

from mmgrid_kernels import elementary
from mmgrid_kernels.jit import In, Out, kernel


@kernel
def _log_and_exp(x: In, logs: Out, exps: Out) -> None:
    for i in range(len(x)):
        logs[i] = elementary.log(x[i])
    for i in range(len(x)):
        exps[i] = elementary.exp(x[i])


def log_and_exp(x):
    logs, exps = np.empty((2, len(x)))
    _log_and_exp(np.asarray(x), logs, exps)
    return logs, exps


def test_log_matches_numpy_over_the_whole_range_and_near_one():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 10**5)), rng.uniform(0.5, 2, 10**5), [1.0]])
    np.testing.assert_allclose(log_and_exp(x)[0], np.log(x), rtol=6e-16, atol=0)


def test_log_of_zero_is_finite():
    assert 0.0 * log_and_exp([0.0])[0][0] == 0.0


def test_exp_matches_numpy_and_saturates():
    x = np.random.default_rng(0).uniform(-708, 709, 10**5)
    np.testing.assert_allclose(log_and_exp(x)[1], np.exp(x), rtol=6e-16, atol=0)
    ends = log_and_exp([-np.inf, -800.0, 0.0, 800.0, np.inf, np.nan])[1]
    np.testing.assert_array_equal(ends, [0, 0, 1, np.inf, np.inf, np.nan])
