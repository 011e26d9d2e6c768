"""The passes over the data that exact breaks need. Each is a fold, whose results add.

A survey finds the labels and takes a sample. The sample sets the buckets in which the next pass
counts, and later passes sift out the few buckets that hold a wanted rank. The sample decides only
how many passes there are.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._columns import Column
from mmgrid._labels import Labels, are_numbers, merge_labels
from mmgrid._tally import Tally
from mmgrid._threaded import map_on_threads
from mmgrid.grid.buckets import choose_buckets, has_ties
from mmgrid.grid.ranks import Floats, Integers, Question, Ranks, Segments, SortedRanks
from mmgrid.grid.reading import Reader
from mmgrid_kernels import jit, quantiles
from mmgrid_kernels.scale import BUCKETS

type Columns = Sequence[Column]
#: ``fold(start, step, add)`` over the source, with each chunk given to `step` as its columns.
type Fold = Callable[
    [Callable[[], Any], Callable[[Any, Columns], Any], Callable[[Any, Any], Any]], Any
]

_SORTED_WHOLE = 1 << 15
_SAMPLE = 1 << 13
_SAMPLED_PER_RANK, _MOST_SAMPLED = 96, 1 << 18
_MOST_BUCKETS = 1 << 20
# One pass gathers at most this many values, and, of a large column, at most this share.
_MOST_GATHERED, _GATHERED_SHARE = 1 << 24, 1 / 32


class Survey:
    """The names, the labels, the number of rows, and the numbers in every `step`-th row."""

    def __init__(self, room: int = 0) -> None:
        self.names: tuple[str, ...] = ()
        self.rows, self.step, self.room = 0, 1, max(room, _SAMPLE)
        self.labels: dict[str, Labels] = {}
        self.declared: set[str] = set()
        self.samples: dict[str, Floats] = {}

    def take(self, columns: Columns) -> Survey:
        other = Survey(self.room)
        other.names, other.rows = tuple(column.name for column in columns), len(columns[0])
        other.step = self._step_for(self.rows + other.rows)
        numbers = []
        for column in columns:
            if column.labels is not None:
                other.labels[column.name] = column.labels
                other.declared.update([column.name] if column.declared else [])
            if column.labels is None or are_numbers(column.labels):
                first = -self.rows % other.step
                numbers.append(column if other.step == 1 else column[first :: other.step])
        if numbers:
            names = [column.name for column in numbers]
            other.samples = dict(zip(names, Reader(numbers).floats(), strict=True))
        return self + other

    def __add__(self, other: Survey) -> Survey:
        if not (self.rows and other.rows):
            return other if other.rows or not self.names else self
        if set(self.names) != set(other.names):
            raise ValueError(
                f"every chunk needs the same columns, but one has {list(self.names)} and another "
                f"{list(other.names)}"
            )
        both = Survey(self.room)
        both.names, both.rows = self.names, self.rows + other.rows
        both.step, both.declared = self._step_for(both.rows), self.declared | other.declared
        for part in (self, other):
            for name, labels in part.labels.items():
                both.labels[name] = merge_labels(both.labels.get(name, ()), labels)
            for name, sample in part.samples.items():
                thinned = sample[:: both.step // part.step]
                both.samples[name] = np.concatenate([both.samples.get(name, ()), thinned])
        return both

    def sorted_sample(self, name: str) -> Floats:
        """Return the finite numbers sampled from a column, in order."""
        sample = self.samples[name] + 0.0  # -0.0 becomes 0.0
        sample.sort()
        finite = len(sample) and -np.inf < sample[0] and sample[-1] < np.inf
        return sample if finite else sample[np.isfinite(sample)]

    def sorted_samples(self, names: Sequence[str]) -> dict[str, Floats]:
        work = 8 * sum(len(self.samples[name]) for name in names)
        return dict(zip(names, map_on_threads(self.sorted_sample, work, names), strict=True))

    def _step_for(self, rows: int) -> int:
        step = 1
        while rows > max(_SORTED_WHOLE, self.room * step):
            step *= 3
        return step


def first_ranks(
    fold: Fold, survey: Survey, wanted: Mapping[str, int], *, in_memory: bool
) -> dict[str, SortedRanks]:
    """Learn enough about some columns to ask each for about ``wanted[name]`` ranks."""
    samples = survey.sorted_samples([*wanted])
    whole = [*wanted] if survey.step == 1 else []
    # From chunks, another pass would cost more than it saves.
    if in_memory and not whole and (again := _survey_ties(fold, samples, wanted)):
        samples |= again.sorted_samples(again.names)
        whole = [*again.names] if again.step == 1 else []
    ranks = {name: SortedRanks(samples.pop(name)) for name in whole}
    if samples:
        ranks |= _count_buckets(fold, survey.rows, samples, wanted)
    return ranks


def _survey_ties(
    fold: Fold, samples: Mapping[str, Floats], wanted: Mapping[str, int]
) -> Survey | None:
    """Sample more densely the tied columns that are asked for many ranks, if there are any.

    The count alone settles a value that was sampled, whereas the rows of any other must be sifted.
    """
    rooms = {name: min(_SAMPLED_PER_RANK * wanted[name], _MOST_SAMPLED) for name in wanted}
    names = [name for name in wanted if rooms[name] > 3 * _SAMPLE and has_ties(samples[name])]
    if not names:
        return None
    start = functools.partial(Survey, max(map(rooms.__getitem__, names)))
    return fold(start, lambda survey, columns: survey.take(_chosen(columns, names)), operator.add)


def _count_buckets(
    fold: Fold, rows: int, samples: Mapping[str, Floats], wanted: Mapping[str, int]
) -> dict[str, Ranks]:
    most = min(_MOST_BUCKETS, rows // 16, (1 << 26) // len(samples))
    layouts = [choose_buckets(sample, wanted[name], most) for name, sample in samples.items()]
    scales, pivots = zip(*layouts, strict=True)
    slots = [scale[BUCKETS] * (3 if len(pivot) else 1) for scale, pivot in layouts]
    offsets = _offsets(slots)
    plan = quantiles.Buckets(*_joined(scales), offsets, *_joined(pivots))
    start = functools.partial(_BucketCounts, list(samples), plan)
    found = fold(start, _BucketCounts.take, operator.add)
    counts = found.tally.counts()
    _require_same(counts.sum() == rows * len(samples))
    for (least, greatest), sample in zip(found.extremes, samples.values(), strict=True):
        _require_same(not len(sample) or least <= sample[0] <= sample[-1] <= greatest)
    own = [counts[first:last] for first, last in itertools.pairwise(offsets)]
    ranks = map_on_threads(Ranks, 8 * len(counts), scales, own, pivots, list(found.extremes))
    return dict(zip(samples, ranks, strict=True))


class _BucketCounts:
    def __init__(self, names: Sequence[str], plan: quantiles.Buckets) -> None:
        self.names, self.plan = names, plan
        self.tally = Tally(plan.offsets[-1] + 1, wide=True)
        self.extremes = np.tile([np.inf, -np.inf], (len(names), 1))

    def take(self, columns: Columns) -> _BucketCounts:
        reader, k = Reader(_chosen(columns, self.names)), len(self.names)
        for rows in jit.slices(len(reader), 2 * k):
            n = k * (rows.stop - rows.start)
            private = self.tally.wide_tables(jit.tasks(n), n)
            extremes = self.extremes[None].repeat(tasks := len(private), axis=0)
            quantiles.count_buckets(
                tasks, reader.table, self.plan, rows.start, rows.stop, private, extremes
            )
            self._widen(extremes)
        reader.check_exact()
        return self

    def __add__(self, other: _BucketCounts) -> _BucketCounts:
        both = _BucketCounts(self.names, self.plan)
        np.add(self.tally.counts(), other.tally.counts(), out=both.tally.totals)
        both._widen(np.array([self.extremes, other.extremes]))
        return both

    def _widen(self, extremes: Floats) -> None:
        self.extremes[:, 0], self.extremes[:, 1] = extremes[..., 0].min(0), extremes[..., 1].max(0)


def answer[Answer](
    fold: Fold, ranks: Mapping[str, Any], questions: Mapping[str, Question[Answer]]
) -> dict[str, Answer]:
    """Run one question a column to its end; the columns share the passes."""
    answers: dict[str, Answer] = {}

    def step(name: str) -> Integers | None:
        try:
            return next(questions[name])
        except StopIteration as end:
            answers[name] = end.value
        return None

    while len(answers) < len(questions):
        names = [name for name in questions if name not in answers]
        work = sum(ranks[name].effort for name in names)
        steps = zip(names, map_on_threads(step, work, names), strict=True)
        if needs := {name: need for name, need in steps if need is not None}:
            _refine(fold, {name: _Need(ranks[name], needs[name], len(needs)) for name in needs})
    return answers


class _Need:
    """Some segments of one column, divided into those to gather and those to split."""

    def __init__(self, ranks: Ranks, chosen: Integers, columns: int) -> None:
        room = max(ranks.n * _GATHERED_SHARE, 1 << 18, 1024 * len(chosen))
        room = max(min(room, _MOST_GATHERED / columns), 32 * len(chosen))
        size = ranks.segments.size[chosen]
        self.gather = size <= (room if size.sum() <= room else room / len(chosen))
        ranks.narrow(chosen[~self.gather])
        self.ranks, self.chosen, self.part = ranks, chosen, ranks.segments.take(chosen)
        self.n_gathered, n_split = int(size[self.gather].sum()), int((~self.gather).sum())
        self.fan = min(max((1 << 16) // max(n_split, 1), 4), 1 << 12)
        self.n_pieces = self.fan * n_split
        self.shifts = np.empty(len(chosen), np.int64)
        quantiles.piece_shifts(self.part.low, self.part.high, self.fan, self.shifts)

    def first_pieces(self, offset: int) -> Integers:
        return np.where(self.gather, -1, offset + self.fan * ((~self.gather).cumsum() - 1))

    def settle(self, gathered: Sequence[Floats], pieces: Integers) -> None:
        values = gathered[0] if len(gathered) == 1 else np.concatenate([np.empty(0), *gathered])
        in_range = pieces[:, 0].reshape(-1, self.fan).sum(axis=1)
        _require_same(len(values) == self.n_gathered)
        _require_same((in_range == self.part.size[~self.gather]).all())
        filled = np.flatnonzero(pieces[:, 0])
        low, high = bounds = np.empty((2, len(filled)))
        quantiles.floats_of(pieces[filled, 1:].T.ravel(), bounds.reshape(-1))
        buckets = self.part.bucket[~self.gather][filled // self.fan]
        new = Segments(pieces[filled, 0], low, high, buckets, np.zeros(len(filled), bool))
        self.ranks.learn(self.chosen[self.gather], values, self.chosen[~self.gather], new)


def _refine(fold: Fold, needs: Mapping[str, _Need]) -> None:
    parts = list(needs.values())
    offsets = _offsets([need.n_pieces for need in parts])
    starts = _offsets([need.ranks.scale[BUCKETS] for need in parts])
    buckets = np.concatenate([need.part.bucket + starts[j] for j, need in enumerate(parts)])
    wanted = np.zeros(starts[-1], np.uint8)
    wanted[buckets] = 1
    plan = quantiles.Ranges(
        *_joined([need.ranks.scale for need in parts]),
        starts,
        wanted,
        np.arange(len(buckets) + 1, dtype=np.int32).repeat(
            np.diff(buckets, prepend=-1, append=starts[-1])
        ),
        np.concatenate([need.part.low for need in parts]),
        np.concatenate([need.part.high for need in parts]),
        np.concatenate([need.first_pieces(offsets[j]) for j, need in enumerate(parts)]),
        np.concatenate([need.shifts for need in parts]),
        np.array([need.ranks.commonest for need in parts]),
    )
    expected = [need.n_gathered for need in parts]
    start = functools.partial(_Siftings, list(needs), plan, expected, offsets[-1])
    found = fold(start, _Siftings.take, operator.add)
    pieces = _join_pieces(found.pieces)
    own = [pieces[first:last] for first, last in itertools.pairwise(offsets)]
    map_on_threads(_Need.settle, 8 * sum(expected), parts, found.values, own)


class _Siftings:
    def __init__(
        self, names: Sequence[str], plan: quantiles.Ranges, expected: Sequence[int], n_pieces: int
    ) -> None:
        self.names, self.plan, self.expected = names, plan, expected
        self.values: list[list[Floats]] = [[] for _ in names]
        self.pieces = _no_pieces(1, n_pieces)

    def take(self, columns: Columns) -> _Siftings:
        reader, k = Reader(_chosen(columns, self.names)), len(self.names)
        offsets = _offsets([min(size, len(reader)) for size in self.expected])
        gathered, cursors = np.empty(offsets[-1]), np.column_stack([offsets[:-1], offsets[1:]])
        for rows in jit.slices(len(reader), 4 * k):
            tasks = jit.tasks(k * (rows.stop - rows.start))
            if (more := tasks - len(self.pieces)) > 0:
                self.pieces = np.concatenate([self.pieces, _no_pieces(more, self.pieces.shape[1])])
            quantiles.sift(
                tasks,
                reader.table,
                self.plan,
                rows.start,
                rows.stop,
                self.pieces,
                gathered,
                cursors,
            )
        _require_same((cursors[:, 0] <= cursors[:, 1]).all())
        partial = (cursors[:, 0] < cursors[:, 1]).any()  # a view would keep the unused room alive
        for j, values in enumerate(self.values):
            part = gathered[offsets[j] : cursors[j, 0]]
            values.append(part.copy() if partial else part)
        return self

    def __add__(self, other: _Siftings) -> _Siftings:
        both = _Siftings(self.names, self.plan, self.expected, 0)
        both.values = list(map(operator.add, self.values, other.values, strict=True))
        both.pieces = _join_pieces(np.concatenate([self.pieces, other.pieces]))[None]
        return both


def _no_pieces(tasks: int, n: int) -> Integers:
    return np.full((tasks, n, 3), [0, quantiles.FAR, -quantiles.FAR])


def _join_pieces(pieces: Integers) -> Integers:
    size, low, high = pieces.transpose(2, 0, 1)
    return np.column_stack([size.sum(axis=0), low.min(axis=0), high.max(axis=0)])


def _chosen(columns: Columns, names: Sequence[str]) -> Columns:
    by_name = {column.name: column for column in columns}
    return [by_name[name] for name in names]


def _joined(arrays: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], Integers]:
    return np.concatenate(arrays), _offsets(list(map(len, arrays)))


def _offsets(sizes: Sequence[int]) -> Integers:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _require_same(same: Any) -> None:
    if not same:
        raise ValueError(
            "exact breaks read the data several times, and it was not the same each time. A "
            "function must open the source afresh, and seed any generator inside itself: "
            "lambda: pd.read_csv(path, chunksize=10**6)"
        )
