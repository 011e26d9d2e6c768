"""Sorting on several threads. NumPy's vectorised sort beats any that Numba can compile."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from mmgrid_kernels import jit

_WORTH_A_THREAD = 1 << 16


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
