"""Data reduced to sorted, distinct positions from 0 to 1, so that units and row order drop out."""

from typing import NamedTuple

import numpy as np

from bquantal.core.axis import Axis
from bquantal.core.checks import Floats
from bquantal.core.data import Counts


class Knots(NamedTuple):
    """Counts at sorted, distinct positions on an axis. `level` holds the positions."""

    level: Floats
    responses: Floats
    trials: Floats
    axis: Axis

    @classmethod
    def pool(cls, data: Counts, axis: Axis) -> Knots:
        """Add up the rows that share a level."""
        position = axis.standardize(data.level)
        position = position[order := np.argsort(position)]
        # Levels that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, are one level.
        first = np.concatenate([[True], position[1:] - position[:-1] > 1e-14]).nonzero()[0]
        responses, trials = (
            np.add.reduceat(n[order], first) for n in (data.responses, data.trials)
        )
        return cls(position[first], responses, trials, axis)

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

    def binned(self, most: int) -> Knots:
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
        return Knots(position[used], responses[used], (responses + misses)[used], self.axis)
