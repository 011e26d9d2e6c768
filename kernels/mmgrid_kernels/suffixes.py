"""The tree of counted suffixes: surveying a level, pooling counts and pruning.

Counts are sparse rows (``starts``, ``symbols``, ``frequencies``), one for each context, sorted
newest symbol first. So a suffix is a run of rows, and its counts are a run of entries.
"""

import numpy as np

from mmgrid_kernels.descriptions import log_gamma
from mmgrid_kernels.elementary import log
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share

#: What a node is when it is not a leaf, whose label is its part.
INNER, ABSENT = -1, -2
#: The rows of a survey.
TOTAL, FIT, CODE, ESCAPE, SHORT_FIT = range(5)


@device(inline=True)
def _gather(
    symbols: In, frequencies: In, start: int, stop: int, sums: Out, seen: Out, distinct: int
) -> int:
    """Add a run of entries to `sums`, listing new symbols after the `distinct` in `seen`."""
    for entry in range(np.uint64(start), np.uint64(stop)):
        symbol = np.uint32(symbols[entry])
        seen[np.uint64(distinct)] = symbol
        distinct += sums[symbol] == 0
        sums[symbol] += frequencies[entry]
    return distinct


@device
def _survey_block(
    contexts: In, column: int, starts: In, symbols: In, frequencies: In, alphabet_size: int,
    pseudo_count: float, logs: In, whole: bool, lows: In, highs: In, begin: int, end: int,
    heads: Out, children: Out, modes: Out, survey: Out,
) -> None:  # fmt: skip
    # Padding keeps the scratch of two threads off one cache line.
    sums = np.zeros(alphabet_size + 16, np.int64)
    seen = np.empty(alphabet_size + 32, np.int32)
    prior = alphabet_size * pseudo_count
    for node in range(begin, end):
        low, high = lows[node], highs[node]
        distinct = _gather(symbols, frequencies, starts[low], starts[high], sums, seen, int64(0))
        total, mode, fit, code = 0, 0, 0.0, 0.0
        for i in range(distinct):
            count = sums[seen[i]]
            total += count
            mode = max(mode, count * alphabet_size + alphabet_size - 1 - seen[i])
            if count < len(logs):
                fit -= logs[count, 0]
                code -= logs[count, 1]
            else:
                fit -= count * log(float(count))
                code -= log_gamma(count + pseudo_count) - log_gamma(pseudo_count)
        if total < len(logs):
            fit += logs[total, 0]
            code += logs[total, 2]
        else:
            fit += total * log(float(total))
            code += log_gamma(total + prior) - log_gamma(prior)

        escape, short_fit, found = 0.0, 0.0, 0
        if column >= 0 and distinct + whole > 1:
            if contexts[low, column] < 0:  # the one row whose history ends here
                short = 0
                for entry in range(starts[low], starts[low + 1]):
                    count, own = sums[symbols[entry]], frequencies[entry]
                    short += own
                    short_fit += own * log(total / count)
                    escape += log_gamma(count - own + pseudo_count)
                    escape -= log_gamma(count + pseudo_count)
                escape += log_gamma(total + prior) - log_gamma(total - short + prior)
            previous = -1
            for row in range(np.uint64(low), np.uint64(high)):
                head = contexts[row, np.uint64(column)] != previous
                previous = contexts[row, np.uint64(column)]
                heads[row] = head
                found += head
        for i in range(distinct):
            sums[seen[i]] = 0
        children[node], modes[node] = found, alphabet_size - 1 - mode % alphabet_size
        survey[TOTAL, node], survey[FIT, node], survey[CODE, node] = total, fit, code
        survey[ESCAPE, node], survey[SHORT_FIT, node] = escape, short_fit


@kernel(parallel=True)
def survey_level(
    task: int, tasks: int, contexts: In, column: int, starts: In, symbols: In, frequencies: In,
    alphabet_size: int, pseudo_count: float, logs: In, whole: bool, lows: In, highs: In,
    heads: Out, children: Out, modes: Out, survey: Out,
) -> None:  # fmt: skip
    """Describe the nodes that are the runs ``lows:highs`` of rows, and find their children.

    `heads` marks the first row of each child. Children differ in `column` of `contexts`; there are
    none if it is negative, nor, unless `whole`, below a node that one symbol always follows.
    For small counts c, `logs` holds c ln c, ln (alpha)_c and ln (A alpha)_c, in rising factorials.
    """
    begin, end = share(len(lows), task, tasks)
    _survey_block(
        contexts, column, starts, symbols, frequencies, alphabet_size, pseudo_count, logs,
        whole, lows, highs, begin, end, heads, children, modes, survey,
    )  # fmt: skip


@kernel
def pool(
    symbols: In, frequencies: In, alphabet_size: int, begins: In, ends: In, bounds: In,
    starts: Out, pooled_symbols: Out, pooled: Out,
) -> None:  # fmt: skip
    """Sum the runs ``begins[i]:ends[i]`` of entries, for i in each run of `bounds`, into rows."""
    sums = np.zeros(alphabet_size, np.int64)
    seen = np.empty(alphabet_size + 1, np.int32)
    used = starts[0]
    for group in range(len(bounds) - 1):
        distinct = int64(0)
        for i in range(bounds[group], bounds[group + 1]):
            distinct = _gather(symbols, frequencies, begins[i], ends[i], sums, seen, distinct)
        if distinct * distinct > 2 * alphabet_size:  # scanning is cheaper than sorting
            distinct = 0
            for symbol in range(alphabet_size):
                seen[distinct] = symbol
                distinct += sums[symbol] > 0
        for i in range(distinct):
            symbol, place = seen[i], i
            while place > 0 and seen[place - 1] > symbol:
                seen[place] = seen[place - 1]
                place -= 1
            seen[place] = symbol
        for i in range(distinct):
            pooled_symbols[used], pooled[used] = seen[i], sums[seen[i]]
            sums[seen[i]] = 0
            used += 1
        starts[group + 1] = used


@kernel
def prune(first: In, levels: In, escapes: In, rates: In, costs: Out, labels: Out) -> None:
    """Choose the cheapest subtree, given what each node `costs` as a leaf, and mark the others.

    A leaf at depth d pays ``rates[d, 0]`` more. An inner node pays ``rates[d, 1]`` and its escape.
    The labels of nodes that are not leaves become INNER or ABSENT.
    """
    for depth in range(len(levels) - 2, -1, -1):
        for node in range(levels[depth], levels[depth + 1]):
            cost = costs[node] + rates[depth, 0]
            if first[node] < first[node + 1]:
                split = escapes[node] + rates[depth, 1]
                for child in range(first[node], first[node + 1]):
                    split += costs[child]
                if split < cost:
                    cost, labels[node] = split, INNER
            costs[node] = cost
    for node in range(len(labels)):
        if labels[node] != INNER:
            for child in range(first[node], first[node + 1]):
                labels[child] = ABSENT
