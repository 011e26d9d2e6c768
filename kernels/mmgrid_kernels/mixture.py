"""Mixtures over rows of symbols: the joint symbol of a row, and the expectation step of EM.

The symbols of all series lie end to end on one line: symbol b of series i is at ``offsets[i] + b``.
A negative code is a gap.
"""

import math
from typing import NamedTuple

import numpy as np

from mmgrid_kernels import elementary
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.row_index import probe


class Terms(NamedTuple):
    """What a joint law is a weighted sum of: single rows, and then product distributions."""

    offsets: In  # (series + 1,) int64
    rows: In  # (rows, series) int32
    slots: In  # the hash index of `rows`
    factors: In  # (symbols, products): each product's law of each series
    log_factors: In
    log_priors: In  # (products,)


@device(inline=True)
def _log_joint(offsets: In, log_factors: In, log_priors: In, row: In, out: Out) -> int:
    """Put ln P(product, row) into `out`, and return how many values of the row are present."""
    present = 0
    for product in range(len(out)):
        out[product] = log_priors[product]
    for i in range(len(row)):
        if row[i] >= 0:
            present += 1
            symbol = offsets[i] + row[i]
            for product in range(len(out)):
                out[product] += log_factors[symbol, product]
    return present


@device(inline=True)
def _largest(values: In) -> int:
    best = 0
    for position in range(1, len(values)):
        if values[position] > values[best]:
            best = position
    return best


@device(inline=True)
def joint_symbol(terms: Terms, row: In, scratch: Out) -> int:
    """Return the row's place among the rows or, if none are kept, its likeliest product; or -1."""
    if len(terms.rows):
        return terms.slots[probe(terms.slots, terms.rows, row)]
    present = _log_joint(terms.offsets, terms.log_factors, terms.log_priors, row, scratch)
    return _largest(scratch) if present else -1


@device
def _symbols_block(terms: Terms, codes: In, start: int, stop: int, out: Out) -> None:
    row = np.empty(len(codes), np.int32)
    scratch = np.empty(len(terms.log_priors))
    for t in range(start, stop):
        for i in range(len(row)):
            row[i] = codes[i, t]
        out[t] = joint_symbol(terms, row, scratch)


@kernel(parallel=True)
def joint_symbols(task: int, tasks: int, terms: Terms, codes: In, out: Out) -> None:
    """Give each time of `codes`, which is (series, times), its joint symbol."""
    start, stop = share(len(out), task, tasks)
    _symbols_block(terms, codes, start, stop, out)


@device(reassociate=True)
def _expect_block(
    offsets: In, log_factors: In, log_priors: In, rows: In, counts: In, sums: Out
) -> float:
    posterior = np.empty(len(log_priors))
    log_likelihood = 0.0
    for t in range(len(rows)):
        row = rows[t]
        _log_joint(offsets, log_factors, log_priors, row, posterior)
        peak = posterior[_largest(posterior)]
        total = 0.0
        for product in range(len(posterior)):
            # The floor keeps the sums clear of subnormal numbers, which are slow.
            posterior[product] = elementary.exp(max(posterior[product] - peak, -200.0))
            total += posterior[product]
        log_likelihood += counts[t] * (peak + math.log(total))
        scale = counts[t] / total
        for i in range(len(row) + 1):
            if i == len(row) or row[i] >= 0:
                symbol = offsets[i] + (row[i] if i < len(row) else 0)
                for product in range(len(posterior)):
                    sums[symbol, product] += scale * posterior[product]
    return log_likelihood


@kernel(parallel=True)
def expect(
    task: int,
    tasks: int,
    offsets: In,
    log_factors: In,
    log_priors: In,
    rows: In,
    counts: In,
    sums: Out,
    log_likelihoods: Out,
) -> None:
    """Share counted rows among the products by their posterior probabilities.

    `sums` is (blocks, symbols + 1, products), and its last line takes each product's whole share.
    The blocks of rows are fixed by its length, so no sum depends on the number of tasks.
    """
    first, last = share(len(sums), task, tasks)
    for block in range(first, last):
        start, stop = share(len(rows), block, len(sums))
        log_likelihoods[block] = _expect_block(
            offsets, log_factors, log_priors, rows[start:stop], counts[start:stop], sums[block]
        )
