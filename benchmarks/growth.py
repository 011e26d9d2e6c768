"""Long calls: how their cost grows with the job, and how soon they answer Ctrl-C."""

import signal
import time
import tracemalloc

import numpy as np

import mmgrid as mg

from . import harness, talk


def rows(n):
    return talk.example().rvs(n, rng=0)


def symbols(n):
    return np.random.default_rng(0).integers(0, 4, n, np.uint8)


def chain():
    parts, laws = [[[0]], [[1], [2], [3]]], np.eye(2, 4) / 2 + 1 / 8
    return mg.PartitionMarkov.from_parts(parts, laws, alphabet=range(4))


def cube(cells):
    side = round(cells ** (1 / 3))
    return mg.Grid.from_counts(np.ones((side,) * 3), [np.arange(side + 1)] * 3)


#: Each job's usual size, what makes an input of a given size, and what makes the call.
JOBS = {
    "Grid.from_data, 10^7 rows": (10**7, rows, lambda: lambda x: mg.Grid.from_data(x, bins=100)),
    "a sparse grid, 10^6 rows": (10**6, rows, lambda: lambda x: mg.Grid.from_data(x, bins=5000)),
    "table of the CDF, 10^7 cells": (10**7, cube, lambda: lambda grid: grid.table("cdf")),
    "Grid.cdf, 10^6 points": (10**6, rows, lambda: mg.Grid.from_data(rows(10**4)).cdf),
    "count_contexts, order 20, 10^6 symbols": (
        10**6,
        symbols,
        lambda: lambda x: mg.count_contexts(x, 20),
    ),
    "PartitionMarkov.fit, 10^6 symbols": (10**6, symbols, lambda: mg.PartitionMarkov.fit),
    "log_prob, 10^7 symbols": (10**7, symbols, lambda: chain().log_prob),
    "simulate, 10^7 symbols": (10**7, int, lambda: chain().simulate),
    "distance_matrix, 10^7 pairs": (
        10**7,
        lambda pairs: 1 + symbols(4 * round((2 * pairs) ** 0.5)).reshape(-1, 4),
        lambda: mg.distance_matrix,
    ),
    "MixedMarkov.fit, 10^5 rows": (
        10**5,
        lambda n: symbols(3 * n).reshape(n, 3),
        lambda: mg.MixedMarkov.fit,
    ),
}
CASES = {job: {"job": job} for job in JOBS}


def at_sizes(job, measure, factors):
    """Return ``measure(call)`` on multiples of a job's usual size, each after a warm-up."""
    size, make, make_call = JOBS[job]
    call = make_call()
    call(make(harness.sized(size)))
    inputs = (make(harness.sized(size) * factor) for factor in factors)
    return [measure(lambda data=data: call(data)) for data in inputs]


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def longest_wait(call):
    """Return the longest time for which Python could not handle a signal."""
    if not hasattr(signal, "setitimer"):
        raise harness.Skip("this system has no interval timer")
    moments = [time.perf_counter()]
    before = signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    return np.diff([*moments, time.perf_counter()]).max()


class Time(harness.Study):
    """Growth: the time of a job ten times the size."""

    cases = CASES
    unit = "times as long"

    def measure(self, job):
        usual, large = at_sizes(job, lambda call: min(seconds(call), seconds(call)), (1, 10))
        return large / usual


class Memory(harness.Study):
    """Growth: the memory of a job ten times the size, beyond its input."""

    cases = CASES
    unit = "times as much"

    def measure(self, job):
        usual, large = at_sizes(job, peak_bytes, (1, 10))
        return large / usual


class Interrupt(harness.Study):
    """The longest wait for Ctrl-C, in a job ten times the size."""

    cases = CASES
    targets = dict.fromkeys(cases, "under 1")
    unit = "seconds"

    def measure(self, job):
        return at_sizes(job, longest_wait, (10,))[0]
