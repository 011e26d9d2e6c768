"""Random points of a grid: a cell in proportion to its mass, then a uniform point of that cell."""

import itertools

import numpy as np

from mmgrid._cells import Array, Cells, SparseCells
from mmgrid._dense import bits
from mmgrid._limits import require_memory
from mmgrid.grid.axes import Axes
from mmgrid.grid.gaussian import as_size
from mmgrid_kernels import draws as kernels
from mmgrid_kernels import jit

_COST_PER_VALUE = 128  # more than it takes, so that a slice of uniform numbers stays in the cache
_CACHED_GUIDE = 1 << 16


class Drawer:
    """Draws by the running share of the cells in order, so dense and sparse ones draw alike."""

    def __init__(self, cells: Cells, axes: Axes) -> None:
        self._axes = axes
        mass, no_rows = cells.mass.ravel(), np.empty((0, 0), np.int32)
        self._coordinates = cells.coordinates if isinstance(cells, SparseCells) else no_rows
        require_memory(12 * len(mass), f"drawing from {len(mass):,} cells", "Use fewer bins.")
        self._shares = np.empty(len(mass))
        self._guide = np.zeros(max(len(mass) // 2, min(8 * len(mass), _CACHED_GUIDE)), np.int64)
        kernels.build_guide(*bits(mass), cells.total, self._shares, self._guide)
        self._starts = np.array([0, *itertools.accumulate(axes.shape)])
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
