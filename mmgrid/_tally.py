"""Counting: in a dense table, or by distinct rows where a table would be mostly empty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import jit, tally
from mmgrid_kernels import rows as row_kernels

# Private tables may together take this much, or as much as the totals if that is more.
_PRIVATE_BYTES = 1 << 28
# Keeps neighbouring tables off each other's cache lines.
_PADDING = 128
_WIDE_CELLS = 1 << 16
_MOST_UNMERGED = (1 << 32) - 1


class Tally:
    """A table of `size` counts that kernels add to, over any number of calls.

    Pass ``private(tasks, n)`` and ``totals`` to a kernel that calls ``tally.add``; then read
    ``counts()``. A kernel that counts by itself needs a `wide` tally, and its ``wide_tables``.
    """

    def __init__(self, size: int, *, wide: bool = False) -> None:
        self.totals = np.zeros(size, np.int64)
        width = size * (4 if wide or size <= _WIDE_CELLS else 1) + _PADDING
        self._private = np.empty((0, width), np.uint8)
        self._seen = self._unmerged = 0

    def private(self, tasks: int, n: int) -> NDArray[np.uint8]:
        """Return the private tables for `tasks` tasks that are about to count `n` indices."""
        self._seen += n
        # A table has to be merged, which only pays if its task counts enough.
        return self._tables(tasks if 16 * self._seen >= tasks * self._private.shape[1] else 0, n)

    def wide_tables(self, tasks: int, n: int) -> NDArray[np.uint32]:
        """Return a table for each task that memory allows, with spare counts at its end."""
        return self._tables(tasks, n)[:tasks].view(np.uint32)

    def counts(self) -> NDArray[np.int64]:
        """Return the totals, with everything counted so far."""
        if len(self._private):
            tally.merge(jit.tasks(self._private.size // 4), self._private, self.totals)
            self._private = np.empty((0, self._private.shape[1]), np.uint8)
        self._unmerged = 0
        return self.totals

    def _tables(self, wanted: int, n: int) -> NDArray[np.uint8]:
        width = self._private.shape[1]
        wanted = min(wanted, max(_PRIVATE_BYTES, self.totals.nbytes) // width)
        if wanted > len(self._private) or self._unmerged + n > _MOST_UNMERGED:
            self.counts()
            self._private = np.zeros((wanted, width), np.uint8)
        self._unmerged += n
        return self._private


def group_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the distinct rows of an integer matrix in order, and each row's place among them.

    This is ``np.unique(rows, axis=0, return_inverse=True)``. Columns become the digits of one key;
    when the key is full it is replaced by its rank, which makes room for more columns.
    """
    n, width = rows.shape
    keys = np.zeros(n, np.int64)
    if rows.size == 0:
        return rows[:1], keys
    rows = np.ascontiguousarray(rows)
    tasks = jit.tasks(rows.size)
    lows = np.repeat(rows[:1].astype(np.int64), tasks, axis=0)
    highs = lows.copy()
    row_kernels.column_ranges(tasks, rows, lows, highs)
    low = lows.min(axis=0)
    spans = [b - a + 1 for a, b in zip(low.tolist(), highs.max(axis=0).tolist(), strict=True)]
    room = 1 << (63 - n.bit_length())
    first, examples = 0, keys[:1]
    while first < width and (first == 0 or len(examples) < n):
        last, span = first, len(examples)
        while last < width and span * spans[last] <= room:
            last, span = last + 1, span * spans[last]
        if last > first:
            digits = np.array(spans[first:last])
            row_kernels.extend_keys(tasks, rows, first, low[first:last], digits, keys)
            first, examples = last, _rank(keys, span)
        else:  # one column is too wide for a key: rank it alone
            values, ranks = np.unique(rows[:, first], return_inverse=True)
            pairs = keys * len(values) + ranks
            _, examples, keys = np.unique(pairs, return_index=True, return_inverse=True)
            first += 1
    return rows.take(examples, axis=0), keys


def group_times(lines: Sequence[NDArray[Any]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Group the times at which all lines of codes, from -1 up, agree, in order of those codes.

    Return one time of each group, and each time's group. It is `group_rows` without transposing.
    """
    keys, span = np.zeros(len(lines[0]), np.int64), 1
    for line in lines:
        digits = int(line.max(initial=0)) + 2
        if (span * digits) >> (63 - len(keys).bit_length()):
            span = len(_rank(keys, span))
        row_kernels.append_digit(jit.tasks(len(keys) / 2), line, digits, keys)
        span *= digits
    return _rank(keys, span), keys


def sum_rows(
    rows: NDArray[Any], weights: NDArray[Any] | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct rows in order, and the total weight of each: int64 or float64."""
    distinct, places = group_rows(rows)
    if weights is None:
        return distinct, np.bincount(places, minlength=len(distinct))
    sums = np.zeros(len(distinct), np.float64 if weights.dtype.kind == "f" else np.int64)
    np.add.at(sums, places, weights.astype(sums.dtype, copy=False))
    return distinct, sums


def _rank(keys: NDArray[np.int64], span: int) -> NDArray[np.int64]:
    """Replace keys below `span` by their ranks; return the position of one row of each rank."""
    n = len(keys)
    if span <= 2 * n:
        examples = np.full(span, -1, np.int64)
        row_kernels.mark(keys, examples)
        seen = examples >= 0
        row_kernels.look_up(jit.tasks(n), np.cumsum(seen) - 1, keys)
        return examples[seen]
    # Sorting keys with their positions attached is several times faster than argsort.
    examples = np.arange(n)
    tagged = keys << n.bit_length()
    tagged |= examples
    tagged.sort()
    return examples[: row_kernels.rank_sorted(tagged, n.bit_length(), keys, examples)]
