"""Response curves of one link, a location and a scale."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bquantal.core import checks
from bquantal.core.asymptotes import BoundedLink, checked_asymptotes
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled, is_traced
from bquantal.core.links import Link, LinkLike, Pair, as_link

# Stands in for ln(0): far in the tail, yet finite, so that derivatives stay finite too.
_LOG_ZERO = -1e15
_MAX_EXPONENT = 700.0


class HasLogTails(Protocol):
    def log_tails(self, level: Any) -> Pair: ...


CurveLike: TypeAlias = HasLogTails | Callable[[Array], Array]


def to_axis(level: Any, log: bool) -> Any:
    """The level on the axis where the link applies. Host values stay in NumPy's float64."""
    if not log:
        return level
    xp: Any = jnp if is_traced(level) else np
    return xp.where(level <= 0, _LOG_ZERO, xp.log(xp.where(level <= 0, 1, level)))


def from_axis(position: Any, log: bool) -> Any:
    if not log:
        return position
    xp: Any = jnp if is_traced(position) else np
    level = xp.exp(xp.clip(position, -_MAX_EXPONENT, _MAX_EXPONENT))
    return xp.where(xp.isinf(position), xp.maximum(position, 0), level)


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


def check_log_levels(level: Floats) -> None:
    checks.require_rows(level >= 0, "level", level, "with log=True it cannot be negative")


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
            level = (jnp if is_traced(level) else np).asarray(level, dtype=float)
        return (to_axis(level, self.log) - to_axis(self.location, self.log)) / self.scale

    def level_at(self, z: Any) -> Any:
        """The inverse of `standardize`."""
        return from_axis(to_axis(self.location, self.log) + self.scale * z, self.log)

    def log_tails(self, level: Any) -> Pair:
        """The log probabilities of a response and of none."""
        return self.bounded_link.log_tails(self.standardize(level))

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        shape, levels = np.shape(levels), checks.column("level", np.ravel(levels))
        if self.log:
            check_log_levels(levels)
        return np.exp(host_log_tails(self.bounded_link, self.standardize(levels))[0]).reshape(shape)

    def quantile(self, p: Any = 0.5, *, absolute: bool = False) -> Any:
        """L_p: a float for one p, an array for several.

        p is the share of the way from floor to ceiling. With `absolute=True` it is the probability
        itself, and L_p is NaN where the curve never reaches it.
        """
        shares = checks.probabilities("p", p)
        shares = self.bounded_link.relative(shares) if absolute else shares
        levels = self.level_at(
            host_quantiles(self.link, np.where(abs(shares - 0.5) < 0.5, shares, np.nan))
        )
        return levels if np.ndim(p) else float(levels[0])


def log_tails(curve: CurveLike, level: Any) -> Pair:
    """The log probabilities of a response and of none, for a `Curve` or a plain JAX function."""
    if hasattr(curve, "log_tails"):
        return curve.log_tails(level)
    probability = curve(level)
    return jnp.log(probability), jnp.log1p(-probability)


def host_log_tails(link: Link | BoundedLink, z: Floats) -> Floats:
    link = link if isinstance(link, BoundedLink) else BoundedLink(link)
    return in_pieces(_stacked_log_tails, link, z)


def host_quantiles(link: Link, p: Floats) -> Floats:
    return np.array([_link_quantile(link, value) for value in p])


def in_pieces(function: Callable[..., Floats], settings: Any, values: Floats) -> Floats:
    """Apply an elementwise function to any length with one of two compiled shapes."""
    size = 512 if len(values) < 30_000 else 65_536
    padded = np.zeros((max(1, -(-len(values) // size)), size))
    padded.flat[: len(values)] = values
    return np.concatenate([function(settings, piece) for piece in padded], axis=-1)[
        ..., : len(values)
    ]


@compiled
def _stacked_log_tails(link: BoundedLink, z: ArrayLike) -> Array:
    return jnp.stack(link.log_tails(z))


@compiled
def _link_quantile(link: Link, p: ArrayLike) -> Array:
    return link.quantile(p)
