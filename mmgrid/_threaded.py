"""Other libraries' work on several threads, such as NumPy's sort, which beats any in Numba."""

import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import jit

_WORTH_THREADS = 1 << 19
_STEPS_TO_SORT = 8


def map_on_threads[Result](
    function: Callable[..., Result], work: float, *items: Sequence[Any]
) -> list[Result]:
    """Do ``map`` for a function that releases the GIL, and takes `work` steps in all."""
    if work < _WORTH_THREADS or (tasks := min(jit.tasks(work), len(items[0]))) < 2:
        return list(map(function, *items, strict=True))
    waiting = collections.deque(enumerate(zip(*items, strict=True)))
    results, errors = dict[int, Result](), dict[int, BaseException]()

    def take_turns() -> None:
        with contextlib.suppress(IndexError):  # none is left
            while not errors:
                place, arguments = waiting.popleft()
                try:
                    results[place] = function(*arguments)
                except BaseException as error:  # Ctrl-C stops the other threads too
                    errors[place] = error

    jit.call_on_threads(take_turns, tasks)
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in range(len(results))]


def take_rows(table: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    """Return ``table[rows]``, for rows that exist."""
    if (work := len(rows) * (1 + table[:1].nbytes // 8)) < _WORTH_THREADS:
        return table.take(rows, 0)
    out, tasks = np.empty((len(rows), *table.shape[1:]), table.dtype), jit.tasks(work)
    runs = [slice(len(rows) * i // tasks, len(rows) * (i + 1) // tasks) for i in range(tasks)]
    map_on_threads(lambda run: table.take(rows[run], 0, out[run], "clip"), work, runs)
    return out


def sort_in_place(values: NDArray[Any]) -> None:
    """Sort a 1-D array: halve it at medians until each thread has a part."""
    parts, work = [values], _STEPS_TO_SORT * len(values)
    while work >= _WORTH_THREADS * len(parts) and len(parts) < jit.tasks(work):
        halves = map_on_threads(_halved, work, parts)
        parts = [half for pair in halves for half in pair]
    map_on_threads(np.ndarray.sort, work, parts)


def _halved(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    values.partition(middle := len(values) // 2)
    return values[:middle], values[middle:]
