"""The two ways in which the sampler's vector maps to a model's parameters."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions.transforms import biject_to

from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import own_settings
from bquantal.core.rows import Rows
from bquantal.inference.bayes.grid import Density, settled
from bquantal.inference.bayes.transport import Transport
from bquantal.models.asymptotes import BoundedLink
from bquantal.models.curve import Curve

Mapping = Callable[[Array], tuple[dict[str, Array], Array]]

_GRID = (24, 24)


class Transported(NamedTuple):
    """Location and scale through a `Transport`; then nuisance parameters on the logit scale.

    `link` and `rows` only have to approximate the model. They shape the map, not the posterior.
    So do `walls`: the rows that bound the location of a steep curve.
    """

    density: Density
    frame: Curve
    link: BoundedLink
    rows: Rows
    nuisances: tuple[str, ...]
    walls: Rows

    def prepared(self) -> Mapping:
        grid = settled(self.density, self.link, self.rows, shape=_GRID)
        transport = Transport.of(grid, self.frame.link, self.walls)

        def unconstrained(x: Array) -> tuple[dict[str, Array], Array]:
            location, log_scale, log_jacobian = transport(x[:2])
            values = {
                "location": to_axis(self.frame.location, self.frame.log)
                + self.frame.scale * location,
                "scale": jnp.log(abs(self.frame.scale)) + log_scale,
            }
            return values | dict(zip(self.nuisances, x[2:], strict=True)), log_jacobian

        return unconstrained


class Standardised(NamedTuple):
    """NumPyro's own unconstrained values, in units of their prior spread."""

    centres: dict[str, Any]
    spreads: dict[str, Any]

    @classmethod
    @own_settings()
    def of(
        cls, supports: dict[str, Any], draws: dict[str, Floats]
    ) -> tuple["Standardised", Floats]:
        """The coordinates, and the prior draws in them."""
        free = {
            name: np.asarray(biject_to(supports[name]).inv(draws[name]))
            for name in sorted(supports)
        }
        quartiles = {name: np.nanpercentile(x, [25, 50, 75], axis=0) for name, x in free.items()}
        self = cls(
            {name: q[1] for name, q in quartiles.items()},
            {name: (q[2] - q[0]) / 1.35 for name, q in quartiles.items()},
        )
        columns = [
            ((x - self.centres[n]) / self.spreads[n]).reshape(len(x), -1) for n, x in free.items()
        ]
        return self, np.concatenate(columns, axis=1)

    def prepared(self) -> Mapping:
        def unconstrained(x: Array) -> tuple[dict[str, Array], Array]:
            values, end = {}, 0
            for name in sorted(self.centres):
                shape = jnp.shape(self.centres[name])
                start, end = end, end + math.prod(shape)
                values[name] = self.centres[name] + self.spreads[name] * x[start:end].reshape(shape)
            return values, jnp.zeros(())

        return unconstrained
