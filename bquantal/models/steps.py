"""Steps from a floor to a ceiling: what a link's curve becomes as its scale shrinks to 0.

With an asymptote the likelihood is often highest at a step, even though the outcomes overlap.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from bquantal.core.checks import Floats
from bquantal.core.knots import Knots
from bquantal.models.asymptotes import Asymptotes


class Steps(NamedTuple):
    """Every step in order: before the first knot, at it, between it and the next, and so on.

    `value` is its highest log-likelihood, and `clearance` its distance from any other knot.
    """

    position: Floats
    clearance: Floats
    value: Floats

    @classmethod
    def of(cls, knots: Knots, controls: Floats, asymptotes: Asymptotes, sign: float) -> Steps:
        """They rise if `sign` is 1. A step at a knot may take any height there."""
        counts = np.array([knots.responses, knots.trials])
        before = np.cumulative_sum(counts, axis=1, include_initial=True)
        index = np.arange(2 * knots.size + 1)
        left, right = before[:, index // 2], before[:, -1:] - before[:, (index + 1) // 2]
        at_step = before[:, -1:] - left - right
        low, high = (left + controls[:, None], right)[:: int(sign)]

        def share(counts: Floats, empty: Floats | float) -> Floats:
            return np.where(counts[1] > 0, counts[0] / np.maximum(counts[1], 1e-300), empty)

        least, most = asymptotes.ends
        best = {"floor": share(low, least), "ceiling": share(high, most)}
        floor, ceiling = np.clip(np.broadcast_arrays(*asymptotes.filled(best).ends), least, most)
        heights = floor, np.clip(share(at_step, floor), floor, ceiling), ceiling
        value = sum(
            xlogy(responses, height) + xlogy(np.maximum(trials - responses, 0), 1 - height)
            for (responses, trials), height in zip((low, at_step, high), heights, strict=True)
        )
        level = np.concatenate([knots.level[:1] - 1, knots.level, knots.level[-1:] + 1])
        position = np.interp((index + 1) / 2, np.arange(len(level)), level)
        clearance = np.minimum(position - level[index // 2], level[(index + 3) // 2] - position)
        return cls(position, clearance, np.where(floor <= ceiling, value, -np.inf))
