"""Where the two outcomes overlap, which decides whether a maximum exists."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bquantal.core.compiling import array_module
from bquantal.core.rows import Rows


class Overlap(NamedTuple):
    """The extreme levels of each outcome; infinite where an outcome was never seen."""

    lowest_response: Array
    highest_response: Array
    lowest_miss: Array
    highest_miss: Array

    @classmethod
    def of(cls, rows: Rows) -> Overlap:
        def extremes(block: Rows) -> list[Array]:
            return [
                jnp.max(jnp.where(seen, sign * block.level, -jnp.inf))
                for seen in (block.responses > 0, block.responses < block.trials)
                for sign in (-1, 1)
            ]

        found = rows.fold(extremes, jnp.maximum, [jnp.array(-jnp.inf, float)] * 4)
        return cls(-found[0], found[1], -found[2], found[3])

    @property
    def both_outcomes(self) -> Array:
        return (self.highest_response > -jnp.inf) & (self.highest_miss > -jnp.inf)

    @property
    def exists(self) -> Array:
        """True if no step, rising or falling, separates the outcomes (Silvapulle 1981)."""
        return (self.highest_miss > self.lowest_response) & (
            self.highest_response > self.lowest_miss
        )

    @property
    def edges(self) -> tuple[Array, Array]:
        """The ends of the overlap; in reverse order, the ends of the gap."""
        xp = array_module(self)
        return (
            xp.maximum(self.lowest_response, self.lowest_miss),
            xp.minimum(self.highest_response, self.highest_miss),
        )

    @property
    def middle(self) -> tuple[Array, Array]:
        """The centre and half-width of the overlap or gap: units in which a fit is well scaled."""
        (start, end), (lowest, highest) = self.edges, self.tested
        width = jnp.maximum(abs(end - start), 1e-3 * (highest - lowest))
        return start + 0.5 * (end - start), 0.5 * jnp.where(start == end, highest - lowest, width)

    @property
    def tested(self) -> tuple[Array, Array]:
        xp = array_module(self)
        return (
            xp.minimum(self.lowest_response, self.lowest_miss),
            xp.maximum(self.highest_response, self.highest_miss),
        )
