"""Diffusion of mass along one axis of a table, in implicit steps.

With cell sizes S and the Laplacian L of the conductances between neighbours, a step solves
(S + L) u = m for the densities u and gives the mass S u. The system is tridiagonal, so any amount
of diffusion costs the same; its elimination only adds positive terms, so no mass turns negative.
"""

import numpy as np

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, kernel, share

# Lines are solved side by side, because each is one chain of dependent operations.
_LANES = 32
_AHEAD = 8


@kernel
def eliminate(sizes: In, conductances: In, factors: Out) -> None:
    """Fill the (n, 3) `factors` of a step: from the cell before, of its own, from the one after."""
    held, passed = 0.0, 0.0
    for i in range(len(sizes)):
        # `held` is the pivot less the conductance onwards, which this form gets without cancelling.
        held = sizes[i] + passed * held
        onwards = conductances[i] if i + 1 < len(sizes) else 0.0
        factors[i, 0] = passed
        factors[i, 1] = sizes[i] / (held + onwards)
        passed = onwards / (held + onwards)
        factors[i, 2] = passed * sizes[i] / sizes[i + 1] if i + 1 < len(sizes) else 0.0


@kernel(parallel=True)
def diffuse(task: int, tasks: int, table: Out, cells: In, factors: In, steps: int) -> None:
    """Take `steps` steps in place, among these `cells` of the middle axis of a 3-D table."""
    (before, along, after), n = table.shape, len(cells)
    start, stop = share(before * after, task, tasks)
    flat = table.reshape(table.size)
    # A row of zeros stands beyond each end.
    lines, origins = np.zeros((n + 2, min(_LANES, stop - start))), np.empty(_LANES, np.int64)
    for first in range(start, stop, _LANES):
        lanes = min(_LANES, stop - first)
        for lane in range(lanes):
            origins[lane] = first + lane + (first + lane) // after * (along - 1) * after
        for i in range(n):
            offset, ahead = cells[i] * after, cells[min(i + _AHEAD, n - 1)] * after
            for lane in range(0, lanes if after > 1 else 0, 8):
                prefetch(flat, origins[lane] + ahead)
            for lane in range(lanes):
                lines[i + 1, lane] = flat[np.uint64(origins[lane] + offset)]
        for _ in range(steps):
            for i in range(n):
                passed = factors[i, 0]
                for lane in range(lanes):
                    lines[i + 1, lane] += passed * lines[i, lane]
            for i in range(n - 1, -1, -1):
                own, returned = factors[i, 1], factors[i, 2]
                for lane in range(lanes):
                    lines[i + 1, lane] = own * lines[i + 1, lane] + returned * lines[i + 2, lane]
        for i in range(n):
            offset = cells[i] * after
            for lane in range(lanes):
                flat[np.uint64(origins[lane] + offset)] = lines[i + 1, lane]
