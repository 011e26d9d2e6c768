import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmgrid as mg
from tests.grid.random_grids import as_sparse, random_grid

SIDES = {"cdf": 1, "sf": -1}


@pytest.mark.parametrize("of", SIDES)
@pytest.mark.parametrize("seed", range(16))
def test_points_lie_on_their_level(seed, of):
    grid = random_grid(seed, continuous=True)
    for p in 0.01, 0.5, 0.97, 1:
        points = grid.level_set(p, of=of)
        assert len(np.unique(points, axis=0)) == len(points) > 0
        assert_allclose(getattr(grid, of)(points), p, rtol=1e-9)
        assert_array_equal(as_sparse(grid).level_set(p, of=of), points)


@pytest.mark.parametrize("of", SIDES)
@pytest.mark.parametrize("seed", range(24))
def test_points_bound_the_region_even_across_atoms(seed, of):
    grid, nudge = random_grid(seed), SIDES[of] * 1e-7
    for p in 0.013, 0.51, 0.97:
        points = grid.level_set(p, of=of)
        assert (getattr(grid, of)(points + nudge) >= p - 1e-12).all()
        assert (getattr(grid, of)(points - nudge) < p).all()


@pytest.mark.parametrize("of", SIDES)
@pytest.mark.parametrize("seed", range(24))
def test_a_curve_runs_right_and_down_one_cell_at_a_time(seed, of):
    grid = random_grid(seed, 2)
    x, y = grid.level_set(0.31, of=of).T
    for values, axis in (x, grid.axes[0]), (y[::-1], grid.axes[1]):
        assert (np.diff(values) >= 0).all()
        lines = np.union1d(axis.lower, axis.upper)
        assert not ((values[:-1, None] < lines) & (lines < values[1:, None])).any()


def test_independent_uniforms_give_hyperbolas():
    grid = mg.Grid.from_counts(np.ones((40, 25)), [np.linspace(0, 1, 41), np.linspace(0, 1, 26)])
    curve = grid.level_set(0.21)
    assert_allclose(curve.prod(axis=1), 0.21)
    assert_allclose(curve[[0, -1]], [[0.21, 1], [1, 0.21]])
    assert_allclose((1 - grid.level_set(0.21, of="sf")).prod(axis=1), 0.21)


def test_discrete_variables_give_a_staircase():
    axes = [mg.Axis("a", labels=[0, 1, 2]), mg.Axis("b", labels=[0, 10, 20])]
    curve = mg.Grid.from_counts(np.ones((3, 3)), axes).level_set(0.3)
    assert curve.tolist() == [[0, 20], [1, 20], [1, 10], [2, 10], [2, 0]]


def test_a_plateau_is_bounded_from_below():
    grid = mg.Grid.from_counts(np.diag([1, 0, 1]), [[0, 1, 2, 3]] * 2)
    assert grid.level_set(0.5).tolist() == [[1, 3], [1, 2], [1, 1], [2, 1], [3, 1]]


def test_one_variable_gives_its_quantile():
    grid = mg.Grid.from_counts([1, 3], [[0, 1, 4]])
    assert grid.level_set(0.5).tolist() == grid.level_set(0.5, of="sf").tolist() == [[2]]


@pytest.mark.parametrize("p", [0, 1.5, np.nan, [0.1, 0.2]])
def test_p_is_one_positive_probability(p):
    with pytest.raises(ValueError, match="one probability above 0"):
        random_grid(0).level_set(p)


def test_other_functions_and_text_labels_have_no_level_set():
    with pytest.raises(ValueError, match="'cdf' or 'sf', not 'pdf'"):
        random_grid(0).level_set(0.5, of="pdf")
    with pytest.raises(ValueError, match=r"g.where\(\{'sky': 'fog'\}\)"):
        mg.Grid.from_counts([1, 1], mg.Axis("sky", labels=["fog", "sun"])).level_set(0.5)
