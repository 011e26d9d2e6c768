"""Walking a context tree: the law after each history, scores, simulation and the flow of mass.

Nodes are numbered level by level from the root, 0. The children of a node are
``first[node]:first[node + 1]``, in order of ``symbols``, the older symbol that each adds.
Laws are sparse rows: P(a | law) is ``floors[law]``, plus ``excess[entry]`` if the row lists a.
A negative code is a gap.
"""

import numpy as np

from mmgrid_kernels.bisection import first_at_least
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share

# Up to this length, comparing with every entry beats the mispredictions of a binary search.
_SHORT_ROW = 16
# A step never increases the distance between two laws, so no later step changes more than this.
_STEADY = 1e-14


@device(inline=True)
def _find(symbols: In, start: int, stop: int, symbol: int) -> int:
    """Return the place of a symbol in the ascending run ``symbols[start:stop]``, or -1."""
    place = start + symbol  # right whenever no smaller symbol is absent
    if start == stop:
        place = -1
    elif symbols[np.uint64(min(place, stop - 1))] != symbol:
        place = first_at_least(symbols, start, stop - start, symbol)
        place = place if symbols[np.uint64(place)] == symbol else -1
    return min(place, stop - 1)


@device(inline=True)
def walk(first: In, symbols: In, codes: In, t: int, node: int) -> int:
    """Descend from `node` by ``codes[t - 1]``, ``codes[t - 2]``, ... as far as the tree goes."""
    child = node
    while child >= 0:
        node, t = child, t - 1
        code = codes[np.uint64(t)] if t >= 0 else -1
        child = (
            _find(symbols, first[np.uint64(node)], first[np.uint64(node + 1)], code)
            if code >= 0
            else -1
        )
    return node


@kernel(parallel=True)
def locate(task: int, tasks: int, first: In, symbols: In, histories: In, nodes: Out) -> None:
    """Find the longest known suffix of each row of `histories`."""
    start, stop = share(len(nodes), task, tasks)
    for row in range(start, stop):
        nodes[row] = walk(first, symbols, histories[row], histories.shape[1], int64(0))


@kernel
def spell(parents: In, symbols: In, depths: In, nodes: In, contexts: Out) -> None:
    """Write each node's context at the end of its row."""
    for row in range(len(nodes)):
        node = nodes[row]
        for column in range(contexts.shape[1] - depths[node], contexts.shape[1]):
            contexts[row, column], node = symbols[node], parents[node]


@device(inline=True)
def _roll(key: int, known: int, code: int, bits: int, reach: int) -> tuple[int, int]:
    """Shift a code into the key of the last `reach` codes, `known` of which follow any gap."""
    if code < 0:
        return 0, 0
    return (key | int64(code) << (bits * reach)) >> bits, known + 1


@device(inline=True)
def _prime(codes: In, t: int, bits: int, reach: int) -> tuple[int, int]:
    key, known = 0, 0
    for before in range(max(0, t - reach), t):
        key, known = _roll(key, known, codes[before], bits, reach)
    return key, known


@device(inline=True)
def _law_at(
    first: In, symbols: In, law_of: In, jump: int, reach: int, known: int, codes: In, t: int
) -> int:
    """Return the law after ``codes[:t]``, given the jump of its key."""
    if known < reach:
        return law_of[walk(first, symbols, codes, t, int64(0))]
    return jump if jump >= 0 else law_of[walk(first, symbols, codes, t - reach, int64(~jump))]


@device
def _laws_block(
    first: In, symbols: In, law_of: In, jumps: In, bits: int, reach: int,
    codes: In, start: int, laws: Out,
) -> None:  # fmt: skip
    key, known = _prime(codes, start, bits, reach)
    for i in range(len(laws)):
        t = start + i
        law = _law_at(first, symbols, law_of, jumps[np.uint64(key)], reach, known, codes, t)
        laws[i] = law
        if t < len(codes):
            key, known = _roll(key, known, codes[np.uint64(t)], bits, reach)


@kernel(parallel=True)
def laws_at(
    task: int, tasks: int, first: In, symbols: In, law_of: In, jumps: In, bits: int, reach: int,
    codes: In, offset: int, laws: Out,
) -> None:  # fmt: skip
    """Set ``laws[i]`` to the law that follows ``codes[:offset + i]``.

    `jumps` spares the first `reach` steps of each walk. Its key is the last `reach` codes, of
    `bits` bits each and the newest highest; it holds the law, or ``~node`` if the walk goes on.
    """
    start, stop = share(len(laws), task, tasks)
    _laws_block(first, symbols, law_of, jumps, bits, reach, codes, offset + start, laws[start:stop])


