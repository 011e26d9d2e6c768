import functools

import numpy as np
import pytest
from matplotlib.path import Path
from scipy import stats

import mmgrid as mg
from mmgrid import risk

KINDS = ["or", "and", "kendall"]
CURVES = [
    *(
        functools.partial(f, kind=kind)
        for f in (risk.return_curve, risk.design_event)
        for kind in KINDS
    ),
    risk.density_contour,
    risk.iform_contour,
]
MODEL = mg.GaussianCopula([[1, 0.6], [0.6, 1]], [stats.gumbel_r(100, 30), stats.gamma(3)])


def gumbel(u, theta):
    """Gumbel's copula; independence at theta = 1."""
    return np.exp(-(((-np.log(u)) ** theta).sum(axis=-1) ** (1 / theta)))


def exceedance(u, theta, kind):
    t = gumbel(u, theta)
    kendall = t - t * np.log(t) / theta
    return {"or": 1 - t, "and": 1 - u.sum(axis=-1) + t, "kendall": 1 - kendall}[kind]


@functools.cache
def gumbel_grid(theta):
    """The copula with standard normal margins."""
    edges = np.linspace(-6, 6, 401)
    return mg.Grid.from_cdf(lambda x: gumbel(stats.norm.cdf(x), theta), [edges, edges])


@functools.cache
def normal_grid(r):
    density = stats.multivariate_normal(cov=[[1, r], [r, 1]]).pdf
    return mg.Grid.from_pdf(
        density, [np.linspace(-6, 6, 161), np.sinh(np.linspace(-2.5, 2.5, 201))]
    )


@pytest.mark.parametrize("theta", [1, 2.5])
@pytest.mark.parametrize("kind", KINDS)
def test_closed_forms(theta, kind):
    g, points = gumbel_grid(theta), np.random.default_rng(0).uniform(-1, 3, (300, 2))
    periods = risk.return_period(g, points, kind=kind, events_per_year=4)
    np.testing.assert_allclose(
        4 * periods, 1 / exceedance(stats.norm.cdf(points), theta, kind), 0.01
    )

    (curve,) = risk.return_curve(g, 50, kind=kind, events_per_year=2)
    np.testing.assert_allclose(exceedance(stats.norm.cdf(curve), theta, kind), 0.01, rtol=0.005)
    np.testing.assert_allclose(risk.return_period(g, curve, kind=kind), 100, rtol=1e-6)

    diagonal = np.linspace(3, 0, 3001)
    on_diagonal = exceedance(stats.norm.cdf(np.c_[diagonal, diagonal]), theta, kind)
    wanted = np.interp(0.01, on_diagonal, diagonal)
    np.testing.assert_allclose(risk.design_event(g, 100, kind=kind), [wanted, wanted], atol=0.04)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_kendall_under_independence_is_right_on_coarse_cells(k):
    g = mg.Grid.from_cdf(lambda u: u.prod(axis=1), [[0, 0.2, 0.5, 0.7, 0.85, 0.95, 1]] * k)
    points = np.random.default_rng(0).uniform(0.3, 0.9, (50, k))
    wanted = 1 / stats.gamma(k).cdf(-np.log(points.prod(axis=1)))
    np.testing.assert_allclose(risk.return_period(g, points, kind="kendall"), wanted, rtol=0.01)


