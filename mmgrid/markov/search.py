"""The default search, for the tree and the partition with the shortest description.

From each of a few starts it alternates three moves, and keeps the shortest description seen:

1. given the parts' laws and the prices of labels and splits, find the best tree and labels exactly,
   in one pass from the leaves up;
2. pool the counts again;
3. once that is stable, merge the closest parts.

The starts are trees pruned at several penalties, and full depths grouped by their most frequent
next symbol. Only the second kind finds memory that no shorter context hints at.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid.markov.description import (
    MOST_PSEUDO_COUNT,
    Description,
    describe,
    label_prices,
    log_factorials,
    partition_length,
    shortest,
)
from mmgrid.markov.suffixes import Labels, Suffixes
from mmgrid_kernels import descriptions, jit
from mmgrid_kernels.suffixes import ABSENT

# Shares of a leaf's own parameters that the pruned trees charge it.
_SHARES = (1.0, 0.5, 0.25)
_LABEL_PRICE = 2.0
_MODAL_STARTS = 2
# The search drops the subtrees that pay least until about this many nodes are left.
_NODES = 1 << 15
_FEW_NODES = 64
_MAX_PARTS = 512
# Merging K parts on A symbols takes K^2 A steps, which bounds K on large alphabets.
_MERGING_STEPS = 1 << 27
# A merge seldom saves more nats than this, so a model further behind cannot catch up.
_REACH = 10


class _Parts(NamedTuple):
    """Each part's pooled counts, as a column of `table`, and its number of leaves."""

    table: NDArray[np.float64]
    sizes: NDArray[np.int64]


def search(suffixes: Suffixes) -> tuple[Suffixes, Description]:
    """Return the suffixes that were worth searching, and the best model found on them."""
    n = suffixes.totals[0]
    suffixes = _promising(suffixes, n / 4)
    lengths = [
        describe(suffixes, group_by_mode(suffixes, depth)).length
        for depth in range(suffixes.tree.depth + 1)
    ]
    depths = 1 + np.argsort(lengths[1:], kind="stable")[:_MODAL_STARTS]
    suffixes = _promising(suffixes, max(n / 64, suffixes.tree.levels[depths.max(initial=0) + 1]))
    starts = [_pruned(suffixes, share) for share in _SHARES]
    starts += [group_by_mode(suffixes, min(depth, suffixes.tree.depth)) for depth in depths]

    best = describe(suffixes, suffixes.cut(0)[0])
    tried = {best.length}
    for labels in starts:
        if (start := describe(suffixes, labels)).length not in tried:
            tried.add(start.length)
            best = shortest(best, start, _refine(suffixes, start, best.length))
    # The parts were chosen to look pure on these very counts, so fresh symbols need more smoothing.
    return suffixes, best._replace(pseudo_count=min(2 * best.pseudo_count, MOST_PSEUDO_COUNT))


def group_by_mode(suffixes: Suffixes, depth: int) -> Labels:
    """Cut the tree at `depth`, and label each leaf with its most frequent next symbol."""
    labels, _ = suffixes.cut(depth)
    first = suffixes.tree.first
    leaves = (labels >= 0) | ((labels != ABSENT) & (first[:-1] == first[1:]))
    return np.where(leaves, suffixes.modes, labels)


def _pruned(suffixes: Suffixes, share: float) -> Labels:
    """Prune the tree, charging a leaf that share of the cost of a law of its own.

    It also pays a bit for the tree, and for the rest of its law about the price of a label.
    """
    label = math.log(2) + (1 - share) * _LABEL_PRICE
    return suffixes.prune(suffixes.fits + share * (suffixes.codes - suffixes.fits) + label)


def _promising(suffixes: Suffixes, top: float) -> Suffixes:
    """Keep the levels within `top` nodes, and the subtrees that might pay for their splits."""
    for share in sorted(_SHARES):
        keep = _pruned(suffixes, share) != ABSENT
        if np.count_nonzero(keep) <= _NODES:
            break
    levels = suffixes.tree.levels
    keep[: levels[levels <= np.clip(top, _FEW_NODES, _NODES)][-1]] = True
    return suffixes.restrict(np.flatnonzero(keep))


