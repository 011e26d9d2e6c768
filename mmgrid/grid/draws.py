"""Random points of a grid: a cell in proportion to its mass, then a uniform point of that cell."""

import numpy as np

from mmgrid._cells import Array, Cells
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid.grid.gaussian import as_size
from mmgrid_kernels import draws as kernels
from mmgrid_kernels import jit

_COST_PER_VALUE = 128  # more than it takes, so that a slice of uniform numbers stays in the cache


class Drawer:
    """Draws from the occupied cells, so that dense and sparse grids give the same points."""

    def __init__(self, cells: Cells, axes: Axes) -> None:
        self._axes = axes
        self._coordinates, mass = cells.occupied()
        self._shares = np.empty(len(mass))
        self._guide = np.zeros(1 << len(mass).bit_length(), np.uint32)
        kernels.build_guide(mass, self._shares, self._guide)
        self._starts = np.cumsum([0, *axes.shape[:-1]])
        lower = np.concatenate([axis.lower for axis in axes])
        upper = np.concatenate([axis.upper for axis in axes])
        # An interval is open below: its lower edge belongs to the cell before.
        self._ends = np.stack([np.nextafter(lower, upper), upper], axis=1)

    def __call__(self, size: int, rng: np.random.Generator) -> Array:
        """Return (size, k) points: floats, or objects if a variable has labels that are not."""
        size, k = as_size(size, "size", least=0), len(self._axes)
        require_memory(8 * size * k, f"{size:,} points of {k} variables", "Draw them in batches.")
        points = np.empty((size, k))
        tables = self._shares, self._guide, self._coordinates, self._starts, self._ends
        for rows in jit.slices(size, _COST_PER_VALUE * k):
            uniform = rng.random((rows.stop - rows.start, 1 + k))
            kernels.draw(jit.tasks(4 * uniform.size), *tables, uniform, points[rows])
        if all(axis.numeric for axis in self._axes):
            return points
        labelled = np.empty((size, k), object)
        for i, axis in enumerate(self._axes):
            column = points[:, i]
            labelled[:, i] = column if axis.numeric else axis.value(column.astype(np.intp), 1.0)
        return labelled
