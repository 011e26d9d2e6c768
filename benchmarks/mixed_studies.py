"""Mixed chains fitted to the first 70% of the rows with default arguments, scored on the rest."""

import functools
import time
import tracemalloc

import numpy as np
from scipy.special import ndtr

import mmgrid as mg
from benchmarks.harness import Study, data_file, sized

SEEDS = 5
IRISH_TRAINING_DAYS = 4601


def own_memories(n, rng, series=3, correlation=0.6):
    """Chains on three symbols, each with its own law after each state of order 3.

    A Gaussian copula joins their draws.
    """
    cdfs = rng.dirichlet(np.ones(3), size=(series, 27)).cumsum(axis=2)[:, :, :2]
    normals = np.sqrt(correlation) * rng.normal(size=(n, 1))
    uniforms = ndtr(normals + np.sqrt(1 - correlation) * rng.normal(size=(n, series)))
    rows, states, each = np.empty((n, series), np.int64), np.zeros(series, int), np.arange(series)
    for t in range(n):
        rows[t] = (uniforms[t, :, None] > cdfs[each, states]).sum(axis=1)
        states = states % 9 * 3 + rows[t]
    return rows


def lagged_copy(n, rng):
    leader = rng.integers(2, size=n + 1)
    return np.column_stack([leader[1:], leader[:-1] ^ (rng.random(n) < 0.1)])


def independent(n, rng):
    return own_memories(n, rng, correlation=0)


def _loss(model, data, cut):
    return -model.log_prob(data)[cut:].mean()


def mixed_loss(rows, cut):
    return _loss(mg.MixedMarkov.fit(rows[:cut]), rows, cut)


def joint_loss(rows, cut):
    sizes = rows.max(axis=0) + 1
    symbols = np.ravel_multi_index(tuple(rows.T), sizes)
    return _loss(mg.PartitionMarkov.fit(symbols[:cut], alphabet=range(sizes.prod())), symbols, cut)


def independent_loss(rows, cut):
    return sum(_loss(mg.PartitionMarkov.fit(column[:cut]), column, cut) for column in rows.T)


class MixedGain(Study):
    """Gain of a mixed chain over its rival, on 8,000 rows; the worst of five seeds."""

    unit = "nats a row"
    cases = {
        "own memories, over one joint chain": {"make": own_memories, "rival": joint_loss},
        "own memories, over independent chains": {"make": own_memories, "rival": independent_loss},
        "lagged copy, over one joint chain": {"make": lagged_copy, "rival": joint_loss},
        "independent, over independent chains": {"make": independent, "rival": independent_loss},
    }
    targets = dict(zip(cases, ["at least 0.1"] * 2 + ["at least -0.015"] * 2, strict=True))

    def measure(self, make, rival):
        n = sized(8000)
        samples = (make(n, np.random.default_rng(seed)) for seed in range(sized(SEEDS, 1)))
        return min(rival(rows, n * 7 // 10) - mixed_loss(rows, n * 7 // 10) for rows in samples)


@functools.cache
def _irish_wind():
    wind = np.loadtxt(data_file("irish_wind.csv"), delimiter=",", skiprows=1)[:, 3:]
    mg.MixedMarkov.fit(wind[:IRISH_TRAINING_DAYS], bins=3)  # compiles
    start = time.perf_counter()
    model = mg.MixedMarkov.fit(wind[:IRISH_TRAINING_DAYS], bins=3)
    return wind, model, time.perf_counter() - start


def _wind_loss():
    wind, model, _ = _irish_wind()
    return _loss(model, wind, IRISH_TRAINING_DAYS)


def _strong_wind(stations, knots):
    """The mean forecast chance that all the stations pass their speeds, over its frequency."""
    wind, model, _ = _irish_wind()
    days = range(IRISH_TRAINING_DAYS, len(wind))
    chances = [model.predict(wind[:day], variables=stations).sf(knots) for day in days]
    return np.mean(chances) / (wind[IRISH_TRAINING_DAYS:, stations] > knots).all(axis=1).mean()


class IrishWind(Study):
    """Twelve Irish wind stations, cut at the terciles of the first 4,601 days."""

    cases = {
        "loss on the later days, nats a day": {"figure": _wind_loss},
        "seconds to fit": {"figure": lambda: _irish_wind()[2]},
        "Malin Head over 25 knots, forecast / observed": {
            "figure": functools.partial(_strong_wind, [11], [25.0])
        },
        "Belmullet and Malin Head over 20 knots, forecast / observed": {
            "figure": functools.partial(_strong_wind, [10, 11], [20.0, 20.0])
        },
        "Roche's Point and Valentia over 20 knots, forecast / observed": {
            "figure": functools.partial(_strong_wind, [0, 1], [20.0, 20.0])
        },
    }
    targets = dict(zip(cases, ["at most 7.95", "at most 20", *["near 1"] * 3], strict=True))

    def measure(self, figure):
        return figure()


def common_factor(n, rng, series=40):
    """Binary series that each follow one hidden, persistent switch, and their own last value."""
    switch = np.cumsum(rng.random(n) < 0.05) % 2
    rows = switch[:, None] ^ (rng.random((n, series)) < 0.25)
    renewed = np.where(rng.random((n, series)) < 0.7, np.arange(n)[:, None], 0)
    return np.take_along_axis(rows, np.maximum.accumulate(renewed), axis=0)


class FortySeries(Study):
    """Peak memory allocated to fit, score and simulate forty binary series."""

    unit = "MB"
    cases = {"20,000 rows": {"n": 20_000}}
    targets = {"20,000 rows": "under 1000"}

    def measure(self, n):
        rows = common_factor(sized(n), np.random.default_rng(0))
        tracemalloc.start()
        try:
            model = mg.MixedMarkov.fit(rows)
            model.log_likelihood(rows)
            model.simulate(len(rows), rng=0)
            return tracemalloc.get_traced_memory()[1] / 1e6
        finally:
            tracemalloc.stop()
