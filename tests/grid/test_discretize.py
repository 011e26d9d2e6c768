import numpy as np
import pytest
from scipy import stats

import mmgrid as mg

CORR = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
TALK = mg.GaussianCopula(CORR, [stats.norm(), stats.expon(), stats.uniform()])
AXES = [np.linspace(-6, 6, 13), np.r_[0, 0.1, np.log(2), 1.5, 3, 6, 20], [0, 0.3, 1]]
SOURCES = [("from_cdf", "cdf"), ("from_pdf", "pdf")]


def test_the_three_sources_agree_on_the_talks_example():
    exact = mg.Grid.from_cdf(TALK.cdf, AXES)
    assert exact.cdf([0, np.log(2), 0.3]) == pytest.approx(
        0.3 * (0.25 + np.arcsin(0.8) / (2 * np.pi)), abs=1e-8
    )
    np.testing.assert_allclose(exact.marginal("x2").counts, -np.diff(np.exp(-AXES[1])), atol=1e-8)
    np.testing.assert_allclose(mg.Grid.from_pdf(TALK.pdf, AXES).counts, exact.counts, atol=1e-7)
    drawn = mg.Grid.from_sampler(TALK.rvs, 1_200_000, AXES, rng=0)
    wanted = drawn.n * exact.counts
    assert drawn.n == 1_200_000
    assert (np.abs(drawn.counts - wanted) < 4.5 * np.sqrt(wanted + 1)).all()


@pytest.mark.parametrize("k", [1, 2, 4])
def test_a_polynomial_density_is_integrated_exactly(k):
    edges = [[0, 0.2, 1]] * k
    powers = np.array([3, 2, 1, 1])[:k]
    by_pdf = mg.Grid.from_pdf(lambda u: ((powers + 1) * u**powers).prod(axis=1), edges)
    by_cdf = mg.Grid.from_cdf(lambda u: (u ** (powers + 1)).prod(axis=1), edges)
    np.testing.assert_allclose(by_pdf.counts, by_cdf.counts, rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "edges"),
    [
        (stats.weibull_min(1.471, 0.8888, 2.776), np.linspace(0, 25, 501)),
        (stats.uniform(0.123, 0.5), [0, 0.3, 1]),
        (stats.gamma(0.5), [0, 1, 30]),
        (stats.norm(), [-100, 1, 100]),
    ],
)
def test_jumps_poles_and_wide_cells_are_refined(law, edges):
    g = mg.Grid.from_pdf(law.pdf, [edges])
    np.testing.assert_allclose(g.counts, np.diff(law.cdf(edges)), atol=1e-7)
    assert g.n_outside < 1e-9


def test_a_noisy_cdf_invents_no_tail():
    rng, edges = np.random.default_rng(0), np.linspace(-6, 6, 41)
    model = mg.GaussianCopula(CORR, [stats.norm()] * 3)
    g = mg.Grid.from_cdf(lambda x: model.cdf(x) + rng.normal(0, 1e-5, len(x)), [edges] * 3)
    assert g.counts.min() >= 0
    assert g.n == pytest.approx(1, abs=1e-4)
    for name in g.names:
        np.testing.assert_allclose(g.marginal(name).cdf(edges), stats.norm.cdf(edges), atol=2e-4)
    # Clipping alone would put 0.2 into this empty corner and its like.
    assert g.where(x1=(1.5, 6)).where(x2=(-6, -1.5)).n < 2e-4


@pytest.mark.parametrize(("source", "function"), SOURCES)
def test_mass_off_the_axes(source, function):
    model = mg.GaussianCopula(CORR[:2, :2], [stats.norm(), stats.expon()])
    make, f, axes = getattr(mg.Grid, source), getattr(model, function), [[-7, 0, 7], [0, 1, 2]]
    with pytest.raises(ValueError, match=r"0\.135 of .*outside='extend'.*outside='drop'"):
        make(f, axes)
    dropped, extended = make(f, axes, outside="drop"), make(f, axes, outside="extend")
    assert (dropped.n, dropped.n_outside) == pytest.approx((1 - np.exp(-2), np.exp(-2)), abs=1e-6)
    assert extended.shape == (2, 2)
    assert extended.axes[0] == dropped.axes[0]
    assert extended.axes[1].edges[0] == 0
    assert 13 < extended.axes[1].edges[-1] < 50
    np.testing.assert_allclose(extended.marginal(1).counts, [1 - 1 / np.e, 1 / np.e], atol=1e-6)


