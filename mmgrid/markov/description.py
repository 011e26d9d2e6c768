"""The length, in nats, of a description of the data by a partition model.

It has four terms:

- the tree: whether each node is a leaf, by a Dirichlet(1/2) code for each depth;
- the partition of its leaves, by the shorter of two codes. One takes all partitions as equally
  likely, which suits a small tree. The other is the Dirichlet(1) code of the labels, less ln K!
  because the names of the K parts do not matter, which suits many leaves in few parts;
- the Dirichlet code of each part's pooled counts, at the best pseudo-count between 1/A and 2;
- the escapes of the inner nodes, which code the symbols with short histories.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid.markov.rows import Rows
from mmgrid.markov.suffixes import Labels, Suffixes
from mmgrid_kernels import descriptions
from mmgrid_kernels.suffixes import INNER

MOST_PSEUDO_COUNT = 2.0
_HALF = np.array([0.5])


class Description(NamedTuple):
    """A model and its length. `shape` counts the leaves and the inner nodes at each depth."""

    length: float
    labels: Labels
    shape: NDArray[np.int64]
    sizes: NDArray[np.int64]
    pooled: Rows
    totals: NDArray[np.int64]
    pseudo_count: float

    @property
    def depth(self) -> int:
        return int(np.flatnonzero(self.shape[:, 0])[-1])


def describe(suffixes: Suffixes, labels: Labels) -> Description:
    """Measure a model, and renumber its `labels` from 0 in place."""
    tree = suffixes.tree
    leaves, inner = (labels >= 0).nonzero()[0], (labels == INNER).nonzero()[0]
    shape = np.empty((tree.depth + 1, 2), np.int64)
    for column, nodes in enumerate((leaves, inner)):
        shape[:, column] = np.bincount(tree.depths[nodes], minlength=len(shape))

    parts = labels[leaves]
    sizes = np.bincount(parts)
    labels[leaves] = parts = ((sizes > 0).cumsum() - 1)[parts]
    sizes = sizes[sizes > 0]
    members = leaves[parts.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
    pooled = suffixes.pool(members, np.concatenate(([0], sizes.cumsum())))
    totals = np.bincount(parts, suffixes.totals[leaves]).astype(np.int64)

    alphas = _pseudo_counts(pooled.alphabet_size)
    data = _dirichlet(pooled.frequencies, totals, pooled.alphabet_size, alphas)
    length = (
        _dirichlet(shape.ravel(), shape.sum(axis=1), 2, _HALF)[0]
        + partition_length(len(leaves), len(sizes), log_factorials(len(leaves))[sizes].sum())
        + data.min()
        + suffixes.escapes[inner].sum()
    )
    return Description(length, labels, shape, sizes, pooled, totals, alphas[data.argmin()])


def partition_length(n_leaves: int, n_parts: Any, log_orderings: Any) -> Any:
    """Return the length of partitions, given the sum of ln(size!) over the parts of each."""
    table = log_factorials(n_leaves)
    labels = table[n_parts + n_leaves - 1] - table[n_parts - 1] - log_orderings
    return np.minimum(labels - table[n_parts], _log_bell(n_leaves))


def label_prices(sizes: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return about what one more leaf in each part adds to the length of a partition."""
    n = int(sizes.sum())
    if partition_length(n, len(sizes), log_factorials(n)[sizes].sum()) < _log_bell(n):
        return np.log(n / sizes)
    return np.full(len(sizes), _log_bell(n + 1) - _log_bell(n))


def log_factorials(n: int) -> NDArray[np.float64]:
    """Return ln k! for k from 0 to beyond 2n."""
    return _log_factorials(max(256, 2 << n.bit_length()))


@functools.lru_cache(maxsize=4)
def _log_factorials(size: int) -> NDArray[np.float64]:
    return np.log(np.arange(size).clip(1)).cumsum()


@functools.lru_cache(maxsize=1024)
def _log_bell(n: int) -> float:
    """Return the log of the number of partitions of n things, by Dobinski's formula."""
    k = np.arange(1, n // 4 + 64)
    terms = n * np.log(k) - log_factorials(n)[k]
    return float(terms.max() + np.log(np.exp(terms - terms.max()).sum()) - 1)


def shortest(*candidates: Description) -> Description:
    """Return the shortest description, and the first of equals."""
    return min(candidates, key=lambda description: description.length)


def _dirichlet(
    frequencies: NDArray[np.int64],
    totals: NDArray[np.int64],
    size: int,
    alphas: NDArray[np.float64],
) -> NDArray[np.float64]:
    lengths = np.empty(len(alphas))
    descriptions.dirichlet_lengths(frequencies, totals, size, alphas, lengths)
    return lengths


@functools.lru_cache(maxsize=16)
def _pseudo_counts(alphabet_size: int) -> NDArray[np.float64]:
    """Return the pseudo-counts to try: 2, 1, 1/2, ... down to 1/A."""
    return MOST_PSEUDO_COUNT * 0.5 ** np.arange(max(alphabet_size, 2).bit_length() + 1)
