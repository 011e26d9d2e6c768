"""A chain on codes: a context tree with a law of the next symbol at every node.

A history is predicted by the node of its longest known suffix. The first `n_parts` laws are those
of the parts, which the leaves share. Any other node has a law of its own, from all that followed
its context, for the histories that end there or go on in a way that was never seen.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid.markov.laws import Floats, Laws
from mmgrid.markov.rows import Rows
from mmgrid.markov.tree import Nodes, Tree
from mmgrid_kernels import jit, trees

type Codes = NDArray[np.signedinteger[Any]]

_JUMP_BITS = 16
# Positions handled at a time: their laws and scores stay in the cache between kernels.
_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class Chain:
    """`order` is at least the depth of the tree; `log_likelihood` is the raw one of `n` symbols."""

    tree: Tree
    law_of: NDArray[np.int32]
    part_of: NDArray[np.int32]
    laws: Laws
    n_parts: int
    order: int
    n: int
    log_likelihood: float

    def recent(self, codes: Codes) -> Codes:
        """Return as much of the end of a history as can matter."""
        return codes[max(0, len(codes) - self.tree.depth) :]

    def node_after(self, codes: Codes) -> int:
        """Return the node of the longest known suffix of a history."""
        return int(self.tree.locate(self.recent(codes).astype(np.int32)[None])[0])

    def laws_at(self, codes: Codes) -> NDArray[np.int32]:
        """Return the law that follows ``codes[:t]``, for every t up to ``len(codes)``."""
        laws = np.empty(len(codes) + 1, np.int32)
        for run in jit.slices(len(laws), 1 + self.tree.depth):
            self._find_laws(codes, run.start, laws[run])
        return laws

    def log_probs(self, codes: Codes, start: int, at_gap: float) -> Floats:
        """Return ln P(code | past) for each of ``codes[start:]``."""
        out = np.empty(len(codes) - start)
        for t in range(0, len(out), _BLOCK):
            self._score(codes, start + t, at_gap, out[t : t + _BLOCK])
        return out

    def total_log_prob(self, codes: Codes, start: int) -> float:
        """Return the sum of `log_probs`, without holding them all."""
        out, total = np.empty(min(_BLOCK, len(codes))), 0.0
        for t in range(start, len(codes), _BLOCK):
            total += self._score(codes, t, 0.0, out[: len(codes) - t]).sum()
        return total

    def simulate(self, paths: Codes, start: int, rng: np.random.Generator) -> None:
        """Fill each row of `paths` from column `start`, drawing a uniform a symbol, row by row."""
        starts, symbols, _, size = self.laws.rows
        table = starts, symbols, self.laws.cumulative_excess, self.laws.floors, size
        n = paths.shape[1] - start
        # Few enough rows for their uniforms to stay in the cache, unless threads would then idle.
        fitting, busy = _BLOCK // max(n, 1), 4 * jit.tasks(8 * paths.size)
        step = max(1, fitting, min(busy, 16 * _BLOCK // max(n, 1)))
        for row in range(0, len(paths), step):
            rows = paths[row : row + step]
            for t in range(0, n, 16 * _BLOCK):
                uniforms = rng.random((len(rows), min(16 * _BLOCK, n - t)))
                tasks = min(len(rows), jit.tasks(8 * uniforms.size))
                trees.simulate(tasks, *self._finder, *table, uniforms, start + t, rows)

    def _score(self, codes: Codes, start: int, at_gap: float, out: Floats) -> Floats:
        laws = np.empty(len(out), np.int32)
        self._find_laws(codes, start, laws)
        table = self.laws.rows.starts, self.laws.rows.symbols, *self.laws.logs, self.laws.log_table
        trees.score(jit.tasks(len(out)), *table, laws, codes[start : start + len(out)], at_gap, out)
        return out

    def _find_laws(self, codes: Codes, start: int, laws: NDArray[np.int32]) -> None:
        trees.laws_at(jit.tasks(2 * len(laws)), *self._finder, codes, start, laws)

    @cached_property
    def _finder(self) -> tuple[Nodes, Codes, Codes, Codes, int, int]:
        """The tree, and a table that jumps over its top levels: see ``trees.laws_at``."""
        tree, bits = self.tree, max(1, (self.laws.rows.alphabet_size - 1).bit_length())
        reach = min(tree.depth, _JUMP_BITS // bits)
        nodes, keys = np.zeros(1, np.int64), np.zeros(tree.levels[reach + 1], np.int64)
        for level in list(tree.generations())[:reach]:
            keys[level] = keys[tree.parents[level]] << bits | tree.symbols[level]
            nodes = np.repeat(nodes, 1 << bits)
            nodes[keys[level]] = np.arange(level.start, level.stop)
        goes_on = (nodes >= tree.levels[reach]) & (tree.first[nodes] < tree.first[nodes + 1])
        jumps = np.where(goes_on, ~nodes, self.law_of[nodes]).astype(np.int32)
        return tree.first, tree.symbols, self.law_of, jumps, bits, reach

    def record(self) -> Record:
        starts, symbols, weights, _ = self.laws.rows
        return {
            "first_child": self.tree.first,
            "node_symbols": self.tree.symbols,
            "node_laws": self.law_of,
            "node_parts": self.part_of,
            "starts": starts,
            "symbols": symbols,
            "weights": weights,
            "pseudo_count": float(self.laws.pseudo_count),
            "n_parts": self.n_parts,
            "order": self.order,
            "n": self.n,
            "log_likelihood": float(self.log_likelihood),
        }

    @classmethod
    def restore(cls, record: Record, alphabet_size: int) -> Self:
        def array(name: str, dtype: type) -> NDArray[Any]:
            if np.ndim(record[name]) != 1 or getattr(record[name], "dtype", None) != dtype:
                raise ValueError(f"the chain's {name} is not a vector of {dtype.__name__}")
            return record[name]

        tree = Tree(array("first_child", np.int64), array("node_symbols", np.int32))
        law_of, part_of = array("node_laws", np.int32), array("node_parts", np.int32)
        entries = array("symbols", np.int32), array("weights", np.float64)
        rows = Rows(array("starts", np.int64), *entries, alphabet_size)
        laws = Laws(rows, float(record["pseudo_count"]))
        n_parts, order, n = numbers = [record[name] for name in ("n_parts", "order", "n")]
        if not (
            all(type(number) is int and number >= 0 for number in numbers)
            and tree.is_valid(alphabet_size)
            and laws.is_valid()
            and tree.depth <= order
            and len(law_of) == len(part_of) == len(tree)
            and np.array_equal(np.unique(law_of), np.arange(len(laws)))
            and 0 <= part_of.min() <= part_of.max() < n_parts <= len(laws)
            and ((law_of == part_of) | (law_of >= n_parts)).all()
        ):
            raise ValueError("the chain's tree, parts and laws do not agree")
        return cls(tree, law_of, part_of, laws, n_parts, order, n, float(record["log_likelihood"]))


def spread_parts(tree: Tree, law_of: Nodes, n_parts: int, weights: Floats) -> NDArray[np.int32]:
    """Return a part for every node: its own, or else its heaviest child's, or else its parent's."""
    part_of = np.where(law_of < n_parts, law_of, -1).astype(np.int32)
    for level in reversed(list(tree.generations())):
        nodes = level.start + np.flatnonzero(part_of[level] >= 0)
        parents, heaviest = tree.parents[nodes], np.zeros(level.start)
        np.maximum.at(heaviest, parents, weights[nodes])
        nodes = nodes[weights[nodes] == heaviest[parents]]
        nodes = nodes[np.diff(tree.parents[nodes], prepend=-1) != 0]
        part_of[tree.parents[nodes]] = part_of[nodes]
    for level in tree.generations():
        orphans = level.start + np.flatnonzero(part_of[level] < 0)
        part_of[orphans] = part_of[tree.parents[orphans]]
    return part_of
