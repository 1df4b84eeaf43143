"""Sample one group's posterior, and say what a reader must know about it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import notes
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.inference.bayes import nuts, prior_check
from bquantal.inference.bayes.coordinates import Standardised, Transported
from bquantal.inference.bayes.draws import with_levels
from bquantal.inference.bayes.model import BayesModel, RowModel
from bquantal.inference.bayes.predictive import predictions, row_blocks
from bquantal.models.priors.density import in_user_units
from bquantal.models.priors.student import DATA_DEFAULT

BETA_BINOMIAL = Note(
    "beta-binomial", "the rows scatter more than binomially, so the model is beta-binomial"
)

# What a parameter is in a model that lacks it.
ABSENT = {"floor": 0.0, "ceiling": 1.0, "correlation": 0.0}


class Request(NamedTuple):
    """What the user wants back."""

    p: Floats
    absolute: bool
    settings: nuts.Settings
    pointwise: bool


class Sample(NamedTuple):
    """Draws, with chains run together along the first axis; `stats` keep them apart.

    `rows` holds what has a value for each draw and data row. `trouble` is empty if NUTS did well.
    """

    posterior: dict[str, Floats]
    prior: dict[str, Floats]
    log_prior: dict[str, Floats]
    stats: dict[str, Any]
    rows: dict[str, np.ndarray]
    notes: list[Note]
    trouble: str
    mean_fit: float = 0.0
    """The mean log-likelihood, by which links are weighed."""
    weights: Any = None
    """Of the links in an average."""


class _Likelihood(NamedTuple):
    model: RowModel
    rows: Rows
    # Reverse mode cannot pass through the loop that lets `Rows` skip their padding.
    needs_forward_mode: bool = True

    def __call__(self, values: dict[str, Array]) -> Array:
        return self.rows.total(
            lambda rows: self.model.pointwise(values, rows)[0].sum(), jnp.zeros(())
        )


def sample(model: BayesModel, request: Request, random: np.random.Generator) -> Sample:
    prior, coordinates, starts = _begin(model, request.settings, random)
    rows = model.problem.rows()
    likelihood = _Likelihood(model.rows, rows.in_blocks_of(16) if rows.block < 64 else rows)
    run = nuts.run(coordinates, likelihood, starts, request.settings, random)
    after, before = (
        with_levels(model, each, request.p, request.absolute) for each in (run.values, prior)
    )
    found = _data_notes(model, after["L_p"]) + _prior_notes(model, before, after["L_p"])
    if _falls_by_chance(model):
        after["L_p"] = np.where(_is_outside(model, after["L_p"]), np.nan, after["L_p"])
    by_row = predictions(model, run.values, prior, random) if request.pointwise else {}
    return Sample(after, before, run.log_prior, run.stats, by_row, found, run.trouble, run.mean_fit)


def _begin(
    model: BayesModel, settings: nuts.Settings, random: np.random.Generator
) -> tuple[dict[str, Floats], nuts.Coordinates, Floats]:
    """Draws from the prior, the sampler's coordinates, and where its chains start in them."""
    frame, sites, count = model.frame, model.sites(), settings.chains * settings.draws
    nuisances = model.draw_nuisances(random, count)
    if frame and (sites is None or sites.is_unbounded_pair(frame.log)):
        density = model.assumptions.prior.density_in(frame, DATA_DEFAULT)
        prior = in_user_units(frame.axis, *density.draw(random, count)) | nuisances
        return prior, *Transported.of(model, density, settings.chains, random)
    assert sites is not None
    draws = sites.curve_draws(random, count, frame.log) if frame else sites.draw(random, count)
    prior = draws.values | nuisances
    coordinates, points = Standardised.of(sites, draws._replace(values=prior), model.nuisances)
    # The chains start from the prior's draws that fit best.
    fit = sum(terms.sum(axis=1) for _, terms, _ in row_blocks(model, prior))
    usable = np.isfinite(fit + points.sum(axis=1))
    if usable.sum() < settings.chains:
        raise InputError(
            "Under the prior, the curve gives no probability between 0 and 1 for these data."
        )
    return prior, coordinates, points[np.argsort(np.where(usable, -fit, np.inf))[: settings.chains]]


def _lacks_direction(model: BayesModel) -> bool:
    return bool(model.frame and not model.problem.data.shows_direction(np.sign(model.frame.scale)))


def _falls_by_chance(model: BayesModel) -> bool:
    """Whether the curve falls only for a weak trend. An inert compound would then seem potent."""
    frame, problem = model.frame, model.problem
    if frame is None or frame.scale > 0 or problem.falls is not None:
        return False
    is_stated = model.assumptions.prior.direction(frame.link, frame.log) < 0
    return _lacks_direction(model) and not is_stated


def _is_outside(model: BayesModel, levels: Floats) -> np.ndarray:
    """For each p, whether the median L_p lies beyond the tested levels."""
    tested, half = model.problem.dosed.level, len(levels) / 2
    below, above = levels < tested.min(initial=np.inf), levels > tested.max(initial=-np.inf)
    return (below.sum(axis=0) > half) | (above.sum(axis=0) > half)


def _data_notes(model: BayesModel, levels: Floats) -> list[Note]:
    found = []
    if not model.problem.data.has_both_outcomes:
        found.append(notes.ONE_OUTCOME)
    elif _lacks_direction(model):
        text = f"{notes.NO_DIRECTION}, and the answer assumes it"
        found.append(Note(notes.NO_DIRECTION.code, text))
    if found and len(model.problem.data) and _is_outside(model, levels).any():
        found.append(notes.NOT_REACHED)
    if model.rows.is_beta_binomial:
        found.append(BETA_BINOMIAL)
    if missing := np.isnan(levels).mean(axis=0).max():
        text = f"{missing:.1%} of the curves never reach p, and their L_p is NaN"
        found.append(Note(notes.NEVER_REACHED.code, text))
    return found + model.problem.notes


def _prior_notes(model: BayesModel, prior: dict[str, Floats], after: Floats) -> list[Note]:
    frame, problem = model.frame, model.problem
    if frame and problem.asymptotes.are_plain and model.assumptions.prior.stated is not None:
        standard = frame.standardize(prior["location"]), np.log(prior["scale"] / frame.scale)
        if prior_check.contradicts(problem.data, frame, *standard):
            return [prior_check.CONTRADICTED]
    for before, levels in zip(prior["L_p"].T, after.T, strict=True):
        if not np.isnan(levels).all() and not np.isnan(before).all():
            lower, upper = np.nanquantile(levels, [0.05, 0.95])
            if prior_check.barely_moved(before, lower, upper, 0.9, problem.options.log):
                return [prior_check.BARELY_MOVED]
    return []
