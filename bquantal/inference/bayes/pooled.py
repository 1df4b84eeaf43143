"""A partially pooled posterior: each group's location and log scale come from one population."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from scipy.special import ndtri

from bquantal.core.axis import to_axis
from bquantal.core.compiling import compiled
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.inference.bayes import nuts
from bquantal.inference.bayes.coordinates import Approximation, with_nuisances
from bquantal.inference.bayes.draws import with_levels
from bquantal.inference.bayes.grid import settled
from bquantal.inference.bayes.model import Assumptions, BayesModel, RowModel
from bquantal.inference.bayes.predictive import predictions
from bquantal.inference.bayes.sampling import BETA_BINOMIAL, Request, Sample
from bquantal.inference.groups import Groups
from bquantal.inference.problem import Problem, prepare
from bquantal.models.curve import Curve
from bquantal.models.priors.density import Density, in_user_units
from bquantal.models.priors.student import DATA_DEFAULT

# Log-normal priors on the spreads between groups, of the location and of the log scale.
_BETWEEN_CENTRE, _BETWEEN_SPREAD = np.log([0.5, 0.25]), 1.0


class _Hierarchy(NamedTuple):
    """Coordinates that are standard normal if each group's own estimate is normal.

    They are centred for a group with much data and non-centred for one with little, so no funnel.
    `shared` are the nuisances that have one value for all groups; the others have one for each.
    """

    density: Density
    frame: Curve
    estimates: Any
    variances: Any
    shared: tuple[str, ...]
    separate: tuple[str, ...]

    def prepared(self) -> Callable[[Array], nuts.Draw]:
        def draw_at(x: Array) -> nuts.Draw:
            end = 4 + len(self.shared)
            by_group, log_between = (
                x[end:].reshape(len(self.estimates), -1),
                _BETWEEN_CENTRE + x[2:4],
            )
            between = jnp.exp(log_between)
            weights = 1 / (self.variances + between**2)
            error = weights.sum(axis=0) ** -0.5
            typical = (weights * self.estimates).sum(axis=0) * error**2 + error * x[:2]
            kept = between**2 * weights
            spread = jnp.sqrt(kept * self.variances)
            own = typical + kept * (self.estimates - typical) + spread * by_group[:, :2]
            of_spreads = norm.logpdf(log_between, _BETWEEN_CENTRE, _BETWEEN_SPREAD) - log_between
            log_prior = {"typical": self.density.log_density(*typical), "between": of_spreads.sum()}
            log_jacobian = jnp.log(error).sum() + jnp.log(spread).sum() + log_between.sum()
            adjustment = log_jacobian + norm.logpdf(own, typical, between).sum()
            draw = nuts.Draw(self._in_user_units(own, between), log_prior, adjustment)
            draw = with_nuisances(draw, self.separate, by_group[:, 2:].T)
            return with_nuisances(draw, self.shared, x[4:end])

        return draw_at

    def _in_user_units(self, own: Any, between: Any) -> dict[str, Any]:
        return in_user_units(self.frame, own[..., 0], own[..., 1]) | {
            "location_spread": abs(self.frame.scale) * between[..., 0],
            "log_scale_spread": between[..., 1],
        }

    def draw_prior(self, random: np.random.Generator, count: int) -> dict[str, Any]:
        typical = np.column_stack(self.density.draw(random, count))
        between = random.lognormal(_BETWEEN_CENTRE, _BETWEEN_SPREAD, (count, 2))
        own = random.normal(typical[:, None], between[:, None], (count, len(self.estimates), 2))
        return self._in_user_units(own, between)


class _Likelihood(NamedTuple):
    model: RowModel
    rows: Rows
    group: Any
    needs_forward_mode: bool = False

    def __call__(self, values: dict[str, Array]) -> Array:
        by_row = {name: each[self.group] if each.ndim else each for name, each in values.items()}
        return self.model.pointwise(by_row, self.rows)[0].sum()


@compiled
def _alone(near: Approximation) -> tuple[Array, Array]:
    """The mean and variance of one group's location and log scale."""
    grid = settled(DATA_DEFAULT, near.link, near.rows)
    nodes = jnp.stack(jnp.broadcast_arrays(grid.location, grid.log_scale))
    mean = jnp.sum(grid.weights * nodes, axis=(1, 2))
    return mean, jnp.sum(grid.weights * (nodes - mean[:, None, None]) ** 2, axis=(1, 2))


