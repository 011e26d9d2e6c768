"""The model of Bacigál's example: any margins, joined by a Gaussian copula.

F(x) = Phi_R(z) with the normal scores z_i = Phi^-1(F_i(x_i)), and the density is
exp(-z' (R^-1 - I) z / 2) / sqrt(det R) times the margins' densities. A draw is
x_i = F_i^-1(Phi(z_i)) with z = L e, for independent normals e and L L' = R. That map from z_i to
x_i is tabulated once, as polynomials on short pieces; a piece that fails its check, at a jump or a
kink, is left to SciPy.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmgrid._display import Summarised
from mmgrid._limits import require_memory
from mmgrid._values import frozen
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.laws import Law, as_law
from mmgrid.grid.normal import normal_cdf
from mmgrid.grid.reading import Reader
from mmgrid_kernels import gaussian as kernels
from mmgrid_kernels import jit

type Array = NDArray[Any]

_EXAMPLE = "mg.GaussianCopula([[1, 0.8], [0.8, 1]], [scipy.stats.norm(), scipy.stats.expon()])"
# Phi is 0 or 1 in float64 beyond this score.
_FARTHEST_SCORE = 40.0
# A tabulated draw is the exact one of a score that is off by at most this.
_SCORE_ERROR = 1e-9
_ROWS_AT_ONCE = 1 << 16


class GaussianCopula(Summarised):
    """A joint distribution with given margins and the dependence of a normal vector.

    Parameters
    ----------
    corr : (k, k) array_like
        The normal vector's correlation matrix; positive definite.
    margins : sequence or mapping of k SciPy distributions
        Frozen, as ``scipy.stats.expon()``, or of the new classes, as ``scipy.stats.Normal()``. The
        keys of a mapping name the variables, which are otherwise x1, x2, ...

    Examples
    --------
    >>> from scipy import stats
    >>> model = mg.GaussianCopula([[1, 0.5], [0.5, 1]], [stats.norm(), stats.uniform()])
    >>> model.rvs(1000, rng=0).shape
    (1000, 2)
    >>> round(model.cdf([0, 0.5]), 6)
    0.333333
    """

    def __init__(self, corr: ArrayLike, margins: Sequence[Any] | Mapping[str, Any]) -> None:
        if not isinstance(margins, Mapping):
            if not np.iterable(margins):
                raise TypeError(f"margins must hold one distribution a variable: {_EXAMPLE}")
            margins = {f"x{i + 1}": margin for i, margin in enumerate(margins)}
        # These axes only name the variables, so that points are read as a grid reads them.
        self._axes = Axes(Axis(str(name), edges=[0, 1]) for name in margins)
        self._margins = tuple(margins.values())
        self._laws = [as_law(margin, name) for name, margin in margins.items()]
        self._corr = frozen(np.array(corr, float))
        self._factor = _cholesky(self._corr, len(margins))

    @property
    def corr(self) -> Array:
        """The correlation matrix."""
        return self._corr

    @property
    def margins(self) -> tuple[Any, ...]:
        """The distribution of each variable."""
        return self._margins

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each variable."""
        return self._axes.names

    def __repr__(self) -> str:
        return f"GaussianCopula of {', '.join(self.names)}\n{self.corr}"

    def __reduce__(self) -> tuple[Any, ...]:
        return GaussianCopula, (self.corr, dict(zip(self.names, self.margins, strict=True)))

    def rvs(self, size: int, rng: Any = None) -> Array:
        """Draw `size` rows, as a (size, k) array.

        One seed gives the same rows on any number of threads, and a larger sample begins with the
        smaller. The method is a sampler for `Grid.from_sampler` as it stands.
        """
        size, k = as_size(size, "size", least=0), len(self.names)
        way_out = "Count the draws without keeping them: mg.Grid.from_sampler(model.rvs, n, axes)."
        require_memory(8 * size * k, f"a sample of {size:,} rows", way_out)
        key = int(np.random.default_rng(rng).integers(1 << 63))
        out = np.empty((size, k))
        step = kernels.BLOCK * max(1, (1 << 23) // (kernels.BLOCK * k))
        for start in range(0, size, step):
            rows = out[start : start + step]
            rough = np.empty(rows.shape, bool)
            tasks = jit.tasks(4 * rows.size)
            kernels.draw(tasks, key, start, self._factor, *self._tables, rows, rough)
            if len(flagged := np.flatnonzero(rough)):
                for j in np.unique(flagged % k):
                    left = flagged[flagged % k == j]
                    rows.flat[left] = self._laws[j].values(rows.flat[left])
        return out

    def pdf(self, points: Any) -> Any:
        """Return the density at `points`, given as to `Grid.pdf`. Margins must be continuous."""
        for name, law in zip(self.names, self._laws, strict=True):
            if law.log_pdf is None:
                raise ValueError(
                    f"there is no density, because the margin of {name!r} is discrete. For the "
                    "probabilities of cells, use mg.Grid.from_cdf(model.cdf, axes)"
                )
        return self._evaluate(self._density, points)

    def cdf(self, points: Any) -> Any:
        """Return P(all X_i <= x_i) at `points`, given as to `Grid.cdf`.

        It is good to about 1e-14 while no group of correlated variables has more than three.
        Beyond that it is SciPy's, with a fixed seed: good to about 1e-5, and far slower.
        """
        return self._evaluate(lambda _, scores: self._normal_cdf(scores), points)

    def _evaluate(self, function: Callable[[Array, Array], Array], points: Any) -> Any:
        columns, single = self._axes.columns(points)
        out = np.empty(len(columns[0]))
        for start in range(0, len(out), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            values = Reader([column[rows] for column in columns]).floats()
            scores = np.array([law.scores(x) for law, x in zip(self._laws, values, strict=True)])
            missing = np.isnan(scores).any(axis=0)
            scores[:, missing] = 0.0
            out[rows] = function(values, scores.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE))
            out[rows][missing] = np.nan
        return float(out[0]) if single else out

    def _density(self, values: Array, scores: Array) -> Array:
        form = np.linalg.inv(self.corr) - np.eye(len(scores))
        logs = -0.5 * (scores * (form @ scores)).sum(axis=0) - np.log(self._factor.diagonal()).sum()
        with np.errstate(invalid="ignore", over="ignore"):
            for law, x in zip(self._laws, values, strict=True):
                assert law.log_pdf is not None
                logs += law.log_pdf(x)
            # NaN is one margin's zero times another's infinity.
            return np.where(np.isnan(logs), 0.0, np.exp(logs))

    @functools.cached_property
    def _normal_cdf(self) -> Callable[[Array], Array]:
        return normal_cdf(self.corr)

    @functools.cached_property
    def _tables(self) -> tuple[Array, Array]:
        supports = np.array([law.support for law in self._laws])
        return np.array([_tabulate(law) for law in self._laws]), supports


def _cholesky(corr: Array, k: int) -> Array:
    if corr.shape != (k, k) or not k:
        raise ValueError(f"corr has the shape {corr.shape}, for {k} margins. Try {_EXAMPLE}")
    if not (np.allclose(corr, corr.T, 0, 1e-12) and np.allclose(corr.diagonal(), 1, 0, 1e-12)):
        raise ValueError(f"corr must be symmetric with ones on its diagonal, not\n{corr}")
    if not (least := np.linalg.eigvalsh(corr)[0]) > 1e-14:
        raise ValueError(f"corr must be positive definite, but has the eigenvalue {least:.3g}")
    return np.linalg.cholesky(corr)


def _tabulate(law: Law) -> Array:
    """Return polynomials for a margin's value at a normal score, as `kernels.draw` takes them."""
    # Even Chebyshev points are interpolated, and the odd ones between them check the result.
    offsets = -0.5 * np.cos(np.linspace(0, np.pi, 2 * kernels.TERMS - 1))
    width = 2 * kernels.REACH / kernels.PIECES
    centres = width * (np.arange(kernels.PIECES) + 0.5) - kernels.REACH
    powers = np.vander(offsets, kernels.TERMS)
    with np.errstate(all="ignore"):
        values = law.values(centres + width * offsets[:, None])
        # Fitting the rise keeps a constant piece, and so a discrete margin, exact.
        rise = values - values[0]
        table = np.linalg.inv(powers[::2]) @ rise[::2]
        allowed = _SCORE_ERROR * rise[-1] / width
        if law.log_pdf is not None:
            allowed += 8 * np.spacing(np.abs(values).max(axis=0))
        good = np.abs(powers @ table - rise).max(axis=0) <= allowed
        table[-1] += values[0]
    table[:, ~good] = np.nan
    return np.pad(table.T, ((1, 1), (0, 0)), constant_values=np.nan)


def as_size(size: Any, name: str, *, least: int) -> int:
    """Return a number of rows, which may be written as 1e6."""
    whole = isinstance(size, float | np.floating) and size.is_integer()
    try:
        rows = int(size) if whole else operator.index(size)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, such as 1000, not {size!r}") from None
    if rows < least:
        raise ValueError(f"{name} must be at least {least}, not {size}")
    return rows
