"""Using mixed chains, beside NumPy on a table of every state's law, which it gets for free."""

import bisect
import itertools

import numpy as np

import mmgrid as mg
from benchmarks.harness import Race, sized
from benchmarks.mixed_studies import own_memories


class _Coupled(Race):
    """Three series of three symbols, and a model of order 2."""

    def make(self):
        rows = own_memories(sized(8000), np.random.default_rng(0))
        self.model = mg.MixedMarkov.fit(rows, joint_order=1, marginal_order=2)
        states = np.array(list(np.ndindex((3,) * 6))).reshape(-1, 2, 3)
        self.laws = np.array([self.model.predict_proba(state).ravel() for state in states])


class Score(_Coupled):
    """The log-probability of every row of three series. A new model has scored nothing before."""

    peers = {"NumPy": "by_table"}
    cases = {f"1e{power} rows": {"n": 10**power} for power in (2, 5, 7)} | {
        f"1e{power} rows, a new model": {"n": 10**power, "new": True} for power in (5, 7)
    }

    def prepare(self, n, new=False):
        self.make()
        self.new = new
        self.rows = np.random.default_rng(1).integers(3, size=(sized(n), 3))

    def ours(self):
        if self.new:
            vars(self.model).pop("_memo", None)
        return self.model.log_prob(self.rows)[2:]

    def by_table(self):
        symbols = np.ravel_multi_index(self.rows.T, (3, 3, 3))
        return np.log(self.laws)[27 * symbols[:-2] + symbols[1:-1], symbols[2:]]

    def check(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)


class Simulate(_Coupled):
    """Simulating three series."""

    peers = {"a Python loop": "by_hand"}
    cases = {"1e6 rows": {"n": 10**6}}

    def prepare(self, n):
        self.make()
        self.n, self.sums = sized(n, 3000), self.laws.cumsum(axis=1)[:, :-1].tolist()

    def ours(self):
        return self.model.simulate(self.n, rng=0)

    def by_hand(self):
        def step(state, uniform):
            return state % 27 * 27 + bisect.bisect(self.sums[state], uniform)

        uniforms = np.random.default_rng(0).random(self.n).tolist()
        states = np.fromiter(itertools.accumulate(uniforms, step, initial=0), int)
        return np.column_stack(np.unravel_index(states[1:] % 27, (3, 3, 3)))

    def check(self, ours, theirs):
        """The draws differ, so the model must find both paths equally likely."""
        losses = [self.model.log_prob(path).mean() for path in (ours, theirs)]
        np.testing.assert_allclose(*losses, atol=8 / self.n**0.5)


class Fit(Race):
    """The default fit of a mixed chain, which has no peer."""

    cases = {
        "1e4 rows of 3 series": {"n": 10**4, "k": 3},
        "1e7 rows of 3 series": {"n": 10**7, "k": 3},
        "1e5 rows of 12 series, bins=3": {"n": 10**5, "k": 12, "bins": 3},
    }

    def prepare(self, n, k, bins=None):
        rng = np.random.default_rng(0)
        draws = rng.normal(size=(sized(n) + 1, k)) + rng.normal(size=(sized(n) + 1, 1))
        self.rows, self.bins = draws[1:] + draws[:-1], bins
        self.rows = self.rows if bins else np.digitize(self.rows, [-1, 1])

    def ours(self):
        return mg.MixedMarkov.fit(self.rows, bins=self.bins)
