"""`bq.mrr1`: a parametric fit and a local fit, mixed in the proportion that predicts best."""

from functools import cached_property
from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.errors import InputError
from bquantal.core.knots import Knots, curve_rows
from bquantal.core.links import LinkLike
from bquantal.inference.pointwise import Mixture
from bquantal.inference.protocol import FlexibleFit
from bquantal.inference.robust.bandwidth import Bandwidth, candidates
from bquantal.inference.robust.local import LocalFit
from bquantal.inference.robust.mixing import bandwidth_weights, best_mixing, log_score
from bquantal.inference.robust.monotone import Monotone
from bquantal.inference.robust.parametric import Parametric, fit_parametric
from bquantal.inference.robust.smoother import Smoother
from bquantal.models.function import ModelLike

_MIXING_RULES = ("leave-one-out", "in-sample")
_TRUSTED = 0.75
# In leave-one-out log-likelihood. A smaller gain over the model often arises by chance.
_CLEAR_GAIN = 2.0


def mrr1(
    data: Data,
    link: LinkLike = "logit",
    *,
    model: ModelLike | None = None,
    log: bool = False,
    bandwidth: Bandwidth = "average",
    degree: int | None = None,
    mixing: float | str = "leave-one-out",
    monotone: bool | str = False,
    dispersion: float | None = None,
    device: Any = None,
) -> "RobustFit":
    """Model-robust regression: mixing * parametric fit + (1 - mixing) * local fit.

    Args:
        data: One group of observations.
        link: The link of the parametric part.
        model: A `Model`, such as `ShatterGap()`, as the parametric part instead.
        log: Fit in ln(level). Rows at level 0 are then left out.
        bandwidth: As in `local_fit`, but a separated window gets fake data rather than NaN.
        degree: Of the local fit: by default 2 for the "average" bandwidth, and otherwise 1.
        mixing: "leave-one-out"; "in-sample", the published formula, which distrusts even a correct
            model; or a number from 0 (the local fit) to 1 (the model).
        monotone: True for the nearest curve that never turns; or "rising" or "falling".
        dispersion: The factor on the binomial variance, as in `fit`.
        device: "cpu", "gpu" or a JAX device. By default small jobs stay on the CPU.

    Raises:
        FitError: All trials had the same outcome.
    """
    if isinstance(mixing, str):
        checks.one_of("mixing", mixing, _MIXING_RULES)
    else:
        mixing = checks.number("mixing", mixing)
        checks.require(0 <= mixing <= 1, "mixing", mixing, "it must lie from 0 to 1")
    checks.one_of("monotone", monotone, [False, True, "rising", "falling"])
    rule = "the parametric part is either a link or a model, so give only one"
    checks.require(model is None or link == "logit", "link", link, rule)
    if degree is None:
        degree = 2 if bandwidth == "average" else 1

    used = curve_rows(data, log)
    with on_device(device):
        smoother = candidates(Knots.pool(used, log), bandwidth, degree, rescue=True)
        if smoother.exact and np.isnan(smoother.fitted.log_odds).all():
            raise InputError(
                f"bandwidth is {bandwidth:g}, so narrow that no window holds {degree + 1} levels. "
                f"It is a half-width in {'ln(level)' if log else 'the units of the level'}."
            )
        parametric = fit_parametric(used, smoother.knots, link, model, dispersion)
        share, weights = _mix(parametric, smoother, mixing)
    local = LocalFit(used, smoother, weights, bandwidth, dispersion)
    controls = int(data.trials.sum() - used.trials.sum())
    return RobustFit(parametric, local, share, mixing, monotone, dispersion, controls)


def _mix(parametric: Parametric, smoother: Smoother, rule: float | str) -> tuple[float, Floats]:
    """The mixing, and the weight of each bandwidth in the local part."""
    knots, local = smoother.knots, smoother.fitted
    model = parametric.at(knots.level)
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


