"""One meaning for `prior=`: each form becomes a density on the location and the size of the scale.

A density is in the standard units of a `frame`: a design's guessed curve, or one read off the data.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bquantal.bayes.belief import Belief
from bquantal.bayes.fake_prior import FakePrior
from bquantal.bayes.quadrature import Density
from bquantal.bayes.student import StudentPrior
from bquantal.core import checks
from bquantal.core.compiling import is_traced
from bquantal.core.curves import Curve, from_axis, to_axis
from bquantal.core.data import Counts, FakeData
from bquantal.core.errors import InputError
from bquantal.core.links import Link
from bquantal.core.rows import Rows

DESIGN_DEFAULT = StudentPrior()
# The spread of the tested levels says less about the curve than a user's guess does.
DATA_DEFAULT = StudentPrior(spread=4.0, df=3.0, scale_centre=-0.5, scale_spread=1.5, scale_df=7.0)


def checked_prior(prior: Any, log: bool) -> Any:
    """The prior, with whole numbers in a dict made floats so that they are not compiled in."""
    prior = getattr(prior, "stated_prior", prior)
    if isinstance(prior, FakeData) and log:
        checks.require_rows(
            prior.level > 0, "fake level", prior.level, "log=True needs more than 0"
        )
    if isinstance(prior, Mapping):
        return jax.tree.map(lambda x: float(x) if isinstance(x, int) else x, dict(prior))
    if prior is None or isinstance(prior, FakeData | Belief):
        return prior
    if callable(prior) and not hasattr(prior, "log_prob"):
        return prior
    raise InputError(
        f"prior is a {type(prior).__name__}; give bq.FakeData, bq.Belief, a dict of NumPyro "
        'distributions for "location" and "scale", or a NumPyro model with those sites.'
    )


def as_density(prior: Any, frame: Curve, base: StudentPrior) -> Density:
    """`base` supplies whatever the prior leaves unsaid."""
    if prior is None:
        return base
    if isinstance(prior, FakeData):
        return FakePrior.of(prior, frame, base)
    if isinstance(prior, Belief):
        return prior.fitted(frame, base)
    from bquantal.bayes import numpyro_prior

    if isinstance(prior, Mapping) and (unknown := set(prior) - {"location", "scale"}):
        raise InputError(f"The prior names {sorted(unknown)}; only location and scale apply here.")
    return numpyro_prior.as_density(numpyro_prior.completed(prior, frame, base), frame)


def implied_guess(prior: Any, link: Link, log: bool) -> tuple[float | None, float | None]:
    """The location and scale that a prior suggests; None for one that it leaves open."""
    if prior is None:
        return None, None
    if isinstance(prior, FakeData):
        return float(from_axis(np.median(to_axis(prior.level, log)), log)), None
    frame = (
        prior.rough_curve(link, log)
        if isinstance(prior, Belief)
        else Curve(link, float(log), 1, log)
    )
    location, log_scale = as_density(prior, frame, DESIGN_DEFAULT).draw(
        np.random.default_rng(0), 4000
    )
    stated = prior if isinstance(prior, Mapping) else ("location", "scale")
    return (
        float(frame.level_at(np.median(location))) if "location" in stated else None,
        float(frame.scale * np.exp(np.median(log_scale))) if "scale" in stated else None,
    )


def level_frame(data: Counts | Rows, log: bool) -> tuple[Any, Any]:
    """The mean tested level, and the mean distance from it with the sign of the responses' trend."""
    xp: Any = jnp if is_traced(data) else np
    weights = data.trials / xp.sum(data.trials)
    position = xp.where(weights > 0, to_axis(data.level, log), 0)
    centre = xp.sum(weights * position)
    spread = xp.sum(weights * abs(position - centre))
    trend = xp.sum((data.responses - xp.sum(data.responses) * weights) * (position - centre))
    return from_axis(centre, log), xp.where(trend < -1e-9 * spread, -spread, spread)
