"""The ways to make a grid: from rows, from counts, from a model, and from a histogram."""

import abc
from collections.abc import Callable
from typing import Any, Self

from mmgrid._cells import Array, checked_cells
from mmgrid._chunks import Chunks
from mmgrid.grid import counting, discretize, exchange
from mmgrid.grid.axes import as_axes


class Sources(abc.ABC):
    """The constructors of :class:`Grid`. Each source ends as mass on axes."""

    @classmethod
    @abc.abstractmethod
    def _of(cls, counted: counting.Counted) -> Self:
        """Return the grid of that mass."""

    @classmethod
    def from_data(
        cls,
        data: Any,
        axes: Any = None,
        *,
        weights: Any = None,
        outside: str = "raise",
        progress: bool = False,
        **options: Any,
    ) -> Self:
        """Count rows in cells.

        Parameters
        ----------
        data : (n, k) array, mapping of columns, data frame or Dask collection
            An array's columns are named x1, x2, ...; named columns match `axes` by name.
        axes : Axes or one array of edges a variable, optional
            By default :func:`make_axes` chooses them from the data.
        weights : array or column name, optional
            The mass of each row.
        outside : {"raise", "extend", "drop"}
            For rows off the axes: an error, outer cells that stretch and new labels, or
            `n_outside`.
        progress : bool
            Show a progress bar over chunks.
        **options
            `bins`, `breaks`, `probs`, `midpoints` and `discrete`, for :func:`make_axes`.

        Examples
        --------
        >>> mg.Grid.from_data({"x": [0.5, 1.0, 1.5, np.nan]}, [[0, 1, 2]]).counts
        array([2, 1])
        """
        return cls._of(
            counting.count(
                data, axes, weights=weights, outside=outside, progress=progress, **options
            )
        )

    @classmethod
    def from_chunks(cls, chunks: Any, axes: Any = None, **options: Any) -> Self:
        """Count data that comes in pieces, holding one piece at a time.

        Parameters
        ----------
        chunks : iterable, or function that returns one
            Pieces in any form that :meth:`from_data` takes. Without `axes` they are read several
            times, so an iterator will not do.
        axes, **options
            As in :meth:`from_data`; `weights` names a column.

        Examples
        --------
        >>> mg.Grid.from_chunks([{"x": [0.5, 1.0]}, {"x": [1.5]}], [[0, 1, 2]]).counts
        array([2, 1])
        """
        return cls.from_data(Chunks(chunks), axes, **options)

    @classmethod
    def from_counts(cls, counts: Any, axes: Any) -> Self:
        """Take a table of counts, or of any non-negative mass, with one value for each cell.

        Examples
        --------
        >>> mg.Grid.from_counts([1, 1], [[0, 1, 100]]).quantile("x1", 0.5)
        1.0
        """
        axes = as_axes(axes)
        return cls._of(counting.Counted(axes, checked_cells(counts, axes.shape)))

    @classmethod
    def from_cdf(
        cls, f: Callable[[Array], Any], axes: Any, *, outside: str = "raise", progress: bool = False
    ) -> Self:
        """Take each cell's probability from a model's joint CDF.

        Parameters
        ----------
        f : function
            Maps (m, k) points to m values.
        axes, outside, progress
            As in :meth:`from_data`. By default, over 0.1% of the mass off the axes is an error.

        Examples
        --------
        >>> mg.Grid.from_cdf(lambda x: x[:, 0].clip(0, 1) ** 2, [[0, 0.5, 1]]).counts
        array([0.25, 0.75])
        """
        return cls._of(discretize.from_cdf(f, axes, outside=outside, progress=progress))

    @classmethod
    def from_pdf(
        cls, f: Callable[[Array], Any], axes: Any, *, outside: str = "raise", progress: bool = False
    ) -> Self:
        """Integrate a model's joint density over each cell; otherwise as :meth:`from_cdf`.

        Examples
        --------
        >>> mg.Grid.from_pdf(lambda x: 2 * x[:, 0], [[0, 0.5, 1]]).counts
        array([0.25, 0.75])
        """
        return cls._of(discretize.from_pdf(f, axes, outside=outside, progress=progress))

    @classmethod
    def from_sampler(
        cls, draw: Callable[..., Any], n: int, axes: Any = None, *, rng: Any = None, **options: Any
    ) -> Self:
        """Count `n` rows of a model that can only be sampled, a batch at a time.

        Parameters
        ----------
        draw : function
            ``draw(size, rng)`` returns `size` rows, in any form that :meth:`from_data` takes.
        n : int
        rng : seed or numpy.random.Generator, optional
        axes, **options
            As in :meth:`from_data`.

        Examples
        --------
        >>> mg.Grid.from_sampler(lambda size, rng: rng.random((size, 2)), 1000, bins=5, rng=0).shape
        (5, 5)
        """
        return cls._of(discretize.from_sampler(draw, n, axes, rng=rng, **options))

    @classmethod
    def from_histogram(cls, histogram: Any, *, names: Any = None, outside: str = "raise") -> Self:
        """Take a histogram of boost-histogram or hist, or the result of one of NumPy's.

        Parameters
        ----------
        histogram : Histogram, Hist, or all that ``np.histogram`` and its like return
        names : list of str, optional
            By default the names of its axes, or else x1, x2, ...
        outside : {"raise", "drop"}
            For counts in its flow bins: an error, or `n_outside`.

        Examples
        --------
        >>> mg.Grid.from_histogram(np.histogram([0.5, 1.5, 1.7], [0, 1, 2])).counts
        array([1, 2])
        """
        return cls._of(exchange.from_histogram(histogram, outside, names))
