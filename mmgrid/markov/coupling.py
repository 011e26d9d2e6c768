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
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid._tally import group_rows
from mmgrid._values import frozen
from mmgrid.markov.alphabet import GAP
from mmgrid.markov.mixture import Mixture
from mmgrid.markov.model import PartitionMarkov
from mmgrid_kernels import coupled, coupled_laws, coupled_paths, jit, row_index
from mmgrid_kernels.mixture import Terms

COPULAS = ("odds-ratio", "checkerboard")

_VALUES_AT_ONCE = 1 << 23
_REMEMBERED_BYTES = 1 << 28
_USUAL_SWEEPS = 20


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
    tolerance: float = 1e-11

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

    def keys(self, codes: NDArray[Any]) -> NDArray[np.int32]:
        """Return the law of each chain at every time and after the last: (times + 1, chains)."""
        lines = [*codes, self.mixture.symbols(codes)]
        return np.array([model.chain.laws_at(lines[i]) for model, i in self.chains]).T

    def recent(self, codes: NDArray[Any]) -> NDArray[np.int32]:
        """Return the last `order` times, with gaps before a history that is shorter."""
        window = np.full((len(codes), self.order), GAP, np.int32)
        known = min(self.order, codes.shape[1])
        window[:, self.order - known :] = codes[:, codes.shape[1] - known :]
        return window

    def keys_after(self, windows: NDArray[Any]) -> NDArray[np.int32]:
        """Return the key that follows each of many (series, order) windows."""
        count, series, order = windows.shape
        keys = self.keys(windows.transpose(1, 0, 2).reshape(series, count * order))
        return keys[order * np.arange(1, count + 1)]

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
        keys, law_of, rows, places = self._cases(codes, first)
        offsets = self.mixture.terms.offsets
        out = np.ones(rows.shape)
        for some, laws in self._laws(keys):
            run = slice(*np.searchsorted(law_of, [some.start, some.stop]))
            # A law ends with its target margins.
            out[run] = laws[law_of[run, None] - some.start, rows[run] + offsets[:-1] - offsets[-1]]
        return np.log(np.where(rows == GAP, 1, out))[places]

    def tables(self, keys: NDArray[np.int32], series: Sequence[int]) -> NDArray[np.float64]:
        """Return each key's law of some series, as (keys, cells)."""
        out = np.empty((len(keys), math.prod(self.mixture.sizes[i] for i in series)))
        cost = self._law_size + out.shape[1] * (len(self.mixture.priors) + len(series))
        for some, laws in self._laws(keys, cost):
            tasks = min(jit.tasks(len(laws) * cost), len(laws))
            coupled_laws.tabulate(tasks, *self._reading, laws, np.array(series), out[some])
        return out

    def simulate(
        self, windows: NDArray[Any], steps: int, rng: np.random.Generator
    ) -> NDArray[np.int32]:
        """Continue each (series, order) window; return (windows, series, order + steps)."""
        count, series, order = windows.shape
        paths = np.empty((count, series + 1, order + steps), np.int32)
        paths[:, :series, :order] = windows
        past = windows.transpose(1, 0, 2).reshape(series, count * order)
        paths[:, series, :order] = self.mixture.symbols(past).reshape(count, order)
        tasks = min(jit.tasks(count * steps * self._cost), count)
        memory = self._memory(tasks, count * steps)
        # Most steps find their law remembered, unless there are more keys than room for them.
        cost = (
            self._cost
            if self._n_keys > memory.keys.shape[1]
            else 16 * series + self.weights.shape[1]
        )
        for some in jit.slices(count, steps * cost):
            for times in jit.slices(steps, cost):
                uniforms = rng.random((len(paths[some]), times.stop - times.start, series + 1))
                coupled_paths.simulate(
                    min(tasks, len(uniforms)),
                    self.mixture.terms,
                    self._model,
                    self._forest,
                    memory,
                    uniforms,
                    order + times.start,
                    paths[some],
                )
        return paths[:, :series]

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

    def _cases(self, codes: NDArray[Any], first: int) -> tuple[NDArray[Any], ...]:
        """Find the distinct pairs of key and row from `first` on.

        Return the distinct keys, each pair's place among them, its row, and each time's pair.
        """
        past = min(first, self.order)
        codes = codes[:, first - past :]
        pairs, places = group_rows(np.hstack([self.keys(codes)[past:-1], codes.T[past:]]))
        keys, law_of = group_rows(pairs[:, : len(self.chains)])
        return keys, law_of, pairs[:, len(self.chains) :], places

    def _laws(self, keys: NDArray[Any], cost: int = 0) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Yield the laws of runs of keys, each short enough for Ctrl-C after `cost` steps a key."""
        for some in jit.slices(len(keys), self._cost + cost + 16 * self._law_size):
            laws = np.empty((some.stop - some.start, self._law_size))
            tasks = min(jit.tasks(len(laws) * self._cost), len(laws))
            coupled.couple(tasks, self.mixture.terms, self._model, keys[some], laws)
            yield some, laws

    def _score(self, keys: NDArray[Any], law_of: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        out = np.empty(len(rows))
        cost = self._law_size + 32
        for some, laws in self._laws(keys):
            first, last = np.searchsorted(law_of, [some.start, some.stop])
            for run in jit.slices(last - first, cost):
                run = slice(first + run.start, first + run.stop)
                tasks, lines = jit.tasks(len(out[run]) * cost), law_of[run] - some.start
                coupled_laws.score(tasks, *self._reading, laws, lines, rows[run], out[run])
        return out

    @functools.cached_property
    def _reading(self) -> tuple[Terms, bool]:
        return self.mixture.terms, self.copula == "checkerboard"

    @functools.cached_property
    def _law_size(self) -> int:
        return self.weights.shape[1] + self.mixture.factors.size + 2 * sum(self.mixture.sizes)

    @functools.cached_property
    def _n_keys(self) -> int:
        return math.prod(len(model.chain.laws) for model, _ in self.chains)

    @functools.cached_property
    def _cost(self) -> int:
        """About how many steps it takes to work out one key's law."""
        sweeps = 1 if self.copula == "checkerboard" else _USUAL_SWEEPS
        return sweeps * (2 * self.mixture.rows.size + self.mixture.factors.size + 64)

    @functools.cached_property
    def _model(self) -> coupled.Model:
        tables = [model.chain.laws.dense().ravel() for model, _ in self.chains[1:]]
        repaired = np.array([short is not None for short in self.shorts])
        return coupled.Model(
            frozen(np.ascontiguousarray(self.weights)),
            frozen(np.concatenate(tables)),
            frozen(np.cumsum([0, 0, *map(len, tables[:-1])])),
            frozen(np.where(repaired, len(repaired) + np.cumsum(repaired), -1)),
            self.copula == "checkerboard",
            self.tolerance,
        )

    @functools.cached_property
    def _forest(self) -> coupled_paths.Forest:
        chains = [model.chain for model, _ in self.chains]
        roots = np.cumsum([0, *(len(chain.law_of) for chain in chains)])
        # A spare node after each tree holds the end of its last node's children.
        roots += np.arange(len(roots))
        arrays = (
            np.concatenate([c.tree.first + root for c, root in zip(chains, roots, strict=False)]),
            np.concatenate([np.append(chain.tree.symbols, np.int32(0)) for chain in chains]),
            np.concatenate([np.append(chain.law_of, np.int32(0)) for chain in chains]),
            roots[:-1],
            np.array([series for _, series in self.chains]),
        )
        return coupled_paths.Forest(*map(frozen, arrays))

    def _memory(self, tasks: int, steps: int) -> coupled_paths.Memory:
        size = self._law_size
        capacity = max(min(self._n_keys, steps, _REMEMBERED_BYTES // (8 * size * tasks)), 1)
        return coupled_paths.Memory(
            np.tile(row_index.empty_slots(capacity), (tasks, 1)),
            np.empty((tasks, capacity, len(self.chains)), np.int32),
            np.empty((tasks, capacity, size)),
            np.zeros(tasks, np.int64),
        )
