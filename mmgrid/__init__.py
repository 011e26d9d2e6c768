"""Joint distributions by counting: across variables on grids, across time in Markov chains."""

import importlib
from typing import Any

_HOMES = {
    "Axes": "grid.axes",
    "Axis": "grid.axis",
    "Chunks": "_chunks",
    "ContextCounts": "markov.contexts",
    "DNA": "markov.alphabet",
    "Alphabet": "markov.alphabet",
    "GaussianCopula": "grid.gaussian",
    "Grid": "grid.model",
    "MixedMarkov": "markov.mixed",
    "PartitionMarkov": "markov.model",
    "Sequences": "markov.sequences",
    "Table": "grid.table",
    "count_contexts": "markov.contexts",
    "distance_matrix": "markov.grouping",
    "load": "_archive",
    "make_axes": "grid.breaks",
    "partition": "markov.grouping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"mmgrid.{_HOMES[name]}"), name)
