"""Counting the words of a sequence that arrives in pieces.

A piece alone determines every word that ends after its first `order` symbols. The others need the
end of the piece before. So a stretch of sequence reduces to its counts, its head and its tail, and
two neighbouring stretches join by counting across the seam: in a stream, or on a cluster.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._tally import Tally
from mmgrid.markov.alphabet import GAP, Alphabet
from mmgrid.markov.sequences import Piece, Reader
from mmgrid.markov.words import Shape, Words
from mmgrid_kernels import contexts, jit

# A table is used if it is tiny, or if it is affordable and has at most a few cells a symbol.
_FEW_CELLS, _MOST_CELLS, _CELLS_PER_SYMBOL = 1 << 11, 1 << 27, 5
_SHORT_PIECE = 1 << 15
_SORTED_LIMBS = 1 << 23


class Counter:
    """The words of one stretch of a sequence, in an alphabet that may grow as it is read."""

    def __init__(self, order: int, reader: Reader, *, at_start: bool, expected: int = 0) -> None:
        self.order, self.reader, self.alphabet = order, reader, reader.alphabet
        self._head = self._tail = np.full(order if at_start else 0, GAP, self.alphabet.dtype)
        self._length, self._expected = len(self._head), expected
        self._tally: Tally | None = None
        # Sorted lists, each over twice as long as the next, so a word is merged log(n) times.
        self._lists: list[tuple[Words, Alphabet]] = []

    def read(self, pieces: Iterable[Piece]) -> Self:
        for codes, _ in pieces:
            self._adopt(self.reader.alphabet)
            self.feed(codes)
        return self

    def read_chunk(self, chunk: Any) -> Self:
        return self.read(self.reader.read_chunk(chunk))

    def feed(self, codes: NDArray[Any]) -> None:
        """Count the codes that come next."""
        order = self.order
        self._length += len(codes)
        if len(codes) < max(_SHORT_PIECE, order) or self._table() is None:
            codes = np.concatenate((self._tail, codes))
        else:
            self._count(np.concatenate((self._tail, codes[:order])))
            self._head = np.concatenate((self._head, codes[:order]))[:order]
        self._count(codes)
        if len(self._head) < order:
            self._head = codes[:order].copy()
        self._tail = codes[max(len(codes) - order, 0) :].copy()

    def join(self, later: Self) -> Self:
        """Return the counter of this stretch and the next, leaving the counts of both as they are."""
        both = type(self)(self.order, self.reader, at_start=False)
        both._adopt(self.alphabet.union(later.alphabet))
        for part in (self, later):
            codes = part.alphabet.codes_in(both.alphabet)
            both.feed(codes[part._head])
            both._tail = codes[part._tail] if part._length > self.order else both._tail
            both._length += part._length - len(part._head)
            for entry in part._counted():
                both._push(*entry)
        return both

    def finish(self) -> Words:
        """Return all the words, taking the head to be the start of the sequence."""
        if self.order and len(self._head) and self._head.max() > GAP:
            self._count(np.concatenate((np.full(self.order, GAP, self._head.dtype), self._head)))
        total = Words.empty(self._shape)
        for words, alphabet in reversed(self._counted()):
            total = total.plus(relabelled(words, alphabet, self.alphabet))
        return total

    def __getstate__(self) -> dict[str, Any]:
        """Only occupied cells travel between workers."""
        return {**vars(self), "_lists": self._counted(), "_tally": None}

    @property
    def _shape(self) -> Shape:
        return Shape(self.order, len(self.alphabet))

    def _counted(self) -> list[tuple[Words, Alphabet]]:
        if self._tally is None:
            return self._lists
        cells = self._tally.counts()[:-1]
        return [*self._lists, (Words.from_cells(self._shape, cells), self.alphabet)]

    def _adopt(self, alphabet: Alphabet) -> None:
        if alphabet is self.alphabet:
            return
        if self._tally is not None:
            entry, self._tally = self._counted()[-1], None
            self._push(*entry)
        codes = self.alphabet.codes_in(alphabet)
        self._head, self._tail, self.alphabet = codes[self._head], codes[self._tail], alphabet

    def _table(self) -> Tally | None:
        shape = self._shape
        if self._tally is None and shape.limbs == 1:
            cells = sum(shape.size ** (depth + 1) for depth in range(self.order + 1))
            symbols = max(self._length, self._expected)
            if cells <= min(max(_FEW_CELLS, _CELLS_PER_SYMBOL * symbols), _MOST_CELLS):
                self._tally = Tally(cells + 1)
        return self._tally

    def _count(self, codes: NDArray[Any]) -> None:
        """Count the words that end at ``codes[order:]``."""
        n, shape = len(codes) - self.order, self._shape
        if n <= 0 or not shape.size:
            return
        if (table := self._table()) is not None:
            tasks = jit.tasks(n // 2)
            contexts.count_cells(tasks, codes, *shape, table.private(tasks, n), table.totals)
            return
        step = _SORTED_LIMBS // shape.limbs + 1
        for start in range(0, n, step):
            run = codes[start : start + step + self.order]
            self._push(Words.from_sequence(shape, run), self.alphabet)

    def _push(self, words: Words, alphabet: Alphabet) -> None:
        while self._lists and len(self._lists[-1][0].packed) <= 2 * len(words.packed):
            earlier = relabelled(*self._lists.pop(), self.alphabet)
            words = earlier.plus(relabelled(words, alphabet, self.alphabet))
            alphabet = self.alphabet
        self._lists.append((words, alphabet))


def relabelled(words: Words, old: Alphabet, new: Alphabet) -> Words:
    """Return words in an alphabet that has all the symbols of their own."""
    if old is new or old.labels == new.labels:
        return words
    return words.recode(old.codes_in(new), len(new))
