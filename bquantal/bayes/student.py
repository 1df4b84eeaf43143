"""The Student t prior: the default, and the form that stated beliefs are fitted to."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats


def log_student(value: Any, centre: Any, spread: Any, df: Any) -> Array:
    """Up to a constant."""
    return -0.5 * (df + 1) * jnp.log1p(((value - centre) / spread) ** 2 / df)


class StudentPrior(NamedTuple):
    """Independent t distributions for the log scale and for the level where the link is `anchor`.

    In standard units. The defaults are the default prior of a design.
    """

    centre: Any = 0.0
    spread: Any = 5.0
    df: Any = 2.0
    scale_centre: Any = -0.1
    scale_spread: Any = 0.98
    scale_df: Any = 30.0
    anchor: Any = 0.0

    def log_density(self, location: Array, log_scale: Array) -> Array:
        anchored = location + self.anchor * jnp.exp(log_scale)
        return log_student(anchored, self.centre, self.spread, self.df) + self.of_scale(log_scale)

    def of_scale(self, log_scale: Array) -> Array:
        return log_student(log_scale, self.scale_centre, self.scale_spread, self.scale_df)

    @property
    def extent(self) -> tuple[Any, Any, Any, Any]:
        centre = self.centre - self.anchor * jnp.exp(self.scale_centre)
        return centre, self.spread, self.scale_centre, self.scale_spread

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Locations and log scales."""
        log_scale = self.scale_centre + self.scale_spread * random.standard_t(self.scale_df, count)
        anchored = self.centre + self.spread * random.standard_t(self.df, count)
        return anchored - self.anchor * np.exp(log_scale), log_scale
