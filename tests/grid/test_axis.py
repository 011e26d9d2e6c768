import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmgrid as mg
from mmgrid.grid.axes import as_axes
from tests.grid import naive_binning as naive

RAIN = mg.Axis("rain", edges=[0, 0, 1, 1, 5])
SKY = mg.Axis("sky", labels=["grey", "clear"])
BIGGEST = np.finfo(float).max

EDGES = {
    "even": np.linspace(0.1, 0.9, 9),
    "even by division": np.arange(-30, 71) / 10,
    "even and far": np.linspace(1e9, 1e9 + 1, 1001),
    "nearly even": np.arange(50) + np.sin(np.arange(50)) * 1e-4,
    "adjacent floats": 1 + np.arange(6) * 2.0**-52,
    "subnormal": np.arange(6) * 5e-324,
    "largest": np.array([0, 1, BIGGEST]),
    "least": np.array([-BIGGEST, -BIGGEST, 0]),
    "one point": np.array([3.0, 3.0]),
    "points": np.array([-1, -1, 0, 0, 0.5, 2, 2]),
    **{kind: np.sort(draw(np.random.default_rng(0), 200)) for kind, draw in naive.UNTIED.items()},
}


@pytest.mark.parametrize("kind", EDGES)
def test_cells_agree_with_the_edges_to_the_last_bit(kind):
    edges = EDGES[kind]
    axis = mg.Axis("x", edges=edges)
    between = edges[:-1] + np.diff(edges) * np.random.default_rng(1).random((3, len(edges) - 1))
    with np.errstate(over="ignore"):
        near = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    # One doubtful value sends its block down the general path, so each also goes alone.
    for values in [between.ravel(), near, [-np.inf, np.inf, np.nan, -0.0], *near[::7, None]]:
        cell, _, inside = axis.locate(values)
        assert_array_equal(np.where(inside, cell, -1), naive.cells(edges, values))


@pytest.mark.parametrize("seed", range(40))
def test_random_axes_agree_with_a_binary_search(seed):
    rng = np.random.default_rng(seed)
    m = 1_500_000 if seed < 2 else int(10 ** rng.uniform(0, 4))
    start, span = rng.normal() * 10 ** rng.uniform(-3, 6), 10 ** rng.uniform(-3, 6)
    uneven = start + span * rng.standard_t(3, m + 1)
    bounds = np.unique(uneven if seed % 2 else np.linspace(start, start + span, m + 1))
    if seed % 4 == 2:  # about even, but not as np.linspace has them
        bounds += span / m * rng.uniform(-0.1, 0.1, len(bounds)) * rng.choice([1, 1e-9])
    some = rng.choice(bounds, 30)
    near = np.concatenate([np.nextafter(some, -np.inf), some, np.nextafter(some, np.inf)])
    inner = np.interp(rng.random(2000), np.linspace(0, 1, len(bounds)), bounds)
    axis = mg.Axis("x", edges=bounds)
    for values in (inner, near, *near[:, None]):
        assert_array_equal(axis.locate(values)[0], bounds[1:-1].searchsorted(values))
    if m < 10**5:
        values = np.concatenate([near, inner, [-np.inf, np.inf]])
        cell, fraction, inside = mg.Axis("x", labels=bounds).locate(values)
        assert_array_equal(cell + fraction, bounds.searchsorted(values, "right"))
        assert_array_equal(inside, np.isin(values, bounds))


def test_fractions_give_the_cdf_everywhere():
    cell, fraction, _ = RAIN.locate([-1, 0, 0.5, 1, 2, 5, 6, np.nan])
    assert_array_equal(cell + fraction, [0, 1, 1.5, 3, 3.25, 4, 4, np.nan])
    cell, fraction, inside = mg.Axis("n", labels=[1, 3]).locate([0, 1, 2, 3, 4])
    assert_array_equal(cell + fraction, [0, 1, 1, 2, 2])
    assert inside.tolist() == [False, True, False, True, False]


