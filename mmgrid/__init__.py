"""Joint distributions by counting: across variables on grids, across time in Markov chains."""

import numpy as _numpy

from mmgrid import plot, risk
from mmgrid._archive import load
from mmgrid._chunks import Chunks
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis
from mmgrid.grid.breaks import make_axes
from mmgrid.grid.gaussian import GaussianCopula
from mmgrid.grid.model import Grid
from mmgrid.grid.table import Table
from mmgrid.markov.alphabet import DNA, Alphabet
from mmgrid.markov.contexts import ContextCounts, count_contexts
from mmgrid.markov.grouping import distance_matrix, partition
from mmgrid.markov.mixed import MixedMarkov
from mmgrid.markov.model import PartitionMarkov
from mmgrid.markov.sequences import Sequences

__version__ = "0.1.0"

# Until it has freed one large block, glibc hands every temporary of a few megabytes back to the
# system. Their page faults can take twice as long as the work on them. This one is never touched.
_numpy.empty(1 << 24, "u1")

__all__ = [
    "DNA",
    "Alphabet",
    "Axes",
    "Axis",
    "Chunks",
    "ContextCounts",
    "GaussianCopula",
    "Grid",
    "MixedMarkov",
    "PartitionMarkov",
    "Sequences",
    "Table",
    "count_contexts",
    "distance_matrix",
    "load",
    "make_axes",
    "partition",
    "plot",
    "risk",
]