def sample(
    groups: Groups, assumptions: Assumptions, request: Request, random: np.random.Generator
) -> tuple[Sample, Problem]:
    """The user's prior is that of the typical group. Also gives the problem of all rows."""
    whole = prepare(groups.joint, assumptions.options)
    data, (chains, draws, *_) = whole.data, request.settings
    options = assumptions.options._replace(falls=whole.falls)
    parts = [prepare(groups.part(index), options) for index in range(len(groups))]
    model = BayesModel.of(whole, assumptions, parts)
    assert model.frame is not None
    _require_one_direction(groups, parts, model.frame)

    # Shared controls have one background, which is then every group's.
    background = ("ceiling" if whole.falls else "floor",) * groups.share_controls
    shared = tuple(name for name in model.nuisances if name in background)
    is_separate = np.array([name not in shared for name in model.nuisances], bool)
    near = [Approximation.of(model, part.data) for part in parts]
    moments = np.array([_alone(each) for each in near]).swapaxes(0, 1)
    density = assumptions.prior.density_in(model.frame, DATA_DEFAULT)
    separate = tuple(name for name in model.nuisances if name not in shared)
    hierarchy = _Hierarchy(density, model.frame, moments[0], moments[1], shared, separate)
    by_group = [[0, 0, *each.nuisance_log_odds[is_separate]] for each in near]
    centre = np.concatenate([np.zeros(4), near[0].nuisance_log_odds[~is_separate], *by_group])
    rows = Rows(to_axis(data.level, options.log), data.responses, data.trials, 0, 1)
    starts = centre + random.uniform(-1, 1, (chains, len(centre)))
    likelihood = _Likelihood(model.rows, rows, data.group_codes)
    run = nuts.run(hierarchy, likelihood, starts, request.settings, random)

    shape = chains * draws, len(groups)
    prior = hierarchy.draw_prior(random, shape[0]) | model.draw_nuisances(random, shape)
    after = dict(run.values)
    for name in shared:
        after[name] = np.repeat(after[name][:, None], len(groups), axis=1)
        prior[name][:] = prior[name][:, :1]
    by_row = _predictions(model, after, prior, random) if request.pointwise else {}
    found = [Note("pooled", "the groups are partially pooled"), *whole.notes]
    found += [BETA_BINOMIAL] * model.rows.is_beta_binomial
    after, prior = (
        with_levels(model, each, request.p, request.absolute) for each in (after, prior)
    )
    return Sample(after, prior, run.log_prior, run.stats, by_row, found, run.trouble), whole


def _predictions(
    model: BayesModel, posterior: Any, prior: Any, random: np.random.Generator
) -> dict[str, np.ndarray]:
    data, joined = model.problem.data, dict[str, np.ndarray]()
    for index in np.unique(data.group_codes):
        rows = data.group_codes == index
        own = [
            {n: x[:, index] for n, x in each.items() if x.ndim > 1} for each in (posterior, prior)
        ]
        part = model._replace(problem=replace(model.problem, data=data.subset(rows)))
        for name, values in predictions(part, own[0], own[1], random).items():
            joined.setdefault(name, np.empty((len(values), len(data)), values.dtype))[:, rows] = (
                values
            )
    return joined


def _require_one_direction(groups: Groups, parts: list[Problem], frame: Curve) -> None:
    # Among many groups, some trends are contrary by chance.
    contrary = ndtri(0.01 / len(groups))
    for name, part in zip(groups.names, parts, strict=True):
        if np.sign(frame.scale) * part.data.trend() < contrary:
            raise InputError(
                f"Pooled curves all {'rise' if frame.scale > 0 else 'fall'}, but group {name!r} "
                "runs the other way. Leave it out, or do not pool."
            )
