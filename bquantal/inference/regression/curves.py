"""A fitted regression, and its curve at one setting of the covariates."""

import copy
import math
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from bquantal.core import notes
from bquantal.core.advice import call, either
from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_chances, host_quantiles
from bquantal.inference import scatter
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.pointwise import Band, Pointwise
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import R_STAR, Crossing, Inference, Row, Target
from bquantal.inference.regression.coefficients import estimates
from bquantal.inference.regression.layout import Layout, Setting
from bquantal.inference.regression.likelihood import LogOdds
from bquantal.inference.regression.maximum import maximum_of
from bquantal.inference.regression.quantities import Point, Quantity, Ratio
from bquantal.models.formulas.settings import Settings

# Beyond this, a probability rounds to 0 or to 1.
_FARTHEST_LOG_ODDS = 750.0


class Regression(Inference):
    """What needs a curve is asked of `given(settings)`, unless there are no covariates."""

    attributes = ("link", "location", "scale", "standard_error")
    crosses_once = True

    def __init__(self, problem: Problem, firth: bool = False) -> None:
        super().__init__(problem)
        assert problem.options.formulas is not None
        if problem.options.formulas.groupings:
            raise InputError(
                "The formula has a random effect, which maximum likelihood cannot estimate.",
                "random-effect",
                f"Use {call('posterior')}, or make it an ordinary term.",
            )
        self.layout = layout = Layout(problem)
        self.maximum, self.link = maximum_of(layout, firth), problem.options.link
        self.method, self.theta = "firth" if firth else "mle", self.maximum.theta
        self.df, self.slope = len(self.theta), float(layout.slope.expand(self.theta)[0])
        self.asymptotes = layout.curve.ends(self.theta[layout.angles_from :], np)
        self.falls = self.slope < 0
        is_corrected = problem.asymptotes.are_plain and not firth
        self.intervals = ("profile", "delta", *[R_STAR] * is_corrected)
        self._setting = None if problem.observed.names else layout.settings(Settings({}, ()))[0]

    def given(self, settings: Settings) -> list[Self]:
        curves = []
        for setting in self.layout.settings(settings):
            curves.append(copy.copy(self))
            curves[-1]._setting, curves[-1].dispersion = setting, self.dispersion
        return curves

    @property
    def setting(self) -> Setting:
        if self._setting is None:
            raise InputError(
                f"The curve depends on {', '.join(self.problem.observed.names)}.",
                "needs-setting",
                either(
                    "Choose one with fit.at({...}), or see fit.coefficients().",
                    "Choose one with --at.",
                ),
            )
        return self._setting

    def limits_of(self, quantity: Quantity, value: float, cutoff: float, interval: str) -> Any:
        factor = float(self.dispersion.in_cutoff) if interval == R_STAR else 1.0
        return self.maximum.limits(quantity, value, cutoff, interval, factor)

    def _level(self, target: Target) -> tuple[Quantity, float]:
        """L_p, and its estimate in the layout's units. That is NaN if p is never reached."""
        layout, setting = self.layout, self.setting
        share = self.asymptotes.relative(target.p) if target.absolute else target.p
        ratio = layout.level(setting, float(host_quantiles(self.link, share)))
        if not (target.absolute and self.problem.asymptotes.estimated):
            return ratio, ratio.value(self.theta)
        point = Point(
            layout.curve, lambda u: (layout.design(setting, np.array([u])), logit(target.p)), 1e4
        )
        return point, ratio.value(self.theta)

    def crossings(self, target: Target, cutoff: float, interval: str) -> list[Crossing]:
        quantity, u = self._level(target)
        if math.isnan(u):
            return []
        x = self.layout.axis.x_at(np.array([u, *self.limits_of(quantity, u, cutoff, interval)]))
        estimate, lower, upper = self.axis.position_of(x).tolist()
        return [Crossing(estimate, lower, upper, not self.falls)]

    def standard_error(self, p: float = 0.5, *, absolute: bool = False) -> float:
        """Of L_p, by the delta method on the expected information."""
        (quantity, u), axis = self._level(Target.checked(p, absolute)), self.layout.axis
        error = self.maximum.error(quantity, u) * axis.unit * math.sqrt(self.dispersion.factor)
        return float(error * (axis.level_at(u) if axis.log else 1))

    def _shift(self, other: Self, p: float) -> Ratio:
        z = float(host_quantiles(self.link, p))
        ours, theirs = (self.layout.level(each.setting, z) for each in (self, other))
        return ours._replace(numerator=ours.numerator.plus(theirs.numerator, -1))

    def contrast(self, other: Self, p: float, cutoff: float, interval: str) -> Floats:
        """This curve's L_p less the other's, as x, with its two limits."""
        shift = self._shift(other, p)
        u = shift.value(self.theta)
        return self.layout.axis.unit * np.array([u, *self.limits_of(shift, u, cutoff, interval)])

    def contrast_tail(self, other: Self, p: float) -> float:
        """The one-sided P value against a shift of zero or less. NaN if the model has no shift."""
        shift = self._shift(other, p)
        u = shift.value(self.theta)
        if not self.maximum.error(shift, u) > 1e-12:
            return np.nan
        return self.dispersion.tail(math.copysign(self.maximum.root(shift, u, 0.0), u))

    def _u(self, position: Floats) -> Floats:
        return self.layout.axis.position_of(self.axis.x_at(position))

    def _odds(self, u: Floats) -> tuple[Any, LogOdds]:
        design = self.layout.design(self.setting, u)
        return design, LogOdds.of(self.layout.curve, design, self.theta)

    def at(self, position: Floats) -> Pointwise:
        design, (log_odds, slopes, _) = self._odds(self._u(position))
        covariances = design.covariances(self.maximum.covariance)
        return Pointwise(log_odds, np.einsum("in,ijn,jn->n", slopes, covariances, slopes))

    def probability(self, position: Floats) -> Floats:
        return expit(self._odds(self._u(position))[1].value)

    def band(self, position: Floats) -> Band:
        return self.at(position).alone()

    def predict(self, level: Floats) -> Floats:
        x = to_axis(level, self.axis.log)
        return expit(self._odds(self.layout.axis.position_of(x))[1].value)

    def probability_limits(self, position: Floats, cutoff: float, interval: str) -> Floats:
        layout, setting, ends = self.layout, self.setting, self.problem.asymptotes
        if not ends.estimated and interval != "delta":
            ratios = (layout.argument(setting, u) for u in self._u(position))
            z = [self.limits_of(each, each.value(self.theta), cutoff, interval) for each in ratios]
            return ends.absolute(host_chances(self.link, np.clip(z, -1e100, 1e100).T))
        limits = []
        for u in self._u(position):
            design, odds = self._odds(np.array([u]))
            point = Point(layout.curve, lambda t, design=design: (design, t), _FARTHEST_LOG_ODDS)  # type: ignore[misc]
            limits.append(self.limits_of(point, odds.value[0], cutoff, interval))
        return expit(limits).T.clip(*ends.ends)

    @cached_property
    def log_tails(self) -> Floats:
        log_odds = self.maximum.likelihood.log_odds(self.theta).value
        return log_expit([log_odds, -log_odds])

    @cached_property
    def pearson_test(self) -> scatter.PearsonTest | None:
        data, maximum = self.problem.data, self.maximum
        if not scatter.is_testable(data):
            return None
        spent: Any = self.df
        if self.problem.observed.names:
            spent = partial(maximum.likelihood.leverage, self.theta, maximum.covariance)
        return scatter.pearson_test(data, self.log_tails, spent)

    def rows(self, target: Target, confidence: float, interval: str) -> list[Row]:
        (row,) = super().rows(target, confidence, interval)
        if not self.problem.observed.names or notes.NOT_REACHED in row.notes:
            return [row]
        # A covariate, too, can leave a side open.
        return [
            row._replace(
                notes=[notes.OPEN_SIDE if n == notes.NO_DIRECTION else n for n in row.notes]
            )
        ]

    @property
    def location(self) -> float:
        ratio = self.layout.level(self.setting, 0.0)
        return float(self.layout.axis.level_at(ratio.value(self.theta)))

    @property
    def scale(self) -> float:
        layout = self.layout
        setting = self.setting if layout.curve.scale_varies else layout.observed
        log_factor = np.sum(self.theta[layout.scale_from : layout.angles_from] @ setting.scale)
        return float(layout.axis.unit * np.exp(log_factor) / self.slope)

    @property
    def parameters(self) -> dict[str, float]:
        if self._setting is not None:
            return {"location": self.location, "scale": self.scale}
        return estimates(self)

    @property
    def curve(self) -> Any:
        from bquantal.models.curve import Curve

        ends = self.asymptotes._asdict()
        return Curve(self.link, self.location, self.scale, self.axis.log, **ends)

    @property
    def description(self) -> str:
        return METHODS[self.method]

    @property
    def title(self) -> str:
        axis, terms = "ln(level)" if self.axis.log else "level", self.layout.formulas.description
        return (
            f"{self.link.name} fit in {axis} by {self.description}{f', with {terms}' * bool(terms)}"
        )
