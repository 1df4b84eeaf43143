"""Whether the data contradict a prior, or barely move it."""

from typing import Any

import jax
import numpy as np
from jax import Array

from bquantal.bayes.priors import DATA_DEFAULT, level_frame
from bquantal.bayes.quadrature import settled
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.curves import Curve, host_quantiles, to_axis
from bquantal.core.data import Counts
from bquantal.core.links import Link
from bquantal.core.rows import Rows

CONTRADICTED = "the data contradict the prior"
BARELY_MOVED = "the data barely move the prior"

_CHECKED_P = np.array([0.1, 0.5, 0.9])
_TAILS = np.array([0.025, 0.975])


@compiled
def _data_only_limits(link: Link, rows: Rows, z: Any) -> Array:
    grid = settled(DATA_DEFAULT, link, rows)
    return jax.vmap(lambda z_p: grid.quantiles(z_p, jax.numpy.asarray(_TAILS)))(z)


def contradicts(data: Counts, frame: Curve, location: Floats, log_scale: Floats) -> bool:
    """Whether, for L10, L50 or L90, the 95% intervals of the prior and of the data are disjoint.

    `location` and `log_scale` are prior draws in the frame's standard units.
    """
    if not len(data):
        return False
    z = host_quantiles(frame.link, _CHECKED_P)
    expected = np.quantile(location + z[:, None] * np.exp(log_scale), _TAILS, axis=1).T
    centre, spread = level_frame(data, frame.log)
    own = Curve(frame.link, centre, np.copysign(spread or frame.scale, frame.scale), frame.log)
    rows = Rows.pack(own.standardize(data.level), data.responses, data.trials)
    found = frame.standardize(own.level_at(_data_only_limits(frame.link, rows, z)))
    return bool(np.any((found[:, 0] > expected[:, 1]) | (found[:, 1] < expected[:, 0])))


def barely_moved(
    prior_levels: Floats, lower: float, upper: float, confidence: float, log: bool
) -> bool:
    """Whether both limits of L_p lie within a tenth of the prior interval's width of its limits."""
    before = to_axis(
        np.nanquantile(prior_levels, [0.5 - confidence / 2, 0.5 + confidence / 2]), log
    )
    return bool(
        np.abs(to_axis(np.array([lower, upper]), log) - before).max() < 0.1 * np.ptp(before)
    )
