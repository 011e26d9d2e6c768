"""A table of counts, states by next symbols, that holds only its non-zero entries."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid_kernels import jit, sparse_rows


class Rows(NamedTuple):
    """Compressed sparse rows: row i has entries ``starts[i]:starts[i + 1]``, symbols ascending."""

    starts: NDArray[np.int64]
    symbols: NDArray[np.int32]
    frequencies: NDArray[Any]
    alphabet_size: int

    @classmethod
    def from_dense(cls, table: NDArray[Any]) -> Self:
        room, starts = np.count_nonzero(table != 0) + 1, np.zeros(len(table) + 1, np.int64)
        symbols, values = np.empty(room, np.int32), np.empty(room, table.dtype)
        sparse_rows.compress(table, starts, symbols, values)
        return cls(starts, symbols[:-1], values[:-1], table.shape[1])

    def dense(self, places: NDArray[np.int64] | None = None) -> NDArray[Any]:
        """Return the table with its zeros. `places` moves each row, or with -1 leaves it out."""
        places = np.arange(len(self.starts) - 1) if places is None else places
        size = int(places.max(initial=-1)) + 1
        require_memory(
            8 * size * self.alphabet_size,
            f"a table of {size:,} states by {self.alphabet_size:,} symbols",
            "The counts' .contexts, .starts, .symbols and .frequencies hold its non-zero entries.",
        )
        table = np.zeros((size, self.alphabet_size), self.frequencies.dtype)
        # As bits, so that counts and probabilities share one compiled kernel.
        values, out = self.frequencies.view(np.int64), table.view(np.int64)
        sparse_rows.expand(jit.tasks(table.size), self.starts, self.symbols, values, places, out)
        return table

    def totals(self) -> NDArray[np.float64]:
        totals = np.empty(len(self.starts) - 1)
        sparse_rows.row_totals(jit.tasks(len(self.symbols)), self.starts, self.frequencies, totals)
        return totals

    def take(self, rows: NDArray[np.int64]) -> Self:
        """Return the given rows, in the given order."""
        old = self.starts[rows]
        sizes = self.starts[rows + 1] - old
        starts = np.concatenate(([0], np.cumsum(sizes)))
        entries = np.repeat(old - starts[:-1], sizes) + np.arange(starts[-1])
        return self._replace(
            starts=starts, symbols=self.symbols[entries], frequencies=self.frequencies[entries]
        )
