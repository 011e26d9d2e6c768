"""Values over the cells of some axes: what a grid answers with."""

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
lazy import narwhals as nw

from mmgrid._cells import Array
from mmgrid._dense import gather
from mmgrid._display import Summarised
from mmgrid._extras import require
from mmgrid._values import frozen
from mmgrid.grid import drawing
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.pointwise import at_points

_BACKENDS = {"pandas": "pandas", "polars": "polars", "pyarrow": "pyarrow", "arrow": "pyarrow"}


@dataclass(frozen=True, eq=False, repr=False)
class Table(Summarised):
    """One value for each cell of some axes, from a grid's ``table``, ``mean`` or ``quantile``.

    Attributes
    ----------
    values : ndarray
        Read-only, of shape ``axes.shape``, after a first axis for `p` if there is one. A value
        given an empty cell is NaN. ``np.asarray(table)`` is the same.
    axes : Axes
        The variables that the values run over.
    support : ndarray
        For each value, the rows (or mass) that it was estimated from: those in the given cell, or
        all of them if nothing is given.
    kind : str
        "frequency", "pmf", "pdf", "cdf", "sf", "mean" or "quantile".
    name : str
        The variable of a mean or a quantile; otherwise the kind.
    given : tuple of str
        The variables conditioned on.
    p : ndarray or None
        The probabilities along the first axis of a table of several quantiles.

    Examples
    --------
    >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
    >>> t = g.mean("x2", given=["x1"])
    >>> t.values, t.support
    (array([12.5,  5. ]), array([4, 2]))
    """

    values: Array
    axes: Axes
    support: Array
    kind: str
    name: str
    given: tuple[str, ...] = ()
    p: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))
        object.__setattr__(self, "support", np.broadcast_to(self.support, self.values.shape))
        object.__setattr__(self, "p", None if self.p is None else frozen(self.p))

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, tuple(getattr(self, field.name) for field in fields(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        subject = [name for name in self.axes.names if name not in self.given] or [self.name]
        given = f" given {', '.join(self.given)}" if self.given else ""
        heading = f"Table: {self.kind} of {', '.join(subject)}{given}, shape {self.values.shape}"
        levels = [] if self.p is None else [f"p = {np.array2string(self.p, threshold=8)}"]
        values = np.array2string(self.values, precision=4, threshold=40, edgeitems=2)
        return "\n".join([heading, *levels, values])

    @property
    def coordinates(self) -> tuple[Array, ...]:
        """For each axis, where its values apply: the labels, or else the cells' midpoints.

        A "cdf" or "sf" applies at the upper edges of the variables that are not given.
        """
        cumulative = self.kind in ("cdf", "sf")
        return tuple(_places(a, cumulative and a.name not in self.given) for a in self.axes)

    def at(self, points: Any) -> Any:
        """Return the value of the cell that holds each point; NaN off the axes.

        Nothing is interpolated: for the CDF between edges, use :meth:`Grid.cdf`.

        Parameters
        ----------
        points : array, mapping or data frame
            One point or many, in the table's variables. With several `p`, these come first in
            the result.

        Examples
        --------
        >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
        >>> g.mean("x2", given=["x1"]).at([0.2, 1.7, 9.0])
        array([12.5,  5. ,  nan])
        """
        layers = self._layers

        def look_up(cells: Array, fractions: Array, inside: Array) -> Array:
            values = np.empty((len(layers), cells.shape[1]))
            for row, layer in zip(values, layers, strict=True):
                row[:] = gather(layer, cells)
            np.copyto(values, np.nan, where=~inside.all(axis=0))
            return values[0] if self.p is None else values

        return at_points(self.axes, points, look_up)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return a row for each value, beside its :attr:`coordinates`, in the order of ``ravel``.

        The values' column is called `name`, and the probabilities' "p". Either gains an underscore
        if a variable has that name.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 10, 20]]).table("cdf").to_frame()
             x1   cdf
        0  10.0  0.25
        1  20.0  1.00
        """
        if backend not in _BACKENDS:
            raise ValueError(f"backend must be 'pandas', 'polars' or 'pyarrow', not {backend!r}")
        library = require(_BACKENDS[backend])
        keys, name = self._columns()
        columns: dict[str, Any] = {}
        for (key, values), along in zip(
            keys.items(), np.ix_(*map(range, self.values.shape)), strict=True
        ):
            if values.dtype.hasobject:
                cells = np.broadcast_to(along, self.values.shape).ravel()
                columns[key] = nw.new_series(key, values.tolist(), backend=library)[cells]
            else:
                columns[key] = np.broadcast_to(values[along], self.values.shape).flatten()
        columns[name] = self.values.flatten()
        if backend == "pandas":  # which would copy every column again
            native = {
                key: column.to_native().array if isinstance(column, nw.Series) else column
                for key, column in columns.items()
            }
            return library.DataFrame(native, copy=False)
        return nw.from_dict(columns, backend=library).to_native()

    def to_xarray(self) -> Any:
        """Return an ``xarray.DataArray`` over the table's :attr:`coordinates`.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 10, 20]]).table("pmf").to_xarray().sel(x1=15).item()
        0.75
        """
        keys, name = self._columns()
        extra: dict[str, Any] = {"support": (tuple(keys), self.support)}
        for axis in self.axes:
            if axis.edges is not None:
                extra[f"{axis.name}_lower"] = axis.name, axis.lower
                extra[f"{axis.name}_upper"] = axis.name, axis.upper
        extra.pop(name, None)
        return require("xarray").DataArray(
            self.values,
            coords=keys | {key: value for key, value in extra.items() if key not in keys},
            dims=tuple(keys),
            name=name,
            attrs={"kind": self.kind, "given": ", ".join(self.given)},
        )

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Draw a table over one or two variables on matplotlib axes, and return those.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default those of a new figure.
        by : variable, optional
            In place of a map, draw a curve for each of up to 20 cells of this variable.
        indexed : bool
            Draw all cells equally wide.
        colorbar : bool
            Whether a map has a colour bar; it does by default.
        **options
            Any others go to matplotlib, such as `color`, `label` or `cmap`.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 1, 3]]).table("cdf").plot().get_xlabel()
        'x1'
        """
        return drawing.draw_table(self, ax=ax, **options)

    @functools.cached_property
    def _layers(self) -> Array:
        """The values for each `p`, in order: `values` may be a mirrored or transposed view."""
        dtype = np.result_type(self.values, np.int64)
        return np.ascontiguousarray(self.values, dtype).reshape(-1, *self.axes.shape)

    def _columns(self) -> tuple[dict[str, Array], str]:
        """Return the coordinates of each axis of the values, and a name that none of them has."""
        name = _unused(self.name, self.axes.names)
        levels = {} if self.p is None else {_unused("p", [name, *self.axes.names]): self.p}
        return levels | dict(zip(self.axes.names, self.coordinates, strict=True)), name


def _places(axis: Axis, cumulative: bool) -> Array:
    if axis.labels is None:
        return axis.upper if cumulative else axis.midpoints
    return np.array(axis.labels) if axis.numeric else axis.value(np.arange(len(axis)), 1.0)


def _unused(name: str, taken: Any) -> str:
    return _unused(name + "_", taken) if name in taken else name
