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

# The tests behind one quantile: a miss rate of 5% to within half a point.
_WINDOW = 2 * BLOCK
_SCALES = 4 * _WINDOW
_FLAT_HEIGHTS = np.array([0.05, 0.2, 0.4, 0.6, 0.8, 0.95])
_FLAT_LOG_SCALE = 200.0
_RAREST = 0.01


def boundary_truths(link: Link, z_p: float, requirement: float) -> Rising:
    """The curves on which a wrong declaration is likeliest.

    First those with L_p at the requirement, by rising scale. Then flat ones, which stand for every
    curve that runs against the design's direction.
    """
    scales = Chart.log_scale_at(np.linspace(0.02, 0.98, _SCALES), np)
    heights = np.repeat(host_quantiles(link, _FLAT_HEIGHTS), BLOCK)
    z = np.append(np.full(_SCALES, z_p), heights)
    log_scale = np.append(scales, np.full(len(heights), _FLAT_LOG_SCALE))
    return Rising(np.full(len(z), requirement), z, log_scale)


def thresholds(looks: Looks, miss: float, unsimulated: float = 1.0) -> Floats:
    """For L_p above the requirement and below it: the |r| and the trend that must both be passed.

    `looks` are of `boundary_truths`. The test may be `unsimulated` times as long as they are, and
    then each part gets half of the error rate.
    """
    least, trend = normal_cutoff(miss), looks.trend[..., 0]
    later = 0.0
    if unsimulated > 1:
        miss /= 2
        later = _brownian_threshold(miss, unsimulated)
    found = []
    for r in (-looks.r[..., 0], looks.r[..., 0]):
        highest = np.max(r[:_SCALES], axis=1, where=trend[:_SCALES] > least, initial=0)
        windows = sliding_window_view(highest, _WINDOW)[:: _WINDOW // 4]
        of_r = max(_worst(windows, miss), least, later)
        highest = np.max(trend[_SCALES:], axis=1, where=r[_SCALES:] > of_r, initial=0)
        found.append([of_r, max(_worst(highest.reshape(-1, BLOCK), miss), least)])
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