@pytest.mark.parametrize("second", [{"edges": [0, 0, 1, 3, 4]}, {"labels": [0, 1, 2, 3]}])
def test_kendall_with_atoms_is_the_share_of_draws(second):
    counts = np.random.default_rng(0).integers(10, 90, (3, 4))
    g = mg.Grid.from_counts(counts, [mg.Axis("a", labels=[1, 2, 5]), mg.Axis("b", **second)])
    levels, points = g.cdf(g.rvs(100_000, rng=0)), [[1, 0], [2, 0], [2, 2], [5, 1], [1, 3]]
    wanted = (levels > g.cdf(points)[:, None] + 1e-12).mean(axis=1)
    np.testing.assert_allclose(
        1 / risk.return_period(g, points, kind="kendall"), wanted, atol=0.006
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_period_does_not_depend_on_the_other_points(kind):
    g, points = gumbel_grid(2.5), np.random.default_rng(0).uniform(-1, 3, (3000, 2))
    points[1] = np.nan
    together = risk.return_period(g, {"x2": points[:, 1], "x1": points[:, 0]}, kind=kind)
    alone = [risk.return_period(g, point, kind=kind) for point in points[:5]]
    np.testing.assert_allclose(together[:5], alone, rtol=1e-12)
    assert np.isnan(alone[1])
    assert risk.return_period(g, np.empty((0, 2)), kind=kind).shape == (0,)


@pytest.mark.parametrize("theta", [1, 2.5])
def test_the_design_event_of_a_bare_copula_is_on_the_diagonal(theta):
    g = mg.Grid.from_cdf(lambda u: gumbel(u, theta), [np.linspace(0, 1, 201)] * 2)
    np.testing.assert_allclose(risk.design_event(g, 10), 0.9 ** (2 ** (-1 / theta)), atol=0.005)


def test_contours_of_a_normal_pair_are_ellipses():
    inverse = np.linalg.inv([[1, 0.6], [0.6, 1]])
    radii = {
        risk.density_contour: np.sqrt(2 * np.log(1e4)),
        risk.iform_contour: stats.norm.isf(1e-4),
    }
    for contour, radius in radii.items():
        (curve,) = contour(normal_grid(0.6), 100, events_per_year=100)
        np.testing.assert_array_equal(curve[0], curve[-1])
        np.testing.assert_allclose(
            np.sqrt((curve @ inverse * curve).sum(axis=1)), radius, atol=0.02
        )
        assert area(curve) == pytest.approx(np.pi * radius**2 * 0.8, rel=0.01)


def area(curve):
    x, y = curve.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def test_a_density_contour_has_a_curve_for_each_part_and_hole():
    def ring_and_blob(x):
        r = np.hypot(*x.T)
        blob = stats.multivariate_normal([9, 0], 0.1).pdf(x)
        return (stats.norm.pdf(r, 4, 0.3) / (2 * np.pi * 4) + blob) / 2

    g = mg.Grid.from_pdf(ring_and_blob, [np.linspace(-7, 12, 191), np.linspace(-7, 7, 141)])
    curves = risk.density_contour(g, 20)
    assert [np.sign(area(curve)) for curve in curves] == [1, -1, 1]
    draws = g.rvs(20_000, rng=0)
    inside = sum(Path(curve).contains_points(draws) for curve in curves) % 2
    assert inside.mean() == pytest.approx(0.95, abs=0.01)


def test_sea_state_contours_of_vanem_and_bitner_gregersen():
    def density(x):
        h, t = x.T
        period = stats.lognorm(
            0.04 + 0.1748 * np.exp(-0.2243 * h), 0, np.exp(0.1 + 1.489 * h**0.1901)
        )
        return stats.weibull_min.pdf(h, 1.471, 0.8888, 2.776) * period.pdf(t)

    g = mg.Grid.from_pdf(density, [np.linspace(0, 20, 401), np.linspace(0, 18, 361)])
    for contour, wanted in [
        (risk.density_contour, [16.79, 14.64]),
        (risk.iform_contour, [15.23, 13.96]),
    ]:
        (curve,) = contour(g, 25, events_per_year=365.25 * 8)
        np.testing.assert_allclose(curve.max(axis=0), wanted, atol=0.05)


@pytest.mark.parametrize("function", CURVES)
@pytest.mark.parametrize("options", [{}, {"bins": 20, "breaks": "equal"}])
def test_a_period_past_the_record_needs_margins(function, options):
    g = mg.Grid.from_data(MODEL.rvs(77, rng=0), **options)
    assert np.isfinite(np.vstack(function(g, 10))).all()
    for counted in (g, g.smooth(), g.with_margins({"x1": MODEL.margins[0]})):
        with pytest.raises(ValueError, match="with_margins"):
            function(counted, 100)
    assert np.isfinite(np.vstack(function(g.with_margins(MODEL.margins), 1000))).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_point_past_the_record_needs_margins(kind):
    g = mg.Grid.from_data(MODEL.rvs(77, rng=0))
    with pytest.raises(ValueError, match=r"point 1: .*with_margins"):
        risk.return_period(g, [[100, 3], [400, 15]], kind=kind)
    assert risk.return_period(g.with_margins(MODEL.margins), [400, 15], kind=kind) > 1000


@pytest.mark.parametrize("function", CURVES)
def test_a_model_cut_short_is_refused(function):
    g = mg.Grid.from_cdf(MODEL.cdf, [np.linspace(0, 330, 300), np.linspace(0, 30, 300)])
    with pytest.raises(ValueError, match="wider"):
        function(g, 5000)


def test_joint_exceedance_may_be_rare_but_not_at_the_edge():
    g = mg.Grid.from_cdf(lambda u: u.prod(axis=1), [np.linspace(0, 1, 11)] * 2)
    assert risk.return_period(g, [0.9, 0.95], kind="and") == pytest.approx(200)
    with pytest.raises(ValueError, match="with_margins"):
        risk.return_period(g, [0.1, 0.999], kind="and")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: risk.return_curve(g, 10, kind="xor"), "kind must be"),
        (lambda g: risk.return_curve(g, 1), "events_per_year="),
        (lambda g: risk.return_curve(g, [10, 100]), "one positive number"),
        (lambda g: risk.return_curve(g, np.nan), "one positive number"),
        (lambda g: risk.return_period(g, [0, 0], events_per_year=0), "events_per_year must"),
        (lambda g: risk.return_period(g.counts, [0, 0]), "must be a Grid"),
        (lambda g: risk.iform_contour(g, 1.5), "more than 2"),
        (lambda g: risk.iform_contour(g.marginal("x1"), 10), "two variables"),
        (
            lambda g: risk.density_contour(
                mg.Grid.from_counts(np.ones(g.shape), [np.arange(401)] * 2), 5
            ),
            "flat",
        ),
        (
            lambda g: risk.return_curve(mg.Grid.from_counts([5, 5], mg.Axis("s", labels="ab")), 2),
            "'s'",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(gumbel_grid(1))
