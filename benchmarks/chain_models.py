"""Fitting and using partition Markov models, beside PyPI's vlmc and plain NumPy."""

import bisect
import itertools

import numpy as np

import mmgrid as mg
from benchmarks.chain_studies import chain_on_states, few_successors
from benchmarks.harness import Race, optional, sized


def random_chain(size, order, rng):
    """Return a chain in which every state has a law of its own, about as uneven as a genome's."""
    laws = rng.dirichlet(np.full(size, 40 / size), size**order)
    return chain_on_states(range(len(laws)), laws)


def text(codes):
    return np.frombuffer(b"ACGT", np.uint8)[codes].tobytes().decode()


class Fit(Race):
    """The default fit, against a Bayesian context tree of the same depth."""

    peers = {"vlmc": "bayesian_tree"}
    cases = {
        "5e6 bases, max_order=10": {"n": 5 * 10**6},
        "5e6 bases as text, default depth": {"n": 5 * 10**6, "form": text, "given": False},
        "1e5 bases, max_order=10": {"n": 10**5},
        "1e2 bases, max_order=10": {"n": 10**2},
        "1e6 bits, max_order=18": {"n": 10**6, "size": 2, "order": 6, "depth": 18},
        "1e6 of 26 letters, max_order=4": {"n": 10**6, "size": 26, "order": 2, "depth": 4},
        "2e4 reads of 100 bases, max_order=10": {"n": 100, "reads": 20_000},
    }
    targets = {"5e6 bases, max_order=10": 10}

    def prepare(self, n, size=4, order=5, depth=10, reads=1, form=np.asarray, given=True):
        truth = random_chain(size, sized(order, 1), np.random.default_rng(0))
        rows = truth.simulate(sized(n, 3000), paths=sized(reads, 3), rng=1)
        self.x = form(rows[0]) if reads == 1 else mg.Sequences(rows)
        self.rows, self.size, self.depth = rows.tolist(), size, depth
        self.options = {"max_order": depth} if given else {}
        self.test, self.form = truth.simulate(5000, rng=2), form

    def ours(self):
        return mg.PartitionMarkov.fit(self.x, **self.options)

    def bayesian_tree(self):
        tree = optional("vlmc").VLMC(alphabet_size=self.size, max_depth=self.depth, method="bct")
        tree.fit(self.rows)
        return tree

    def check(self, ours, theirs):
        """The models differ, so compare their losses on fresh symbols."""
        x, times = self.test.tolist(), range(self.depth, len(self.test))
        loss = -np.mean(np.log([theirs.predict_proba(x[t - self.depth : t])[x[t]] for t in times]))
        slack = 0.005 + 10 / ours.n**0.5
        assert -ours.log_prob(self.form(self.test))[self.depth :].mean() < loss + slack


