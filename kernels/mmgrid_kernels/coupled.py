"""The law of the next row for a combination of parts.

A *key* lists the law of each chain: the joint one, one long chain a series, then the short chains
of the series whose margins are repaired.
"""

from typing import NamedTuple

from mmgrid_kernels.coupling import Laws, fit_margins
from mmgrid_kernels.jit import In, Out, device, kernel, share
from mmgrid_kernels.mixture import Terms


class Model(NamedTuple):
    """The probabilities of every law of every chain, and how to join them."""

    weights: In  # (joint laws, rows + products)
    sources: In  # (joint laws, symbols): their margins
    margins: In  # the other chains' (laws, symbols) tables, flat and end to end
    starts: In  # (chains,): where each chain's table starts
    shorts: In  # (series,): the place in a key of each series' short chain, or -1
    checkerboard: bool
    tolerance: float
    sweeps: int


@device(inline=True)
def interval(cdf: In, first: int, symbol: int) -> tuple[float, float]:
    """Return a symbol's piece of [0, 1], in a series whose symbols start at `first`."""
    return (cdf[symbol - 1] if symbol > first else 0.0), cdf[symbol]


@device(inline=True)
def couple_key(
    terms: Terms, model: Model, key: In, laws: Laws, law: int, scratch: Out, hessian: Out | None
) -> None:
    """Work out a key's law: start from the joint chain's, and set the target margins.

    With odds ratios, the terms are tilted and are the answer. With the checkerboard they stay as
    they are, `source` and `target` become CDFs, and the reader moves mass from one to the other.
    """
    mass, weights, factors, source, target = laws
    offsets, rows, joint = terms.offsets, len(terms.rows), key[0]
    for term in range(model.weights.shape[1]):
        if term < rows:
            mass[law, term] = model.weights[joint, term]
        else:
            weights[law, term - rows] = model.weights[joint, term]
    for i in range(len(model.shorts)):
        first, last, short = offsets[i], offsets[i + 1], model.shorts[i]
        own = model.starts[1 + i] + key[1 + i] * (last - first) - first
        known = model.starts[short] + key[short] * (last - first) - first
        had = total = 0.0
        for symbol in range(first, last):
            wanted = model.margins[own + symbol]
            if short >= 0:
                wanted *= model.sources[joint, symbol] / model.margins[known + symbol]
            had, total = had + model.sources[joint, symbol], total + wanted
            source[law, symbol] = had
            target[law, symbol] = total if model.checkerboard else wanted
            for product in range(weights.shape[1]):
                factors[law, symbol, product] = terms.factors[symbol, product]
        for symbol in range(first, last):  # a CDF then ends at exactly 1
            source[law, symbol] /= had
            target[law, symbol] /= total
    if not model.checkerboard:
        fit_margins(offsets, terms.rows, laws, law, model.tolerance, model.sweeps, scratch, hessian)


@kernel(parallel=True)
def couple(
    task: int, tasks: int, terms: Terms, model: Model, keys: In, laws: Laws, scratch: Out,
    hessians: Out | None,
) -> None:  # fmt: skip
    """Work out each key's law. Each task has a `scratch` and a Hessian, as `fit_margins` takes."""
    start, stop = share(len(keys), task, tasks)
    hessian = None if hessians is None else hessians[task]
    for law in range(start, stop):
        couple_key(terms, model, keys[law], laws, law, scratch[task], hessian)
