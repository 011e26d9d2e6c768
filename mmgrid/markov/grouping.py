"""García's distance between states, and the partitions that it gives.

Pooling the counts of two states s and r loses log-likelihood and saves A - 1 parameters, where A is
the size of the alphabet. With n symbols observed, the distance is

    d(s, r) = 2 loss(s, r) / ((A - 1) ln n),

so d < 1 exactly when pooling lowers BIC = -2 ln L + parameters * ln n. It is symmetric, and zero
for equal proportions, but it does not obey the triangle inequality.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmgrid._limits import require_memory
from mmgrid._threaded import map_on_threads
from mmgrid.markov.contexts import ContextCounts
from mmgrid.markov.rows import Rows
from mmgrid_kernels import distances, divergence, jit

#: Merging measures every pair of distinct rows a few times: this many take minutes.
MAX_MERGED_ROWS = 200_000
# A larger table of c ln c leaves the cache, and logarithms are then quicker.
_MOST_TABULATED = 1 << 18
_BLOCK, _LEADERS = 1 << 14, 256


def distance_matrix(
    counts: ContextCounts | ArrayLike, *, n: float | None = None
) -> NDArray[np.float64]:
    """Return García's distance between every two states.

    Parameters
    ----------
    counts : ContextCounts or (S, A) array
        How often each symbol followed each state.
    n : float, optional
        The number of symbols observed. The default is ``counts.n``, or the sum of a plain table.

    Returns
    -------
    (S * (S - 1) / 2,) ndarray
        In the condensed order of ``scipy.spatial.distance.pdist``, which ``squareform`` and
        ``scipy.cluster.hierarchy.linkage`` take as it is.

    Examples
    --------
    >>> mg.distance_matrix([[40, 60], [20, 80]], n=200).round(4)
    array([1.8238])
    """
    rows, n = _as_rows(counts, n)
    states, size = len(rows.starts) - 1, rows.alphabet_size
    pairs = states * (states - 1) // 2
    if not pairs:
        return np.empty(0)
    require_memory(
        8 * pairs + 36 * states * size,
        f"the distances between {states:,} states on {size:,} symbols",
        "Lower the order, or call mg.partition(counts), which does not store them.",
    )
    columns = np.empty((size + 1, states))
    columns[:-1] = rows.dense().T
    columns[:-1].sum(axis=0, out=columns[-1])
    terms = _tabulate(columns)
    own, out = terms[:-1].sum(axis=0) - terms[-1], np.empty(pairs)
    largest, wholes, table = 2 * columns[-1].max(), np.empty((0, 0), np.uint32), np.empty(0)
    if largest < min(pairs, _MOST_TABULATED) and (columns == columns.round()).all():
        wholes, table = columns.astype(np.uint32), _tabulate(np.arange(largest + 1))
    given = columns, wholes, table, terms, own, 1 / loss_limit(size, n)
    for run in jit.slices(pairs, size):
        tasks = jit.tasks((run.stop - run.start) * size)
        distances.distances(tasks, *given, run.start, out[run])
    return out


def partition(
    counts: ContextCounts | ArrayLike,
    *,
    method: Literal["greedy", "merge"] = "greedy",
    threshold: float = 1.0,
    n: float | None = None,
) -> NDArray[np.int64]:
    """Group the states that share a law of the next symbol.

    Parameters
    ----------
    counts : ContextCounts or (S, A) array
        How often each symbol followed each state. A row of zeros says nothing of its state, and
        gets the part of the most frequent one.
    method : {"greedy", "merge"}
        ``"greedy"`` is García's algorithm: the most frequent state left takes every other whose
        distance from it is below `threshold`. ``"merge"`` pools the closest two parts while their
        distance is below `threshold`; it errs less, but its time is quadratic in the states.
    threshold : float
        The talk's alpha. At 1, two states join if that lowers the BIC.
    n : float, optional
        The number of symbols observed. The default is ``counts.n``, or the sum of a plain table.

    Returns
    -------
    (S,) ndarray
        The part of each state. Parts are numbered from 0 in order of their first seen state.

    Examples
    --------
    >>> mg.partition([[40, 60], [10, 90], [42, 58], [11, 89]], method="merge")
    array([0, 1, 0, 1])
    """
    if method not in ("greedy", "merge"):
        raise ValueError(f'method must be "greedy" or "merge", not {method!r}')
    rows, n = _as_rows(counts, n)
    limit = loss_limit(rows.alphabet_size, n, threshold)
    group = greedy if method == "greedy" else merge
    seen = rows.starts[1:] > rows.starts[:-1]
    if seen.all():
        return group(rows, limit)
    labels = np.zeros(len(seen), np.int64)
    if seen.any():
        rows = rows.take(np.flatnonzero(seen))
        parts = group(rows, limit)
        labels[:] = parts[rows.totals().argmax()]
        labels[seen] = parts
    return labels


def loss_limit(alphabet_size: int, n: float, threshold: float = 1.0) -> float:
    """Return the loss of log-likelihood, in nats, at which the distance reaches `threshold`."""
    if not threshold >= 0:
        raise ValueError(f"threshold must be 0 or more, not {threshold!r}; the default is 1.0")
    if alphabet_size < 2 or n <= 1:  # nothing tells two states apart
        return math.inf
    return threshold * (alphabet_size - 1) * math.log(n) / 2


def greedy(rows: Rows, limit: float) -> NDArray[np.int64]:
    """Return each row's part, where a part is all that lose under `limit` against its seed.

    The next seeds are among the most frequent rows left. So those *leaders* can meet each block of
    the others apart, on any thread, and within the cache.
    """
    rows, left = _as_floats(rows), np.arange(len(rows.starts) - 1)
    heads = np.empty_like(left)  # a row of the same part

    def sort_out(leaders: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.int64]:
        chosen = np.concatenate((leaders, others))
        places = _group(divergence.greedy, _load(rows, chosen), limit, len(leaders))
        heads[chosen] = chosen[places]
        return chosen[places >= len(leaders)]

    totals = rows.totals()
    while len(left) > _BLOCK:
        own = totals[left]
        leading = own > (least := np.partition(own, -_LEADERS)[-_LEADERS])
        leading[np.flatnonzero(own == least)[: _LEADERS - np.count_nonzero(leading)]] = True
        blocks = np.array_split(left[~leading], len(left) // _BLOCK + 1)
        rest = map_on_threads(partial(sort_out, left[leading]), 64 * len(left), blocks)
        left = np.concatenate(rest)
    sort_out(left, left[:0])
    return _numbered(heads)


def merge(rows: Rows, limit: float) -> NDArray[np.int64]:
    """Return each row's part, after pooling the closest two parts while they lose under `limit`."""
    pool = _load(_as_floats(rows), np.arange(len(rows.starts) - 1), join_twins=limit > 0)
    if pool.size[0] > MAX_MERGED_ROWS:
        raise ValueError(
            f'"merge" compares all pairs of states and takes at most {MAX_MERGED_ROWS:,} with '
            f'different proportions, not {pool.size[0]:,}. Lower the order, or use method="greedy".'
        )
    return _numbered(_group(divergence.merge, pool, limit))


