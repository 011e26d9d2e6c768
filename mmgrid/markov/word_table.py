"""Words counted in a dense table, laid out as `mmgrid_kernels.word_cells` says."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._tally import Tally
from mmgrid._threaded import take_rows
from mmgrid.markov.alphabet import code_dtype
from mmgrid.markov.words import Shape, Words
from mmgrid_kernels import jit, word_cells

_MOST_WINDOWS = 1 << 18
_SAMPLED, _MOST_CELLS_PER_WORD, _FEW_CELLS = 1 << 14, 32, 1 << 10


@dataclass(frozen=True, eq=False)
class DenseWords:
    """The count of every possible word."""

    shape: Shape
    cells: NDArray[np.int64]

    @property
    def n(self) -> int:
        return int(self.cells[1:].sum())

    def is_sparse(self) -> bool:
        """Tell, from a sample of the cells, whether a list would take far less memory."""
        sample = self.cells[:: len(self.cells) // _SAMPLED | 1]
        return _MOST_CELLS_PER_WORD * int(np.count_nonzero(sample)) < len(sample) - _FEW_CELLS

    def listed(self) -> Words:
        room = np.count_nonzero(self.cells[1:]) + 1
        packed, frequencies = np.empty(room, np.int64), np.empty(room, np.int64)
        word_cells.list_cells(self.cells, *self.shape, self.shape.bits, packed, frequencies)
        return Words(self.shape, packed[:-1, None], frequencies[:-1])

    def states(self) -> NDArray[Any]:
        order, size = self.shape
        states = np.empty((size**order, order), code_dtype(size))
        for column in range(order):
            states.reshape(size**column, size, -1, order)[..., column] = np.arange(size)[:, None]
        return self._seen_rows(states)

    def counts(self) -> NDArray[np.int64]:
        return self._seen_rows(_whole_words(self.shape, self.cells))

    def _seen_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        return table if self._seen.all() else take_rows(table, np.flatnonzero(self._seen))

    @cached_property
    def _seen(self) -> NDArray[np.bool_]:
        table = _whole_words(self.shape, self.cells)
        seen = np.empty(len(table), bool)
        word_cells.mark_seen(jit.tasks(table.size / 4), table, seen)
        return seen


class WordTable:
    """A tally of words, and of windows if about `symbols` symbols make that worth while."""

    def __init__(self, shape: Shape, symbols: int) -> None:
        self._shape, self._cells = shape, shape.cells + 1
        self._stride, windows = 1, 0
        for stride in (2, 4) if 1 < shape.size < 128 else ():
            wanted = shape.size ** (shape.order + stride)
            if wanted <= min(_MOST_WINDOWS, symbols // (8 * stride**2) - 4096):
                self._stride, windows = stride, wanted
        self._tally = Tally(self._cells + windows)

    def count(self, codes: NDArray[Any]) -> None:
        """Count the words that end at ``codes[order:]``."""
        n = len(codes) - self._shape.order
        tasks = jit.tasks(n // 2)
        tables = self._tally.private(tasks, n), self._tally.totals
        word_cells.count_cells(tasks, codes, *self._shape, self._stride, *tables)

    def close(self) -> DenseWords:
        shape, cells = self._shape, self._tally.counts()
        if self._stride > 1:
            cells, windows = cells[: self._cells].copy(), cells[self._cells :]
            words = _whole_words(shape, cells).ravel()
            for _ in range(self._stride):  # take each window's last word, and drop its last symbol
                words += windows.reshape(-1, len(words)).sum(axis=0)
                windows = np.einsum("ws->w", windows.reshape(-1, shape.size))
        cells.setflags(write=False)  # users get views of it
        return DenseWords(shape, cells)


def _whole_words(shape: Shape, cells: NDArray[np.int64]) -> NDArray[np.int64]:
    return cells[-(shape.size ** (shape.order + 1)) :].reshape(-1, shape.size)
