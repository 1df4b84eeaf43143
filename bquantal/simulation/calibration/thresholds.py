"""The thresholds at which a requirement is decided, from whole paths of simulated tests."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from bquantal.core.checks import Floats
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.inference.calibrated.cutoffs import Chart
from bquantal.simulation.calibration.pool import BLOCK, Looks, Sloped
from bquantal.simulation.calibration.tables import normal_cutoff

# The tests come in equal groups: eight for a range of scales each, then one for each of these
# chances of a response at the guessed location.
_SCALES, _FALLING_THROUGH = 8, np.array([0.1, 0.35, 0.65, 0.9])
_GROUPS = _SCALES + len(_FALLING_THROUGH)
# In guessed scales. The more gently a curve falls, the more easily it passes for a rising one.
_FALLING_SCALE = 8.0
_RAREST = 0.01


def boundary_truths(link: Link, z_p: float, requirement: float, tests: int) -> Sloped:
    """The curves on which a wrong declaration is likeliest: those with L_p at the requirement, by
    rising scale; then some that run against the design's direction."""
    group = BLOCK // 4 * int(np.clip(tests // (4 * BLOCK), 1, 4))
    slopes = np.exp(-Chart.log_scale_at(np.linspace(0.02, 0.98, _SCALES * group), np))
    heights = np.repeat(host_quantiles(link, _FALLING_THROUGH), group)
    rising = np.broadcast_arrays(requirement, z_p, slopes)
    falling = np.broadcast_arrays(0.0, heights, -1 / _FALLING_SCALE)
    return Sloped(*np.hstack([rising, falling]))


def thresholds(looks: Looks, miss: float, unsimulated: float = 1.0) -> Floats:
    """For L_p above the requirement and below it: the |r| and the trend that must both be passed.

    `looks` are of `boundary_truths`. The test may be `unsimulated` times as long as they are, and
    then each part gets half of the error rate.
    """
    least, trend = normal_cutoff(miss), looks.trend[..., 0]
    later, group = 0.0, len(trend) // _GROUPS
    rising, falling = slice(_SCALES * group), slice(_SCALES * group, None)
    if unsimulated > 1:
        miss /= 2
        later = _brownian_threshold(miss, unsimulated)
    found = []
    for r in (-looks.r[..., 0], looks.r[..., 0]):
        highest = np.max(r[rising], axis=1, where=trend[rising] > least, initial=0)
        windows = sliding_window_view(highest, 2 * group)[::group]
        of_r = max(_worst(windows, miss), least, later)
        highest = np.max(trend[falling], axis=1, where=r[falling] > of_r, initial=0)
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
