"""Response curves of one link, a location and a scale."""

from typing import Any

import equinox as eqx
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import checked_levels, from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module
from bquantal.core.links import Link, LinkLike, Pair, as_link
from bquantal.models.asymptotes import BoundedLink, checked_asymptotes
from bquantal.models.evaluation import host_chances, host_quantiles


def checked_location(location: Any, log: bool) -> Any:
    location = checks.number("location", location)
    if log:
        checks.require(location > 0, "location", location, "with log=True it must be positive")
    return location


def checked_scale(scale: Any) -> Any:
    scale = checks.number("scale", scale)
    checks.require(
        scale != 0, "scale", scale, "it must be positive, or negative for a falling curve"
    )
    return scale


class Curve(eqx.Module):
    """P(response) = G((level - location) / scale), or the same in ln(level) with `log=True`.

    With a `floor` or a `ceiling`, G runs between them. A JAX pytree. Calling it is traceable;
    `predict` and `quantile` return float64 NumPy.
    """

    link: Link
    location: Any
    scale: Any
    log: bool = eqx.field(static=True)
    floor: Any
    ceiling: Any

    def __init__(
        self,
        link: LinkLike = "logit",
        location: Any = 0.0,
        scale: Any = 1.0,
        log: bool = False,
        *,
        floor: Any = None,
        ceiling: Any = None,
    ) -> None:
        self.link = as_link(link)
        self.location = checked_location(location, log)
        self.scale = checked_scale(scale)
        self.log = bool(log)
        self.floor, self.ceiling = checked_asymptotes(floor, ceiling, may_estimate=False)

    @property
    def bounded_link(self) -> BoundedLink:
        return BoundedLink(self.link, self.floor, self.ceiling)

    def __call__(self, level: Any) -> Array:
        return self.bounded_link.cdf(self.standardize(level))

    def standardize(self, level: Any) -> Any:
        """The link's argument: how many scales the level lies above the location."""
        if isinstance(level, list | tuple) or hasattr(level, "to_numpy"):
            level = array_module(level).asarray(level, dtype=float)
        return (to_axis(level, self.log) - to_axis(self.location, self.log)) / self.scale

    def level_at(self, z: Any) -> Any:
        """The inverse of `standardize`."""
        return from_axis(to_axis(self.location, self.log) + self.scale * z, self.log)

    def log_tails(self, level: Any) -> Pair:
        """The log probabilities of a response and of none."""
        return self.bounded_link.log_tails(self.standardize(level))

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        z = self.standardize(checked_levels(levels, self.log)).reshape(np.shape(levels))
        return host_chances(self.link, z, *self.bounded_link.ends)

    def quantile(self, p: Any = 0.5, *, absolute: bool = False) -> Any:
        """L_p: a float for one p, an array for several.

        p is the share of the way from floor to ceiling. With `absolute=True` it is the probability
        itself, and L_p is NaN where the curve never reaches it.
        """
        shares = checks.probabilities("p", p)
        shares = self.bounded_link.relative(shares) if absolute else shares
        reached = np.where(abs(shares - 0.5) < 0.5, shares, np.nan)
        levels = self.level_at(host_quantiles(self.link, reached))
        return levels if np.ndim(p) else float(levels[0])
