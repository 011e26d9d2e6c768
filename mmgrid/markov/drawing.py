"""Pictures of chains: the law of each part, and the distances between states."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._canvas import axes_or_new, literal, shortened, write_ticks
from mmgrid._extras import require
from mmgrid.markov.alphabet import Alphabet
from mmgrid.markov.chain import Chain
from mmgrid.markov.parts import spell_parts

_MOST_PARTS = 20
# As many as there are colours in matplotlib's cycle.
_MOST_SYMBOLS = 10
_CONTEXT_CHARACTERS = 28
# About as many small characters as fit along a whole bar.
_CHARACTERS_ALONG = 56
_MOST_NAMED_STATES = 40
# The x and the y of a path round the unit square; NaN lifts the pen.
_FRAME = [0, 1, 1, 0, 0, np.nan], [0, 0, 1, 1, 0, np.nan]


def draw_parts(chain: Chain, alphabet: Alphabet, ax: Any = None) -> Any:
    """Draw a bar for each of the first parts, divided among the next symbols."""
    ax = axes_or_new(ax)
    parts = spell_parts(chain, alphabet, _MOST_PARTS, _CONTEXT_CHARACTERS)
    laws, rows = chain.laws.dense(np.arange(len(parts))), np.arange(len(parts))
    keyed = len(alphabet) <= _MOST_SYMBOLS
    # Of a large alphabet each bar shows its own likeliest symbols, named in place.
    symbols = np.argsort(np.zeros_like(laws) if keyed else -laws, kind="stable")[:, :_MOST_SYMBOLS]
    shares, left = np.take_along_axis(laws, symbols, axis=1), np.zeros(len(parts))
    for rank, (codes, share) in enumerate(zip(symbols.T, shares.T, strict=True)):
        names = [shortened(alphabet.labels[code]) for code in codes]
        key = {"label": f" {literal(names[0])}"} if keyed else {}
        colour = f"C{rank * keyed}"
        bars = ax.barh(rows, share, left=left, color=colour, alpha=0.55, edgecolor="white", **key)
        texts = map(_fitting_text, names, share, [keyed] * len(parts), strict=True)
        ax.bar_label(bars, list(texts), label_type="center", fontsize="x-small")
        left = left + share
    if not keyed:
        rest = ax.barh(rows, 1 - left, left=left, color="0.85", edgecolor="white", label="others")
        leaders = [shortened(alphabet.labels[code]) for code in symbols[:, 0]]
        notes = [
            literal(f"likeliest: {name}, {share:.2g}") * bool(taken < 0.5)
            for name, share, taken in zip(leaders, shares[:, 0], left, strict=True)
        ]
        ax.bar_label(rest, notes, label_type="center", fontsize="x-small")
    ax.set_yticks(rows, [literal(_members(*part)) for part in parts], fontsize="small")
    cut = f": the first {len(parts)} of {chain.n_parts:,}" if chain.n_parts > len(parts) else ""
    ax.set(xlim=(0, 1), ylim=(len(parts) - 0.5, -0.5), xlabel="probability of the next symbol")
    ax.set_ylabel(f"parts{cut}\n(contexts, oldest symbol first)")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def draw_distances(
    ax: Any,
    matrix: NDArray[np.float64],
    parts: NDArray[np.int64],
    states: Sequence[Any],
    threshold: float,
) -> Any:
    """Draw a square matrix with its states in order of their parts, and frame each part."""
    ax, order, sizes = axes_or_new(ax), np.argsort(parts, kind="stable"), np.bincount(parts)
    middle = threshold if 0 < threshold < np.inf else 1.0
    top = max(matrix.max(), 2 * middle)
    norm = require("matplotlib.colors").TwoSlopeNorm(middle, 0, top)
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="RdBu_r", norm=norm)
    ticks = [
        0,
        middle / 2,
        middle,
        *(float(f"{middle + k * (top - middle):.2g}") for k in (0.45, 0.9)),
    ]
    bar = ax.figure.colorbar(image, ax=ax, label=f"distance (blue: below {middle:g})")
    bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    corners = np.cumsum(sizes) - sizes - 0.5
    x, y = (corners[:, None] + sizes[:, None] * np.array(path) for path in _FRAME)
    ax.plot(x.ravel(), y.ravel(), color="black", linewidth=1, scalex=False, scaley=False)
    for side in (ax.xaxis, ax.yaxis):
        side.set_label_text("states, part by part")
        if len(order) <= _MOST_NAMED_STATES:
            write_ticks(side, range(len(order)), [_spelt(states[i]) for i in order])
        else:
            side.set_ticks([])
    return ax


def _fitting_text(name: str, share: float, keyed: bool) -> str:
    """Return as much as fits on a symbol's piece of a bar."""
    choices = [f"{share:.2f}"] if keyed else [f"{name} {share:.2f}", name]
    return literal(next((text for text in choices if len(text) <= share * _CHARACTERS_ALONG), ""))


def _spelt(context: Any) -> str:
    return " ".join(map(str, context)) if isinstance(context, tuple) else str(context)


def _members(contexts: list[Any], total: int) -> str:
    """List as many of a part's contexts as there is room for."""
    texts = [shortened(_spelt(context)) if len(context) else "any history" for context in contexts]
    ends = np.cumsum([len(text) + 2 for text in texts])
    shown = max(1, int(np.searchsorted(ends, _CONTEXT_CHARACTERS, "right")))
    return ", ".join(texts[:shown]) + (f" and {total - shown:,} more" if total > shown else "")
