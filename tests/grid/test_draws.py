import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmgrid as mg
from tests.grid.random_grids import as_sparse, random_grid, random_points


@pytest.mark.parametrize("seed", range(8))
def test_draws_follow_the_cdf_and_never_leave_the_support(seed):
    grid = random_grid(seed)
    draws, points = grid.rvs(20_000, rng=seed), random_points(grid)
    assert (grid.pdf(draws) > 0).all()
    shares = [(draws <= point).all(axis=1).mean() for point in points]
    assert_allclose(shares, grid.cdf(points), atol=0.015)
    assert_array_equal(as_sparse(grid).rvs(100, rng=seed), draws[:100])


def test_a_cell_one_float_wide_is_open_below():
    grid = mg.Grid.from_counts([0, 1], [[0, 1, np.nextafter(1, 2)]])
    assert (grid.rvs(100, rng=0) > 1).all()


def test_text_labels_come_back_as_themselves():
    axes = [mg.Axis("x", edges=[0, 1, 2]), mg.Axis("sky", labels=["fog", "sun"])]
    grid = mg.Grid.from_counts(np.eye(2), axes)
    draws = grid.rvs(50, rng=0)
    assert draws[:, 1].tolist() == ["fog" if x <= 1 else "sun" for x in draws[:, 0]]
    assert_array_equal(grid.pdf(draws), 0.5)


def test_sizes():
    grid = random_grid(2)
    assert grid.rvs(0).shape == (0, 2)
    with pytest.raises(ValueError, match="at least 0"):
        grid.rvs(-1)
    with pytest.raises(MemoryError, match="in batches"):
        grid.rvs(10**14)
