"""The mixing parameter of MRR1, and the weights of rival curves.

Curves come as two rows: the probability that predicts a response at each knot, and the one that
predicts a miss. The two differ when the trial was left out of the fit.
"""

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.knots import Knots
from bquantal.core.likelihood import log_terms
from bquantal.inference.robust.smoother import Smoother

_TINY = 1e-12
_OUTCOME = np.array([1.0, 0.0])[:, None, None]
# A mean squared gap below which two curves are the same curve.
_COINCIDE = 1e-16
# Tuned on simulated curves. Akaike's weights would have 0.5 and 1.
_MISFIT_WEIGHT, _OPTIMISM_WEIGHT = 0.75, 2.0


def best_mixing(knots: Knots, parametric: Floats, local: Floats) -> Floats:
    """<f - g, y - g> / |f - g|^2 over the trials, held to [0, 1], for each local curve g."""
    gap = parametric[:, None] - local
    weighted = knots.outcomes[:, None] * gap
    products = np.array([weighted * (_OUTCOME - local), weighted * gap])
    # Trials at which the local curve is undefined have no say.
    along, length = products.sum(axis=(1, 3), where=~np.isnan(gap))
    coincide = length <= _COINCIDE * knots.trials.sum()
    return np.where(coincide, 1, (along / np.where(coincide, 1, length)).clip(0, 1))


def log_score(knots: Knots, curves: Floats) -> Floats:
    """The log-likelihood of each curve, less the binomial coefficients."""
    tails = np.log(np.maximum(curves[0], _TINY)), np.log(np.maximum(1 - curves[1], _TINY))
    return np.asarray(log_terms(tails, knots, np).sum(axis=-1))


def bandwidth_weights(smoother: Smoother, mixed: Floats | None = None) -> Floats:
    """Exponential weights on Mallows' Cp of each bandwidth's curve.

    Its `mixed` curve, if given, has half the say: with all of it, a good model would excuse any
    local curve, however poor.

    A likelihood criterion would charge narrow windows for their freedom in the flat tails, where it
    does no harm, and so would smooth real features away.
    """
    if len(smoother.widths) == 1:
        return np.ones(1)
    knots, own = smoother.knots, smoother.fitted.probability
    curves = np.array([own] if mixed is None else [own, mixed])
    variance = own * (1 - own)
    misfit = (curves**2 @ knots.trials - 2 * curves @ knots.responses).sum(axis=0) / len(curves)
    optimism = (smoother.fitted.leverage * variance) @ knots.trials
    middling = variance[len(own) // 2]
    typical_variance = (middling**2 @ knots.trials) / (middling @ knots.trials)
    score = -(_MISFIT_WEIGHT * misfit + _OPTIMISM_WEIGHT * optimism) / typical_variance
    weights = np.exp(score - score.max())
    return np.asarray(weights / weights.sum())
