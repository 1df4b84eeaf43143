"""The Robbins-Monro rule, fixed (Sellke's 1.4) and adaptive (1.6)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.designs.base import Design, as_bounds
from bquantal.designs.scores import matched_scale


class _State(NamedTuple):
    """The next level, and the running moments of a least-squares line."""

    target: Array
    trials: Array
    mean_level: Array
    mean_response: Array
    level_squares: Array
    cross_products: Array


class RobbinsMonro(Design):
    """Step by -(response - p) / (n * slope). Fake data count in n.

    Attributes:
        slope: The guessed slope of the curve at L_p, in probability per unit of level (per ln unit
            if `log`). Give this or `scale`; the link converts one to the other.
        adaptive: Use the least-squares slope of the responses so far.
        bounds: Hold the scale that this slope implies within these multiples of the guess.
    """

    slope: Any = eqx.field(default=None, kw_only=True)
    adaptive: bool = eqx.field(default=False, static=True, kw_only=True)
    bounds: Any = eqx.field(default=(0.5, 4.0), converter=as_bounds, kw_only=True)

    def __post_init__(self) -> None:
        if self.slope is not None:
            self.slope = checks.number("slope", self.slope)
            checks.require(self.slope != 0, "slope", self.slope, "it cannot be zero")
            if self.scale is None:
                self.scale = matched_scale(self.link, self.slope, self.p)
        elif self.scale is None and self.prior is None:
            raise InputError("RobbinsMonro needs your guess of the curve's scale or slope.")
        super().__post_init__()
        if self.slope is not None:
            agree = self.slope * self.scale > 0
            checks.require(agree, "slope", self.slope, "it must have the sign of the scale")

    @property
    def _guessed_slope(self) -> Array:
        return self.link.density(self.z_p) if self.slope is None else self.slope * self.scale

    def start(self, capacity: int) -> _State:
        if self.prior is None:
            return _State(self.z_p, *jnp.zeros(5))
        fake = self.fake_rows(0)
        trials = fake.trials.sum()
        mean_level = jnp.sum(fake.trials * fake.level) / trials
        mean_response = fake.responses.sum() / trials
        return _State(
            mean_level - (mean_response - self.p) / self._guessed_slope,
            trials,
            mean_level,
            mean_response,
            jnp.sum(fake.trials * (fake.level - mean_level) ** 2),
            jnp.sum(fake.responses * (fake.level - mean_level)),
        )

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        trials = state.trials + 1
        deviation = u - state.mean_level
        mean_level = state.mean_level + deviation / trials
        mean_response = state.mean_response + (response - state.mean_response) / trials
        squares = state.level_squares + deviation * (u - mean_level)
        products = state.cross_products + deviation * (response - mean_response)
        slope = self._guessed_slope
        if self.adaptive:
            fitted = jnp.clip(products / squares, slope / self.bounds[1], slope / self.bounds[0])
            slope = jnp.where(squares > 1e-12, fitted, slope)
        target = self.step_origin(state.target, u) - (response - self.p) / (trials * slope)
        return _State(target, trials, mean_level, mean_response, squares, products)

    def restart(self, state: _State, level: Array) -> _State:
        return state._replace(target=self.guess.standardize(level))

    def aim(self, state: _State) -> Array:
        return state.target
