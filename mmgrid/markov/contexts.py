"""The counts N(s, a) of García's talk: how often each symbol a followed each state s.

A state is the `order` symbols before a position. Near the start of a sequence, or after a gap, the
history is shorter. Those symbols are counted too, under the short context that they have, so that
the counts at any lower order follow exactly and every order is judged on the same symbols.
"""

import operator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record, Saved
from mmgrid._display import Summarised
from mmgrid._extras import tracked
from mmgrid._tally import group_rows
from mmgrid._values import frozen
from mmgrid.markov.alphabet import GAP, Alphabet
from mmgrid.markov.counter import Counter, relabelled
from mmgrid.markov.rows import Rows
from mmgrid.markov.sequences import PIECE, Encoded, Reader, sequence_chunks
from mmgrid.markov.word_table import DenseWords
from mmgrid.markov.words import Shape, Words
from mmgrid_kernels import jit
from mmgrid_kernels.contexts import number_states
from mmgrid_kernels.rows import look_up

#: Counting takes time and memory in proportion to the order, and no data supports this much.
MAX_ORDER = 1_000


class ContextCounts(Saved, Summarised):
    """How often each symbol followed each context that was seen. Made by `count_contexts`.

    Counts of the same order add, with ``+`` or ``sum``, as the counts of separate sequences. New
    symbols extend the alphabet.

    Examples
    --------
    >>> monday, tuesday = mg.count_contexts("xyx", order=1), mg.count_contexts("yzz", order=1)
    >>> both = monday + tuesday
    >>> both.alphabet, both.n
    (Alphabet('xyz'), 6)
    >>> both.counts
    array([[0, 1, 0],
           [1, 0, 1],
           [0, 0, 1]])
    """

    def __init__(self, words: Words | DenseWords, alphabet: Alphabet) -> None:
        self._counted, self._alphabet = words, alphabet

    @property
    def order(self) -> int:
        """The length of a state."""
        return self._counted.shape.order

    @property
    def alphabet(self) -> Alphabet:
        """The symbols that the codes stand for."""
        return self._alphabet

    @property
    def n(self) -> int:
        """The number of symbols observed, those with a short history included."""
        return self._counted.n

    @property
    def states(self) -> NDArray[Any]:
        """The S states that were seen, as sorted rows of `order` codes, oldest first."""
        return self._states

    @property
    def counts(self) -> NDArray[np.int64]:
        """The (S, A) table of how often each symbol followed each state."""
        return self._counts

    @property
    def contexts(self) -> NDArray[Any]:
        """The states and the shorter histories, padded with -1, sorted by newest symbol first."""
        return self._sparse[0]

    @property
    def starts(self) -> NDArray[np.int64]:
        """Context i owns ``starts[i]:starts[i + 1]`` of `symbols` and `frequencies`."""
        return self._sparse[1].starts

    @property
    def symbols(self) -> NDArray[np.int32]:
        """The codes of the symbols that followed each context."""
        return self._sparse[1].symbols

    @property
    def frequencies(self) -> NDArray[np.int64]:
        """How often each of `symbols` followed its context."""
        return frozen(self._words.frequencies)

    @property
    def full(self) -> tuple[NDArray[Any], Rows]:
        """The states and their counts, without the zeros."""
        return self._states, self._sparse[1].take(self._state_rows)

    def truncate(self, order: int) -> ContextCounts:
        """Return the counts that the same data gives at a lower order.

        Examples
        --------
        >>> mg.count_contexts("xyxyy", order=3).truncate(1) == mg.count_contexts("xyxyy", order=1)
        True
        """
        if (order := _as_order(order)) == self.order:
            return self
        if order > self.order:
            raise ValueError(
                f"counts of order {self.order} do not tell those of order {order}: count again "
                f"with mg.count_contexts(x, order={order})"
            )
        words = self._words
        shorter = Words.from_codes(
            len(self._alphabet), words.histories(order), words.symbols(), words.frequencies
        )
        return ContextCounts(shorter, self._alphabet)

    def __add__(self, other: ContextCounts) -> ContextCounts:
        if not isinstance(other, ContextCounts):
            return NotImplemented
        if other.order != self.order:
            raise ValueError(
                f"counts of orders {self.order} and {other.order} do not add. Lower one with "
                f".truncate({min(self.order, other.order)})."
            )
        if self.n + other.n >= 2**63:
            raise OverflowError("counts are limited to 2^63 - 1 symbols in all")
        alphabet = self._alphabet.union(other._alphabet)
        left, right = (relabelled(one._words, one._alphabet, alphabet) for one in (self, other))
        return ContextCounts(left.plus(right), alphabet)

    def __radd__(self, other: int) -> ContextCounts:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        states = np.count_nonzero((self.contexts[:, :1] != GAP).all(axis=1))
        return (
            f"ContextCounts(order={self.order}, n={self.n:,}, {states:,} states seen, "
            f"alphabet={self._alphabet!r})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._words, self._alphabet)  # packed, and so smaller than the record

    @property
    def _words(self) -> Words:
        """The words as a list, which then takes the place of any table."""
        counted = self._counted
        self._counted = words = counted if isinstance(counted, Words) else counted.listed()
        return words

    @cached_property
    def _counts(self) -> NDArray[np.int64]:
        if isinstance(counted := self._counted, DenseWords):
            return frozen(counted.counts())
        return frozen(self._sparse[1].dense(self._places))

    @cached_property
    def _states(self) -> NDArray[Any]:
        if isinstance(counted := self._counted, DenseWords):
            return frozen(counted.states())
        return frozen(self.contexts.take(self._state_rows, axis=0))

    @property
    def _state_rows(self) -> NDArray[np.int64]:
        """The row of `contexts` that each state has."""
        rows = np.empty(self._places.max(initial=-1) + 2, np.int64)
        rows[self._places] = np.arange(len(self._places))
        return rows[:-1]

    @cached_property
    def _places(self) -> NDArray[np.int64]:
        """Each context's place among the states, or -1 if it is short."""
        contexts, size = self.contexts, len(self._alphabet)
        places = np.full(len(contexts), -1)
        if (possible := size**self.order) > 4 * len(contexts) + 4096:
            whole = np.flatnonzero(contexts[:, 0] != GAP)
            places[whole] = group_rows(contexts.take(whole, axis=0))[1]
            return places
        number_states(jit.tasks(contexts.size), contexts, size, places)
        seen = np.zeros(possible + 1, bool)
        seen[places] = True
        if len(present := np.flatnonzero(seen[:-1])) == possible:
            return places
        ranks = np.full(possible + 1, -1)
        ranks[present] = np.arange(len(present))
        look_up(jit.tasks(len(places)), ranks, places)
        return places

    @cached_property
    def _sparse(self) -> tuple[NDArray[Any], Rows]:
        words = self._words
        starts = words.context_starts()
        rows = Rows(frozen(starts), frozen(words.symbols()), self.frequencies, words.shape.size)
        return frozen(words.histories(self.order, starts[:-1])), rows

    def _record(self) -> Record:
        names = ("alphabet", "contexts", "starts", "symbols", "frequencies")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _restore(cls, record: Record) -> Self:
        alphabet, contexts, starts = record["alphabet"], record["contexts"], record["starts"]
        symbols, frequencies = record["symbols"], record["frequencies"]
        if not (
            isinstance(alphabet, Alphabet)
            and (contexts.ndim, contexts.dtype) == (2, alphabet.dtype)
            and (starts.dtype, symbols.dtype, frequencies.dtype) == (np.int64, np.int32, np.int64)
            and starts.shape == (len(contexts) + 1,)
            and starts[0] == 0
            and (starts[1:] > starts[:-1]).all()
            and symbols.shape == frequencies.shape == (starts[-1],)
            and ((contexts >= GAP) & (contexts < len(alphabet))).all()
            and ((contexts[:, 1:] != GAP) | (contexts[:, :-1] == GAP)).all()
            and ((symbols >= 0) & (symbols < len(alphabet)) & (frequencies > 0)).all()
            and frequencies.sum(dtype=float) < 2**63
        ):
            raise ValueError("its context counts are inconsistent")
        Shape(_as_order(contexts.shape[1]), len(alphabet)).require_room(len(symbols))
        histories = np.repeat(contexts, np.diff(starts), axis=0)
        words = Words.from_codes(len(alphabet), histories, symbols, frequencies)
        if len(words.frequencies) < len(frequencies):
            raise ValueError("its context counts list a context twice")
        return cls(words, alphabet)


def count_contexts(
    x: Any, order: int, *, alphabet: Any = None, missing: Any = (), progress: bool = False
) -> ContextCounts:
    """Count how often each symbol follows each state.

    Parameters
    ----------
    x : sequence, Sequences or Chunks
        One sequence: a string, bytes, a 1-D array or memory map, a series or a list of labels.
        `Sequences` holds many. `Chunks`, a reader of frames, or a Dask collection is one sequence
        in pieces, and contexts carry across them. None, NaN and masked entries are gaps.
    order : int
        The length of a state, from 0 to 1,000. Memory follows the states that are seen.
    alphabet : Alphabet, str or iterable, optional
        The symbols, in order; any other is an error. The default is those seen, sorted.
    missing : symbol or iterable, optional
        Further symbols to take as gaps. No context spans a gap.
    progress : bool
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    ContextCounts

    Examples
    --------
    >>> c = mg.count_contexts("acGTnnAC", order=1, alphabet=mg.DNA)
    >>> c.alphabet.decode(c.states).tolist()
    [['A'], ['C'], ['G']]
    >>> c.counts
    array([[0, 2, 0, 0],
           [0, 0, 1, 0],
           [0, 0, 0, 1]])
    """
    order = _as_order(order)
    if isinstance(x, Encoded):
        return count_codes(x.codes, order, x.alphabet)
    reader = Reader(alphabet, missing)
    if (chunks := sequence_chunks(x)) is None:
        expected = operator.length_hint(x) if getattr(x, "ndim", 1) else 0
        counter = Counter(order, reader, at_start=True, expected=expected)
        counter.read(tracked(reader.read(x), progress, unit="piece"))
    else:
        origin = " of a Dask partition" if hasattr(x, "dask") else ""
        start = partial(
            _start, order, None if alphabet is None else reader.alphabet, missing, origin
        )
        counter = chunks.fold(start, Counter.read_chunk, Counter.join, progress=progress)
    words = counter.finish()
    if not len(counter.alphabet):
        raise ValueError(
            f"the {type(x).__name__} that came in has no symbols: it is empty or all gaps. For "
            'counts of zero that add to others, name the symbols, as in alphabet="ACGT".'
        )
    return ContextCounts(words, counter.alphabet)


def count_codes(codes: NDArray[Any], order: int, alphabet: Alphabet) -> ContextCounts:
    """Count a sequence that is already encoded, with -1 at the gaps."""
    if len(codes) and (codes.min() < GAP or codes.max() >= len(alphabet)):
        raise ValueError(f"the codes of {alphabet!r} run from -1 to {len(alphabet) - 1}")
    counter = Counter(_as_order(order), Reader(alphabet), at_start=True, expected=len(codes))
    for start in range(0, len(codes), PIECE):
        counter.feed(codes[start : start + PIECE].astype(alphabet.dtype, copy=False))
    return ContextCounts(counter.finish(), alphabet)


def _start(order: int, alphabet: Alphabet | None, missing: Any, origin: str) -> Counter:
    return Counter(order, Reader(alphabet, missing, origin), at_start=False)


def _as_order(order: Any) -> int:
    if isinstance(order, bool) or not isinstance(order, int | np.integer):
        raise TypeError(f"order must be a whole number, as in order=2, not {order!r}")
    if not 0 <= order <= MAX_ORDER:
        raise ValueError(f"order must be from 0 to {MAX_ORDER:,}, as in order=2, not {order:,}")
    return int(order)
