"""Profile-likelihood limits of L_p, traceable.

All lines with L_p = c lie on one straight line in the (intercept, slope) plane, and whatever c is,
it passes through the pivot (z_p, 0). So the limits are the two tangents from the pivot to the
confidence region. Searching over the tangent's angle treats c = infinity as an ordinary point.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from bquantal.core.newton import Slopes, best_climb, climb, climb_line
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.line import Line, LineFit
from bquantal.inference.likelihood.starts import SAMPLE_ROWS

_SIDES = np.array([-1.0, 1.0])
_MAX_ITERATIONS = 60
_NUDGE = -0.01
# As a share of the interval's half-width.
_TOLERANCE = 1e-9
# Only the height of the inner maximum is used, and that converges faster than its place.
_INNER_TOLERANCE = 1e-6


class Limits(NamedTuple):
    """An interval on the link's axis. Of two rays, the second ends at `other_ray`."""

    lower: Array
    upper: Array
    other_ray: Array

    def holding(self, position: Array) -> "Limits":
        """Swap the rays if the position lies in the second."""
        below = jnp.isinf(self.upper) & (position <= self.other_ray)
        above = jnp.isinf(self.lower) & (position >= self.other_ray)
        return Limits(
            jnp.where(below, -jnp.inf, jnp.where(above, self.other_ray, self.lower)),
            jnp.where(above, jnp.inf, jnp.where(below, self.other_ray, self.upper)),
            jnp.where(below, self.lower, jnp.where(above, self.upper, self.other_ray)),
        )


def profile_limits(
    line: Line,
    fit: LineFit,
    z_p: Array | Callable[[Array], Array],
    cutoff: Array,
    *,
    has_maximum: bool = False,
) -> Limits:
    """The values of L_p whose likelihood-ratio statistic is within `cutoff`.

    Data without overlap have limits too. Data of one outcome or one level have none. `z_p` may be a
    function of theta, through the parameters after the slope. `has_maximum` promises that the
    fit found one, which spares compiling the case of no overlap.
    """
    extras = fit.theta[2:]

    def pivot_at(shift: Array) -> Array:
        theta = jnp.concatenate([jnp.zeros(2), extras + shift])
        return theta.at[0].set(z_p(theta) if callable(z_p) else z_p)

    pivot, no_shift = pivot_at(0 * extras), jnp.zeros_like(extras)
    toward, metric = (fit.theta - pivot)[:2], eliminated(fit.curvature, 2)
    threshold, usable = fit.peak - 0.5 * cutoff, fit.converged
    edges, at_edge = jnp.zeros(2), jnp.zeros(2, bool)
    if line.runs_from_0_to_1 and not (has_maximum or line.firth):
        overlap = fit.overlap
        separated = overlap.both_outcomes & ~overlap.exists
        rising = jnp.where(overlap.highest_response > overlap.lowest_miss, 1.0, -1.0)
        edges = jnp.stack(overlap.edges[::-1])
        heights = _step_heights(line, fit, pivot[0], edges, -rising * _SIDES)
        threshold = jnp.where(separated, heights[0] - 0.5 * cutoff, threshold)
        toward = jnp.where(separated, jnp.stack([0.0, 2 * rising]), toward)
        metric, usable = jnp.where(separated, jnp.eye(2), metric), usable | separated
        # The profile drops at each edge of the gap. Where it drops right through the threshold,
        # that edge is the limit, and a search would spend all its steps bisecting the jump.
        at_edge = separated & (heights[1:] < threshold)
    # Whitened, the region is nearly a circle, which gives good starts and a natural tolerance.
    pulled = jnp.sum(metric * toward, axis=1)
    distance = jnp.sqrt(jnp.sum(toward * pulled))
    determinant = metric[0, 0] * metric[1, 1] - metric[0, 1] * metric[1, 0]
    forward = toward / distance
    across = jnp.stack([-pulled[1], pulled[0]]) / (distance * jnp.sqrt(determinant))
    first_angle = jnp.arcsin(jnp.minimum(jnp.sqrt(cutoff) / distance, 0.9))
    first_length = distance * jnp.cos(first_angle)
    # A heavy tail or an asymptote can put several maxima on one line, while the data are few.
    one_maximum = line.has_one_maximum or line.rows.capacity > SAMPLE_ROWS
    stretches = np.array([1.0] if one_maximum else [1.0, 0.1, 10.0, 300.0])
    if extras.size:
        flat = climb(partial(line.expand, to_theta=pivot_at), no_shift).local.value
    else:
        flat = line.value(pivot)
    bounded = usable & (flat < threshold)

    def tangent(side: Array, searched: Array) -> Array:
        def directions(turn: Array) -> tuple[Array, Array]:
            """Along the line at this turn, and at right angles to it."""
            cosine, sine = jnp.cos(turn * first_angle), jnp.sin(turn * first_angle)
            return cosine * forward + side * sine * across, side * cosine * across - sine * forward

        def excess(turn: Array) -> Slopes:
            along, aside = directions(turn)

            def to_theta(x: Array) -> Array:
                # The turn is held, so two terms give its derivatives, and keep sines off the loop.
                angle = (x[0] - turn) * first_angle
                direction = (1 - 0.5 * angle * angle) * along + angle * aside
                return pivot_at(x[2:]) + jnp.pad(
                    (x[1] + first_length) * direction, (0, extras.size)
                )

            length = jnp.maximum(distance * jnp.cos(turn * first_angle), 0.1 * first_length)
            starts = jnp.column_stack(
                [jnp.full(stretches.shape, turn), stretches * length - first_length]
            )
            # An asymptote on its boundary is stationary there, and has to be nudged off it.
            starts = jnp.pad(starts, ((0, 0), (0, extras.size)), constant_values=_NUDGE)
            expand = partial(line.expand, to_theta=to_theta)
            inner = best_climb(expand, starts, _INNER_TOLERANCE, _MAX_ITERATIONS, held=1)
            local, rest = inner.local, jnp.where(inner.converged, inner.x - inner.at, 0)
            # Past the pivot the search would find the far side of the region again.
            behind = inner.x[1] + first_length < 0
            return Slopes(
                jnp.where(behind, -jnp.inf, local.extrapolate(rest) - threshold),
                local.gradient[0] + jnp.sum(local.hessian[0] * rest),
                eliminated(local.hessian, 1)[0, 0],
            )

        iterations = jnp.where(searched, _MAX_ITERATIONS, 0)
        search = climb_line(
            excess, jnp.ones(()), _TOLERANCE, iterations, bracket=(0, jnp.pi / first_angle)
        )
        return directions(search.x)[0]

    intercept, slope = jax.lax.map(lambda pair: tangent(*pair), (_SIDES, bounded & ~at_edge)).T
    limits = jnp.where(at_edge, edges, fit.centre - fit.spread * intercept / slope)
    wrapped = bounded & ~at_edge & (slope * toward[1] <= 0)
    lower, upper = jnp.where(bounded & ~wrapped, limits, _SIDES * jnp.inf)
    return Limits(lower, upper, jnp.where(wrapped.any(), limits[jnp.argmax(wrapped)], jnp.nan))


