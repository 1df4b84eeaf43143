"""From a user's data, prior and options to a NumPyro model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks
from bquantal.core.axis import check_log_levels
from bquantal.core.checks import Floats
from bquantal.core.data import Counts, Data, FakeData
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference import scatter
from bquantal.inference.bayes.grid import Density
from bquantal.inference.bayes.model import CurveModel, FunctionFamily, LinkFamily, density_sites
from bquantal.inference.likelihood.line_fit import fit_assay
from bquantal.inference.problem import Assay, groups, subset
from bquantal.models.asymptotes import ESTIMATE
from bquantal.models.curve import Curve
from bquantal.models.priors import sites as numpyro_prior
from bquantal.models.priors.belief import Belief
from bquantal.models.priors.forms import DATA_DEFAULT, as_density, implied_guess, level_frame
from bquantal.models.priors.prior import Prior
from bquantal.models.priors.sites import Sites

DIRECTIONS = {"rising": 1.0, "falling": -1.0}


class Options(NamedTuple):
    link: Link
    log: bool
    prior: Any
    function: Any = None
    sign: float | None = None
    floor: Any = None
    ceiling: Any = None
    binomial: bool = False


class Problem(NamedTuple):
    """One group's model. `frame` is None for a user's own curve; `density`, for its own sites."""

    model: CurveModel
    assay: Assay
    frame: Curve | None
    density: Density | None
    dispersion: float

    @classmethod
    def of(cls, data: Data, options: Options) -> "Problem":
        link, log, prior = options[:3]
        if options.function is not None:
            return cls._of_function(data, options)
        falls = None if options.sign is None else options.sign < 0
        is_model = callable(prior) and not isinstance(prior, Prior)
        named = prior if isinstance(prior, Mapping) else Sites(prior).supports() if is_model else ()
        for name in {"floor", "ceiling"} & set(named):
            value = getattr(options, name)
            checks.require(value in (None, ESTIMATE), name, value, "the prior already gives it")
        floor, ceiling = (
            ESTIMATE if name in named else getattr(options, name) for name in ("floor", "ceiling")
        )
        assay = Assay.of(data, log, floor, ceiling, falls)
        frame = data_frame(assay, options)
        density = None
        if prior is None or isinstance(prior, FakeData | Belief):
            density = as_density(prior, frame, DATA_DEFAULT)
            sites = Sites(density_sites, (density, frame))
        elif isinstance(prior, Prior):
            sites = prior.sites()
            density = (
                as_density(prior, frame, DATA_DEFAULT) if sites.model is density_sites else None
            )
        else:
            if isinstance(prior, Mapping) and (
                unknown := set(prior) - {"location", "scale", "floor", "ceiling"}
            ):
                raise InputError(
                    f"The prior names {sorted(unknown)}, which the curve does not have."
                )
            sites = numpyro_prior.completed(prior, frame, DATA_DEFAULT)
        family = LinkFamily(link, log, np.sign(frame.scale), assay.floor, assay.ceiling)
        dispersion = 1.0 if options.binomial else _dispersion(assay, options)
        nuisances = [name for name in family.nuisances if name not in named]
        nuisances += ["correlation"] * (dispersion > 1)
        return cls(
            CurveModel(sites, family, padded(assay.data), tuple(nuisances)),
            assay,
            frame,
            density,
            dispersion,
        )

    @classmethod
    def _of_function(cls, data: Data, options: Options) -> "Problem":
        if not (isinstance(options.prior, Mapping) or callable(options.prior)):
            raise InputError(
                "A curve of your own needs a prior for its parameters: a dict of NumPyro "
                "distributions, or a NumPyro model."
            )
        if (options.sign, options.floor, options.ceiling) != (None, None, None):
            raise InputError("A curve of your own takes no direction, floor or ceiling.")
        if options.log:
            check_log_levels(data.level)
        assay, family = Assay.of(data, False), FunctionFamily(options.function, options.log)
        return cls(
            CurveModel(Sites.of(options.prior), family, padded(assay.data)), assay, None, None, 1.0
        )

    def draw_prior(self, random: np.random.Generator, count: int) -> dict[str, Floats]:
        if self.frame is None:
            draws = self.model.sites.draw(random, count)
        elif self.density is None:
            draws = numpyro_prior.curve_draws(self.model.sites, random, count, self.frame.log)
        else:
            location, log_scale = self.density.draw(random, count)
            scale = abs(self.frame.scale) * np.exp(log_scale)
            draws = {"location": self.frame.level_at(location), "scale": scale}
        return draws | self.model.draw_nuisances(random, count)


def padded(data: Data) -> Rows:
    """The padding repeats a real level, at which a user's curve is sure to be defined."""
    rows = Rows.pack(data.level, data.responses, data.trials)
    rows.level[len(data) :] = data.level[0] if len(data) else 1.0
    return rows.in_blocks_of(16) if rows.block < 64 else rows


def data_frame(assay: Assay, options: Options) -> Curve:
    """Standard units read off the levels, with the curve's direction in the sign of the scale."""
    (link, log, prior), data = options[:3], assay.data
    dosed: Counts = subset(data, data.level > 0) if log else data
    if isinstance(prior, FakeData):
        columns = ("level", "responses", "trials")
        dosed = FakeData(
            *(np.append(getattr(dosed, name), getattr(prior, name)) for name in columns)
        )
    if len(dosed) and np.ptp(dosed.level) > 0:
        location, scale = level_frame(dosed, log)
    else:
        location, scale = implied_guess(prior, link, log)
        if location is None or scale is None:
            raise InputError(
                "Data at a single level do not set the units of a default prior. Give a prior for "
                "both the location and the scale."
            )
    if assay.falls is not None:
        sign = -1.0 if assay.falls else 1.0
    elif 0 < data.responses.sum() < data.trials.sum():
        sign = scale
    else:
        sign = _stated_direction(prior, link, log)
    return Curve(link, location, np.copysign(scale, sign), log)


def _stated_direction(prior: Any, link: Link, log: bool) -> float:
    """Data of one outcome have no trend, which leaves the prior's."""
    if isinstance(prior, FakeData):
        return float(level_frame(prior, log)[1]) or 1.0
    if isinstance(prior, Belief):
        return prior.rough_curve(link, log).scale
    return prior.guess.scale if isinstance(prior, Prior) else 1.0


def _dispersion(assay: Assay, options: Options) -> float:
    if len(assay.data.group_names) > 1:
        return max(
            _dispersion(assay._replace(data=part), options) for _, _, part in groups(assay.data)
        )
    if not len(assay.data) or not scatter.is_testable(assay.data):
        return 1.0
    try:
        return fit_assay(assay, options.link, options.log).dispersion
    except BquantalError:
        return 1.0
