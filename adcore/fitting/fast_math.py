"""exp and log to single precision, in arithmetic that vectorises: a power of two, and a series for what is left."""

import numpy as np
from numpy import float32, int32

from adcore.compiled import inlined

_LN2 = float(np.log(2))


@inlined
def exp(x: float32) -> float32:
    """Return e^x to single precision, with x clipped to ±80."""
    x = min(max(x, float32(-80)), float32(80))
    n = np.floor(x * float32(1 / _LN2) + float32(0.5))
    rest = x - n * float32(0.693359375) - n * float32(_LN2 - 0.693359375)  # the first product is exact
    series = float32(1 / 24) + rest * (float32(1 / 120) + rest * float32(1 / 720))
    series = float32(1) + rest * (float32(1) + rest * (float32(1 / 2) + rest * (float32(1 / 6) + rest * series)))
    return float32(series * int32((int32(n) + 127) << 23).view(float32))


@inlined
def log(x: float32) -> float32:
    """Return the natural logarithm of a positive x, to single precision."""
    n = int32((float32(x * float32(2**0.5)).view(int32) >> 23) - 127)
    rest = int32(float32(x).view(int32) - (n << 23)).view(float32)  # within a factor of √2 from 1
    z = (rest - float32(1)) / (rest + float32(1))
    series = float32(2) + z * z * (float32(2 / 3) + z * z * (float32(2 / 5) + z * z * float32(2 / 7)))
    return float32(float32(n) * float32(_LN2) + z * series)
