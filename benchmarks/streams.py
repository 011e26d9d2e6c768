"""Data larger than memory, in chunks that are made as they are read."""

import time

import numpy as np

import mmgrid as mg

from . import harness
from .harness import peak_megabytes


def stream(job, n):
    """Run a job on `n` rows or symbols, and return the seconds that it took, less making them."""
    n, size, making = harness.sized(n, 3000), harness.sized(10**6, 1000), []

    def chunks():
        rng = np.random.default_rng(0)
        for _ in range(n // size):
            start = time.perf_counter()
            chunk = rng.random((size, 3)) if job == "grid" else rng.integers(0, 4, size, np.uint8)
            making.append(time.perf_counter() - start)
            yield chunk

    start = time.perf_counter()
    if job == "grid":
        result = mg.Grid.from_chunks(chunks, mg.make_axes(chunks, bins=100, breaks="quantile"))
    else:
        result = mg.PartitionMarkov.fit(chunks, max_order=10)
    assert result.n == n
    return time.perf_counter() - start - sum(making)


CASES = {
    f"{name}, 10^{power}": {"job": job, "n": 10**power}
    for job, name in (("grid", "exact breaks and 100^3 cells"), ("chain", "fit to order 10"))
    for power in (8, 9)
}


class Memory(harness.Study):
    """Streams: the peak memory of the whole process."""

    cases = CASES
    targets = dict.fromkeys(cases, "under 1,000")
    unit = "MB"

    def measure(self, job, n):
        stream(job, n)
        return peak_megabytes()


class Time(harness.Study):
    """Streams: the time, without that of making the chunks."""

    cases = CASES
    unit = "seconds"

    def measure(self, job, n):
        stream(job, 10**7)
        return stream(job, n)
