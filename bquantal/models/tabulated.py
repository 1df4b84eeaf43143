"""A fitted curve of any shape, as a table that a simulation can read."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import Axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError


class TabulatedCurve(NamedTuple):
    """Linear between its points and constant beyond them. A JAX pytree: calling it is traceable."""

    axis: Axis
    position: Any
    probability: Any

    @classmethod
    def checked(cls, axis: Axis, position: Floats, probability: Floats) -> TabulatedCurve:
        if (undefined := np.isnan(probability)).any():
            raise InputError(
                f"The curve at level {axis.level_at(position[undefined][0]):.6g} is undefined; a "
                "simulation needs a whole curve, so use a wider or automatic bandwidth."
            )
        return cls(axis, position, probability)

    def __call__(self, level: Any) -> Array:
        position = self.axis.standardize(jnp.asarray(level))
        return jnp.interp(position, self.position, self.probability)
