"""A quick penalised fit. It finds the curve's direction and any extra scatter, and shapes the
sampler's coordinates; the posterior does not otherwise depend on it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from bquantal.core.checks import Floats
from bquantal.core.compiling import own_settings
from bquantal.core.newton import Quadratic
from bquantal.inference import scatter
from bquantal.inference.bayes.regression.layers import unit_matrix
from bquantal.inference.regression.climbing import Summit, climb, within
from bquantal.inference.regression.layout import Layout, with_controls
from bquantal.inference.regression.likelihood import Design, Likelihood
from bquantal.inference.regression.maximum import first_guess
from bquantal.models.formulas.effects import Part, Structure

# Standard deviations of normal penalties: on the line in the link's units, on the log scale, and on
# the asymptotes' angles. Those of unit effects are widened where the effects press against them.
_LINE, _LOG_SCALE, _ANGLE = 12.0, 0.7, 0.3
_UNIT_LINE, _UNIT_LOG_SCALE, _WIDENINGS = 1.2, 0.25, 3
_SHALLOWEST = 0.3


class Pilot(NamedTuple):
    """For each dosed row: the location and the log of the scale's size, in the layout's units; and
    the score and information for the link's argument, z."""

    location: Floats
    log_scale: Floats
    z: Floats
    score: Floats
    information: Floats
    sign: float
    shows_direction: bool
    dispersion: float
    asymptotes: Any

    @classmethod
    @own_settings()
    def of(cls, layout: Layout, structure: Structure) -> Pilot:
        problem, fit = layout.problem, _Penalised(layout, structure)
        summit = fit.widened()
        slope, is_shown = layout.fixed_slope, True
        if slope is None:
            slope, error = summit.at[fit.slope_at], np.sqrt(fit.covariance[(fit.slope_at,) * 2])
            is_shown = abs(slope) > 1.96 * error
            # As for one curve, a fall with dose has to be shown.
            falls = slope < 0 and (is_shown or not problem.options.log)
            sign = -1 if (falls if problem.falls is None else problem.falls) else 1
            is_shown &= sign * slope > 0
            if sign * slope < _SHALLOWEST:
                slope = sign * _SHALLOWEST
                summit = fit.with_slope(slope)
        likelihood, data, dosed = fit.likelihood, problem.data, problem.is_dosed
        odds, predictors = likelihood.log_odds(summit.at), likelihood.design.predictors(summit.at)
        tails = log_expit([odds.value, -odds.value])
        spent = partial(likelihood.leverage, summit.at, fit.covariance)
        test = scatter.is_testable(data) and scatter.pearson_test(data, tails, spent)
        factor = (problem.options.dispersion or scatter.joint_dispersion([test or None])).factor
        line, log_factor = predictors[0][dosed], predictors[1][dosed]
        surprise = (data.responses - data.trials * np.exp(tails[0])) * odds.slopes[0]
        information = odds.count_slopes(data.trials)[0] * odds.slopes[0]
        return cls(
            layout.u - line / slope,
            log_factor - np.log(abs(slope)),
            line * np.exp(-log_factor),
            surprise[dosed] * np.exp(log_factor) / factor,
            information[dosed] * np.exp(2 * log_factor) / factor,
            float(np.sign(slope)),
            bool(is_shown),
            float(factor),
            likelihood.curve.ends(summit.at[likelihood.angles_from :], np),
        )


class _Penalised:
    def __init__(self, layout: Layout, structure: Structure) -> None:
        problem, fixed = layout.problem, layout.design(layout.observed, layout.u)
        own = (fixed.matrices[0], layout.observed.scale)
        matrices, spreads, self._varying, start = [], list[float](), [], 0
        for matrix, part, (of_fixed, of_units) in zip(
            own, structure.parts, ((_LINE, _UNIT_LINE), (_LOG_SCALE, _UNIT_LOG_SCALE)), strict=True
        ):
            blocks, start = [matrix], start + len(matrix)
            for block in _unit_columns(part):
                self._varying.append(slice(start, start := start + block.shape[0]))
                blocks.append(block)
            spreads += [of_fixed] * len(matrix) + [of_units] * (start - len(spreads) - len(matrix))
            matrices.append(sparse.vstack(list(map(sparse.csr_array, blocks)), "csr"))
        angles = first_guess(layout)[layout.angles_from :]
        design = Design((*matrices, *[np.ones((1, len(layout.u)))] * len(angles)), fixed.offset)
        design = with_controls(design, 2, problem).in_best_form()
        curve, data = layout.curve._replace(scale_varies=True), problem.data
        self.likelihood = Likelihood(curve, design, data.responses, data.trials)
        self._centre = np.append(np.zeros(start), angles)
        self._spreads, self.slope_at = np.array(spreads + [_ANGLE] * len(angles)), layout.slope_at

    def __call__(self, theta: Floats) -> Any:
        (value, gradient, hessian), precision = self.likelihood(theta), self._spreads**-2
        pull = precision * (theta - self._centre)
        hessian[np.diag_indices(len(theta))] -= precision
        return Quadratic(value - pull @ (theta - self._centre) / 2, gradient - pull, hessian)

    def widened(self) -> Summit:
        theta = self._centre
        for _ in range(_WIDENINGS):
            summit = climb(self, theta, enough=0.01, iterations=40)
            assert summit is not None
            theta, before = summit.at, self._spreads.copy()
            for block in self._varying:
                size = np.sqrt(np.mean(theta[block] ** 2))
                self._spreads[block] = 2 * size if size > 0.8 * before[block][0] else before[block]
            if (self._spreads == before).all():
                break
        self.covariance = np.linalg.inv(self.likelihood.information(theta) + np.diag(before**-2))
        assert summit is not None
        return summit

    def with_slope(self, slope: float) -> Summit:
        every = np.eye(len(self._centre))
        origin, others = (
            self._centre + slope * every[self.slope_at],
            np.delete(every, self.slope_at, 1),
        )
        summit = climb(within(self, origin, others), np.zeros(len(others.T)), enough=0.01)
        assert summit is not None
        return summit._replace(at=origin + others @ summit.at)


def _unit_columns(part: Part) -> list[Any]:
    return [
        unit_matrix(column / size, effect.units.codes, len(effect.units))
        for effect in part.effects
        for column, size in zip(effect.fitted, effect.sizes, strict=True)
    ]
