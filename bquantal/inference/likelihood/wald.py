"""Fieller's interval for a ratio of two estimates."""

import math

import numpy as np

from bquantal.core.checks import Floats


def fieller_limits(ratio: Floats, covariance: Floats, cutoff: float) -> Floats:
    """Of -ratio[0] / ratio[1]: the lower limit, the upper limit and the end of any second ray."""
    (constant, linear), (_, square) = np.outer(ratio, ratio) - cutoff * covariance
    discriminant = linear**2 - constant * square
    if discriminant <= 0:
        return np.array([-np.inf, np.inf, np.nan])
    low, high = np.sort((-linear + np.array([-1, 1]) * math.sqrt(discriminant)) / square)
    if square > 0:
        return np.array([low, high, np.nan])
    in_upper_ray = -ratio[0] / ratio[1] >= high
    return np.array([high, np.inf, low] if in_upper_ray else [-np.inf, low, high])
