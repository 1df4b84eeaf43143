"""What Neyer's test and 3pod share: a guessed range, a running fit and the D-optimal level."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import Axis
from bquantal.core.newton import climb, climb_line, slopes
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.designs.base import FARTHEST
from bquantal.designs.classical import HALF_RANGE, TIE, Classical, middle_and_half_width
from bquantal.designs.fixed_scale import TOLERANCE
from bquantal.inference.likelihood.line import Line
from bquantal.models.curve import checked_scale

# In guessed scales. Searches narrow geometrically, and must stay above zero.
_NARROWEST = 1e-12
_FIT_ITERATIONS, _GAIN_ITERATIONS = 100, 20
_EQUAL_GAIN = 1e-7
_TRIAL_SHARES = (0.12, 0.88)


class WorkingCurve(NamedTuple):
    """The curve that a design works with, in standard units."""

    location: Array
    scale: Array


class History(NamedTuple):
    """The runs so far, with the extreme levels of each outcome."""

    rows: Rows
    overlap: Overlap

    @classmethod
    def empty(cls, capacity: int) -> History:
        return cls(Rows.history(capacity), Overlap(*jnp.array([1, -1, 1, -1]) * jnp.inf))

    def append(self, u: Array, response: Array) -> History:
        rows = self.rows.append(u, response)
        return History(rows, Overlap.of(rows))

    @property
    def gap(self) -> Array:
        """From the highest non-response up to the lowest response; negative with overlap."""
        return self.overlap.lowest_response - self.overlap.highest_miss

    @property
    def middle(self) -> Array:
        return 0.5 * (self.overlap.lowest_response + self.overlap.highest_miss)

    def clip(self, curve: WorkingCurve) -> WorkingCurve:
        """The location within the tested levels, and the scale no wider than they are."""
        lowest, highest = self.overlap.tested
        widest = jnp.where(highest > lowest, highest - lowest, jnp.inf)
        return WorkingCurve(
            jnp.clip(curve.location, lowest, highest), jnp.minimum(curve.scale, widest)
        )


class DOptimalDesign(Classical):
    """A design that searches a guessed range for overlap, then tests where it learns the most.

    Attributes:
        location: The range (lowest, highest) in which the curve's location should lie, or its
            middle. With a range, `scale` is an eighth of it by default.
        half_range: Half of that range, in scales: 4 by default. A range as `location` sets it.
    """

    half_range: Any = eqx.field(default=None, kw_only=True)

    calibration_tests: ClassVar[int] = 16_384

    def __post_init__(self) -> None:
        if isinstance(self.location, list | tuple) or np.ndim(self.location):
            self.location, half_width = middle_and_half_width("location", self.location, self.log)
            self.scale = half_width / HALF_RANGE if self.scale is None else self.scale
            self.half_range = half_width / abs(checked_scale(self.scale))
        half_range = HALF_RANGE if self.half_range is None else self.half_range
        self.half_range = checks.positive("half_range", half_range)
        super().__post_init__()

    def target(self, state: Any, key: Array) -> Array:
        return state.target

    def refit(
        self, history: History, last: WorkingCurve, wanted: Array
    ) -> tuple[WorkingCurve, Array]:
        """The MLE, climbing from the last curve, and whether it exists and rises.

        Where it does not, the curve is infinitely flat, and lies below every level.
        """
        line = Line(self.link, history.rows, Axis(*last))
        iterations = jnp.where(wanted & history.overlap.exists, _FIT_ITERATIONS, 0)
        search = climb(line.expand, jnp.array([0.0, 1.0]), TOLERANCE, iterations)
        intercept, slope = search.x
        lowest, highest = history.overlap.tested
        rises = search.converged & (slope * (highest - lowest) > TIE * last.scale)
        scale = last.scale / slope
        location = jnp.where(rises, last.location - intercept * scale, -jnp.inf)
        return WorkingCurve(location, jnp.where(rises, scale, jnp.inf)), rises

    def information(self, history: History, curve: WorkingCurve) -> Array:
        """About the intercept and the slope, with levels in the curve's own standard units."""
        return Line(self.link, history.rows, Axis(*curve)).information(jnp.array([0.0, 1.0]))

    def d_optimal(self, history: History, curve: WorkingCurve, information: Array) -> Array:
        """The level that adds most to the determinant of the information."""
        (total, first), (_, second) = information

        def log_gain(z: Array) -> Array:
            lower, upper = self.link.hazards(z)
            return jnp.log(lower * upper * (second + z * (total * z - 2 * first)))

        # The gain has a peak in each tail. For a symmetric link, any two opposite points tell
        # which is higher. Judging them within reach keeps a limit from pinning the design.
        trials = self.link.quantile(jnp.array(_TRIAL_SHARES))
        within_reach = self.reachable(curve.location + curve.scale * trials)
        below, above = log_gain((within_reach - curve.location) / curve.scale)
        # A tie in all but rounding noise goes away from the farthest level tested, or else up.
        leans_high = sum(history.overlap.tested) - 2 * curve.location > TIE * curve.scale
        goes_down = jnp.where(jnp.abs(below - above) > _EQUAL_GAIN, below > above, leans_high)
        start = jnp.where(goes_down, trials[0], trials[1])
        middle = self.link.quantile(0.5)
        peak = climb_line(
            lambda z: slopes(log_gain, z),
            start,
            TOLERANCE**1.5,
            jnp.where(total > 0, _GAIN_ITERATIONS, 0),
            bracket=(jnp.minimum(middle, 5 * start), jnp.maximum(middle, 5 * start)),
        )
        return curve.location + curve.scale * peak.x

    def spacing(self, u: Array) -> Array:
        """The distance between the levels that the apparatus can set around u."""
        guess = self.guess
        if self.levels is not None and len(self.levels) > 1:
            settable = jnp.sort(guess.standardize(jnp.asarray(self.levels)))
            widths = jnp.diff(settable)
            around = (settable[:-1] - TIE * widths <= u) & (u <= settable[1:] + TIE * widths)
            usable = widths < FARTHEST  # not down to a level of 0 on a log axis
            return jnp.max(jnp.where(around & usable, widths, _NARROWEST))
        width = jnp.log1p(self.resolution / guess.level_at(u)) if self.log else self.resolution
        return jnp.maximum(width / jnp.abs(self.scale), _NARROWEST)
