"""Sample one group's posterior, and say what a reader must know about it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpyro.distributions import constraints
from scipy.special import logit

from bquantal.analysis.inference_data import Sample
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.likelihood import log_terms
from bquantal.core.rows import Rows
from bquantal.inference.bayes import nuts, prior_check
from bquantal.inference.bayes.coordinates import Standardised, Transported
from bquantal.inference.bayes.draws import with_levels
from bquantal.inference.bayes.model import CurveModel
from bquantal.inference.bayes.predictive import predictions, row_blocks
from bquantal.inference.bayes.problem import Problem
from bquantal.models.asymptotes import BoundedLink
from bquantal.models.priors import sites as numpyro_prior

BETA_BINOMIAL = "the rows scatter more than binomially, so the model is beta-binomial"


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
    posterior, before = (
        with_levels(problem, values, request.p, request.absolute) for values in (flat, prior)
    )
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
    walls = rows if problem.assay.is_plain else _as_step(link, rows)
    return Transported(density, frame, link, rows, model.nuisances, walls), starts


def _as_step(link: BoundedLink, rows: Rows) -> Rows:
    """The rows without the outcomes that the best step puts down to the floor or the ceiling."""
    level, index = np.unique(rows.level[: rows.count], return_inverse=True)
    low, high = (
        log_terms((np.log(p), np.log1p(-p)), rows, np)[: rows.count]
        for p in np.clip(link.ends, 1e-9, 1 - 1e-9)
    )
    gains = np.bincount(index, low - high).cumsum()
    last_low = np.append(-np.inf, level)[np.append(0, gains).argmax()]
    return replace(rows, responses=rows.trials * (rows.level > last_low))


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
    fit = sum(terms.sum(axis=1) for _, terms, _ in row_blocks(model, prior, data))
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
