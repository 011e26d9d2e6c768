"""Counting the words of a sequence that arrives in pieces.

A piece alone determines every word that ends after its first `order` symbols. The others need the
end of the piece before. So a stretch of sequence reduces to its counts, its head and its tail, and
two neighbouring stretches join by counting across the seam: in a stream, or on a cluster.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid.markov.alphabet import GAP, Alphabet
from mmgrid.markov.sequences import Piece, Reader
from mmgrid.markov.word_table import DenseWords, WordTable
from mmgrid.markov.words import Shape, Words

# A table is used if it is tiny, or if it is affordable and has few cells for each symbol.
_FEW_CELLS, _MOST_CELLS, _CELLS_PER_SYMBOL = 1 << 11, 1 << 27, 4
# Pieces wait until they are worth a call of the kernel, or, without a table, worth a sort.
_COUNTED_AT_ONCE = 1 << 15
_LIMBS_SORTED_AT_ONCE = 1 << 24


class Counter:
    """The words of one stretch of a sequence, in an alphabet that may grow as it is read."""

    def __init__(self, order: int, reader: Reader, *, at_start: bool, expected: int = 0) -> None:
        self.order, self.reader, self.alphabet = order, reader, reader.alphabet
        self._head = self._tail = np.full(order if at_start else 0, GAP, self.alphabet.dtype)
        self._length, self._expected = len(self._head), expected
        self._waiting: list[NDArray[Any]] = []
        self._unread = 0
        self._table: WordTable | None = None
        # Sorted lists, each over twice as long as the next, so a word is merged log(n) times.
        self._lists: list[tuple[Words, Alphabet]] = []

    def read(self, pieces: Iterable[Piece]) -> Self:
        for codes, _ in pieces:
            self._adopt(self.reader.alphabet)
            self.feed(codes)
        return self

    def read_chunk(self, chunk: Any) -> Self:
        first = not self._length
        self.read(self.reader.read_chunk(chunk))
        if first:  # on Dask it is also the last, and then only counts may travel
            self._settle()
        return self

    def feed(self, codes: NDArray[Any]) -> None:
        """Take the codes that come next."""
        self._waiting.append(codes)
        self._length += len(codes)
        self._unread += len(codes)
        sorted_at_once = _LIMBS_SORTED_AT_ONCE // self._shape.limbs
        # A short remainder is cheaper to sort with these than to merge with them afterwards.
        ends_soon = 0 < self._expected - self._length <= sorted_at_once // 2
        if self._unread >= _COUNTED_AT_ONCE and (
            self._open_table() or (self._unread >= sorted_at_once and not ends_soon)
        ):
            self._flush()

    def join(self, later: Self) -> Self:
        """Return the counter of this stretch and the next. Both are settled, and stay unchanged."""
        both = type(self)(self.order, self.reader, at_start=False)
        both._adopt(self.alphabet.union(later.alphabet))
        for part in (self, later):
            codes = part.alphabet.codes_in(both.alphabet)
            both.feed(codes[part._head])
            both._settle()
            both._tail = codes[part._tail] if part._length > self.order else both._tail
            both._length += part._length - len(part._head)
            for entry in part._lists:
                both._push(*entry)
        return both

    def finish(self) -> Words | DenseWords:
        """Return all the words, taking the head to be the start of the sequence."""
        self._flush()
        if max(self._head.tolist(), default=GAP) > GAP:
            self._count(np.concatenate((np.full(self.order, GAP, self._head.dtype), self._head)))
        if self._table and not self._lists:
            dense = self._table.close()
            return dense.listed() if dense.is_sparse() else dense
        self._settle()
        lists = [relabelled(*entry, self.alphabet) for entry in reversed(self._lists)]
        return reduce(Words.plus, lists) if lists else Words.empty(self._shape)

    @property
    def _shape(self) -> Shape:
        return Shape(self.order, len(self.alphabet))

    def _flush(self) -> None:
        """Count the waiting codes."""
        if not self._waiting:
            return
        order, pieces, self._waiting, self._unread = self.order, self._waiting, [], 0
        if self._table and len(pieces) == 1 and len(pieces[0]) >= _COUNTED_AT_ONCE:
            codes = pieces[0]  # not worth copying: the seam is counted apart
            self._count(start := np.concatenate((self._tail, codes[:order])))
        else:
            start = codes = np.concatenate((self._tail, *pieces))
        self._count(codes)
        if len(self._head) < order:
            self._head = start[:order].copy()
        self._tail = codes[max(len(codes) - order, 0) :].copy()

    def _settle(self) -> None:
        """Leave nothing but the head, the tail and the sorted lists."""
        self._flush()
        self._close_table()

    def _close_table(self) -> None:
        if self._table:
            self._push(self._table.close().listed(), self.alphabet)
            self._table = None

    def _adopt(self, alphabet: Alphabet) -> None:
        if alphabet is self.alphabet:
            return
        self._close_table()
        codes, self.alphabet = self.alphabet.codes_in(alphabet), alphabet
        self._head, self._tail = codes[self._head], codes[self._tail]
        self._waiting = [codes[np.concatenate(self._waiting)]] if self._waiting else []

    def _open_table(self) -> WordTable | None:
        shape = self._shape
        if self._table is None and shape.size and shape.limbs == 1:
            symbols = max(self._length, self._expected)
            if shape.cells <= min(max(_FEW_CELLS, _CELLS_PER_SYMBOL * symbols), _MOST_CELLS):
                self._table = WordTable(shape, symbols)
        return self._table

    def _count(self, codes: NDArray[Any]) -> None:
        """Count the words that end at ``codes[order:]``."""
        n, shape = len(codes) - self.order, self._shape
        if n <= 0 or not shape.size:
            return
        if table := self._open_table():
            table.count(codes)
            return
        step = 2 * _LIMBS_SORTED_AT_ONCE // shape.limbs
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
