"""Sample one group's posterior, and derive L_p, predictions and notes from the draws."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.distributions import constraints
from scipy.special import gammaln, logit

from bquantal.bayes import numpyro_prior, nuts, prior_check
from bquantal.bayes.coordinates import Standardised, Transported
from bquantal.bayes.inference_data import Sample
from bquantal.bayes.model import CurveModel, LinkFamily
from bquantal.bayes.problem import Problem, padded
from bquantal.core.asymptotes import BoundedLink
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.curves import Curve, from_axis, log_tails, to_axis
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.likelihood import log_coefficients
from bquantal.core.rows import Rows

BETA_BINOMIAL = "the rows scatter more than binomially, so the model is beta-binomial"

_CROSSING_GRID, _BISECTIONS = 257, 40
_ROWS_PER_CALL = 16


class Request(NamedTuple):
    """What the user wants back."""

    p: Floats
    absolute: bool
    settings: nuts.Settings
    pointwise: bool


def sample(problem: Problem, request: Request, random: np.random.Generator) -> Sample:
    model, data, (chains, draws, _) = problem.model, problem.assay.data, request.settings
    prior = problem.draw_prior(random, chains * draws)
    coordinates, starts = _coordinates(problem, prior, chains, random)
    run = nuts.run(model, coordinates, starts, request.settings, random)
    flat = run.flat
    posterior, before = (reported(problem, values, request) for values in (flat, prior))
    rows = predictions(model, flat, prior, data, random) if request.pointwise else {}
    notes = _notes(problem, prior, before["L_p"], posterior["L_p"])
    return Sample(posterior, before, run.stats, rows, notes, run.trouble)


def _coordinates(
    problem: Problem, prior: dict[str, Floats], chains: int, random: np.random.Generator
) -> tuple[nuts.Coordinates, Floats]:
    """The sampler's coordinates, and where its chains start in them."""
    model, frame, density, data = problem.model, problem.frame, problem.density, problem.assay.data
    supports = {} if density else model.sites.supports()
    if frame is not None and density is None and _has_open_supports(supports, frame.log):
        density = numpyro_prior.as_density(model.sites, frame)
    if frame is None or density is None:
        supports |= dict.fromkeys(model.nuisances, constraints.unit_interval)
        return standardised(model, supports, prior, data, chains)

    link, rows, guesses = stand_in(problem, data, model.nuisances)
    starts = np.append([0, 0], logit(guesses)) + random.uniform(-1, 1, (chains, 2 + len(guesses)))
    has_walls = problem.assay.is_plain
    return Transported(density, frame, link, rows, model.nuisances, has_walls), starts


def stand_in(
    problem: Problem, data: Data, nuisances: tuple[str, ...]
) -> tuple[BoundedLink, Rows, list[float]]:
    """A two-parameter model near the real one, for quadrature, and the nuisance values it takes."""
    assert problem.frame is not None
    position = problem.frame.standardize(data.level)
    order, typical_trials = np.argsort(position), data.trials.sum() / max(len(data), 1)

    def share(rows: np.ndarray) -> float:
        end = rows[: 1 + np.searchsorted(np.cumsum(data.trials[rows]), 20)]
        return (data.responses[end].sum() + 0.5) / (data.trials[end].sum() + 1)

    correlation = np.clip((problem.dispersion - 1) / max(typical_trials, 1), 0.01, 0.3)
    guesses = {
        "floor": min(share(order), 0.45),
        "ceiling": max(share(order[::-1]), 0.55),
        "correlation": correlation,
    }
    ends = (
        guesses[n] if n in nuisances else getattr(problem.assay, n) for n in ("floor", "ceiling")
    )
    weight = 1 / (1 + correlation * (data.trials - 1)) if "correlation" in nuisances else 1
    rows = Rows.pack(position, weight * data.responses, weight * data.trials)
    return BoundedLink(problem.frame.link, *ends), rows, [guesses[name] for name in nuisances]


def standardised(
    model: CurveModel, supports: dict[str, Any], prior: dict[str, Floats], data: Data, chains: int
) -> tuple[Standardised, Floats]:
    """Coordinates for any model. The chains start from the prior draws that fit best."""
    if not supports or any(support.is_discrete for support in supports.values()):
        raise InputError(
            "NUTS needs a prior with at least one random site, and all of them continuous."
        )
    coordinates, points = Standardised.of(supports, prior)
    fit = sum(terms.sum(axis=1) for terms, _ in _row_blocks(model, prior, data))
    usable = np.isfinite(fit + points.sum(axis=1))
    if usable.sum() < chains:
        raise InputError(
            "Under the prior, the curve gives no probability between 0 and 1 for these data."
        )
    return coordinates, points[np.argsort(np.where(usable, -fit, np.inf))[:chains]]


def _has_open_supports(supports: Mapping[str, Any], log: bool) -> bool:
    """Whether the sites are a location and a scale with no walls of their own."""

    def is_positive(support: Any) -> bool:
        return getattr(support, "lower_bound", None) == 0 and not hasattr(support, "upper_bound")

    if set(supports) != {"location", "scale"}:
        return False
    location = supports["location"]
    return is_positive(supports["scale"]) and (
        is_positive(location) if log else location is constraints.real
    )


