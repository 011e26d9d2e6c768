"""Seeded grids with uneven cells, atoms, numeric labels and empty cells, and points to try."""

import numpy as np

import mmgrid as mg
from mmgrid._cells import SparseCells


def random_axis(rng, name, continuous):
    n, kind = rng.integers(1, 7), 0 if continuous else rng.integers(3)
    edges = np.cumsum(rng.exponential(size=n + 1)) - 2
    if kind == 1:
        edges = np.sort(np.append(edges, rng.choice(edges)))
    return mg.Axis(name, labels=edges.tolist()) if kind == 2 else mg.Axis(name, edges=edges)


def random_grid(seed, k=None, *, continuous=False):
    """Odd seeds have weights for mass, and even ones counts."""
    rng = np.random.default_rng(seed)
    axes = mg.Axes(random_axis(rng, f"x{i + 1}", continuous) for i in range(k or 1 + seed // 2 % 4))
    counts = rng.integers(1, 9, axes.shape) * (rng.random(axes.shape) < 0.6)
    counts.flat[rng.integers(counts.size)] += 1
    return mg.Grid.from_counts(counts * rng.random(axes.shape) if seed % 2 else counts, axes)


def as_sparse(grid):
    counts = grid.counts
    return mg.Grid(SparseCells(grid.shape, np.argwhere(counts), counts[counts != 0]), grid.axes)


def ends(grid):
    return [(axis.lower, axis.upper) for axis in grid.axes]


def random_points(grid, m=40):
    """Points inside cells, on edges and labels, off the axes and at infinity."""
    rng = np.random.default_rng(m)
    columns = []
    for lower, upper in ends(grid):
        inner = rng.uniform(lower[0] - 0.2, upper[-1] + 0.2, 4 * len(lower))
        columns.append(rng.choice([*lower, *upper, *inner, -np.inf, np.inf], m))
    return np.column_stack(columns)
