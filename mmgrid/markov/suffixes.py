"""The tree of all counted suffixes, from which every method chooses its leaves.

Each symbol is counted at the depth that its history allows. A symbol whose history ends at an inner
node, just after a start or a gap, reaches no leaf. It is coded at that node, by the Dirichlet code
given the node's other counts. That length is the node's *escape*, and it lets trees of every depth
be judged on the same symbols.
"""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid.markov.contexts import ContextCounts
from mmgrid.markov.rows import Rows
from mmgrid.markov.tree import Nodes, Tree
from mmgrid_kernels import jit
from mmgrid_kernels import suffixes as kernels
from mmgrid_kernels.suffixes import ABSENT, INNER

#: A model on the suffixes: for each node its part if it is a leaf, or else INNER or ABSENT.
type Labels = NDArray[np.int64]

_BYTES_PER_NODE = 160
_TABULATED_COUNTS = 1024


@dataclass(frozen=True, eq=False)
class Suffixes:
    """A tree whose node i was followed by the entries ``begins[i]:ends[i]`` of `rows`.

    Of each node's counts, `modes` is the most frequent symbol, `totals` the sum, `fits` minus the
    largest log-likelihood, and `codes` the length of their Dirichlet code. `short_fits` is the
    share of `fits` that is due to histories which end at the node.
    """

    tree: Tree
    rows: Rows
    begins: Nodes
    ends: Nodes
    modes: NDArray[np.int32]
    totals: NDArray[np.float64]
    fits: NDArray[np.float64]
    codes: NDArray[np.float64]
    escapes: NDArray[np.float64]
    short_fits: NDArray[np.float64]

    @classmethod
    def from_counts(cls, counts: ContextCounts, order: int, *, whole: bool) -> Self:
        """Grow the tree to depth `order`; unless `whole`, stop where one symbol always follows."""
        size = len(counts.alphabet)
        rows = Rows(counts.starts, counts.symbols, counts.frequencies, size)
        alpha = min(0.5, (2 * size) ** -0.5)  # between 1/A and 1/2, on a log scale
        table = (*rows, alpha, _tabulate(size, alpha), whole)
        lows, highs = np.array([0]), np.array([len(counts.contexts)])
        levels, symbols, n_nodes = list[tuple[Any, ...]](), [], 0
        while len(lows):
            n_nodes += len(lows)
            require_memory(
                n_nodes * _BYTES_PER_NODE,
                f"a tree of {n_nodes:,} contexts or more",
                f"Pass max_order={len(levels) - 1} or less.",
            )
            column = counts.order - 1 - len(levels) if len(levels) < order else -1
            heads = np.zeros(len(counts.contexts), np.bool_)
            children, modes = np.empty(len(lows), np.int64), np.empty(len(lows), np.int32)
            survey = np.empty((5, len(lows)))
            kernels.survey_level(
                jit.tasks(len(rows.symbols)), counts.contexts, column, *table, lows, highs,
                heads, children, modes, survey,
            )  # fmt: skip
            levels.append((children, rows.starts[lows], rows.starts[highs], modes, *survey))
            lows, highs = np.flatnonzero(heads), np.repeat(highs, children)
            np.minimum(highs[:-1], lows[1:], out=highs[:-1])
            if len(lows):
                symbols.append(counts.contexts[lows, column])
        families, *fields = zip(*levels, strict=True)
        return cls(Tree.from_levels(list(families), symbols), rows, *map(np.concatenate, fields))

    def restrict(self, nodes: Nodes) -> Self:
        """Keep these nodes, and pool the counts of each into a row of its own."""
        rows = self.pool(nodes, np.arange(len(nodes) + 1))
        fields = self.modes, self.totals, self.fits, self.codes, self.escapes, self.short_fits
        return type(self)(
            self.tree.restrict(nodes),
            rows,
            rows.starts[:-1],
            rows.starts[1:],
            *(field[nodes] for field in fields),  # type: ignore[arg-type]
        )

    def pool(self, nodes: Nodes, bounds: Nodes) -> Rows:
        """Sum the counts of ``nodes[bounds[i]:bounds[i + 1]]`` into row i. No run is empty."""
        _, symbols, frequencies, size = self.rows
        begins, ends = self.begins[nodes], self.ends[nodes]
        entries = np.add.reduceat(ends - begins, bounds[:-1])
        room = np.minimum(entries, size).sum()
        starts = np.zeros(len(bounds), np.int64)
        pooled = np.empty(room, np.int32), np.empty(room, np.int64)
        for run in jit.slices(len(entries), entries.sum() / max(len(entries), 1)):
            groups = slice(run.start, run.stop + 1)
            kernels.pool(
                symbols, frequencies, size, begins, ends, bounds[groups], starts[groups], *pooled
            )
        return Rows(starts, pooled[0][: starts[-1]], pooled[1][: starts[-1]], size)

    def prune(
        self,
        costs: NDArray[np.float64],
        labels: Labels | None = None,
        rates: NDArray[np.float64] | None = None,
    ) -> Labels:
        """Return the cheapest subtree, given what each node `costs` as a leaf. Both are consumed.

        Leaves keep their `labels`, or each is a part of its own. `rates` prices a leaf and an
        inner node at each depth.
        """
        tree = self.tree
        labels = np.arange(len(tree)) if labels is None else labels
        rates = np.zeros((tree.depth + 1, 2)) if rates is None else rates
        kernels.prune(tree.first, tree.levels, self.escapes, rates, costs, labels)
        return labels

    def cut(self, depth: int) -> tuple[Labels, Nodes]:
        """Return the subtree with the leaves at `depth`, a part each, and those leaves."""
        leaves = np.arange(*self.tree.levels[depth : depth + 2])
        labels = np.full(len(self.tree), ABSENT)
        labels[: leaves[0]], labels[leaves] = INNER, leaves
        return labels, leaves


@functools.lru_cache(maxsize=16)
def _tabulate(alphabet_size: int, alpha: float) -> NDArray[np.float64]:
    """Return c ln c and the logs of the rising factorials (alpha)_c and (A alpha)_c."""
    counts = np.arange(1.0, _TABULATED_COUNTS)
    table = np.zeros((_TABULATED_COUNTS, 3))
    table[1:, 0] = counts * np.log(counts)
    table[1:, 1:] = np.log(counts[:, None] - 1 + [alpha, alphabet_size * alpha]).cumsum(axis=0)
    return table
