"""Rows of small integers as 64-bit keys that sort as the rows do."""

import numpy as np

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

_AHEAD = 16


@kernel(parallel=True)
def column_ranges(task: int, tasks: int, rows: In, lows: Out, highs: Out) -> None:
    """Lower ``lows[task]`` and raise ``highs[task]`` to the extremes of each task's rows."""
    start, stop = share(len(rows), task, tasks)
    _column_ranges(rows[start:stop], lows[task], highs[task])


@device
def _column_ranges(rows: In, lows: Out, highs: Out) -> None:
    for first in range(0, len(rows), 1024):
        block = rows[first : first + 1024]
        for column in range(rows.shape[1]):
            low, high = lows[column], highs[column]
            for row in range(len(block)):
                value = np.int64(block[row, column])
                low, high = min(low, value), max(high, value)
            lows[column], highs[column] = low, high


@kernel(parallel=True)
def extend_keys(
    task: int, tasks: int, rows: In, first: int, lows: In, spans: In, keys: Out
) -> None:
    """Append the columns from `first` on to each key, as digits of the given spans."""
    start, stop = share(len(rows), task, tasks)
    _extend_keys(rows[start:stop, first:], lows, spans, keys[start:stop])


@device
def _extend_keys(rows: In, lows: In, spans: In, keys: Out) -> None:
    for row in range(len(rows)):
        key = keys[row]
        for column in range(len(spans)):
            key = key * spans[column] + (np.int64(rows[row, column]) - lows[column])
        keys[row] = key


@kernel(parallel=True)
def append_digit(task: int, tasks: int, codes: In, span: int, keys: Out) -> None:
    """Append codes from -1 up to the keys, as a digit of the given span."""
    start, stop = share(len(keys), task, tasks)
    for i in range(np.uint64(start), np.uint64(stop)):
        keys[i] = keys[i] * span + codes[i] + 1


@kernel(parallel=True)
def look_up(task: int, tasks: int, table: In, keys: Out) -> None:
    """Replace each key by its entry in `table`."""
    start, stop = share(len(keys), task, tasks)
    for i in range(start, stop):
        keys[i] = table[keys[i]]


@kernel
def mark(keys: In, examples: Out) -> None:
    """Record, for each key, the position of one row that has it."""
    for i in range(len(keys)):
        examples[keys[i]] = i


@kernel
def rank_sorted(tagged: In, position_bits: int, ranks: Out, examples: Out) -> int:
    """Rank sorted keys that hold their positions in their low bits; return how many differ."""
    positions = (1 << position_bits) - 1
    rank, previous = -1, -1
    for i in range(len(tagged)):
        prefetch(ranks, tagged[min(i + _AHEAD, len(tagged) - 1)] & positions)
        key, position = tagged[i] >> position_bits, tagged[i] & positions
        rank += key != previous
        previous = key
        ranks[position] = rank
        examples[rank] = position
    return rank + 1
