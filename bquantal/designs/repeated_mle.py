"""Sellke's repeated-MLE rule at a fixed scale, and Wu's rule, which fits the scale too."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core.axis import Axis
from bquantal.core.newton import climb
from bquantal.core.overlap import Overlap
from bquantal.designs import fixed_scale
from bquantal.designs.base import Design, as_bounds
from bquantal.designs.fixed_scale import LocationFit
from bquantal.inference.likelihood.line import Line

_MAX_SEARCH_STEP = 2.0**20


class _State(NamedTuple):
    target: Array
    search_step: Array
    fit: LocationFit


class RepeatedMLE(Design):
    """Test next at the maximum-likelihood estimate of L_p, with the scale held at the guess.

    Without a `prior`, it starts at the guessed L_p and steps 1, 2, 4, ... scales until it has seen
    both outcomes. Where the likelihood has several maxima, as for "cauchit", it takes the highest.
    """

    calibration_tests: ClassVar[int] = 24_576

    def start(self, capacity: int) -> _State:
        fit = fixed_scale.begin(self.link, self.fake_rows(capacity), self.prior is not None)
        return _State(fit.location + self.z_p, jnp.ones(()), fit)

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        fit = fixed_scale.observe(self.link, state.fit, u, response)
        step = state.search_step
        if self.prior is not None:
            return _State(fit.location + self.z_p, step, fit)
        searching = self.reachable(u + jnp.where(response > 0, -step, step))
        target = jnp.where(fit.exists, fit.location + self.z_p, searching)
        return _State(target, jnp.minimum(2 * step, _MAX_SEARCH_STEP), fit)

    def aim(self, state: _State) -> Array:
        return state.target


class _AdaptiveState(NamedTuple):
    target: Array
    theta: Array
    fitted: Array
    fixed: _State


class AdaptiveMLE(RepeatedMLE):
    """Wu's rule: step toward the two-parameter MLE of L_p, by a truncated step.

    The step is written as -(d / n)(response - p), and d is held within `bounds`. While the data
    have no overlap, or their slope has the wrong sign, the rule is `RepeatedMLE`.

    Attributes:
        bounds: The range of d, in multiples of its best value for the guessed scale, which is
            1 / (the guessed slope at L_p).
    """

    calibration_tests: ClassVar[int] = 12_288

    bounds: Any = eqx.field(default=(0.5, 4.0), converter=as_bounds, kw_only=True)

    def start(self, capacity: int) -> Any:
        fixed = super().start(capacity)
        return _AdaptiveState(fixed.target, jnp.zeros(2), jnp.zeros((), bool), fixed)

    def learn(self, state: Any, u: Array, response: Array) -> Any:
        fixed = super().learn(state.fixed, u, response)
        rows, trials = fixed.fit.rows, fixed.fit.trials
        # Centring on the fixed-scale estimate keeps the fit well conditioned after a bad guess.
        line = Line(self.link, rows, Axis(fixed.fit.location))
        moved = fixed.fit.location - state.fixed.fit.location
        warm = state.theta + jnp.stack([state.theta[1] * moved, 0.0])
        start = jnp.where(state.fitted, warm, jnp.array([0.0, 1.0]))
        iterations = jnp.where(Overlap.of(rows).exists, 100, 0)
        search = climb(line.expand, start, fixed_scale.TOLERANCE, iterations)
        intercept, slope = search.x
        fitted = search.converged & (slope > 1e-6)

        origin, push = self.step_origin(state.target, u), (self.p - response) / trials
        wanted = (line.axis.origin + (self.z_p - intercept) / slope - origin) / push
        best = 1 / self.link.density(self.z_p)
        truncated = origin + push * jnp.clip(wanted, self.bounds[0] * best, self.bounds[1] * best)
        return _AdaptiveState(jnp.where(fitted, truncated, fixed.target), search.x, fitted, fixed)

    def restart(self, state: _AdaptiveState, level: Array) -> _AdaptiveState:
        return state._replace(target=self.guess.standardize(level))
