"""Profile-likelihood limits of L_p, traceable.

All lines with L_p = c lie on one straight line in the (intercept, slope) plane, and whatever c is,
it passes through the pivot (z_p, 0). So the limits are the two tangents from the pivot to the
confidence region. Searching over the tangent's angle treats c = infinity as an ordinary point.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bquantal.core.newton import Slopes, best_climb, climb_line
from bquantal.fitting.line import Line, LineFit
from bquantal.fitting.starts import SAMPLE_ROWS

_MAX_ITERATIONS = 60
# As a share of the interval's half-width.
_TOLERANCE = 1e-9
# Only the height of the inner maximum is used, and that converges faster than its place.
_INNER_TOLERANCE = 1e-6


class Limits(NamedTuple):
    """An interval on the link's axis. If the set is two rays, `other_ray` is where the second ends."""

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


def profile_limits(line: Line, fit: LineFit, z_p: Array, cutoff: Array) -> Limits:
    """The values of L_p whose likelihood-ratio statistic is within `cutoff`.

    Data without overlap have limits too. Data of one outcome or one level have none.
    """
    pivot = jnp.stack([z_p, 0.0])
    threshold = fit.peak - 0.5 * cutoff
    overlap = fit.overlap
    separated = overlap.both_outcomes & ~overlap.exists & ~fit.converged
    step_direction = jnp.where(overlap.highest_response > overlap.lowest_miss, 1.0, -1.0)
    toward = jnp.where(separated, jnp.stack([0.0, 2 * step_direction]), fit.theta - pivot)
    metric = jnp.where(separated, jnp.eye(2), fit.curvature)
    # Whitened, the region is nearly a circle, which gives good starts and a natural tolerance.
    pulled = jnp.sum(metric * toward, axis=1)
    distance = jnp.sqrt(jnp.sum(toward * pulled))
    determinant = metric[0, 0] * metric[1, 1] - metric[0, 1] * metric[1, 0]
    forward = toward / distance
    across = jnp.stack([-pulled[1], pulled[0]]) / (distance * jnp.sqrt(determinant))
    first_angle = jnp.arcsin(jnp.minimum(jnp.sqrt(cutoff) / distance, 0.9))
    first_length = distance * jnp.cos(first_angle)
    # A heavy-tailed link can have several maxima along one line, while the data are few.
    one_maximum = line.link.log_concave or line.rows.capacity > SAMPLE_ROWS
    stretches = jnp.array([1.0] if one_maximum else [1.0, 0.1, 10.0, 300.0])
    bounded = (fit.converged | separated) & (line.value(pivot) < threshold)

    def tangent(side: Array) -> Array:
        def direction(turn: Array) -> Array:
            angle = turn * first_angle
            return jnp.cos(angle) * forward + side * jnp.sin(angle) * across

        def to_theta(x: Array) -> Array:
            return pivot + (x[1] + first_length) * direction(x[0])

        def excess(turn: Array) -> Slopes:
            length = jnp.maximum(distance * jnp.cos(turn * first_angle), 0.1 * first_length)
            starts = jnp.stack([jnp.full(stretches.shape, turn), stretches * length - first_length])
            expand = partial(line.expand, to_theta=to_theta)
            inner = best_climb(expand, starts.T, _INNER_TOLERANCE, _MAX_ITERATIONS, held=1)
            local, rest = inner.local, jnp.where(inner.converged, inner.x - inner.at, 0)
            # Past the pivot the search would find the far side of the region again.
            behind = inner.x[1] + first_length < 0
            return Slopes(
                jnp.where(behind, -jnp.inf, local.extrapolate(rest) - threshold),
                local.gradient[0] + local.hessian[0, 1] * rest[1],
                local.hessian[0, 0] - local.hessian[0, 1] ** 2 / local.hessian[1, 1],
            )

        iterations = jnp.where(bounded, _MAX_ITERATIONS, 0)
        search = climb_line(
            excess, jnp.ones(()), _TOLERANCE, iterations, bracket=(0, jnp.pi / first_angle)
        )
        return direction(search.x)

    sides = jnp.array([-1.0, 1.0])
    intercept, slope = lax.map(tangent, sides).T
    limits = fit.centre - fit.spread * intercept / slope
    wrapped = bounded & (slope * toward[1] <= 0)
    lower, upper = jnp.where(bounded & ~wrapped, limits, sides * jnp.inf)
    return Limits(lower, upper, jnp.where(wrapped.any(), limits[jnp.argmax(wrapped)], jnp.nan))