class RobustFit(FlexibleFit):
    """The result of `bq.mrr1`.

    Attributes:
        mixing: The weight of the parametric fit. 1 trusts the model.
        parametric: The `Fit` of the link, or the `ModelFit`.
        local: The `LocalFit`.
        bandwidth: Of the local fit.
    """

    def __init__(
        self,
        part: Parametric,
        local: LocalFit,
        mixing: float,
        rule: float | str,
        monotone: bool | str,
        dispersion: float | None,
        controls: int,
    ) -> None:
        super().__init__(local.data, local.knots, dispersion)
        self.part, self.parametric, self.local = part, part.fit, local
        self.mixing, self.bandwidth, self.monotone = mixing, local.bandwidth, monotone
        self.method = f"model-robust fit (MRR1) with a {part.name} model"
        self._rule, self._controls = rule, controls

    def mixture(self, position: Floats) -> Mixture:
        if self.monotone:
            mixture = self._free(position)
            return mixture._replace(means=self._monotone(position))
        return self._free(position)

    def _probability(self, position: Floats) -> Floats:
        if self.monotone:
            return np.asarray(self._monotone(position)[0])
        model = self.part.at(position).probability
        if self.mixing == 1:
            return model
        return self.mixing * model + (1 - self.mixing) * self.local._probability(position)

    def _free(self, position: Floats) -> Mixture:
        model = self.part.at(position).alone()
        if self.mixing == 1 and self.local.smoother.exact:
            return model
        weights = [self.mixing]
        if self._rule == "leave-one-out":
            # A small sample can favour a wrong model by chance, so the limits must also cover a
            # curve that trusts it less.
            weights.append(self.mixing**3)
        return model.joined(np.array(weights)[:, None], self.local.mixture(position))

    @cached_property
    def _monotone(self) -> Monotone:
        return Monotone(self.knots, lambda position: self._free(position).means, self.monotone)

    @property
    def df(self) -> float:
        return self.mixing * self.part.df + (1 - self.mixing) * self.local.df

    def _description(self) -> list[str]:
        rule = self._rule if isinstance(self._rule, str) else "as given"
        lines = [
            f"Mixing {self.mixing:.2f} ({rule}): {100 * self.mixing:.0f}% model, "
            f"{100 * (1 - self.mixing):.0f}% {self.local.method}.",
            self._verdict(),
            self.part.caveat,
            *self.local._description(),
        ]
        if self.monotone:
            lines.append(f"The curve is made monotone ({self._monotone.direction}).")
        if self._controls:
            lines.append(f"{self._controls} controls at level 0 are left out, and L_p is absolute.")
        return [line for line in lines if line]

    def _gain(self) -> float:
        """How much better than the model the mixed curve predicts trials that were left out."""
        model = self.part.at(self.knots.level).left_out()
        local = self.local.weights @ self.local.smoother.fitted.left_out()
        mixed = np.where(np.isnan(local), model, local + self.mixing * (model - local))
        return float(log_score(self.knots, mixed) - log_score(self.knots, model))

    def _verdict(self) -> str:
        if self._rule == "in-sample":
            return (
                "In-sample mixing is low even for a correct model, so it does not judge this one."
            )
        if self._rule != "leave-one-out":
            return "The mixing was not estimated, so it does not judge the model."
        position = self.knots.level
        gap = np.abs(self.part.at(position).probability - self._free(position).probability)
        at = int(np.argmax(np.nan_to_num(gap)))
        if self._gain() > _CLEAR_GAIN:
            verdict = "Do not trust the model alone: the mixed curve predicts clearly better"
        elif self.mixing >= _TRUSTED:
            verdict = "The model can be trusted as far as these data can test it"
        else:
            verdict = "The data neither confirm the model nor rule it out"
        if not gap[at] >= 0.005:
            return f"{verdict}."
        level = self.knots.span.level(position[at])
        return f"{verdict}.\nModel and mixed curve differ by up to {gap[at]:.2f}, at {level:.6g}."
