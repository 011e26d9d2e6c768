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
    best, peak = 0, values[0]
    for position in range(1, len(values)):
        if values[position] > peak:
            best, peak = position, values[position]
    return best


@device(inline=True)
def joint_symbol(terms: Terms, row: In, scratch: Out) -> int:
    """Return the row's place among the rows or, if none are kept, its likeliest product; or -1."""
    if len(terms.rows):
        return terms.slots[probe(terms.slots, terms.rows, row)]
    present = _log_joint(terms.offsets, terms.log_factors, terms.log_priors, row, scratch)
    return _largest(scratch) if present else -1


@kernel(parallel=True)
def joint_symbols(task: int, tasks: int, terms: Terms, codes: In, out: Out) -> None:
    """Give each time of `codes`, which is (series, times), its joint symbol."""
    row, scratch = np.empty(len(codes), np.int32), np.empty(len(terms.log_priors))
    start, stop = share(len(out), task, tasks)
    for t in range(start, stop):
        for i in range(len(row)):
            row[i] = codes[i, t]
        out[t] = joint_symbol(terms, row, scratch)


@device(inline=True, reassociate=True)
def _exponentiate(logs: Out, peak: float) -> float:
    """Replace logarithms by their numbers over e^peak, and return the sum of those."""
    total = 0.0
    for product in range(len(logs)):
        # The floor keeps the sums clear of subnormal numbers, which are slow.
        logs[product] = elementary.exp(max(logs[product] - peak, -200.0))
        total += logs[product]
    return total


@kernel(parallel=True)
def expect(
    task: int, tasks: int, offsets: In, log_factors: In, log_priors: In, rows: In, counts: In,
    sums: Out, log_likelihoods: Out,
) -> None:  # fmt: skip
    """Share counted rows among the products by their posterior probabilities.

    `sums` is (blocks, symbols + 1, products), and its last line takes each product's whole share.
    The blocks of rows are fixed by its length, so no sum depends on the number of tasks.
    """
    posterior, series = np.empty(len(log_priors)), rows.shape[1]
    first, last = share(len(sums), task, tasks)
    for block in range(first, last):
        start, stop = share(len(rows), block, len(sums))
        log_likelihood = 0.0
        for t in range(start, stop):
            _log_joint(offsets, log_factors, log_priors, rows[t], posterior)
            peak = posterior[_largest(posterior)]
            total = _exponentiate(posterior, peak)
            log_likelihood += counts[t] * (peak + math.log(total))
            scale = counts[t] / total
            for i in range(series + 1):
                code = rows[t, i] if i < series else 0
                if code >= 0:
                    symbol = offsets[i] + code
                    for product in range(len(posterior)):
                        sums[block, symbol, product] += scale * posterior[product]
        log_likelihoods[block] = log_likelihood
