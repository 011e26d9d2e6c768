import numpy as np
import pytest

from mmgrid_kernels.overlap import overlaps


def matrix(source, target):
    room = len(source) + len(target)
    old, new, shares = np.empty(room, int), np.empty(room, int), np.empty(room)
    n = overlaps(np.array(source, float), np.array(target, float), old, new, shares)
    result = np.zeros((len(source) - 1, len(target) - 1))
    np.add.at(result, (old[:n], new[:n]), shares[:n])
    return result


def test_by_eye():
    np.testing.assert_allclose(matrix([0, 0.5, 1], [0, 0.2, 1]), [[0.4, 0.6], [0, 1]])


@pytest.mark.parametrize("seed", range(20))
def test_one_law_is_carried_to_the_other_even_with_empty_intervals(seed):
    rng = np.random.default_rng(seed)
    source, target = (np.r_[0, np.sort(rng.integers(0, 7, n)) / 6, 1] for n in (5, 8))
    shares = matrix(source, target)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(np.diff(source) @ shares, np.diff(target), atol=1e-15)
