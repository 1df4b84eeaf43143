"""The Student t prior: the default, and the form that stated beliefs are fitted to."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module

# The t distribution of a log scale that was guessed far too small: how far above the guess it
# lies, its spread and its degrees of freedom.
TOO_SMALL_GUESS = (2.7, 1.5, 10.0)
_PEAK_SERIES = (-1 / 4, 1 / 24, -1 / 20, 17 / 112)


def log_student(value: Any, centre: Any, spread: Any, df: Any) -> Array:
    """Up to a constant, for a given `df`."""
    return -0.5 * (df + 1) * jnp.log1p(((value - centre) / spread) ** 2 / df) - jnp.log(spread)


def _log_peak(df: Any) -> Any:
    """Over the normal's peak, for df from 10. The gamma function would be a library call."""
    return sum(term / df ** (2 * i + 1) for i, term in enumerate(_PEAK_SERIES))


class StudentPrior(NamedTuple):
    """t distributions for the log scale and for the level where the link is `anchor`.

    In standard units. With `chance_too_small`, the log scale comes from `TOO_SMALL_GUESS` instead.
    The level's spread grows by `widening` scales: a shallow curve's location is harder to guess.
    """

    centre: Any
    spread: Any
    df: Any
    scale_centre: Any
    scale_spread: Any
    scale_df: Any
    anchor: Any = 0.0
    widening: Any = 0.0
    chance_too_small: Any = None

    def log_density(self, location: Array, log_scale: Array) -> Array:
        scale = jnp.exp(log_scale)
        anchored, spread = location + self.anchor * scale, self.spread_at(scale)
        return log_student(anchored, self.centre, spread, self.df) + self.of_scale(log_scale)

    def spread_at(self, scale: Any) -> Any:
        return array_module(scale, self).hypot(self.spread, self.widening * scale)

    def of_scale(self, log_scale: Array) -> Array:
        as_guessed = log_student(log_scale, self.scale_centre, self.scale_spread, self.scale_df)
        if self.chance_too_small is None:
            return as_guessed
        log_odds = jnp.log(self.chance_too_small / (1 - self.chance_too_small))
        shallow = log_student(log_scale - self.scale_centre, *TOO_SMALL_GUESS)
        peaks = _log_peak(TOO_SMALL_GUESS[2]) - _log_peak(self.scale_df)
        return jnp.logaddexp(as_guessed, shallow + log_odds + peaks)

    @property
    def extent(self) -> tuple[Any, Any, Any, Any]:
        centre = self.centre - self.anchor * jnp.exp(self.scale_centre)
        return centre, self.spread, self.scale_centre, self.scale_spread

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Locations and log scales."""
        excess = self.scale_spread * random.standard_t(self.scale_df, count)
        if self.chance_too_small is not None:
            shallow = TOO_SMALL_GUESS[0] + TOO_SMALL_GUESS[1] * random.standard_t(
                TOO_SMALL_GUESS[2], count
            )
            excess = np.where(random.random(count) < self.chance_too_small, shallow, excess)
        scale = np.exp(self.scale_centre + excess)
        anchored = self.centre + self.spread_at(scale) * random.standard_t(self.df, count)
        return anchored - self.anchor * scale, self.scale_centre + excess


DESIGN_DEFAULT = StudentPrior(
    centre=0.0,
    spread=4.0,
    df=2.0,
    scale_centre=-0.02,
    scale_spread=1.0,
    scale_df=100.0,
    widening=0.5,
    chance_too_small=0.04,
)
# The spread of the tested levels says less about the curve than a user's guess does.
DATA_DEFAULT = StudentPrior(
    centre=0.0, spread=4.0, df=3.0, scale_centre=-0.5, scale_spread=1.5, scale_df=7.0
)