class FitWords(Race):
    """A fixed order on a large alphabet, against sorting the words with NumPy."""

    peers = {"numpy": "by_sorting"}
    cases = {
        "1e6 of 5,000 words, order 3": {"size": 5000, "order": 3},
        "1e6 of 4 symbols, order 3": {"size": 4, "order": 3},
    }

    def prepare(self, size, order):
        self.x = few_successors(sized(10**6), size, np.random.default_rng(0))
        self.size, self.order = size, order

    def ours(self):
        return mg.PartitionMarkov.fit(self.x, order=self.order, method="fixed").n_parts

    def by_sorting(self):
        """Count at every order up to the model's, as backing off needs."""
        keys = self.x
        for lag in range(self.order + 1):
            words, counts = np.unique(keys, return_counts=True)
            _, starts = np.unique(words // self.size, return_index=True)
            totals = np.add.reduceat(counts, starts)
            if lag < self.order:
                keys = self.x[: -lag - 1] * self.size ** (lag + 1) + keys[1:]
        return len(totals)


class _KnownChain(Race):
    """A chain with a full table of laws, which is what NumPy needs."""

    def make(self, size, order):
        self.size, self.order = size, sized(order, 2)
        self.model = random_chain(size, self.order, np.random.default_rng(0))
        self.laws = self.model.probabilities

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)

    def look_up(self, x):
        """Return the log-probabilities of all but the first symbols along the last axis."""
        words = x[..., : x.shape[-1] - self.order].astype(np.int64)
        for lag in range(1, self.order + 1):
            words *= self.size
            words += x[..., lag : x.shape[-1] - self.order + lag]
        return np.log(self.laws).ravel()[words]

    def transitions(self):
        from scipy.sparse import csr_array

        words = np.arange(self.laws.size)
        return csr_array((self.laws.ravel(), (words % len(self.laws), words // self.size)))


class Score(_KnownChain):
    """The log-probability of every symbol, against a rolling code and a table."""

    peers = {"numpy": "by_table"}
    cases = {
        "1e2 bases, order 5": {"n": 10**2},
        "1e5 bases, order 5": {"n": 10**5},
        "3e7 bases, order 5": {"n": 3 * 10**7},
        "1e7 of 26 letters as int64, order 2": {"n": 10**7, "size": 26, "order": 2, "dtype": int},
        "1e7 of 200 symbols as int64, order 1": {"n": 10**7, "size": 200, "order": 1, "dtype": int},
    }

    def prepare(self, n, size=4, order=5, dtype=np.uint8):
        self.make(sized(size, 26), order)
        self.x = np.random.default_rng(1).integers(self.size, size=sized(n), dtype=dtype)

    def ours(self):
        return self.model.log_prob(self.x)[self.order :]

    def by_table(self):
        return self.look_up(self.x)


class ScoreReads(_KnownChain):
    """The log-likelihood of each of many reads, against the same on a matrix."""

    peers = {"numpy": "by_table"}
    cases = {"1e5 reads of 100 bases, order 5": {}}

    def prepare(self):
        self.make(4, 5)
        self.reads = np.random.default_rng(1).integers(4, size=(sized(10**5), 100), dtype=np.uint8)

    def ours(self):
        return self.model.log_likelihoods(mg.Sequences(self.reads))

    def by_table(self):
        return self.look_up(self.reads).sum(axis=1)

    def check(self, ours, theirs):
        super().check(ours - self.model.log_likelihoods(self.reads[:, : self.order]), theirs)


class Simulate(_KnownChain):
    """Simulation, against a Python loop for one path and NumPy across many."""

    peers = {"by hand": "by_hand"}
    cases = {
        "1e2 bases, order 5": {"n": 10**2},
        "1e6 bases, order 5": {"n": 10**6},
        "1e4 paths of 1e3 bases, order 5": {"n": 10**3, "paths": 10**4},
    }

    def prepare(self, n, paths=1):
        self.make(4, 5)
        self.n, self.paths, self.history = sized(n), sized(paths, 3), np.zeros(self.order, int)
        self.sums = self.laws.cumsum(axis=1)[:, :-1]
        self.lists = self.sums.tolist()

    def ours(self):
        return self.model.simulate(self.n, history=self.history, paths=self.paths, rng=0)

    def by_hand(self):
        uniforms, states = np.random.default_rng(0).random((self.paths, self.n)), len(self.laws)
        if self.paths == 1:

            def step(state, uniform):
                return (state * 4 + bisect.bisect(self.lists[state], uniform)) % states

            return (
                np.array([list(itertools.accumulate(uniforms[0].tolist(), step, initial=0))])[:, 1:]
                % 4
            )
        out, state = np.empty((self.n, self.paths), np.int64), np.zeros(self.paths, np.int64)
        for symbols, column in zip(out, uniforms.T, strict=True):
            symbols[:] = (self.sums[state] <= column[:, None]).sum(axis=1)
            state = (state * 4 + symbols) % states
        return out.T


class Forecast(_KnownChain):
    """Forecasts, against products with SciPy's sparse matrix of transitions."""

    peers = {"scipy": "by_products"}
    cases = {
        "10 steps, order 2": {"order": 2, "steps": 10},
        "1,000 steps, order 5": {"order": 5, "steps": 1000},
    }

    def prepare(self, order, steps):
        self.make(4, order)
        self.steps, self.matrix = sized(steps, 5), self.transitions()
        self.history = np.zeros(self.order, int)

    def ours(self):
        return self.model.forecast(self.history, self.steps)

    def by_products(self):
        mass, out = np.eye(1, len(self.laws))[0], np.empty((self.steps, 4))
        for row in out:
            row[:], mass = mass @ self.laws, self.matrix @ mass
        return out


class Stationary(_KnownChain):
    """The stationary law of a new model, against ARPACK on the matrix of transitions."""

    peers = {"scipy": "by_arpack"}
    cases = {"order 2": {"order": 2}, "order 7": {"order": 7}}

    def prepare(self, order):
        self.make(4, order)

    def ours(self):
        return mg.PartitionMarkov(self.model.chain, self.model.alphabet).stationary()

    def by_arpack(self):
        from scipy.sparse.linalg import eigs

        mass = eigs(self.transitions(), k=1, v0=np.ones(len(self.laws)))[1][:, 0].real
        return mass @ self.laws / mass.sum()
