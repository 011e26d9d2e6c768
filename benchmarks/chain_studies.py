"""Whether partition Markov models find the truth, and how well they predict."""

import functools
import itertools

import numpy as np

import mmgrid as mg
from benchmarks.harness import Study, data_file, optional, sized

FIVE_PARTS = [["**0", "*22"], ["**1"], ["*12", "002"], ["102"], ["202"]]
FIVE_LAWS = [[0.2, 0.3, 0.5], [0.4, 0.3, 0.3], [0.4, 0.1, 0.5], [0.1, 0.4, 0.5], [0.3, 0.5, 0.2]]


def five_part_chain():
    return mg.PartitionMarkov.from_parts(FIVE_PARTS, FIVE_LAWS, alphabet="012")


def chain_on_states(labels, laws):
    """Return the chain in which the i-th state, in alphabetical order, has the law labels[i]."""
    size = len(laws[0])
    states = itertools.product(range(size), repeat=round(np.log(len(labels)) / np.log(size)))
    parts = {}
    for state, label in zip(states, labels, strict=True):
        parts.setdefault(label, []).append(state)
    return mg.PartitionMarkov.from_parts(
        parts.values(), [laws[label] for label in parts], alphabet=range(size)
    )


def random_partition(size, order, n_parts, rng):
    """Deal all states evenly into parts. On two symbols, P(0) is spread from 0.2 to 0.8; on more,
    each part favours its own symbol, three to one against each other."""
    if size == 2:
        laws = [[p, 1 - p] for p in np.linspace(0.2, 0.8, n_parts)]
    else:
        laws = (1 + 2 * np.eye(size)[:n_parts]) / (size + 2)
    return chain_on_states(rng.permutation(np.arange(size**order) % n_parts), laws)


def same_partition(model, truth):
    """Say whether two models group all histories alike."""
    if model.order != truth.order or model.n_parts != truth.n_parts:
        return False
    states = map(list, itertools.product(truth.alphabet, repeat=truth.order))
    return len({(model.part_of(state), truth.part_of(state)) for state in states}) == truth.n_parts


