"""The thresholds at which a requirement is decided, from whole paths of simulated tests."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from bquantal.core.checks import Floats
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.inference.calibrated.cutoffs import Chart
from bquantal.inference.calibrated.quantities import Rising
from bquantal.simulation.calibration.pool import BLOCK, Looks
from bquantal.simulation.calibration.tables import normal_cutoff

# The tests fall into this many equal groups: eight for a range of scales each, and four flat.
_SCALES, _FLAT_HEIGHTS = 8, np.array([0.05, 0.35, 0.65, 0.95])
_GROUPS = _SCALES + len(_FLAT_HEIGHTS)
_FLAT_LOG_SCALE = 200.0
_RAREST = 0.01


def boundary_truths(link: Link, z_p: float, requirement: float, tests: int) -> Rising:
    """The curves on which a wrong declaration is likeliest.

    First those with L_p at the requirement, by rising scale. Then flat ones, which stand for every
    curve that runs against the design's direction.
    """
    group = BLOCK // 4 * int(np.clip(tests // (4 * BLOCK), 1, 4))
    scales = Chart.log_scale_at(np.linspace(0.02, 0.98, _SCALES * group), np)
    heights = np.repeat(host_quantiles(link, _FLAT_HEIGHTS), group)
    z = np.append(np.full(len(scales), z_p), heights)
    log_scale = np.append(scales, np.full(len(heights), _FLAT_LOG_SCALE))
    return Rising(np.full(len(z), requirement), z, log_scale)


def thresholds(looks: Looks, miss: float, unsimulated: float = 1.0) -> Floats:
    """For L_p above the requirement and below it: the |r| and the trend that must both be passed.

    `looks` are of `boundary_truths`. The test may be `unsimulated` times as long as they are, and
    then each part gets half of the error rate.
    """
    least, trend = normal_cutoff(miss), looks.trend[..., 0]
    later, group = 0.0, len(trend) // _GROUPS
    sloped, flat = slice(_SCALES * group), slice(_SCALES * group, None)
    if unsimulated > 1:
        miss /= 2
        later = _brownian_threshold(miss, unsimulated)
    found = []
    for r in (-looks.r[..., 0], looks.r[..., 0]):
        highest = np.max(r[sloped], axis=1, where=trend[sloped] > least, initial=0)
        windows = sliding_window_view(highest, 2 * group)[::group]
        of_r = max(_worst(windows, miss), least, later)
        highest = np.max(trend[flat], axis=1, where=r[flat] > of_r, initial=0)
        found.append([of_r, max(_worst(highest.reshape(-1, group), miss), least)])
    # Rounded up, so that a journal can hold them, and so that a tie with one is no decision.
    return np.ceil(np.array(found) * 1000 + 1) / 1000


def _worst(groups: Floats, miss: float) -> float:
    """The value that at most this share of any row exceeds."""
    measured = max(miss, _RAREST)
    found = float(np.quantile(groups, 1 - measured, axis=1, method="higher").max())
    # Further out, the tail of a likelihood ratio is exponential.
    spread = max(1.0, found**2 / (-2 * math.log(measured)))
    return math.sqrt(found**2 + 2 * spread * math.log(measured / miss))


def _brownian_threshold(miss: float, growth: float) -> float:
    """The r that a standardised random walk passes with this chance, while it grows so many times
    as long (Siegmund 1985, chapter 4)."""
    r = np.linspace(1, 9, 801)
    chance = ndtr(-r) + r * np.exp(-(r**2) / 2) * math.log(growth) / math.sqrt(8 * math.pi)
    return float(r[np.argmax(chance <= miss)])
