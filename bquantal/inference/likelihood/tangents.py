"""The fast profile limits of L_p for a link from 0 to 1. Traceable.

All lines with L_p = c lie on one straight line in the (intercept, slope) plane, and whatever c is,
it passes through the pivot (z_p, 0). So the limits are the two tangents from the pivot to the
confidence region. Searching over the tangent's angle treats c = infinity as an ordinary point.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from bquantal.core.newton import Quadratic, Slopes, best_climb, climb_line, eliminated
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.line import Line, LineMaximum
from bquantal.inference.likelihood.modified_root import ModifiedRoot
from bquantal.inference.likelihood.starts import SAMPLE_ROWS

_SIDES = np.array([-1.0, 1.0])
_MAX_ITERATIONS = 60
# As a share of the interval's half-width.
_TOLERANCE = 1e-9
# Only the height of the inner maximum is used, and that converges faster than its place.
_INNER_TOLERANCE = 1e-6
# The search is given only the slope of r, so for r* its steps must become small themselves.
_MODIFIED_TOLERANCE = 1e-15


class Limits(NamedTuple):
    """An interval on the link's axis. Of two rays, the second ends at `other_ray`."""

    lower: Array
    upper: Array
    other_ray: Array

    def holding(self, position: Array) -> Limits:
        """Swap the rays if the position lies in the second."""
        below = jnp.isinf(self.upper) & (position <= self.other_ray)
        above = jnp.isinf(self.lower) & (position >= self.other_ray)
        return Limits(
            jnp.where(below, -jnp.inf, jnp.where(above, self.other_ray, self.lower)),
            jnp.where(above, jnp.inf, jnp.where(below, self.other_ray, self.upper)),
            jnp.where(below, self.lower, jnp.where(above, self.upper, self.other_ray)),
        )


def profile_limits(
    line: Line, fit: LineMaximum, z_p: Array, cutoff: Array, *, has_overlap: bool = False
) -> Limits:
    """The values of L_p whose likelihood-ratio statistic is within `cutoff`.

    Data without overlap have limits too. Data of one outcome or one level have none.
    `has_overlap` spares compiling the case of none.
    """
    limits = _tangents(line, fit, z_p, cutoff, has_overlap or line.firth)
    if has_overlap or not line.firth:
        return limits
    # Without overlap Firth's penalty alone sets the slope, and its limits can lie inside a gap
    # of which the data say nothing. So they must also hold what the likelihood allows.
    plain = replace(line, firth=False), fit._replace(converged=jnp.zeros((), bool))
    lower, upper, _ = _tangents(*plain, z_p, cutoff, False)
    either = Limits(
        jnp.minimum(limits.lower, lower), jnp.maximum(limits.upper, upper), jnp.nan * lower
    )
    return Limits(*jnp.where(fit.overlap.exists, jnp.array(limits), jnp.array(either)))


def modified_limits(root: ModifiedRoot, z_p: Array, cutoff: Array) -> Limits:
    """The values of L_p whose r*, squared, is within `cutoff`. A maximum must exist."""
    return _tangents(root.line, root.fit, z_p, cutoff, True, root)


def _tangents(
    line: Line,
    fit: LineMaximum,
    z_p: Array,
    cutoff: Array,
    has_maximum: bool,
    root: ModifiedRoot | None = None,
) -> Limits:
    pivot = jnp.stack([z_p, 0.0])
    toward, metric = fit.theta - pivot, fit.curvature
    threshold, usable = fit.peak - 0.5 * cutoff, fit.converged
    edges, at_edge = jnp.zeros(2), jnp.zeros(2, bool)
    if not has_maximum:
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
    # A heavy tail can put several maxima on one line, while the data are few.
    one_maximum = line.link.log_concave or line.rows.capacity > SAMPLE_ROWS
    stretches = np.array([1.0] if one_maximum else [1.0, 0.1, 10.0, 300.0])
    if root is None:
        bounded = usable & (line.value(pivot) < threshold)
    else:
        bounded = usable & (root.at_pivot(pivot, line.expand(pivot)) > jnp.sqrt(cutoff))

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
                return pivot + (x[1] + first_length) * direction

            def expand(x: Array) -> Quadratic:
                return line.expand(to_theta(x)).through(to_theta, x)

            length = jnp.maximum(distance * jnp.cos(turn * first_angle), 0.1 * first_length)
            starts = jnp.column_stack(
                [jnp.full(stretches.shape, turn), stretches * length - first_length]
            )
            inner = best_climb(expand, starts, _INNER_TOLERANCE, _MAX_ITERATIONS, held=1)
            local, rest = inner.local, jnp.where(inner.converged, inner.x - inner.at, 0)
            # Past the pivot the search would find the far side of the region again.
            behind = inner.x[1] + first_length < 0
            height = local.extrapolate(rest)
            slope = local.gradient[0] + jnp.sum(local.hessian[0] * rest)
            if root is None:
                found = Slopes(height - threshold, slope, eliminated(local.hessian, 1)[0, 0])
            else:
                margin = jnp.sqrt(cutoff) - root.at(to_theta(inner.at + rest), along, height)
                found = Slopes(margin, slope / jnp.sqrt(2 * (fit.peak - height)), jnp.zeros(()))
            return found._replace(first=jnp.where(behind, -jnp.inf, found.first))

        iterations = jnp.where(searched, _MAX_ITERATIONS, 0)
        tolerance = _TOLERANCE if root is None else _MODIFIED_TOLERANCE
        search = climb_line(
            excess, jnp.ones(()), tolerance, iterations, bracket=(0, jnp.pi / first_angle)
        )
        return directions(search.x)[0]

    intercept, slope = jax.lax.map(lambda pair: tangent(*pair), (_SIDES, bounded & ~at_edge)).T
    limits = jnp.where(at_edge, edges, fit.axis.x_at(-intercept / slope))
    wrapped = bounded & ~at_edge & (slope * toward[1] <= 0)
    lower, upper = jnp.where(bounded & ~wrapped, limits, _SIDES * jnp.inf)
    return Limits(lower, upper, jnp.where(wrapped.any(), limits[jnp.argmax(wrapped)], jnp.nan))


def _step_heights(line: Line, fit: LineMaximum, z_p: Array, edges: Array, sides: Array) -> Array:
    """Log-likelihoods of the best step: anywhere; then with its chance at each edge above p (side
    1) or below. Only the rows at the step itself can lower them from zero."""
    places = jnp.append(fit.axis.origin, edges)[:, None]

    def counts(block: Rows) -> list[Array]:
        return [jnp.sum((block.level == places) * n, 1) for n in (block.responses, block.trials)]

    responses, trials = line.rows.total(counts, [jnp.zeros(3)] * 2)
    chance = responses / jnp.maximum(trials, 1e-300)
    chance = chance.at[1:].set(sides * jnp.maximum(sides * chance[1:], sides * line.link.cdf(z_p)))
    return xlogy(responses, chance) + xlogy(trials - responses, 1 - chance)
