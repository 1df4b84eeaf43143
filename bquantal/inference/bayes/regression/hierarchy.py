"""The whole model as NUTS sees it: both parts, the asymptotes, and the likelihood of the rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.rows import Rows
from bquantal.inference.bayes.coordinates import with_nuisances
from bquantal.inference.bayes.model import RowModel
from bquantal.inference.bayes.nuts import Draw
from bquantal.inference.bayes.regression.layers import Laid, Layers
from bquantal.inference.bayes.regression.priors import Marginals
from bquantal.models.priors.density import Density


class Side(NamedTuple):
    """A part's layers, with the pilot's weighted working response.

    `typical` gives the part's mean over the trials from its values; `held` is a fixed part's value.
    """

    layers: Layers
    working: Any
    typical: Any
    held: Any

    def mean(self, laid: Laid) -> Array:
        return self.held + self.typical @ (laid.values - self.layers.fixed.origin)


class Hierarchy(NamedTuple):
    """A JAX pytree, in the standard units of a frame in which the curve rises.

    Attributes:
        typical: A user's joint prior for the mean location and the mean log scale.
        pilot_log_scale: For each row, and then their mean.
        coupling: How each row's working location moves as its scale grows.
        shared, separate: The nuisances with one value, and with one for each of `groups`.
        stated: The asymptotes that have a user's prior, which is `of_stated`.
    """

    location: Side
    log_scale: Side
    typical: Density | None
    pilot_log_scale: tuple[Any, Any]
    coupling: Any
    shared: tuple[str, ...]
    separate: tuple[str, ...]
    groups: int
    stated: tuple[str, ...]
    of_stated: Marginals

    @property
    def sizes(self) -> list[int]:
        parts = (sum(side.layers.sizes) for side in (self.location, self.log_scale))
        return [*parts, len(self.shared), len(self.separate) * self.groups, len(self.stated)]

    def draw_at(self, x: Array) -> Draw:
        of_location, of_scale, shared, separate, stated = jnp.split(x, np.cumsum(self.sizes)[:-1])
        scale = self.log_scale.layers(of_scale, self.log_scale.working, 1.0)
        slope, mean_log_scale = (
            jnp.exp(-self.log_scale.held - scale.predictor),
            self.log_scale.mean(scale),
        )
        # A shallower curve is harder to locate. A steeper one is still held only by its gap.
        inflation = (1 + jnp.exp(2 * (mean_log_scale - self.pilot_log_scale[1]))) / 2
        growth = 1 / (slope * jnp.exp(self.pilot_log_scale[0])) - 1
        working = self.location.working + self.coupling * growth
        location = self.location.layers(of_location, working, inflation)

        values, log_prior = dict[str, Any](), dict[str, Any]()
        for name, laid in {"location": location, "log_scale": scale}.items():
            values |= {name: laid.values, f"{name}_sd": laid.spreads}
            values |= {f"{name}_factor_{i}": each for i, each in enumerate(laid.factors)}
            values |= {f"{name}_effects_{i}": each for i, each in enumerate(laid.effects)}
            log_prior |= {name + kind: density for kind, density in laid.log_prior.items()}
        if self.typical is not None:
            log_prior["typical"] = self.typical.log_density(
                self.location.mean(location), mean_log_scale
            )
        adjustment = location.adjustment + scale.adjustment
        if self.stated:
            shares, log_jacobian = self.of_stated.within_support(
                jax.nn.sigmoid(stated), 0.02 + 0 * stated
            )
            adjustment += log_jacobian + jnp.sum(
                jax.nn.log_sigmoid(stated) + jax.nn.log_sigmoid(-stated)
            )
            values |= dict(zip(self.stated, shares, strict=True))
            log_prior["asymptotes"] = self.of_stated.log_density(shares)
        line = {"intercept": -(self.location.held + location.predictor) * slope, "slope": slope}
        draw = with_nuisances(Draw(values, log_prior, adjustment, line), self.shared, shared)
        return with_nuisances(draw, self.separate, separate.reshape(-1, self.groups))


class RowLikelihood(NamedTuple):
    """`group` numbers each row's, for the nuisances that are `separate`."""

    model: RowModel
    rows: Rows
    separate: tuple[str, ...]
    group: Any
    needs_forward_mode: bool = False

    def __call__(self, values: dict[str, Array]) -> Array:
        by_row = values | {name: values[name][self.group] for name in self.separate}
        return self.model.terms(by_row, self.rows)[0].sum()
