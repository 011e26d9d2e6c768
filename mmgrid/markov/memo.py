"""Scores that are worked out once for each window of rows, where few windows are possible."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import jit, windows

type Floats = NDArray[np.float64]
#: ``score(codes, first)`` gives a value to each time from `first` on, of (series, times) codes.
type Score = Callable[[NDArray[Any], int], Floats]

_MOST_WINDOWS = 1 << 21
_TIMES_AT_ONCE = 1 << 18


class Memo:
    """A `score` of a row and the `order` rows before it, for series of these alphabet sizes."""

    def __init__(self, score: Score, sizes: Sequence[int], order: int) -> None:
        self._score, self._spans, self._order = score, np.array(sizes) + 1, order
        few = (order + 1) * np.log2(self._spans).sum() <= math.log2(_MOST_WINDOWS)
        # Untouched zeros take no memory. Threads may share them, as they write the same values.
        self._known = np.zeros(int(self._spans.prod()) ** (order + 1) if few else 0, np.int64)

    def fill(self, codes: NDArray[Any], out: Floats) -> None:
        """Score the last ``len(out)`` times."""
        first, given = codes.shape[1] - len(out), (codes, self._spans, self._order, self._known)
        if not len(self._known):
            out[:] = self._score(codes, first)
            return
        for start in range(0, len(out), _TIMES_AT_ONCE):
            run = out[start : start + _TIMES_AT_ONCE]
            keys, misses = np.empty(len(run), np.uint32), np.empty(jit.tasks(len(run)), np.int64)
            windows.recall(len(misses), *given, first + start, keys, run, misses)
            if misses.any():
                new = np.flatnonzero(run == 0)
                run[new] = fresh = self._score_at(codes, first + start + new)
                self._known[keys[new]] = np.where(fresh == 0, -0.0, fresh).view(np.int64)

    def _score_at(self, codes: NDArray[Any], times: NDArray[np.int64]) -> Floats:
        """Score some ascending times, on just the rows that they depend on."""
        lengths = np.minimum(np.diff(times, prepend=-1), self._order + 1)
        places = lengths.cumsum() - 1
        rows = np.arange(places[-1] + 1) + (times - places).repeat(lengths)
        return self._score(codes.take(rows, axis=1), 0)[places]
