"""A floor and a ceiling on a curve: control mortality, guessing and lapses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bquantal.core import checks
from bquantal.core.links import Link
from bquantal.core.tails import Pair

ESTIMATE = "estimate"
# The beta prior of an unknown floor, and of one less an unknown ceiling.
ASYMPTOTE_PRIOR = (1.0, 5.0)


class Asymptotes(NamedTuple):
    """P = floor + (ceiling - floor) * G. Each is a number, ESTIMATE, or None for exactly 0 or 1."""

    floor: Any = None
    ceiling: Any = None

    @classmethod
    def checked(cls, floor: Any, ceiling: Any, may_estimate: bool = True) -> Asymptotes:
        if floor is None and ceiling is None:
            return cls()

        def checked(name: str, value: Any, plain: float) -> Any:
            if may_estimate and (value is True or isinstance(value, str)):
                return checks.one_of(name, ESTIMATE if value is True else value, [ESTIMATE])
            value = plain if value is None else checks.number(name, value)
            checks.require((value >= 0) & (value <= 1), name, value, "it must lie between 0 and 1")
            return None if isinstance(value, float) and value == plain else value

        asymptotes = cls(checked("floor", floor, 0.0), checked("ceiling", ceiling, 1.0))
        low, high = asymptotes.ends
        checks.require(low < high, "floor", low, "it must be below the ceiling")
        return asymptotes

    @property
    def are_plain(self) -> bool:
        return self.floor is None and self.ceiling is None

    @property
    def estimated(self) -> tuple[str, ...]:
        return tuple(name for name, end in self._asdict().items() if isinstance(end, str))

    def filled(self, values: Mapping[str, Any]) -> Asymptotes:
        """With a value for each one that is estimated."""
        return self._replace(**{name: values[name] for name in self.estimated})

    @property
    def ends(self) -> tuple[Any, Any]:
        """As numbers. One that is still to be estimated counts as 0 or 1."""
        floor, ceiling = (None if isinstance(end, str) else end for end in self)
        return 0.0 if floor is None else floor, 1.0 if ceiling is None else ceiling

    def absolute(self, share: Any) -> Any:
        """The probability that lies this share of the way from floor to ceiling."""
        floor, ceiling = self.ends
        return floor + (ceiling - floor) * share

    def relative(self, probability: Any) -> Any:
        floor, ceiling = self.ends
        return (probability - floor) / (ceiling - floor)

    def log_tails(self, tails: Pair) -> Pair:
        """Those of P, from those of G."""
        if self.are_plain:
            return tails
        floor, ceiling = self.ends

        def lifted(log_tail: Array, base: Any) -> Array:
            if base is None:
                return jnp.log(ceiling - floor) + log_tail
            probability = base + (ceiling - floor) * jnp.exp(log_tail)
            return jnp.log(jnp.maximum(probability, jnp.finfo(probability.dtype).tiny ** 0.25))

        lapses = None if self.ceiling is None else 1 - ceiling
        return lifted(tails[0], self.floor), lifted(tails[1], lapses)


class BoundedLink(NamedTuple):
    """A link that runs from a floor to a ceiling."""

    link: Link
    asymptotes: Asymptotes = Asymptotes()

    def log_tails(self, z: ArrayLike) -> Pair:
        return self.asymptotes.log_tails(self.link.log_tails(z))

    def cdf(self, z: ArrayLike) -> Array:
        return self.asymptotes.absolute(self.link.cdf(z))
