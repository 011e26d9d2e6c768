"""Many sequences, and the reading of any input as a stream of pieces of codes."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import chain
from operator import attrgetter, length_hint
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid._chunks import Chunks, as_chunks
from mmgrid.markov.alphabet import GAP, Alphabet, Encoder
from mmgrid.markov.mistakes import refuse_cases, refuse_raw, refuse_reads
from mmgrid.markov.symbols import Symbols, as_symbols, symbol_runs
from mmgrid_kernels import encoding

#: Symbols encoded at a time: enough for every thread, and few enough to stay in the cache.
PIECE = 3 << 20
_BATCH, _GROUP = 1 << 20, 1 << 14  # the most symbols, and the most sequences, that are joined
_LAYOUT = attrgetter("dtype", "ndim")


class Sequences:
    """Separate sequences from one chain, read lazily. No context spans two of them.

    Parameters
    ----------
    source : iterable or function
        Strings, arrays, lists or series; the rows of a 2-D array; or records with a ``sequence``
        attribute, such as those of ``dnaio.open(path)``. A reader or a generator can be used once;
        a function that returns a fresh one is called again for each use.

    Examples
    --------
    >>> int(mg.count_contexts(mg.Sequences(["xy", "y", "yxx"]), order=1).counts.sum())
    3
    """

    def __init__(self, source: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        table = not hasattr(source, "dtype") and len(getattr(source, "shape", ())) == 2
        if (
            table
            or isinstance(source, str | bytes | Mapping)
            or not (callable(source) or isinstance(source, Iterable))
        ):
            raise TypeError(
                f"Sequences takes an iterable of sequences, not a {type(source).__name__}: try "
                '["xy", "yxx"], dnaio.open(path), mapping.values() or frame.to_numpy()'
            )
        self._source: Any = source._source if isinstance(source, Sequences) else source
        self._used = False

    @property
    def repeatable(self) -> bool:
        """Whether the sequences can be read more than once."""
        return callable(self._source) or isinstance(self._source, Sized)

    def __repr__(self) -> str:
        return f"Sequences({type(self._source).__name__})"

    def __iter__(self) -> Iterator[Any]:
        if self._used and not self.repeatable:
            raise ValueError(
                f"these sequences come from a {type(self._source).__name__}, which has been read "
                "already. Pass a list, or a function: mg.Sequences(lambda: dnaio.open(path))"
            )
        self._used = True
        return iter(self._source() if callable(self._source) else self._source)


class Encoded(NamedTuple):
    """Sequences as codes, parted by gaps: number i is ``codes[offsets[i] : offsets[i+1] - 1]``."""

    codes: NDArray[Any]
    offsets: NDArray[np.int64]
    alphabet: Alphabet


def encode(x: Any, alphabet: Any = None, missing: Any = ()) -> Encoded:
    """Encode one sequence, in chunks or whole, or `Sequences`, and hold all of it in memory."""
    if isinstance(x, Encoded):
        return x
    reader = Reader(alphabet, missing)
    parts = [(codes, ends, reader.alphabet) for codes, ends in reader.read(x, whole=True)]
    alphabet = reader.alphabet
    pieces = [
        codes if was is alphabet else was.codes_in(alphabet)[codes] for codes, _, was in parts
    ]
    codes = (
        pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, alphabet.dtype), *pieces])
    )
    lengths = [ends for _, ends, _ in parts if ends is not None]
    if not lengths and not isinstance(x, Sequences):
        return Encoded(codes, np.array([0, len(codes) + 1]), alphabet)
    return Encoded(codes[:-1], _offsets(np.concatenate([np.empty(0, int), *lengths])), alphabet)


def batches(x: Any, alphabet: Alphabet) -> Iterator[Encoded]:
    """Encode `Sequences` lazily, some whole sequences at a time. One sequence is one batch."""
    if not isinstance(x, Sequences):
        yield encode(x, alphabet)
        return
    for codes, lengths in Reader(alphabet).read(x, whole=True):
        assert lengths is not None
        yield Encoded(codes[:-1], _offsets(lengths), alphabet)


def is_repeatable(x: Any) -> bool:
    """Return whether `x` can be read a second time."""
    if isinstance(x, Sequences):
        return x.repeatable
    try:
        if (chunks := as_chunks(x)) is not None:
            chunks.require_repeatable("")
    except ValueError:
        return False
    return True


def sequence_chunks(x: Any) -> Chunks | None:
    """Return `x` as the chunks of one sequence, or None if it is in memory."""
    chunks = as_chunks(x)
    return Chunks(map(_require_chunk, x)) if chunks and isinstance(x, Iterator) else chunks


type Piece = tuple[NDArray[Any], NDArray[np.int64] | None]
type Batch = tuple[Any, NDArray[np.int64]]


class Reader:
    """Reads input as consecutive pieces of codes, each in the alphabet as it then stands."""

    def __init__(self, alphabet: Any = None, missing: Any = (), origin: str = "") -> None:
        self._encoder = Encoder(alphabet, missing)
        self._origin = origin  # what positions count from, if not from the start of the input
        self._position = 0
        self._sequences = 0

    @property
    def alphabet(self) -> Alphabet:
        return self._encoder.alphabet

    def read(self, x: Any, *, whole: bool = False) -> Iterator[Piece]:
        """Yield codes, and the lengths of the sequences that end in them, each with a gap.

        Unless `whole`, a long sequence comes in several pieces.
        """
        if isinstance(x, Sequences):
            for joined, lengths in _batched(x):
                yield from self._read_batch(joined, lengths, whole)
        elif (chunks := sequence_chunks(x)) is not None:
            for chunk in chunks:
                yield from self.read_chunk(chunk)
        else:
            for symbols in [as_symbols(x)] if whole else symbol_runs(x, PIECE):
                if self._encoder.grows and not self._position:
                    refuse_reads(symbols)
                yield self._read_run(symbols)

    def read_chunk(self, chunk: Any) -> Iterator[Piece]:
        """Read the next chunk of one sequence, or a chunk that holds `Sequences`."""
        if not isinstance(chunk, Sequences):
            return map(self._read_run, symbol_runs(chunk, PIECE))
        if self._position:
            raise ValueError("chunks must all be parts of one sequence, or all be mg.Sequences")
        return self.read(chunk)

    def _encode(self, symbols: Symbols, place: Callable[[int], str]) -> NDArray[Any]:
        grows, before = self._encoder.grows, self.alphabet
        if grows and not len(before):
            refuse_raw(symbols)
        codes = self._encoder.encode(symbols, place)
        if grows and self.alphabet is not before:
            refuse_cases(self.alphabet.labels, self._position + len(codes))
        return codes

    def _read_run(self, symbols: Symbols, sequence: str = "") -> Piece:
        def place(index: int) -> str:
            return f"position {self._position + index}{sequence}{self._origin}"

        codes = self._encode(symbols, place)
        self._position += len(codes)
        return codes, None

    def _read_batch(self, joined: Any, lengths: NDArray[np.int64], whole: bool) -> Iterator[Piece]:
        def place(index: int) -> str:
            ends = np.cumsum(lengths)
            at = int(np.searchsorted(ends, index, side="right"))
            position = index - ends[at] + lengths[at]
            return f"position {position} of sequence {self._sequences + at}{self._origin}"

        if len(lengths) == 1 and lengths[0] > _BATCH and not whole:
            for symbols in symbol_runs(joined, PIECE):
                yield self._read_run(symbols, f" of sequence {self._sequences}")
            yield np.full(1, GAP, self.alphabet.dtype), lengths
        else:
            codes = self._encode(as_symbols(joined), place)
            if len(codes) != lengths.sum():
                raise ValueError("an item of Sequences has a len() that is not its length")
            parted = np.empty(len(codes) + len(lengths), codes.dtype)
            encoding.separate(codes, lengths, parted)
            yield parted, lengths
        self._position, self._sequences = 0, self._sequences + len(lengths)


def _batched(sequences: Sequences) -> Iterator[Batch]:
    """Join neighbouring sequences end to end, so that short ones share the cost of a call."""
    rows = sequences._source
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        step = _BATCH // (rows.shape[1] + 1) + 1
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            yield block.ravel(), np.full(len(block), block.shape[1])
        return
    for group in _groups(sequences):
        if hasattr(group[0], "sequence"):
            group = list(map(attrgetter("sequence"), group))
        try:
            lengths = np.fromiter(map(len, group), np.int64, len(group))
        except TypeError as error:
            raise TypeError(
                f"each item of Sequences must be a sequence ({error}). Drop missing ones, and "
                "pass a single sequence without mg.Sequences."
            ) from None
        offsets, start = _offsets(lengths), 0
        while start < len(group):
            stop = max(int(offsets.searchsorted(offsets[start] + _BATCH)) - 1, start + 1)
            yield from _joined(
                group if stop - start == len(group) else group[start:stop], lengths[start:stop]
            )
            start = stop


def _groups(sequences: Sequences) -> Iterator[Any]:
    """Yield lists of sequences; from a reader, no more than fill a batch."""
    if isinstance(items := sequences._source, list | tuple):
        yield from (items[start : start + _GROUP] for start in range(0, len(items), _GROUP))
        return
    group, room = [], _BATCH
    for item in sequences:
        group.append(item)
        room -= length_hint(item) + _BATCH // _GROUP
        if room <= 0:
            yield group
            group, room = [], _BATCH
    if group:
        yield group


def _joined(batch: Any, lengths: NDArray[np.int64]) -> Iterable[Batch]:
    if isinstance(batch[0], str):
        with contextlib.suppress(TypeError):  # join finds an item that is no string soonest
            return [("".join(batch), lengths)]
    kinds = set(map(type, batch))
    if kinds <= {bytes, np.bytes_, bytearray}:
        return [(b"".join(batch), lengths)]
    if kinds <= {list, tuple}:
        return [(list(chain.from_iterable(batch)), lengths)]
    if len(batch) > 1 and kinds == {np.ndarray} and {*map(_LAYOUT, batch)} == {(batch[0].dtype, 1)}:
        return [(np.concatenate(batch), lengths)]
    return zip(batch, lengths[:, None], strict=True)


def _offsets(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate(([0], np.cumsum(lengths + 1)))


def _require_chunk(item: Any) -> Any:
    if isinstance(item, str | bytes) or hasattr(item, "sequence") or np.isscalar(item):
        raise TypeError(
            f"an iterator of {type(item).__name__} is ambiguous. Pass mg.Sequences(x) for separate "
            "sequences, mg.Chunks(x) for the pieces of one, or list(x) for its symbols."
        )
    return item