def eliminated(hessian: Any, kept: int) -> Any:
    """The Hessian in the first `kept` parameters, with the others at their maximum."""
    while len(hessian) > kept:
        hessian = hessian[:-1, :-1] - hessian[:-1, -1:] * hessian[-1:, :-1] / hessian[-1, -1]
    return hessian


def peak_through(line: Line, fit: LineFit, position: Array, p: Array) -> Array:
    """The highest value of the objective among curves that have probability p at a position."""
    u, extras = line.standardize(position), line.allowing(fit.theta, p)[2:]

    def to_theta(x: Array) -> Array:
        theta = jnp.concatenate([jnp.zeros(1), x])
        return theta.at[0].set(line.link.quantile(line.bounded(theta).relative(p)) - x[0] * u)

    slopes = fit.theta[1] * np.array([1.0] if line.has_one_maximum else [1.0, 0.1, 10.0])
    starts = jnp.column_stack([slopes, jnp.tile(extras, (len(slopes), 1))])
    search = best_climb(partial(line.expand, to_theta=to_theta), starts)
    return search.local.value


def _step_heights(line: Line, fit: LineFit, z_p: Array, edges: Array, sides: Array) -> Array:
    """Log-likelihoods of the best step: anywhere; then with its chance at each edge above p (side
    1) or below. Only the rows at the step itself can lower them from zero."""
    places = jnp.append(fit.centre, edges)[:, None]

    def counts(block: Rows) -> list[Array]:
        return [jnp.sum((block.level == places) * n, 1) for n in (block.responses, block.trials)]

    responses, trials = line.rows.total(counts, [jnp.zeros(3)] * 2)
    chance = responses / jnp.maximum(trials, 1e-300)
    chance = chance.at[1:].set(sides * jnp.maximum(sides * chance[1:], sides * line.link.cdf(z_p)))
    return xlogy(responses, chance) + xlogy(trials - responses, 1 - chance)
