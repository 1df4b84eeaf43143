"""The two ways in which the sampler's vector maps to one group's parameters."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import betaln, logit

from bquantal.core.axis import Axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.knots import Knots
from bquantal.core.rows import Rows
from bquantal.core.user_code import Traced
from bquantal.inference.bayes.grid import settled
from bquantal.inference.bayes.model import NUISANCE_PRIORS, BayesModel
from bquantal.inference.bayes.nuts import Draw
from bquantal.inference.bayes.transport import Transport
from bquantal.models.asymptotes import BoundedLink
from bquantal.models.curve import Curve
from bquantal.models.model import guess_asymptotes
from bquantal.models.priors.density import Density, in_user_units, log_stretch
from bquantal.models.priors.sites import Draws, Sites
from bquantal.models.steps import Steps

_GRID = (24, 24)


def with_shares(draw: Draw, priors: dict[str, Any], log_odds: Any) -> Draw:
    """Add parameters from 0 to 1, which have beta priors and are sampled as log odds."""
    for (name, (a, b)), each in zip(priors.items(), log_odds, strict=True):
        log_share, log_rest = jax.nn.log_sigmoid(each), jax.nn.log_sigmoid(-each)
        log_prior = jnp.sum((a - 1) * log_share + (b - 1) * log_rest - betaln(a, b))
        draw = Draw(
            draw.values | {name: jnp.exp(log_share)},
            draw.log_prior | {name: log_prior},
            draw.adjustment + jnp.sum(log_share + log_rest),
            draw.unreported,
        )
    return draw


def with_nuisances(draw: Draw, names: tuple[str, ...], log_odds: Any) -> Draw:
    return with_shares(draw, {name: NUISANCE_PRIORS[name] for name in names}, log_odds)


class Approximation(NamedTuple):
    """A two-parameter model near the real one, for quadrature, with its nuisances held fixed."""

    link: BoundedLink
    rows: Rows
    nuisance_log_odds: Floats

    @classmethod
    def of(cls, model: BayesModel, data: Data) -> Approximation:
        assert model.frame is not None
        typical_trials = max(data.trials.sum() / max(len(data), 1), 1)
        correlation = np.clip((model.dispersion - 1) / typical_trials, 0.01, 0.3)
        weight = 1 / (1 + correlation * (data.trials - 1)) if model.rows.is_beta_binomial else 1
        position = model.frame.standardize(data.level)
        rows = Rows.pack(position, weight * data.responses, weight * data.trials)
        asymptotes = guess_asymptotes(data, model.problem.asymptotes)
        guesses = asymptotes._asdict() | {"correlation": correlation}
        log_odds = logit([guesses[name] for name in model.nuisances])
        return cls(BoundedLink(model.frame.link, asymptotes), rows, log_odds)

    def as_step(self, frame: Curve, data: Data) -> Rows:
        """The rows, less the outcomes that the best step explains by the floor or ceiling."""
        if self.link.asymptotes.are_plain or not len(data):
            return self.rows
        knots = Knots.pool(data, frame.axis)
        between = Steps.of(knots, np.zeros(2), self.link.asymptotes, 1).value[::2]
        last_low = np.append(-np.inf, knots.level)[between.argmax()]
        rows = self.rows
        return Rows(
            rows.level, rows.trials * (rows.level > last_low), rows.trials, rows.count, rows.block
        )


@compiled
def _transport(density: Density, link: BoundedLink, rows: Rows, step: Rows) -> Transport:
    """The rows and their step shape the map only, and not the posterior."""
    return Transport.of(settled(density, link, rows, shape=_GRID), link.link, step)


class Transported(NamedTuple):
    """Location and scale through a `Transport`, and then the nuisances."""

    density: Density
    axis: Axis
    nuisances: tuple[str, ...]
    transport: Transport

    @classmethod
    def of(
        cls, model: BayesModel, density: Density, chains: int, random: np.random.Generator
    ) -> tuple[Transported, Floats]:
        """The coordinates, and where the chains start in them."""
        assert model.frame is not None
        near = Approximation.of(model, model.problem.data)
        centre = np.append([0, 0], near.nuisance_log_odds)
        step = near.as_step(model.frame, model.problem.data)
        starts = centre + random.uniform(-1, 1, (chains, len(centre)))
        transport = _transport(density, near.link, near.rows, step)
        return cls(density, model.frame.axis.with_traced_log(), model.nuisances, transport), starts

    def draw_at(self, x: Array) -> Draw:
        *standard, log_jacobian = self.transport(x[:2])
        stretch = log_stretch(self.axis, *standard)
        log_prior = {"location_and_scale": self.density.log_density(*standard) - stretch}
        draw = Draw(in_user_units(self.axis, *standard), log_prior, log_jacobian + stretch)
        return with_nuisances(draw, self.nuisances, x[2:])


class Standardised(NamedTuple):
    """NumPyro's own unconstrained values in units of their prior spread, and then the nuisances."""

    constrained: Traced
    centres: dict[str, Any]
    spreads: dict[str, Any]
    nuisances: tuple[str, ...]

    @classmethod
    def of(cls, sites: Sites, draws: Draws, nuisances: Any) -> tuple[Standardised, Floats]:
        """The coordinates, and the prior's draws in them."""
        constrained, centres, spreads, columns = sites.constrainer(draws), {}, {}, []
        for name, values in sorted(draws.unconstrained.items()):
            low, centres[name], high = np.nanpercentile(values, [25, 50, 75], axis=0)
            spreads[name] = (high - low) / 1.35 + (high == low) * 1e-3 * (abs(high) + 1e-3)
            columns.append(((values - centres[name]) / spreads[name]).reshape(len(values), -1))
        points = np.column_stack([*columns, *(logit(draws.values[name]) for name in nuisances)])
        return cls(constrained, centres, spreads, nuisances), points

    def draw_at(self, x: Array) -> Draw:
        free, end = {}, 0
        for name, centre in sorted(self.centres.items()):
            start, end = end, end + math.prod(jnp.shape(centre))
            free[name] = centre + self.spreads[name] * x[start:end].reshape(jnp.shape(centre))
        return with_nuisances(Draw(*self.constrained(free)), self.nuisances, x[end:])
