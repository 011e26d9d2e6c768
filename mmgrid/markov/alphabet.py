"""The map between users' symbols and the codes 0, 1, ... that kernels count."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import compress, count, filterfalse, repeat
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, NDArray

from mmgrid._archive import Record, Saved
from mmgrid._labels import is_missing, mark_missing, merge_labels, plain, sort_labels
from mmgrid._values import frozen
from mmgrid.markov.mistakes import READ_FASTA
from mmgrid.markov.symbols import Symbols, as_symbols
from mmgrid_kernels import encoding, jit
from mmgrid_kernels.encoding import GAP, UNKNOWN

__all__ = ["DNA", "GAP", "Alphabet", "Encoder", "as_alphabet", "code_dtype"]

_SHOWN = 12  # labels in a repr
_COST_TO_DECODE = 1024  # more than it takes, which keeps NumPy's widened codes in the cache
_COMPARED_BYTES = 32  # of keys; beyond this, a look-up is quicker than comparing with each
_PROBE = 2048  # values, at least, that are searched for new symbols before the first pass


def code_dtype(size: int) -> np.dtype[Any]:
    """Return the type of the codes for `size` symbols: one of only two, as each compiles."""
    return np.dtype(np.int8 if size < 128 else np.int32)


class Alphabet(Saved):
    """The symbols of a chain, in the order of its columns of counts and probabilities.

    Parameters
    ----------
    labels : str or iterable
        Distinct hashable symbols. A string or bytes gives one symbol a character.
    missing : symbol or iterable, optional
        Symbols that are gaps, as None, NaN and masked entries always are. No context spans a gap.
    ignore_case : bool
        Whether text matches in upper and lower case alike.

    Examples
    --------
    >>> rna = mg.Alphabet("ACGU", missing="N-", ignore_case=True)
    >>> rna.encode("acNGU")
    array([ 0,  1, -1,  2,  3], dtype=int8)
    """

    def __init__(self, labels: Iterable[Any], missing: Any = (), *, ignore_case: bool = False):
        text = isinstance(labels, str | bytes)
        if not isinstance(labels, Iterable):
            raise TypeError(
                f'an alphabet lists its symbols, as "ACGT" or range(4) do; got {labels!r}'
            )
        self._labels = _listed(labels, characters=True)
        self._missing = sort_labels(filterfalse(is_missing, {*_listed(missing, characters=text)}))
        self._ignore_case = bool(ignore_case)
        keys, gaps = self._folded(self._labels), dict.fromkeys(self._folded(self._missing), GAP)
        self._codes = {} if mark_missing(keys).any() else dict(zip(keys, count())) | gaps
        if len(self._codes) < len(keys) + len(gaps):
            seen = set(gaps)
            for label, key in zip(self._labels, keys, strict=True):
                if is_missing(label) or key in seen:
                    raise ValueError(
                        f"the symbol {label!r} is in the alphabet "
                        + ("but also marks a gap" if is_missing(label) or key in gaps else "twice")
                        + ': list each once, as in mg.Alphabet("ACGT", missing="N")'
                    )
                seen.add(key)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The symbols; each one's position is its code."""
        return self._labels

    @property
    def missing(self) -> tuple[Any, ...]:
        """The symbols that are gaps."""
        return self._missing

    @property
    def ignore_case(self) -> bool:
        """Whether text matches in either case."""
        return self._ignore_case

    @property
    def dtype(self) -> np.dtype[Any]:
        """The integer type of the codes."""
        return code_dtype(len(self._labels))

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels)

    def __getitem__(self, code: int) -> Any:
        return self._labels[code]

    def __hash__(self) -> int:
        return hash(self._labels)

    def __repr__(self) -> str:
        missing = f", missing={_brief(self._missing, self._is_text)}" if self._missing else ""
        case = ", ignore_case=True" if self._ignore_case else ""
        return f"Alphabet({_brief(self._labels, self._is_text)}{missing}{case})"

    def encode(self, x: Any) -> NDArray[Any]:
        """Return the code of each symbol of one sequence, and -1 at a gap."""
        return Encoder(self).encode(as_symbols(x))

    def decode(self, codes: ArrayLike) -> NDArray[Any]:
        """Return the symbols that codes stand for, in an array of their shape; None at a gap.

        Examples
        --------
        >>> mg.DNA.decode([[0, 3], [2, 2]]).tolist()
        [['A', 'T'], ['G', 'G']]
        """
        codes = np.asarray(codes)
        if not codes.size:
            return self._array[:0].reshape(codes.shape)
        if codes.dtype.kind not in "iu" or (least := codes.min()) < GAP or codes.max() >= len(self):
            raise ValueError(f"the codes of {self!r} are the integers from -1 to {len(self) - 1}")
        symbols = np.append(self._array.astype(object), [None]) if least == GAP else self._array
        flat, out = codes.ravel(), np.empty(codes.size, symbols.dtype)
        for run in jit.slices(len(out), _COST_TO_DECODE):
            symbols.take(flat[run], out=out[run], mode="wrap")
        return out.reshape(codes.shape)[()]

    def spell(self, codes: Iterable[int]) -> str | tuple[Any, ...]:
        """Return a short run of codes as a string, if symbols are characters, or else a tuple."""
        labels = tuple(self._labels[code] for code in codes if code != GAP)
        return "".join(labels) if self._is_text else labels

    def union(self, other: Alphabet) -> Alphabet:
        """Return the alphabet with the symbols of both, sorted unless another order was given."""
        if self is other:
            return self
        labels = merge_labels(self._labels, other._labels)
        ignore_case = self._ignore_case or other._ignore_case
        try:
            return Alphabet(labels, self._missing + other._missing, ignore_case=ignore_case)
        except ValueError as error:
            raise ValueError(
                f"{self!r} and {other!r} disagree, so count both with the same alphabet=: {error}"
            ) from None

    def codes_in(self, other: Alphabet) -> NDArray[Any]:
        """Return each symbol's code in a larger alphabet, and last the gap's, so -1 maps to -1."""
        return np.append(other._codes_of(self._labels), GAP).astype(other.dtype)

    def _folded(self, labels: Sequence[Any]) -> Sequence[Any]:
        if not self._ignore_case:
            return labels
        return [label.lower() if isinstance(label, str | bytes) else label for label in labels]

    def _codes_of(self, labels: Sequence[Any]) -> NDArray[np.int32]:
        found = map(self._codes.get, self._folded(labels), repeat(UNKNOWN))
        codes = np.fromiter(found, np.int32, len(labels))
        codes[mark_missing(labels)] = GAP
        return codes

    @cached_property
    def _is_text(self) -> bool:
        return _are_characters(self._labels)

    @cached_property
    def _array(self) -> NDArray[Any]:
        """The labels in their natural dtype, or as objects where that would change them."""
        kinds = set(map(type, self._labels))
        if len(kinds) == 1 and kinds <= {bool, int, float, str}:
            array = np.array(self._labels)
            if tuple(array.tolist()) == self._labels:
                return frozen(array)
        return frozen(np.fromiter(self._labels, object, len(self)))

    def _record(self) -> Record:
        return {
            "labels": list(self._labels),
            "missing": list(self._missing),
            "ignore_case": self._ignore_case,
        }

    @classmethod
    def _restore(cls, record: Record) -> Self:
        return cls(record["labels"], record["missing"], ignore_case=record["ignore_case"])


