"""Other libraries' work on several threads, such as NumPy's sort, which beats any in Numba."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from numpy.typing import NDArray

from mmgrid_kernels import jit

_WORTH_A_THREAD = 1 << 16


Result = TypeVar("Result")


def map_on_threads(
    function: Callable[..., Result], work: int, *items: Sequence[Any]
) -> list[Result]:
    """Do ``map`` for a function that releases the GIL, and takes `work` steps in all."""
    if work < 16 * _WORTH_A_THREAD or (tasks := min(jit.tasks(work), len(items[0]))) < 2:
        return list(map(function, *items))
    with ThreadPoolExecutor(tasks) as threads:
        return list(threads.map(function, *items))


def sort_in_place(values: NDArray[Any], tasks: int | None = None) -> None:
    """Sort a 1-D array: split it at a quantile, and give each side its share of the threads."""
    tasks = jit.tasks(len(values)) if tasks is None else tasks
    if tasks == 1 or len(values) < 2 * _WORTH_A_THREAD:
        values.sort()
        return
    middle = len(values) * (tasks // 2) // tasks
    values.partition(middle)
    with ThreadPoolExecutor(1) as thread:
        lower = thread.submit(sort_in_place, values[:middle], tasks // 2)
        sort_in_place(values[middle:], tasks - tasks // 2)
        lower.result()