@compiled
def _pointwise(model: CurveModel, draws: dict[str, Array], rows: Rows) -> tuple[Array, Array]:
    return jax.vmap(lambda values: model.pointwise(values, rows))(draws)


def _row_blocks(model: CurveModel, draws: dict[str, Floats], data: Data) -> Any:
    """Log-likelihood terms and probabilities, (draw, row), a few rows at a time."""
    bare, rows = model._replace(sites=None, data=None), padded(data)  # type: ignore[arg-type]
    for first in range(0, max(len(data), 1), _ROWS_PER_CALL):
        block = jax.tree.map(lambda x, at=first: x[at : at + _ROWS_PER_CALL] if x.ndim else x, rows)
        yield [values[:, : len(data) - first] for values in _pointwise(bare, draws, block)]


def predictions(
    model: CurveModel,
    posterior: dict[str, Floats],
    prior: dict[str, Floats],
    data: Data,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The ArviZ groups that have a value for each draw and row."""
    groups = {}
    for name, draws in (("prior_predictive", prior), ("posterior_predictive", posterior)):
        terms, chance = map(np.hstack, zip(*_row_blocks(model, draws, data), strict=True))
        chance = np.clip(np.nan_to_num(chance), 0, 1)
        if "correlation" in model.nuisances:
            size = 1 / draws["correlation"][:, None] - 1
            chance = random.beta(size * chance + 1e-300, size * (1 - chance) + 1e-300)
        groups[name] = random.binomial(data.trials.astype(int), chance)
    return groups | {"log_likelihood": terms + log_coefficients(data, gammaln)}


def reported(problem: Problem, draws: dict[str, Floats], request: Request) -> dict[str, Floats]:
    family, level = problem.model.family, problem.assay.data.level
    if isinstance(family, LinkFamily):
        levels = [link_levels(family, draws, p, request.absolute) for p in request.p]
        return {"L_p": np.stack(levels, axis=-1), **draws, "scale": family.sign * draws["scale"]}
    tested = to_axis(level[level > 0] if family.log else level, family.log)
    on_axis = family._replace(log=False)
    levels = [
        from_axis(_first_crossings(on_axis, draws, p, tested.min(), tested.max()), family.log)
        for p in request.p
    ]
    return {"L_p": np.stack(levels, axis=-1), **draws}


@compiled
def link_levels(family: LinkFamily, draws: dict[str, Array], p: Any, absolute: bool) -> Array:
    curve: Curve = family(draws)
    share = curve.bounded_link.relative(p) if absolute else p
    return curve.level_at(curve.link.quantile(jnp.where(abs(share - 0.5) < 0.5, share, jnp.nan)))


@compiled
def _first_crossings(family: Any, draws: dict[str, Array], p: Any, low: Any, high: Any) -> Array:
    """Each draw's lowest crossing of p among the tested levels, else its nearest one outside."""
    inside = jnp.linspace(low, high, _CROSSING_GRID)
    outside = (high - low) * jnp.geomspace(0.01, 100, 32)
    grid = jnp.concatenate([low - outside[::-1], inside, high + outside])
    remoteness = jnp.maximum(0, jnp.maximum(low - grid[:-1], grid[1:] - high))

    def crossing(values: dict[str, Array]) -> Array:
        def excess(level: Array) -> Array:
            return log_tails(family(values), level)[0] - jnp.log(p)

        sides = jnp.sign(excess(grid))
        passes = sides[1:] * sides[:-1] <= 0
        cell = jnp.argmin(jnp.where(passes, remoteness, jnp.inf))

        def halve(_: Array, ends: Array) -> Array:
            middle = ends.mean()
            return ends.at[(excess(middle) * sides[cell] <= 0).astype(int)].set(middle)

        ends = lax.fori_loop(0, _BISECTIONS, halve, lax.dynamic_slice_in_dim(grid, cell, 2))
        return jnp.where(passes.any(), ends.mean(), jnp.nan)

    return jax.vmap(crossing)(draws)


def _notes(problem: Problem, prior: dict[str, Floats], before: Floats, after: Floats) -> list[str]:
    data, frame, notes = problem.assay.data, problem.frame, []
    if not 0 < data.responses.sum() < data.trials.sum():
        notes.append("the answer rests on the prior: both outcomes have not been seen")
    elif frame is not None and np.sign(frame.scale) * prior_check.trend(data) < 1.96:
        notes.append("the curve's direction is not established, and the answer assumes it")
    if problem.dispersion > 1:
        notes.append(BETA_BINOMIAL)
    if (missing := np.isnan(after).mean(axis=0)).any():
        notes.append(f"{missing.max():.1%} of the curves never reach p, and their L_p is NaN")
    is_default = problem.density is prior_check.DATA_DEFAULT
    if frame is not None and problem.assay.is_plain and not is_default:
        standard = frame.standardize(prior["location"]), np.log(prior["scale"] / abs(frame.scale))
        if prior_check.contradicts(data, frame, *standard):
            return [*notes, prior_check.CONTRADICTED]
    log = frame is not None and frame.log
    for prior_levels, levels in zip(before.T, after.T, strict=True):
        if not np.isnan(levels).all() and not np.isnan(prior_levels).all():
            lower, upper = np.nanquantile(levels, [0.05, 0.95])
            if prior_check.barely_moved(prior_levels, lower, upper, 0.9, log):
                return [*notes, prior_check.BARELY_MOVED]
    return notes
