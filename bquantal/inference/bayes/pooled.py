"""A partially pooled posterior: each group's location and log scale come from one population."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints
from scipy.special import logit, ndtri

from bquantal.analysis.inference_data import Sample
from bquantal.core import checks
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.rows import Rows
from bquantal.inference.bayes import nuts, prior_check, sampling
from bquantal.inference.bayes.coordinates import Mapping
from bquantal.inference.bayes.draws import with_levels
from bquantal.inference.bayes.grid import Density, settled
from bquantal.inference.bayes.model import NUISANCE_PRIORS, CurveModel
from bquantal.inference.bayes.predictive import predictions
from bquantal.inference.bayes.problem import Problem
from bquantal.inference.problem import groups
from bquantal.models.curve import Curve
from bquantal.models.priors import sites as numpyro_prior
from bquantal.models.priors.forms import DATA_DEFAULT

MAX_GROUPS = 500
# Log-normal priors on the spreads between groups, of the location and of the log scale.
_BETWEEN_CENTRE, _BETWEEN_SPREAD = np.log([0.5, 0.25]), 1.0


class _Model(NamedTuple):
    """Sites are in standard units. `curves` holds every row, and `group` says whose each is."""

    curves: CurveModel
    density: Density
    frame: Curve
    group: Any
    groups: int

    def __call__(self) -> dict[str, Array]:
        typical = numpyro.sample("typical", dist.ImproperUniform(constraints.real, (), (2,)))
        numpyro.factor("typical_prior", self.density.log_density(*typical))
        between = numpyro.sample("between", dist.LogNormal(_BETWEEN_CENTRE, _BETWEEN_SPREAD))
        own = numpyro.sample("own", dist.Normal(typical, between).expand((self.groups, 2)))
        values = self.in_user_units(own, between, jnp)
        for name in self.curves.nuisances:
            values[name] = numpyro.sample(
                name, dist.Beta(*NUISANCE_PRIORS[name]).expand((self.groups,))
            )
        by_row = {name: each[self.group] for name, each in values.items() if each.ndim}
        numpyro.factor("responses", self.curves.pointwise(by_row, self.curves.data)[0].sum())
        return values

    def in_user_units(self, own: Any, between: Any, xp: Any) -> dict[str, Any]:
        unit = abs(self.frame.scale)
        return {
            "location": self.frame.level_at(own[..., 0]),
            "scale": unit * xp.exp(own[..., 1]),
            "location_spread": unit * between[..., 0],
            "log_scale_spread": between[..., 1],
        }

    def draw(self, random: np.random.Generator, count: int) -> dict[str, Any]:
        typical = np.column_stack(self.density.draw(random, count))
        between = random.lognormal(_BETWEEN_CENTRE, _BETWEEN_SPREAD, (count, 2))
        own = random.normal(typical[:, None], between[:, None], (count, self.groups, 2))
        nuisances = self.curves.draw_nuisances(random, (count, self.groups))
        return self.in_user_units(own, between, np) | nuisances


class _Shrunk(NamedTuple):
    """Coordinates that are standard normal if each group's own estimate is normal.

    They are centred for a group with much data and non-centred for one with little, so no funnel.
    """

    estimates: Any
    variances: Any
    nuisances: tuple[str, ...]

    def prepared(self) -> Mapping:
        def unconstrained(x: Array) -> tuple[dict[str, Array], Array]:
            by_group = x[4:].reshape(len(self.estimates), -1)
            log_between = _BETWEEN_CENTRE + x[2:4]
            between = jnp.exp(2 * log_between)
            weights = 1 / (self.variances + between)
            error = weights.sum(axis=0) ** -0.5
            typical = (weights * self.estimates).sum(axis=0) * error**2 + error * x[:2]
            kept = between * weights
            spread = jnp.sqrt(kept * self.variances)
            own = typical + kept * (self.estimates - typical) + spread * by_group[:, :2]
            values = {"typical": typical, "between": log_between, "own": own}
            values |= dict(zip(self.nuisances, by_group[:, 2:].T, strict=True))
            return values, jnp.log(error).sum() + jnp.log(spread).sum()

        return unconstrained


@compiled
def _alone(link: Any, rows: Rows) -> tuple[Array, Array]:
    """The mean and variance of one group's location and log scale."""
    grid = settled(DATA_DEFAULT, link, rows)
    nodes = jnp.stack(jnp.broadcast_arrays(grid.location, grid.log_scale))
    mean = jnp.sum(grid.weights * nodes, axis=(1, 2))
    return mean, jnp.sum(grid.weights * (nodes - mean[:, None, None]) ** 2, axis=(1, 2))


def _require_one_direction(data: Data, frame: Curve) -> None:
    # Among many groups, some trends are contrary by chance.
    contrary = ndtri(0.01 / len(data.group_names))
    for name, _, part in groups(data):
        if np.sign(frame.scale) * prior_check.trend(part) < contrary:
            raise InputError(
                f"Pooled curves all {'rise' if frame.scale > 0 else 'fall'}, but group {name!r} "
                "runs the other way. Leave it out, or do not pool."
            )


def sample(whole: Problem, request: sampling.Request, random: np.random.Generator) -> Sample:
    """`whole` is the problem of all rows. Its prior becomes that of the typical group."""
    data, frame, (chains, draws, _) = whole.assay.data, whole.frame, request.settings
    count = len(data.group_names)
    checks.require(frame is not None, "pool", True, "pooling needs a link, not a curve of your own")
    checks.require(
        count <= MAX_GROUPS, "The number of groups", count, f"at most {MAX_GROUPS} can be pooled"
    )
    assert frame is not None
    density = whole.density or numpyro_prior.as_density(whole.model.sites, frame)
    nuisances = tuple(dict.fromkeys(whole.model.family.nuisances + whole.model.nuisances))
    curves = CurveModel(None, whole.model.family, data, nuisances)  # type: ignore[arg-type]
    model = _Model(curves, density, frame, data.group_codes, count)

    parts: list[tuple[np.ndarray, Data]] = [(rows, part) for _, rows, part in groups(data)]
    _require_one_direction(data, frame)
    stand_ins = [sampling.stand_in(whole, part, nuisances) for _, part in parts]
    moments = np.array([_alone(link, rows) for link, rows, _ in stand_ins])
    centre = np.append(np.zeros(4), [[0, 0, *logit(guesses)] for _, _, guesses in stand_ins])
    starts = centre + random.uniform(-1, 1, (chains, len(centre)))
    run = nuts.run(
        model, _Shrunk(moments[:, 0], moments[:, 1], nuisances), starts, request.settings, random
    )

    posterior, prior = run.flat, model.draw(random, chains * draws)
    rows: dict[str, np.ndarray] = {}
    for index, (positions, part) in enumerate(parts if request.pointwise else []):
        own = [
            {n: x[:, index] for n, x in each.items() if x.ndim > 1} for each in (posterior, prior)
        ]
        for name, values in predictions(curves, own[0], own[1], part, random).items():
            if name not in rows:
                rows[name] = np.empty((len(values), len(data)), values.dtype)
            rows[name][:, positions] = values
    posterior, prior = (
        with_levels(whole, each, request.p, request.absolute) for each in (posterior, prior)
    )
    notes = ["the groups are partially pooled"]
    if "correlation" in nuisances:
        notes.append(sampling.BETA_BINOMIAL)
    return Sample(posterior, prior, run.stats, rows, notes, run.trouble)
