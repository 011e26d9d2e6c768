"""Code lengths in nats, and the two moves that shorten them: relabelling nodes and merging parts.

The Dirichlet code of counts c_a with total N, over A symbols with pseudo-count alpha, has length
ln (A alpha)_N - sum_a ln (alpha)_(c_a), where (x)_n = Gamma(x + n) / Gamma(x).
"""

import math

import numpy as np

from mmgrid_kernels.elementary import log, polynomial
from mmgrid_kernels.intrinsics import bits_float, float_bits
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share

#: A label travels in the lowest bits of its cost, so that one integer minimum finds both.
MAX_LABELS = 1 << 10

_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@device(inline=True)
def log_gamma(x: float) -> float:
    """Return ln Gamma(x) for x > 0 without a branch: Stirling's series at x + 6, good to 1e-11."""
    z, pair = x + 6.0, x * (x + 5.0)
    series = polynomial(1.0 / (z * z), _STIRLING) / z
    rising = pair * (pair + 4.0) * (pair + 6.0)  # x (x + 1) ... (x + 5)
    return (z - 0.5) * log(z) - z + _LOG_ROOT_TWO_PI + series - log(rising)


@device(reassociate=True)
def _log_rising(x: float, counts: In) -> float:
    """Return the sum of ln (x)_c over `counts`."""
    total, origin = 0.0, log_gamma(x)
    for i in range(len(counts)):
        total += log_gamma(x + counts[i]) - origin
    return total


@kernel
def dirichlet_lengths(
    frequencies: In, totals: In, alphabet_size: int, pseudo_counts: In, out: Out
) -> None:
    """Sum the Dirichlet code over rows, given their entries and totals, at each pseudo-count."""
    for i in range(len(out)):
        alpha = pseudo_counts[i]
        out[i] = _log_rising(alphabet_size * alpha, totals) - _log_rising(alpha, frequencies)


@device
def _label_block(
    starts: In, symbols: In, frequencies: In, surprises: In, prices: In, costs: Out, labels: Out
) -> None:
    n_parts = len(prices)
    sums = np.empty(n_parts + 16)
    for node in range(len(costs)):
        for part in range(n_parts):
            sums[part] = prices[part]
        for entry in range(starts[node], starts[node + 1]):
            count, symbol = float(frequencies[entry]), np.uint32(symbols[entry])
            for part in range(n_parts):
                sums[part] += count * surprises[symbol, part]
        best = float_bits(math.inf)
        for part in range(n_parts):  # floats that are not negative sort as their bits do
            best = min(best, float_bits(sums[part]) & -MAX_LABELS | part)
        costs[node], labels[node] = bits_float(best & -MAX_LABELS), best & (MAX_LABELS - 1)


@kernel(parallel=True)
def cheapest_labels(
    task: int, tasks: int, starts: In, symbols: In, frequencies: In, surprises: In, prices: In,
    costs: Out, labels: Out,
) -> None:  # fmt: skip
    """Give each row the part that minimises ``prices[part] + counts @ surprises[:, part]``."""
    a, b = share(len(costs), task, tasks)
    _label_block(
        starts[a : b + 1], symbols, frequencies, surprises, prices, costs[a:b], labels[a:b]
    )


@device
def _merge_costs(table: In, own: In, offsets: In, signs: In, part: int, n: int, costs: Out) -> None:
    """Work out what merging `part` with each of the first `n` parts adds to the description."""
    for other in range(n):
        costs[part, other] = 0.0
    for row in range(len(table)):
        if table[row, part] > 0:
            shifted, sign = table[row, part] + offsets[row], signs[row]
            alone = own[row, part] - log_gamma(offsets[row])
            for other in range(n):
                together = log_gamma(shifted + table[row, other])
                costs[part, other] += sign * (together - own[row, other] - alone)
    for other in range(n):
        costs[other, part] = costs[part, other]
    costs[part, part] = math.inf


@device
def _argmin(values: In, n: int) -> int:
    least = int64(0)
    for i in range(1, n):
        if values[i] < values[least]:
            least = i
    return least


@kernel
def agglomerate(table: Out, offsets: In, signs: In, merges: Out, changes: Out) -> None:
    """Merge the cheapest pair of columns of `table` until one is left, and list the merges.

    A column costs the sum over its rows of ``signs * ln (offsets)_table``; merging adds them.
    A merge is listed as the column kept, the column gone, and their entries in the last row.
    """
    n_rows, n = table.shape
    own, costs, least = np.empty((n_rows, n)), np.empty((n, n)), np.empty(n)
    names, nearest = np.empty(n, np.int64), np.empty(n, np.int64)
    for row in range(n_rows):
        for part in range(n):
            own[row, part] = log_gamma(table[row, part] + offsets[row])
    for part in range(n):
        _merge_costs(table, own, offsets, signs, part, part, costs)
        names[part], nearest[part] = part, -1
    for step in range(n - 1):
        for part in range(n):
            if nearest[part] < 0:
                nearest[part] = _argmin(costs[part], n)
            least[part] = costs[part, nearest[part]]
        part = _argmin(least, n)
        kept, gone = min(part, nearest[part]), max(part, nearest[part])
        merges[step, 0], merges[step, 1], changes[step] = names[kept], names[gone], least[part]
        merges[step, 2], merges[step, 3] = table[n_rows - 1, kept], table[n_rows - 1, gone]

        n -= 1  # the last column fills the hole, so that the loops over parts stay dense
        for row in range(n_rows):
            if table[row, gone] > 0:
                table[row, kept] += table[row, gone]
                own[row, kept] = log_gamma(table[row, kept] + offsets[row])
            table[row, gone], own[row, gone] = table[row, n], own[row, n]
        for part in range(n):
            costs[gone, part] = costs[part, gone] = costs[n, part]
        costs[gone, gone], names[gone], nearest[gone] = math.inf, names[n], nearest[n]
        _merge_costs(table, own, offsets, signs, kept, n, costs)
        for part in range(n):
            if part == kept or nearest[part] == kept or nearest[part] == gone:
                nearest[part] = -1
            else:
                other = gone if nearest[part] == n else nearest[part]
                nearest[part] = kept if costs[part, kept] < costs[part, other] else other
