"""Integrals of a function over every cell of a grid, by adaptive cubature.

Each box gets Genz and Malik's rule of degree 7, on 2^k + 2k^2 + 2k + 1 points. Its distance from
the embedded rule of degree 5 estimates the error, and a box with too large an error is halved along
the axis of the largest fourth difference. So a jump or a pole costs only the cells that hold it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgrid._extras import tracked

type Array = NDArray[Any]
type Function = Callable[[Array], Array]

#: A model is asked for about this many points at a time, which keeps its temporaries in the cache.
POINTS_AT_ONCE = 1 << 15
_TOLERANCE = 1e-10
_MOST_ROUNDS = 48
# A round halves this many boxes, or one for each 128 cells if that is more.
_MOST_HALVED = 1024
_NEAR, _FAR, _CORNER = math.sqrt(9 / 70), math.sqrt(9 / 10), math.sqrt(9 / 19)


def n_points(k: int) -> int:
    """Return how many points the rule takes in a box of `k` variables."""
    return 2**k + 2 * k * k + 2 * k + 1


def integrate(
    f: Function, lowers: Sequence[Array], uppers: Sequence[Array], progress: bool
) -> tuple[Array, float]:
    """Return the integral of `f` over each cell, and an estimate of the error of their sum.

    `lowers` and `uppers` hold the ends of the cells of each axis; where they are equal, `f` is
    taken at that point, with size 1.
    """
    shape = tuple(map(len, lowers))
    centres = [lower / 2 + upper / 2 for lower, upper in zip(lowers, uppers, strict=True)]
    radii = [upper / 2 - lower / 2 for lower, upper in zip(lowers, uppers, strict=True)]

    def boxes(cells: Array) -> Array:
        index = np.unravel_index(cells, shape)
        return np.array([list(map(np.take, part, index, strict=True)) for part in (centres, radii)])

    n = math.prod(shape)
    mass, errors, roughest = np.empty(n), np.empty(n), np.empty(n, np.int8)
    for run in tracked(_runs(n, len(shape)), progress, unit="batch"):
        mass[run], errors[run], roughest[run] = _estimate(f, boxes(np.arange(run.start, run.stop)))

    most = max(_MOST_HALVED, n // 128)
    cells = _worst(errors, _MOST_ROUNDS * most)
    pool = [cells, boxes(cells), mass[cells], errors[cells], roughest[cells]]
    error = errors.sum()
    for _ in range(_MOST_ROUNDS):
        worst = _worst(pool[3], most)
        if not len(worst):
            break
        owners, wholes, values, errors, axes = (part[..., worst] for part in pool)
        halves = _halved(wholes, axes)
        estimates = [_estimate(f, halves[..., run]) for run in _runs(2 * len(owners), len(shape))]
        new_values, new_errors, new_axes = map(np.concatenate, zip(*estimates, strict=True))
        change = new_values.reshape(2, -1).sum(axis=0) - values
        np.add.at(mass, owners, change)
        # A half may hide a jump beyond its outer points. Then the halves disagree with the whole,
        # or the error has vanished as no smooth function's would.
        vanished = new_errors.reshape(2, -1).sum(axis=0) < 1e-6 * errors
        new_errors += np.tile(np.abs(change) + vanished * errors, 2) / 4
        error += new_errors.sum() - errors.sum()
        added = np.tile(owners, 2), halves, new_values, new_errors, new_axes
        pool = [
            np.concatenate([np.delete(old, worst, axis=-1), new], axis=-1)
            for old, new in zip(pool, added, strict=True)
        ]
    # Some weights are negative, so a steep, nearly empty cell can come out just below zero.
    return np.maximum(mass, 0.0, out=mass).reshape(shape), float(error)


def _runs(n: int, k: int) -> list[slice]:
    step = max(1, POINTS_AT_ONCE // n_points(k))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def _worst(errors: Array, most: int) -> Array:
    poor = np.flatnonzero(errors > _TOLERANCE)
    return poor if len(poor) <= most else poor[np.argpartition(errors[poor], -most)[-most:]]


def _halved(boxes: Array, axes: Array) -> Array:
    """Return the lower halves of boxes, (centres and radii, k, m), and then the upper ones."""
    centres, radii = boxes
    shift = np.where(np.arange(len(radii))[:, None] == axes, radii / 2, 0.0)
    return np.concatenate([[centres + sign * shift, radii - shift] for sign in (-1, 1)], axis=2)


def _estimate(f: Function, boxes: Array) -> tuple[Array, Array, Array]:
    """Return the integral over each box, its error, and the axis along which to halve it."""
    centres, radii = boxes
    k, m = centres.shape
    nodes, weights = _rule(k)
    points = nodes[:, :, None] * radii[:, None]
    points += centres[:, None]
    values = f(points.reshape(k, -1).T).reshape(-1, m)
    # Unlike a matrix product, einsum adds in one order on any number of threads.
    integrals, errors = np.einsum("rp,pm->rm", weights, values)
    near, far = values[1 : 1 + 4 * k].reshape(2, 2, k, m).sum(axis=1) - 2 * values[0]
    # Ties go to the longer side; a point's side is never halved.
    roughness = np.where(radii > 0, np.abs(near - far / 7) + 1e-12 * np.abs(errors) * radii, -1.0)
    volumes = np.where(radii > 0, 2 * radii, 1.0).prod(axis=0)
    return integrals * volumes, np.abs(errors) * volumes * radii.any(axis=0), roughness.argmax(0)


@functools.cache
def _rule(k: int) -> tuple[Array, Array]:
    """Return (k, points) nodes in [-1, 1]^k, and the weights of the mean and of its error."""
    steps = np.concatenate([np.eye(k), -np.eye(k)])
    pairs = [a + b for a, b in itertools.combinations(steps, 2) if (a + b).any()]
    corners = np.array(list(itertools.product((-1.0, 1.0), repeat=k)))
    groups = [np.zeros((1, k)), _NEAR * steps, _FAR * steps]
    groups += [_FAR * np.reshape(pairs, (-1, k)), _CORNER * corners]
    seventh = [12824 - 9120 * k + 400 * k * k, 2940, 1820 - 400 * k, 200, 6859 / 2**k]
    fifth = [729 - 950 * k + 50 * k * k, 367.5, 132.5 - 50 * k, 25, 0]
    weights = np.array([np.divide(seventh, 19683), np.divide(fifth, 729)])
    weights[1] -= weights[0]
    return np.concatenate(groups).T, weights.repeat(list(map(len, groups)), axis=1)