def test_atoms_and_labels():
    def rain_cdf(x):
        return (x[:, 0] >= 0) * (1 - 0.4 * np.exp(-x[:, 0])) * stats.binom.cdf(x[:, 1], 2, 0.5)

    def rain_pdf(x):
        rain = np.where(x[:, 0] == 0, 0.6, 0.4 * np.exp(-x[:, 0]))
        return rain * stats.binom.pmf(x[:, 1], 2, 0.5)

    heads = mg.Axis("heads", labels=[0, 1, 2])
    wanted = np.outer([0.6, 0.4 - 0.4 / np.e, 0.4 / np.e], [0.25, 0.5, 0.25])
    for make, f in [(mg.Grid.from_cdf, rain_cdf), (mg.Grid.from_pdf, rain_pdf)]:
        g = make(f, [mg.Axis("rain", edges=[0, 0, 1, 40]), heads])
        np.testing.assert_allclose(g.counts, wanted, atol=1e-9)
    closed = mg.Grid.from_cdf(rain_cdf, [[0, 40], [-1, 1, 1, 2]])
    np.testing.assert_allclose(closed.counts, [[0.25, 0.5, 0.25]])
    skipped = mg.Grid.from_cdf(rain_cdf, [[0, 40], mg.Axis("h", labels=[0, 2])], outside="drop")
    assert skipped.n_outside == pytest.approx(0.5)


def test_a_sampler_can_choose_its_own_exact_breaks(monkeypatch):
    monkeypatch.setattr("mmgrid.grid.discretize._DRAWS_AT_ONCE", 300)
    options = {"bins": 4, "breaks": "quantile", "rng": 3}
    kept = mg.Grid.from_sampler(TALK.rvs, 1000, **options)
    monkeypatch.setattr("mmgrid.grid.discretize._DRAWS_KEPT", 0)
    assert mg.Grid.from_sampler(TALK.rvs, 1e3, **options) == kept
    assert mg.Grid.from_sampler(TALK.rvs, 1000, kept.axes, rng=3) == kept
    assert kept.marginal("x2").counts.tolist() == [250] * 4


def test_a_sampler_may_return_named_columns_and_labels():
    def draw(size, rng):
        return {"coin": rng.choice(["head", "tail"], size), "x": rng.random(size)}

    g = mg.Grid.from_sampler(draw, 500, bins=3, rng=0)
    assert (g.names, g.shape, g.n) == (("coin", "x"), (2, 3), 500)


def overstretched(u):
    """Farlie, Gumbel and Morgenstern's formula, which is a copula only for parameters up to 1."""
    return u.prod(axis=1) * (1 + 3 * (1 - u).prod(axis=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.Grid.from_cdf(stats.norm.cdf, [[-9, 9]] * 2), "must map points"),
        (lambda: mg.Grid.from_cdf(stats.norm(), [[-9, 9]]), "must be a function"),
        (lambda: mg.Grid.from_cdf(stats.norm.pdf, [[-9, 0, 9]]), "no CDF"),
        (lambda: mg.Grid.from_cdf(overstretched, [np.linspace(0, 1, 201)] * 2), "no CDF"),
        (lambda: mg.Grid.from_cdf(np.sqrt, [[-1, 1]]), r"nan at \[-1.0\]"),
        (lambda: mg.Grid.from_pdf(stats.norm.logpdf, [[-9, 9]]), "no density can be"),
        (lambda: mg.Grid.from_pdf(lambda x: np.exp(-(x**2)), [[-9, 9]]), "1.772.*divide"),
        (lambda: mg.Grid.from_pdf(stats.expon.pdf, [[-2, -1]], outside="drop"), "off the axes"),
        (lambda: mg.Grid.from_pdf(stats.norm.pdf, [[-9, 9]], outside="clip"), "outside must"),
        (lambda: mg.Grid.from_cdf(np.sum, [np.arange(101)] * 10), "from_sampler"),
        (lambda: mg.Grid.from_pdf(np.sum, [[0, 1]] * 40), "from_sampler"),
        (lambda: mg.Grid.from_sampler(lambda size, rng: np.ones((5, 2)), 50), "return 50 rows"),
        (lambda: mg.Grid.from_sampler(TALK.rvs, 0, AXES), "at least 1"),
        (lambda: mg.Grid.from_sampler(TALK.rvs, 99, [[0, 1]] * 3, rng=0), "outside="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


def test_progress_is_shown_only_when_asked(capsys):
    calls = [
        lambda **options: mg.Grid.from_cdf(stats.norm.cdf, [[-9, 9]], **options),
        lambda **options: mg.Grid.from_pdf(stats.norm.pdf, [[-9, 9]], **options),
        lambda **options: mg.Grid.from_sampler(TALK.rvs, 10, AXES, rng=0, **options),
    ]
    for call in calls:
        silent = call()
        assert not capsys.readouterr().err
        assert call(progress=True) == silent
        assert capsys.readouterr().err
