"""Laws of the next symbol, held in memory that follows their non-zero counts.

With weights w_a that sum to W over A symbols, P(a) = (w_a + alpha) / (W + A alpha). That is a
*floor* that every symbol gets, and an *excess* for those with weight. A fit's weights are counts;
given probabilities are weights with alpha = 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._limits import require_memory
from mmgrid.markov.rows import Rows
from mmgrid_kernels import trees

type Floats = NDArray[np.float64]

_SMALL_TABLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Laws:
    """A law for each row of weights."""

    rows: Rows
    pseudo_count: float

    def __len__(self) -> int:
        return len(self.rows.starts) - 1

    @cached_property
    def owners(self) -> NDArray[np.int64]:
        """The law that each entry belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.rows.starts))

    @cached_property
    def totals(self) -> Floats:
        return self._sum(self.rows.frequencies)

    @cached_property
    def _scales(self) -> Floats:
        return self.totals + self.rows.alphabet_size * self.pseudo_count

    @cached_property
    def floors(self) -> Floats:
        return self.pseudo_count / self._scales

    @cached_property
    def excess(self) -> Floats:
        return self.rows.frequencies / self._scales[self.owners]

    @cached_property
    def cumulative_excess(self) -> Floats:
        sums = np.empty(len(self.excess))
        trees.running_sums(self.rows.starts, self.excess, sums)
        return sums

    @cached_property
    def logs(self) -> tuple[Floats, Floats]:
        """The log-probability of each entry's symbol, and of any other under each law."""
        with np.errstate(divide="ignore"):
            return np.log(self.excess + self.floors[self.owners]), np.log(self.floors)

    @cached_property
    def log_table(self) -> Floats:
        """The same as a table of laws by symbols; without rows if it would be mostly floors."""
        size, (logs, log_floors) = self.rows.alphabet_size, self.logs
        if len(self) * size > max(4 * len(logs), _SMALL_TABLE):
            return np.empty((0, size))
        table = log_floors.repeat(size).reshape(-1, size)
        table[self.owners, self.rows.symbols] = logs
        return table

    def entropies(self) -> Floats:
        logs, log_floors = self.logs
        unlisted = (self.rows.alphabet_size - np.diff(self.rows.starts)) * self.floors
        return -self._sum(np.exp(logs) * logs) - unlisted * np.where(unlisted, log_floors, 0.0)

    def row(self, law: int) -> Floats:
        """Return one law's probabilities."""
        entries = slice(*self.rows.starts[law : law + 2])
        probabilities = np.full(self.rows.alphabet_size, self.floors[law])
        probabilities[self.rows.symbols[entries]] += self.excess[entries]
        return probabilities

    def dense(self, laws: NDArray[np.integer[Any]] | None = None) -> Floats:
        """Return the probabilities of these laws, or of all, a row each."""
        chosen = np.asarray(np.arange(len(self)) if laws is None else laws, np.int64)
        size = self.rows.alphabet_size
        require_memory(
            8 * len(chosen) * size,
            f"the probabilities of {size:,} symbols in {len(chosen):,} parts",
            "predict_proba(history) gives one row, and log_prob(x) needs none.",
        )
        table = self.rows._replace(frequencies=self.excess).take(chosen).dense()
        table += self.floors[chosen, None]
        return table

    def is_valid(self) -> bool:
        """Say whether arrays from a file are laws, with their symbols in order."""
        starts, symbols, weights, size = self.rows
        return bool(
            len(starts) > 1
            and starts[0] == 0
            and (starts[1:] >= starts[:-1]).all()
            and starts[-1] == len(symbols) == len(weights)
            and ((symbols >= 0) & (symbols < size)).all()
            and (np.diff(self.owners * size + symbols) > 0).all()
            and ((weights > 0) & (weights <= 2.0**63)).all()
            and 0 <= self.pseudo_count <= 2.0**63
            and (self._scales > 0).all()
        )

    def _sum(self, values: Floats) -> Floats:
        return np.bincount(self.owners, values, len(self)).astype(np.float64, copy=False)
