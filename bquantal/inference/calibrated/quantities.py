"""What a sequential test can bound. Each value of a quantity leaves the line one free number.

All is in standard units, where the curve rises.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bquantal.core.axis import Axis


class Rising(NamedTuple):
    """The link's argument is `z` at the level `u`, and rises by exp(-log_scale) for each unit."""

    u: Any
    z: Any
    log_scale: Any

    def z_at(self, u: Any) -> Array:
        return self.z + (u - self.u) * jnp.exp(-self.log_scale)

    def u_at(self, z: Any, xp: Any = jnp) -> Array:
        return self.u + (z - self.z) * xp.exp(self.log_scale)


class Quantity(NamedTuple):
    """L_p, where the link's argument is `at`; that argument at the level `at`; or the log scale.

    `kind` is a number so that all three share one compile.
    """

    kind: Any
    at: Any

    @classmethod
    def level(cls, z_p: Any) -> Quantity:
        return cls(0.0, z_p)

    @classmethod
    def height(cls, u: Any) -> Quantity:
        return cls(1.0, u)

    @classmethod
    def log_scale(cls) -> Quantity:
        return cls(2.0, 0.0)

    @property
    def is_level(self) -> Any:
        return self.kind == 0

    def _pick(self, level: Any, height: Any, log_scale: Any) -> Array:
        return jnp.where(self.is_level, level, jnp.where(self.kind == 1, height, log_scale))

    def of(self, line: Rising) -> Array:
        return self._pick(line.u_at(self.at), line.z_at(self.at), line.log_scale)

    def lines(self, value: Array, free: Array, middle: Axis) -> Rising:
        """The lines that have this value. At `free` = 0 the line passes near the runs' middle."""
        u = self._pick(value, self.at, middle.origin)
        z = self._pick(self.at, value, free)
        reaching = jnp.log((jnp.abs(u - middle.origin) + middle.unit) / (jnp.abs(z) + 1))
        is_scale = self.kind == 2
        return Rising(u, z, jnp.where(is_scale, value, reaching + free))

    def natural_axis(self, middle: Axis) -> Axis:
        """Units in which the likely values are of order 1."""
        return Axis(
            self._pick(middle.origin, 0, jnp.log(middle.unit)), self._pick(middle.unit, 1, 1)
        )

    @property
    def reach(self) -> Array:
        """Beyond the sinh of this, in natural units, a bound is as good as infinite."""
        return self._pick(20.0, 10.0, 3.7)
