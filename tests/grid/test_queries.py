import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mmgrid as mg
from mmgrid import _cells
from mmgrid.grid import cumulative
from mmgrid.grid.queries import KINDS
from mmgrid_kernels import jit
from tests.grid import naive_queries as naive
from tests.grid.random_grids import as_sparse, ends, random_grid, random_points


@pytest.fixture(params=itertools.product(range(16), ["dense", "sparse"]), ids=str)
def grid(request, monkeypatch):
    seed, form = request.param
    if form == "dense":
        return random_grid(seed)
    monkeypatch.setattr(_cells, "DENSE_LIMIT", 1)
    return as_sparse(random_grid(seed))


def subsets(items, sizes):
    return [list(chosen) for size in sizes for chosen in itertools.combinations(items, size)]


@pytest.mark.parametrize("query", ["pdf", "cdf", "sf"])
def test_values_at_points(grid, query):
    points = random_points(grid)
    expected = [getattr(naive, query)(grid.counts, ends(grid), point) for point in points]
    assert_allclose(getattr(grid, query)(points), expected, rtol=1e-12, atol=1e-15)
    for axis in range(len(grid.shape)):
        missing = points.copy()
        missing[:, axis] = np.nan
        assert np.isnan(getattr(grid, query)(missing)).all()


def test_tables_of_every_kind_given_any_variables(grid, monkeypatch):
    k = len(grid.shape)
    for slab, kind, given in itertools.product([8, 10**5], KINDS, subsets(range(k), range(k))):
        monkeypatch.setattr(cumulative, "_SLAB", slab)
        table = grid.table(kind, given=given[::-1])
        assert_allclose(table.values, naive.table(grid.counts, ends(grid), kind, given), 1e-12)
        totals = grid.counts.sum(tuple(set(range(k)) - set(given)), keepdims=True)
        assert_allclose(table.support, np.broadcast_to(totals, grid.shape))


def test_means_and_quantiles_given_any_variables(grid):
    k, levels = len(grid.shape), [0.9, 0.0, 0.37, 1.0]
    for target, axis in enumerate(grid.axes):
        for given in subsets([i for i in reversed(range(k)) if i != target], range(k)):
            joint = np.einsum(grid.counts, range(k), [target, *given])
            with np.errstate(invalid="ignore"):
                means = np.tensordot(axis.midpoints, joint, 1) / joint.sum(0)
            assert_allclose(grid.mean(target, given=given), means, atol=1e-13)
            quantiles = np.asarray(grid.quantile(target, levels, given=given))
            for p, found in zip(np.array(levels) * (1 - 1e-15), quantiles, strict=True):
                line = (axis.lower, axis.upper, p)
                assert_allclose(found, np.apply_along_axis(naive.quantile, 0, joint, *line), 1e-9)


def test_the_cdf_rises_from_0_to_exactly_1(grid):
    k, points = len(grid.shape), random_points(grid, 200)
    step = np.random.default_rng(0).exponential(0.3, points.shape)
    assert (grid.cdf(points + step) >= grid.cdf(points) - 1e-15).all()
    assert (grid.sf(points + step) <= grid.sf(points) + 1e-15).all()
    assert grid.cdf(np.array([[-np.inf] * k, [np.inf] * k])).tolist() == [0, 1]
    assert grid.sf(np.array([[-np.inf] * k, [np.inf] * k])).tolist() == [1, 0]
    assert grid.table("cdf").values.flat[-1] == 1


@pytest.mark.parametrize("seed", range(10))
def test_quantile_inverts_the_cdf(seed):
    p = np.linspace(0, 1, 23)
    continuous = random_grid(seed, 1, continuous=True)
    assert_allclose(continuous.cdf(continuous.quantile(0, p)), p, atol=1e-12)
    mixed = random_grid(seed, 1)
    x = mixed.quantile(0, p[1:])
    assert (mixed.cdf(x) >= p[1:] - 1e-12).all()
    assert (mixed.cdf(x - 1e-9) < p[1:]).all()


def test_a_quantile_at_a_jump_is_that_label_despite_rounding():
    grid = mg.Grid.from_counts(np.ones(100, int), mg.Axis("x", labels=range(1, 101)))
    assert_array_equal(grid.quantile("x", np.arange(1, 101) / 100), np.arange(1, 101))


def test_independent_exponentials_match_their_closed_forms_far_into_the_tail():
    edges = np.linspace(0, 200, 401)
    mass = -np.diff(np.exp(-edges))
    grid = mg.Grid.from_counts(np.outer(mass, mass), [edges, edges / 2])
    assert_allclose(grid.sf([100, 30]), np.exp(-160), rtol=1e-10)
    assert_allclose(grid.table("sf").values[199, 119], np.exp(-160), rtol=1e-10)
    assert_allclose(grid.cdf([1, 1]), (1 - np.exp(-1)) * (1 - np.exp(-2)))
    assert_allclose(grid.quantile("x2", 1 - np.exp(-4), given="x1").values, 2)


