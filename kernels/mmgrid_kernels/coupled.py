"""The law of the next row for a combination of parts.

A *key* lists the part of each chain: the joint one, one long chain a series, then the short chains
of the series whose margins are repaired.
"""

from typing import NamedTuple

from mmgrid_kernels.coupling import Law, Scratch, fit_margins, measure_margin, new_scratch
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.mixture import Terms


class Model(NamedTuple):
    """The probabilities of every part of every chain, and how to join them."""

    weights: In  # (joint parts, rows + products)
    margins: In  # the other chains' (parts, symbols) tables, flat and end to end
    starts: In  # (chains,): where each chain's table starts
    shorts: In  # (series,): the place in a key of each series' short chain, or -1
    checkerboard: bool
    tolerance: float


@device(inline=True)
def law_in(terms: Terms, memory: Out) -> Law:
    """Lay a law out in ``rows + products + symbols * (products + 2)`` floats."""
    symbols, products = terms.factors.shape
    a = len(terms.rows)
    b = a + products
    c = b + symbols * products
    d = c + symbols
    return Law(
        memory[:a], memory[a:b], memory[b:c].reshape(symbols, products), memory[c:d], memory[d:]
    )


@device(inline=True)
def _accumulate(values: Out, first: int, last: int) -> None:
    """Turn probabilities into a CDF that ends at exactly 1."""
    for symbol in range(first + 1, last):
        values[symbol] += values[symbol - 1]
    for symbol in range(first, last):
        values[symbol] /= values[last - 1]


@device(inline=True)
def interval(cdf: In, first: int, symbol: int) -> tuple[float, float]:
    """Return a symbol's piece of [0, 1], in a series whose symbols start at `first`."""
    return (cdf[symbol - 1] if symbol > first else 0.0), cdf[symbol]


@device
def _aim(terms: Terms, model: Model, key: In, law: Law) -> None:
    """Start from the joint chain's law, and set the target margins."""
    for row in range(len(law.mass)):
        law.mass[row] = model.weights[key[0], row]
    for product in range(len(law.weights)):
        law.weights[product] = model.weights[key[0], len(law.mass) + product]
    for symbol in range(len(law.factors)):
        for product in range(len(law.weights)):
            law.factors[symbol, product] = terms.factors[symbol, product]
    for i in range(len(model.shorts)):
        first, last, short = terms.offsets[i], terms.offsets[i + 1], model.shorts[i]
        if short >= 0 or model.checkerboard:
            measure_margin(terms, law, i)
        total = 0.0
        for b in range(last - first):
            wanted = model.margins[model.starts[1 + i] + key[1 + i] * (last - first) + b]
            if short >= 0:
                known = model.margins[model.starts[short] + key[short] * (last - first) + b]
                wanted *= law.source[first + b] / known
            law.target[first + b] = wanted
            total += wanted
        for symbol in range(first, last):
            law.target[symbol] /= total
        if model.checkerboard:
            _accumulate(law.source, first, last)
            _accumulate(law.target, first, last)


@device
def couple_block(terms: Terms, model: Model, keys: In, laws: Out, scratch: Scratch) -> None:
    """Work out each key's law.

    With odds ratios, the terms are tilted and are the answer. With the checkerboard they stay as
    they are, `source` and `target` become CDFs, and the reader moves mass from one to the other.
    """
    for case in range(len(keys)):
        law = law_in(terms, laws[case])
        _aim(terms, model, keys[case], law)
        if not model.checkerboard:
            fit_margins(terms, law, scratch, model.tolerance)


@kernel(parallel=True)
def couple(task: int, tasks: int, terms: Terms, model: Model, keys: In, laws: Out) -> None:
    """Write each key's law as a line of `laws`."""
    start, stop = share(len(keys), task, tasks)
    couple_block(terms, model, keys[start:stop], laws[start:stop], new_scratch(terms))
