"""Draws of the local curve, their pairing with the parametric draws, and crossings of both."""

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.crossings import Crossings
from bquantal.inference.pointwise import on_arcsine_scale
from bquantal.inference.robust.mrr1 import Mrr1


def local_draws(fit: Mrr1, count: int, random: np.random.Generator) -> Floats:
    """The undersmoothed local curve on the fit's grid, from its normal approximation.

    Each level has the variance that the band gives it, and levels are correlated as far as they
    rest on the same trials. A bootstrap would be too narrow: it sees only the residuals that the
    fit has left, and none where all outcomes are alike.
    """
    smoother, (_, weights) = fit.local.with_halves
    chosen = random.choice(len(weights), count, p=weights)
    pilot = fit.local.probability(fit.local.knots.level).clip(1e-9, 1 - 1e-9)
    curves = np.empty((count, len(fit.grid)))
    for index in np.unique(chosen):
        one, drawn = smoother.only(np.array([index])), chosen == index
        band, (influence,) = one.at(fit.grid).alone(), one.influence(fit.grid, pilot)
        influence /= np.linalg.norm(influence, axis=1, keepdims=True)
        z = random.standard_normal((drawn.sum(), len(pilot))) @ influence.T
        curves[drawn] = on_arcsine_scale(band.means, fit.dispersion.factor * band.noise, z)
    return curves


def paired(fit: Mrr1, parametric: Floats, local: Floats) -> Floats:
    """Order the local draws so that each meets a parametric draw of like height and slope.

    Both curves come from the same data, so their errors go together. Paired at random they would
    partly cancel, and the intervals of an even mixture would be 30% too short.
    """
    knots = fit.local.knots
    centred = knots.level - np.average(knots.level, weights=knots.trials)
    # Interpolation is linear, so it is folded into the weights once.
    to_knots = interpolated(fit.grid, np.eye(len(fit.grid)), knots.level)
    weights = to_knots @ np.column_stack([knots.trials, knots.trials * centred])

    def order(curves: Floats) -> np.ndarray:
        height, slope = (curves @ weights).T
        return np.lexsort((slope, height.argsort().argsort() // int(np.sqrt(len(curves)))))

    partners = np.empty_like(local)
    partners[order(parametric)] = local[order(local)]
    return partners


def with_open_tails(curves: Floats) -> Floats:
    """Where the median curve nears 0 or 1, let the draws spread toward that end as they do from it.

    Every draw has a share of the model, so a model with too heavy a tail keeps them all from the
    end. Here the outer half moves to the mirror image of the inner half on the arcsine scale, on
    which the band of `mrr1` is symmetric too. Ranks are kept, and nothing moves at a median of 0.5.
    """
    # With a row for each level, since sorting is quickest along memory.
    angles = np.arcsin(np.sqrt(curves.T.clip(0, 1), order="C"))
    order = angles.argsort()
    angles = np.take_along_axis(angles, order, 1)
    middle = (angles[:, [len(curves) // 2]] + angles[:, [(len(curves) - 1) // 2]]) / 2
    # From 1 at a median of 0 to -1 at a median of 1.
    lowness = np.cos(2 * middle)
    is_outer = lowness * (middle - angles) > 0
    angles += is_outer * np.abs(lowness) * (2 * middle - angles[:, ::-1] - angles)
    moved = np.empty_like(angles)
    np.put_along_axis(moved, order, np.sin(angles.clip(0, np.pi / 2)) ** 2, 1)
    return moved.T


def interpolated(grid: Floats, curves: Floats, position: Floats) -> Floats:
    place = np.interp(position, grid, np.arange(len(grid)))
    left = np.minimum(place.astype(int), len(grid) - 2)
    before, after = curves[:, left], curves[:, left + 1]
    return np.asarray(before + (place - left) * (after - before))


def level_draws(grid: Floats, curves: Floats, p: Floats) -> Floats:
    """`crossing_draws` for each p, on a last axis, spread as the pointwise bands' limits are.

    Noise on a plateau near p would drag a curve's own lowest crossing to the plateau's start. So
    each curve takes that of the pointwise quantile curve of its rank. If all curves cross once, in
    one direction, that is its own. A crossing beyond the grid is infinite.
    """
    bands = np.sort(curves, axis=0)
    found = [_spread_crossings(grid, curves, bands, each) for each in np.ravel(p)]
    return np.stack(found, axis=-1).reshape(3, len(curves), *np.shape(p))


def _spread_crossings(grid: Floats, curves: Floats, bands: Floats, p: float) -> Floats:
    own, pooled = (crossing_draws(grid, each, p) for each in (curves, bands))
    # The lowest crossing is the first that is met from the grid's start, the highest from its end.
    for row, end, outside in ((0, 0, -np.inf), (1, -1, np.inf)):
        side = _side_at(end, bands[:, [0, -1]] - p, pooled[2] > 0)
        for found, each in ((own, curves), (pooled, bands)):
            # A curve that is still to cross does so past the other end; one that has, before this.
            found[row, found[2] == 0] = -outside
            found[row, side * (each[:, end] - p) < 0] = outside
        own[row, own[row].argsort(kind="stable")] = np.sort(pooled[row])
    own[1] = np.where(np.isfinite(own[:2]).all(axis=0), own[:2].max(axis=0), own[1])
    return own


def _side_at(end: int, excess: Floats, crosses: np.ndarray) -> float:
    """1 if the curve lies above p between this end and its nearest crossing, and -1 if below.

    The median curve's trend decides, unless the most central quantile curve that crosses is a hump
    or a valley. That curve's own trend may reflect only where the band is wide.
    """
    middle, ranks = len(excess) // 2, np.flatnonzero(crosses)
    if len(ranks):
        first, last = excess[ranks[np.abs(ranks - middle).argmin()], [0, -1]]
        if first * last > 0:
            return float(np.sign(first))
    rises = excess[middle, -1] >= excess[middle, 0]
    return 1.0 if rises == (end == -1) else -1.0


def crossing_draws(grid: Floats, curves: Floats, p: float) -> Floats:
    """For each curve, the lowest and the highest crossing of p (NaN if none), and their number."""
    found, count = Crossings.on_grid(grid, curves, p), len(curves)
    ends = (found.least(sign * found.position, count).position for sign in (1, -1))
    return np.array([*ends, np.bincount(found.curve, minlength=count)])
