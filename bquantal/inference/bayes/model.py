"""The NumPyro model: a prior, a family of curves, and the one log-likelihood as a factor."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Counts
from bquantal.core.errors import InputError
from bquantal.core.likelihood import (
    log_coefficients,
    log_terms,
    scattered_terms,
)
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference.bayes.grid import ASYMPTOTE_PRIOR
from bquantal.models.asymptotes import ESTIMATE
from bquantal.models.curve import Curve
from bquantal.models.function import Family, ModelCurve
from bquantal.models.priors.fake import FakePrior
from bquantal.models.priors.sites import Sites, scale_site, student_site
from bquantal.models.priors.student import StudentPrior

# Beta priors for the parameters that a user's prior need not mention.
NUISANCE_PRIORS = {
    "floor": ASYMPTOTE_PRIOR,
    "ceiling": ASYMPTOTE_PRIOR[::-1],
    "correlation": (1.0, 5.0),
}


class LinkFamily(NamedTuple):
    """Curves of one link. The prior's scale is a size, and `sign` gives it its direction."""

    link: Link
    log: bool
    sign: Any
    floor: Any = None
    ceiling: Any = None

    def __call__(self, values: Mapping[str, Any]) -> Curve:
        floor, ceiling = (values.get(name, getattr(self, name)) for name in ("floor", "ceiling"))
        scale = self.sign * values["scale"]
        return Curve(self.link, values["location"], scale, self.log, floor=floor, ceiling=ceiling)

    @property
    def nuisances(self) -> tuple[str, ...]:
        return tuple(name for name in ("floor", "ceiling") if getattr(self, name) is ESTIMATE)


class FunctionFamily(NamedTuple):
    """A user's `function(level, **parameters)`, as in `Model`. With `log` it gets ln(level)."""

    function: Callable[..., Array]
    log: bool

    def __call__(self, values: Mapping[str, Any]) -> ModelCurve:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            for each in parameters:
                if each.name not in values and each.default is each.empty:
                    raise InputError(
                        f"The curve needs {each.name!r}, but the prior has {list(values)}."
                    )
            values = {each.name: values[each.name] for each in parameters if each.name in values}
        return ModelCurve(Family(self.function, tuple(values)), tuple(values.values()), self.log)

    @property
    def nuisances(self) -> tuple[str, ...]:
        return ()


class CurveModel(NamedTuple):
    """A NumPyro model without arguments, and a pytree. `nuisances` get their default priors."""

    sites: Sites
    family: LinkFamily | FunctionFamily
    data: Counts | Rows
    nuisances: tuple[str, ...] = ()

    def __call__(self) -> dict[str, Array]:
        values = self.sites()
        for name in self.nuisances:
            values[name] = numpyro.sample(name, dist.Beta(*NUISANCE_PRIORS[name]))

        def total(rows: Counts | Rows) -> Array:
            return self.pointwise(values, rows)[0].sum()

        data = self.data
        numpyro.factor(
            "responses", data.total(total, jnp.zeros(())) if isinstance(data, Rows) else total(data)
        )
        return values

    @property
    def needs_forward_mode(self) -> bool:
        """Reverse mode cannot pass through the loop that lets `Rows` skip their padding."""
        return isinstance(self.data, Rows)

    def pointwise(self, values: Mapping[str, Any], data: Counts | Rows) -> tuple[Array, Array]:
        """Each row's log-likelihood, less its coefficient, and its probability of a response."""
        tails = self.family(values).log_tails(data.level)
        if "correlation" in self.nuisances:
            return scattered_terms(tails, data, values["correlation"]), jnp.exp(tails[0])
        return log_terms(tails, data), jnp.exp(tails[0])

    def with_coefficients(self) -> dict[str, Array]:
        numpyro.factor("binomial_coefficients", log_coefficients(self.data).sum())
        return self()

    def draw_nuisances(self, random: np.random.Generator, count: Any) -> dict[str, Floats]:
        return {name: random.beta(*NUISANCE_PRIORS[name], count) for name in self.nuisances}


def density_sites(density: StudentPrior | FakePrior, frame: Curve) -> None:
    """Sample "scale", then "location", in the user's units."""
    base, unit = density.base if isinstance(density, FakePrior) else density, abs(frame.scale)
    log_unit = jnp.log(unit)
    scale = numpyro.sample("scale", scale_site(base, log_unit))
    if isinstance(density, StudentPrior):
        shift = frame.scale * (density.centre - density.anchor * scale / unit)
        centre = to_axis(frame.location, frame.log) + shift
        spread = unit * density.spread_at(scale / unit)
        numpyro.sample("location", student_site(density.df, centre, spread, frame.log))
        return
    support = constraints.positive if frame.log else constraints.real
    location = jnp.asarray(numpyro.sample("location", dist.ImproperUniform(support, (), ())))
    log_scale = jnp.log(scale) - log_unit
    given_scale = density.log_density(frame.standardize(location), log_scale) - base.of_scale(
        log_scale
    )
    numpyro.factor("fake_data", given_scale - log_unit - (jnp.log(location) if frame.log else 0))
