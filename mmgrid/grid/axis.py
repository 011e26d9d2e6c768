"""One variable's cells: an ordered run of intervals and points.

An interval is (a, b], and the first is closed. A repeated edge is a point, which its neighbours
then leave out: the edges 0, 1, 1, 2 make [0, 1), {1} and (1, 2]. Labels are all points. Mass is
uniform within an interval, so the fraction of it at or below x is (x - a) / (b - a).
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmgrid._archive import Record, Saved
from mmgrid._columns import Column, as_column
from mmgrid._display import Summarised
from mmgrid._labels import Labels, are_numbers, is_missing, plain
from mmgrid._values import frozen
from mmgrid.grid.reading import Positions, Reader, label_numbers, listing, value_at
from mmgrid_kernels import binning, jit
from mmgrid_kernels.rulers import make_ruler

#: The most cells that one axis may have.
MOST_CELLS = 10**7

type Floats = NDArray[np.float64]
type Places = tuple[NDArray[np.int32], Floats, NDArray[np.bool_]]


class Axis(Saved, Summarised):
    """The cells of one variable.

    Parameters
    ----------
    name : str
        The variable.
    edges : array_like, optional
        Finite and in increasing order. A repeated edge makes a point cell.
    labels : iterable, optional
        In place of `edges`: one point cell for each. If they are numbers they must increase.
    midpoints : array_like, optional
        The value that stands for each cell in a mean; by default, its centre.

    Examples
    --------
    >>> rain = mg.Axis("rain", edges=[0, 0, 1, 5])
    >>> rain
    Axis('rain', 3 cells from 0 to 5, a point at 0)
    >>> rain.sizes
    array([1., 1., 4.])
    >>> cell, fraction, inside = rain.locate([0, 2, 9])
    >>> cell.tolist(), fraction.tolist(), inside.tolist()
    ([0, 2, 2], [1.0, 0.25, 1.0], [True, True, False])
    """

    name: str
    #: The bounds of the cells, one more than there are cells; None on an axis of labels.
    edges: Floats | None
    #: The labels; None on an axis of edges.
    labels: Labels | None
    #: Whether cells stand at real values. Booleans do, at 0 and 1; text stands at 0, 1, 2, ...
    numeric: bool
    lower: Floats
    upper: Floats
    _midpoints: Floats | None

    def __init__(
        self,
        name: str,
        *,
        edges: ArrayLike | None = None,
        labels: Iterable[Any] | None = None,
        midpoints: ArrayLike | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"an axis is named by a string, not {name!r}: Axis('x', edges=[0, 1])")
        if (edges is None) == (labels is None):
            raise ValueError(f"axis {name!r} needs either edges= or labels=")
        if labels is None:
            edges, numeric = _checked_edges(edges, name), True
            lower, upper = edges[:-1], edges[1:]
        else:
            labels = plain(labels)
            numeric = are_numbers(labels)
            lower = upper = _label_places(labels, numeric, name)
        fields = vars(self)
        fields.update(name=name, edges=edges, labels=labels, numeric=numeric)
        fields.update(lower=lower, upper=upper, _midpoints=None)
        if midpoints is not None:
            fields["_midpoints"] = self._checked_midpoints(midpoints)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("an Axis cannot be changed; make a new one")

    def __len__(self) -> int:
        return len(self.lower)

    def __repr__(self) -> str:
        return f"Axis({self.name!r}, {self.describe()})"

    def describe(self) -> str:
        """Return a few words about the cells."""
        if self.labels is not None:
            return f"{len(self)} label{'s' * (len(self) > 1)}: {listing(self.labels)}"
        text = (
            f"{len(self)} cell{'s' * (len(self) > 1)} from {self.lower[0]:g} to {self.upper[-1]:g}"
        )
        points = self.lower[self.is_point]
        if len(points) == 1:
            return f"{text}, a point at {points[0]:g}"
        return f"{text}, {len(points)} of them points" if len(points) else text

    @cached_property
    def is_point(self) -> NDArray[np.bool_]:
        """Whether each cell is a point."""
        return frozen(self.lower == self.upper)

    @cached_property
    def sizes(self) -> Floats:
        """What a density divides by: an interval's width, and 1 for a point."""
        return frozen(np.where(self.is_point, 1.0, self.upper - self.lower))

    @cached_property
    def midpoints(self) -> Floats:
        """The value that stands for each cell in a mean."""
        return self._centres() if self._midpoints is None else self._midpoints

    @property
    def centred(self) -> bool:
        """Whether the midpoints are the centres of the cells."""
        return self._midpoints is None

    @cached_property
    def _positions(self) -> Positions:
        return None if self.numeric else {x: i for i, x in enumerate(self.labels or ())}

    @cached_property
    def _ruler(self) -> NDArray[np.int64]:
        return make_ruler(self.lower, self.upper)

    def renamed(self, name: str) -> Axis:
        """Return the same cells under another name."""
        return Axis(name, edges=self.edges, labels=self.labels, midpoints=self._midpoints)

    def locate(self, values: Any) -> Places:
        """Return the cell of each value, the fraction of it at or below, and if it is inside.

        The results are shaped like `values`. The CDF at a value is always the mass before its cell
        plus that fraction of the cell: below the axis it gets none of the first cell, and above
        the axis or between points, all of the cell before. A missing value's fraction is NaN.
        """
        if not isinstance(values, np.ndarray) and self._is_one_value(values):
            values, shape = [values], tuple[int, ...]()
        elif isinstance(values, np.ndarray) or (self.numeric and np.ndim(values) > 1):
            values, shape = np.ravel(values), np.shape(values)
        else:
            shape = (len(values),)
        cells, fractions, inside = locate_columns([self], [as_column(values, self.name)])
        return cells.reshape(shape), fractions.reshape(shape), inside.reshape(shape)

    def value(self, cell: ArrayLike, fraction: ArrayLike) -> NDArray[Any]:
        """Return the value, or the label, at a fraction of the way through a cell."""
        cell = np.asarray(cell)
        if not self.numeric:
            return np.fromiter(self.labels or (), object, len(self))[cell]
        lower, upper, fraction = self.lower[cell], self.upper[cell], np.asarray(fraction)
        inner = np.minimum(lower + fraction * (upper - lower), upper)
        return np.where(fraction >= 1, upper, inner)

    def crop(self, low: Any, high: Any) -> tuple[Axis, int, Floats]:
        """Return the axis within (low, high], its first cell here, and what is kept of each cell.

        None, or an infinity, leaves that end open.
        """
        start, stop = self._place(low, -np.inf), self._place(high, np.inf)
        within = (self.upper > start) & (self.lower < stop)
        kept = np.flatnonzero(within | (self.is_point & (self.upper == stop)))
        if not (start < stop and len(kept)):
            raise ValueError(
                f"no cell of {self.name!r} lies in ({low!r}, {high!r}]: it has {self.describe()}"
            )
        first, cells = int(kept[0]), slice(kept[0], kept[-1] + 1)
        if self.labels is not None:
            return Axis(self.name, labels=self.labels[cells]), first, np.ones(len(kept))
        lower, upper = np.maximum(self.lower[cells], start), np.minimum(self.upper[cells], stop)
        fractions = np.where(self.is_point[cells], 1.0, (upper - lower) / self.sizes[cells])
        midpoints = np.where(fractions < 1, lower + (upper - lower) / 2, self.midpoints[cells])
        return Axis(self.name, edges=[lower[0], *upper], midpoints=midpoints), first, fractions

    def _place(self, bound: Any, open_end: float) -> float:
        if bound is None or (isinstance(bound, float) and np.isinf(bound)):
            return open_end if bound is None else bound
        if not self.numeric:
            return float(self.locate(bound)[0])
        return float(label_numbers(plain([bound]), self.name)[0])

    def _is_one_value(self, values: Any) -> bool:
        if isinstance(values, tuple) and not self.numeric:
            return any(isinstance(label, tuple) for label in self.labels or ())
        return isinstance(values, str | bytes) or not hasattr(values, "__len__")

    def _centres(self) -> Floats:
        return frozen(self.lower + (self.upper - self.lower) / 2)

    def _checked_midpoints(self, midpoints: ArrayLike) -> Floats | None:
        values = np.array(midpoints, np.float64)
        if (
            values.shape != (len(self),)
            or not ((self.lower <= values) & (values <= self.upper)).all()
        ):
            raise ValueError(
                f"axis {self.name!r} needs one midpoint inside each of its {len(self)} cells, "
                f"not {listing(values.ravel().tolist())}"
            )
        return None if np.array_equal(values, self._centres()) else frozen(values)

    def _record(self) -> Record:
        labels = None if self.labels is None else list(self.labels)
        return {
            "name": self.name,
            "edges": self.edges,
            "labels": labels,
            "midpoints": self._midpoints,
        }

    @classmethod
    def _restore(cls, record: Record) -> Self:
        return cls(**record)


