"""The joint symbols of several series, and the law of a row given the law of its symbol.

Where counts can fill the joint table, the symbols are the rows seen. One product of the margins
keeps the other rows possible, with Good and Turing's share: that of the rows seen only once.

Where they cannot, rows follow a mixture of product distributions,

    P(a) = sum_c w_c prod_i theta_ci(a_i),

fitted by EM, and a row's symbol is its likeliest product. Either way a chain on the symbols sets
the weights of the terms, and nothing of the size of the table is built.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._tally import group_times
from mmgrid._values import frozen
from mmgrid.markov.alphabet import code_dtype
from mmgrid_kernels import jit, row_index
from mmgrid_kernels import mixture as kernels

_MOST_PRODUCTS = 64
# EM sees a sample of about this many values, which is ample for the largest mixture.
_MOST_VALUES = 1 << 20
_MOST_STEPS = 200
_LEAST_GAIN = 2e-4  # nats a row, in one step of EM
_BLOCKS = 16
_ROWS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Mixture:
    """Single rows and products, over series of the given alphabet sizes.

    `factors` is (all symbols end to end, products). `priors` are the products' overall weights; if
    there are rows, they have the rest.
    """

    sizes: tuple[int, ...]
    rows: NDArray[np.int32]
    factors: NDArray[np.float64]
    priors: NDArray[np.float64]

    @functools.cached_property
    def terms(self) -> kernels.Terms:
        """The same, as kernels take it."""
        slots = row_index.empty_slots(len(self.rows))
        row_index.fill(slots, self.rows)
        arrays = (_offsets(self.sizes), self.rows, slots, self.factors)
        logarithms = (np.log(self.factors), np.log(self.priors))
        return kernels.Terms(*(frozen(np.ascontiguousarray(a)) for a in arrays + logarithms))

    @property
    def n_symbols(self) -> int:
        return len(self.rows) or len(self.priors)

    @property
    def n_parameters(self) -> int:
        """How many free probabilities the products have; beside rows they are only smoothing."""
        return 0 if len(self.rows) else len(self.priors) * (sum(self.sizes) - len(self.sizes))

    def is_valid(self) -> bool:
        """Say whether arrays from a file are distinct rows and positive distributions."""
        rows, factors, priors = self.rows, self.factors, self.priors
        return bool(
            (rows.dtype, factors.dtype, priors.dtype) == (np.int32, np.float64, np.float64)
            and rows.shape[1:] == (len(self.sizes),) != (0,)
            and factors.shape == (sum(self.sizes), *priors.shape) == (len(factors), len(priors))
            and ((rows >= 0) & (rows < self.sizes)).all()
            and np.array_equal(rows, np.unique(rows, axis=0))
            and (len(priors) or len(rows) == math.prod(self.sizes))
            and (factors > 0).all()
            and (priors > 0).all()
            and np.allclose(np.add.reduceat(factors, _offsets(self.sizes)[:-1]), 1)
        )

    def symbols(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Return the joint symbol at each time of (series, times) codes; -1 is a gap."""
        if 4 * math.prod(size + 1 for size in self.sizes) > codes.shape[1]:
            return self._symbols(codes)
        examples, places = group_times(list(codes))
        return self._symbols(codes[:, examples]).take(places, mode="clip")

    def _symbols(self, codes: NDArray[Any]) -> NDArray[Any]:
        out = np.empty(codes.shape[1], np.int32)
        cost = len(codes) * (4 + len(self.priors))
        for times in jit.slices(len(out), 8 * cost):
            block = codes[:, times].astype(np.int32)
            kernels.joint_symbols(jit.tasks(block.shape[1] * cost), self.terms, block, out[times])
        return out.astype(code_dtype(self.n_symbols), copy=False)

    def margins(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the margins, end to end, of each row of weights of the terms."""
        rows, size = len(self.rows), len(self.factors)
        margins = np.einsum("lp,sp->ls", weights[:, rows:], self.factors, order="C")
        for symbols in (self.rows + self.terms.offsets[:-1]).T if rows else ():
            cells = np.arange(0, margins.size, size)[:, None] + symbols
            margins.ravel()[:] += np.bincount(
                cells.ravel(), weights[:, :rows].ravel(), margins.size
            )
        return margins

    def weights(self, laws: NDArray[np.float64], symbols: NDArray[Any]) -> NDArray[np.float64]:
        """Turn laws of the next symbol, fitted to `symbols`, into weights of the terms."""
        if len(self.rows):
            backed_off = np.broadcast_to(self.priors, (len(laws), len(self.priors)))
            return np.hstack([laws * (1 - self.priors.sum()), backed_off])
        # A product that overlaps others is the likeliest less often than it is the source.
        likeliest = np.bincount(symbols[symbols >= 0], minlength=len(self.priors))
        weights = laws * self.priors / (likeliest + 0.5)
        return weights / weights.sum(axis=1, keepdims=True)


def count_rows(
    codes: NDArray[Any], most: float = math.inf
) -> tuple[NDArray[np.int32], NDArray[np.int64]] | None:
    """Return the distinct complete rows and their counts, unless there are none or over `most`."""
    seen, counts = codes[:, :0], np.empty(0, np.int64)
    start = 0
    while start < codes.shape[1]:
        block = codes[:, start : start + max(_ROWS_AT_ONCE, len(counts))]
        start += block.shape[1]
        seen = np.hstack([seen, block])
        examples, places = group_times(list(seen))
        totals = np.bincount(places[len(counts) :], minlength=len(examples))
        totals[places[: len(counts)]] += counts
        complete = (seen[:, examples] >= 0).all(axis=0)
        seen, counts = seen[:, examples[complete]], totals[complete]
        if len(counts) > most:
            return None
    return (np.array(seen.T, np.int32, order="C"), counts) if len(counts) else None


def table_of(sizes: Sequence[int], rows: NDArray[np.int32], counts: NDArray[np.int64]) -> Mixture:
    """Return the mixture whose symbols are these rows."""
    if len(rows) == math.prod(sizes):
        return Mixture(tuple(sizes), rows, np.empty((sum(sizes), 0)), np.empty(0))
    sums = np.bincount(
        (rows + _offsets(sizes)[:-1]).ravel(), np.repeat(counts, len(sizes)), sum(sizes)
    )
    unseen = (np.count_nonzero(counts == 1) + 1) / (counts.sum() + 2)
    return Mixture(tuple(sizes), rows, _factors(sizes, sums[:, None]), np.array([unseen]))


def growing_mixtures(sizes: Sequence[int], codes: NDArray[Any]) -> Iterator[Mixture]:
    """Yield mixtures of ever more products, from the one product of independent series."""
    rows, counts = _sample(codes)
    mixture = Mixture(tuple(sizes), rows[:0], np.ones((sum(sizes), 1)), np.ones(1))
    rng = np.random.default_rng(0)  # only to break ties: a fit depends on its data alone
    while True:
        mixture = _maximise(mixture, rows, counts)
        yield mixture
        if len(mixture.priors) >= min(_MOST_PRODUCTS, len(rows)):
            return
        mixture = _split(mixture, rng)


def refit(mixture: Mixture, codes: NDArray[Any]) -> Mixture:
    """Carry on EM with other data."""
    return _maximise(mixture, *_sample(codes))


def mean_log_likelihood(mixture: Mixture, codes: NDArray[Any]) -> float:
    """Return what a mixture of products gives the average row, with no regard to time."""
    return _expect(mixture, *_sample(codes))[1]


def _offsets(sizes: Sequence[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *sizes])


def _sample(codes: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    series, n = codes.shape
    most = max(_MOST_VALUES // max(series, 16), 1 << 12)
    if n > most:
        codes = codes[:, np.sort(np.random.default_rng(0).choice(n, most, replace=False))]
    examples, places = group_times(list(codes))
    return np.array(codes.T[examples], np.int32, order="C"), np.bincount(places)


def _factors(sizes: Sequence[int], sums: NDArray[Any]) -> NDArray[np.float64]:
    """Normalise (symbols, products) counts within each series, after one row's worth of prior."""
    sums = sums + 1 / np.repeat(sizes, sizes)[:, None]
    return sums / np.repeat(np.add.reduceat(sums, _offsets(sizes)[:-1]), sizes, axis=0)


def _expect(
    mixture: Mixture, rows: NDArray[np.int32], counts: NDArray[np.int64]
) -> tuple[NDArray[np.float64], float]:
    symbols, products = mixture.factors.shape
    sums, log_likelihoods = np.zeros((_BLOCKS, symbols + 1, products)), np.zeros(_BLOCKS)
    kernels.expect(
        min(jit.tasks(rows.size * (products + 4)), _BLOCKS),
        _offsets(mixture.sizes),
        np.log(mixture.factors),
        np.log(mixture.priors),
        rows,
        counts,
        sums,
        log_likelihoods,
    )
    return sums.sum(axis=0), log_likelihoods.sum() / max(float(counts.sum()), 1)


def _maximise(mixture: Mixture, rows: NDArray[np.int32], counts: NDArray[np.int64]) -> Mixture:
    previous = -math.inf
    for step in range(_MOST_STEPS):
        sums, log_likelihood = _expect(mixture, rows, counts)
        priors = (sums[-1] + 0.5) / (sums[-1] + 0.5).sum()
        mixture = Mixture(mixture.sizes, mixture.rows, _factors(mixture.sizes, sums[:-1]), priors)
        # Twins that were just split part slowly at first.
        if len(priors) == 1 or (step >= 10 and log_likelihood - previous < _LEAST_GAIN):
            break
        previous = log_likelihood
    return mixture


def _split(mixture: Mixture, rng: np.random.Generator) -> Mixture:
    """Replace the heavier half of the products by twins, nudged in opposite directions."""
    products = len(mixture.priors)
    heavy = np.argsort(-mixture.priors, kind="stable")[
        : min(-(-products // 2), _MOST_PRODUCTS - products)
    ]
    nudge = np.exp(rng.normal(scale=0.5, size=(len(mixture.factors), len(heavy))))
    factors = np.hstack([mixture.factors, mixture.factors[:, heavy] * nudge])
    factors[:, heavy] /= nudge
    priors = np.concatenate([mixture.priors, mixture.priors[heavy] / 2])
    priors[heavy] /= 2
    return Mixture(mixture.sizes, mixture.rows, _factors(mixture.sizes, 1000 * factors), priors)