def as_alphabet(alphabet: Any, missing: Any = ()) -> Alphabet:
    """Return an alphabet, or a list of symbols, as an `Alphabet` in which `missing` are gaps."""
    if not isinstance(alphabet, Alphabet):
        return Alphabet(alphabet, missing)
    if not (extra := _listed(missing, characters=alphabet._is_text)):
        return alphabet
    return Alphabet(alphabet.labels, alphabet.missing + extra, ignore_case=alphabet.ignore_case)


class Encoder:
    """Encodes piece after piece. Unless an alphabet is given, it grows one from what it meets.

    Python looks at each distinct raw value once; kernels translate the rest from a table of those.
    When the alphabet grows it stays sorted, so earlier codes need `Alphabet.codes_in`.
    """

    def __init__(self, alphabet: Any = None, missing: Any = ()) -> None:
        self.grows = alphabet is None
        self.alphabet = _NO_SYMBOLS if self.grows else as_alphabet(alphabet, missing)
        self._unread_missing = missing if self.grows else None
        self._kind: tuple[Any, ...] = ()
        self._keys: NDArray[Any] = np.empty(0)
        self._codes: NDArray[Any] = self._keys
        self._table = (self._keys, self._codes, encoding.COMPARE)

    def encode(self, symbols: Symbols, place: Any = "position {}".format) -> NDArray[Any]:
        """Return the codes; `place` words the index of a symbol that is off the alphabet."""
        if not len(symbols):
            return np.empty(0, self.alphabet.dtype)
        if self._unread_missing is not None:
            # missing="N-" is two gaps in text, and missing="NA" is one among labels.
            gaps = _listed(self._unread_missing, characters=symbols.text)
            self.alphabet, self._unread_missing = as_alphabet(self.alphabet, gaps), None
        keys, kind = symbols.keys, (symbols.values.dtype, symbols.text, symbols.labels)
        if kind != self._kind:
            self._kind, self._keys, self._codes = kind, keys[:0].copy(), np.empty(0, np.int32)
            probe = symbols[: _PROBE + min(len(keys) // 64, 32 * _PROBE)]
            self._learn(
                symbols, probe.keys[... if probe.missing is None else ~probe.missing], place
            )
        while True:
            codes = np.empty(len(keys), self.alphabet.dtype)
            strays = [self._translate(keys[run], codes[run]) for run in jit.slices(len(keys))]
            if symbols.missing is not None:
                np.putmask(codes, symbols.missing, GAP)
            if not any(strays) or not len(unknown := keys[codes == UNKNOWN]):
                return codes
            self._learn(symbols, unknown, place)

    def _translate(self, keys: NDArray[Any], out: NDArray[Any]) -> bool:
        tasks = jit.tasks(len(keys) * keys.itemsize // 8)
        unknown = np.empty(tasks, bool)
        values, step = _spanned(keys)
        encoding.translate(tasks, values, step, *self._table, out, unknown)
        return bool(unknown.any())

    def _learn(self, symbols: Symbols, keys: NDArray[Any], place: Any) -> None:
        keys = _distinct(keys)
        labels = symbols.labels_of(keys)
        if self.alphabet._codes and symbols.labels is None and symbols.values.dtype == np.uint8:
            labels = list(map(self._read_byte, keys.view(np.uint8).tolist(), labels, strict=True))
        codes = self.alphabet._codes_of(labels)
        if (new := codes == UNKNOWN).any():
            if not self.grows:
                raise self._off_alphabet(symbols, keys[new], place)
            old = self.alphabet
            self.alphabet = Alphabet({*old, *compress(labels, new.tolist())}, old.missing)
            self._codes = old.codes_in(self.alphabet)[self._codes]
            codes = self.alphabet._codes_of(labels)
        self._keys = np.concatenate((self._keys, keys))
        self._codes = np.concatenate((self._codes, codes))
        self._table = _lookup_table(self._keys, self._codes.astype(self.alphabet.dtype))

    def _read_byte(self, byte: int, label: Any) -> Any:
        """A byte is a character or a number, whichever the alphabet knows."""
        readings = self.alphabet._folded((label, chr(byte), byte, bytes([byte])))
        return next(filter(self.alphabet._codes.__contains__, readings), label)

    def _off_alphabet(self, symbols: Symbols, keys: NDArray[Any], place: Any) -> ValueError:
        stray = np.isin(symbols.keys, keys)
        index = int((stray if symbols.missing is None else stray & ~symbols.missing).argmax())
        (label,) = symbols.labels_of(symbols.keys[index : index + 1])
        advice = f"Add it to alphabet=, or make it a gap with missing=[{label!r}]."
        if isinstance(label, str) and label and UNKNOWN not in self.alphabet._codes_of(label):
            label, advice = label[:40], "If each item is a sequence, pass mg.Sequences(x)."
        elif label in (">", "\n", "\r"):  # a gap there would cut contexts at every line
            advice = f'{READ_FASTA}; or join lines, as in "".join(x.split()).'
        return ValueError(
            f"the symbol {label!r} at {place(index)} is not in {self.alphabet!r}. {advice}"
        )


def _lookup_table(
    keys: NDArray[Any], codes: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Lay out keys and codes as `encoding.translate` takes them."""
    if keys.nbytes <= _COMPARED_BYTES:
        padded = np.arange(-(-len(keys) // 4) * 4)
        return keys.take(padded, mode="clip"), codes.take(padded, mode="clip"), encoding.COMPARE
    low = keys.min(keepdims=True)
    if (span := int(keys.max()) - int(low[0]) + 1) <= 1024 + 16 * len(keys):
        table = np.full(span + 1, UNKNOWN, codes.dtype)
        table[keys.astype(np.int64) - low] = codes
        return low, table, encoding.INDEX
    slots = max(1024, 4 << len(keys).bit_length())
    slot_keys, slot_codes = np.zeros(slots, keys.dtype), np.full(slots, UNKNOWN, codes.dtype)
    encoding.fill_slots(keys, codes, slot_keys, slot_codes)
    return slot_keys, slot_codes, encoding.HASH


def _spanned(keys: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Return the memory that a column of a row-major array spans, and its step through that."""
    step, rest = divmod(keys.strides[0], keys.itemsize)
    if step < 2 or rest or not keys.flags.aligned:
        return keys, 1
    return as_strided(keys, ((len(keys) - 1) * step + 1,), (keys.itemsize,)), step


def _distinct(keys: NDArray[Any]) -> NDArray[Any]:
    if keys.itemsize == 1:
        return np.bincount(keys.view(np.uint8)).nonzero()[0].astype(np.int8)
    keys = np.sort(keys)
    return np.concatenate((keys[:1], keys[1:][keys[1:] != keys[:-1]]))


def _listed(symbols: Any, *, characters: bool) -> tuple[Any, ...]:
    """Return one symbol or many as a tuple of Python values."""
    if isinstance(symbols, bytes) and characters:
        symbols = symbols.decode("latin-1")
    if not isinstance(symbols, Iterable) or (isinstance(symbols, str | bytes) and not characters):
        symbols = [] if symbols is None else [symbols]
    return sort_labels(plain(symbols)) if isinstance(symbols, Set) else plain(symbols)


def _are_characters(labels: tuple[Any, ...]) -> bool:
    return all(type(label) is str and len(label) == 1 for label in labels)


def _brief(labels: tuple[Any, ...], text: bool) -> str:
    if text and 0 < len(labels) <= 4 * _SHOWN and _are_characters(labels):
        return repr("".join(labels))
    more = f", ... {len(labels):,} in all" if len(labels) > _SHOWN else ""
    return f"[{', '.join(map(repr, labels[:_SHOWN]))}{more}]"


_NO_SYMBOLS = Alphabet([])

#: The four bases, in either case. IUPAC's ambiguity codes and alignment gaps are gaps.
DNA = Alphabet("ACGT", missing="NRYSWKMBDHV-.", ignore_case=True)
