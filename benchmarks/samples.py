"""Columns of the kinds that real data has, and the least that a pass over them can cost."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

LAWS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "heavy tails": lambda rng, n: np.exp(3 * rng.standard_normal(n)),
    "sixty decades": lambda rng, n: 10 ** rng.uniform(-30, 30, n),
    "outliers": lambda rng, n: np.append(1e9 + rng.standard_normal(n - 2), [-1e30, 1e30]),
    "sorted": lambda rng, n: rng.standard_exponential(n).cumsum(),
    "rounded": lambda rng, n: (10 * rng.standard_normal(n)).round(1),
    "cents": lambda rng, n: (100 * rng.standard_normal(n)).round(2),
    "clusters": lambda rng, n: rng.standard_normal(n) + 1e6 * rng.integers(2, size=n),
    "rain": lambda rng, n: np.maximum(rng.standard_normal(n), 0),
    "integers": lambda rng, n: rng.integers(10**6, size=n),
}

THREADS = numba.config.NUMBA_NUM_THREADS


def on_threads(function, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))


def table(law, n, k, dtype=None, order="F"):
    """Return an (n, k) array of independent columns."""
    columns = on_threads(lambda seed: LAWS[law](np.random.default_rng(seed), n), range(k))
    return np.stack(columns, dtype=dtype).T if order == "F" else np.stack(columns, 1, dtype=dtype)


def read(data):
    """Read every byte of a contiguous array once, on all threads."""
    words = data.ravel("K").view(np.uint32)
    return on_threads(np.bitwise_or.reduce, np.array_split(words, THREADS))
