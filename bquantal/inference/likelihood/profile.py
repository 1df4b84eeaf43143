"""Profile-likelihood limits for a crossing of any model.

L_p = x is plausible if some curve through the point (x, p) is. Heavy fake data at that point pin
the curve to it, so the constrained fit is an ordinary one.
"""

from typing import NamedTuple

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.knots import Knots
from bquantal.inference.likelihood.maximiser import Coordinates, Peak, ascend, pack
from bquantal.models.function import Family

# Multiples of the data's own information. The last leaves the statistic 0.01% short at most.
_PIN_WEIGHTS = (1.0, 100.0, 10_000.0)
# As shares of the tested range.
_FIRST_STEP, _LONGEST_STEP, _FARTHEST = 0.005, 0.04, 1e3


class Profile(NamedTuple):
    """`peaks` are the maxima of the likelihood of `knots`, the highest first."""

    family: Family
    coordinates: Coordinates
    knots: Knots
    peaks: list[Peak]

    def limit(self, position: float, side: int, p: float, cutoff: float) -> float:
        """Walk outward from a crossing until the likelihood ratio passes the cutoff."""
        from scipy.optimize import brentq

        floor = self.peaks[0].value - cutoff / 2
        rivals = [peak.free for peak in self.peaks if peak.value > floor]
        last_inside = self.peaks[0].free

        def margin(at: float) -> float:
            nonlocal last_inside
            best = -cutoff
            for start in (last_inside, *rivals):
                pinned = self._pinned(at, p, start)
                best = max(best, pinned.value - floor)
                if best >= 0:
                    last_inside = pinned.free
                    break
            return best

        step = _FIRST_STEP
        while margin(position + side * step) >= 0:
            position += side * step
            if abs(position) > _FARTHEST:
                return side * np.inf
            # Short steps among the data, or the walk would jump to another crossing.
            step = min(2 * step, _LONGEST_STEP) if 0 < position < 1 else 2 * step
        inside = position

        def bracketed(at: float) -> float:
            return cutoff / 2 if at == inside else margin(at)

        return float(brentq(bracketed, inside, inside + side * step, xtol=1e-5 * step, disp=False))

    def _pinned(self, position: float, p: float, free: Floats) -> Peak:
        knots = self.knots
        level = knots.span.axis(np.append(knots.level, position))
        for weight in _PIN_WEIGHTS:
            trials = weight * knots.trials.sum() / (4 * p * (1 - p))
            rows = pack(
                level, np.append(knots.responses, p * trials), np.append(knots.trials, trials)
            )
            free, value, converged = ascend(self.family, self.coordinates, rows, free)
        return Peak(free, value - trials * (p * np.log(p) + (1 - p) * np.log1p(-p)), converged)
