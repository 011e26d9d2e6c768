"""The grid: a joint distribution held as mass in cells. It only delegates."""

import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from mmgrid._archive import Record, Saved
from mmgrid._cells import Array, Cells, DenseCells, cells_record, restore_cells
from mmgrid._display import Summarised
from mmgrid._extras import require
from mmgrid.grid import (
    conditions,
    counting,
    drawing,
    exchange,
    level_sets,
    margins,
    pointwise,
    queries,
    smoothing,
)
from mmgrid.grid.axes import Axes
from mmgrid.grid.cumulative import Cumulative
from mmgrid.grid.draws import Drawer
from mmgrid.grid.sources import Sources
from mmgrid.grid.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Sources, Saved, Summarised):
    """A joint distribution of any number of variables, uniform within each cell.

    Make one with a ``from_`` method. Grids are immutable; they add (``g + h``, ``sum(grids)``),
    compare, save and pickle. A variable is given by its name or its position.

    Attributes
    ----------
    axes : Axes
        The cells of each variable.
    n_missing : int or float
        The rows (or their weight) left out for a missing value.
    n_outside : int or float
        The rows (or mass) off the axes that ``outside="drop"`` left out.

    Examples
    --------
    >>> g = mg.Grid.from_data({"rain": [0.5, 1.5, 1.5, 3.0], "sky": ["sun", "fog", "sun", "fog"]},
    ...                       bins=2, breaks="equal")
    >>> g.counts
    array([[1, 2],
           [1, 0]])
    >>> g.where(sky="fog").quantile("rain", 0.5)
    1.75
    """

    cells: Cells
    axes: Axes
    _: KW_ONLY
    n_missing: float = 0
    n_outside: float = 0

    def __post_init__(self) -> None:
        if self.cells.shape != self.axes.shape:
            raise ValueError(f"cells of shape {self.cells.shape} on axes of shape {self.shape}")

    @property
    def names(self) -> tuple[str, ...]:
        """The variables' names."""
        return self.axes.names

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each variable."""
        return self.axes.shape

    @property
    def counts(self) -> Array:
        """The mass of every cell, read-only. A grid too large for that refuses."""
        return self.cells.dense()

    @property
    def n(self) -> float:
        """The mass in the cells: the number of rows counted, unless they were weighted."""
        return self.cells.total

    def marginal(self, *variables: Any) -> Self:
        """Return the grid of some variables, in the order given.

        Examples
        --------
        >>> mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]]).marginal("x2").counts
        array([3, 3])
        """
        kept = queries.positions(self.axes, variables[0] if len(variables) == 1 else variables)
        if not kept:
            raise ValueError(f"name the variables to keep: g.marginal({self.names[0]!r})")
        return self._with(self.cells.marginal(kept), self.axes.select(kept))

    def where(self, mapping: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """Return the grid of the mass that meets some conditions; its `n` is that mass.

        Parameters
        ----------
        mapping, **named
            A condition for each of some variables. A value stands for the cell that holds it, and
            removes the variable. A tuple ``(low, high)`` crops the variable to (low, high], and a
            set of labels to those labels.

        Raises
        ------
        ValueError
            If a value is in no cell, or no mass is left.

        Examples
        --------
        >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
        >>> g.where(x1=0.4).counts
        array([1, 3])
        >>> g.where({"x2": (15, np.inf)}).n
        1.5
        """
        mapping = {} if mapping is None else mapping
        return type(self)(*conditions.where(self.cells, self.axes, mapping, named))

    def pdf(self, points: Any) -> Any:
        """Return the density: a cell's probability over its volume, in which a point has size 1.

        Parameters
        ----------
        points : (m, k) array, mapping of columns, data frame, or one point
            One point gives a float. A point with a missing value gives NaN.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 1, 3]]).pdf([0.5, 2.0, 7.0])
        array([0.25 , 0.375, 0.   ])
        """
        return pointwise.density(self._law, self.axes, points)

    def cdf(self, points: Any) -> Any:
        """Return P(all X_i <= x_i) at `points`, which are as in :meth:`pdf`.

        Examples
        --------
        >>> mg.Grid.from_counts([[1, 3], [2, 2]], [[0, 1, 2], [0, 10, 20]]).cdf([1, 15])
        0.3125
        """
        return pointwise.at_points(self.axes, points, self._cdf, self._cdf.cost)

    def sf(self, points: Any) -> Any:
        """Return P(all X_i > x_i) at `points`, which are as in :meth:`pdf`.

        Examples
        --------
        >>> mg.Grid.from_counts([[1, 3], [2, 2]], [[0, 1, 2], [0, 10, 20]]).sf([1, 15])
        0.125
        """
        return pointwise.at_points(self.axes, points, self._sf, self._sf.cost)

    def rvs(self, size: int, *, rng: Any = None) -> Array:
        """Draw (size, k) random points: floats, or objects if some labels are not numbers.

        Parameters
        ----------
        size : int
        rng : seed or numpy.random.Generator, optional

        Examples
        --------
        >>> mg.Grid.from_counts([[1, 3], [2, 2]], [[0, 1, 2], [0, 10, 20]]).rvs(5, rng=0).shape
        (5, 2)
        """
        return self._drawer(size, np.random.default_rng(rng))

    def table(self, kind: str, *, given: Any = None) -> Table:
        """Return a value for every cell, over the grid's own axes.

        Parameters
        ----------
        kind : {"frequency", "pmf", "pdf", "cdf", "sf"}
            "cdf" and "sf" are taken at the cells' upper corners. A conditional "frequency" is `n`
            times the conditional "pmf", as in Bacigál's talk.
        given : variable or list of variables, optional
            Give the law of the other variables within each cell of these; NaN in an empty one.

        Examples
        --------
        >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
        >>> g.table("cdf", given=["x1"]).values
        array([[0.25, 1.  ],
               [1.  , 1.  ]])
        """
        counts_only = kind == "frequency" and given is None
        return queries.table(self.cells if counts_only else self._law, self.axes, kind, given)

    def mean(self, variable: Any, *, given: Any = None) -> Any:
        """Return a variable's mean, from the midpoints; with `given`, a :class:`Table` over those.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 2, 4]]).mean("x1")
        2.5
        """
        return queries.mean(self._law, self.axes, variable, given)

    def quantile(self, variable: Any, p: Any, *, given: Any = None) -> Any:
        """Return the least value at which a variable's CDF reaches `p`.

        Parameters
        ----------
        variable : name or position
        p : float or array
            From 0 to 1. An array adds a first axis to the result.
        given : variable or list of variables, optional
            Return a :class:`Table` over these, with the quantile within each of their cells.

        Examples
        --------
        >>> g = mg.Grid.from_counts([[1, 3], [2, 0]], [[0, 1, 2], [0, 10, 20]])
        >>> g.quantile("x2", [0.25, 1.0], given=["x1"]).values
        array([[10. ,  2.5],
               [20. , 10. ]])
        """
        return queries.quantile(self._law, self.axes, variable, p, given)

    def level_set(self, p: float, *, of: str = "cdf") -> Array:
        """Return the (m, k) points at which the lines of the grid cross a level of the CDF.

        They lie on the lower boundary of {cdf >= p}, or the upper boundary of {sf >= p}. With two
        variables they are in order along the curve, the first variable rising.

        Parameters
        ----------
        p : float
            Above 0, and at most 1.
        of : {"cdf", "sf"}

        Examples
        --------
        >>> mg.Grid.from_counts([[1]], [[0, 1], [0, 1]]).level_set(0.25)
        array([[0.25, 1.  ],
               [1.  , 0.25]])
        """
        return level_sets.level_set(self._law, self.axes, p, of)

    def smooth(self, *, width: Any = None) -> Self:
        """Spread mass between neighbouring intervals. Labels, atoms, `n` and the axes stay.

        Parameters
        ----------
        width : number, one a variable, or mapping by name, optional
            The kernel's standard deviation, in cells. By default it is chosen on held-back rows.

        Examples
        --------
        >>> g = mg.Grid.from_counts([0, 9, 0], [[0, 1, 2, 3]]).smooth(width=1)
        >>> round(g.n, 9), g.pdf(0.5) > 0
        (9.0, True)
        """
        return self._with(smoothing.smooth(self.cells, self.axes, width=width), self.axes)

    def copula(self) -> Self:
        """Return the dependence alone: this grid on the unit cube, with uniform margins.

        Examples
        --------
        >>> mg.Grid.from_counts([[1, 0], [1, 2]], [[0, 1, 2], [0, 10, 20]]).copula().axes[0].edges
        array([0.  , 0.25, 1.  ])
        """
        return self._with(*margins.copula(self._law, self.axes))

    def with_margins(self, laws: Any, /, *, bins: int | None = None) -> Self:
        """Keep the copula and swap some margins, so that a fitted law reaches past the record.

        Parameters
        ----------
        laws : mapping by name, or one a variable
            SciPy distributions, frozen or of the newer classes.
        bins : int, optional
            Cells for each new margin, besides the copula's own; by default up to 500.

        Examples
        --------
        >>> from scipy import stats
        >>> g = mg.Grid.from_counts([[1, 0], [1, 2]], [[0, 1, 2], [0, 10, 20]])
        >>> round(g.with_margins({"x1": stats.expon()}).quantile("x1", 0.99), 2)
        4.61
        """
        return self._with(*margins.with_margins(self._law, self.axes, laws, bins=bins))

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Draw the density of one or two variables on matplotlib axes, and return those.

        The options are those of :meth:`Table.plot`.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 3], [[0, 1, 3]]).plot().get_xlabel()
        'x1'
        """
        drawing.require_drawable(self.axes)  # before a large table is made
        return self.table("pdf").plot(ax=ax, **options)

    def _to_uhi_(self) -> dict[str, Any]:
        """Serve libraries that read the Unified Histogram Interface."""
        return exchange.to_uhi(self.cells, self.axes, self.n_missing, self.n_outside)

    def _to_boost_histogram_(self) -> Any:
        """Serve ``boost_histogram.Histogram(g)`` and ``hist.Hist(g)``."""
        return require("boost_histogram").Histogram(self._to_uhi_())

    def __add__(self, other: Grid) -> Self:
        if not isinstance(other, Grid):
            return NotImplemented
        return self._of(counting.add(self._counted(), other._counted()))

    def __radd__(self, other: int) -> Self:
        # sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        amounts = {"n": self.n, "n_missing": self.n_missing, "n_outside": self.n_outside}
        facts = [
            f"{name} = {amount:,{'.6g' if isinstance(amount, float) else ''}}"
            for name, amount in amounts.items()
            if amount or name == "n"
        ]
        held = "" if isinstance(self.cells, DenseCells) else f" ({len(self.cells.mass):,} occupied)"
        heading = f"Grid of {' x '.join(map(str, self.shape))} cells{held}, {', '.join(facts)}"
        return "\n  ".join([heading, *(f"{a.name}: {a.describe()}" for a in self.axes)])

    @property
    def _law(self) -> Cells:
        """The cells, for a query that needs them to be a distribution."""
        if not self.n:
            raise ValueError(
                f"this grid has no mass, so it is no distribution (n_missing = {self.n_missing}, "
                f"n_outside = {self.n_outside}). Add a grid that has some: g + h."
            )
        return self.cells

    @functools.cached_property
    def _cdf(self) -> Cumulative:
        return Cumulative(self._law, self.axes, mirrored=False)

    @functools.cached_property
    def _sf(self) -> Cumulative:
        return Cumulative(self._law, self.axes, mirrored=True)

    @functools.cached_property
    def _drawer(self) -> Drawer:
        return Drawer(self._law, self.axes)

    @classmethod
    def _of(cls, counted: counting.Counted) -> Self:
        axes, cells, n_missing, n_outside = counted
        return cls(cells, axes, n_missing=n_missing, n_outside=n_outside)

    def _counted(self) -> counting.Counted:
        return counting.Counted(self.axes, self.cells, self.n_missing, self.n_outside)

    def _with(self, cells: Cells, axes: Axes) -> Self:
        """Return the same rows on other cells."""
        return type(self)(cells, axes, n_missing=self.n_missing, n_outside=self.n_outside)

    def _record(self) -> Record:
        left_out = {"n_missing": self.n_missing, "n_outside": self.n_outside}
        return {"axes": self.axes, **cells_record(self.cells), **left_out}

    @classmethod
    def _restore(cls, record: Record) -> Self:
        axes, left_out = record["axes"], {key: record[key] for key in ("n_missing", "n_outside")}
        if not isinstance(axes, Axes):
            raise ValueError("the grid has no axes")
        if not all(isinstance(n, int | float | np.number) and n >= 0 for n in left_out.values()):
            raise ValueError(f"the grid has the impossible amounts {left_out}")
        return cls(restore_cells(axes.shape, record), axes, **left_out)
