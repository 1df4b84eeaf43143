"""Data reduced to sorted, distinct positions from 0 to 1, so that units and row order drop out."""

from typing import Any, NamedTuple

import numpy as np

from bquantal.core.axis import check_log_levels, from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.inference.likelihood.failures import level_range
from bquantal.inference.problem import require_one_group, subset


def curve_rows(data: Data, log: bool) -> Data:
    """The checked rows of one group. A curve of any shape in ln(level) has no use for controls."""
    require_one_group(data)
    kept = data.trials > 0
    if log:
        check_log_levels(data.level)
        kept &= data.level > 0
    used = data if kept.all() else subset(data, kept)
    level_range(used)
    return used


class Span(NamedTuple):
    """The tested levels' range, on the level or on ln(level), as positions from 0 to 1."""

    origin: float
    length: float
    log: bool

    def position(self, level: Any) -> Floats:
        return (to_axis(level, self.log) - self.origin) / self.length

    def axis(self, position: Floats) -> Floats:
        return self.origin + self.length * position

    def level(self, position: Floats) -> Floats:
        return from_axis(self.axis(position), self.log)


class Knots(NamedTuple):
    """Counts at sorted, distinct positions. `level` holds the positions."""

    level: Floats
    responses: Floats
    trials: Floats
    span: Span

    @classmethod
    def pool(cls, data: Data, log: bool) -> "Knots":
        """Add up the rows that share a level."""
        order = np.argsort(data.level)
        axis = to_axis(data.level[order], log)
        span = Span(float(axis[0]), float(axis[-1] - axis[0]), bool(log))
        position = (axis - span.origin) / span.length
        # Levels that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, are one level.
        first = np.concatenate([[True], position[1:] - position[:-1] > 1e-14]).nonzero()[0]
        responses, trials = (
            np.add.reduceat(n[order], first) for n in (data.responses, data.trials)
        )
        return cls(position[first], responses, trials, span)

    @property
    def size(self) -> int:
        return len(self.level)

    @property
    def outcomes(self) -> Floats:
        """The counts of responses and of misses, as two rows."""
        return np.array([self.responses, self.trials - self.responses])

    def spaced(self, count: int) -> Floats:
        """Positions from 0 to 1, spread half evenly and half as the levels are."""
        progress = self.level + np.linspace(0, 1, self.size)
        return np.interp(np.linspace(0, 2, count), progress, self.level)

    def binned(self, most: int) -> "Knots":
        """At most that many knots. Each count is shared between its two neighbours by distance."""
        if self.size <= most:
            return self
        position = self.spaced(most)
        place = np.interp(self.level, position, np.arange(most))
        left = np.minimum(place.astype(int), most - 2)
        share = place - left
        responses, misses = np.array(
            [
                np.bincount(left, n * (1 - share), most) + np.bincount(left + 1, n * share, most)
                for n in self.outcomes
            ]
        )
        used = responses + misses > 1e-9
        return Knots(position[used], responses[used], (responses + misses)[used], self.span)