def _refine(suffixes: Suffixes, start: Description, rival: float) -> Description:
    """Alternate merging and relabelling while that helps and the `rival` length is within reach."""
    best = _settle(suffixes, start, _merge(start, least=0))
    while (n_parts := len(best.sizes)) > 1 and best.length < rival + _REACH * n_parts:
        if best.length == rival:  # an earlier start has been here
            break
        last, best = best, _settle(suffixes, best, _merge(best, least=1 + n_parts // 16))
        if not _improves(best, last):
            return shortest(last, best)
    return best


def _improves(new: Description, old: Description) -> bool:
    return new.length < old.length * (1 - 5e-6) - 0.01


def _settle(suffixes: Suffixes, last: Description, parts: _Parts) -> Description:
    current = _relabel(suffixes, last, parts)
    while _improves(following := _relabel(suffixes, current, _largest(current)), current):
        current = following
    return shortest(current, following)


def _relabel(suffixes: Suffixes, last: Description, parts: _Parts) -> Description:
    """Find the best tree and labels for these parts, at the rates of splitting of `last`."""
    smoothed = parts.table + last.pseudo_count
    surprises = np.log(smoothed.sum(axis=0) / smoothed)
    prices = label_prices(parts.sizes)
    rates = np.log((last.shape.sum(axis=1, keepdims=True) + 1) / (last.shape + 0.5))
    starts, symbols, frequencies, _ = suffixes.rows
    costs, labels = np.empty(len(starts) - 1), np.empty(len(starts) - 1, np.int64)
    work = len(symbols) * (4 + len(prices) / 8)
    for run in jit.slices(len(costs), work / len(costs)):
        descriptions.cheapest_labels(
            jit.tasks(work), starts[run.start : run.stop + 1], symbols, frequencies,
            surprises, prices, costs[run], labels[run],
        )  # fmt: skip
    return describe(suffixes, suffixes.prune(costs, labels, rates))


def _largest(model: Description) -> _Parts:
    """Return the parts, or the most frequent ones if there are too many to compare."""
    pooled, sizes = model.pooled, model.sizes
    most = min(_MAX_PARTS, 2 + math.isqrt(_MERGING_STEPS // pooled.alphabet_size))
    if len(sizes) > most:
        kept = np.argsort(-model.totals, kind="stable")[:most]
        pooled, sizes = pooled.take(kept), sizes[kept]
    return _Parts(np.array(pooled.dense().T, np.float64, order="C"), sizes)


def _merge(model: Description, *, least: int) -> _Parts:
    """Merge the closest parts, `least` times or more, as far as shortens the description most."""
    table, sizes = _largest(model)
    (size, n_parts), alpha, n_leaves = table.shape, model.pseudo_count, int(sizes.sum())
    # The terms of the description that belong to one part: its counts, their total and its size.
    terms = np.vstack((table, table.sum(axis=0), sizes))
    offsets, signs = np.full(size + 2, alpha), np.full(size + 2, -1.0)
    offsets[-2:], signs[-2] = (size * alpha, 1.0), 1.0
    merges, changes = np.empty((n_parts - 1, 4), np.int64), np.zeros(n_parts)
    descriptions.agglomerate(terms, offsets, signs, merges, changes[1:])

    logs, (kept, gone, left, right) = log_factorials(n_leaves), merges.T
    orderings = np.cumsum(
        np.append(logs[sizes].sum(), logs[left + right] - logs[left] - logs[right])
    )
    lengths = changes.cumsum() + orderings  # the counts alone
    lengths += partition_length(n_leaves, np.arange(n_parts, 0, -1), orderings)
    least = min(least, n_parts - 1)
    steps = least + lengths[least:].argmin()
    sizes = sizes.copy()
    for into, part in zip(kept[:steps].tolist(), gone[:steps].tolist(), strict=True):
        table[:, into] += table[:, part]
        sizes[into], sizes[part] = sizes[into] + sizes[part], 0
    return _Parts(table[:, sizes > 0], sizes[sizes > 0])
