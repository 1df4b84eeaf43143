"""One meaning for `prior=`: each form becomes a density on the location and the size of the scale.

A density is in the standard units of a `frame`: a design's guessed curve, or one read off the data.
"""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module
from bquantal.core.data import Counts, FakeData
from bquantal.core.errors import InputError
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference.bayes.grid import Density
from bquantal.models.curve import Curve
from bquantal.models.priors.belief import Belief
from bquantal.models.priors.fake import FakePrior
from bquantal.models.priors.student import StudentPrior

DESIGN_DEFAULT = StudentPrior(
    centre=0.0,
    spread=4.0,
    df=2.0,
    scale_centre=-0.02,
    scale_spread=1.0,
    scale_df=100.0,
    widening=0.5,
    doubt=0.04,
)
# The spread of the tested levels says less about the curve than a user's guess does.
DATA_DEFAULT = StudentPrior(
    centre=0.0, spread=4.0, df=3.0, scale_centre=-0.5, scale_spread=1.5, scale_df=7.0
)


class Reframed(NamedTuple):
    """A density that was fixed in the units of `own`, seen in those of `frame`."""

    density: Density
    own: Curve
    frame: Curve

    def _convert(
        self, source: Curve, target: Curve, location: Any, log_scale: Any
    ) -> tuple[Any, Any]:
        xp = array_module(source.scale, target.scale)
        ratio = source.scale / target.scale
        origin = target.standardize(source.location)
        return origin + ratio * location, log_scale + xp.log(abs(ratio))

    def log_density(self, location: Array, log_scale: Array) -> Array:
        return self.density.log_density(*self._convert(self.frame, self.own, location, log_scale))

    @property
    def extent(self) -> tuple[Any, Any, Any, Any]:
        centre, spread, scale_centre, scale_spread = self.density.extent
        centre, scale_centre = self._convert(self.own, self.frame, centre, scale_centre)
        return centre, spread * abs(self.own.scale / self.frame.scale), scale_centre, scale_spread

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return self._convert(self.own, self.frame, *self.density.draw(random, count))


def checked_prior(prior: Any, log: bool) -> Any:
    """The prior, with whole numbers in a dict made floats so that they are not compiled in."""
    if isinstance(prior, FakeData) and log:
        checks.require_rows(
            prior.level > 0, "fake level", prior.level, "log=True needs more than 0"
        )
    if hasattr(prior, "stated_prior") and prior.guess.log != log:
        raise InputError(f"The prior was made with log={prior.guess.log}, but log is {log} here.")
    if isinstance(prior, Mapping):
        for name, each in prior.items():
            is_usable = hasattr(each, "log_prob") or isinstance(each, Array | np.ndarray | Real)
            rule = "give a number, or a distribution from numpyro.distributions"
            checks.require(is_usable, f"The prior of {name}", type(each), rule)
        return jax.tree.map(lambda x: float(x) if isinstance(x, int) else x, dict(prior))
    if prior is None or isinstance(prior, FakeData | Belief):
        return prior
    if callable(prior) and not hasattr(prior, "log_prob"):
        try:
            inspect.signature(prior).bind()
        except TypeError as error:
            raise InputError(
                f"A prior model is called without arguments, but it is {error}."
            ) from None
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
    if hasattr(prior, "stated_prior"):
        return Reframed(prior.density, prior.guess, frame)
    from bquantal.models.priors import sites as numpyro_prior

    if isinstance(prior, Mapping) and (unknown := set(prior) - {"location", "scale"}):
        raise InputError(f"The prior names {sorted(unknown)}; only location and scale apply here.")
    return numpyro_prior.as_density(numpyro_prior.completed(prior, frame, base), frame)


def implied_guess(prior: Any, link: Link, log: bool) -> tuple[float | None, float | None]:
    """The location and scale that a prior suggests; None for one that it leaves open."""
    if prior is None:
        return None, None
    if hasattr(prior, "stated_prior"):
        return prior.guess.location, prior.guess.scale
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


def guessed_curve(
    prior: Any, link: Link, location: Any, scale: Any, log: bool, owner: str
) -> Curve:
    """The user's guess, completed from the prior."""
    if location is None or scale is None:
        implied = implied_guess(prior, link, log)
        location, scale = (
            a if a is not None else b for a, b in zip((location, scale), implied, strict=True)
        )
    for name, value in (("location", location), ("scale", scale)):
        if value is None:
            raise InputError(f"{owner} needs your guess of the curve's {name}.")
    return Curve(link, location, scale, log)


def level_frame(data: Counts | Rows, log: bool) -> tuple[Any, Any]:
    """The mean tested level, and the mean distance from it, signed as the responses' trend."""
    xp = array_module(data)
    weights = data.trials / xp.sum(data.trials)
    position = xp.where(weights > 0, to_axis(data.level, log), 0)
    centre = xp.sum(weights * position)
    spread = xp.sum(weights * abs(position - centre))
    trend = xp.sum((data.responses - xp.sum(data.responses) * weights) * (position - centre))
    return from_axis(centre, log), xp.where(trend < -1e-9 * spread, -spread, spread)
