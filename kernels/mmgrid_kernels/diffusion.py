"""Diffusion of mass along one axis of a table, in implicit steps.

With cell sizes S and the Laplacian L of the conductances between neighbours, a step solves
(S + L) u = m for the densities u and gives the mass S u. The system is tridiagonal, so any amount
of diffusion costs the same; its elimination only adds positive terms, so no mass turns negative.
"""

import numpy as np

from mmgrid_kernels.jit import In, Out, device, kernel, share

# Lines are solved side by side, because each is one chain of dependent operations.
_LANES = 32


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


@device
def _step(lines: Out, lanes: int, factors: In) -> None:
    n = len(factors)
    for i in range(1, n):
        before, row, previous = factors[i, 0], lines[i], lines[i - 1]
        for lane in range(lanes):
            row[lane] += before * previous[lane]
    for i in range(n - 1, -1, -1):
        own, after, row, following = factors[i, 1], factors[i, 2], lines[i], lines[i + 1]
        for lane in range(lanes):
            row[lane] = own * row[lane] + after * following[lane]


@device
def _diffuse_lines(table: Out, cells: In, factors: In, steps: int, first: int, last: int) -> None:
    _, along, after = table.shape
    flat = table.reshape(table.size)
    lines = np.zeros((len(cells) + 1, min(_LANES, last - first)))
    origins = np.empty(_LANES, np.uint64)
    for start in range(first, last, _LANES):
        lanes = min(_LANES, last - start)
        for lane in range(lanes):
            outer, inner = divmod(start + lane, after)
            origins[lane] = outer * along * after + inner
        for i in range(len(cells)):
            offset = np.uint64(cells[i] * after)
            for lane in range(lanes):
                lines[i, lane] = flat[origins[lane] + offset]
        for _ in range(steps):
            _step(lines, lanes, factors)
        for i in range(len(cells)):
            offset = np.uint64(cells[i] * after)
            for lane in range(lanes):
                flat[origins[lane] + offset] = lines[i, lane]


@kernel(parallel=True)
def diffuse(task: int, tasks: int, table: Out, cells: In, factors: In, steps: int) -> None:
    """Take `steps` steps in place, among these `cells` of the middle axis of a 3-D table."""
    first, last = share(table.shape[0] * table.shape[2], task, tasks)
    _diffuse_lines(table, cells, factors, steps, first, last)
