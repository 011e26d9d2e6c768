"""A chain as a first-order process on contexts, for forecasts and the stationary law.

Parts need not form a chain, and nor need a tree's leaves: after the context "0", the symbol 1 may
call for "101". So the tree is grown until it holds every context without its newest symbol. Then
the longest known suffix of a history, its *state*, and the next symbol decide the next state.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csc_array, csgraph, csr_array
lazy from scipy.sparse.linalg import LinearOperator, gmres, splu

from mmgrid._limits import require_memory
from mmgrid.markov.alphabet import GAP
from mmgrid.markov.chain import Chain, Codes
from mmgrid.markov.laws import Floats
from mmgrid.markov.rows import Rows
from mmgrid.markov.tree import Nodes, Tree
from mmgrid_kernels import jit, trees

# Factoring is exact however slowly the chain mixes, but fills in when there are many states.
_FACTORED_STATES = 300
_MIXING_STEPS = 200


@dataclass(frozen=True, eq=False)
class Automaton:
    """A state is its `prefixes` state and its `newest` symbol; each of its `moves` has a target."""

    tree: Tree
    law_of: NDArray[np.int32]
    prefixes: Nodes
    newest: NDArray[np.int32]
    floors: Floats
    moves: Rows
    targets: Nodes

    @classmethod
    def from_chain(cls, chain: Chain) -> Self:
        laws, width = chain.laws, max(chain.tree.depth, 1)
        tree, contexts, prefixes = _closure(chain.tree, laws.rows.alphabet_size, width)
        law_of = chain.law_of if tree is chain.tree else chain.law_of[chain.tree.locate(contexts)]
        n_moves = int(np.diff(laws.rows.starts)[law_of].sum())
        require_memory(
            40 * n_moves, f"the {n_moves:,} transitions between contexts", "Fit a lower order."
        )
        moves = laws.rows._replace(frequencies=laws.excess).take(law_of.astype(np.int64))
        sources, targets = _sources(moves), np.empty(n_moves, np.int64)
        shifted = np.roll(contexts, -1, axis=1)
        for run in jit.slices(n_moves, 8 * width):
            histories = shifted.take(sources[run], axis=0)
            histories[:, -1] = moves.symbols[run]
            targets[run] = tree.locate(histories)
        newest = contexts[:, -1].copy()
        return cls(tree, law_of, prefixes, newest, laws.floors[law_of], moves, targets)

    def forecast(self, history: Codes, steps: int) -> Floats:
        """Return the law of each of the next `steps` symbols."""
        mass = np.zeros(len(self.tree))
        mass[self.tree.locate(history.astype(np.int32)[None])] = 1.0
        forecasts = np.empty((steps, self.moves.alphabet_size))
        if (taken := self._advance(mass, forecasts)) < steps:
            forecasts[taken:] = forecasts[taken - 1]
        return forecasts

    def stationary(self) -> Floats:
        """Return the stationary law of the state, or raise ValueError if there are several."""
        recurrent = np.arange(len(self.tree)) > 0 if self.floors.all() else self._closed_class()
        mass = self._iterate() if len(self.tree) > _FACTORED_STATES else None
        mass = (self._factor(recurrent) if mass is None else mass).clip(0) * recurrent
        return mass / mass.sum()

    def _advance(self, mass: Floats, forecasts: Floats) -> int:
        """Move `mass` a step a row of `forecasts`, until it is steady; return the steps taken."""
        starts, _, excess, _ = self.moves
        flows = self.tree.parents, self.prefixes, self.floors, starts, self.targets, excess
        for run in jit.slices(len(forecasts), 8 * len(mass) + len(excess)):
            if (taken := run.start + trees.advance(*flows, mass, forecasts[run])) < run.stop:
                return taken
        return len(forecasts)

    def _closed_class(self) -> NDArray[np.bool_]:
        starts, _, excess, _ = self.moves
        graph = csr_array((excess, self.targets, starts), shape=(len(self.tree),) * 2, copy=True)
        n_classes, classes = csgraph.connected_components(graph, connection="strong")
        sources, targets = classes[_sources(self.moves)], classes[self.targets]
        closed = np.bincount(sources[sources != targets], minlength=n_classes) == 0
        if closed.sum() > 1:
            raise ValueError(
                f"the stationary law is not unique: the chain has {closed.sum()} closed classes, "
                "and stays in whichever it enters. forecast(history, steps) starts from one."
            )
        return closed[classes]

    def _iterate(self) -> Floats | None:
        """Run the chain until it is steady. If it mixes slowly, solve (I - P' + w 1') x = w by
        GMRES, for uniform w. Return None if that stalls too."""
        n, scratch = len(self.tree), np.empty((_MIXING_STEPS, self.moves.alphabet_size))
        uniform, mass = np.full((2, n), 1 / n)
        if self._advance(mass, scratch) < _MIXING_STEPS:
            return mass

        def apply(x: Floats) -> Floats:
            self._advance(moved := np.array(x), scratch[:1])
            return x - moved + x.sum() / n

        system = LinearOperator((n, n), apply, dtype=np.float64)
        mass, failed = gmres(system, uniform, mass, rtol=0, atol=1e-13, restart=40, maxiter=50)
        return None if failed else mass

    def _factor(self, recurrent: NDArray[np.bool_]) -> Floats:
        """Solve the balance equations for the mass, and for its floors summed over subtrees."""
        n, sources = len(self.tree), _sources(self.moves)
        states, parents = np.arange(n), self.tree.parents
        # Summing what leaves a state keeps the tiny rates that 1 - P(stay) would round away.
        moving = self.moves.frequencies * ((sources != self.targets) & recurrent[sources])
        leaving = np.bincount(sources, moving, n) + self.floors * self.moves.alphabet_size
        deep = np.flatnonzero(parents)
        blocks = [  # (equation, unknown, coefficient), as in trees.advance
            (states, states, np.where(recurrent, leaving, 1.0)),
            (self.targets, sources, -moving),
            (states[1:], n + self.prefixes[1:], -1.0),
            (parents[deep], n + self.prefixes[deep], 1.0),
            (n + states, n + states, 1.0),
            (n + states, states, -self.floors),
            (n + parents[1:], n + states[1:], -1.0),
        ]
        entries = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
        rows, columns, values = map(np.concatenate, entries)
        # One balance follows from the others, so it makes way for the total.
        spare = np.flatnonzero(recurrent)[-1]
        values = np.append(values * (rows != spare), recurrent)
        places = np.append(rows, np.full(n, spare)), np.append(columns, states)
        system = csc_array((values, places), shape=(2 * n, 2 * n))
        return splu(system).solve(np.eye(1, 2 * n, spare)[0])[:n]


def _closure(tree: Tree, alphabet_size: int, width: int) -> tuple[Tree, NDArray[np.int32], Nodes]:
    """Add to a tree every single symbol, and every context without its newest symbols.

    Also return each node's context, and the node of that context without its newest symbol.
    """
    contexts = tree.contexts(np.arange(len(tree)), width)
    prefixes = tree.locate(contexts[:, :-1])
    lacking = contexts[tree.depths[prefixes] < tree.depths - 1]
    if not len(lacking) and tree.first[1] - 1 == alphabet_size:
        return tree, contexts, prefixes
    singles = np.full((alphabet_size, width), GAP, np.int32)
    singles[:, -1] = np.arange(alphabet_size)
    every = [singles, contexts]
    while len(lacking):
        shorter = np.roll(lacking, 1, axis=1)
        shorter[:, 0] = GAP
        every.append(shorter)
        lacking = shorter[
            tree.depths[tree.locate(shorter[:, :-1])] < (shorter != GAP).sum(axis=1) - 1
        ]
    return _closure(Tree.spanning(np.concatenate(every)), alphabet_size, width)


def _sources(moves: Rows) -> Nodes:
    return np.repeat(np.arange(len(moves.starts) - 1), np.diff(moves.starts))
