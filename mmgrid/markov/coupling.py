"""Chains joined by a copula, on arrays of codes that are (series, times).

A short joint chain gives the next row a law P(a | w), with margins G_i(b | w). Each series' long
chain gives it a margin of its own, P_i(b | s_i). The mixed law has the target margins

    P_i(b | s_i),   or, repaired,   G_i(b | w) P_i(b | s_i) / P_i(b | last symbols of s_i) / total,

and the joint law's copula. García's *checkerboard* copula spreads each cell's mass evenly over its
box in the unit cube. The *odds-ratio* copula multiplies the table by one function a series.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid._tally import group_times
from mmgrid._values import frozen
from mmgrid.markov.alphabet import GAP
from mmgrid.markov.mixture import Mixture
from mmgrid.markov.model import PartitionMarkov
from mmgrid_kernels import coupled, coupled_laws, jit
from mmgrid_kernels.coupling import Laws

COPULAS = ("odds-ratio", "checkerboard")

_VALUES_AT_ONCE = 1 << 23
_USUAL_SWEEPS = 20
# With more symbols than this, a Hessian costs more than the sweeps that it saves.
_MOST_NEWTON_SYMBOLS = 1024
# Keeps the working arrays of neighbouring tasks off each other's cache lines.
_PADDING = 16


class Effort(NamedTuple):
    """How closely the odds-ratio copula meets its margins, and by what means."""

    tolerance: float
    sweeps: int
    newton: bool


EXACT = Effort(1e-11, 5000, True)
#: Enough to compare models. Whenever the sweeps stop, a law still sums to 1.
ROUGH = Effort(1e-3, 100, False)


@dataclass(frozen=True, eq=False)
class Coupling:
    """The chains, the weights that each law of the joint chain gives the mixture, and the copula.

    `shorts` has, for each series whose margin is repaired, its chain of the joint order, else None.
    """

    mixture: Mixture
    weights: NDArray[np.float64]
    joint: PartitionMarkov
    marginals: tuple[PartitionMarkov, ...]
    shorts: tuple[PartitionMarkov | None, ...]
    copula: str
    effort: Effort = EXACT

    @functools.cached_property
    def chains(self) -> list[tuple[PartitionMarkov, int]]:
        """Each chain of a key, with the series that it reads; the joint symbols come last."""
        own = [*enumerate(self.marginals), *enumerate(self.shorts)]
        return [(self.joint, len(self.marginals)), *((c, i) for i, c in own if c is not None)]

    @functools.cached_property
    def order(self) -> int:
        return max(chain.order for chain, _ in self.chains)

    @property
    def n_parameters(self) -> int:
        # A marginal that is short enough serves as its own short chain.
        distinct = {id(chain): chain for chain, _ in self.chains}.values()
        return sum(chain.n_parameters for chain in distinct) + self.mixture.n_parameters

    @functools.cached_property
    def law_size(self) -> int:
        """The number of floats in one key's law."""
        return self.weights.shape[1] + self.mixture.factors.size + 2 * sum(self.mixture.sizes)

    @functools.cached_property
    def cost(self) -> int:
        """About how many steps it takes to work out one key's law."""
        sweep = (
            2 * self.mixture.rows.size + self.mixture.factors.size + 16 * sum(self.mixture.sizes)
        )
        sweeps = 1 if self.copula == "checkerboard" else _USUAL_SWEEPS
        return sweeps * sweep + self._newton_symbols**3 // 4

    def log_prob(self, codes: NDArray[Any], first: int = 0) -> NDArray[np.float64]:
        """Return ln P(row | past) at each time from `first` on."""
        out = np.empty(codes.shape[1])
        step = max(_VALUES_AT_ONCE // (len(self.chains) + len(codes)), self.order, 1)
        for start in range(first, len(out), step):
            *cases, places = self._cases(codes[:, : start + step], start)
            self._score(*cases).take(places, out=out[start : start + step], mode="clip")
        return out[first:]

    def log_margins(self, codes: NDArray[Any], first: int) -> NDArray[np.float64]:
        """Return the target margins' ln P(value | past) from `first` on, as (times, series)."""
        keys, law_of, cases, places = self._cases(codes, first)
        rows, out = cases[:, :-1], np.ones((len(cases), len(codes)))
        for some, laws in self._laws(keys, model=self.model._replace(sweeps=0)):
            run = slice(*np.searchsorted(law_of, [some.start, some.stop]))
            symbols = rows[run] + self.mixture.terms.offsets[:-1]
            out[run] = laws.target[law_of[run, None] - some.start, symbols]
        return np.log(np.where(rows == GAP, 1, out))[places]

    def tables(self, keys: NDArray[np.int32], series: Sequence[int]) -> NDArray[np.float64]:
        """Return each key's law of some series, as (keys, cells)."""
        out = np.zeros((len(keys), math.prod(self.mixture.sizes[i] for i in series)))
        cost = self.law_size + out.shape[1] * (len(self.mixture.priors) + len(series))
        for some, laws in self._laws(keys, cost):
            tasks = min(jit.tasks(len(laws.mass) * cost), len(laws.mass))
            coupled_laws.tabulate(tasks, *self._reading, laws, np.array(series), out[some])
        return out

    def empty_laws(self, count: int) -> Laws:
        rows, (symbols, products) = len(self.mixture.rows), self.mixture.factors.shape
        shapes = (rows,), (products,), (symbols, products), (symbols,), (symbols,)
        return Laws(*[np.empty((count, *shape)) for shape in shapes])

    def workspace(self, tasks: int) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
        """Return each task's scratch and Hessian, for the kernels that work out laws."""
        side = self._newton_symbols
        scratch = np.empty((tasks, 3, sum(self.mixture.factors.shape) + _PADDING))
        return scratch, np.empty((tasks, side + _PADDING, side)) if side else None

    def record(self) -> Record:
        pairs = zip(self.shorts, self.marginals, strict=True)
        return {
            "copula": self.copula,
            "joint": self.joint,
            "marginals": list(self.marginals),
            "shorts": ["marginal" if short is long else short for short, long in pairs],
            "rows": self.mixture.rows,
            "factors": self.mixture.factors,
            "priors": self.mixture.priors,
            "weights": self.weights,
        }

    @classmethod
    def restore(cls, record: Record) -> Self:
        joint, marginals, weights = record["joint"], tuple(record["marginals"]), record["weights"]
        pairs = zip(record["shorts"], marginals, strict=True)
        shorts = tuple(long if short == "marginal" else short for short, long in pairs)
        sizes = tuple(len(chain.alphabet) for chain in marginals)
        mixture = Mixture(sizes, record["rows"], record["factors"], record["priors"])
        coupling = cls(mixture, weights, joint, marginals, shorts, record["copula"])
        if not (
            coupling.copula in COPULAS
            and all(isinstance(chain, PartitionMarkov) for chain, _ in coupling.chains)
            and all(chain.chain.laws.pseudo_count > 0 for chain, _ in coupling.chains)
            and all(len(chain.alphabet) == sizes[i] for chain, i in coupling.chains[1:])
            and mixture.is_valid()
            and mixture.n_symbols == len(joint.alphabet)
            and weights.shape == (len(joint.chain.laws), len(mixture.rows) + len(mixture.priors))
            and weights.dtype == np.float64
            and weights.min() > 0
            and np.allclose(weights.sum(axis=1), 1)
        ):
            raise ValueError("the chains, the mixture and its weights do not agree")
        return coupling

    @functools.cached_property
    def model(self) -> coupled.Model:
        """The chains' probabilities, as kernels take them."""
        tables = [model.chain.laws.dense().ravel() for model, _ in self.chains[1:]]
        repaired = np.array([short is not None for short in self.shorts])
        return coupled.Model(
            frozen(np.ascontiguousarray(self.weights)),
            frozen(self.mixture.margins(self.weights)),
            frozen(np.concatenate(tables)),
            frozen(np.cumsum([0, 0, *map(len, tables[:-1])])),
            frozen(np.where(repaired, len(repaired) + np.cumsum(repaired), -1)),
            self.copula == "checkerboard",
            self.effort.tolerance,
            self.effort.sweeps,
        )

    def _cases(self, codes: NDArray[Any], first: int) -> tuple[NDArray[Any], ...]:
        """Find the distinct pairs of key and row from `first` on.

        Return the distinct keys, each pair's place among them, its row and joint symbol, and each
        time's pair.
        """
        past = min(first, self.order)
        codes = codes[:, first - past :]
        lines = [*codes, self.mixture.symbols(codes)]
        laws = [model.chain.laws_at(lines[i])[past:-1] for model, i in self.chains]
        lines = [line[past:] for line in lines]
        examples, places = group_times(laws + lines[:-1])
        keys, cases = (
            np.array([line.take(examples) for line in some], np.int32) for some in (laws, lines)
        )
        # The pairs are in order, so those of one key lie together.
        new = np.ones(len(examples), bool)
        new[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        return keys.T[new], np.cumsum(new) - 1, cases.T, places

    def _laws(
        self, keys: NDArray[Any], cost: int = 0, model: coupled.Model | None = None
    ) -> Iterator[tuple[slice, Laws]]:
        """Yield the laws of runs of keys, each short enough for Ctrl-C after `cost` steps a key."""
        for some in jit.slices(len(keys), self.cost + cost + 16 * self.law_size):
            count = some.stop - some.start
            laws, tasks = self.empty_laws(count), min(jit.tasks(count * self.cost), count)
            given = self.mixture.terms, model or self.model, keys[some]
            coupled.couple(tasks, *given, laws, *self.workspace(tasks))
            yield some, laws

    def _score(self, keys: NDArray[Any], law_of: NDArray[Any], cases: NDArray[Any]) -> NDArray[Any]:
        out = np.empty(len(cases))
        cost = self.law_size + 32
        for some, laws in self._laws(keys):
            first, last = np.searchsorted(law_of, [some.start, some.stop])
            for run in jit.slices(last - first, cost):
                run = slice(first + run.start, first + run.stop)
                tasks, own = jit.tasks(len(out[run]) * cost), law_of[run] - some.start
                coupled_laws.score(tasks, *self._reading, laws, own, cases[run], out[run])
        return out

    @functools.cached_property
    def _reading(self) -> tuple[NDArray[Any], NDArray[Any], bool]:
        return self.mixture.terms.offsets, self.mixture.terms.rows, self.copula == "checkerboard"

    @functools.cached_property
    def _newton_symbols(self) -> int:
        symbols = sum(self.mixture.sizes)
        wanted = self.effort.newton and self.copula == "odds-ratio"
        return symbols if wanted and symbols <= _MOST_NEWTON_SYMBOLS else 0
