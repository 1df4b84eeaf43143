"""A floor and a ceiling under a link: control mortality, guessing and lapses."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bquantal.core import checks
from bquantal.core.links import Link
from bquantal.core.tails import Pair

ESTIMATE = "estimate"


class BoundedLink(NamedTuple):
    """P = floor + (ceiling - floor) * G(z). None stands for exactly 0 or exactly 1."""

    link: Link
    floor: Any = None
    ceiling: Any = None

    @property
    def ends(self) -> tuple[Any, Any]:
        return (
            0.0 if self.floor is None else self.floor,
            1.0 if self.ceiling is None else self.ceiling,
        )

    def log_tails(self, z: ArrayLike) -> Pair:
        tails, (floor, ceiling) = self.link.log_tails(z), self.ends
        if self.floor is None and self.ceiling is None:
            return tails

        def lifted(log_tail: Array, base: Any) -> Array:
            if base is None:
                return jnp.log(ceiling - floor) + log_tail
            probability = base + (ceiling - floor) * jnp.exp(log_tail)
            return jnp.log(jnp.maximum(probability, jnp.finfo(probability.dtype).tiny ** 0.25))

        lapses = None if self.ceiling is None else 1 - ceiling
        return lifted(tails[0], self.floor), lifted(tails[1], lapses)

    def cdf(self, z: ArrayLike) -> Array:
        floor, ceiling = self.ends
        return floor + (ceiling - floor) * self.link.cdf(z)

    def relative(self, p: Any) -> Any:
        """The share of the way from floor to ceiling at which P = p."""
        floor, ceiling = self.ends
        return (p - floor) / (ceiling - floor)


def checked_asymptotes(floor: Any, ceiling: Any, may_estimate: bool = True) -> tuple[Any, Any]:
    """Each as None (0 or 1), a float, or ESTIMATE."""
    if floor is None and ceiling is None:
        return None, None

    def checked(name: str, value: Any, plain: float) -> Any:
        if may_estimate and (value is True or isinstance(value, str)):
            return checks.one_of(name, ESTIMATE if value is True else value, [ESTIMATE])
        value = plain if value is None else checks.number(name, value)
        checks.require((value >= 0) & (value <= 1), name, value, "it must lie between 0 and 1")
        return None if isinstance(value, float) and value == plain else value

    floor, ceiling = checked("floor", floor, 0.0), checked("ceiling", ceiling, 1.0)
    low, high = (
        plain if value is None or isinstance(value, str) else value
        for value, plain in ((floor, 0.0), (ceiling, 1.0))
    )
    checks.require(low < high, "floor", low, "it must be below the ceiling")
    return floor, ceiling
