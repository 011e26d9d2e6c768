"""Slow, obvious twins of the chain code. Sequences are lists of codes, with None at a gap."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np


def pasts(x, order):
    """Yield each symbol with the at most `order` symbols that precede it without a gap."""
    past = ()
    for symbol in x:
        if symbol is None:
            past = ()
        else:
            yield past, symbol
            past = (*past, symbol)[-order:] if order else ()


def suffix_counts(x, order, size):
    counts = defaultdict(lambda: np.zeros(size, int))
    for past, symbol in pasts(x, order):
        for start in range(len(past) + 1):
            counts[past[start:]][symbol] += 1
    return dict(counts)


def node_counts(x, parts, size, backing=()):
    """Map each context of the parts to the part's pooled counts, and its suffixes to their own."""
    counts = suffix_counts(x, max(len(context) for part in parts for context in part), size)
    nodes = {context: counts[context] for context in backing}
    for part in parts:
        for context in part:
            nodes |= {
                context[start:]: counts[context[start:]] for start in range(1, len(context) + 1)
            }
    for part in parts:
        nodes |= dict.fromkeys(part, sum(counts[context] for context in part))
    return nodes


def log_probs(x, nodes, pseudo_count):
    """Score each symbol by the smoothed counts of the longest suffix of its past in `nodes`."""
    scores = []
    for past, symbol in pasts(x, max(map(len, nodes))):
        while past not in nodes:
            past = past[1:]
        weights = nodes[past] + pseudo_count
        scores.append(math.log(weights[symbol] / weights.sum()))
    return scores


def dirichlet_length(counts, alpha):
    """Code the symbols one by one."""
    total = sum(math.log(len(counts) * alpha + i) for i in range(sum(counts)))
    return total - sum(math.log(alpha + i) for count in counts for i in range(count))


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for i, part in enumerate(rest):
            yield [*rest[:i], [items[0], *part], *rest[i + 1 :]]


def trees(counts, context=()):
    """Yield the leaves of every tree of seen contexts."""
    yield [context]
    if children := [other for other in counts if other and other[1:] == context]:
        for forest in itertools.product(*(list(trees(counts, child)) for child in children)):
            yield [leaf for tree in forest for leaf in tree]


def description_length(counts, parts, pseudo_count):
    leaves, size = [context for part in parts for context in part], len(counts[()])
    inner = {leaf[start:] for leaf in leaves for start in range(1, len(leaf) + 1)}
    leaves_at, inner_at = Counter(map(len, leaves)), Counter(map(len, inner))
    length = sum(dirichlet_length([leaves_at[d], inner_at[d]], 0.5) for d in leaves_at | inner_at)

    bell = [1]
    for n in range(len(leaves)):
        bell.append(sum(math.comb(n, k) * bell[k] for k in range(n + 1)))
    labels = dirichlet_length(list(map(len, parts)), 1) - math.log(math.factorial(len(parts)))
    length += min(labels, math.log(bell[-1]))

    length += sum(dirichlet_length(sum(counts[c] for c in part), pseudo_count) for part in parts)
    alpha = min(0.5, (2 * size) ** -0.5)
    for context in inner:
        longer = sum(row for other, row in counts.items() if other and other[1:] == context)
        length += dirichlet_length(counts[context], alpha) - dirichlet_length(longer, alpha)
    return length


def history_chain(predict, size, order):
    """Return all histories up to `order`, their laws, and the transitions between them."""
    histories = [h for d in range(order + 1) for h in itertools.product(range(size), repeat=d)]
    index = {history: i for i, history in enumerate(histories)}
    laws = np.array([predict(list(history)) for history in histories])
    matrix = np.zeros((len(histories), len(histories)))
    for history, symbol in itertools.product(histories, range(size)):
        following = (*history, symbol)[-order:] if order else ()
        matrix[index[history], index[following]] += laws[index[history], symbol]
    return index, laws, matrix