def read_against(axes: Sequence[Axis], columns: Sequence[Column]) -> tuple[Reader, NDArray[Any]]:
    """Return what a binning kernel takes: the columns, and the address of each axis's ruler.

    The addresses are good while the axes are alive.
    """
    reader = Reader(columns, [axis._positions for axis in axes])
    return reader, np.array([axis._ruler.ctypes.data for axis in axes], np.int64)


def locate_columns(axes: Sequence[Axis], columns: Sequence[Column]) -> Places:
    """Return `Axis.locate` of one column an axis, as three (k, m) arrays."""
    reader, rulers = read_against(axes, columns)
    shape = k, m = len(axes), len(reader)
    cells, fractions, inside = np.empty(shape, np.int32), np.empty(shape), np.empty(shape, bool)
    for rows in jit.slices(m, 4 * k):
        tasks = jit.tasks(2 * k * (rows.stop - rows.start))
        binning.locate_rows(
            tasks, reader.table, rulers, rows.start, rows.stop, cells, fractions, inside
        )
    reader.check_exact()
    for j, axis in enumerate(axes):
        if not axis.numeric and (unknown := ~inside[j] & (fractions[j] == 1)).any():
            raise ValueError(
                f"{value_at(columns[j], int(unknown.argmax()))!r} is not a label of "
                f"{axis.name!r}, which has {axis.describe()}"
            )
    return cells, fractions, inside


