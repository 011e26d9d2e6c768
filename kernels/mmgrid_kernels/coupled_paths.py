"""Simulate coupled chains. Each task remembers the law of every key that it has met."""

from typing import NamedTuple

import numpy as np

from mmgrid_kernels.coupled import Model, couple_block, interval, law_in
from mmgrid_kernels.coupling import Law, new_scratch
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
    laws: Out  # (tasks, capacity, law size)
    used: Out  # (tasks,)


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
def _draw(terms: Terms, model: Model, law: Law, weights: In, uniforms: In, row: Out) -> None:
    """Choose a term, then each series' symbol given the term."""
    term, _ = _pick(weights, uniforms[len(row)])
    for i in range(len(row)):
        first, last = terms.offsets[i], terms.offsets[i + 1]
        if term < len(law.mass):
            b, fraction = terms.rows[term, i], uniforms[i]
        else:
            chances = law.factors[first:last, term - len(law.mass)]
            b, rest = _pick(chances, uniforms[i])
            fraction = rest / chances[b]
        if model.checkerboard:
            low, high = interval(law.source, first, first + b)
            b = 0
            for symbol in range(first, last - 1):
                b += law.target[symbol] <= low + fraction * (high - low)
        row[i] = b


@device
def _simulate_block(
    terms: Terms,
    model: Model,
    forest: Forest,
    memory: Memory,
    task: int,
    uniforms: In,
    start: int,
    paths: Out,
) -> None:
    slots, keys, laws = memory.slots[task], memory.keys[task], memory.laws[task]
    scratch = new_scratch(terms)
    key, row = np.empty(len(forest.roots), np.int32), np.empty(len(model.shorts), np.int32)
    for path in range(len(paths)):
        for step in range(uniforms.shape[1]):
            t = start + step
            for chain in range(len(key)):
                past = paths[path, forest.series[chain]]
                key[chain] = forest.law_of[
                    walk(forest.first, forest.symbols, past, t, forest.roots[chain])
                ]
            slot = probe(slots, keys, key)
            if slots[slot] < 0:
                if memory.used[task] == len(keys):
                    memory.used[task] = 0
                    for other in range(len(slots)):
                        slots[other] = -1
                    slot = probe(slots, keys, key)
                slots[slot] = memory.used[task]
                memory.used[task] += 1
                for chain in range(len(key)):
                    keys[slots[slot], chain] = key[chain]
                new = slice(slots[slot], slots[slot] + 1)
                couple_block(terms, model, keys[new], laws[new], scratch)
            law = laws[slots[slot]]
            _draw(
                terms,
                model,
                law_in(terms, law),
                law[: model.weights.shape[1]],
                uniforms[path, step],
                row,
            )
            for i in range(len(row)):
                paths[path, i, t] = row[i]
            paths[path, len(row), t] = joint_symbol(terms, row, scratch.sums)


@kernel(parallel=True)
def simulate(
    task: int,
    tasks: int,
    terms: Terms,
    model: Model,
    forest: Forest,
    memory: Memory,
    uniforms: In,
    start: int,
    paths: Out,
) -> None:
    """Continue `paths` from time `start`.

    `paths` is (paths, series + 1, times), with the joint symbols last, and `uniforms` is
    (paths, steps, series + 1).
    """
    first, last = share(len(paths), task, tasks)
    _simulate_block(
        terms,
        model,
        forest,
        memory,
        task,
        uniforms[first:last],
        start,
        paths[first:last],
    )
