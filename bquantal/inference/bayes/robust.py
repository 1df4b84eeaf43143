"""The MRR1 posterior: the mixing, the curve and L_p, with the uncertainty of both parts.

It is a cut posterior. The parametric curve f has its own posterior, the local curve g a Bayesian
bootstrap, and the mixing a likelihood in which each trial is predicted without its own help.
"""

import inspect
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import logsumexp

from bquantal.analysis.inference_data import Sample
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.inference.bayes import draws, nuts
from bquantal.inference.bayes.coordinates import Standardised
from bquantal.inference.bayes.model import LinkFamily
from bquantal.inference.bayes.predictive import simulated
from bquantal.inference.bayes.problem import Problem
from bquantal.inference.bayes.robust_draws import bootstrap, interpolated, level_draws, paired
from bquantal.inference.bayes.sampling import Request
from bquantal.inference.robust.mixing import log_score
from bquantal.inference.robust.mrr1 import RobustFit, mrr1
from bquantal.models.function import Model

DIMS = {"L_p": ["p"], "L_p_highest": ["p"], "crossings": ["p"], "curve": ["curve_level"]}
# The best mixing tends to 0 or to 1, so the prior leans to both ends.
MIXING_PRIOR = (0.5, 0.5)
# Finest near 0 and 1, where a large sample puts the whole posterior.
_MIXING_GRID = np.sin(np.linspace(0, np.pi / 2, 257)) ** 2
# The local draws are fitted, and the curve is kept, at every so many points of the fit's grid.
_STRIDE = 4


class MixingModel(NamedTuple):
    """A NumPyro model and a pytree: y ~ Bernoulli(mixing * f + (1 - mixing) * g), leaving y out.

    The log-likelihood is a smooth function of one number, so it comes as a table, already averaged
    over the bandwidths that the draws of g use. One compile then serves all data.
    """

    log_likelihood: Any

    @classmethod
    def of(cls, fit: RobustFit) -> "MixingModel":
        f = fit.part.at(fit.knots.level).left_out()[:, None, None]
        g = fit.local.smoother.fitted.left_out()[:, None]
        scores = log_score(fit.knots, g + _MIXING_GRID[:, None, None] * (f - g)) / fit.dispersion
        return cls(logsumexp(scores - scores.max(), axis=1, b=fit.local.narrower_weights))

    def __call__(self) -> dict[str, Array]:
        mixing = jnp.asarray(numpyro.sample("mixing", dist.Beta(*MIXING_PRIOR)))
        numpyro.factor("responses", jnp.interp(mixing, _MIXING_GRID, self.log_likelihood))
        return {"mixing": mixing}


def mixed(
    sample: Sample,
    problem: Problem,
    request: Request,
    random: np.random.Generator,
    model: Any = None,
    dispersion: float | None = None,
) -> tuple[Sample, Floats]:
    """Turn the parametric posterior into the robust one. Also gives the coordinate "curve_level".

    `model` and `dispersion` are as the user gave them.
    """
    fit, family = _point_fit(sample, problem, model, dispersion), problem.model.family
    chains = _sample_mixing(fit, request.settings, random)
    mixing = chains.values["mixing"].ravel()
    parameters = {name: values for name, values in sample.posterior.items() if name != "L_p"}
    unsigned = {"scale": abs(parameters["scale"])} if isinstance(family, LinkFamily) else {}
    levels = fit.knots.span.level(fit.grid)
    f = np.nan_to_num(draws.curves(family, parameters | unsigned, levels))
    g = paired(fit, f, bootstrap(fit, _STRIDE, len(mixing), random))
    curves = g + mixing[:, None] * (f - g)

    lowest, highest, count = np.stack([level_draws(fit.grid, curves, p) for p in request.p], -1)
    posterior = {
        "L_p": fit.knots.span.level(lowest),
        "L_p_highest": fit.knots.span.level(highest),
        "crossings": count.astype(int),
        "mixing": mixing,
        "curve": curves[:, ::_STRIDE],
    }
    prior = {name: values for name, values in sample.prior.items() if name != "L_p"}
    prior["mixing"] = random.beta(*MIXING_PRIOR, len(mixing))
    stats = sample.stats | {"diverging": sample.stats["diverging"] | chains.stats["diverging"]}
    trouble = ", ".join(filter(None, [sample.trouble, chains.trouble]))
    rows = _predictions(sample, problem, fit, curves, random)
    notes = _notes(fit, mixing, count, request.p)
    notes += [note for note in sample.notes if "prior" in note]
    return Sample(posterior | parameters, prior, stats, rows, notes, trouble), levels[::_STRIDE]


def _point_fit(sample: Sample, problem: Problem, model: Any, dispersion: float | None) -> RobustFit:
    family, data = problem.model.family, problem.assay.data
    if not 0 < data.responses.sum() < data.trials.sum():
        raise InputError(
            "robust=True needs both outcomes: until then the data cannot test the model. "
            "Without it, the posterior answers from the prior."
        )
    if isinstance(family, LinkFamily):
        return mrr1(data, family.link, log=family.log, dispersion=dispersion)
    if not isinstance(model, Model):
        names = inspect.signature(model).parameters
        start = {
            name: np.median(sample.posterior[name]) for name in names & sample.posterior.keys()
        }
        model = Model(model, dict(sorted(start.items())))
    return mrr1(data, model=model, log=family.log, dispersion=dispersion)


def _sample_mixing(
    fit: RobustFit, settings: nuts.Settings, random: np.random.Generator
) -> nuts.Chains:
    log_odds = Standardised({"mixing": 0.0}, {"mixing": 1.0})
    starts = random.uniform(-2, 2, (settings.chains, 1))
    model: Any = MixingModel.of(fit)
    return nuts.run(model, log_odds, starts, settings, random)


def _predictions(
    sample: Sample, problem: Problem, fit: RobustFit, curves: Floats, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """There is no pointwise log-likelihood: importance sampling cannot undo a bootstrap."""
    if not sample.rows:
        return {}
    data = problem.assay.data
    chance = interpolated(fit.grid, curves, fit.knots.span.position(data.level))
    responses = simulated(data.trials, chance.clip(0, 1), random)
    is_control = fit.log & (data.level == 0)
    name = "posterior_predictive"
    return {name: np.where(is_control, sample.rows[name], responses)}


def _notes(fit: RobustFit, mixing: Floats, count: Floats, p: Floats) -> list[str]:
    lower, upper = np.quantile(mixing, [0.05, 0.95])
    notes = [
        f"the curve is mixed with a local fit (MRR1); the model's share is {mixing.mean():.2f} "
        f"(90% interval {lower:.2f} to {upper:.2f})"
    ]
    if fit.dispersion > 1:
        notes.append(f"the rows scatter more than binomially (dispersion {fit.dispersion:.3g})")
    for target, several, none in zip(p, (count > 1).mean(0), (count == 0).mean(0), strict=True):
        if several >= 0.01:
            notes.append(
                f"{several:.0%} of the curves cross {target:g} more than once; L_p is the lowest "
                "crossing, and L_p_highest the highest"
            )
        if none:
            notes.append(
                f"{none:.1%} of the curves do not cross {target:g} within the tested levels; "
                "their L_p is NaN, and the interval leaves them out"
            )
    return notes
