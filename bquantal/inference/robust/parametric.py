"""The parametric part of MRR1: a link or a model, behind one interface."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.analysis.fit import fit
from bquantal.analysis.result import Fit
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.errors import FitError
from bquantal.core.knots import Knots
from bquantal.core.links import LINKS, Link, LinkLike
from bquantal.inference.likelihood.model_fit import ModelFit, fit_model
from bquantal.inference.pointwise import Pointwise, information, linearized
from bquantal.models.evaluation import in_pieces
from bquantal.models.function import Model, ModelLike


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
    return Parametric(found, _Linearized(found, knots), found.link.name, 2)


class _Linearized:
    """A link's log odds at any positions, with their variance."""

    def __init__(self, found: Fit, knots: Knots) -> None:
        self._link, self._knots = found.link, knots
        self._centre = float(knots.span.position(found.location))
        self._slope = knots.span.length / found.scale
        expanded = self._expand(knots.level)
        self._covariance = np.linalg.inv(information(knots, *expanded) + 1e-12 * np.eye(2))
        self._at_knots = linearized(*expanded, self._covariance)

    def _expand(self, position: Floats) -> tuple[Floats, Floats]:
        log_odds, steepness = _log_odds(self._link, (position - self._centre) * self._slope)
        offset = position - min(max(self._centre, 0), 1)
        return log_odds, steepness * offset ** np.array([[0], [1]])

    def __call__(self, position: Floats) -> Pointwise:
        if np.array_equal(position, self._knots.level):
            return self._at_knots
        return linearized(*self._expand(position), self._covariance)


def _log_odds(link: Link, z: Floats) -> Any:
    """The log odds, and their derivative in z."""
    return (z, 1.0) if link is LINKS["logit"] else in_pieces(_from_tails, link, z)


@compiled
def _from_tails(link: Link, z: Array) -> Array:
    (log_cdf, log_sf), (lower, upper) = link.log_tails(z), link.hazards(z)
    return jnp.nan_to_num(jnp.stack([log_cdf - log_sf, lower + upper]), posinf=1e30, neginf=-1e30)
