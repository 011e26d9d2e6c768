"""The mass of occupied cells at or below a point, from a tree of bounding boxes.

Cells are put in Z-order and cut into leaves. Node v has children 2v and 2v + 1, and the leaves
are the last half of the nodes. A query skips a box above the point and takes a box below it whole,
so in k dimensions it opens about n^(1 - 1/k) of n cells.
"""

import numpy as np

from mmgrid_kernels.intrinsics import prefetch
from mmgrid_kernels.jit import In, Out, device, kernel, share

LEAF = 64


@kernel(parallel=True)
def z_order(task: int, tasks: int, coordinates: In, axes: In, bits: In, keys: Out) -> None:
    """Build each row's key from bit ``bits[j]`` of its coordinate ``axes[j]``, highest first."""
    start, stop = share(len(keys), task, tasks)
    for row in range(start, stop):
        key = 0
        for j in range(len(axes)):
            key = key << 1 | coordinates[np.uint64(row), np.uint64(axes[j])] >> bits[j] & 1
        keys[row] = key


@kernel(parallel=True)
def fill_leaves(
    task: int,
    tasks: int,
    coordinates: In,
    mass: In,
    order: In,
    leaves: Out,
    weights: Out,
    boxes: Out,
) -> None:
    """Deal rows, in `order`, into (leaves, k, LEAF) coordinates and their (leaves, LEAF) weights.

    `boxes` gets each leaf's (k, 2) least and greatest coordinates. Spare slots weigh nothing.
    """
    start, stop = share(len(leaves), task, tasks)
    k, last = coordinates.shape[1], len(order) - 1
    for leaf in range(start, stop):
        for slot in range(LEAF):
            place = leaf * LEAF + slot
            row, later = order[min(place, last)], order[min(place + LEAF, last)]
            prefetch(coordinates, later * k)
            prefetch(coordinates, later * k + k - 1)
            prefetch(mass, later)
            weights[leaf, slot] = mass[row] if place <= last else 0.0
            for axis in range(k):
                leaves[leaf, axis, slot] = coordinates[row, axis]
        for axis in range(k):
            low = high = leaves[leaf, axis, 0]
            for slot in range(leaves.shape[2]):
                low, high = min(low, leaves[leaf, axis, slot]), max(high, leaves[leaf, axis, slot])
            boxes[leaf, axis, 0], boxes[leaf, axis, 1] = low, high


@kernel
def join_boxes(boxes: Out, totals: Out) -> None:
    """Give each node above the leaves the box and the total of its children."""
    for node in range(len(totals) // 2 - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        totals[node] = totals[left] + totals[right]
        for axis in range(boxes.shape[1]):
            boxes[node, axis, 0] = min(boxes[left, axis, 0], boxes[right, axis, 0])
            boxes[node, axis, 1] = max(boxes[left, axis, 1], boxes[right, axis, 1])


@kernel(parallel=True)
def share_below(
    task: int,
    tasks: int,
    leaves: In,
    weights: In,
    boxes: In,
    totals: In,
    cells: In,
    fractions: In,
    out: Out,
) -> None:
    """Find the share of all mass below each point, given as (k, m) `cells` and `fractions`."""
    first_leaf, k, parts = len(totals) // 2, len(cells), np.empty(LEAF)
    # Points are dealt in turn, as sorted ones would give the last task most of the work.
    for i in range(task, len(out), tasks):
        node, below = 1, 0.0
        while node:
            most, cut = 1.0, False
            for axis in range(k):
                low = _part(boxes[node, axis, 0], cells[axis, i], fractions[axis, i])
                most *= np.nan if np.isnan(fractions[axis, i]) else low
                cut |= low != _part(boxes[node, axis, 1], cells[axis, i], fractions[axis, i])
            if most > 0.0 and cut and node < first_leaf:
                node *= 2
                continue
            if most > 0.0 and cut:
                leaf = node - first_leaf
                for slot in range(len(parts)):
                    parts[slot] = weights[leaf, slot]
                for axis in range(k):
                    cell, fraction = cells[axis, i], fractions[axis, i]
                    for slot in range(leaves.shape[2]):
                        parts[slot] *= _part(leaves[leaf, axis, slot], cell, fraction)
                below += _total(parts)
            else:
                below += most * totals[node]
            while node & 1:
                node >>= 1
            node += node > 0
        out[i] = 1.0 if below > totals[1] else below / totals[1]


@device(inline=True)
def _part(coordinate: int, cell: int, fraction: float) -> float:
    return 1.0 if coordinate < cell else fraction if coordinate == cell else 0.0


@device(inline=True, reassociate=True)
def _total(values: In) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total
