"""Sampling a Gaussian copula, and the normal CDF in two and three variables.

Random bits are a hash of a key and a counter (SplitMix64, after Steele, Lea and Flood), so a row
depends on its position alone, never on the thread that draws it. Box and Muller's transform makes
normals of them without a branch, and a table of polynomials takes each to its margin.
"""

import math

import numpy as np

from mmgrid_kernels.elementary import exp, log, polynomial
from mmgrid_kernels.intrinsics import bits_float, multiply_add
from mmgrid_kernels.jit import In, Out, device, kernel, share

#: Rows are drawn, and probabilities summed, this many at a time.
BLOCK = 256
#: A table cuts the normal scores in [-REACH, REACH] into PIECES polynomials of TERMS terms.
#: Further out draws are rare, and SciPy's numerical quantiles can fail.
REACH, PIECES, TERMS = 5.0, 128, 8

_ONE_BITS = 0x3FF0000000000000
_SINE_SERIES = tuple((-1.0) ** i / math.factorial(2 * i + 1) for i in range(10, -1, -1))
_COSINE_SERIES = tuple((-1.0) ** i / math.factorial(2 * i) for i in range(10, -1, -1))


@device(inline=True)
def _uniform(key: int, counter: int) -> float:
    """Return the `counter`-th number of the stream `key`, strictly between 0 and 1."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mantissa = (bits ^ (bits >> np.uint64(31))) >> np.uint64(12)
    return bits_float(int(np.int64(mantissa)) | _ONE_BITS) - (1.0 - 2.0**-53)


@device
def _normals(key: int, counter: int, out: Out) -> None:
    """Fill `out`, of even length, from as many numbers of the stream."""
    half = len(out) // 2
    first, second = out[:half], out[half:]
    for i in range(half):
        first[i] = math.sqrt(-2.0 * log(_uniform(key, counter + i)))
    for i in range(half):
        # The series converge fast on half the angle, which is then doubled.
        angle = math.pi * (_uniform(key, counter + half + i) - 0.5)
        sine = angle * polynomial(angle * angle, _SINE_SERIES)
        cosine = polynomial(angle * angle, _COSINE_SERIES)
        second[i] = first[i] * 2.0 * sine * cosine
        first[i] *= (cosine - sine) * (cosine + sine)


@device
def _to_margin(scores: In, table: In, support: In, out: Out, rough: Out) -> None:
    """Map scores through one margin's table; where that has no polynomial, keep and flag them."""
    low, high = support[0], support[1]
    for i in range(len(out)):
        place = min(max((scores[i] + REACH) * (PIECES / (2.0 * REACH)) + 1.0, 0.0), PIECES + 1.0)
        piece = np.uint32(place)
        x = place - piece - 0.5
        value = table[piece, 0]
        for term in range(1, TERMS):
            value = multiply_add(value, x, table[piece, term])
        rough[i] = math.isnan(value)
        out[i] = scores[i] if math.isnan(value) else min(max(value, low), high)


@device
def _draw_blocks(
    key: int, row: int, factor: In, tables: In, supports: In, out: Out, rough: Out
) -> None:
    k = len(factor)
    normals, scores = np.empty(k * BLOCK), np.empty(BLOCK)
    for start in range(0, len(out), BLOCK):
        _normals(key, (row + start) * k, normals)
        stop = start + BLOCK
        for j in range(k):
            for i in range(BLOCK):
                scores[i] = 0.0
            for other in range(j + 1):
                weight, column = factor[j, other], normals[other * BLOCK :]
                for i in range(BLOCK):
                    scores[i] = multiply_add(weight, column[i], scores[i])
            _to_margin(scores, tables[j], supports[j], out[start:stop, j], rough[start:stop, j])


@kernel(parallel=True)
def draw(
    task: int,
    tasks: int,
    key: int,
    row: int,
    factor: In,
    tables: In,
    supports: In,
    out: Out,
    rough: Out,
) -> None:
    """Fill `out` with the rows from `row`, a multiple of BLOCK, of the sample that `key` names.

    `factor` is the lower Cholesky factor. `tables` is (k, PIECES + 2, TERMS): coefficients from the
    highest power, in the offset from the piece's centre, with a piece for each end beyond REACH.
    Where they are NaN, `out` gets the normal score and `rough` is set.
    """
    first, last = share((len(out) + BLOCK - 1) // BLOCK, task, tasks)
    start, stop = first * BLOCK, last * BLOCK
    _draw_blocks(key, row + start, factor, tables, supports, out[start:stop], rough[start:stop])


@device
def _plackett_block(x: In, y: In, z: In, nodes: In, out: Out) -> None:
    for node in range(len(nodes)):
        weight, square, cross = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        of_x, of_y, of_z = nodes[node, 3], nodes[node, 4], nodes[node, 5]
        if len(z) == 0:
            for i in range(len(out)):
                out[i] += weight * exp(cross * x[i] * y[i] - square * (x[i] ** 2 + y[i] ** 2))
        else:
            for i in range(len(out)):
                density = exp(cross * x[i] * y[i] - square * (x[i] ** 2 + y[i] ** 2))
                third = 0.5 * math.erfc(of_x * x[i] + of_y * y[i] + of_z * z[i])
                out[i] += weight * density * third


@kernel(parallel=True)
def plackett(task: int, tasks: int, x: In, y: In, z: In, nodes: In, out: Out) -> None:
    """Add a pair's term of Plackett's integral; `z` is the third variable's scores, or empty.

    A node (w, a, b, c, d, e) gives w exp(b x y - a (x^2 + y^2)) erfc(c x + d y + e z) / 2.
    """
    first, last = share(len(out), task, tasks)
    for start in range(first, last, BLOCK):
        stop = min(start + BLOCK, last)
        _plackett_block(x[start:stop], y[start:stop], z[start:stop], nodes, out[start:stop])