def off_axis(axis: Axis, column: Column) -> NDArray[np.bool_]:
    """Return which values are neither missing nor in a cell."""
    return index_rows([axis], [column]) == len(axis)


def index_rows(axes: Sequence[Axis], columns: Sequence[Column]) -> NDArray[np.int32]:
    """Return each row's index, as the binning kernels define it. The table must be under 2^31."""
    reader, rulers = read_against(axes, columns)
    indices = np.empty(len(reader), np.int32)
    binning.index_rows(jit.tasks(len(axes) * len(indices)), reader.table, rulers, indices)
    reader.check_exact()
    return indices


def require_cells(count: int, name: str) -> None:
    if count > MOST_CELLS:
        raise ValueError(
            f"{name!r} would have {count:,} cells, and an axis can have {MOST_CELLS:,}. "
            "Use fewer, as in bins=1000."
        )


def _checked_edges(given: Any, name: str) -> Floats:
    array = np.asarray(given)
    if array.ndim != 1 or len(array) < 2 or array.dtype.kind not in "iufO":
        raise ValueError(
            f"the edges of {name!r} must be two or more numbers in a row, as in "
            f"np.linspace(0, 1, 11), not {array!r}. For labels, use mg.Axis({name!r}, labels=...)."
        )
    require_cells(len(array) - 1, name)
    if array.dtype.kind != "f":
        array = label_numbers(array.tolist(), name)
    edges = array.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    if not ((edges[1:] > edges[:-1]).all() and float(edges[-1]) - float(edges[0]) < np.inf):
        _check_repeated_edges(edges, name)
    return frozen(edges)


def _check_repeated_edges(edges: Floats, name: str) -> None:
    if not (np.isfinite(edges).all() and float(edges.max()) - float(edges.min()) < np.inf):
        raise ValueError(
            f"the edges of {name!r} must span a finite range, but they run from {edges.min()} to "
            f"{edges.max()}. For open ends, give finite edges and outside='extend'."
        )
    if len(falls := np.flatnonzero(edges[1:] < edges[:-1])):
        i = falls[0]
        raise ValueError(
            f"the edges of {name!r} must be sorted in increasing order, but edge {i + 1} is "
            f"{edges[i + 1]} after {edges[i]}. Use np.sort(edges)."
        )
    if len(triples := edges[2:][edges[2:] == edges[:-2]]):
        raise ValueError(
            f"the edge {triples[0]} of {name!r} stands three times. Twice makes a point cell; "
            "np.unique(edges) leaves none."
        )


def _label_places(labels: Labels, numeric: bool, name: str) -> Floats:
    require_cells(len(labels), name)
    if not labels or len(set(labels)) < len(labels) or any(map(is_missing, labels)):
        raise ValueError(
            f"axis {name!r} needs one or more distinct labels, none of them missing, "
            f"not [{listing(labels)}]"
        )
    places = label_numbers(labels, name) if numeric else np.arange(float(len(labels)))
    if not (np.isfinite(places).all() and (places[1:] > places[:-1]).all()):
        raise ValueError(
            f"the labels of {name!r} are numbers, so they must be finite and increase, unlike "
            f"{listing(labels)}. Use sorted(labels)."
        )
    return frozen(places)
