"""The search for the values at which r meets its cutoff."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bquantal.inference.calibrated.cutoffs import Cutoffs
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.inference.calibrated.signed_root import Best

_MAX_ITERATIONS = 24
# In r, and as a share of the distance where r jumps. Monte Carlo error is far larger than either.
_TOLERANCE = 1e-3
_FIRST_STEP, _LEAST_STEP = 0.7, 1e-7


class _Search(NamedTuple):
    """Distances from the start: one that is plausible, one that is not, and the last two tried."""

    inside: Array
    outside: Array
    last: Array
    last_excess: Array
    trial: Array
    iterations: Array


def bounds(best: Best, quantity: Quantity, cutoffs: Cutoffs) -> Array:
    """The lower and the upper bound, in standard units. An open side is infinite."""
    return lax.map(lambda side: _bound(best, quantity, cutoffs, side), jnp.arange(2))


def _bound(best: Best, quantity: Quantity, cutoffs: Cutoffs, side: Array) -> Array:
    """Distances are on an arcsinh scale, so that a few steps reach any value."""
    sign, axis = 2.0 * side - 1, quantity.natural_axis(best.middle)
    # Without overlap any L_p in the gap fits perfectly, and r may jump at its edge.
    from_edge = quantity.is_level & ~best.overlaps
    start = jnp.where(from_edge, best.edges[1 - side], quantity.of(best.line))
    start = jnp.clip(jnp.arcsinh(axis.position_of(start)), -quantity.reach, quantity.reach)
    farthest = quantity.reach - sign * start

    def value(distance: Array) -> Array:
        return axis.x_at(jnp.sinh(start + sign * distance))

    def step(search: _Search) -> _Search:
        inside, outside, last, last_excess, trial, iterations = search
        r, line = best.root(quantity, value(trial))
        cutoff = cutoffs.at(side, line, best)
        excess = sign * r - cutoff
        inside, outside = (
            jnp.where(excess > 0, inside, trial),
            jnp.where(excess > 0, trial, outside),
        )
        outside = jnp.where(jnp.abs(excess) < _TOLERANCE, trial, outside)
        inside = jnp.where(jnp.abs(excess) < _TOLERANCE, trial, inside)
        secant = trial - excess * (trial - last) / (excess - last_excess)
        cautious = jnp.minimum(0.5 * (inside + outside), 3 * inside + _FIRST_STEP)
        is_sound = (inside < secant) & (secant < jnp.minimum(outside, 2 * cautious))
        following = jnp.where(is_sound & (iterations % 4 != 0), secant, cautious)
        # The first trial is the far end, which only says whether there is a bound.
        is_first = iterations == 0
        return _Search(
            inside,
            outside,
            jnp.where(is_first, 0, trial),
            jnp.where(is_first, -cutoff, excess),
            jnp.where(is_first & from_edge, _LEAST_STEP, following),
            iterations + 1,
        )

    def unfinished(search: _Search) -> Array:
        is_wide = search.outside - search.inside > _TOLERANCE * search.inside + 2 * _LEAST_STEP
        return is_wide & (search.iterations < _MAX_ITERATIONS) & (best.trend > 0)

    zero = jnp.zeros(())
    found = lax.while_loop(unfinished, step, _Search(zero, farthest, zero, zero, farthest, zero))
    return jnp.where(found.outside < farthest, value(found.outside), sign * jnp.inf)
