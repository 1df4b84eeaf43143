"""A change of variables under which the posterior of location and scale is nearly normal.

NUTS diverges on the raw parameters. Without overlap the location is held between the edges of the
gap, ever more sharply as the scale shrinks; with a weak slope it runs off as the scale grows.
Quadrature finds the shape, and the sampler only has to correct what is left.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erf, ndtri
from jax.typing import ArrayLike

from bquantal.core.links import Link
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.inference.bayes.grid import Grid

_KNOTS = np.arange(-3.0, 4.0)
_SHARPNESS = 3.0
_TINY = 1e-100


class StepLimit(NamedTuple):
    """The location's distribution as the scale tends to 0, and the curve to a step.

    That is uniform across a gap, a long tail beyond a single edge, or a point. Many trials at an
    edge hold the location off it by `inset` scales, and `drift` is how far that moves the middle.
    """

    origin: Array
    half_gap: Array
    tail: Array
    inset: Array
    drift: Array

    @classmethod
    def of(cls, link: Link, rows: Rows, centre: Array, reach: Array) -> StepLimit:
        """Only the edges within `reach` of the mass at `centre` count."""
        overlap = Overlap.of(rows)
        below, above = overlap.highest_miss, overlap.lowest_response
        near_below, near_above = (
            (below < above) & (distance < reach) for distance in (centre - below, above - centre)
        )
        trials = jnp.stack([jnp.sum(rows.trials * (rows.level == edge)) for edge in (below, above)])
        chances = jnp.minimum(0.5, 0.7 / trials)
        lower, upper = -link.quantile(chances[0]), link.quantile(1 - chances[1])
        in_gap, one_edge = near_below & near_above, near_below != near_above
        half_gap, edge = (above - below) / 2, jnp.where(near_below, below, above)
        tail = 0.6 * (centre - edge)
        choices: Any = (
            (below + half_gap, half_gap, 0.0, (lower + upper) / 2, (lower - upper) / 2),
            (edge + tail, 0.0, tail, 0.0, jnp.where(near_below, lower, -upper)),
            (jnp.where(below == above, below, centre), 0.0, 0.0, 0.0, 0.0),
        )
        return cls(
            *(
                jnp.where(in_gap, a, jnp.where(one_edge, b, c))
                for a, b, c in zip(*choices, strict=True)
            )
        )

    @property
    def size(self) -> Array:
        return self.half_gap + jnp.abs(self.tail)

    def location(self, t: ArrayLike, scale: Array) -> Array:
        share = self.size / (
            self.size + scale * (jnp.abs(self.inset) + jnp.abs(self.drift)) + _TINY
        )
        half_gap = self.half_gap**2 / (self.half_gap + jnp.maximum(self.inset, 0) * scale + _TINY)
        spread = half_gap * erf(t / np.sqrt(2)) + self.tail * jnp.expm1(jnp.sign(self.tail) * t)
        return self.origin + share * self.drift * scale + spread


class Transport(NamedTuple):
    """location = limit.location(t) + scale * (shift + width * t), for a standard normal t.

    Shift and width are tabled on the grid's lines.
    """

    scale_knots: Array
    lines: Array
    limit: StepLimit
    shifts: Array
    log_widths: Array

    @classmethod
    def of(cls, grid: Grid, link: Link, rows: Rows) -> Transport:
        lines, mass = grid.log_scale[:, 0], grid.weights.sum(axis=1)
        scores = ndtri(jnp.clip(jnp.cumsum(mass) - mass / 2, 1e-12, 1 - 1e-12))
        (centre, spread), scale = grid.line_moments(), jnp.exp(lines)
        steep = jnp.argmax(scores > -2.5)
        limit = StepLimit.of(link, rows, centre[steep], 4 * (spread[steep] + scale[steep]))
        unit = scale + limit.size
        # Against an edge, the width is that of the edge's own softness.
        softness = 0.4 / jnp.clip(jnp.abs(limit.inset) + jnp.abs(limit.drift), 1, 3)
        log_widths = (limit.size * jnp.log(softness) + scale * jnp.log(spread / unit)) / unit
        shifts = (centre - limit.location(0.0, scale)) / unit
        return cls(jnp.interp(_KNOTS, scores, lines), lines, limit, shifts, log_widths)

    def __call__(self, t: Array) -> tuple[Array, Array, Array]:
        """The location, the log scale and the log Jacobian."""
        log_scale, scale_slope = jax.jvp(self._log_scale, (t[1],), (jnp.ones(()),))
        nearness = jax.nn.softmax(-(((log_scale - self.lines) / jnp.gradient(self.lines)) ** 2))
        shift, width = jnp.sum(nearness * self.shifts), jnp.exp(jnp.sum(nearness * self.log_widths))
        scale = jnp.exp(log_scale)
        location, slope = jax.jvp(
            lambda t: self.limit.location(t, scale) + scale * (shift + width * t),
            (t[0],),
            (jnp.ones(()),),
        )
        return location, log_scale, jnp.log(scale_slope * slope)

    def _log_scale(self, t: Array) -> Array:
        """A line through the knots, with its corners rounded."""
        slopes = jnp.maximum(jnp.diff(self.scale_knots), 1e-8)
        corners = jax.nn.softplus(_SHARPNESS * (t - _KNOTS[1:-1])) / _SHARPNESS
        return (
            self.scale_knots[0] + slopes[0] * (t - _KNOTS[0]) + jnp.sum(jnp.diff(slopes) * corners)
        )
