"""Exact order statistics of one column, learnt only where they are asked for.

The sorted finite values are known as *segments*: disjoint ranges of floats with a count each. A
segment is *settled* if it is a single value, or if its values have been gathered. A question is a
generator: it yields the unsettled segments that it needs, a pass over the data gathers or splits
them, and it asks again. The answers depend on the data alone, not on how it was cut.
Any thread may resume a question, so none may yield inside a ``with`` block.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid._threaded import sort_in_place
from mmgrid_kernels import quantiles

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Question[Answer] = Generator[Integers, None, Answer]

# Ties this near a wanted rank are settled in the same pass as it is.
_REACH = 16


class Runs(NamedTuple):
    """For each of some ranks: its value, how many values are smaller, and how many are equal."""

    value: Floats
    below: Integers
    size: Integers


class Segments(NamedTuple):
    """Ranges in order. Each is the part of [low, high] that falls in its bucket of the scale."""

    size: Integers
    low: Floats
    high: Floats
    bucket: Integers
    gathered: NDArray[np.bool_]

    def take(self, chosen: Integers) -> Segments:
        return Segments._make([field[chosen] for field in self])


class SortedRanks:
    """The answers for a column that is small enough to sort."""

    #: About how many steps a question takes.
    effort = 0

    def __init__(self, values: Floats) -> None:
        #: The values at hand, in order.
        self.values = values
        self.n = len(values)
        self.least: float = values[0] if self.n else np.nan
        self.greatest: float = values[-1] if self.n else np.nan
        #: Whether all values are known to differ.
        self.untied = bool((values[1:] != values[:-1]).all())

    def at(self, ranks: Integers, larger_than: float = 0) -> Question[Runs]:
        """Return the runs that hold `ranks`, which count from 0.

        A run of at most `larger_than` values may be left unsettled: its value is then NaN, and its
        size a bound from above.
        """
        yield from ()
        value = self.values[ranks]
        below = self.values.searchsorted(value)
        return Runs(value, below, self.values.searchsorted(value, "right") - below)

    def at_most(self, bounds: Floats) -> Question[Integers]:
        """Return how many values are at or below each bound."""
        yield from ()
        return self.values.searchsorted(bounds, "right")

    def distinct(self, most: int) -> Question[Floats | None]:
        """Return the distinct values, or None if there are more than `most`."""
        yield from ()
        values = unique_sorted(self.values)
        return values if len(values) <= most else None


class Ranks(SortedRanks):
    """The answers for a column of which `values` holds only the segments gathered so far."""

    def __init__(self, scale: Integers, counts: Integers, pivots: Floats, extremes: Floats) -> None:
        super().__init__(np.empty(0))
        self.scale, self._tied = scale, len(pivots) > 0
        self.least, self.greatest = extremes
        self.n, self.untied = int(counts.sum()), False
        slots = np.flatnonzero(counts != 0)
        low, high = np.full(len(slots), self.least), np.full(len(slots), self.greatest)
        buckets = slots
        #: The most frequent of the values that have a segment to themselves, if there is one.
        self.commonest = np.nan
        if self._tied:
            buckets, side = np.divmod(slots, 3)
            pivot = pivots[buckets]
            self.commonest = pivots[counts[1::3].argmax()]
            low = np.choose(side, [low, pivot, np.nextafter(pivot, high)])
            high = np.fmin(high, np.choose(side, [np.nextafter(pivot, low), pivot, high]))
        self._arrange(Segments(counts[slots], low, high, buckets, np.zeros(len(slots), bool)))

    def at(self, ranks: Integers, larger_than: float = 0) -> Question[Runs]:
        while True:
            held, segments = self._ends.searchsorted(ranks, "right"), self.segments
            if not (needed := self._open(held) & (segments.size[held] > larger_than)).any():
                break
            yield self._with_neighbours(held[needed], ranks[needed])
        size, low = segments.size[held], segments.low[held]
        runs = Runs(
            np.where(low == segments.high[held], low, np.nan), self._ends[held] - size, size
        )
        if (at_hand := segments.gathered[held]).any():
            skipped = self._skipped[held[at_hand]]
            value, below, size = yield from super().at(ranks[at_hand] - skipped)
            runs.value[at_hand], runs.below[at_hand], runs.size[at_hand] = (
                value,
                below + skipped,
                size,
            )
        return runs

    def at_most(self, bounds: Floats) -> Question[Integers]:
        self.narrow(np.arange(len(self._ends)))
        while True:
            passed = self.segments.high.searchsorted(bounds, "right")
            held = np.minimum(passed, len(self._ends) - 1)
            cut = (passed == held) & (self.segments.low[held] <= bounds) & self._open(held)
            if not cut.any():
                return self._skipped[passed] + (yield from super().at_most(bounds))
            yield np.unique(held[cut])

    def distinct(self, most: int) -> Question[Floats | None]:
        while len(self._ends) <= most:
            if not len(needed := np.flatnonzero(self._open(slice(None)))):
                single = self.segments.low[~self.segments.gathered]
                values = np.union1d(single, unique_sorted(self.values))
                return values if len(values) <= most else None
            yield needed
        return None

    def narrow(self, chosen: Integers) -> None:
        """Give some segments their exact bounds."""
        if not len(chosen):
            return
        part = self.segments.take(chosen)
        quantiles.narrow(self.scale, part.bucket, part.low, part.high)
        self.segments.low[chosen], self.segments.high[chosen] = part.low, part.high

    def learn(self, gathered: Integers, values: Floats, split: Integers, pieces: Segments) -> None:
        """Take in the values of some segments, and the pieces that replace others."""
        self.values = np.concatenate([self.values, values]) if len(self.values) else values
        sort_in_place(self.values)
        segments = self.segments
        segments.gathered[gathered] = True
        if len(split):
            parents = split[segments.high[split].searchsorted(pieces.high)]
            kept = np.delete(np.arange(len(self._ends)), split)
            order = np.concatenate([kept, parents]).argsort(kind="stable")
            pairs = zip(segments, pieces, strict=True)
            segments = Segments._make(np.concatenate([old[kept], new])[order] for old, new in pairs)
        self._arrange(segments)

    def _arrange(self, segments: Segments) -> None:
        self.segments, self._ends = segments, segments.size.cumsum()
        self.effort = 4 * len(self._ends)
        # How many values that are not at hand lie before each segment, and after the last.
        self._skipped = np.zeros(len(self._ends) + 1, np.int64)
        np.cumsum(segments.size * ~segments.gathered, out=self._skipped[1:])

    def _open(self, which: Any) -> NDArray[np.bool_]:
        segments = self.segments
        return (segments.low[which] != segments.high[which]) & ~segments.gathered[which]

    def _with_neighbours(self, held: Integers, ranks: Integers) -> Integers:
        """Add the segments that a look at the next distinct values would need another pass for."""
        if self._tied:
            near = [held - 1, held + 1]
        else:
            near = [self._ends.searchsorted(ranks + step, "right") for step in (-_REACH, _REACH)]
        chosen = unique_sorted(np.sort(np.concatenate([held, *near]).clip(0, len(self._ends) - 1)))
        return chosen[self._open(chosen)]


def unique_sorted(values: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct values of a sorted array."""
    first = np.empty(len(values), bool)
    first[:1], first[1:] = True, values[1:] != values[:-1]
    return values[first]
