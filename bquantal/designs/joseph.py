"""Joseph's (2004) Robbins-Monro rule for binary data."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.links import LINKS, Link
from bquantal.designs import fixed_scale
from bquantal.designs.classical import Classical
from bquantal.inference.likelihood.line import Line

_DEFAULT_SPREAD = 2.5
_NORMAL = LINKS["probit"]


class NormalBelief(NamedTuple):
    """A normal belief about L_p, on a probit curve whose scale is 1 / `beta`."""

    mean: Array
    variance: Array
    beta: Array

    def after(self, level: Array, response: Array, p: Any) -> NormalBelief:
        """The best linear update, for a run at the level that stood for the mean."""
        widening = jnp.sqrt(1 + self.beta**2 * self.variance)
        z = _NORMAL.quantile(p) / widening
        lower, upper = _NORMAL.hazards(z)
        pull = self.beta * self.variance / widening
        mean = level - pull * jnp.where(response > 0, lower, -upper)
        return NormalBelief(mean, self.variance - pull**2 * lower * upper, self.beta)


def probit_slope(link: Link, p: Any) -> Array:
    """1 / scale of the probit curve that is as steep at p as the link is."""
    return link.density(link.quantile(p)) / _NORMAL.density(_NORMAL.quantile(p))


class Joseph(Classical):
    """Start at the guessed L_p, and take the steps that are best for a normal belief about it.

    Fake data move the start to their own estimate of L_p, and add their information to the belief.

    Attributes:
        spread: The prior standard deviation of L_p, in the units of `scale`; 2.5 scales by default.
    """

    spread: Any = eqx.field(default=None, kw_only=True)

    default_estimator: ClassVar[str] = "design"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spread is not None:
            self.spread = checks.positive("spread", self.spread)

    def start(self, capacity: int) -> NormalBelief:
        spread = _DEFAULT_SPREAD if self.spread is None else self.spread / self.scale
        location, precision = jnp.zeros(()), 1 / jnp.square(spread)
        if self.fake is not None:
            fake = self.fake_rows(0)
            location = fixed_scale.begin(self.link, fake, True).location
            precision += Line(self.link, fake).information(jnp.array([-location, 1]))[0, 0]
        return NormalBelief(location + self.z_p, 1 / precision, probit_slope(self.link, self.p))

    def learn(self, state: NormalBelief, u: Array, response: Array) -> NormalBelief:
        return state.after(self.step_origin(state.mean, u), response, self.p)

    def restart(self, state: NormalBelief, level: Array) -> NormalBelief:
        return state._replace(mean=self.guess.standardize(level))

    def aim(self, state: NormalBelief) -> Array:
        return state.mean
