"""Read coupled laws: the probability of one row, or a whole table."""

import math

import numpy as np

from mmgrid_kernels.coupled import interval
from mmgrid_kernels.coupling import Laws
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.overlap import overlap


@device(inline=True)
def _moved(source: In, target: In, first: int, old: int, new: int) -> float:
    """Return the share of a symbol's mass that the checkerboard copula gives to another."""
    low, high = interval(source, first, old)
    target_low, target_high = interval(target, first, new)
    return overlap(low, high, target_low, target_high)


@kernel(parallel=True)
def score(
    task: int, tasks: int, offsets: In, rows: In, checkerboard: bool, laws: Laws, law_of: In,
    cases: In, out: Out,
) -> None:  # fmt: skip
    """Give each case ln P(row) under its own law, with gaps summed out; NaN if it is all gaps.

    A case is a row, and then its joint symbol.
    """
    mass, weights, factors, source, target = laws
    series, products = len(offsets) - 1, weights.shape[1]
    shares, chances, sums = np.empty(offsets[series]), np.empty(products), np.empty(products)
    start, stop = share(len(out), task, tasks)
    for case in range(start, stop):
        law, present, log_scale, from_products = law_of[case], 0, 0.0, 0.0
        for product in range(products):
            chances[product], sums[product] = weights[law, product], 0.0
        for i in range(series):
            first, code = offsets[i], cases[case, i]
            present += code >= 0
            for symbol in range(first, offsets[i + 1]):
                counted = 1.0 if code < 0 or symbol == first + code else 0.0
                if checkerboard and code >= 0:
                    counted = _moved(source[law], target[law], first, symbol, first + code)
                shares[symbol] = counted
                for product in range(products):
                    sums[product] += counted * factors[law, symbol, product]
            scale = 1.0
            if 0.0 < from_products < 1e-100:  # a row of many series would underflow
                scale, log_scale = 1.0 / from_products, log_scale + math.log(from_products)
            from_products = 0.0
            for product in range(products):
                chances[product] *= scale * sums[product]
                from_products += chances[product]
                sums[product] = 0.0

        from_rows = 0.0
        if present < series or checkerboard:
            for row in range(len(rows)):
                chance, i = mass[law, row], 0
                while i < series and chance > 0.0:
                    chance, i = chance * shares[offsets[i] + rows[row, i]], i + 1
                from_rows += chance
        elif 0 <= cases[case, series] < len(rows):
            from_rows = mass[law, cases[case, series]]
        if from_rows > 0.0 and log_scale != 0.0:
            from_products, log_scale = from_products * math.exp(log_scale), 0.0
        out[case] = math.log(from_rows + from_products) + log_scale if present else math.nan


@device(inline=True, reassociate=True)
def _add_product(
    offsets: In, factors: In, weight: float, series: In, table: Out, spare: Out
) -> None:
    """Add an outer product, which grows in place from the last series, to a table in C order."""
    spare[0], filled = weight, 1
    for axis in range(len(series) - 1, -1, -1):
        first, last = offsets[series[axis]], offsets[series[axis] + 1]
        for b in range(last - first - 1, -1, -1):
            chance, copy, sums = factors[first + b], spare[b * filled :], table[b * filled :]
            if axis:
                for cell in range(filled):
                    copy[cell] = chance * spare[cell]
            else:
                for cell in range(filled):
                    sums[cell] += chance * spare[cell]
        filled *= last - first


@device(inline=True, reassociate=True)
def _move_table(offsets: In, source: In, target: In, series: In, table: Out, spare: Out) -> None:
    """Apply the checkerboard copula along each axis of a table."""
    inner = len(table)
    for axis in range(len(series)):
        first, last = offsets[series[axis]], offsets[series[axis] + 1]
        outer, inner = inner, inner // (last - first)
        for cell in range(len(table)):
            spare[cell], table[cell] = table[cell], 0.0
        for old in range(last - first):
            for new in range(last - first):
                moved = _moved(source, target, first, first + old, first + new)
                for start in range(0, len(table) if moved > 0.0 else 0, outer):
                    for cell in range(start, start + inner):
                        table[cell + new * inner] += moved * spare[cell + old * inner]


@kernel(parallel=True)
def tabulate(
    task: int, tasks: int, offsets: In, rows: In, checkerboard: bool, laws: Laws, series: In,
    tables: Out,
) -> None:  # fmt: skip
    """Write each law's table of the given series as a line of `tables`, which start at zero."""
    mass, weights, factors, source, target = laws
    spare = np.empty(tables.shape[1])
    start, stop = share(len(tables), task, tasks)
    for law in range(start, stop):
        table = tables[law]
        for row in range(len(rows)):
            cell = 0
            for axis in range(len(series)):
                i = series[axis]
                cell = cell * (offsets[i + 1] - offsets[i]) + rows[row, i]
            table[cell] += mass[law, row]
        for product in range(weights.shape[1]):
            weight = weights[law, product]
            _add_product(offsets, factors[law, :, product], weight, series, table, spare)
        if checkerboard:
            _move_table(offsets, source[law], target[law], series, table, spare)
