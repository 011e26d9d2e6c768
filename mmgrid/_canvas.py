"""What every plot needs of matplotlib: axes to draw on, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

from mmgrid._extras import require

_LONGEST_LABEL = 32
_MOST_TICKS = 40
# About as many characters as fit side by side under a plot of the usual size.
_CHARACTERS_ACROSS = 60


def axes_or_new(ax: Any) -> Any:
    """Return `ax`, or the axes of a new figure."""
    return require("matplotlib.pyplot").subplots(layout="constrained")[1] if ax is None else ax


def literal(label: Any) -> str:
    """Return text that matplotlib shows as it is, not as a formula between dollar signs."""
    formulas = require("matplotlib").rcParams["text.parse_math"]
    return str(label).replace("$", r"\$") if formulas else str(label)


def shortened(label: Any) -> str:
    """Return a label cut to a length that leaves room for the plot."""
    text = str(label)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def write_ticks(side: Any, places: Sequence[float], labels: Sequence[Any]) -> None:
    """Label places on ``ax.xaxis`` or ``ax.yaxis``; of many, evenly spaced ones."""
    shown = slice(None, None, -(-len(labels) // _MOST_TICKS))
    texts = [shortened(label) for label in labels[shown]]
    width = len(texts) * (max(map(len, texts)) + 1)
    crowded = side.axis_name == "x" and width > _CHARACTERS_ACROSS
    side.set_ticks(
        places[shown],
        [literal(text) for text in texts],
        rotation=90 * crowded,
        **({"fontsize": "x-small"} if len(texts) > _MOST_TICKS // 2 else {}),
    )


def legend(ax: Any, **options: Any) -> None:
    """Show what is labelled on `ax`, if anything is."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", **options)