def test_a_bivariate_normal_has_its_regression_line_and_quantile_bands():
    edges = np.linspace(-6, 6, 241)
    middle = (edges[1:] + edges[:-1]) / 2
    law = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]])
    grid = mg.Grid.from_counts(law.pdf(np.dstack(np.meshgrid(middle, middle))), [edges, edges])
    x = middle[60:180:10]
    assert_allclose(grid.mean("x2", given=["x1"]).at(x), 0.8 * x, atol=1e-6)
    bands = grid.quantile("x2", [0.05, 0.95], given=["x1"]).at(x)
    assert_allclose(bands, stats.norm.ppf([[0.05], [0.95]], 0.8 * x, 0.6), atol=2e-3)
    assert_allclose(grid.cdf([0, 0]), 0.25 + np.arcsin(0.8) / (2 * np.pi), atol=1e-4)


def test_the_median_of_two_unequal_cells_is_their_common_edge():
    assert mg.Grid.from_counts([1, 1], [[0, 1, 100]]).quantile("x1", 0.5) == 1


def test_the_mean_of_a_constant_is_exact():
    assert mg.Grid.from_counts([0.7], mg.Axis("x", labels=[1e20 / 3])).mean("x") == 1e20 / 3


@pytest.mark.parametrize("shape", [(300, 300), (30, 30, 30), (2,) * 14])
def test_boxes_and_corners_agree_on_many_cells(shape):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.4, shape)
    dense = mg.Grid.from_counts(counts, [np.linspace(0, 1, n + 1) for n in shape])
    points = rng.random((20, len(shape))) ** 0.3
    for grid in dense, as_sparse(dense):
        assert_allclose(grid.cdf(points), [naive.cdf(counts, ends(grid), x) for x in points])
        assert_allclose(grid.sf(1 - points), [naive.sf(counts, ends(grid), 1 - x) for x in points])


def test_no_answer_depends_on_the_tasks_or_the_slices(monkeypatch):
    rng = np.random.default_rng(0)
    mass, points = rng.exponential(size=(41, 3, 1031)), rng.random((5000, 3))

    def answers(tasks):
        monkeypatch.setattr(jit, "tasks", lambda work: tasks)
        monkeypatch.setattr(jit.threads, "available", lambda: 1)
        monkeypatch.setattr(jit, "_WORK_PER_SLICE", 10**8 // tasks**4)
        grid = mg.Grid.from_counts(mass, [np.linspace(0, 1, n + 1) for n in mass.shape])
        yield from (grid.table(kind, given=given) for kind in KINDS for given in (None, 1))
        yield from (grid.pdf(points), grid.cdf(points), as_sparse(grid).sf(points[:50]))
        yield from (grid.mean(2, given=0), grid.quantile(0, [0.2, 0.7], given=[2, 1]))
        yield from (grid.level_set(0.3), grid.marginal(1).counts, grid.rvs(5000, rng=0))

    for one, many in zip(list(answers(1)), list(answers(7)), strict=True):
        assert_array_equal(one, many)


def test_one_point_gives_a_number_and_none_an_empty_array():
    axes = [mg.Axis("x", edges=[0, 1, 3]), mg.Axis("sky", labels=["fog", "sun"])]
    grid = mg.Grid.from_counts([[1, 3], [2, 2]], axes)
    assert grid.pdf([2, "sun"]) == grid.pdf({"sky": "sun", "x": 2}) == 0.125
    assert type(grid.cdf([2, "fog"])) is float
    assert grid.marginal("x").cdf([]).shape == grid.marginal("x").pdf([]).shape == (0,)
    assert grid.quantile("x", []).shape == (0,)
    assert grid.quantile("x", [[0.5], [1]]).tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda g: g.table("density"), "kind must be one of .*'density'"),
        (lambda g: g.table("pdf", given=["x", "sky"]), "leave at least one"),
        (lambda g: g.table("pdf", given="y"), "unknown variable 'y'"),
        (lambda g: g.marginal("x", 0), "each variable once"),
        (lambda g: g.marginal(), "name the variables"),
        (lambda g: g.mean("sky"), "'sky' has labels that are not numbers"),
        (lambda g: g.mean("x", given=["x"]), "cannot be given that variable"),
        (lambda g: g.quantile("x", [0.5, 95]), "from 0 to 1, not 95"),
        (lambda g: g.quantile("x", np.nan), "from 0 to 1, not nan"),
        (lambda g: g.quantile("x", [[0.5]], given="sky"), "a number or a list"),
        (lambda g: g.pdf([1, "hail"]), "'hail' is not a label of 'sky'"),
    ],
)
def test_bad_questions_say_what_is_wrong(ask, message):
    axes = [mg.Axis("x", edges=[0, 1, 3]), mg.Axis("sky", labels=["fog", "sun"])]
    with pytest.raises(ValueError, match=message):
        ask(mg.Grid.from_counts([[1, 3], [2, 2]], axes))
