"""Distances and partitions, against NumPy and the figures of the method's authors."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import xlogy

import mmgrid as mg
from benchmarks.contexts import read_fasta
from benchmarks.harness import Race, Study, data_file, sized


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


class AuthorsFits(Study):
    """Merging on real data, beside the R code of Santos, García and González-López."""

    cases = {
        f"{name}, {figure}": {"name": name, "figure": figure}
        for name in ("pewee", "bnrf1EB")
        for figure in ("parts", "log-likelihood")
    }
    targets = dict(zip(cases, ("5", "-332.5272", "5", "-5243.8218"), strict=True))

    def measure(self, name, figure):
        if name == "pewee":
            counts = mg.count_contexts(np.loadtxt(data_file("pewee.csv"), int, skiprows=1), 4)
        else:
            counts = mg.count_contexts(read_fasta("bnrf1EB.fa"), 3)
        labels = mg.partition(counts, method="merge")
        pooled = np.eye(labels.max() + 1)[labels].T @ counts.counts
        likelihood = xlogy(pooled, pooled / pooled.sum(axis=1, keepdims=True)).sum()
        return len(pooled) if figure == "parts" else likelihood


class AuthorsSimulation(Study):
    """Share of pairs of states wrongly joined or apart, merging six binary chains of order 5.

    The design and the targets are those of github.com/JEG-F/MPMM_EDC, which deals the 192 states
    into parts once. Here each run deals them anew.
    """

    cases = {
        f"{parts} parts, N = {length:,}": {"laws": np.linspace(low, high, parts), "length": length}
        for parts, low, high in ((5, 0.4, 0.6), (10, 0.25, 0.7))
        for length in (1000, 9000)
    }
    targets = dict(
        zip(cases, ("near 0.3081", "near 0.1933", "near 0.2033", "near 0.1065"), strict=True)
    )

    def measure(self, laws, length):
        return self.errors(laws, sized(length, 1000), sized(300, 2)).mean()

    def errors(self, laws, length, runs):
        rng = np.random.default_rng(0)
        truth = rng.permuted(np.tile(np.arange(192) % len(laws), (runs, 1)), axis=1)
        zero, first = laws[truth].ravel(), 32 * np.arange(6 * runs)
        state, chains = rng.integers(32, size=6 * runs), np.empty((length, 6 * runs), np.uint8)
        for row in chains:
            row[:] = rng.random(len(row)) >= zero[first + state]
            state = (2 * state + row) % 32
        return np.array(list(map(self.error, truth, chains.T.reshape(runs, 6, length))))

    def error(self, truth, chains):
        counts = [mg.count_contexts(chain, 5, alphabet=[0, 1]) for chain in chains]
        seen = [32 * i + np.ravel_multi_index(c.states.T, [2] * 5) for i, c in enumerate(counts)]
        labels = mg.partition(np.vstack([c.counts for c in counts]), method="merge", n=chains.size)
        apart = (pdist(parts[:, None]) > 0 for parts in (labels, truth[np.concatenate(seen)]))
        return np.not_equal(*apart).mean()
