"""A prior as a density on the location and the log scale, in the standard units of a `frame`.

The frame is a design's guessed curve, or one read off the tested levels.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bquantal.core.axis import Axis, from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module
from bquantal.models.curve import Curve


class Density(Protocol):
    """A JAX pytree."""

    def log_density(self, location: Array, log_scale: Array) -> Array:
        """Up to a constant. The arguments broadcast."""

    @property
    def extent(self) -> tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]:
        """Rough centre and spread of the location, then of the log scale."""

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Locations and log scales, on the host."""


class Reframed(NamedTuple):
    """A density that was fixed in the units of `own`, seen in those of `frame`."""

    density: Density
    own: Curve
    frame: Curve

    def log_density(self, location: Array, log_scale: Array) -> Array:
        return self.density.log_density(*converted(self.frame, self.own, location, log_scale))

    @property
    def extent(self) -> tuple[Any, Any, Any, Any]:
        centre, spread, scale_centre, scale_spread = self.density.extent
        centre, scale_centre = converted(self.own, self.frame, centre, scale_centre)
        return centre, spread * abs(self.own.scale / self.frame.scale), scale_centre, scale_spread

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return converted(self.own, self.frame, *self.density.draw(random, count))


def converted(source: Curve, target: Curve, location: Any, log_scale: Any) -> tuple[Any, Any]:
    """From one frame's standard units to another's."""
    xp, ratio = array_module(source.scale, target.scale), source.scale / target.scale
    return target.standardize(source.location) + ratio * location, log_scale + xp.log(abs(ratio))


def in_user_units(axis: Axis, location: Any, log_scale: Any) -> dict[str, Any]:
    """The location, and the size of the scale, from the units of a frame's axis."""
    size = abs(axis.unit) * array_module(log_scale, axis).exp(log_scale)
    return {"location": axis.level_at(location), "scale": size}


def in_standard_units(frame: Curve, values: Mapping[str, Any]) -> tuple[Any, Any]:
    """The inverse of `in_user_units`."""
    scale = values["scale"] / abs(frame.scale)
    return frame.standardize(values["location"]), array_module(scale).log(scale)


def log_stretch(axis: Axis, location: Any, log_scale: Any) -> Any:
    """The log Jacobian of `in_user_units`, up to a constant."""
    return log_scale + array_module(location, axis).where(axis.log, axis.unit * location, 0)


def level_frame(data: Any, log: bool) -> tuple[Any, Any]:
    """The mean tested level, and the mean distance from it, signed as the responses' trend."""
    xp = array_module(data)
    weights = data.trials / xp.sum(data.trials)
    x = xp.where(weights > 0, to_axis(data.level, log), 0)
    centre = xp.sum(weights * x)
    spread = xp.sum(weights * abs(x - centre))
    trend = xp.sum((data.responses - xp.sum(data.responses) * weights) * (x - centre))
    return from_axis(centre, log), xp.where(trend < -1e-9 * spread, -spread, spread)
