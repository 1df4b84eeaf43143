"""Whether the data contradict a prior, or barely move it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.data import Counts
from bquantal.core.evaluation import host_quantiles
from bquantal.core.likelihood import log_terms
from bquantal.core.links import Link
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.inference.bayes.grid import settled
from bquantal.models.curve import Curve
from bquantal.models.priors.density import converted, level_frame
from bquantal.models.priors.student import DATA_DEFAULT

CONTRADICTED = Note("prior-contradicted", "the data contradict the prior")
BARELY_MOVED = Note("prior-barely-moved", "the data barely move the prior")

_CHECKED_P = np.array([0.1, 0.5, 0.9])
_TAILS = np.array([0.025, 0.975])
_CURVES = 200
# In log-likelihood: half the 95% point of chi-square on two degrees of freedom.
_BAD_FIT = 3.0


@compiled
def _data_alone(link: Link, rows: Rows, z: Any, locations: Any, scales: Any) -> tuple[Array, Array]:
    """The limits of each L_p under a weak prior, and how much worse each given curve fits."""
    grid = settled(DATA_DEFAULT, link, rows)
    best = jnp.unravel_index(jnp.argmax(grid.log_mass), grid.log_mass.shape)
    locations = jnp.append(locations, grid.location[best])
    scales = jnp.append(scales, jnp.exp(grid.log_scale[best[0], 0]))

    def fits(block: Rows) -> Array:
        z = (block.level - locations[:, None]) / scales[:, None]
        return log_terms(link.log_tails(z), block).sum(axis=1)

    heights = rows.total(fits, jnp.zeros_like(scales))
    limits = jax.vmap(lambda z_p: grid.quantiles(z_p, jnp.asarray(_TAILS)))(z)
    return limits, heights[-1] - heights[:-1]


def contradicts(data: Counts, frame: Curve, location: Floats, log_scale: Floats) -> bool:
    """Whether nearly all prior curves fit badly, and the 95% intervals of the prior and of the data
    are disjoint for L10, L50 or L90.

    `location` and `log_scale` are prior draws in the frame's standard units.
    """
    if not len(data):
        return False
    z = host_quantiles(frame.link, _CHECKED_P)
    expected = np.quantile(location + z[:, None] * np.exp(log_scale), _TAILS, axis=1).T
    centre, spread = level_frame(data, frame.log)
    own = Curve(frame.link, centre, np.copysign(spread or frame.scale, frame.scale), frame.log)
    rows = Rows.pack(own.standardize(data.level), data.responses, data.trials)
    curves = converted(frame, own, np.resize(location, _CURVES), np.resize(log_scale, _CURVES))
    limits, shortfall = _data_alone(frame.link, rows, z, curves[0], np.exp(curves[1]))
    found = frame.standardize(own.level_at(limits))
    disjoint = (found[:, 0] > expected[:, 1]) | (found[:, 1] < expected[:, 0])
    return bool(disjoint.any() and np.quantile(shortfall, 0.05) > _BAD_FIT)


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
