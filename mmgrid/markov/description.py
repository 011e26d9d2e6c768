"""The length, in nats, of a description of the data by a partition model.

It has four terms:

- the tree: whether each node is a leaf, by a Dirichlet(1/2) code for each depth;
- the partition of its N leaves into K parts of n_k leaves: K, then the sizes, then the labels up to
  their names, ln N + ln C(N - 1, K - 1) + ln(N! / prod n_k!) - ln K!. That is only ln N when there
  is one part, or a part for each leaf;
- the Dirichlet code of each part's pooled counts, at the best pseudo-count between 1/A and 1/2;
- the escapes of the inner nodes, which code the symbols with short histories.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid.markov.rows import Rows
from mmgrid.markov.suffixes import Labels, Suffixes
from mmgrid_kernels import descriptions
from mmgrid_kernels.suffixes import INNER

_HALF, _ONE = np.array([0.5]), np.array([1.0])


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
        + naming_length(len(leaves), len(sizes))
        + _dirichlet(sizes, np.array([len(leaves)]), 1, _ONE)[0]
        + data.min()
        + suffixes.escapes[inner].sum()
    )
    return Description(length, labels, shape, sizes, pooled, totals, alphas[data.argmin()])


def naming_length(n_leaves: int, n_parts: int) -> float:
    """Return the terms of a partition's length that do not depend on the sizes of its parts."""
    log_factorials = (math.lgamma(m + 1) for m in (n_parts - 1, n_leaves - n_parts, n_parts))
    return math.lgamma(n_leaves + 1) - sum(log_factorials)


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
    """Return the pseudo-counts to try: from 1/2 down to 1/A, at most a factor of 2 apart."""
    size = max(alphabet_size, 2)
    return np.geomspace(0.5, 1 / size, math.ceil(math.log2(size)))
