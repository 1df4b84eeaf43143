"""The traceable two-parameter fit, P = G(intercept + slope * u), by maximum likelihood or Firth.

u is the level on the link's axis, centred and scaled by the data, so units cannot matter.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bquantal.core.axis import Axis
from bquantal.core.likelihood import link_log_likelihood, log_terms
from bquantal.core.links import Link
from bquantal.core.newton import (
    MAX_ITERATIONS,
    Quadratic,
    Search,
    best_climb,
    quadratic,
    root_slopes,
)
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.starts import step_starts, thinned

# Below this, in link units across the overlap, the slope is rounding error.
_FLAT = 1e-9


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Line:
    """The objective of a fit, as a function of theta = (intercept, slope)."""

    link: Link
    rows: Rows
    axis: Axis = field(default_factory=Axis)
    firth: bool = field(default=False, metadata={"static": True})

    def _log_likelihood(self, theta: Array, block: Rows) -> Array:
        z = theta[0] + theta[1] * self.axis.position_of(block.level)
        return link_log_likelihood(self.link, z, block)

    def information(self, theta: Array) -> Array:
        """The expected information."""

        def moments(block: Rows) -> list[Array]:
            u = jnp.where(block.trials > 0, self.axis.position_of(block.level), 0)
            lower, upper = self.link.hazards(theta[0] + theta[1] * u)
            return _moments(block.trials * lower * upper, u)

        return _symmetric(*self.rows.total(moments, [jnp.zeros(())] * 3))

    def _jeffreys(self, theta: Array) -> Array:
        (total, first), (_, second) = self.information(theta)
        return 0.5 * jnp.log(total * second - first * first)

    def value(self, theta: Array) -> Array:
        value = self.rows.total(partial(self._log_likelihood, theta), jnp.zeros(()))
        return value + self._jeffreys(theta) if self.firth else value

    def expand(self, theta: Array) -> Quadratic:
        """The objective and its first two derivatives."""

        def sums(block: Rows) -> list[Array]:
            # z is linear in theta, so derivatives in z are all that autodiff has to supply.
            u = self.axis.position_of(block.level)
            value, first, second = root_slopes(
                lambda z: log_terms(self.link.log_tails(z), block), theta[0] + theta[1] * u
            )
            return [*map(jnp.sum, (value, first, first * u)), *_moments(second, u)]

        value, *rest = self.rows.total(sums, [jnp.zeros(())] * 6)
        local = Quadratic(value, jnp.stack(rest[:2]), _symmetric(*rest[2:]))
        if self.firth:
            local = Quadratic(*map(jnp.add, local, quadratic(self._jeffreys, theta), strict=True))
        return local


def _moments(weight: Array, u: Array) -> list[Array]:
    return [jnp.sum(weight), jnp.sum(weight * u), jnp.sum(weight * u * u)]


def _symmetric(total: Array, first: Array, second: Array) -> Array:
    return jnp.array([[total, first], [first, second]])


class LineMaximum(NamedTuple):
    """`theta` is an estimate only where it `exists`. `peak` is the objective there."""

    theta: Array
    peak: Array
    curvature: Array
    axis: Axis
    overlap: Overlap
    converged: Array

    @property
    def exists(self) -> Array:
        return self.converged & (abs(self.theta[1]) > _FLAT)

    def x_at(self, z: Any) -> Any:
        """Where the line reaches z."""
        return self.axis.x_at((z - self.theta[0]) / self.theta[1])


def fit_line(link: Link, rows: Rows, firth: bool = False) -> LineMaximum:
    """Fit rows whose levels are given as x: for a log axis, their logarithms."""
    overlap = Overlap.of(rows)
    line, (lowest, highest) = Line(link, rows, Axis(*overlap.middle), firth), overlap.tested
    # Skipping hopeless data matters in a batch, which waits for its slowest member.
    possible = overlap.both_outcomes & (highest > lowest) if firth else overlap.exists
    search = _global_search(line, jnp.where(possible, MAX_ITERATIONS, 0))
    peak = search.local.extrapolate(search.x - search.at)
    return LineMaximum(search.x, peak, -search.local.hessian, line.axis, overlap, search.converged)


def _global_search(line: Line, iterations: Array) -> Search:
    flat = jnp.zeros((1, 2))
    starts = flat
    if not line.link.log_concave:
        sample = thinned(line.rows)
        starts = jnp.vstack(
            [flat, step_starts(sample.at_levels(line.axis.position_of(sample.level)))]
        )
        if sample is not line.rows:
            on_sample = Line(line.link, sample, line.axis, line.firth)
            search = best_climb(on_sample.expand, starts, max_iterations=iterations)
            starts = jnp.where(search.converged, search.x, flat)
    return best_climb(line.expand, starts, max_iterations=iterations)
