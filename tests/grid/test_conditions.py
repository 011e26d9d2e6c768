import numpy as np
import pytest
from numpy.testing import assert_allclose

import mmgrid as mg
from mmgrid import _cells
from tests.grid.random_grids import as_sparse, random_grid, random_points

AXES = [
    mg.Axis("rain", edges=[0, 0, 2, 6]),
    mg.Axis("sky", labels=["fog", "haze", "sun"]),
    mg.Axis("gusts", labels=[0, 1, 5]),
]
COUNTS = np.arange(27).reshape(3, 3, 3)


@pytest.fixture(params=["dense", "sparse"])
def hold(request, monkeypatch):
    if request.param == "dense":
        return lambda grid: grid
    monkeypatch.setattr(_cells, "DENSE_LIMIT", 1)
    return as_sparse


@pytest.fixture
def weather(hold):
    return hold(mg.Grid.from_counts(COUNTS, AXES))


def test_a_value_picks_its_cell_and_removes_the_variable(weather):
    assert weather.where(rain=0) == mg.Grid.from_counts(COUNTS[0], AXES[1:])
    assert weather.where(rain=2) == weather.where({0: np.float32(0.1)})
    assert weather.where({"gusts": 5}, rain=6) == mg.Grid.from_counts(COUNTS[2, :, 2], AXES[1])
    assert weather.where() == weather


def test_a_range_is_open_below_and_closed_above(weather):
    wet = weather.where(rain=(0, np.inf))
    assert wet.axes["rain"].edges.tolist() == [0, 2, 6]
    assert wet.n == COUNTS[1:].sum()
    assert weather.where(rain=(-np.inf, 0)).n == COUNTS[0].sum()
    assert weather.where(gusts=(0, 5)).axes["gusts"].labels == (1, 5)


def test_a_range_cuts_cells_in_proportion(weather):
    part = weather.where(rain=(1, 3), sky="sun", gusts=0)
    assert part.axes["rain"].edges.tolist() == [1, 2, 3]
    assert part.counts.tolist() == [15 / 2, 24 / 4]


def test_a_set_keeps_those_labels(weather):
    expected = mg.Grid.from_counts(COUNTS[0, ::2], [mg.Axis("sky", labels=["fog", "sun"]), AXES[2]])
    assert weather.where(rain=0, sky={"sun", "fog"}) == expected
    assert weather.where(rain=0, sky=["sun", "fog", "sun"]) == expected
    assert weather.where(gusts={0, 5}).n == COUNTS[..., ::2].sum()


def test_a_tuple_that_is_a_label_is_a_value():
    grid = mg.Grid.from_counts([[1], [2]], [mg.Axis("site", labels=[(0, 1), (2, 3)]), [0, 1]])
    assert grid.where(site=(2, 3)).n == 2


@pytest.mark.parametrize("seed", range(8))
def test_a_range_up_to_a_value_is_the_talks_conditional_cdf(seed, hold):
    grid = hold(random_grid(seed, 2))
    v, points = grid.quantile("x2", 0.6), random_points(grid)
    joint = grid.cdf(np.minimum(points, [np.inf, v]))
    assert_allclose(grid.where(x2=(-np.inf, v)).cdf(points), joint / grid.cdf([np.inf, v]))


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"rain": 7}, "rain = 7 is in no cell"),
        ({"rain": np.nan}, "rain = nan is in no cell"),
        ({"gusts": 2}, "gusts = 2 is in no cell"),
        ({"sky": "hail"}, "'hail' is not a label"),
        ({"rain": (7, 9)}, "no cell of 'rain'"),
        ({"rain": (3, 1)}, "no cell of 'rain'"),
        ({"rain": (1, 2, 3)}, "cannot read"),
        ({"sky": ("fog", "sun")}, "set of labels"),
        ({"gusts": [0, 5]}, "ambiguous"),
        ({"rain": 0, "sky": "fog", "gusts": {0}}, "no mass is left"),
        ({"rain": 0, "sky": "fog", "gusts": 1}, "leave a variable free"),
        ({"rain": 0, 0: 1}, "each variable once"),
        ({"snow": 0}, "unknown variable 'snow'"),
    ],
)
def test_bad_conditions_say_what_is_wrong(weather, conditions, message):
    with pytest.raises(ValueError, match=message):
        weather.where(conditions)