def test_value_inverts_locate():
    values = np.random.default_rng(0).uniform(0, 5, (4, 5))
    assert_allclose(RAIN.value(*RAIN.locate(values)[:2]), values)
    assert SKY.value(*SKY.locate(["clear", "grey"])[:2]).tolist() == ["clear", "grey"]


def test_crop_keeps_what_is_above_low_and_up_to_high():
    axis, first, kept = RAIN.crop(0, 3)
    assert (axis.edges.tolist(), first, kept.tolist()) == ([0, 1, 1, 3], 1, [1, 1, 0.5])
    assert RAIN.crop(-np.inf, 1)[0].edges.tolist() == [0, 0, 1, 1]
    assert RAIN.crop(None, None)[0] == RAIN
    assert SKY.crop("grey", None)[0].labels == ("clear",)
    with pytest.raises(ValueError, match="no cell of 'rain'"):
        RAIN.crop(5, 9)


@pytest.mark.parametrize(
    ("points", "single"),
    [
        ((2, "clear"), True),
        ({"sky": "clear", "rain": 2, "other": [1, 2, 3]}, True),
        (pd.Series({"sky": "clear", "rain": 2}), True),
        ([(2, "clear")], False),
        ({"rain": [2, 2], "sky": "clear"}, False),
        (pd.DataFrame({"sky": ["clear"], "rain": [2]}), False),
    ],
)
def test_points_in_every_form(points, single):
    located = mg.Axes([RAIN, SKY]).locate(points)
    assert located.single == single
    assert (located.cells.T == [3, 1]).all()
    assert (located.fractions.T == [0.25, 1]).all()


def test_axes_are_immutable_values(tmp_path):
    edges = np.array([0.0, 1, 4])
    axes = mg.Axes(
        [mg.Axis("x", edges=edges, midpoints=[0.1, 2]), SKY, mg.Axis("n", labels=[1, 2])]
    )
    edges[0] = -1
    axes.save(tmp_path / "axes.npz")
    assert mg.load(tmp_path / "axes.npz") == pickle.loads(pickle.dumps(axes)) == axes
    assert axes["x"].edges[0] == 0
    assert axes["x"] != mg.Axis("x", edges=[0, 1, 4])
    with pytest.raises(AttributeError):
        axes[0].edges = edges
    with pytest.raises(ValueError, match="read-only"):
        axes[0].sizes[0] = 2


def test_edges_become_axes():
    assert as_axes([0, 1, 2]).shape == (2,)
    assert as_axes([[0, 1], SKY], ["a", "b"]).names == ("a", "sky")
    assert as_axes({"b": [0, 1], "a": SKY}).names == ("b", "a")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.Axis("x", edges=[0, 2, 1]), "edge 2 is 1.0 after 2.0"),
        (lambda: mg.Axis("x", edges=[0, np.inf]), "finite.*outside='extend'"),
        (lambda: mg.Axis("x", edges=[0, np.nan, 1]), "finite"),
        (lambda: mg.Axis("x", edges=[0, 0, 0]), "three times"),
        (lambda: mg.Axis("x", edges=[1]), "two or more"),
        (lambda: mg.Axis("x", edges=[2**60, 2**60 + 1]), r"2\^53"),
        (lambda: mg.Axis("x", edges=[0, 1], midpoints=[2]), "midpoint inside"),
        (lambda: mg.Axis("x", labels=["a", "a"]), "distinct"),
        (lambda: mg.Axis("x", labels=[2, 1]), "increase"),
        (lambda: mg.Axis("x"), "either"),
        (lambda: mg.Axes([RAIN, RAIN]), "only once"),
        (lambda: mg.Axes([RAIN, SKY])["wind"], r"'wind'.*\['rain', 'sky'\]"),
        (lambda: SKY.locate(["grey", "gray"]), "'gray' is not a label of 'sky'"),
        (lambda: RAIN.locate("wet"), "'rain' has values that are not numbers: 'wet'"),
        (lambda: mg.Axes([RAIN, SKY]).locate([1, 2, 3]), "3 columns"),
        (lambda: as_axes(10), "bins="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
