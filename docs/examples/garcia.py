"""Jesús E. García's talk "Combining multivariate Markov chains", from start to finish.

Saves its figures in the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mmgrid as mg

# A partition Markov model: four states in two parts, so two parameters in place of four.
truth = mg.PartitionMarkov.from_parts(
    [["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]], alphabet="01"
)
x = truth.simulate(5000, rng=0)

# The counts N(s, a), the distance d, and the algorithm. Order 3 is one more than the chain needs.
counts = mg.count_contexts(x, order=3)
model = mg.PartitionMarkov.from_counts(counts, method="greedy", threshold=1.0)
print(truth, model, sep="\n")

_, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
mg.plot.distances(counts, ax=left).set_title("Distances between states")
model.plot(ax=middle).set_title("The parts that they give")

# The copula of two discrete variables has the density p(a, b) / (p(a) p(b)) on each rectangle.
pair = mg.Grid.from_counts([[0.3, 0.1], [0.2, 0.4]], [mg.Axis(u, labels=[1, 2]) for u in "uv"])
pair.copula().plot(ax=right).set_title("The copula of two bits")
plt.savefig("garcia.png", dpi=80)

# Three series, each with its own memory of order 4, whose draws are dependent.
SERIES, ORDER, ROWS, FITTED = 3, 4, 8000, 4000
rng = np.random.default_rng(0)
chances = rng.choice([0.2, 0.8], (SERIES, 2**ORDER))
draws = mg.GaussianCopula(0.7 + 0.3 * np.eye(SERIES), [stats.uniform()] * SERIES).rvs(ROWS, rng)
X, states = np.empty((ROWS, SERIES), int), np.zeros(SERIES, int)
for row, draw in zip(X, draws, strict=True):
    row[:] = draw < chances[range(SERIES), states]
    states = (2 * states + row) % 2**ORDER

# The procedure: a short joint chain, long marginal ones, and the partition that refines them all.
talk = mg.MixedMarkov.fit(
    X[:FITTED],
    joint_order=1,
    marginal_order=ORDER,
    copula="checkerboard",
    split=True,
    method="greedy",
)
print(f"\n{talk}\n{len(talk.parts)} parts of {2 ** (SERIES * ORDER)} states")
print("The next row's law:", talk.predict_proba(X).round(3).tolist())

symbols = X @ 2 ** np.arange(SERIES)
rivals = {
    "one joint chain of order 4": (
        mg.PartitionMarkov.fit(symbols[:FITTED], order=ORDER, method="fixed"),
        symbols,
    ),
    "one joint partition model": (mg.PartitionMarkov.fit(symbols[:FITTED]), symbols),
    "the talk's procedure": (talk, X),
    "mmgrid's defaults": (mg.MixedMarkov.fit(X[:FITTED]), X),
}
print(f"\n{'':28}parameters   held-out nats a row")
for name, (rival, data) in rivals.items():
    print(f"{name:28}{rival.n_parameters:10,}{-rival.log_prob(data)[FITTED:].mean():22.3f}")
