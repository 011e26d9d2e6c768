"""The refined partition of coupled chains: states are together if they are so in every chain."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid._tally import group_rows
from mmgrid.markov.alphabet import Alphabet
from mmgrid.markov.horizon import digits
from mmgrid.markov.paths import Walker
from mmgrid.markov.selection import spell_rows

type State = tuple[tuple[Any, ...], ...]


class Parts(Sequence[list[State]]):
    """The parts that are not empty, worked out on first use.

    A part is a list of states, and a state is a tuple of rows, oldest first. Index by position, or
    by what :meth:`MixedMarkov.part_of` returns.
    """

    def __init__(self, walker: Walker, alphabets: Sequence[Alphabet]) -> None:
        self._walker, self._coupling, self._alphabets = walker, walker.coupling, alphabets

    def __repr__(self) -> str:
        counts = " x ".join(str(chain.n_parts) for chain, _ in self._coupling.chains)
        return f"Parts(of states of {self._coupling.order} rows, refining {counts} parts)"

    def __len__(self) -> int:
        return len(self._grouped[0])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        keys, members = self._grouped
        if isinstance(index, tuple):
            found = np.flatnonzero((keys == index).all(axis=1))
            if not len(found):
                raise KeyError(f"no state of {self._coupling.order} complete rows has part {index}")
            index = found[0]
        states = self._states(members[index])
        rows = spell_rows(states.reshape(-1, len(self._alphabets)), self._alphabets)
        return list(zip(*[iter(rows)] * self._coupling.order, strict=True)) or [()]

    def _states(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        sizes, order = self._coupling.mixture.sizes, self._coupling.order
        return digits(numbers, sizes * order).reshape(len(numbers), order, len(sizes))

    @functools.cached_property
    def _grouped(self) -> tuple[NDArray[np.int32], list[NDArray[np.int64]]]:
        """The key of each part, and the numbers of its states."""
        coupling = self._coupling
        count = math.prod(coupling.mixture.sizes) ** coupling.order
        require_memory(
            24 * count * coupling.order * len(coupling.chains),
            f"listing every state of {coupling.order} rows of {len(self._alphabets)} series",
            "Use part_of(history), joint.parts or marginals[i].parts.",
        )
        windows = self._states(np.arange(count)).transpose(0, 2, 1).astype(np.int32)
        keys, places = group_rows(self._walker.keys_after(windows))
        ends = np.cumsum(np.bincount(places))
        return keys, np.split(np.argsort(places, kind="stable"), ends[:-1])
