"""Distances and partitions, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.spatial.distance import squareform

import mmgrid as mg
from benchmarks.harness import Race, sized


def draw_table(states, size, laws=8, visits=1000):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(size), laws)[rng.integers(laws, size=states)]
    return rng.multinomial(1 + rng.poisson(visits, states), truth).astype(float)


def likelihoods(columns):
    """Return each state's own term, from counts with the symbols on the first axis."""
    totals = columns.sum(axis=0)
    return (columns * np.log(np.maximum(columns, 1))).sum(axis=0) - totals * np.log(totals)


def distance_rows(table):
    columns = np.ascontiguousarray(table.T)
    own, scale = likelihoods(columns), 2 / ((len(columns) - 1) * np.log(table.sum()))
    return columns, own, scale


def numpy_distances(table):
    columns, own, scale = distance_rows(table)
    out, done = np.empty(len(own) * (len(own) - 1) // 2), 0
    for row in range(1, len(own)):
        pooled = likelihoods(columns[:, row - 1, None] + columns[:, row:])
        out[done : done + len(pooled)] = scale * (own[row - 1] + own[row:] - pooled)
        done += len(pooled)
    return out


def numpy_distances_by_state(table):
    def likelihood(rows):
        totals = rows.sum(axis=1)
        return (rows * np.log(np.maximum(rows, 1))).sum(axis=1) - totals * np.log(totals)

    own, scale = likelihood(table), 2 / ((table.shape[1] - 1) * np.log(table.sum()))
    rows = range(1, len(own))
    return scale * np.concatenate(
        [own[i - 1] + own[i:] - likelihood(table[i - 1] + table[i:]) for i in rows]
    )


class Distances(Race):
    """The matrix of distances, against NumPy a row at a time with own terms computed once."""

    cases = {
        "4,096 states, 4 letters": {"states": 4096, "size": 4},
        "16 states, 4 letters": {"states": 16, "size": 4},
        "2,048 states, 2 letters": {"states": 2048, "size": 2},
        "400 states, 20 letters": {"states": 400, "size": 20},
        "300 states, 5,000 words": {"states": 300, "size": 5000},
    }
    peers = {"NumPy by rows": "by_state", "NumPy, table transposed": "by_symbol"}
    targets = {"4,096 states, 4 letters": 15}
    target_peer = "NumPy by rows"
    floor = "write"

    def prepare(self, states, size):
        self.table = draw_table(sized(states, 16), size)
        self.threads = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)

    def ours(self):
        return mg.distance_matrix(self.table)

    def by_state(self):
        return numpy_distances_by_state(self.table)

    def by_symbol(self):
        return numpy_distances(self.table)

    def write(self):
        out = np.empty(len(self.table) * (len(self.table) - 1) // 2)
        shares = np.array_split(out, numba.config.NUMBA_NUM_THREADS)
        list((self.threads.map if len(out) > 10**6 else map)(lambda run: run.fill(1.0), shares))

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


class Partitions(Race):
    """Partitions of states on 4 letters. NumPy's merging keeps the matrix and each row's least."""

    cases = {
        "greedy, 16 states": {"method": "greedy", "states": 16},
        "greedy, 4^10 states": {"method": "greedy", "states": 4**10},
        "merge, 64 states": {"method": "merge", "states": 64},
        "merge, 4,096 states": {"method": "merge", "states": 4096},
    }
    peers = {"NumPy": "numpy"}

    def prepare(self, method, states):
        self.method, self.table = method, draw_table(sized(states, 40), 4)

    def ours(self):
        return mg.partition(self.table, method=self.method)

    def numpy(self):
        return getattr(self, self.method)(*distance_rows(self.table))

    def greedy(self, columns, own, scale):
        labels, left, totals = np.empty(len(own), int), np.arange(len(own)), columns.sum(axis=0)
        while len(left):
            seed = left[totals[left].argmax()]
            pooled = likelihoods(columns[:, seed, None] + columns.take(left, axis=1))
            near = scale * (own[seed] + own[left] - pooled) < 1
            labels[left[near]], left = left[near][0], left[~near]
        return labels

    def merge(self, columns, own, scale):
        labels, matrix = np.arange(len(own)), squareform(numpy_distances(self.table))
        np.fill_diagonal(matrix, np.inf)
        nearest, least = matrix.argmin(axis=1), matrix.min(axis=1)
        while least[row := least.argmin()] < 1:
            kept, gone = sorted((row, nearest[row]))
            labels[labels == gone] = kept
            columns[:, kept] += columns[:, gone]
            own[kept], own[gone] = likelihoods(columns[:, kept]), np.inf
            fresh = scale * (own[kept] + own - likelihoods(columns[:, kept, None] + columns))
            fresh[kept] = matrix[gone] = matrix[:, gone] = least[gone] = np.inf
            matrix[kept] = matrix[:, kept] = fresh
            stale = (nearest == kept) | (nearest == gone) | (fresh < least)
            stale[kept] = True
            stale = np.flatnonzero(stale & (own < np.inf))
            nearest[stale] = matrix[stale].argmin(axis=1)
            least[stale] = matrix[stale, nearest[stale]]
        return labels

    def check(self, ours, theirs):
        np.testing.assert_array_equal(ours, np.unique(theirs, return_inverse=True)[1])