def _tabulate(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    terms = np.empty(counts.shape)
    distances.tabulate(counts.ravel(), terms.ravel())
    return terms


def _group(advance: Callable[..., bool], pool: divergence.Pool, *options: float) -> NDArray[Any]:
    tasks = jit.tasks(4 * pool.starts[pool.size[0]])
    while pool.size[0] and not advance(jit.driver(tasks), tasks, pool, *options):
        pass  # each call does a bounded amount of work, so that Ctrl-C answers
    return pool.parents


def _numbered(parents: NDArray[np.int64]) -> NDArray[np.int64]:
    parts = np.full(len(parents), -1)
    divergence.number_parts(parents, parts)
    return parts


def _as_floats(rows: Rows) -> Rows:
    return rows._replace(frequencies=np.asarray(rows.frequencies, np.float64))


def _load(rows: Rows, chosen: NDArray[np.int64], *, join_twins: bool = False) -> divergence.Pool:
    size, entries = len(chosen), int((rows.starts[chosen + 1] - rows.starts[chosen]).sum())
    room = 2 * size + 2
    pool = divergence.Pool(
        size=np.zeros(1, np.int64),
        starts=np.zeros(room, np.int64),
        symbols=np.empty(3 * entries, np.uint32),
        counts=np.empty(3 * entries),
        totals=np.empty(room),
        own=np.empty(room),
        first=np.empty(room, np.int64),
        nearest=np.empty(room, np.int64),
        bounds=np.empty(room),
        losses=np.empty(room),
        spread=np.zeros((2, rows.alphabet_size)),
        parents=np.empty(size, np.int64),
    )
    slots = np.full(2 << size.bit_length() if join_twins else 0, -1, np.int32)
    divergence.load(rows.starts, rows.symbols, rows.frequencies, chosen, slots, pool)
    return pool


def _as_rows(counts: Any, n: float | None) -> tuple[Rows, float]:
    if n is not None and not 1 < n < math.inf:
        raise ValueError(f"n is the number of symbols observed and must be above 1, not {n!r}")
    if isinstance(counts, ContextCounts):
        return counts.full[1], counts.n if n is None else n
    usage = "Pass mg.count_contexts(x, order=2), or a table such as [[40, 60], [20, 80]]."
    try:
        table = np.ma.filled(np.ma.asarray(counts, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"counts must be a table of numbers ({error}). {usage}") from None
    if table.ndim != 2 or not table.shape[1]:
        raise ValueError(f"counts must be (states, symbols), not of shape {table.shape}. {usage}")
    if not (valid := (table >= 0) & (table <= 2.0**63)).all():
        row, symbol = np.argwhere(~valid)[0]
        raise ValueError(
            f"counts must be between 0 and 2^63, but row {row} has {table[row, symbol]} in column "
            f"{symbol}. {usage}"
        )
    n = float(table.sum()) if n is None else n
    if 0 < n <= 1 and table.any(axis=1).sum() > 1:
        raise ValueError(f"the table sums to {n:g}: it must hold counts, not shares. {usage}")
    return Rows.from_dense(table), n
