"""The shape of a context tree.

A node is a *context*: the last few symbols of a history. The root is the empty context, and a
child adds one older symbol to its parent. Nodes are numbered level by level, siblings by symbol.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid._tally import group_rows
from mmgrid.markov.alphabet import GAP
from mmgrid_kernels import jit, trees

type Nodes = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Tree:
    """The children of a node are ``first[node]:first[node + 1]``; each adds its own `symbols`."""

    first: Nodes
    symbols: NDArray[np.int32]

    @classmethod
    def from_levels(cls, children: list[Nodes], symbols: list[NDArray[Any]]) -> Self:
        """Join each level's numbers of children, and the symbols of those children."""
        first = np.cumsum(np.concatenate([[1], *children]))
        return cls(first, np.concatenate([[GAP], *symbols]).astype(np.int32))

    @classmethod
    def spanning(cls, contexts: NDArray[np.int32]) -> Self:
        """Return the tree of all suffixes of `contexts`, which are padded on the left with gaps."""
        rows, _ = group_rows(contexts[:, ::-1])
        children, symbols = [], []
        nodes, width = np.zeros(len(rows), np.int64), 1
        for depth in range(rows.shape[1]):
            longer = rows[:, depth] != GAP
            rows, nodes = rows[longer], nodes[longer]
            heads = (np.diff(nodes, prepend=-1) != 0) | (np.diff(rows[:, depth], prepend=GAP) != 0)
            children.append(np.bincount(nodes[heads], minlength=width))
            symbols.append(rows[heads, depth])
            nodes, width = np.cumsum(heads) - 1, len(symbols[-1])
        return cls.from_levels([*children, np.zeros(width, np.int64)], symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def levels(self) -> Nodes:
        """The nodes at depth d are ``levels[d]:levels[d + 1]``."""
        bounds = [0]
        while bounds[-1] < len(self):
            bounds.append(self.first[bounds[-1]])
        return np.array(bounds)

    @property
    def depth(self) -> int:
        return len(self.levels) - 2

    @cached_property
    def depths(self) -> Nodes:
        return np.repeat(np.arange(self.depth + 1), np.diff(self.levels))

    @cached_property
    def parents(self) -> Nodes:
        """The parent of each node; the root is its own."""
        return np.repeat(np.arange(-1, len(self)).clip(0), np.diff(self.first, prepend=0))

    def generations(self) -> Iterator[slice]:
        """Yield the nodes of each level below the root, from the top."""
        return itertools.starmap(slice, itertools.pairwise(self.levels[1:].tolist()))

    def restrict(self, nodes: Nodes) -> Self:
        """Keep these nodes, which ascend and include the parent of each."""
        first = np.searchsorted(nodes, self.first[nodes])
        return type(self)(np.append(first, len(nodes)), self.symbols[nodes])

    def contexts(self, nodes: Nodes, width: int) -> NDArray[np.int32]:
        """Return the nodes' contexts, oldest symbol first, padded on the left with gaps."""
        require_memory(
            4 * len(nodes) * width, f"{len(nodes):,} contexts of order {width}", "Lower the order."
        )
        contexts = np.full((len(nodes), width), GAP, np.int32)
        trees.spell(self.parents, self.symbols, self.depths, nodes, contexts)
        return contexts

    def locate(self, histories: NDArray[np.int32]) -> Nodes:
        """Return the node of the longest known suffix of each row."""
        nodes = np.empty(len(histories), np.int64)
        cost = 8 * histories.shape[1]
        for run in jit.slices(len(nodes), cost):
            tasks = jit.tasks((run.stop - run.start) * cost)
            trees.locate(tasks, self.first, self.symbols, histories[run], nodes[run])
        return nodes

    def reading_order(self, depth: int) -> Nodes:
        """List the nodes down to `depth` by the length of their contexts, then alphabetically."""
        order = np.arange(self.levels[depth + 1])
        ranks = order.copy()
        for level in itertools.islice(self.generations(), depth):
            keys = self.symbols[level] * np.int64(len(self)) + ranks[self.parents[level]]
            order[level] = level.start + np.argsort(keys, kind="stable")
            ranks[order[level]] = np.arange(level.start, level.stop)
        return order

    def is_valid(self, alphabet_size: int) -> bool:
        """Say whether arrays from a file form a tree, with its siblings in order."""
        first, symbols, size = self.first, self.symbols[1:], len(self)
        return bool(
            first.shape == (size + 1,)
            and first[0] == 1
            and first[-1] == size
            and (first[1:] >= first[:-1]).all()
            and (first[:-1] > np.arange(size)).all()
            and ((symbols >= 0) & (symbols < alphabet_size)).all()
            and (np.diff(self.parents[1:] * alphabet_size + symbols) > 0).all()
        )
