"""Several series side by side: from tables, chunks and recordings to codes."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmgrid._archive import Record
from mmgrid._chunks import Chunks, as_chunks
from mmgrid._columns import Column, as_columns
from mmgrid._extras import tracked
from mmgrid._labels import are_numbers, is_number_type, merge_labels, plain
from mmgrid._limits import require_memory
from mmgrid.grid.axis import Axis
from mmgrid.grid.breaks import make_axes
from mmgrid.markov.alphabet import GAP, Alphabet, Encoder, code_dtype
from mmgrid.markov.cuts import FINE_CELLS, Cut, cell_codes, refine
from mmgrid.markov.mistakes import FEW_SYMBOLS, refuse_cases
from mmgrid.markov.sequences import Sequences
from mmgrid.markov.symbols import Symbols

_PIECE = 1 << 20
_PIECE_VALUES = 1 << 21
_PROBE = 1 << 10
_SAMPLE = 1 << 13
_NO_ENDS = np.empty(0, np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """One column. If it is cut, its symbols are the numbers of its cells and `missing` its gaps."""

    name: str
    alphabet: Alphabet
    cut: Cut | None = None
    missing: tuple[Any, ...] = ()

    def record(self) -> Record:
        cut = None if self.cut is None else self.cut.record()
        return {"name": self.name, "cut": cut, "missing": self.missing}

    @classmethod
    def restore(cls, record: Record, alphabet: Alphabet) -> Self:
        cut = None if record["cut"] is None else Cut.restore(record["cut"])
        if not isinstance(record["name"], str) or (cut and len(cut.coarse) != len(alphabet)):
            raise ValueError("a series' name or cells do not agree with its chain")
        return cls(record["name"], alphabet, cut, tuple(record["missing"]))


class Piece(NamedTuple):
    """Consecutive rows, and the places in them where a recording ends."""

    columns: tuple[Column, ...]
    ends: NDArray[np.int64]


def read_pieces(data: Any, names: Sequence[str] | None = None) -> Iterator[Piece]:
    """Read a table, its chunks or `Sequences` of tables, a bounded number of rows at a time."""
    for table, ends in _tables(data):
        columns = as_columns(table, names)
        names, n = [column.name for column in columns], len(columns[0])
        ends = np.array([n]) if ends is None else ends
        step = min(_PIECE, _PIECE_VALUES // len(columns) + 1)
        for start in range(0, max(n, 1), step):
            stop = start + step
            within = ends[(ends >= start) & (ends < stop if stop < n else True)] - start
            yield Piece(tuple(column[start:stop] for column in columns), within)


class RowEncoder:
    """Encodes the columns of known series, piece after piece."""

    def __init__(self, series: Sequence[Series]) -> None:
        self._series, self._encoders = series, [Encoder(one.alphabet) for one in series]

    def encode(self, columns: Sequence[Column], first: int) -> NDArray[Any]:
        """Return the (series, times) codes of columns whose rows are numbered from `first`."""
        each = list(zip(self._series, self._encoders, columns, strict=True))
        cut = [(one.cut.coarse, _masked(c, one.missing)) for one, _, c in each if one.cut]
        cells = iter(cell_codes(*zip(*cut, strict=True)) if cut else ())
        return np.array(
            [next(cells) if one.cut else _label_codes(own, c, first) for one, own, c in each]
        )


def encode_pieces(data: Any, series: Sequence[Series]) -> Iterator[tuple[NDArray[Any], Piece]]:
    """Yield (series, times) codes, in which a row of gaps follows each recording."""
    first, encoder = 0, RowEncoder(series)
    for piece in read_pieces(data, [one.name for one in series]):
        codes = encoder.encode(piece.columns, first)
        first += codes.shape[1]
        yield _parted(codes, piece.ends), piece


def learn_series(
    data: Any, bins: Any, alphabet: Any, missing: Any, progress: bool
) -> tuple[tuple[Series, ...], NDArray[Any], NDArray[Any]]:
    """Find each column's symbols or cells.

    Also return all of the data as (series, times) codes, and the fine cells of some of its rows.
    """
    if bins is not None and (chunks := as_chunks(data)) is not None:
        chunks.require_repeatable("bins= needs several passes to find exact quantiles")
    first = next(pieces := read_pieces(data), None)
    if first is None:
        raise ValueError("there are no rows to fit: the chunks or sequences are empty")
    names = [column.name for column in first.columns]
    alphabets = _by_name(alphabet, names, "alphabet")
    gaps = tuple(plain([missing] if np.ndim(missing) == 0 and not _is_set(missing) else missing))
    wanted = {name: b for name, b in _by_name(bins, names, "bins").items() if name not in alphabets}
    coarse = _axes(data, names, gaps, wanted, "quantile")
    coarse = {name: axis for name, axis in coarse.items() if axis.edges is not None}
    pieces = read_pieces(data) if wanted else itertools.chain([first], pieces)

    learners = [_Learner(name, coarse.get(name), alphabets.get(name), gaps) for name in names]
    rows = 0
    for columns, ends in tracked(pieces, progress, unit="chunk"):
        require_memory(
            2 * (rows + len(columns[0])) * sum(one.dtype.itemsize for one in learners),
            f"the codes of over {rows:,} rows of {len(names)} series",
            "Fit the last rows only: MixedMarkov.fit(X[-10**8 :])",
        )
        for learner, column in zip(learners, columns, strict=True):
            learner.read(column, ends, rows)
        rows += len(columns[0])
    found = [learner.finish(rows) for learner in learners]
    codes = np.empty((len(names), learners[0].length), code_dtype(max(map(len, found))))
    for learner, symbols, line in zip(learners, found, codes, strict=True):
        learner.write(symbols, line)

    cuts, sample = _cuts(data, names, gaps, coarse, rows)
    series = (
        Series(name, symbols, cuts.get(name), gaps if name in cuts else ())
        for name, symbols in zip(names, found, strict=True)
    )
    return tuple(series), codes[:, :-1] if isinstance(data, Sequences) else codes, sample


class _Learner:
    """Encodes one column piece by piece, while its alphabet may still grow."""

    def __init__(
        self, name: str, coarse: Axis | None, alphabet: Any, gaps: tuple[Any, ...]
    ) -> None:
        self._name, self._coarse, self._gaps = name, coarse, gaps
        self._encoder = Encoder(alphabet, gaps) if coarse is None else Encoder(range(len(coarse)))
        self._pieces: list[tuple[NDArray[Any], Alphabet]] = []
        self._declared: tuple[Any, ...] = ()
        self._present = self.length = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._encoder.alphabet.dtype

    def read(self, column: Column, ends: NDArray[np.int64], first: int) -> None:
        if self._coarse is not None:
            (codes,) = cell_codes([self._coarse], [_masked(column, self._gaps)])
        else:
            # A look at a few values saves making a symbol of each of a million.
            if first == 0 and len(column) > _PROBE:
                _label_codes(self._encoder, column[:_PROBE], first)
                self._refuse_continuous(np.inf)
            codes = _label_codes(self._encoder, column, first)
        if column.declared and self._encoder.grows:
            declared = tuple(label for label in column.labels or () if label not in self._gaps)
            self._declared = merge_labels(self._declared, declared)
        self._present += int(np.count_nonzero(codes != GAP))
        self._refuse_continuous(self._present if self._present >= _PIECE else np.inf)
        self._pieces.append((_parted(codes, ends), self._encoder.alphabet))
        self.length += len(codes) + len(ends)

    def finish(self, rows: int) -> Alphabet:
        if not self._present:
            cause = f"all its {rows:,} values are missing" if rows else "there are no rows"
            raise ValueError(f"series {self._name!r} has nothing to fit: {cause}")
        self._refuse_continuous(self._present)
        found = self._encoder.alphabet
        if not self._declared:
            refuse_cases(found.labels if self._encoder.grows else (), rows)
            return found
        return Alphabet(merge_labels(self._declared, found.labels), found.missing)

    def write(self, alphabet: Alphabet, line: NDArray[Any]) -> None:
        stop = len(line)
        while self._pieces:
            codes, was = self._pieces.pop()
            line[stop - len(codes) : stop] = (
                codes if was is alphabet else was.codes_in(alphabet)[codes]
            )
            stop -= len(codes)

    def _refuse_continuous(self, present: float) -> None:
        labels = self._encoder.alphabet.labels
        many, hardly_repeat = len(labels) > FEW_SYMBOLS, 2 * len(labels) > present
        if not (self._encoder.grows and (many or hardly_repeat)):
            return
        if (many and hardly_repeat) or any(type(x) is float and x % 1 for x in labels):
            cure = "Cut it into symbols with MixedMarkov.fit(X, bins=3)"
            raise ValueError(
                f"series {self._name!r} looks continuous: it has {len(labels):,} or more distinct "
                f"values, such as {labels[len(labels) // 2]!r}. "
                f"{cure if are_numbers(labels) else 'Leave it out'}; or, if each value is a "
                f"symbol, list them: alphabet={{{self._name!r}: symbols}}"
            )


def _tables(data: Any) -> Iterator[tuple[Any, NDArray[np.int64] | None]]:
    """Yield tables and the ends of recordings in them, or None if the table is one recording.

    Short arrays are joined, so that they share the cost of a call.
    """
    if not isinstance(data, Sequences):
        chunks = as_chunks(data)
        yield from ((table, _NO_ENDS) for table in ([data] if chunks is None else chunks))
        return
    for layout, tables in itertools.groupby(data, _layout):
        if layout is None:
            for table in tables:
                yield table, None
            continue
        batch, rows = list[Any](), 0
        for table in itertools.chain(tables, [None]):
            if table is None or (batch and rows + len(table) > _PIECE):
                yield np.concatenate(batch), np.cumsum(list(map(len, batch)))
                batch, rows = [], 0
            batch.append(table)
            rows += 0 if table is None else len(table)


def _layout(table: Any) -> tuple[Any, ...] | None:
    return (table.dtype, table.shape[1:]) if type(table) is np.ndarray else None


def _parted(codes: NDArray[Any], ends: NDArray[np.int64]) -> NDArray[Any]:
    return np.insert(codes, ends, GAP, axis=-1) if len(ends) else codes


def _label_codes(encoder: Encoder, column: Column, first: int) -> NDArray[Any]:
    symbols = Symbols(column.values, labels=column.labels, missing=column.missing)
    return encoder.encode(symbols, lambda row: f"row {first + row} of {column.name!r}")


def _masked(column: Column, gaps: tuple[Any, ...]) -> Column:
    """Mark the values that stand for gaps as missing."""
    if not gaps or column.labels is not None:
        return column
    mask = np.isin(column.values, [gap for gap in gaps if is_number_type(type(gap))])
    return dataclasses.replace(
        column, missing=mask if column.missing is None else mask | column.missing
    )


def _is_set(value: Any) -> bool:
    return isinstance(value, set | frozenset)


def _by_name(option: Any, names: Sequence[str], what: str) -> dict[str, Any]:
    """Return each series' option, given one for all, one each, or some by name."""
    if isinstance(option, Mapping):
        given = {str(name): value for name, value in option.items()}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"{what}= names {unknown[0]!r}, but the series are {list(names)}")
    elif what == "bins" and np.ndim(option) == 1:
        if len(option) != len(names):
            raise ValueError(f"bins= has {len(option)} values, but the series are {list(names)}")
        given = dict(zip(names, option, strict=True))
    else:
        given = dict.fromkeys(names, option)
    return {name: value for name, value in given.items() if value is not None}


