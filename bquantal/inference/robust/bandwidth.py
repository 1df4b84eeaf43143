"""From the user's choice of bandwidth to the local curves that are worth considering."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.knots import Knots
from bquantal.core.likelihood import link_log_likelihood
from bquantal.core.links import LINKS
from bquantal.core.newton import climb, quadratic
from bquantal.core.rows import Rows
from bquantal.inference.robust.kernel import AUTOMATIC_KNOTS, EXACT_KNOTS
from bquantal.inference.robust.mixing import log_score
from bquantal.inference.robust.smoother import Smoother

type Bandwidth = float | str

RULES = {
    "average": "the mean of several, weighted by fit",
    "cv": "chosen by leave-one-out deviance",
    "amise": "chosen to minimise the asymptotic error",
}
_BINS_PER_WIDTH = 28
# Half-widths are shares of the tested range.
_WIDEST, _WIDEST_AMISE = 1.4, 0.5
_PILOT_DEGREE = 4


def check_bandwidth(bandwidth: Bandwidth, degree: int) -> None:
    checks.whole("degree", degree, 1, 2)
    if not isinstance(bandwidth, str):
        checks.positive("bandwidth", bandwidth)
        return
    rule = f"give a number or one of {', '.join(map(repr, RULES))}"
    checks.require(bandwidth in RULES, "bandwidth", bandwidth, rule)
    rule = 'the "amise" rule holds for degree 1 only'
    checks.require(degree == 1 or bandwidth != "amise", "degree", degree, rule)


def candidates(knots: Knots, bandwidth: Bandwidth, degree: int, rescue: bool = False) -> Smoother:
    """Several curves for "average", and one for any other choice."""
    degree = int(degree)
    if not isinstance(bandwidth, str):
        width = bandwidth / knots.axis.unit
        if knots.size > EXACT_KNOTS:
            knots = knots.binned(
                int(np.clip(_BINS_PER_WIDTH / width, AUTOMATIC_KNOTS, EXACT_KNOTS))
            )
        return Smoother(knots, np.array([width]), degree, True, rescue)
    knots = knots.binned(AUTOMATIC_KNOTS)
    if bandwidth == "amise":
        return Smoother(knots, np.array([amise_width(knots)]), degree)
    if bandwidth == "average":
        # The widest curves are much alike, so the ladder's first rungs can lie further apart.
        widths = _ladder(knots, degree, 2)
        return Smoother(knots, widths[[0, 2, *range(4, len(widths))]], degree)
    smoother = Smoother(knots, _ladder(knots, degree, 3), degree)
    scores = log_score(knots, smoother.fitted.left_out())
    # Widened windows can make narrow bandwidths tie. The widest of those is the honest one.
    return smoother.only(np.flatnonzero(scores >= np.nanmax(scores) - 1e-6)[:1])


def _ladder(knots: Knots, degree: int, steps_to_halve: int) -> Floats:
    """From nearly global down to a few levels, or further if each level has many trials."""
    spacing = np.sort(np.diff(knots.level))[knots.size // 2 - 1]
    narrowest = degree / 2 * min(4.5 * spacing, 0.8 * knots.trials.sum() ** -0.2)
    halvings = min(max(math.ceil(math.log2(_WIDEST / max(narrowest, spacing))), 3), 12)
    return np.asarray(_WIDEST * 0.5 ** (np.arange(halvings * steps_to_halve + 1) / steps_to_halve))


def amise_width(knots: Knots) -> float:
    """Minimise the asymptotic error of the log odds, summed over the trials.

    A local line has bias h^2 eta'' / 10 and variance 3 / (5 h p(1-p) trial density), so
    h^5 = 15 * integral of 1 / (p(1-p)) / sum of trials * eta''^2. A global quartic supplies eta.
    """
    degree = min(_PILOT_DEGREE, knots.size - 1)
    # One fake trial keeps the pilot finite on separated data.
    fake = 1 / knots.size
    rows = Rows.pack(2 * knots.level - 1, knots.responses + fake / 2, knots.trials + fake)
    free = (np.arange(_PILOT_DEGREE + 1) <= degree).astype(float)
    pilot = np.polynomial.Polynomial(_fit_pilot(rows, free), domain=[0, 1])
    # The integral would be ruled by tails in which the pilot is a guess.
    least = 1 / (knots.trials.mean() + 30)
    p = np.clip(expit(pilot(np.linspace(0, 1, 201))), least, 1 - least)
    roughness = knots.trials @ pilot.deriv(2)(knots.level) ** 2
    return float(
        min(_WIDEST_AMISE, (15 * np.mean(1 / (p * (1 - p))) / (roughness + 1e-300)) ** 0.2)
    )


@compiled
def _fit_pilot(rows: Rows, free: Array) -> Array:
    def objective(coefficients: Array) -> Array:
        z = jnp.polyval((free * coefficients)[::-1], rows.level)
        return link_log_likelihood(LINKS["logit"], z, rows) - (1 - free) @ coefficients**2

    return climb(partial(quadratic, objective), jnp.zeros_like(free)).x
