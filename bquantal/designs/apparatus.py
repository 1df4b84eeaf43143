"""What the apparatus can give: limits, and a resolution or a list of levels."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.compiling import is_traced
from bquantal.core.errors import InputError
from bquantal.core.syntax import spelled

# Ties go up by this share of a step, so that rounding noise cannot part a live run from its replay.
_TIE = 1e-7


class Apparatus(NamedTuple):
    """In the user's units. A resolution of 0 is a continuous apparatus."""

    limits: tuple[Any, Any]
    resolution: Any
    levels: Any
    log: bool

    def nearest(self, level: Array) -> Array:
        """The closest level that can be set. On a log axis that is never 0."""
        lower, upper = self.limits
        if self.levels is not None:
            levels = jnp.asarray(self.levels)
            usable, level = self._usable(levels), jnp.clip(level, *self.span())
            distance = jnp.abs(jnp.log(levels / level) if self.log else levels - level)
            distance *= jnp.where(levels > level, 1 - _TIE, 1)
            return levels[jnp.argmin(jnp.where(usable, distance, jnp.inf))]
        steps_per_unit, first, last = self._grid(jnp)
        steps = jnp.clip(jnp.floor(level * steps_per_unit + (0.5 + _TIE)), first, last)
        # 3 / 10 is 0.3, where 3 * 0.1 is not. XLA multiplies instead if the divisor is one number.
        is_whole = steps_per_unit == jnp.round(steps_per_unit)
        divided = steps / jnp.where(steps == 0, 1, steps_per_unit)
        on_grid = jnp.where(is_whole, divided, steps * self.resolution)
        return jnp.clip(jnp.where(self.resolution > 0, on_grid, level), lower, upper)

    def span(self, xp: Any = jnp) -> Array:
        """The lowest and highest level within reach."""
        if self.levels is None:
            return xp.array(self.limits)
        usable = xp.where(self._usable(self.levels), self.levels, xp.nan)
        return xp.array([xp.nanmin(usable), xp.nanmax(usable)])

    @property
    def ends(self) -> tuple[float, float]:
        """On the host: the lowest and highest level that can be set, or 0 for an open log axis."""
        if self.levels is not None:
            usable = self.levels[self._usable(self.levels)]
            return usable[0], usable[-1]
        if self.resolution > 0:
            steps_per_unit, first, last = self._grid(np)
            return first / steps_per_unit, last / steps_per_unit
        return max(self.limits[0], 0.0) if self.log else self.limits[0], self.limits[1]

    @property
    def settings(self) -> float:
        """On the host: how many levels can be set."""
        if self.levels is not None:
            return float(self._usable(self.levels).sum())
        _, first, last = self._grid(np)
        return float(last - first + 1) if self.resolution > 0 else np.inf

    def _usable(self, levels: Any) -> Any:
        return (
            (levels >= self.limits[0])
            & (levels <= self.limits[1])
            & ((levels > 0) | (not self.log))
        )

    def _grid(self, xp: Any) -> tuple[Any, Any, Any]:
        steps_per_unit = 1 / xp.where(self.resolution > 0, self.resolution, 1)
        first = xp.ceil(self.limits[0] * steps_per_unit - _TIE)
        last = xp.floor(self.limits[1] * steps_per_unit + _TIE)
        return steps_per_unit, xp.maximum(first, 1) if self.log else first, last

    def check(self) -> None:
        if is_traced(self):
            return
        if self.log:
            checks.require(
                self.limits[1] > 0,
                "limits",
                self.limits,
                f"{spelled(log=True)} needs levels above 0",
            )
        if self.levels is not None:
            if self.resolution > 0:
                raise InputError("Give either resolution or levels, not both.")
            if not self._usable(self.levels).any():
                raise InputError(f"None of the available levels lies within limits {self.limits}.")
        _, first, last = self._grid(np)
        if self.resolution > 0 and first > last:
            raise InputError(
                f"No multiple of resolution {self.resolution:g} lies within limits {self.limits}."
            )


def as_resolution(resolution: Any) -> Any:
    resolution = 0.0 if resolution is None else checks.number("resolution", resolution)
    checks.require(resolution >= 0, "resolution", resolution, "it cannot be negative")
    return resolution


def as_levels(levels: Any) -> Floats | None:
    return None if levels is None else np.unique(checks.column("levels", levels))
