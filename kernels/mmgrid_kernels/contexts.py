"""Counting words: a symbol with up to `order` symbols before it, back to the nearest gap.

A word is held as a row of 63-bit *limbs*. Its digits, from the most significant, are the context
from newest to oldest and then the symbol itself. A digit is a code plus one, and 0 where the
history has run out, so in sorted order the words that end alike are adjacent.
"""

import numpy as np

from mmgrid_kernels.jit import In, Out, device, kernel, share

LIMB_BITS = 63
_BLOCK = 1024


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
def list_changes(
    task: int, tasks: int, words: In, shift: int, places: In, out: Out, changes: Out
) -> None:
    """Count, in each task's share, the words that differ from the one before.

    The last `shift` bits of a word are ignored, and the first word counts as a change. Task t
    writes their positions to ``out[places[t]:places[t + 1]]``, as far as there is room.
    """
    start, stop = share(len(words), task, tasks)
    changes[task] = _list_changes(words, shift, start, stop, out[places[task] : places[task + 1]])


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
def count_runs(task: int, tasks: int, cuts: In, words: Out, lengths: Out, found: Out) -> None:
    """Keep one word of each run, in place, with the run's length.

    Task t takes the words from ``cuts[t]``, writes from there, and leaves how many in `found`.
    """
    own, out = words[cuts[task] : cuts[task + 1]], lengths[cuts[task] :]
    place, length = np.uint64(0), 0
    for i in range(len(own)):
        word = own[i]
        new = word != own[place]
        place, length = place + np.uint64(new), 1 if new else length + 1
        own[place], out[place] = word, length
    found[task] = place + np.uint64(len(own) > 0)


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
    for start in range(0, len(words), _BLOCK):
        source, target = words[start : start + _BLOCK], codes[start:]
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
    for start in range(0, len(words), _BLOCK):
        source, target = codes[start : start + _BLOCK], words[start:]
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
