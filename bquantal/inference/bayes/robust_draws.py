"""Draws of the local curve, their pairing with the parametric draws, and crossings of both."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

from bquantal.core.checks import Floats
from bquantal.core.crossings import Crossings
from bquantal.inference.robust.mrr1 import Mrr1

# Each refit may serve several draws. The error this adds is a few hundredths of a deviation.
_MOST_REFITS = 1000
# The variance of a trial's weight, and what few trials add to it. At 1, intervals cover too seldom:
# a bootstrap resamples residuals that the fit has shrunk, and leaves the fake trials as they are.
_WEIGHT_VARIANCE, _SMALL_SAMPLE = 1.4, 11.0


def bootstrap(fit: Mrr1, stride: int, count: int, random: np.random.Generator) -> Floats:
    """The local curve on the fit's grid, refitted with a gamma weight on each trial."""
    knots, smoother, sparse = fit.local.knots, fit.local.smoother, fit.grid[::stride]
    refits = min(count, _MOST_REFITS)
    # The band's narrower bandwidths, because a bootstrap does not see the bias of smoothing.
    widths = random.choice(smoother.widths, (refits, 1), p=fit.local.narrower_weights)
    variance = (
        _WEIGHT_VARIANCE + _SMALL_SAMPLE / np.sqrt(knots.trials.sum())
    ) * fit.dispersion.factor
    weighted = random.gamma(knots.outcomes / variance, variance, (refits, 2, knots.size))
    log_odds = np.empty((refits, len(sparse)))
    for row, width, (responses, misses) in zip(log_odds, widths, weighted, strict=True):
        counts = knots._replace(responses=responses, trials=responses + misses)
        row[:] = replace(smoother, knots=counts, widths=width).at(sparse).log_odds[0]
    curves = expit(CubicSpline(sparse, log_odds, axis=1)(fit.grid))
    return np.asarray(curves[np.arange(count) % refits])


def paired(fit: Mrr1, parametric: Floats, local: Floats) -> Floats:
    """Order the local draws so that each meets a parametric draw of like height and slope.

    Both curves come from the same data, so their errors go together. Paired at random they would
    partly cancel, and the intervals of an even mixture would be 30% too short.
    """
    knots = fit.local.knots
    centred = knots.level - np.average(knots.level, weights=knots.trials)

    def order(curves: Floats) -> np.ndarray:
        at_knots = interpolated(fit.grid, curves, knots.level)
        height, slope = at_knots @ knots.trials, at_knots @ (knots.trials * centred)
        return np.lexsort((slope, height.argsort().argsort() // int(np.sqrt(len(curves)))))

    partners = np.empty_like(local)
    partners[order(parametric)] = local[order(local)]
    return partners


def interpolated(grid: Floats, curves: Floats, position: Floats) -> Floats:
    place = np.interp(position, grid, np.arange(len(grid)))
    left = np.minimum(place.astype(int), len(grid) - 2)
    return np.asarray(curves[:, left] + (place - left) * (curves[:, left + 1] - curves[:, left]))


def level_draws(grid: Floats, curves: Floats, p: float) -> Floats:
    """`crossing_draws`, spread as the limits of the pointwise bands are.

    Noise on a plateau near p would drag a curve's own lowest crossing to the plateau's start. So
    each curve takes that of the pointwise quantile curve of its rank. If all curves cross once, in
    one direction, that is its own.
    """
    found, of_bands = (crossing_draws(grid, each, p) for each in (curves, np.sort(curves, axis=0)))
    crosses = found[2] > 0
    if of_bands[2].any():
        for own, pooled in zip(found[:2], of_bands[:2, of_bands[2] > 0], strict=True):
            places = np.linspace(0, len(pooled) - 1, crosses.sum())
            dealt = np.interp(places, np.arange(len(pooled)), np.sort(pooled))
            own[crosses] = dealt[own[crosses].argsort().argsort()]
    found[1] = np.maximum(*found[:2])
    return found


def crossing_draws(grid: Floats, curves: Floats, p: float) -> Floats:
    """For each curve, the lowest and the highest crossing of p (NaN if none), and their number."""
    found, count = Crossings.on_grid(grid, curves, p), len(curves)
    ends = (found.least(sign * found.position, count).position for sign in (1, -1))
    return np.array([*ends, np.bincount(found.curve, minlength=count)])
