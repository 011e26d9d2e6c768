"""Paths of coupled chains: the key that follows one, and its continuation at random.

A path is (series + 1, times), with the joint symbols last.
"""

from typing import NamedTuple

import numpy as np

from mmgrid_kernels.coupled import Model, couple_key, interval
from mmgrid_kernels.coupling import Laws
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.mixture import Terms, joint_symbol
from mmgrid_kernels.row_index import probe
from mmgrid_kernels.trees import walk


class Forest(NamedTuple):
    """The context trees of all chains, end to end."""

    first: In
    symbols: In
    law_of: In
    roots: In  # (chains,)
    series: In  # (chains,): the line of a path that each chain reads


class Memory(NamedTuple):
    """For each task, the keys met and their laws. When it is full, it starts afresh."""

    slots: Out  # (tasks, slots)
    keys: Out  # (tasks, capacity, chains)
    laws: Laws  # tasks * capacity of them
    used: Out  # (tasks,)


@device(inline=True)
def _find_key(forest: Forest, path: In, t: int, key: Out) -> None:
    for chain in range(len(key)):
        past, root = path[forest.series[chain]], forest.roots[chain]
        key[chain] = forest.law_of[walk(forest.first, forest.symbols, past, t, root)]


@kernel(parallel=True)
def begin(
    task: int, tasks: int, terms: Terms, forest: Forest, n: int, paths: Out, keys: Out
) -> None:
    """Fill in the joint symbols of the first `n` times of each path, and find the key after."""
    row, sums = np.empty(paths.shape[1] - 1, np.int32), np.empty(len(terms.log_priors))
    start, stop = share(len(paths), task, tasks)
    for path in range(start, stop):
        for t in range(n):
            for i in range(len(row)):
                row[i] = paths[path, i, t]
            paths[path, len(row), t] = joint_symbol(terms, row, sums)
        _find_key(forest, paths[path], n, keys[path])


@device(inline=True)
def _pick(chances: In, uniform: float) -> tuple[int, float]:
    """Invert a discrete CDF; also return how far into the chosen chance the uniform falls."""
    chosen, rest, below = 0, uniform, 0.0
    for position in range(len(chances) - 1):
        below += chances[position]
        passed = below <= uniform
        chosen += passed
        rest = uniform - below if passed else rest
    return chosen, rest


@device(inline=True)
def _draw(terms: Terms, checkerboard: bool, laws: Laws, law: int, uniforms: In, row: Out) -> None:
    """Choose a term, then each series' symbol given the term."""
    mass, weights, factors, source, target = laws
    place, rest, from_rows = 0, uniforms[len(row)], len(terms.rows) > 0
    if from_rows:
        place, rest = _pick(mass[law], rest)
        from_rows = rest < mass[law, place] or weights.shape[1] == 0
        rest -= mass[law, place]
    if not from_rows:
        place, _ = _pick(weights[law], rest)
    for i in range(len(row)):
        first, last = terms.offsets[i], terms.offsets[i + 1]
        if from_rows:
            b, fraction = terms.rows[place, i], uniforms[i]
        else:
            b, rest = _pick(factors[law, first:last, place], uniforms[i])
            fraction = rest / factors[law, first + b, place]
        if checkerboard:
            low, high = interval(source[law], first, first + b)
            b = 0
            for symbol in range(first, last - 1):
                b += target[law, symbol] <= low + fraction * (high - low)
        row[i] = b


@kernel(parallel=True)
def simulate(
    task: int, tasks: int, terms: Terms, model: Model, forest: Forest, memory: Memory,
    scratch: Out, hessians: Out | None, uniforms: In, start: int, paths: Out,
) -> None:  # fmt: skip
    """Continue `paths` from time `start`, with (paths, steps, series + 1) `uniforms`."""
    slots, keys, work = memory.slots[task], memory.keys[task], scratch[task]
    hessian = None if hessians is None else hessians[task]
    key, row = np.empty(len(forest.roots), np.int32), np.empty(len(model.shorts), np.int32)
    sums = np.empty(len(terms.log_priors))
    first, last = share(len(paths), task, tasks)
    for path in range(first, last):
        for step in range(uniforms.shape[1]):
            _find_key(forest, paths[path], start + step, key)
            slot = probe(slots, keys, key)
            known = slots[slot] >= 0
            if not known:
                if memory.used[task] == len(keys):
                    memory.used[task] = 0
                    for other in range(len(slots)):
                        slots[other] = -1
                    slot = probe(slots, keys, key)
                slots[slot] = memory.used[task]
                memory.used[task] += 1
                for chain in range(len(key)):
                    keys[slots[slot], chain] = key[chain]
            law = task * len(keys) + slots[slot]
            if not known:
                couple_key(terms, model, key, memory.laws, law, work, hessian)
            _draw(terms, model.checkerboard, memory.laws, law, uniforms[path, step], row)
            for i in range(len(row)):
                paths[path, i, start + step] = row[i]
            paths[path, len(row), start + step] = joint_symbol(terms, row, sums)
