"""Distinct words with their frequencies, packed and sorted as `mmgrid_kernels.contexts` says."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid._tally import sum_rows
from mmgrid._threaded import sort_in_place, take_rows
from mmgrid.markov.alphabet import code_dtype
from mmgrid_kernels import contexts, jit


class Shape(NamedTuple):
    """The order and the size of the alphabet, which fix how words are packed."""

    order: int
    size: int

    @property
    def bits(self) -> int:
        return max(self.size, 1).bit_length()

    @property
    def limbs(self) -> int:
        return self.order // (contexts.LIMB_BITS // self.bits) + 1

    @property
    def cells(self) -> int:
        """The number of possible words, the short ones included."""
        return sum(self.size ** (depth + 1) for depth in range(self.order + 1))

    def require_room(self, words: int) -> None:
        require_memory(
            16 * words * (self.limbs + 1),  # sorting and merging each hold two copies
            f"{words:,} contexts of order {self.order:,} on {self.size:,} symbols",
            "Lower the order.",
        )


class Words(NamedTuple):
    """Each distinct pair of a context and a next symbol, and how often it occurred."""

    shape: Shape
    packed: NDArray[np.int64]
    frequencies: NDArray[np.int64]

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        return cls(shape, np.empty((0, shape.limbs), np.int64), np.empty(0, np.int64))

    @classmethod
    def from_sequence(cls, shape: Shape, codes: NDArray[Any]) -> Self:
        """Count the words that end at ``codes[order:]``, by sorting them."""
        n = len(codes) - shape.order
        shape.require_room(n)
        packed = np.empty((n, shape.limbs), np.int64)
        contexts.pack_words(jit.tasks(packed.size), codes, shape.order, shape.bits, packed)
        if shape.limbs == 1:
            sort_in_place(words := packed.ravel())
            tasks, frequencies = jit.tasks(n), np.empty(n, np.int64)
            cuts = np.append(words.searchsorted(words[np.arange(tasks) * n // tasks]), n)
            contexts.count_runs(tasks, cuts, words, frequencies, sizes := np.empty(tasks, np.int64))
            packed, frequencies = (_joined(a, cuts[:-1], sizes) for a in (packed, frequencies))
        else:
            packed, frequencies = sum_rows(packed)
        gaps = int(not packed[0].any())
        return cls(shape, packed[gaps:], frequencies[gaps:])

    @classmethod
    def from_codes(
        cls, size: int, histories: NDArray[Any], symbols: NDArray[Any], weights: NDArray[np.int64]
    ) -> Self:
        """Sum the weights of rows of history and next symbol, which may repeat, in any order."""
        shape = Shape(histories.shape[1], size)
        packed = np.zeros((len(symbols), shape.limbs), np.int64)
        tasks = jit.tasks(histories.size)
        contexts.write_codes(tasks, histories, shape.bits, 0, packed)
        contexts.write_codes(
            tasks, symbols.astype(histories.dtype)[:, None], shape.bits, shape.order, packed
        )
        return cls(shape, *sum_rows(packed, weights))

    @property
    def n(self) -> int:
        return int(self.frequencies.sum())

    def histories(self, depth: int, rows: NDArray[np.int64] | None = None) -> NDArray[Any]:
        """Return the newest `depth` symbols of each word's context, or of some, oldest first."""
        packed = self.packed if rows is None else take_rows(self.packed, rows)
        return self._read(packed, 0, depth)

    def symbols(self) -> NDArray[np.int32]:
        return self._read(self.packed, self.shape.order, 1).ravel().astype(np.int32, copy=False)

    def context_starts(self) -> NDArray[np.int64]:
        """Return where each distinct context begins, and then the number of words."""
        digits = contexts.LIMB_BITS // self.shape.bits
        return _changes(self.packed, (digits - self.shape.order % digits) * self.shape.bits)

    def recode(self, codes: NDArray[Any], size: int) -> Self:
        """Move to an alphabet of `size` symbols, given each old code's new one and then a gap."""
        histories = codes[self.histories(self.shape.order)]
        return self.from_codes(size, histories, codes[self.symbols()], self.frequencies)

    def plus(self, other: Self) -> Self:
        if not len(self.packed) or not len(other.packed):
            return self if len(self.packed) else other
        room = len(self.packed) + len(other.packed)
        self.shape.require_room(room)
        packed, frequencies = np.empty((room, self.shape.limbs), np.int64), np.empty(room, np.int64)
        tasks = jit.tasks(room)
        longer = max(self.packed, other.packed, key=len)
        pivots = longer[np.arange(1, tasks) * len(longer) // tasks, 0]
        cuts = np.zeros((3, tasks + 1), np.int64)
        for row, words in enumerate((self.packed, other.packed)):
            cuts[row, 1:] = *words[:, 0].searchsorted(pivots), len(words)
        contexts.add_words(tasks, *self[1:], *other[1:], cuts, packed, frequencies)
        starts, sizes = cuts[0, :-1] + cuts[1, :-1], cuts[2, :-1]
        return type(self)(self.shape, *(_joined(a, starts, sizes) for a in (packed, frequencies)))

    def _read(self, packed: NDArray[np.int64], first: int, width: int) -> NDArray[Any]:
        codes = np.empty((len(packed), width), code_dtype(self.shape.size))
        contexts.read_codes(jit.tasks(codes.size), packed, self.shape.bits, first, codes)
        return codes


def _changes(packed: NDArray[np.int64], shift: int) -> NDArray[np.int64]:
    """Return where each run of words that agree above `shift` bits begins, and then the end."""
    tasks = jit.tasks(packed.size)
    places, changes = np.zeros(tasks + 1, np.int64), np.empty(tasks, np.int64)
    contexts.list_changes(tasks, packed, shift, places, changes[:0], changes)
    changes.cumsum(out=places[1:])
    starts = np.empty(places[-1] + 1, np.int64)
    contexts.list_changes(tasks, packed, shift, places, starts, changes)
    starts[-1] = len(packed)
    return starts


def _joined(
    array: NDArray[np.int64], starts: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Close the holes between the runs of rows that tasks wrote, and keep little unused memory."""
    flat, width, found = array.ravel(), array[:1].size, 0  # NumPy moves a flat run without a copy
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        flat[found * width :][: size * width] = flat[start * width :][: size * width]
        found += size
    return array[:found].copy() if 2 * found < len(array) else array[:found]
