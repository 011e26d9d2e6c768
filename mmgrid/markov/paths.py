"""Histories of coupled chains: the key that follows each, and their continuation at random.

A *window* is the last `order` rows as (series, order) codes, with gaps before a shorter history.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._values import frozen
from mmgrid.markov.coupling import Coupling
from mmgrid_kernels import coupled_paths, jit, row_index

_REMEMBERED_BYTES = 1 << 28


class Walker:
    """Walks the context trees of all of a coupling's chains at once."""

    def __init__(self, coupling: Coupling) -> None:
        self.coupling = coupling
        chains = [model.chain for model, _ in coupling.chains]
        # A spare node after each tree holds the end of its last node's children.
        roots = np.cumsum([0, *(len(chain.law_of) + 1 for chain in chains[:-1])])
        arrays = (
            np.concatenate([c.tree.first + root for c, root in zip(chains, roots, strict=True)]),
            np.concatenate([np.append(chain.tree.symbols, np.int32(0)) for chain in chains]),
            np.concatenate([np.append(chain.law_of, np.int32(0)) for chain in chains]),
            roots,
            np.array([series for _, series in coupling.chains]),
        )
        self._forest = coupled_paths.Forest(*map(frozen, arrays))
        self._n_keys = math.prod(len(chain.laws) for chain in chains)

    def keys_after(self, windows: NDArray[Any]) -> NDArray[np.int32]:
        """Return the key that follows each window."""
        return self._begin(windows, 0)[1]

    def simulate(
        self, windows: NDArray[Any], steps: int, rng: np.random.Generator
    ) -> NDArray[np.int32]:
        """Continue each window; return (windows, series, order + steps)."""
        coupling, (count, series, order) = self.coupling, windows.shape
        paths, _ = self._begin(windows, steps)
        tasks = max(min(jit.tasks(count * steps * coupling.cost), count), 1)
        given = coupling.mixture.terms, coupling.model, self._forest
        working = self._memory(tasks, count * steps), *coupling.workspace(tasks)
        for some in jit.slices(count, min(steps, 64) * coupling.cost):
            block = paths[some]
            for times in jit.slices(steps, len(block) * coupling.cost):
                uniforms = rng.random((len(block), times.stop - times.start, series + 1))
                start = order + times.start
                coupled_paths.simulate(tasks, *given, *working, uniforms, start, block)
        return paths[:, :series]

    def _begin(self, windows: NDArray[Any], steps: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return paths that start with the windows and have room for more, and their keys."""
        (count, series, order), terms = windows.shape, self.coupling.mixture.terms
        paths = np.empty((count, series + 1, order + steps), np.int32)
        paths[:, :series, :order] = windows
        keys = np.empty((count, len(self._forest.roots)), np.int32)
        cost = order * series * (8 + len(terms.log_priors))
        for some in jit.slices(count, cost):
            tasks = jit.tasks((some.stop - some.start) * cost)
            coupled_paths.begin(tasks, terms, self._forest, order, paths[some], keys[some])
        return paths, keys

    def _memory(self, tasks: int, steps: int) -> coupled_paths.Memory:
        room = _REMEMBERED_BYTES // (8 * self.coupling.law_size * tasks)
        capacity = max(min(self._n_keys, steps, room), 1)
        return coupled_paths.Memory(
            np.tile(row_index.empty_slots(capacity), (tasks, 1)),
            np.empty((tasks, capacity, len(self._forest.roots)), np.int32),
            self.coupling.empty_laws(tasks * capacity),
            np.zeros(tasks, np.int64),
        )