def lagged_copy(n, lag, flips, rng):
    noise = rng.random((n // lag + 1, lag)) < flips
    noise[0] = rng.random(lag) < 0.5
    return (noise.cumsum(axis=0) % 2).ravel()[:n]


def few_successors(n, size, rng):
    """Return a walk on `size` symbols, each followed by one of three: ln 3 = 1.1 nats a symbol."""
    successors = np.column_stack([rng.permutation(size) for _ in range(3)]).tolist()
    steps = rng.integers(3, size=n - 1).tolist()
    return np.array(list(itertools.accumulate(steps, lambda at, i: successors[at][i], initial=0)))


def held_out(x, **options):
    """Fit the first 70%; return the model, and its nats a symbol on the rest."""
    cut = int(0.7 * len(x))
    model = mg.PartitionMarkov.fit(x[:cut], **options)
    return model, -model.log_prob(x)[cut:].mean()


@functools.cache
def real_sequence(name):
    """Return a real sequence as the codes 0, 1, ..."""
    if name == "pewee":
        values = np.loadtxt(data_file("pewee.csv"), int, skiprows=1)
    elif name == "power":
        table = optional("pandas").read_csv(data_file("powerconsumption.csv"))
        values = np.digitize(table["active_power"].dropna(), [0.4, 2], right=True)
    else:
        values = list("".join(data_file(f"{name}.fa").read_text().splitlines()[1:]))
    return np.unique(values, return_inverse=True)[1]


class AuthorsMerging(Study):
    """Merging on the data of García and colleagues, against their R code."""

    cases = {
        f"{name}, order {order}: {figure}": {"name": name, "order": order, "figure": figure}
        for name, order in (("pewee", 4), ("bnrf1EB", 3))
        for figure in ("parts", "log-likelihood")
    }
    targets = dict(zip(cases, ("5", "-332.5272", "5", "-5243.8218"), strict=True))

    def measure(self, name, order, figure):
        x = real_sequence(name)
        model = mg.PartitionMarkov.fit(x, order=order, method="merge")
        if figure == "parts":
            return model.n_parts
        # The authors leave out the first symbols, which follow no state.
        counts = mg.count_contexts(x, order)
        pooled = np.zeros((model.n_parts, len(model.alphabet)))
        np.add.at(pooled, [model.part_of(state) for state in counts.states], counts.counts)
        shares = pooled / pooled.sum(axis=1, keepdims=True)
        return pooled[pooled > 0] @ np.log(shares[pooled > 0])


class AuthorsSimulation(Study):
    """Pairs of states that merging wrongly joins or parts, over six binary chains of order 5.

    The design and the targets are those of github.com/JEG-F/MPMM_EDC.
    """

    unit = "share of pairs"
    cases = {
        f"{n_parts} parts, N = {n:,}": {"zeros": np.linspace(*ends, n_parts), "n": n}
        for n_parts, ends in ((5, (0.4, 0.6)), (10, (0.25, 0.7)))
        for n in (1000, 9000)
    }
    targets = {
        case: f"about {rate}"
        for case, rate in zip(cases, (0.3081, 0.1933, 0.2033, 0.1065), strict=True)
    }

    def measure(self, zeros, n):
        rng = np.random.default_rng(0)
        return np.mean([merging_error(zeros, n, rng) for _ in range(sized(100, 1))])


def merging_error(zeros, n, rng):
    truth = rng.permutation(np.arange(6 * 32) % len(zeros))
    table = np.zeros((6, 32, 2))
    for labels, rows in zip(truth.reshape(6, 32), table, strict=True):
        x = chain_on_states(labels, [[p, 1 - p] for p in zeros]).simulate(n, rng=rng)
        counts = mg.count_contexts(x, 5, alphabet=range(2))
        rows[counts.states @ 2 ** np.arange(4, -1, -1)] = counts.counts
    found = mg.partition(table.reshape(-1, 2), method="merge", n=6 * n)
    wrong = np.equal.outer(found, found) != np.equal.outer(truth, truth)
    return wrong[np.triu_indices(len(truth), 1)].mean()


class FivePartRecovery(Study):
    """Exact recovery of a five-part chain of order 3 from 4,000 symbols."""

    unit = "share of runs"
    cases = {"default": {}, "merge, told the order": {"method": "merge", "order": 3}}
    targets = {"default": "at least 0.9"}

    def measure(self, **options):
        truth = five_part_chain()
        paths = truth.simulate(4000, paths=sized(2000, 2), rng=0)
        return np.mean([same_partition(mg.PartitionMarkov.fit(x, **options), truth) for x in paths])


class RandomPartitionRecovery(Study):
    """Exact recovery of a random partition of all states, from 300 symbols a state."""

    unit = "share of runs"
    cases = {
        f"{size} symbols, order {order}, {n_parts} parts": {"shape": (size, order, n_parts)}
        for size, order, n_parts in ((2, 4, 3), (2, 6, 2), (3, 3, 3), (4, 3, 4))
    }
    targets = dict.fromkeys(cases, "at least 0.85")

    def measure(self, shape):
        rng = np.random.default_rng(0)
        truths = [random_partition(*shape, rng) for _ in range(sized(100, 1))]
        paths = (truth.simulate(300 * shape[0] ** shape[1], rng=rng) for truth in truths)
        return np.mean(
            list(map(same_partition, map(mg.PartitionMarkov.fit, paths), truths, strict=True))
        )


class IndependentSymbols(Study):
    """Independent symbols that are fitted by one part, of order 0."""

    unit = "share of runs"
    cases = {
        f"{n:,} of {size} symbols": {"n": n, "size": size}
        for n, size in ((100, 2), (10_000, 2), (10_000, 4), (10_000, 26))
    }
    targets = dict.fromkeys(cases, "about 1")

    def measure(self, n, size):
        paths = np.random.default_rng(0).integers(size, size=(sized(100, 1), n))
        return np.mean(
            [m.n_parts == 1 and m.order == 0 for m in map(mg.PartitionMarkov.fit, paths)]
        )


class SimulatedLoss(Study):
    """Held-out loss on chains whose entropy rate is known."""

    unit = "nats a symbol"
    cases = {
        "binary copy at lag 12, 60,000 symbols": {
            "make": lambda rng: lagged_copy(60_000, 12, 0.1, rng)
        },
        "5,000 symbols with three successors each": {
            "make": lambda rng: few_successors(sized(500_000, 3000), sized(5000, 20), rng),
        },
    }
    targets = dict(
        zip(cases, ("at most 0.42; the truth is 0.325", "near the truth, 1.099"), strict=True)
    )

    def measure(self, make):
        return held_out(make(np.random.default_rng(0)))[1]


class RealLoss(Study):
    """Held-out loss on real sequences, beside Bayesian context trees (PyPI vlmc, depth 10)."""

    unit = "nats a symbol"
    limits = {"pewee": 0.5430, "bnrf1EB": 1.3575, "sars_cov_2": 1.3493, "power": 0.5202}
    cases = {
        f"{name}: {side}": {"name": name, "side": side}
        for name in limits
        for side in ("mmgrid", "vlmc")
    }
    targets = {f"{name}: mmgrid": f"at most {limit:.4f}" for name, limit in limits.items()}

    def measure(self, name, side):
        x = real_sequence(name)
        if side == "mmgrid":
            return held_out(x)[1]
        tree, x = _bayesian_tree(x), x.tolist()
        rest = range(int(0.7 * len(x)), len(x))
        return -np.mean(np.log([tree.predict_proba(x[t - 10 : t])[x[t]] for t in rest]))


class RealSize(Study):
    """The laws that those models hold: our parts, and the contexts of the Bayesian tree."""

    unit = "laws"
    cases = RealLoss.cases
    targets = dict.fromkeys(RealLoss.targets, "fewer than vlmc")

    def measure(self, name, side):
        x = real_sequence(name)
        return held_out(x)[0].n_parts if side == "mmgrid" else _bayesian_tree(x).context_count


def _bayesian_tree(x):
    tree = optional("vlmc").VLMC(alphabet_size=int(x.max()) + 1, max_depth=10, method="bct")
    tree.fit([x[: int(0.7 * len(x))].tolist()])
    return tree
