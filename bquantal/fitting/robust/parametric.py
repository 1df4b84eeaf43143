"""The parametric part of MRR1: a link or a model, behind one interface."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.curves import in_pieces
from bquantal.core.data import Data
from bquantal.core.errors import FitError
from bquantal.core.links import LINKS, Link, LinkLike
from bquantal.fitting.fit import fit
from bquantal.fitting.knots import Knots
from bquantal.fitting.models import Model, ModelFit, ModelLike, fit_model
from bquantal.fitting.pointwise import Pointwise, information, linearized
from bquantal.fitting.result import Fit


class Parametric(NamedTuple):
    """A fit, and its log odds at any positions. `caveat` is for the summary."""

    fit: Fit | ModelFit
    at: Callable[[Floats], Pointwise]
    name: str
    df: int
    caveat: str = ""


def fit_parametric(
    data: Data, knots: Knots, link: LinkLike, model: ModelLike | None, dispersion: float | None
) -> Parametric:
    """MRR1 is for data that a model may not suit, so a link without an MLE is no error."""
    log = knots.span.log
    if model is not None:
        return _of_model(fit_model(data, model, log=log, dispersion=dispersion))
    try:
        return _of_link(fit(data, link, log=log, dispersion=dispersion), knots)
    except FitError:
        if not 0 < data.responses.sum() < data.trials.sum():
            raise
    try:
        firth = _of_link(fit(data, link, log=log, method="firth", dispersion=dispersion), knots)
    except FitError:
        constant = Model(_constant, {"share": 0.5}, {"share": (0, 1)}, name="constant")
        flat = _of_model(fit_model(data, constant, log=log, dispersion=dispersion))
        return flat._replace(caveat="The link finds no trend, so the model is a constant.")
    return firth._replace(caveat="The data have no overlap, so the model is Firth's fit.")


def _constant(level: Array, share: Array) -> Array:
    return share * jnp.ones_like(level)


def _of_model(found: ModelFit) -> Parametric:
    return Parametric(found, found.at, found.model.name, found.df, " ".join(found.caveats))


def _of_link(found: Fit, knots: Knots) -> Parametric:
    span = knots.span
    centre, slope = float(span.position(found.location)), span.length / found.scale

    def expand(position: Floats) -> tuple[Floats, Floats]:
        log_odds, steepness = _log_odds(found.link, (position - centre) * slope)
        return log_odds, steepness * (position - middle) ** np.array([[0], [1]])

    middle = min(max(centre, 0), 1)
    at_knots = expand(knots.level)
    covariance: Any = np.linalg.inv(information(knots, *at_knots) + 1e-12 * np.eye(2))

    def at(position: Floats) -> Pointwise:
        known = np.array_equal(position, knots.level)
        return linearized(*(at_knots if known else expand(position)), covariance)

    return Parametric(found, at, found.link.name, 2)


def _log_odds(link: Link, z: Floats) -> Any:
    """The log odds, and their derivative in z."""
    return (z, 1.0) if link is LINKS["logit"] else in_pieces(_from_tails, link, z)


@compiled
def _from_tails(link: Link, z: Array) -> Array:
    (log_cdf, log_sf), (lower, upper) = link.log_tails(z), link.hazards(z)
    return jnp.nan_to_num(jnp.stack([log_cdf - log_sf, lower + upper]), posinf=1e30, neginf=-1e30)
