"""García's mixed Markov partitions: a short joint chain and long marginal ones, joined by a copula.

A joint chain of order o on k series of B symbols has B^(ok) (B^k - 1) parameters. Here only the
dependence between series comes from a joint chain, whose order is low, and each series' memory
comes from a chain of its own. The parameters then add: (|A| - 1) |L_joint| + sum_i (B_i - 1) |L_i|.
"""

import collections
import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record, Saved
from mmgrid._chunks import as_chunks
from mmgrid._columns import as_columns
from mmgrid._dense import MOST_AXES
from mmgrid._display import Summarised
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.model import Grid
from mmgrid.markov import horizon
from mmgrid.markov.alphabet import GAP
from mmgrid.markov.coupling import COPULAS, Coupling
from mmgrid.markov.fitting import Method, whole_number
from mmgrid.markov.memo import Memo
from mmgrid.markov.model import PartitionMarkov
from mmgrid.markov.paths import Walker
from mmgrid.markov.refinement import Parts
from mmgrid.markov.selection import Options, fit_coupling
from mmgrid.markov.sequences import Sequences
from mmgrid.markov.series import RowEncoder, Series, encode_pieces, learn_series
from mmgrid.markov.spread import FEWER_SERIES, Spread

type Floats = NDArray[np.float64]

_SHOWN = 12


