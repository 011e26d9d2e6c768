"""From data to a chain: how deep to count, which leaves each method takes, and how it groups them.

BIC charges nothing for the partition itself, so it would take the largest order allowed. Orders are
compared by their description lengths instead.
"""

import math
import operator
from typing import Any, Literal, get_args

import numpy as np

from mmgrid.markov import grouping
from mmgrid.markov.alphabet import Alphabet
from mmgrid.markov.chain import Chain, spread_parts
from mmgrid.markov.contexts import MAX_ORDER, ContextCounts, count_contexts
from mmgrid.markov.description import Description, describe, shortest
from mmgrid.markov.laws import Laws
from mmgrid.markov.rows import Rows
from mmgrid.markov.search import group_by_mode, search
from mmgrid.markov.sequences import encode, is_repeatable
from mmgrid.markov.suffixes import Suffixes
from mmgrid_kernels.suffixes import ABSENT

type Method = Literal["mdl", "greedy", "merge", "fixed", "tree"]

# Beyond this many symbols, the first count is of a table with at most so many cells.
_LONG = 1 << 20
_FIRST_CELLS = 1 << 22
# Orders with this few states are grouped whether or not a lower one promised a gain.
_FEW_STATES = 256


def fit_chain(
    x: Any,
    *,
    order: int | None = None,
    max_order: int | None = None,
    method: Method = "mdl",
    threshold: float = 1.0,
    progress: bool = False,
    **reading: Any,
) -> tuple[Chain, Alphabet]:
    """Count `x` and fit it, counting deeper for as long as the model uses all that was counted."""
    given = _checked_depth(order, max_order, method, threshold)
    if given is not None:
        counts = count_contexts(x, given, progress=progress, **reading)
        return fit_counts(counts, order, max_order, method, threshold), counts.alphabet

    x = x if is_repeatable(x) else encode(x, **reading)
    depth = _first_depth(count_contexts(x, 0, progress=progress, **reading))
    best: tuple[Chain, Alphabet] | None = None
    length = math.inf
    while True:
        counts = count_contexts(x, depth, progress=progress, **reading)
        suffixes, model = _choose(counts, depth, method, threshold, exact=False)
        if best and model.length >= length:
            return best
        best, length = (_chain(suffixes, model, model.depth), counts.alphabet), model.length
        if model.depth < depth or depth == MAX_ORDER:
            return best
        depth = min(depth + max(2, depth // 4), MAX_ORDER)


def fit_counts(
    counts: ContextCounts,
    order: int | None,
    max_order: int | None,
    method: Method,
    threshold: float,
) -> Chain:
    """Fit counts. Unless told otherwise, a method that groups states takes those of the counts."""
    depth = _checked_depth(order, max_order, method, threshold)
    if depth is None:
        depth = counts.order
        order = None if method in ("mdl", "tree") else depth
    if depth > counts.order:
        raise ValueError(
            f"counts of order {counts.order} cannot give a model of order {depth}. "
            f"Count again: mg.count_contexts(x, order={depth})"
        )
    suffixes, model = _choose(counts, depth, method, threshold, exact=order is not None)
    return _chain(suffixes, model, model.depth if order is None else depth)


def _checked_depth(order: Any, max_order: Any, method: str, threshold: float) -> int | None:
    """Check the options, and return the depth that they ask for, if any."""
    if method not in (methods := get_args(Method.__value__)):
        raise ValueError(f"method must be one of {methods}, not {method!r}")
    grouping.loss_limit(2, 2, threshold)
    if threshold != 1 and method in ("mdl", "fixed"):
        raise ValueError(
            f"method={method!r} has no threshold. Leave it out, or name a method that has one: "
            f'fit(x, method="merge", threshold={threshold!r})'
        )
    limit = None if max_order is None else whole_number(max_order, "max_order")
    if order is None:
        return limit
    if limit is not None and whole_number(order, "order") > limit:
        raise ValueError(
            f"order={order} is above max_order={limit}. Give one: fit(x, order={order})"
        )
    return whole_number(order, "order")


def whole_number(value: Any, name: str) -> int:
    """Return an argument as an int, or raise an error that names it."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, such as {name}=3, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return operator.index(value)


def _first_depth(symbols: ContextCounts) -> int:
    """Return log_A(n) + 2, or for a long sequence a depth whose table does not grow with n."""
    base = max(len(symbols.symbols), 2)
    if symbols.n > _LONG:
        return max(2, int(math.log(_FIRST_CELLS + 1, base)) - 1)
    return round(math.log(max(symbols.n, 1), base)) + 2


def _choose(
    counts: ContextCounts, depth: int, method: Method, threshold: float, *, exact: bool
) -> tuple[Suffixes, Description]:
    """Choose a model no deeper than `depth`; if `exact`, the states to group are of that order."""
    suffixes = Suffixes.from_counts(counts, depth, whole=method not in ("mdl", "tree"))
    limit = grouping.loss_limit(len(counts.alphabet), counts.n, threshold)
    if method == "mdl":
        return search(suffixes)
    if method == "tree":  # each leaf is charged its parameters, as in the BIC
        return suffixes, describe(suffixes, suffixes.prune(suffixes.fits + limit))
    if not exact:
        return suffixes, _best_order(suffixes, method, limit)
    if depth > suffixes.tree.depth:
        raise ValueError(
            f"no symbol follows {depth} others without a gap, so there is no state of that order. "
            f"Pass order={suffixes.tree.depth} or less, or leave it out."
        )
    return suffixes, _group_states(suffixes, depth, method, limit)


def _group_states(suffixes: Suffixes, order: int, method: Method, limit: float) -> Description:
    labels, states = suffixes.cut(order)
    if method != "fixed" and len(states) > 1:
        # Ties then fall as they do in mg.partition, which lists the states alphabetically.
        states = suffixes.tree.reading_order(order)[states]
        group = grouping.greedy if method == "greedy" else grouping.merge
        labels[states] = group(suffixes.pool(states, np.arange(len(states) + 1)), limit)
    return describe(suffixes, labels)


def _best_order(suffixes: Suffixes, method: Method, limit: float) -> Description:
    """Find the order with the shortest description.

    Grouping is quadratic in the states, so beyond the low orders it starts from the one that looks
    best under a cheap grouping, and moves a step at a time while that helps.
    """
    orders = range(suffixes.tree.depth + 1)
    guesses = [_group_states(suffixes, order, "fixed", limit).length for order in orders]
    if method == "fixed":
        return _group_states(suffixes, int(np.argmin(guesses)), method, limit)
    modal = [describe(suffixes, group_by_mode(suffixes, order)).length for order in orders]
    pending = {int(np.argmin(np.minimum(guesses, modal)))}
    pending |= set(np.flatnonzero(np.diff(suffixes.tree.levels) <= _FEW_STATES).tolist())
    tried: set[int] = set()
    best = _group_states(suffixes, 0, method, limit)
    while pending:
        for order in sorted(pending):
            best = shortest(best, _group_states(suffixes, order, method, limit))
        tried |= pending
        pending = {best.depth - 1, best.depth + 1}.intersection(orders) - tried
    return best


def _chain(suffixes: Suffixes, model: Description, order: int) -> Chain:
    """Keep a model's nodes. Parts are numbered as their first contexts come in reading order."""
    nodes = np.flatnonzero(model.labels != ABSENT)
    tree, labels, n_parts = suffixes.tree.restrict(nodes), model.labels[nodes], len(model.sizes)
    listed = labels[tree.reading_order(tree.depth)]
    firsts, numbers = np.full((2, n_parts), len(listed))
    np.minimum.at(firsts, listed[listed >= 0], np.flatnonzero(listed >= 0))
    parts = listed[np.sort(firsts)]
    numbers[parts] = np.arange(n_parts)
    law_of = np.where(labels >= 0, numbers[labels.clip(0)], n_parts - 1 + np.cumsum(labels < 0))

    inner = nodes[labels < 0]
    own, backing = model.pooled.take(parts), suffixes.pool(inner, np.arange(len(inner) + 1))
    rows = Rows(
        np.concatenate((own.starts, own.starts[-1] + backing.starts[1:])),
        np.concatenate((own.symbols, backing.symbols)),
        np.concatenate((own.frequencies, backing.frequencies), dtype=np.float64),
        own.alphabet_size,
    )
    shares = own.frequencies / np.repeat(model.totals[parts], np.diff(own.starts))
    log_likelihood = (own.frequencies * np.log(shares)).sum() - suffixes.short_fits[inner].sum()
    log_likelihood = float(log_likelihood)
    laws = Laws(rows, float(model.pseudo_count))
    part_of = spread_parts(tree, law_of, n_parts, suffixes.totals[nodes])
    n = int(suffixes.totals[0])
    return Chain(tree, law_of.astype(np.int32), part_of, laws, n_parts, order, n, log_likelihood)
