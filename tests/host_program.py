"""A host process that calls mmgrid from threads and pools, and fails if any result differs."""

import hashlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

import mmgrid as mg


def job(_=None):
    """Do work that is large enough to run in parallel, and digest the exact bits of the results."""
    rng = np.random.default_rng(0)
    rows, weights = rng.standard_normal((100_000, 2)), rng.random(100_000)
    grid = mg.Grid.from_data(rows, bins=300, weights=weights)
    counts = mg.count_contexts(rng.integers(0, 4, 200_000), order=4)
    results = [grid.counts, grid.table("cdf").values, counts.counts, mg.distance_matrix(counts)]
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()


def in_pool(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(job, range(2))


def forked_while_compiling():
    holding = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            holding.set()
            threading.Event().wait(0.3)

    threading.Thread(target=compile_slowly).start()
    holding.wait()
    return in_pool("fork")


def beside_threads():
    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(job) for _ in range(6)]
        return [job(), job(), *(other.result() for other in others)]


def on_threads(count):
    numba.set_num_threads(count)
    return [job()]


HOSTS = {
    "forked while compiling": forked_while_compiling,
    "threads": beside_threads,
    "fork": lambda: in_pool("fork"),
    "spawn": lambda: in_pool("spawn"),
    "joblib": lambda: joblib.Parallel(2)(joblib.delayed(job)() for _ in range(2)),
    "two threads": lambda: on_threads(2),
    "one thread": lambda: on_threads(1),
}

if __name__ == "__main__":
    expected = job()
    assert numba.threading_layer() == sys.argv[1]
    assert multiprocessing.get_start_method(allow_none=True) is None
    for name, host in HOSTS.items():
        assert set(host()) == {expected}, name
    print("all equal")