def _chosen(data: Any, names: Sequence[str], gaps: tuple[Any, ...], wanted: Any) -> Chunks:
    """Return some columns of the data, for the grid's own functions to read."""
    return Chunks(
        lambda: (
            {column.name: _masked(column, gaps) for column in columns if column.name in wanted}
            for columns, _ in read_pieces(data, names)
        )
    )


def _axes(
    data: Any, names: Sequence[str], gaps: tuple[Any, ...], bins: dict[str, Any], breaks: Any
) -> dict[str, Axis]:
    if not bins:
        return {}
    axes = make_axes(_chosen(data, names, gaps, bins), bins=bins, breaks=breaks)
    return {axis.name: axis for axis in axes}


def _cuts(
    data: Any, names: Sequence[str], gaps: tuple[Any, ...], coarse: dict[str, Axis], rows: int
) -> tuple[dict[str, Cut], NDArray[Any]]:
    fine = _axes(data, names, gaps, dict.fromkeys(coarse, min(8 + rows // 16, FINE_CELLS)), "tails")
    fine = {name: refine(axis, fine[name]) for name, axis in coarse.items()}
    counts = {name: np.zeros(len(axis), np.int64) for name, axis in fine.items()}
    sample, step, seen = [np.empty((len(fine), 0), np.int8)], rows // _SAMPLE | 1, 0
    for columns in _chosen(data, names, gaps, fine) if fine else ():
        cells = cell_codes(list(fine.values()), [columns[name] for name in fine])
        for total, line in zip(counts.values(), cells, strict=True):
            total += np.bincount(line + 1, minlength=len(total) + 1)[1:]
        sample.append(cells[:, -seen % step :: step].copy())
        seen += cells.shape[1]
    return {name: Cut(coarse[name], fine[name], counts[name]) for name in coarse}, np.hstack(sample)
