"""Counting words: a symbol with up to `order` symbols before it, back to the nearest gap.

A word is held as a row of 63-bit *limbs*. Its digits, from the most significant, are the context
from newest to oldest and then the symbol itself. A digit is a code plus one, and 0 where the
history has run out, so in sorted order the words that end alike are adjacent.

Where all words fit in a table, word (context, a) is counted in cell ``node * A + a``. Nodes are
numbered as in a heap: the empty context is 0, and an older symbol c leads to ``node * A + c + 1``.

Incrementing cells is the one step that cannot vectorise. With few symbols, a table of slightly
longer *windows* still fits the cache. Counting a window at every second or fourth position divides
that step by as much, and each window later stands for all the words in it.
"""

import numpy as np

from mmgrid_kernels import tally
from mmgrid_kernels.intrinsics import array_at, on_stack
from mmgrid_kernels.jit import In, Out, device, int64, kernel, share

LIMB_BITS = 63
_BLOCK = 4096
_QUADS = _BLOCK // 4


@kernel(parallel=True)
def count_cells(
    task: int, tasks: int, codes: In, order: int, size: int, stride: int, private: Out, totals: Out
) -> None:
    """Count the words that end at ``codes[order:]``.

    The table has the words' cells and one for gaps. If `stride` is not 1 but 2 or 4, codes are
    bytes, and it then has the windows of ``order + stride`` symbols, in lexicographic order.
    """
    first, stop = share(len(codes) - order, task, tasks)
    buffer, weights = on_stack(_BLOCK, np.uint32), np.zeros(order + 4, np.uint32)
    weights[order], weight, first_cell = 1, 1, 0
    for lag in range(order):
        weight *= size
        weights[lag], first_cell = weight, first_cell + weight
    spare, stream = first_cell + weight * size, (int64(0), int64(0))
    for start in range(first, stop, _BLOCK):
        block = codes[start : min(start + _BLOCK, stop) + order]
        least = codes.dtype.type(0)
        for i in range(len(block)):
            least = min(least, block[i])
        # The last block is left to the plain way, so that no read of four bytes runs past it.
        if stride > 1 and least >= 0 and start + _BLOCK + 4 <= stop:
            cells = buffer[: _BLOCK // stride]
            for phase in range(4 // stride):
                address = int64(block.ctypes.data) + phase * stride
                _index_windows(address, order + stride, size, spare + 1, cells[phase * _QUADS :])
        else:
            cells = buffer[: len(block) - order]
            _add_weighted(block, order, weights, first_cell, cells)
            if least < 0:
                _mend_gaps(block, order, size, spare, cells)
        tally.add(private, totals, task, cells, (stream, stream))


@device(inline=True)
def _index_windows(address: int, length: int, size: int, offset: int, cells: Out) -> None:
    """Index the window at every fourth byte of a block, taking four symbols in each lane."""
    base, lanes = np.uint32(size), on_stack(_QUADS, np.uint32)
    square = np.uint32(base * base)
    for i in range(_QUADS):
        cells[i] = 0
    for done in range(-(-length % 4), length, 4):
        # If the first four are too many, the shift drops the newest and puts zeros before.
        quads, shift = array_at(address + max(done, 0), _QUADS, np.uint32), 8 * max(-done, 0) & 31
        # In one loop, the lanes would be of 64 bits.
        for i in range(_QUADS):
            lanes[i] = quads[i] << shift
        for i in range(_QUADS):
            lanes[i] = (lanes[i] & 0x00FF00FF) * base + (lanes[i] >> 8 & 0x00FF00FF)
        for i in range(_QUADS):
            cells[i] = (cells[i] * square + (lanes[i] & 0xFFFF)) * square + (lanes[i] >> 16)
    for i in range(_QUADS):
        cells[i] += offset


@device
def _add_weighted(codes: In, order: int, weights: In, offset: int, cells: Out) -> None:
    """Index every word as if it had no gap. A weighted sum vectorises; a rolling one does not."""
    for i in range(len(cells)):
        cells[i] = offset
    for lag in range(0, order + 1, 4):
        a, b = codes[lag:], codes[min(lag + 1, order) :]
        c, d = codes[min(lag + 2, order) :], codes[min(lag + 3, order) :]
        u, v, w, x = weights[lag], weights[lag + 1], weights[lag + 2], weights[lag + 3]
        for i in range(len(cells)):
            cells[i] += a[i] * u + b[i] * v + c[i] * w + d[i] * x


@device
def _mend_gaps(codes: In, order: int, size: int, spare: int, cells: Out) -> None:
    """Index each gap again, and the words that reach back to it."""
    t = 0
    while t < len(codes):
        if codes[np.uint64(t)] >= 0:
            t += 1
            continue
        if t >= order:
            cells[t - order] = spare
        t += 1
        row, weight, stop = 0, size, min(t + order, len(codes))
        while t < stop and codes[t] >= 0:
            if t >= order:
                cells[t - order] = row + codes[t]
            row += (codes[t] + 1) * weight
            weight *= size
            t += 1


@kernel
def list_cells(cells: In, order: int, size: int, bits: int, words: Out, frequencies: Out) -> None:
    """Write the occupied cells as sorted words of one limb. The outputs need one spare entry."""
    top = (LIMB_BITS // bits - 1) * bits
    node, depth, context, found = 0, 0, 0, 0
    while True:
        row = cells[node * size :]
        for symbol in range(size):
            words[np.uint64(found)] = context | (symbol + 1) << (top - order * bits)
            frequencies[np.uint64(found)] = row[symbol]
            found += row[symbol] > 0
        if depth < order:
            node, depth = node * size + 1, depth + 1
        else:  # back up to the deepest node that has a next sibling
            while depth and (context >> (top - (depth - 1) * bits)) & ((1 << bits) - 1) == size:
                context -= size << (top - (depth - 1) * bits)
                node, depth = (node - 1) // size, depth - 1
            if not depth:
                return
            node += 1
        context += 1 << (top - (depth - 1) * bits)


@kernel(parallel=True)
def pack_words(task: int, tasks: int, codes: In, order: int, bits: int, words: Out) -> None:
    """Write the words that end at ``codes[order:]``. A gap gives a row of zeros."""
    start, stop = share(len(words), task, tasks)
    for limb in range(words.shape[1]):
        _pack_limb(codes[start : stop + order], order, bits, limb, words[start:stop])


@device
def _pack_limb(codes: In, order: int, bits: int, limb: int, words: Out) -> None:
    digits = LIMB_BITS // bits
    lag, top = limb * digits, (digits - 1) * bits
    held = min(order - lag, digits)
    mask = ((1 << held * bits) - 1) << (digits - held) * bits
    weight = 1 << (top - held * bits) if held < digits else 0  # of the symbol, in the last limb
    window, run = 0, 0
    for t in range(len(codes)):
        digit = codes[t] + 1
        if t >= order:
            words[np.uint64(t - order), limb] = (window & mask) | digit * weight if digit else 0
        run = run + 1 if digit else 0
        window = window >> bits | (codes[np.uint64(t - lag)] + 1) << top if run > lag else 0


@kernel(parallel=True)
def count_changes(task: int, tasks: int, words: In, shift: int, changes: Out) -> None:
    """Count, in each task's share, the words that differ from the one before.

    The last `shift` bits of a word are ignored, and the first word counts as a change.
    """
    start, stop = share(len(words), task, tasks)
    changes[task] = _list_changes(words, shift, start, stop, changes[:0])


@kernel(parallel=True)
def list_changes(task: int, tasks: int, words: In, shift: int, places: In, out: Out) -> None:
    """Write the positions that `count_changes` counted, task t's from ``places[t]`` on."""
    start, stop = share(len(words), task, tasks)
    _list_changes(words, shift, start, stop, out[places[task] : places[task + 1]])


@device
def _list_changes(words: In, shift: int, start: int, stop: int, out: Out) -> int:
    found, last = 0, words.shape[1] - 1
    if start == 0 < stop:
        found = start = 1
        if len(out):
            out[0] = 0
    later, earlier = words[start:stop], words[start - 1 : stop]
    for i in range(len(later)):
        difference = (later[i, last] ^ earlier[i, last]) >> shift
        for limb in range(last):
            difference |= later[i, limb] ^ earlier[i, limb]
        if found < len(out):
            out[np.uint64(found)] = start + i
        found += difference != 0
    return found


@kernel(parallel=True)
def add_words(
    task: int,
    tasks: int,
    left: In,
    left_weights: In,
    right: In,
    right_weights: In,
    cuts: Out,
    words: Out,
    sums: Out,
) -> None:
    """Merge two sorted lists of distinct words, summing the weights of those in both.

    Task t takes the lists from ``cuts[0, t]`` and ``cuts[1, t]``, writes from the sum of these, and
    leaves the number of words it wrote in ``cuts[2, t]``.
    """
    i, j = cuts[0, task], cuts[1, task]
    lower, upper = left[i : cuts[0, task + 1]], right[j : cuts[1, task + 1]]
    cuts[2, task] = _add_words(
        lower, upper, left_weights[i:], right_weights[j:], words[i + j :], sums[i + j :]
    )


@device
def _add_words(
    left: In, right: In, left_weights: In, right_weights: In, words: Out, sums: Out
) -> int:
    i = j = found = np.uint64(0)
    limbs = words.shape[1]
    while i < len(left) and j < len(right):
        a, b, limb = left[i, 0], right[j, 0], 1
        words[found, 0] = min(a, b)
        while limb < limbs and a == b:
            a, b, limb = left[i, limb], right[j, limb], limb + 1
        for limb in range(1, limbs):
            words[found, limb] = left[i, limb] if a <= b else right[j, limb]
        # Arithmetic in place of branches, which would go either way at random.
        sums[found] = left_weights[i] * (a <= b) + right_weights[j] * (b <= a)
        i, j, found = i + np.uint64(a <= b), j + np.uint64(b <= a), found + np.uint64(1)
    for rest, weights in ((left[i:], left_weights[i:]), (right[j:], right_weights[j:])):
        for row in range(len(rest)):
            for limb in range(limbs):
                words[found, limb] = rest[row, limb]
            sums[found] = weights[row]
            found += np.uint64(1)
    return int(found)


@kernel(parallel=True)
def read_codes(task: int, tasks: int, words: In, bits: int, first: int, codes: Out) -> None:
    """Write each word's digits from `first` on as a row of codes, in reverse: oldest first."""
    start, stop = share(len(words), task, tasks)
    _read_codes(words[start:stop], bits, first, codes[start:stop])


@device
def _read_codes(words: In, bits: int, first: int, codes: Out) -> None:
    digits, width = LIMB_BITS // bits, codes.shape[1]
    for start in range(0, len(words), _BLOCK // 4):
        source, target = words[start : start + _BLOCK // 4], codes[start:]
        for column in range(width):
            limb, place = divmod(first + width - 1 - column, digits)
            shift = (digits - 1 - place) * bits
            for i in range(len(source)):
                digit = (source[i, np.uint64(limb)] >> shift) & ((1 << bits) - 1)
                target[i, column] = digit - 1


@kernel(parallel=True)
def write_codes(task: int, tasks: int, codes: In, bits: int, first: int, words: Out) -> None:
    """Add rows of codes to the words as the digits from `first` on: the inverse of `read_codes`."""
    start, stop = share(len(words), task, tasks)
    _write_codes(codes[start:stop], bits, first, words[start:stop])


@device
def _write_codes(codes: In, bits: int, first: int, words: Out) -> None:
    digits, width = LIMB_BITS // bits, codes.shape[1]
    for start in range(0, len(words), _BLOCK // 4):
        source, target = codes[start : start + _BLOCK // 4], words[start:]
        for column in range(width):
            limb, place = divmod(first + width - 1 - column, digits)
            shift = (digits - 1 - place) * bits
            for i in range(len(source)):
                target[i, np.uint64(limb)] |= (source[i, column] + 1) << shift


@kernel(parallel=True)
def number_states(task: int, tasks: int, contexts: In, size: int, numbers: Out) -> None:
    """Write the number that each context spells in base `size`, or -1 if it starts in a gap."""
    start, stop = share(len(contexts), task, tasks)
    _number_states(contexts[start:stop], size, numbers[start:stop])


@device
def _number_states(contexts: In, size: int, numbers: Out) -> None:
    for row in range(len(contexts)):
        number = 0
        for column in range(contexts.shape[1]):
            number = number * size + contexts[row, column]
        numbers[row] = -1 if contexts.shape[1] and contexts[row, 0] < 0 else number
