"""Pictures of tables over one or two variables.

Nothing is drawn that the grid does not say: a density or a conditional mean is level across its
cell, and a CDF is straight across an interval and jumps at a point.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmgrid._canvas import axes_or_new, legend, literal, shortened
from mmgrid._cells import Array
from mmgrid._extras import require
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.layout import Layout, fit_scale, lay_out

if TYPE_CHECKING:
    from mmgrid.grid.table import Table

_MASSES = ("frequency", "pmf", "pdf")
_CUMULATIVE = ("cdf", "sf")
_REGRESSIONS = ("mean", "quantile")
_WORDS = {"pmf": "probability", "pdf": "density", "cdf": "CDF", "sf": "survival function"}
# Up to this many cells are told apart by borders and markers.
_FEW_CELLS = 40
_MOST_CURVES = 20
# Values get a logarithmic scale if half of the mass lies below this share of the peak.
_FAINT = 0.03
# A logarithmic scale ends at this share of the peak; a model's density can fall to 1e-300.
_DEEPEST = 1e-15
_UNDEFINED = "0.8"


def draw_table(
    table: Table,
    *,
    ax: Any = None,
    by: Any = None,
    indexed: bool = False,
    colorbar: bool = True,
    **style: Any,
) -> Any:
    """Draw a table. The options are described at `Table.plot`."""
    require_drawable(table.axes)
    if table.p is not None and len(table.axes) > 1:
        raise ValueError(
            "a table over two variables is drawn for one p at a time: "
            f"g.quantile({table.name!r}, 0.9, given={list(table.given)}).plot()"
        )
    split = None if by is None else _splitting_axis(table, by)
    ax, table = axes_or_new(ax), replace(table, axes=Axes(map(_constant_as_label, table.axes)))
    if len(table.axes) == 2 and split is None:
        _map(ax, table, indexed, colorbar, style)
        return ax
    axis = table.axes[0 if split is None else 1 - split]
    layout = lay_out(axis, ax.xaxis, indexed)
    _scale_values(ax, table)
    if split is not None:
        _family(ax, table, split, layout, style)
    elif table.p is not None:
        _bands(ax, table.p, table.values, axis, layout, style)
    else:
        _curve(ax, table, table.values, axis, layout, style)
    ax.set_ylabel(literal(_caption(table) if table.p is None else table.name))
    if split is not None:
        beside = (
            {"loc": "upper left", "bbox_to_anchor": (1, 1)} if table.axes.shape[split] > 5 else {}
        )
        legend(ax, title=literal(table.axes[split].name), **beside)
    elif table.p is not None:
        legend(ax)
    return ax


def require_drawable(axes: Axes) -> None:
    if len(axes) > 2:
        x, y, *_ = names = axes.names
        raise ValueError(
            f"a plot shows one or two variables, not {list(names)}. Choose them first: "
            f"g.marginal({x!r}, {y!r}).plot(), or fix the others with g.where."
        )


def _constant_as_label(axis: Axis) -> Axis:
    constant = axis.labels is None and axis.is_point.all()
    return Axis(axis.name, labels=axis.lower) if constant else axis


def _splitting_axis(table: Table, by: Any) -> int:
    split = table.axes.index(by)
    if len(table.axes) != 2:
        raise ValueError(f"by= needs a table over two variables, not {list(table.axes.names)}")
    if len(table.axes[split]) > _MOST_CURVES:
        raise ValueError(
            f"by={by!r} would draw {len(table.axes[split])} curves, and {_MOST_CURVES} can be told "
            "apart. Leave out by= for a map, or draw some cells with g.where(...).plot(ax=ax)."
        )
    return split


def _caption(table: Table) -> str:
    free = [axis for axis in table.axes if axis.name not in table.given]
    if table.kind in _REGRESSIONS:
        return f"{table.kind} of {table.name}"
    discrete = table.kind == "pdf" and all(axis.is_point.all() for axis in free)
    word = _WORDS.get("pmf" if discrete else table.kind, table.kind)
    return f"{word} given {', '.join(table.given)}" if table.given else word


def _needs_logarithm(ax: Any, table: Table) -> bool:
    """Tell whether a density would mislead on a linear scale.

    It would if a few tall cells hid most of the mass, or beside a logarithmic variable, where the
    eye would take areas for probabilities.
    """
    free = [axis for axis in table.axes if axis.name not in table.given]
    if table.kind != "pdf" or all(axis.labels is not None for axis in free):
        return False
    mass, positive = table.values * table.support, table.values > 0
    for axis, sizes in zip(table.axes, np.ix_(*(a.sizes for a in table.axes)), strict=True):
        if axis.name not in table.given and axis.labels is None:
            mass, positive = mass * sizes, positive & ~axis.is_point.reshape(sizes.shape)
    values, mass = table.values[positive], mass[positive]
    hidden = mass[values < _FAINT * values.max(initial=0)].sum() > mass.sum() / 2
    return bool(len(values) and (hidden or {ax.get_xscale(), ax.get_yscale()} != {"linear"}))


def _scale_values(ax: Any, table: Table) -> None:
    if table.kind in _REGRESSIONS:
        fit_scale(ax.yaxis, np.unique(table.values[np.isfinite(table.values)]))
    elif not ax.has_data() and _needs_logarithm(ax, table):
        ax.set_yscale("log")
        if (floor := _DEEPEST * np.nanmax(table.values)) > table.values[table.values > 0].min():
            ax.set_ylim(floor, 2 * np.nanmax(table.values))


def _family(ax: Any, table: Table, split: int, layout: Layout, style: dict[str, Any]) -> None:
    """Draw a curve for each cell of one variable."""
    over, along = table.axes[split], table.axes[1 - split]
    ordered = over.labels is None or len(over) > 10
    shades = require("matplotlib").colormaps["viridis"](np.linspace(0, 0.9, len(over)))
    for cell, values in enumerate(np.moveaxis(table.values, split, 0)):
        if np.isnan(values).all():
            continue
        cumulated = table.kind in _CUMULATIVE and over.name not in table.given
        name = _cell_name(over, cell, table.kind if cumulated else "")
        own = {"label": f" {literal(name)}", "color": shades[cell] if ordered else f"C{cell}"}
        _curve(ax, table, values, along, layout, own | style)


def _cell_name(axis: Axis, cell: int, cumulated: str) -> str:
    low, high = axis.lower[cell], axis.upper[cell]
    top = f"{high:.4g}" if axis.labels is None else shortened(axis.labels[cell])
    if cumulated:
        return f"{'≤' if cumulated == 'cdf' else '>'} {top}"
    return top if low == high else f"{low:.4g} to {top}"


def _curve(
    ax: Any,
    table: Table,
    values: Array,
    axis: Axis,
    layout: Layout,
    style: dict[str, Any],
) -> None:
    """Draw one value a cell, in the way that suits their kind."""
    free, alone = axis.name not in table.given, len(table.axes) == 1
    if table.kind in _CUMULATIVE and free:
        # A joint survival function starts at the other variable's own, which the table lacks.
        start = 0.0 if table.kind == "cdf" else 1.0 if alone or table.given else np.nan
        before = np.append(start, values[:-1])
        x = np.column_stack((layout.lower, layout.upper)).ravel()
        ax.plot(x, np.column_stack((before, values)).ravel(), **style)
    elif table.kind in _MASSES and free and axis.labels is None:
        _histogram(ax, values, axis, layout, style, alone, table.kind == "pdf")
    elif table.kind in _MASSES and alone:
        widths = 0.8 * (layout.right - layout.left)
        lefts = layout.midpoints - 0.8 * (layout.midpoints - layout.left)
        bars = ax.bar(lefts, values, widths, align="edge", **style)
        # A border keeps a bar in sight, however narrow it is.
        require("matplotlib.artist").setp(bars, edgecolor=bars[0].get_facecolor(), linewidth=0.5)
    else:
        _levels(ax, values, axis, layout, style)


def _histogram(
    ax: Any,
    values: Array,
    axis: Axis,
    layout: Layout,
    style: dict[str, Any],
    filled: bool,
    is_density: bool,
) -> None:
    """Draw intervals as a histogram, and points as stems."""
    points = axis.is_point
    heights = np.where(points, 0.0, values)
    x = np.column_stack((layout.lower, layout.upper))
    if filled and len(axis) <= _FEW_CELLS:
        x, y = np.repeat(x, 2, axis=1), heights[:, None] * [0, 1, 1, 0]
    else:
        wide = x[:, 0] < x[:, 1]
        x = np.r_[x[0, 0], x[wide].ravel(), x[-1, 1]]
        y = np.r_[0, np.repeat(heights[wide], 2), 0]
    (line,) = ax.plot(x.ravel(), y.ravel(), **{"linewidth": 1.2, **style})
    line.sticky_edges.y[:] = [0] * (ax.get_yscale() == "linear")
    colour = line.get_color()
    if filled:
        ax.fill_between(x.ravel(), y.ravel(), color=colour, alpha=0.25, linewidth=0)
    if not points.any():
        return
    # A point's probability is no density, so beside one it is read from a scale of its own.
    frame = ax.get_xaxis_transform() if is_density else ax.transData
    places, masses = layout.midpoints[points], values[points]
    stems = np.repeat(places, 3), (masses[:, None] * [0, 1, np.nan]).ravel()
    ink = "black" if filled else colour
    ax.plot(*stems, "o-", markevery=(1, 3), color=ink, transform=frame, clip_on=not is_density)
    if is_density and not any(child.get_label() == "points" for child in ax.child_axes):
        scale = ax.inset_axes([1, 0, 1e-6, 1], label="points", xticks=[], ylim=(0, 1))
        scale.yaxis.set(ticks_position="right", label_position="right")
        scale.set_ylabel("probability of a point (●)")


def _levels(ax: Any, values: Array, axis: Axis, layout: Layout, style: dict[str, Any]) -> None:
    """Draw a level line across each interval, and a marker on each point and on lone cells."""
    if axis.labels is not None:
        line = {"marker": "o", "markersize": 5, "linestyle": ":" if axis.numeric else "none"}
        ax.plot(layout.midpoints, values, **line | style)
        return
    heights = np.repeat(np.where(axis.is_point, np.nan, values), 2)
    (steps,) = ax.plot(np.column_stack((layout.lower, layout.upper)).ravel(), heights, **style)
    marked = axis.is_point | (len(axis) <= _FEW_CELLS)
    ax.plot(layout.midpoints[marked], values[marked], "o", markersize=4, color=steps.get_color())


def _bands(
    ax: Any, p: Array, values: Array, axis: Axis, layout: Layout, style: dict[str, Any]
) -> None:
    """Shade between quantiles, paired from the outside in; one left over is a line."""
    p, rows = np.unique(p, return_index=True)
    values, colour, pairs = values[rows], style.get("color", "C0"), len(p) // 2
    x, repeats = layout.outline, 2
    if axis.labels is not None:
        inset = layout.midpoints[:, None] + 0.7 * (x.reshape(-1, 2) - layout.midpoints[:, None])
        x, repeats = np.column_stack((inset, np.full(len(axis), np.nan))).ravel(), 3
    for i in range(pairs):
        low, high = np.repeat(values[[i, -1 - i]], repeats, axis=1)
        label = f"{_percent(p[i])} to {_percent(p[-1 - i])}"
        shade = {"color": colour, "alpha": 0.15 + 0.3 * i / pairs, "linewidth": 0, "label": label}
        ax.fill_between(x, low, high, **shade | style)
    if len(p) % 2:
        line = {"color": colour, "label": "median" if p[pairs] == 0.5 else _percent(p[pairs])}
        ax.plot(x, np.repeat(values[pairs], repeats), **line | style)


def _percent(p: float) -> str:
    return f"{100 * p:.10g}%"


def _map(ax: Any, table: Table, indexed: bool, colorbar: bool, style: dict[str, Any]) -> None:
    """Colour each cell. One without mass is blank, and one given an empty cell is grey."""
    colors = require("matplotlib.colors")
    # A variable that is given goes across, as in a regression.
    across = int(table.given == table.axes.names[1:])
    x, y = table.axes[across], table.axes[1 - across]
    layouts = lay_out(x, ax.xaxis, indexed), lay_out(y, ax.yaxis, indexed)
    values = np.asarray(table.values if across else table.values.T, float)
    undefined = np.isnan(values)
    caption, strips = _caption(table), [a.labels is None and a.is_point.any() for a in (x, y)]
    for along, axis, layout, strip in zip((1, 0), (x, y), layouts, strips, strict=True):
        if strip and table.kind == "pdf" and axis.name not in table.given and not indexed:
            # Spread over its strip, a point's colour times its area is its probability.
            widths = np.where(axis.is_point, layout.right - layout.left, 1.0)
            values = values / np.expand_dims(widths, 1 - along)
    shades = require("matplotlib").colormaps["YlGnBu"](np.linspace(0.06, 1, 256))
    defaults: dict[str, Any] = {"cmap": colors.ListedColormap(shades)}
    if table.kind in _MASSES:
        values = np.where(values == 0, np.nan, values)
    if table.kind in _MASSES and not style.keys() & {"norm", "vmin"}:
        defaults["vmin"] = 0
        if _needs_logarithm(ax, table):
            defaults |= {
                "norm": "log",
                "vmin": max(np.nanmin(values), _DEEPEST * np.nanmax(values)),
            }
    if table.kind in _CUMULATIVE:
        defaults |= {} if "norm" in style else {"vmin": 0, "vmax": 1}
        caption += ", at the upper edges" * (x.labels is None or y.labels is None)
    if undefined.any():
        _mesh(ax, layouts, np.where(undefined, 1, np.nan), cmap=colors.ListedColormap([_UNDEFINED]))
        caption += " (grey: no data)"
    mesh = _mesh(ax, layouts, values, **defaults | style)
    for axis, layout, strip, rule in zip(
        (x, y), layouts, strips, (ax.axvline, ax.axhline), strict=True
    ):
        if strip:
            for side in layout.outline[np.repeat(axis.is_point, 2)]:
                rule(side, color="black", linewidth=0.7)
    if colorbar:
        note = "\n(a ruled strip is one value, widened)" * any(strips)
        ax.figure.colorbar(mesh, ax=ax, label=literal(caption + note))


def _mesh(ax: Any, layouts: tuple[Layout, Layout], values: Array, **style: Any) -> Any:
    """Colour (y, x) values, with blank rows and columns wherever cells do not touch."""
    bounds = []
    for along, layout in zip((1, 0), layouts, strict=True):
        gaps = 1 + np.flatnonzero(layout.left[1:] > layout.right[:-1])
        values = np.insert(values, gaps, np.nan, axis=along)
        bounds.append(np.r_[np.insert(layout.left, gaps, layout.right[gaps - 1]), layout.right[-1]])
    return ax.pcolormesh(*bounds, values, **{"rasterized": values.size > 1000, **style})
