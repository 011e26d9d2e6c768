"""The logarithm and the exponential as branch-free polynomials, good to about two ulps.

Numba's own call the C library a value at a time, so a loop over them does not vectorise.
"""

import math

import numpy as np

from mmgrid_kernels.intrinsics import bits_float, float_bits, multiply_add
from mmgrid_kernels.jit import device

_MANTISSA_BITS = 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2 = math.log(2.0)
# ln 2 in two pieces; the first times any exponent is exact.
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds a float to a whole number, which is then in the low bits of the sum.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
_ATANH_SERIES = tuple(2.0 / power for power in range(19, 1, -2))
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(13, -1, -1))


@device(inline=True)
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Evaluate a polynomial, given its coefficients from the highest power.

    Horner's rule runs on the odd and the even powers side by side, which halves the wait.
    """
    odd, even = coefficients[0], coefficients[1]
    for coefficient in coefficients[2:]:
        odd, even = even, multiply_add(odd, x * x, coefficient)
    return multiply_add(odd, x, even)


@device(inline=True)
def log(x: float) -> float:
    """Return ln x for a positive, normal x. At 0 it is finite, so ``x * log(x)`` is 0 there."""
    # x = 2^exponent * m with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
    bits = float_bits(x)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    m = bits_float(bits - (exponent << _MANTISSA_BITS))
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    mantissa_log = s * multiply_add(z, polynomial(z, _ATANH_SERIES), 2.0)
    return multiply_add(float(np.int32(exponent)), _LN2, mantissa_log)


@device(inline=True)
def xlogx(x: float) -> float:
    return x * log(x)


@device(inline=True)
def exp(x: float) -> float:
    """Return e^x: 0 below -708, where it would be subnormal, and infinity above 709."""
    # x = k ln 2 + r with |r| <= ln 2 / 2.
    rounded = multiply_add(x, 1.0 / _LN2, _ROUNDER)
    k = rounded - _ROUNDER
    r = multiply_add(-k, _LN2_LOW, multiply_add(-k, _LN2_HIGH, x))
    power_of_two = bits_float((float_bits(rounded) + 1023) << _MANTISSA_BITS)
    result = polynomial(r, _EXP_SERIES) * power_of_two
    return 0.0 if x < -708.0 else math.inf if x > 709.0 else result
