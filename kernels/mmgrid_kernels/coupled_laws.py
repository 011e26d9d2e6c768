"""Read coupled laws: the probability of one row, or a whole table."""

import math

import numpy as np

from mmgrid_kernels.coupled import interval, law_in
from mmgrid_kernels.coupling import Law
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.mixture import Terms
from mmgrid_kernels.overlap import overlap
from mmgrid_kernels.row_index import probe


@device(inline=True)
def _moved(law: Law, first: int, old: int, new: int) -> float:
    """Return the share of a symbol's mass that the checkerboard copula gives to another."""
    low, high = interval(law.source, first, old)
    target_low, target_high = interval(law.target, first, new)
    return overlap(low, high, target_low, target_high)


@device(reassociate=True)
def _log_probability(
    terms: Terms, checkerboard: bool, law: Law, row: In, shares: Out, chances: Out
) -> float:
    """Return ln P(row), with its gaps summed out; NaN if it is all gaps."""
    for product in range(len(chances)):
        chances[product] = law.weights[product]
    present, log_scale, from_products = 0, 0.0, 0.0
    for i in range(len(row)):
        first, last = terms.offsets[i], terms.offsets[i + 1]
        present += row[i] >= 0
        for symbol in range(first, last):
            if row[i] < 0:
                shares[symbol] = 1.0
            elif checkerboard:
                shares[symbol] = _moved(law, first, symbol, first + row[i])
            else:
                shares[symbol] = 1.0 if symbol == first + row[i] else 0.0
        from_products = 0.0
        for product in range(len(chances)):
            chance = 0.0
            for symbol in range(first, last):
                chance += shares[symbol] * law.factors[symbol, product]
            chances[product] *= chance
            from_products += chances[product]
        if 0.0 < from_products < 1e-100:  # a row of many series would underflow
            log_scale += math.log(from_products)
            for product in range(len(chances)):
                chances[product] /= from_products
            from_products = 1.0
    if present == 0:
        return math.nan

    from_rows = 0.0
    if present == len(row) and not checkerboard:
        place = terms.slots[probe(terms.slots, terms.rows, row)]
        from_rows = law.mass[place] if place >= 0 else 0.0
    else:
        for place in range(len(law.mass)):
            chance = law.mass[place]
            for i in range(len(row)):
                chance *= shares[terms.offsets[i] + terms.rows[place, i]]
                if chance == 0.0:
                    break
            from_rows += chance
    if log_scale == 0.0 or from_rows > 0.0:
        return math.log(from_rows + from_products * math.exp(log_scale))
    return math.log(from_products) + log_scale


@kernel(parallel=True)
def score(
    task: int,
    tasks: int,
    terms: Terms,
    checkerboard: bool,
    laws: Out,
    law_of: In,
    rows: In,
    out: Out,
) -> None:
    """Give each row its log-probability under its own line of `laws`."""
    start, stop = share(len(rows), task, tasks)
    _score_block(terms, checkerboard, laws, law_of[start:stop], rows[start:stop], out[start:stop])


@device
def _score_block(
    terms: Terms, checkerboard: bool, laws: Out, law_of: In, rows: In, out: Out
) -> None:
    shares, chances = np.empty(len(terms.factors)), np.empty(len(terms.log_priors))
    for case in range(len(rows)):
        law = law_in(terms, laws[law_of[case]])
        out[case] = _log_probability(terms, checkerboard, law, rows[case], shares, chances)


@device(reassociate=True)
def _write_table(terms: Terms, law: Law, series: In, table: Out, spare: Out) -> None:
    """Add the terms up over the cells of some series, in C order."""
    for cell in range(len(table)):
        table[cell] = 0.0
    for place in range(len(law.mass)):
        cell = 0
        for i in series:
            cell = cell * (terms.offsets[i + 1] - terms.offsets[i]) + terms.rows[place, i]
        table[cell] += law.mass[place]
    for product in range(len(law.weights)):
        # The outer product grows in place from the last series; the first adds it to the table.
        spare[0], filled = law.weights[product], 1
        for axis in range(len(series) - 1, -1, -1):
            first, last = terms.offsets[series[axis]], terms.offsets[series[axis] + 1]
            for b in range(last - first - 1, -1, -1):
                chance = law.factors[first + b, product]
                if axis == 0:
                    _add_scaled(spare[:filled], chance, table[b * filled :])
                else:
                    copy = spare[b * filled :]
                    for cell in range(filled):
                        copy[cell] = chance * spare[cell]
            filled *= last - first


@device(inline=True, reassociate=True)
def _add_scaled(values: In, scale: float, out: Out) -> None:
    for cell in range(len(values)):
        out[cell] += scale * values[cell]


@device(reassociate=True)
def _move_table(terms: Terms, law: Law, series: In, table: Out, spare: Out) -> None:
    """Apply the checkerboard copula along each axis of a table."""
    inner = len(table)
    for i in series:
        first, last = terms.offsets[i], terms.offsets[i + 1]
        outer, inner = inner, inner // (last - first)
        for cell in range(len(table)):
            spare[cell], table[cell] = table[cell], 0.0
        for old in range(last - first):
            for new in range(last - first):
                moved = _moved(law, first, first + old, first + new)
                if moved > 0.0:
                    for start in range(0, len(table), outer):
                        for cell in range(start, start + inner):
                            table[cell + new * inner] += moved * spare[cell + old * inner]


@device
def _tabulate_block(terms: Terms, checkerboard: bool, laws: Out, series: In, tables: Out) -> None:
    spare = np.empty(tables.shape[1])
    for case in range(len(laws)):
        law = law_in(terms, laws[case])
        _write_table(terms, law, series, tables[case], spare)
        if checkerboard:
            _move_table(terms, law, series, tables[case], spare)


@kernel(parallel=True)
def tabulate(
    task: int, tasks: int, terms: Terms, checkerboard: bool, laws: Out, series: In, tables: Out
) -> None:
    """Write each law's table of the given series as a line of `tables`."""
    start, stop = share(len(laws), task, tasks)
    _tabulate_block(terms, checkerboard, laws[start:stop], series, tables[start:stop])
