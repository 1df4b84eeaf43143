"""The MRR1 posterior: the mixing, the curve and L_p, with the uncertainty of both parts.

It is a cut posterior. The parametric curve f has its own posterior, the local curve g a normal
approximation, and the mixing a likelihood in which each trial is predicted without its own help.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from bquantal.core import notes
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.syntax import spelled
from bquantal.inference.bayes import nuts, prior_check
from bquantal.inference.bayes.coordinates import with_shares
from bquantal.inference.bayes.draws import relative_curves
from bquantal.inference.bayes.model import BayesModel
from bquantal.inference.bayes.predictive import simulated
from bquantal.inference.bayes.robust_draws import (
    interpolated,
    level_draws,
    local_draws,
    paired,
    with_open_tails,
)
from bquantal.inference.bayes.sampling import Request, Sample
from bquantal.inference.robust.mixing import log_score
from bquantal.inference.robust.mrr1 import Mrr1

# The best mixing tends to 0 or to 1, so the prior leans to both ends.
MIXING_PRIOR = (0.5, 0.5)
# Finest near 0 and 1, where a large sample puts the whole posterior.
_MIXING_GRID = np.sin(np.linspace(0, np.pi / 2, 257)) ** 2
# The curve is kept at every so many points of the fit's grid.
STRIDE = 4


class _MixingModel(NamedTuple):
    """y ~ Bernoulli(mixing * f + (1 - mixing) * g), leaving y out: coordinates and likelihood.

    The log-likelihood is a smooth function of one number, so it comes as a table, already averaged
    over the bandwidths of the local fit. One compile then serves all data.
    """

    log_likelihood: Any
    needs_forward_mode: bool = False

    @classmethod
    def of(cls, fit: Mrr1) -> _MixingModel:
        f = fit.model_at_knots.left_out()[:, None, None]
        g = fit.local.smoother.fitted.left_out()[:, None]
        mixed = g + _MIXING_GRID[:, None, None] * (f - g)
        scores = log_score(fit.local.knots, mixed) / fit.dispersion.factor
        return cls(logsumexp(scores - scores.max(), axis=1, b=fit.local.weights))

    def draw_at(self, x: Array) -> nuts.Draw:
        return with_shares(nuts.Draw({}, {}, 0.0), {"mixing": MIXING_PRIOR}, x)

    def __call__(self, values: dict[str, Array]) -> Array:
        return jnp.interp(values["mixing"], _MIXING_GRID, self.log_likelihood)


def mixed(
    sample: Sample, model: BayesModel, request: Request, levels: Floats, random: np.random.Generator
) -> Sample:
    """Turn the parametric posterior into the robust one, with its curve kept at these levels."""
    if not model.problem.data.has_both_outcomes:
        raise InputError(
            f"{spelled(robust=True)} needs both outcomes: until then the data cannot test the "
            "model. Without it, the posterior answers from the prior."
        )
    fit = Mrr1(model.problem)
    starts, of_mixing = random.uniform(-2, 2, (request.settings.chains, 1)), _MixingModel.of(fit)
    settings = request.settings._replace(warmup=nuts.SHORT_WARMUP)
    run = nuts.run(of_mixing, of_mixing, starts, settings, random)
    mixing = run.values["mixing"]
    parameters = {name: values for name, values in sample.posterior.items() if name != "L_p"}
    ends = model.problem.asymptotes.filled({n: x[:, None] for n, x in parameters.items()})
    shares = relative_curves(model.rows, model.rows.signed(parameters), fit.axis.x_at(fit.grid))
    f = ends.absolute(np.nan_to_num(shares))
    g = paired(fit, f, local_draws(fit, len(mixing), random))
    curves = np.clip(with_open_tails(g + mixing[:, None] * (f - g)), *ends.ends)

    crossed = curves if request.absolute else ends.relative(curves)
    lowest, highest, count = level_draws(fit.grid, crossed, request.p)
    posterior = {
        "L_p": fit.axis.level_at(lowest),
        "L_p_highest": fit.axis.level_at(highest),
        "crossings": count.astype(int),
        "mixing": mixing,
        "curve": interpolated(fit.grid, curves, fit.positions(levels)),
    }
    prior = {name: values for name, values in sample.prior.items() if name != "L_p"}
    prior["mixing"] = random.beta(*MIXING_PRIOR, len(mixing))
    still_true = [prior_check.CONTRADICTED, prior_check.BARELY_MOVED, *model.problem.notes]
    return Sample(
        posterior | parameters,
        prior,
        sample.log_prior | run.log_prior,
        sample.stats | {"diverging": sample.stats["diverging"] | run.stats["diverging"]},
        _predictions(sample, fit, curves, random),
        _notes(fit, mixing, count, lowest, request.p)
        + [n for n in sample.notes if n in still_true],
        ", ".join(filter(None, [sample.trouble, run.trouble])),
        sample.mean_fit,
    )


def _predictions(
    sample: Sample, fit: Mrr1, curves: Floats, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """There is no pointwise log-likelihood: a cut posterior has no one likelihood to undo."""
    if not sample.rows:
        return {}
    data, name = fit.problem.data, "posterior_predictive"
    chance = interpolated(fit.grid, curves, fit.positions(data.level))
    responses = simulated(data.trials, chance.clip(0, 1), random)
    return {name: np.where(fit.axis.log & (data.level == 0), sample.rows[name], responses)}


def _notes(fit: Mrr1, mixing: Floats, count: Floats, lowest: Floats, p: Floats) -> list[Note]:
    lower, upper = np.quantile(mixing, [0.05, 0.95])
    text = (
        f"the curve is mixed with a local fit (MRR1); the model's share is {mixing.mean():.2f} "
        f"(90% interval {lower:.2f} to {upper:.2f})"
    )
    found = [Note("mixing", text)]
    if fit.dispersion.factor > 1:
        text = f"the rows scatter more than binomially (dispersion {fit.dispersion.factor:.3g})"
        found.append(Note(notes.WIDENED.code, text))
    shares = (count > 1).mean(0), np.isneginf(lowest).mean(0), np.isposinf(lowest).mean(0)
    for target, several, below, above in zip(p, *shares, strict=True):
        if several >= 0.01:
            text = (
                f"{several:.0%} of the curves cross {target:g} more than once; L_p is the lowest "
                "crossing, and L_p_highest the highest"
            )
            found.append(Note("several-crossings", text))
        if below or above:
            sides = {"below": below, "above": above}
            where = " and ".join(f"{side} them in {x:.1%}" for side, x in sides.items() if x)
            text = (
                f"some curves do not cross {target:g} within the tested levels: L_p lies {where} "
                "of the draws, and a limit among those draws is open"
            )
            found.append(Note(notes.NOT_REACHED.code, text))
    return found
