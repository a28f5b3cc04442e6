"""Functions of every tick, as series in the range where driving keeps them. They round as the C library's do, to a
few parts in 10^16, at a third of the cost."""

import math

from hitl.envs.kernel.jit import fused

SMALL_ANGLE = 0.1  # rad
USUAL_RATIOS = 0.7, 1.4
USUAL_EXPONENT, EXPONENT_SPREAD = 4.0, 0.5


@fused
def _half_log(ratio: float) -> float:
    s = (ratio - 1) / (ratio + 1)
    z = s * s
    z2, z4 = z * z, z * z * (z * z)
    low = (1 + z * (1 / 3)) + z2 * (1 / 5 + z * (1 / 7))
    middle = (1 / 9 + z * (1 / 11)) + z2 * (1 / 13 + z * (1 / 15))
    return s * (low + z4 * (middle + z4 * (1 / 17 + z * (1 / 19))))


@fused
def _exp(x: float) -> float:
    """For x within 0.18 of 0."""
    x2, x4 = x * x, x * x * (x * x)
    low = (1 + x) + x2 * (1 / 2 + x * (1 / 6))
    middle = (1 / 24 + x * (1 / 120)) + x2 * (1 / 720 + x * (1 / 5040))
    return low + x4 * (middle + x4 * ((1 / 40320 + x * (1 / 362880)) + x2 * (1 / 3628800)))


@fused
def power(ratio: float, exponent: float) -> float:
    """Of a speed over the speed that is wanted, and the exponent of the intelligent driver model."""
    fourth, rest = ratio * ratio * (ratio * ratio), exponent - USUAL_EXPONENT
    if rest == 0:
        return fourth
    if (USUAL_RATIOS[0] < ratio) & (ratio < USUAL_RATIOS[1]) & (abs(rest) <= EXPONENT_SPREAD):
        return fourth * _exp(2 * rest * _half_log(ratio))
    return math.pow(ratio, exponent)


@fused
def arcsine(x: float) -> float:
    if abs(x) > SMALL_ANGLE:
        return math.asin(x)
    z = x * x
    high = (35 / 1152 + z * (63 / 2816)) + z * z * (231 / 13312 + z * (143 / 10240))
    return x + x * z * (1 / 6 + z * (3 / 40 + z * (15 / 336 + z * high)))


@fused
def direction(angle: float) -> tuple[float, float]:
    """Its cosine and sine."""
    if abs(angle) > SMALL_ANGLE:
        return math.cos(angle), math.sin(angle)
    z = angle * angle
    cos = 1 + z * (-1 / 2 + z * (1 / 24 + z * (-1 / 720 + z * (1 / 40320))))
    return cos, angle + angle * z * (-1 / 6 + z * (1 / 120 + z * (-1 / 5040 + z * (1 / 362880))))
