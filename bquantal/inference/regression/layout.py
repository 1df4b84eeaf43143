"""From formulas to predictors, and from coefficients back to the quantities that users name.

A row's line is slope * u - basis @ a, where u is the level in standard units. So a location is a
ratio of coefficients, and a slope that the data leave in doubt may pass through zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bquantal.core.advice import either
from bquantal.core.axis import LOG_ZERO, Axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.inference.problem import Problem
from bquantal.inference.regression.likelihood import Design, Likelihood, RowCurve
from bquantal.inference.regression.quantities import Expression, Ratio
from bquantal.models.formulas.settings import Settings
from bquantal.models.formulas.terms import Basis


class Setting(NamedTuple):
    """The two bases at one setting, or as columns for many. The scale's has no constant."""

    location: Floats
    scale: Floats


class Layout:
    """The coefficients are a, the slope, those of the log scale, and an angle for each asymptote.

    A fixed location has no a, and a fixed scale has no slope.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, options = problem, problem.options
        assert options.formulas is not None
        self.formulas = location, scale = options.formulas
        origin, unit = problem.axis.x_at(0.5), problem.axis.unit / 2
        if location.fixed is not None:
            origin = float(to_axis(location.fixed, options.log))
        self.axis = Axis(origin, unit, options.log)
        self.location, self.scale = (
            Basis(formula.terms, problem.observed, name) if formula.fixed is None else None
            for name, formula in options.formulas._asdict().items()
        )
        self.fixed_slope = None if scale.fixed is None else unit / scale.fixed
        self.observed = self._setting(lambda basis: basis.fitted, len(problem.dosed))
        self.curve = RowCurve(options.link, problem.asymptotes, len(self.observed.scale) > 0)
        self.u = self.axis.standardize(problem.dosed.level)
        self.slope_at = len(self.observed.location)
        self.scale_from = self.slope_at + (self.fixed_slope is None)
        self.angles_from = self.scale_from + len(self.observed.scale)
        self.size = self.angles_from + len(problem.asymptotes.estimated)
        if not self.scale_from:
            way_on = either(
                "bq.Curve gives that curve", "if they are a design's guess, give --design"
            )
            raise InputError(f"location and scale are both fixed; {way_on}.")
        if self.location and self.scale:
            self._require_own_levels()

    def _require_own_levels(self) -> None:
        weights = self.problem.observed.weights
        explained = self.observed.location @ (weights * self.u)
        if explained[1:] @ explained[1:] > (1 - 1e-11) * weights @ (self.u - explained[0]) ** 2:
            raise InputError(
                f"The level is aliased with the location's terms, {self.formulas.location.text}, "
                "so the data cannot tell the scale.",
                "aliased",
                "Drop a term, or test several levels at one setting.",
            )

    def _setting(self, columns: Callable[[Basis], Floats], count: int) -> Setting:
        location, scale = (
            columns(b) if b else np.empty((0, count)) for b in (self.location, self.scale)
        )
        return Setting(location, scale[1:])

    def settings(self, asked: Settings) -> list[Setting]:
        location, scale = self._setting(lambda basis: basis(asked), asked.size)
        return list(map(Setting, location.T, scale.T, strict=True))

    def design(self, setting: Setting, u: Floats) -> Design:
        """For the levels u, at one setting or at one for each."""
        line = np.empty((self.scale_from, len(u)))
        np.negative(setting.location.T, out=line[: self.slope_at].T)
        line[self.slope_at :] = u
        scale = np.broadcast_to(setting.scale.T, (len(u), len(setting.scale))).T
        ends = [np.ones((1, len(u)))] * len(self.curve.asymptotes.estimated)
        offset = u * self.fixed_slope if self.fixed_slope else 0.0
        return Design((line, *[scale] * self.curve.scale_varies, *ends), offset)

    def likelihood(self, firth: bool) -> Likelihood:
        problem, design = self.problem, self.design(self.observed, self.u)
        if problem.controls[1]:
            design = with_controls(design, 1 + self.curve.scale_varies, problem)
        return Likelihood(self.curve, design, problem.data.responses, problem.data.trials, firth)

    def vector(self, start: int, values: Floats) -> Floats:
        """Over all coefficients, with zeros around the values."""
        vector = np.zeros(self.size)
        vector[start : start + len(values)] = values
        return vector

    @property
    def slope(self) -> Expression:
        if self.fixed_slope:
            return Expression(np.zeros(self.size), self.fixed_slope)
        return Expression(self.vector(self.slope_at, np.ones(1)))

    def level(self, setting: Setting, z: float) -> Ratio:
        """The u at which the link's argument is z."""
        spread = Expression.exponential(z, self.vector(self.scale_from, setting.scale))
        return Ratio(spread.plus(Expression(self.vector(0, setting.location))), self.slope)

    def argument(self, setting: Setting, u: float) -> Ratio:
        """The link's argument at u."""
        line = Expression(self.vector(0, -setting.location)).plus(self.slope, u)
        return Ratio(line, Expression.exponential(1.0, self.vector(self.scale_from, setting.scale)))


def with_controls(design: Design, curved: int, problem: Problem) -> Design:
    """Add rows for the controls, which lie at the curve's very end whatever their covariates.

    The first `curved` predictors shape the curve, and the others are its asymptotes.
    """
    is_dosed, rows = problem.is_dosed, nearest_dosed(problem)
    matrices = (m[:, rows] * (is_dosed | (i >= curved)) for i, m in enumerate(design.matrices))
    offset = control_offset(problem)
    offset[is_dosed] = design.offset
    return Design(tuple(matrices), offset)


def nearest_dosed(problem: Problem) -> np.ndarray:
    """Each row's place among the dosed rows. A control borrows a neighbour's."""
    return np.maximum(problem.is_dosed.cumsum() - 1, 0)


def control_offset(problem: Problem) -> Floats:
    return np.where(problem.is_dosed, 0.0, -LOG_ZERO if problem.falls else LOG_ZERO)
