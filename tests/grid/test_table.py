import pickle

import narwhals as nw
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmgrid as mg
from tests.grid.random_grids import random_grid

AXES = [mg.Axis("rain", edges=[0, 2, 6]), mg.Axis("sky", labels=["fog", "<sun>", "hail"])]
GRID = mg.Grid.from_counts([[1, 4, 0], [3, 0, 0]], AXES)


@pytest.mark.parametrize("kind", ["frequency", "pmf", "pdf", "cdf", "sf"])
@pytest.mark.parametrize("seed", range(4, 8))
def test_at_its_own_coordinates_a_table_gives_its_values_and_the_grid_agrees(seed, kind):
    grid = random_grid(seed, continuous=True)
    table = grid.table(kind)
    frame = table.to_frame()
    assert_array_equal(table.at(frame), frame[kind])
    assert_array_equal(frame[kind], table.values.ravel())
    if hasattr(grid, kind):
        np.testing.assert_allclose(getattr(grid, kind)(frame), frame[kind], atol=1e-15)


def test_at_is_nan_for_an_empty_cell_off_the_axes_or_a_missing_value():
    table = GRID.table("pmf", given="sky")
    points = {"rain": [3, 3, 7, np.nan], "sky": ["fog", "hail", "fog", "fog"]}
    assert_array_equal(table.at(points), [0.75, np.nan, np.nan, np.nan])
    assert table.at([1, "<sun>"]) == 1
    assert table.support.tolist() == [[4, 4, 0]] * 2


def test_several_probabilities_come_first():
    table = GRID.quantile("rain", [1, 0.25], given="sky")
    assert table.at("fog").tolist() == [6, 2]
    assert table.at(["fog", "<sun>"]).tolist() == [[6, 2], [2, 0.5]]
    assert GRID.quantile("rain", [], given="sky").at(["fog"]).shape == (0, 1)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames_hold_labels_and_real_values(backend):
    native = GRID.where(sky={"fog", "<sun>"}).quantile("rain", [1, 0.25], given="sky")
    frame = native.to_frame(backend=backend)
    assert type(frame).__module__.startswith(backend)
    assert nw.from_native(frame).to_dict(as_series=False) == {
        "p": [1, 1, 0.25, 0.25],
        "sky": ["fog", "<sun>"] * 2,
        "rain": [6, 2, 2, 0.5],
    }


def test_a_variable_keeps_its_name_and_its_kind_of_label():
    axes = [mg.Axis("frequency", labels=[50, 60]), mg.Axis("p", labels=[False, True])]
    grid = mg.Grid.from_counts([[1, 2], [3, 4]], axes)
    frame = grid.table("frequency").to_frame()
    assert frame.dtypes.to_dict() == {"frequency": int, "p": bool, "frequency_": int}
    assert list(grid.quantile("frequency", [0.5], given="p").to_frame()) == ["p_", "p", "frequency"]


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="not 'excel'"):
        GRID.table("pmf").to_frame(backend="excel")


def test_a_table_is_immutable_even_after_pickling():
    table = pickle.loads(pickle.dumps(GRID.table("cdf", given="sky")))
    assert_array_equal(table, GRID.table("cdf", given="sky"))
    assert not table.values.flags.writeable
    assert not table.support.flags.writeable
    assert np.array(table).flags.writeable
    with pytest.raises(AttributeError):
        table.kind = "sf"


def test_the_summary_names_the_question():
    assert repr(GRID.mean("rain", given="sky")).startswith("Table: mean of rain given sky")
    assert "cdf of rain, sky" in GRID.table("cdf")._repr_html_()
