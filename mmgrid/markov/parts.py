"""Parts in the user's own labels: reading them into a chain, and spelling a chain's out."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmgrid.markov.alphabet import GAP, Alphabet
from mmgrid.markov.chain import Chain, spread_parts
from mmgrid.markov.laws import Floats, Laws
from mmgrid.markov.rows import Rows
from mmgrid.markov.tree import Nodes, Tree

_USAGE = 'from_parts([["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]], alphabet="01")'
_WILDCARD = "*"
_SHOWN_PARTS, _SHOWN_CONTEXTS, _SHOWN_SYMBOLS = 12, 6, 8


def chain_from_parts(parts: Iterable[Any], probabilities: ArrayLike, alphabet: Alphabet) -> Chain:
    """Build a chain from contexts that cover every history once. An inner node gets the mean of
    its children's laws."""
    contexts, labels = _read_contexts(parts, alphabet)
    n_parts, size = int(labels[-1]) + 1, len(alphabet)
    table = _read_probabilities(probabilities, n_parts, size)
    tree = Tree.spanning(contexts)
    leaves = tree.locate(contexts)
    _require_cover(tree, leaves, alphabet)

    inner = np.flatnonzero(np.diff(tree.first))
    law_of = np.empty(len(tree), np.int64)
    law_of[leaves], law_of[inner] = labels, n_parts + np.arange(len(inner))
    table = np.vstack((table, np.empty((len(inner), size))))
    for level in reversed(list(tree.generations())):
        families = table[law_of[level]].reshape(-1, size, size)
        table[law_of[tree.parents[level][::size]]] = families.mean(axis=1)
    part_of = spread_parts(tree, law_of, n_parts, np.ones(len(tree)))
    laws, order = Laws(Rows.from_dense(table), 0.0), contexts.shape[1]
    return Chain(tree, law_of.astype(np.int32), part_of, laws, n_parts, order, 0, np.nan)


def spell_parts(
    chain: Chain, alphabet: Alphabet, n_parts: int | None = None, n_contexts: int | None = None
) -> list[tuple[list[Any], int]]:
    """Return the first contexts of the first parts, or all, and how many each part has."""
    nodes = chain.tree.reading_order(chain.tree.depth)
    nodes = nodes[np.argsort(chain.law_of[nodes], kind="stable")]
    sizes = np.bincount(chain.law_of)[: chain.n_parts][:n_parts]
    taken = sizes.clip(max=n_contexts or len(nodes))
    ends = np.cumsum(taken)
    places = np.repeat(np.cumsum(sizes) - sizes - ends + taken, taken) + np.arange(ends[-1])
    contexts = _spell(chain.tree, nodes[places], alphabet)
    runs = itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))
    return list(zip(map(contexts.__getitem__, runs), sizes.tolist(), strict=True))


def summarise_parts(chain: Chain, alphabet: Alphabet) -> list[str]:
    """Return a line for each of the first parts, with its law and its first contexts."""
    lines = []
    for part, (first, size) in enumerate(
        spell_parts(chain, alphabet, _SHOWN_PARTS, _SHOWN_CONTEXTS)
    ):
        more = f" and {size - len(first):,} more" if size > len(first) else ""
        law = chain.laws.row(part)
        likeliest = np.sort(np.argsort(-law, kind="stable")[:_SHOWN_SYMBOLS])
        chances = [f"{alphabet.labels[a]!r}: {law[a]:.3f}" for a in likeliest]
        chances += ["..."] * (len(law) > _SHOWN_SYMBOLS)
        lines.append(
            f"{part:>3}  {{{', '.join(chances)}}}  after {', '.join(map(repr, first))}{more}"
        )
    if chain.n_parts > _SHOWN_PARTS:
        lines.append(f"     and {chain.n_parts - _SHOWN_PARTS:,} more parts")
    return lines


def _spell(tree: Tree, nodes: Nodes, alphabet: Alphabet) -> list[Any]:
    return list(map(alphabet.spell, tree.contexts(nodes, tree.depth).tolist()))


def _read_contexts(parts: Iterable[Any], alphabet: Alphabet) -> tuple[NDArray[np.int32], Nodes]:
    """Return the contexts, padded on the left with gaps, and the part of each."""
    written, labels = [], []
    for label, part in enumerate(parts):
        listed = isinstance(part, Iterable) and not isinstance(part, str | bytes)
        if not listed or not (members := list(part)):
            raise ValueError(f"part {label} must be a list of contexts, not {part!r}: {_USAGE}")
        written += [_as_context(member, alphabet) for member in members]
        labels += [label] * len(members)
    if not written:
        raise ValueError(f"there are no parts: {_USAGE}")
    width, wildcards = max(map(len, written)), _WILDCARD not in alphabet.labels
    contexts = np.full((len(written), width), GAP, np.int32)
    for row, context in zip(contexts, written, strict=True):
        symbols = context.lstrip(_WILDCARD) if wildcards and isinstance(context, str) else context
        codes = alphabet.encode(symbols) if len(symbols) else row[:0]
        if (codes == GAP).any():
            raise ValueError(f"the context {context!r} holds a gap, which no context may")
        row[width - len(codes) :] = codes
    return contexts, np.array(labels)


def _as_context(member: Any, alphabet: Alphabet) -> Any:
    """Take a lone label, such as "wet" or 3, as a context of one symbol."""
    lone = not hasattr(member, "__len__") or (isinstance(member, str) and member in alphabet.labels)
    return [member] if lone else member


def _read_probabilities(probabilities: ArrayLike, n_parts: int, size: int) -> Floats:
    table = np.array(probabilities, np.float64)
    if table.shape != (n_parts, size):
        raise ValueError(
            f"probabilities must have a row a part and a column a symbol, {(n_parts, size)}, "
            f"not the shape {table.shape}: {_USAGE}"
        )
    if not (valid := (table >= 0).all(axis=1) & (abs(table.sum(axis=1) - 1) < 1e-6)).all():
        part = valid.argmin()
        raise ValueError(
            f"the probabilities of part {part} must be 0 or more and sum to 1, not {table[part]}"
        )
    return table / table.sum(axis=1, keepdims=True)


def _require_cover(tree: Tree, leaves: Nodes, alphabet: Alphabet) -> None:
    children, listed = np.diff(tree.first), np.bincount(leaves, minlength=len(tree))
    if len(twice := np.flatnonzero(listed + (children > 0) > 1)):
        raise ValueError(
            f"histories that end in {_spell(tree, twice[:1], alphabet)[0]!r} are listed twice. "
            "No context may repeat, or be the end of another."
        )
    if len(gappy := np.flatnonzero((children > 0) & (children < len(alphabet)))):
        present = tree.symbols[tree.first[gappy[0]] : tree.first[gappy[0] + 1]]
        absent = np.setdiff1d(np.arange(len(alphabet)), present)[0]
        context = np.append(absent, tree.contexts(gappy[:1], tree.depths[gappy[0]]))
        raise ValueError(
            f"histories that end in {alphabet.spell(context)!r} are in no part. Add that context."
        )
