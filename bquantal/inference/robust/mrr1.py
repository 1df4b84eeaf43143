"""MRR1: a parametric fit and a local fit, mixed in the proportion that predicts best."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.errors import FitError, InputError
from bquantal.core.notes import Note
from bquantal.inference.fitting import best_curve
from bquantal.inference.likelihood.parametric import Parametric
from bquantal.inference.pointwise import Band, Pointwise
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import Inference
from bquantal.inference.robust.bandwidth import Bandwidth, candidates
from bquantal.inference.robust.local import LocalFit
from bquantal.inference.robust.mixing import bandwidth_weights, best_mixing, log_score
from bquantal.inference.robust.monotone import Monotone
from bquantal.inference.robust.smoother import Smoother
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.function import Model

_TRUSTED = 0.75
# In leave-one-out log-likelihood. A smaller gain over the model often arises by chance.
_CLEAR_GAIN = 2.0


class Mrr1(Inference):
    """mixing * parametric + (1 - mixing) * local, held between the floor and the ceiling."""

    attributes = ("mixing", "parametric", "local", "bandwidth", "monotone")

    def __init__(
        self,
        problem: Problem,
        bandwidth: Bandwidth = "average",
        degree: int | None = None,
        rule: float | str = "leave-one-out",
        monotone: bool | str = False,
    ) -> None:
        super().__init__(problem)
        if degree is None:
            degree = 2 if bandwidth == "average" else 1
        smoother = candidates(problem.knots, bandwidth, degree, rescue=True)
        if smoother.exact and np.isnan(smoother.fitted.log_odds).all():
            raise InputError(
                f"bandwidth is {bandwidth:g}, so narrow that no window holds {degree + 1} levels. "
                f"It is a half-width in {'ln(level)' if self.axis.log else 'level units'}."
            )
        self.parametric, self._fallback = _parametric_part(problem)
        self.model_at_knots = self.parametric.at(smoother.knots.level)
        self.mixing, weights = _mix(self.model_at_knots, smoother, rule)
        self.local = LocalFit(problem, smoother, weights, bandwidth)
        self.bandwidth, self.monotone, self._rule = self.local.bandwidth, monotone, rule
        self.method = f"model-robust fit (MRR1) with a {self.parametric.problem.options.name} model"
        self._ends_from = self.local if self._fallback else self.parametric
        self.asymptotes = self.local.asymptotes = self._ends_from.asymptotes

    @property
    def asymptote_covariance(self) -> Floats:
        return self._ends_from.asymptote_covariance

    @cached_property
    def df(self) -> float:  # type: ignore[override]
        return self.mixing * self.parametric.df + (1 - self.mixing) * self.local.df

    def band(self, position: Floats) -> Band:
        band = self._unconstrained(position)
        means = self._monotone(position) if self.monotone else band.means
        return band._replace(means=self._held(means))

    def probability(self, position: Floats) -> Floats:
        if self.monotone:
            return self._held(self._monotone(position)[0])
        mixed = self.parametric.probability(position)
        if self.mixing < 1:
            mixed = self.mixing * mixed + (1 - self.mixing) * self.local.probability(position)
        return self._held(mixed)

    def predict(self, level: Floats) -> Floats:
        probability = super().predict(level)
        if self.problem.controls[1] and self.problem.falls is None:
            # The model has a background of its own, and the local fit knows nothing of level 0.
            return np.where(level == 0, self.parametric.predict(np.zeros(1)), probability)
        return probability

    def _held(self, probability: Floats) -> Floats:
        return probability if self.asymptotes.are_plain else probability.clip(*self.asymptotes.ends)

    def _unconstrained(self, position: Floats) -> Band:
        model = self.parametric.band(position)
        if self.mixing == 1 and self.local.smoother.exact:
            return model
        return model.mixed_with(self.mixing, self.local.band(position))

    @cached_property
    def _monotone(self) -> Monotone:
        return Monotone(self.local.knots, lambda at: self._unconstrained(at).means, self.monotone)

    @cached_property
    def grid(self) -> Floats:
        return self.local.grid

    @property
    def notes(self) -> list[Note]:
        rule = self._rule if isinstance(self._rule, str) else "as given"
        mixing = (
            f"mixing {self.mixing:.2f} ({rule}): {100 * self.mixing:.0f}% model, "
            f"{100 * (1 - self.mixing):.0f}% {self.local.method}"
        )
        found = [Note("mixing", mixing), *self._verdict()]
        found += [self._fallback] if self._fallback else self.parametric.notes
        found += self.local.notes
        if self.monotone:
            found.append(
                Note("monotone", f"the curve is made monotone ({self._monotone.direction})")
            )
        return found

    def _gain(self) -> float:
        """How much better than the model the mixed curve predicts trials that were left out."""
        model, knots = self.model_at_knots.left_out(), self.local.knots
        local = self.local.weights @ self.local.smoother.fitted.left_out()
        mixed = np.where(np.isnan(local), model, local + self.mixing * (model - local))
        return float(log_score(knots, mixed) - log_score(knots, model))

    def _verdict(self) -> list[Note]:
        if self._rule == "in-sample":
            text = "in-sample mixing is low even for a correct model, so it does not judge this one"
            return [Note("model-not-judged", text)]
        if self._rule != "leave-one-out":
            text = "the mixing was not estimated, so it does not judge the model"
            return [Note("model-not-judged", text)]
        if self._fallback and self._fallback.code == "firth":
            # A step fits best, so any smooth curve would lose to the local fit.
            text = "the model has no maximum-likelihood fit, so it is not judged"
            return [Note("model-not-judged", text)]
        if self._gain() > _CLEAR_GAIN:
            text = "do not trust the model alone: the mixed curve predicts clearly better"
            verdict = Note("model-distrusted", text)
        elif self.mixing >= _TRUSTED:
            text = "the model can be trusted as far as these data can test it"
            verdict = Note("model-trusted", text)
        else:
            verdict = Note("model-in-doubt", "the data neither confirm the model nor rule it out")
        position = self.local.knots.level
        gap = np.abs(self.model_at_knots.probability - self.local.probability(position))
        gap *= 1 - self.mixing
        at = int(np.argmax(np.nan_to_num(gap)))
        level = self.axis.level_at(position[at])
        text = f"model and mixed curve differ by up to {gap[at]:.2f}, at {level:.6g}"
        return [verdict, Note("model-gap", text)] if gap[at] >= 0.005 else [verdict]


def _parametric_part(problem: Problem) -> tuple[Parametric, Note | None]:
    """MRR1 is for data that a model may not suit, so a link without an MLE is no error."""
    unchecked = replace(problem, set_aside=0)
    try:
        return best_curve(unchecked), None
    except FitError as error:
        shown = {problem.control_end} if problem.controls[1] else set()
        needs_the_model = not shown >= set(problem.asymptotes.estimated)
        if problem.options.function or needs_the_model or not problem.dosed.has_both_outcomes:
            raise
        cause = (
            "have no overlap" if error.code == "no-overlap" else "have no maximum-likelihood fit"
        )
    plain: Any = replace(unchecked, data=problem.dosed, asymptotes=Asymptotes(), falls=None)
    try:
        firth = Note("firth", f"the data {cause}, so the model is Firth's fit")
        return best_curve(plain, firth=True), firth
    except FitError:
        constant = Model(_constant, {"share": 0.5}, {"share": (0, 1)}, name="constant")
        options = problem.options._replace(
            function=constant.family(problem.options.log), averaged=()
        )
        flat = Note("constant", "the link finds no trend, so the model is a constant")
        return best_curve(replace(plain, options=options)), flat


def _constant(level: Array, share: Array) -> Array:
    return share * jnp.ones_like(level)


def _mix(model: Pointwise, smoother: Smoother, rule: float | str) -> tuple[float, Floats]:
    """The mixing, and the weight of each bandwidth in the local part."""
    knots, local = smoother.knots, smoother.fitted
    f, g = model.probability, local.probability
    if rule != "leave-one-out":
        weights = bandwidth_weights(smoother)
        if isinstance(rule, str):
            rule = best_mixing(knots, np.array([f, f]), np.tile(weights @ g, (2, 1, 1)))[0]
        return float(rule), weights
    # An average of mixed curves, one for each bandwidth, is itself one mixed curve.
    shares = best_mixing(knots, model.left_out(), local.left_out())
    weights = bandwidth_weights(smoother, g + shares[:, None] * (f - g))
    rest = weights * (1 - shares)
    return float(max(0, 1 - rest.sum())), rest / rest.sum() if rest.sum() > 1e-12 else weights