class MixedMarkov(Saved, Summarised):
    """Several series that move together, each with a long memory of its own.

    Make one with `fit`. A history is a table of rows, oldest first, in any form that `fit` takes.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> leader = rng.integers(2, size=2000)
    >>> follower = np.roll(leader, 1) ^ (rng.random(2000) < 0.1)
    >>> m = mg.MixedMarkov.fit({"leader": leader, "follower": follower})
    >>> m.predict_proba({"leader": [1], "follower": [0]}, variables="follower").round(1)
    array([0.1, 0.9])
    """

    def __init__(self, spread: Spread, coupling: Coupling) -> None:
        self._series, self._spread, self._coupling = spread.series, spread, coupling

    @classmethod
    def fit(
        cls,
        X: Any,
        *,
        joint_order: int | None = None,
        marginal_order: int | None = None,
        copula: Literal["odds-ratio", "checkerboard"] = "odds-ratio",
        split: bool = False,
        method: Method = "mdl",
        bins: Any = None,
        alphabet: Any = None,
        missing: Any = (),
        progress: bool = False,
    ) -> Self:
        """Fit a model to the columns of a table.

        ``copula="checkerboard", split=True`` with both orders given is García's procedure and
        nothing else. Otherwise the joint order, the repair of series that follow others, and a
        mixture in place of the joint table are chosen on held-back rows.

        Parameters
        ----------
        X : (n, k) array, mapping of columns, data frame, Chunks or Sequences
            One row a time. Chunks continue one another; `Sequences` holds separate recordings.
            None, NaN and masked entries are gaps in their own column only.
        joint_order, marginal_order : int, optional
            The order of the joint chain, and of each series' own.
        copula : {"odds-ratio", "checkerboard"}
            What the joint law keeps when it takes on the long chains' margins: its odds ratios,
            or its density on the unit cube, which depends on the order of the symbols.
        split : bool
            Whether the joint chain gets the first half of the rows and each series its own k-th of
            the second, as in the talk. By default every chain gets every row.
        method : {"mdl", "greedy", "merge", "fixed", "tree"}
            How each chain is fitted; see `PartitionMarkov.fit`.
        bins : int, sequence or mapping by name, optional
            Cut numeric series into this many cells, at even quantiles.
        alphabet : iterable, or mapping by name, optional
            The symbols of all series, or of some, in order. The default is those seen.
        missing : symbol or iterable, optional
            More values to take as gaps.
        progress : bool
            Whether to show progress bars, which need tqdm.

        Examples
        --------
        >>> X = np.random.default_rng(0).integers(2, size=(400, 2))
        >>> m = mg.MixedMarkov.fit(
        ...     X, joint_order=1, marginal_order=2, copula="checkerboard", split=True,
        ...     method="fixed",
        ... )
        >>> m.n_parameters  # 4 states of 3, and twice 4 states of 1
        20
        """
        if copula not in COPULAS:
            raise ValueError(f"copula must be one of {COPULAS}, not {copula!r}")
        if not isinstance(split, bool | np.bool_):
            raise TypeError(f"split must be True or False, not {split!r}")
        options = Options(
            None if joint_order is None else whole_number(joint_order, "joint_order"),
            None if marginal_order is None else whole_number(marginal_order, "marginal_order"),
            copula,
            bool(split),
            method,
        )
        series, codes, sample = learn_series(X, bins, alphabet, missing, progress)
        coupling = fit_coupling(codes, [one.alphabet for one in series], options, progress)
        return cls(Spread.fit(series, sample), coupling)

    @property
    def names(self) -> tuple[str, ...]:
        """The series, in the order of every table's axes."""
        return self._variables.names

    @property
    def order(self) -> int:
        """How many past rows can matter."""
        return self._coupling.order

    @property
    def copula(self) -> str:
        """``"odds-ratio"`` or ``"checkerboard"``."""
        return self._coupling.copula

    @property
    def joint(self) -> PartitionMarkov:
        """The short chain. Its symbols are rows or, in a mixture, their likeliest products."""
        return self._coupling.joint

    @property
    def marginals(self) -> tuple[PartitionMarkov, ...]:
        """Each series' own chain. The symbols of a series that was cut are its cells' numbers."""
        return self._coupling.marginals

    @property
    def repaired(self) -> tuple[str, ...]:
        """The series whose margins also use what the joint chain knows of the others' past."""
        shorts = zip(self.names, self._coupling.shorts, strict=True)
        return tuple(name for name, short in shorts if short is not None)

    @property
    def cuts(self) -> Axes:
        """The cells of the series that `bins` cut."""
        return Axes(one.cut.coarse for one in self._series if one.cut is not None)

    @property
    def n_parameters(self) -> int:
        """The number of free probabilities in all chains, and in the products of a mixture."""
        return self._coupling.n_parameters

    @cached_property
    def parts(self) -> Parts:
        """The refined partition of the states of `order` rows, worked out when it is first read."""
        return Parts(self._walker, [one.alphabet for one in self._series])

    def part_of(self, history: Any) -> tuple[int, ...]:
        """Return a history's part in the joint chain, each marginal, and each repair's short chain.

        Histories with the same result have the same law. Where a chain has never seen the history
        and falls back on a suffix, its number is that chain's `n_parts` or more.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 50, joint_order=0, marginal_order=1)
        >>> m.part_of([["b", 1]])
        (0, 1, 1)
        >>> m.parts[m.part_of([["b", 1]])]
        [(('b', 1),)]
        """
        return tuple(self._key(history)[0].tolist())

    def predict_proba(self, history: Any, *, variables: Any = None) -> Floats:
        """Return the probabilities of the next row's symbols, with an axis for each series.

        Parameters
        ----------
        history : table, or one row
            It may be short or empty, and have gaps.
        variables : name or list of names, optional
            The series to keep, in this order; the others are summed out.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 500)
        >>> m.predict_proba([["a", 0]]).round(2)
        array([[0., 0.],
               [0., 1.]])
        """
        chosen = self._chosen(variables)
        shape = _fitting([len(self._series[i].alphabet) for i in chosen])
        return self._coupling.tables(self._key(history), chosen).reshape(shape)

    def predict(self, history: Any, *, variables: Any = None) -> Grid:
        """Return the law of the next row as a `Grid`, in real units where a series was cut.

        Within their cells, cut series are spread as the training rows were. The arguments are
        those of `predict_proba`; with more than three cut series, fewer cells describe each.

        Examples
        --------
        >>> wind = np.random.default_rng(0).weibull(2, size=(5000, 2))
        >>> m = mg.MixedMarkov.fit(wind, bins=3)
        >>> round(float(m.predict(wind).sf([1.0, 0.5])), 1)  # exp(-1.25)
        0.3
        """
        chosen = self._chosen(variables)
        axes, series = self._spread.axes(chosen), self._spread.conditions(chosen)
        _fitting(axes.shape)
        return self._spread.grid(self.predict_proba(history, variables=series), series, axes)

    def forecast(
        self, history: Any, steps: int, *, variables: Any = None, paths: int = 2000, rng: Any = None
    ) -> Floats:
        """Return `predict_proba` of each of the next `steps` rows, along a first axis.

        It is exact while the possible pasts times the possible rows number at most 2^21. Beyond
        that it is the mean of the laws along `paths` random futures, drawn with `rng`.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 500)
        >>> m.forecast([["a", 0]], 2, variables="x1").round(1)
        array([[0., 1.],
               [1., 0.]])
        """
        chosen, steps = self._chosen(variables), whole_number(steps, "steps")
        if not whole_number(paths, "paths"):
            raise ValueError("paths must be 1 or more, as in paths=2000")
        shape = _fitting([steps, *(len(self._series[i].alphabet) for i in chosen)])
        self._require_paths(paths, 1)
        window, rng = self._window(history), np.random.default_rng(rng)
        return horizon.forecast(self._walker, window, steps, chosen, paths, rng).reshape(shape)

    def log_prob(self, X: Any) -> Any:
        """Return ln P(row | past) for every row; for `Sequences`, a list of these.

        Gaps in a row are summed out, and a row of nothing but gaps gets NaN. For a series that
        was cut, the probability is that of the value's cell.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 500)
        >>> np.exp(m.log_prob([["a", 0], ["b", None], [None, None]])).round(1)
        array([0.5, 1. , nan])
        """
        if not isinstance(X, Sequences) and as_chunks(X) is None:
            columns = as_columns(X, self.names)
            out = np.empty(len(columns[0]))
            collections.deque(self._scores(columns, out), maxlen=0)
            return out
        pieces, ends, length = [np.empty(0)], [-1], 0
        for scores, within in self._scores(X):
            pieces.append(scores)
            ends += (length + within + np.arange(len(within))).tolist()
            length += len(scores)
        joined = np.concatenate(pieces)
        if not isinstance(X, Sequences):
            return joined
        return [joined[before + 1 : end] for before, end in itertools.pairwise(ends)]

    def log_likelihood(self, X: Any) -> float:
        """Return the sum of `log_prob` over a table, its chunks or `Sequences`, piece by piece.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 500)
        >>> round(m.log_likelihood([["a", 0], ["b", 1]]), 1)
        -0.7
        """
        return math.fsum(np.nansum(scores) for scores, _ in self._scores(X))

    def simulate(
        self, n: int, *, history: Any = (), paths: int | None = None, rng: Any = None
    ) -> NDArray[Any]:
        """Draw the next `n` rows, as an (n, k) array; of objects, if the series differ in kind.

        Parameters
        ----------
        n : int
            The length of a path.
        history : table, optional
            What came before; it is not returned.
        paths : int, optional
            The number of independent paths, which makes the result (paths, n, k).
        rng : numpy.random.Generator or seed, optional
            The result for a seed does not depend on the number of threads.

        Examples
        --------
        >>> m = mg.MixedMarkov.fit([["a", 0], ["b", 1]] * 500)
        >>> m.simulate(3, history=[["a", 0]], rng=0).tolist()
        [['b', 1], ['a', 0], ['b', 1]]
        """
        n, count = whole_number(n, "n"), 1 if paths is None else whole_number(paths, "paths")
        self._require_paths(count, n)
        window, rng = self._window(history), np.random.default_rng(rng)
        codes = self._walker.simulate(np.broadcast_to(window, (count, *window.shape)), n, rng)
        lines = codes[:, :, self.order :].transpose(1, 0, 2).reshape(len(self._series), -1)
        rows = self._spread.values(lines, rng).reshape(count, n, len(self._series))
        return rows[0] if paths is None else rows

    def __repr__(self) -> str:
        mixture = self._coupling.mixture
        lines = [
            f"MixedMarkov({len(self.names)} series, {self.copula} copula, "
            f"{self.n_parameters:,} parameters)",
            f"  joint: {_brief(self.joint, 'row' if len(mixture.rows) else 'product')}",
        ]
        for one, chain in zip(self._series[:_SHOWN], self.marginals, strict=False):
            repair = ", repaired" * (one.name in self.repaired)
            lines.append(f"  {one.name}: {_brief(chain, 'cell' if one.cut else 'symbol')}{repair}")
        return "\n".join(lines + ["  ..."] * (len(self._series) > _SHOWN))

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._coupling)

    @cached_property
    def _memo(self) -> Memo:
        return Memo(self._coupling.log_prob, self._coupling.mixture.sizes, self.order)

    @cached_property
    def _variables(self) -> Axes:
        """Axes that serve only to find series by name, and to read a lone row."""
        return Axes(Axis(one.name, labels=[0]) for one in self._series)

    def _chosen(self, variables: Any) -> list[int]:
        if variables is None:
            return list(range(len(self._series)))
        keys: list[Any] = (
            [variables] if isinstance(variables, str | int | np.integer) else list(variables)
        )
        if not keys:
            raise ValueError(f"variables= is empty. Name some of {list(self.names)}.")
        return [self._variables.index(name) for name in self._variables.select(keys).names]

    def _window(self, history: Any) -> NDArray[np.int32]:
        if isinstance(history, Sequences):
            raise TypeError("a history is one table, oldest row first, not mg.Sequences")
        window = np.full((len(self._series), self.order), GAP, np.int32)
        if isinstance(history, list | tuple) and not history:
            return window
        columns, _ = self._variables.columns(history)
        known = min(len(columns[0]), self.order)
        first = max(len(columns[0]) - max(known, 1), 0)  # one row is checked even at order 0
        codes = RowEncoder(self._series).encode([column[first:] for column in columns], first)
        window[:, self.order - known :] = codes[:, codes.shape[1] - known :]
        return window

    def _key(self, history: Any) -> NDArray[np.int32]:
        return self._walker.keys_after(self._window(history)[None])

    def _scores(
        self, data: Any, out: Floats | None = None
    ) -> Iterator[tuple[Floats, NDArray[np.int64]]]:
        """Yield each piece's scores, which fill `out` if it is given, and its recordings' ends."""
        recent = np.empty((len(self._series), 0), np.int8)
        for codes, piece in encode_pieces(data, self._series):
            n = codes.shape[1]
            scores, out = (np.empty(n), None) if out is None else (out[:n], out[n:])
            codes = np.hstack([recent, codes]) if recent.size else codes
            self._memo.fill(codes, scores)
            yield scores, piece.ends
            recent = codes[:, max(codes.shape[1] - self.order, 0) :]

    def _require_paths(self, count: int, n: int) -> None:
        require_memory(
            20 * count * (n + self.order) * len(self._series),
            f"{count:,} paths of {n:,} rows of {len(self._series)} series",
            "Ask for fewer paths, or draw in pieces, each with the last as its history=.",
        )

    def _record(self) -> Record:
        return self._spread.record() | self._coupling.record()

    @classmethod
    def _restore(cls, record: Record) -> Self:
        coupling = Coupling.restore(record)
        pairs = zip(record["series"], coupling.marginals, strict=True)
        series = tuple(Series.restore(one, chain.alphabet) for one, chain in pairs)
        if len({one.name for one in series}) < len(series):
            raise ValueError("two series have one name")
        return cls(Spread.restore(series, record["clusters"]), coupling)


def _fitting(shape: Any) -> tuple[int, ...]:
    """Return the shape of a table, or refuse it."""
    what = f"a table of {len(shape)} axes and 10^{sum(math.log10(n or 1) for n in shape):.1f} cells"
    require_memory(24 * math.prod(shape), what, FEWER_SERIES)
    if len(shape) > MOST_AXES:
        raise ValueError(f"{what} has more axes than an array can. {FEWER_SERIES}")
    return tuple(shape)


def _brief(chain: PartitionMarkov, symbol: str) -> str:
    counts = ((chain.n_parts, "part"), (len(chain.alphabet), symbol))
    return f"order {chain.order}, " + ", ".join(
        f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in counts
    )