@kernel(parallel=True)
def score(
    task: int, tasks: int, starts: In, symbols: In, logs: In, log_floors: In, table: In,
    laws: In, codes: In, at_gap: float, out: Out,
) -> None:  # fmt: skip
    """Look up the log-probability of each code under its law: in `table`, unless that is empty."""
    start, stop = share(len(out), task, tasks)
    for t in range(np.uint64(start), np.uint64(stop)):
        law = np.uint64(np.uint32(laws[t]))
        if codes[t] < 0:
            out[t] = at_gap
        elif len(table):
            out[t] = table[law, np.uint32(codes[t])]
        else:
            entry = _find(symbols, starts[law], starts[law + np.uint64(1)], codes[t])
            out[t] = logs[entry] if entry >= 0 else log_floors[law]


@device(inline=True)
def _draw(cumulative: In, start: int, stop: int, uniform: float) -> int:
    """Return the first entry of a row whose cumulative excess is above `uniform`, or `stop`."""
    while stop - start > _SHORT_ROW:
        middle = (start + stop) >> 1
        if cumulative[middle] <= uniform:
            start = middle + 1
        else:
            stop = middle
    entry = start
    for other in range(start, stop):
        entry += cumulative[np.uint64(other)] <= uniform
    return entry


@device
def _simulate_path(
    first: In, symbols: In, law_of: In, jumps: In, bits: int, reach: int,
    starts: In, outcomes: In, cumulative: In, floors: In, alphabet_size: int,
    uniforms: In, offset: int, codes: Out,
) -> None:  # fmt: skip
    key, known = _prime(codes, offset, bits, reach)
    for i in range(len(uniforms)):
        t = offset + i
        law = _law_at(first, symbols, law_of, jumps[np.uint64(key)], reach, known, codes, t)
        stop = starts[law + 1]
        entry = _draw(cumulative, starts[law], stop, uniforms[i])
        if entry < stop:
            code = outcomes[np.uint64(entry)]
        elif floors[law] > 0:
            code = min(int((1.0 - uniforms[i]) / floors[law]), alphabet_size - 1)
        else:  # rounding left the row's sum just under 1
            code = outcomes[stop - 1]
        codes[t] = code
        key, known = _roll(key, known, code, bits, reach)


@kernel(parallel=True)
def simulate(
    task: int, tasks: int, first: In, symbols: In, law_of: In, jumps: In, bits: int, reach: int,
    starts: In, outcomes: In, cumulative: In, floors: In, alphabet_size: int,
    uniforms: In, offset: int, paths: Out,
) -> None:  # fmt: skip
    """Continue each row of `paths` from column `offset`, a symbol for each of its `uniforms`."""
    start, stop = share(len(paths), task, tasks)
    for path in range(start, stop):
        _simulate_path(
            first, symbols, law_of, jumps, bits, reach,
            starts, outcomes, cumulative, floors, alphabet_size,
            uniforms[path], offset, paths[path],
        )  # fmt: skip


@kernel
def running_sums(starts: In, values: In, out: Out) -> None:
    """Cumulate `values` within each sparse row."""
    for row in range(len(starts) - 1):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry]
            out[entry] = total


@kernel
def advance(
    parents: In, prefixes: In, floors: In, starts: In, targets: In, excess: In,
    mass: Out, forecasts: Out,
) -> int:  # fmt: skip
    """Move `mass` over an automaton's states, and write the law of each symbol drawn in a row of
    `forecasts`. Stop early once the mass is steady; return the number of steps taken.

    A state's listed symbols send ``excess`` to ``targets``. Its floor goes to every symbol, so it
    is summed over subtrees: the state s·a gets the floors below s, less what its children get.
    The states after the root are the single symbols.
    """
    n = len(mass)
    moved, below = np.empty(n), np.empty(n)
    for step in range(len(forecasts)):
        for state in range(n):
            moved[state], below[state] = 0.0, floors[state] * mass[state]
        if floors[0] > 0:
            _sum_subtrees(parents, below)
            for state in range(1, n):
                moved[state] += below[np.uint64(prefixes[state])]
                moved[np.uint64(parents[state])] -= below[np.uint64(prefixes[state])]
            moved[0] = 0.0
        for state in range(n):
            weight = mass[state]
            if weight != 0:
                for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
                    moved[np.uint64(targets[entry])] += weight * excess[entry]
        change = 0.0
        for state in range(n):
            change += abs(moved[state] - mass[state])
            mass[state] = moved[state]
        _sum_subtrees(parents, moved)
        for symbol in range(forecasts.shape[1]):
            forecasts[step, symbol] = max(moved[1 + symbol], 0.0)
        if change < _STEADY:
            return step + 1
    return len(forecasts)


@device
def _sum_subtrees(parents: In, values: Out) -> None:
    for node in range(len(values) - 1, 0, -1):
        values[np.uint64(parents[node])] += values[np.uint64(node)]
