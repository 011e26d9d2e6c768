"""Slow, obvious twins of counting and grouping."""

import math
from collections import Counter
from itertools import combinations

import numpy as np


def words(sequences, order):
    """Count (history, symbol), where None is a gap and a history stops at one."""
    found = Counter()
    for sequence in sequences:
        history = ()
        for symbol in sequence:
            if symbol is None:
                history = ()
            else:
                found[history, symbol] += 1
                history = (*history, symbol)[-order:] if order else ()
    return dict(found)


def likelihood(row):
    return sum(count * math.log(count / sum(row)) for count in row if count)


def distance(left, right, n):
    loss = likelihood(left) + likelihood(right) - likelihood(left + right)
    return 2 * loss / ((len(left) - 1) * math.log(n))


def greedy(table, n, threshold):
    left, parts = list(range(len(table))), []
    while left:
        seed = max(left, key=lambda row: table[row].sum())
        parts.append([row for row in left if distance(table[seed], table[row], n) < threshold])
        left = [row for row in left if row not in parts[-1]]
    return _labels(parts)


def merge(table, n, threshold):
    parts = [[row] for row in range(len(table))]
    while len(parts) > 1:
        pooled = [table[part].sum(axis=0) for part in parts]
        pairs = combinations(range(len(parts)), 2)
        least, i, j = min((distance(pooled[i], pooled[j], n), i, j) for i, j in pairs)
        if least >= threshold:
            break
        parts[i] += parts.pop(j)
    return _labels(parts)


def _labels(parts):
    labels = np.empty(sum(map(len, parts)), int)
    for label, part in enumerate(sorted(parts, key=min)):
        labels[part] = label
    return labels
