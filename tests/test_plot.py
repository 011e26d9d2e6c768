"""What is drawn is read back from matplotlib's artists, and from the text of an SVG file."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mmgrid as mg

RAIN = mg.Axis("rain", edges=[0, 0, 1, 5])
AWKWARD = ["$5 to $10", r"$\frac$", "<b>&", "_low", r"a\$b"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def g():
    return mg.Grid.from_counts([[1, 3], [0, 0], [4, 0]], {"x": [0, 1, 2, 6], "y": [0, 10, 30]})


def shown_text(ax):
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    nodes = ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")
    return {(node.text or "").strip() for node in nodes}


def mesh_of(ax):
    """The x and y bounds, and the (y, x) values with NaN where nothing is painted."""
    corners, values = ax.collections[-1].get_coordinates(), ax.collections[-1].get_array()
    return corners[0, :, 0].data, corners[:, 0, 1].data, values.filled(np.nan)


def test_without_axes_each_plot_has_its_own_figure(g):
    import matplotlib.pyplot as plt

    matplotlib.use("agg")
    assert g.plot().figure is not g.plot().figure
    plt.close("all")


def test_area_and_stems_make_up_all_probability(ax):
    assert mg.Grid.from_counts([6, 3, 1], RAIN).plot(ax=ax) is ax
    outline, stems = ax.lines
    assert np.trapezoid(outline.get_ydata(), outline.get_xdata()) == pytest.approx(0.4)
    assert stems.get_xydata()[1].tolist() == [0, 0.6]
    (scale,) = ax.child_axes
    tip = stems.get_transform().transform([0, 0.6])
    assert scale.transData.inverted().transform(tip)[1] == pytest.approx(0.6)


@pytest.mark.parametrize(("kind", "y"), [("cdf", [0, 6, 6, 9, 9, 10]), ("sf", [10, 4, 4, 1, 1, 0])])
def test_a_cdf_jumps_at_a_point(ax, kind, y):
    mg.Grid.from_counts([6, 3, 1], RAIN).table(kind).plot(ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [[0, 0, 0, 1, 1, 5], np.divide(y, 10)])


def test_numeric_labels_stand_at_their_values(ax):
    mg.Grid.from_counts([1, 1, 2], mg.Axis("k", labels=[0, 1, 10])).plot(ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [0.25, 0.25, 0.5]
    for bar, value in zip(ax.patches, [0, 1, 10], strict=True):
        assert bar.get_x() < value < bar.get_x() + bar.get_width()
    assert ax.get_ylabel() == "probability"


def test_a_map_has_real_edges_and_blank_empty_cells(g, ax):
    x, y, values = mesh_of(g.plot(ax=ax))
    assert (x.tolist(), y.tolist()) == ([0, 1, 2, 6], [0, 10, 30])
    np.testing.assert_allclose(80 * values, [[1, np.nan, 1], [1.5, np.nan, np.nan]])


def test_a_given_variable_goes_across_and_its_empty_cell_is_grey(g, ax):
    g.marginal("y", "x").table("pmf", given="x").plot(ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    assert (~ax.collections[0].get_array().mask).tolist() == [[False, True, False]] * 2


@pytest.mark.parametrize("edges", [[0, 0, 1, 5], [0, 1, 1, 5], [0, 1, 5, 5]])
def test_a_point_is_a_strip_whose_colour_times_area_is_its_probability(ax, edges):
    g = mg.Grid.from_counts([[2], [2], [2]], [edges, [0, 3]])
    x, _, values = mesh_of(g.plot(ax=ax))
    (point,) = np.flatnonzero(g.axes[0].is_point)
    assert x[point] <= edges[point] <= x[point + 1]
    assert values[0, point] * np.diff(x)[point] * 3 == pytest.approx(1 / 3)


def test_heavy_tails_get_a_logarithmic_scale_and_light_ones_do_not():
    levels = stats.norm.cdf(np.linspace(-4.5, 4.5, 41))
    laws = stats.norm(), stats.expon(), stats.lognorm(2), stats.cauchy()
    grids = [mg.Grid.from_counts(np.diff(levels), [law.ppf(levels)]) for law in laws]
    scales = [g.plot(ax=Figure().subplots()).get_xscale() for g in grids]
    assert scales == ["linear", "linear", "log", "symlog"]


@pytest.mark.parametrize("kind", ["frequency", "pmf", "pdf", "cdf", "sf"])
def test_every_kind_draws_on_every_kind_of_axis(ax, kind):
    axes = [
        RAIN,
        mg.Axis("constant", edges=[2, 2]),
        mg.Axis("soil", labels=["a", "b"]),
        mg.Axis("k", labels=[0, 1, 9]),
    ]
    g = mg.Grid.from_counts(np.random.default_rng(0).poisson(0.7, (3, 1, 2, 3)), axes)
    for i, axis in enumerate(axes):
        pair = g.marginal(i, i - 1)
        for table, options in [
            (g.marginal(i).table(kind), {}),
            (pair.table(kind), {"colorbar": False, "indexed": i == 0}),
            (pair.table(kind, given=0), {"colorbar": False}),
            (pair.table(kind, given=1), {"by": 1}),
        ]:
            for artist in [*ax.lines, *ax.collections, *ax.patches]:
                artist.remove()
            table.plot(ax=ax, **options)
            assert ax.has_data()
            assert ax.get_xlabel().startswith(axis.name)


def test_a_curve_for_each_cell_that_has_data(g, ax):
    g.table("cdf", given="x").plot(ax=ax, by="x")
    assert [line.get_label().strip() for line in ax.lines] == ["0 to 1", "2 to 6"]
    assert ax.lines[0].get_ydata().tolist() == [0, 0.25, 0.25, 1]


def test_bands_and_means_break_at_an_empty_cell(g, ax):
    assert mg.plot.conditional(g, "y", given="x", p=[1, 0.5, 0], ax=ax) is ax
    assert ax.get_legend_handles_labels()[1] == ["0% to 100%", "median", "mean"]
    boxes = [path.get_extents().extents.tolist() for path in ax.collections[0].get_paths()]
    assert boxes == [[0, 0, 1, 30], [2, 0, 6, 10]]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), np.repeat([16.25, np.nan, 5], 2))


def test_curves_are_those_of_the_grid_and_of_risk(ax):
    edges = np.linspace(-5, 5, 41)
    mass = np.diff(stats.norm.cdf(edges))
    g = mg.Grid.from_counts(np.outer(mass, mass), [edges, edges])
    mg.plot.level_sets(g, 0.1, of="sf", ax=ax)
    for kind in ("density", "iform", "kendall"):
        mg.plot.contours(g, 5, kind=kind, events_per_year=2, ax=ax)
    expected = [
        g.level_set(0.1, of="sf"),
        *mg.risk.density_contour(g, 10),
        *mg.risk.iform_contour(g, 10),
        *mg.risk.return_curve(g, 10, kind="kendall"),
    ]
    for line, curve in zip(ax.lines, expected, strict=True):
        np.testing.assert_allclose(line.get_xydata(), curve)


def test_breaks_are_lines_and_midpoints_crosses(g, ax):
    mg.plot.breaks(g.axes, ax=ax)
    assert [segment[0, 0] for segment in ax.collections[0].get_segments()] == [0, 1, 2, 6]
    assert ax.lines[0].get_xydata()[-1].tolist() == [4, 20]


@pytest.mark.parametrize("options", [{}, {"by": 0}])
def test_a_grids_labels_stay_text(ax, options):
    axes = [mg.Axis("$ or $", labels=AWKWARD), mg.Axis("$x^$", edges=[0, 1])]
    mg.Grid.from_counts(np.ones((5, 1)), axes).table("pdf", given=0).plot(ax=ax, **options)
    assert shown_text(ax) >= {*AWKWARD, "$ or $", "$x^$", "density given $ or $"}


def test_a_chains_labels_stay_text():
    left, right = Figure().subplots(1, 2)
    mg.PartitionMarkov.fit(AWKWARD * 30).plot(ax=left)
    assert shown_text(left) >= set(AWKWARD)
    left.remove()
    assert shown_text(mg.plot.distances(mg.count_contexts(AWKWARD * 3, order=1), ax=right)) >= set(
        AWKWARD
    )


def test_each_part_is_a_bar_of_its_probabilities(ax):
    laws = [[0.4, 0.6], [0.2, 0.8]]
    mg.PartitionMarkov.from_parts([["00", "01"], ["10", "11"]], laws, alphabet="01").plot(ax=ax)
    np.testing.assert_allclose([bars.datavalues for bars in ax.containers], np.transpose(laws))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["00, 01", "10, 11"]


def test_a_large_chain_says_what_is_left_out(ax):
    mg.PartitionMarkov.fit(np.arange(600) % 30, order=1, method="fixed").plot(ax=ax)
    assert "the first 20 of 30" in ax.get_ylabel()
    np.testing.assert_allclose(sum(bars.datavalues for bars in ax.containers), 1)


def test_distances_put_the_states_of_a_part_together(ax):
    mg.plot.distances([[40, 60], [20, 80], [40, 60]], n=200, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "2", "1"]
    np.testing.assert_allclose(ax.images[0].get_array()[0], [0, 0, 1.8237681973])


def test_other_labels_cannot_be_drawn_over_a_plot(ax):
    g = mg.Grid.from_counts([1, 2, 3], mg.Axis("soil", labels="abc"))
    g.plot(ax=g.plot(ax=ax))
    with pytest.raises(ValueError, match="already shows other cells"):
        g.where(soil={"b", "c"}).plot(ax=ax)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.plot(), r"g.marginal\('x1', 'x2'\).plot\(\)"),
        (lambda g: g.quantile(0, [0.1, 0.9], given=[1, 2]).plot(), "one p at a time"),
        (lambda g: g.marginal(0).plot(by=0), "two variables"),
        (lambda g: g.marginal(0, 2).plot(by="x3"), "30 curves"),
        (lambda g: mg.plot.conditional(g, 0, given=[1, 2]), "one variable"),
        (lambda g: mg.plot.level_sets(g, 0.5), "two variables"),
        (lambda g: mg.plot.contours(g.marginal(0, 1), 5, kind="xor"), "kind must be"),
        (lambda g: mg.plot.breaks(g.axes), r"axes\[:2\]"),
        (lambda g: mg.plot.distances(np.ones((5000, 2))), "5,000 states"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_a_way_out(call, message):
    with pytest.raises(ValueError, match=message):
        call(mg.Grid.from_counts(np.ones((1, 1, 30)), [[0, 1], [0, 1], np.arange(31)]))


def test_the_view_is_on_the_bend_of_a_curve_that_runs_far_into_the_tails(ax):
    g = mg.Grid.from_counts([[1]], [[0, 1], [0, 1]]).with_margins([stats.expon()] * 2)
    (line,) = mg.plot.contours(g, 10, kind="or", ax=ax).lines
    np.testing.assert_array_equal(line.get_xydata(), mg.risk.return_curve(g, 10)[0])
    assert 5 < ax.get_xlim()[1] < 10 < line.get_xdata().max()
