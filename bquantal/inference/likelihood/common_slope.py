"""Groups with one common slope: the test for it, and relative potency."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import chdtrc, fdtrc

from bquantal.analysis.result import Fit
from bquantal.core.axis import from_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.errors import FitError
from bquantal.core.newton import Quadratic, climb
from bquantal.core.table import WIDENED
from bquantal.inference.likelihood.line import FLAT, Line
from bquantal.inference.likelihood.tangents import eliminated
from bquantal.inference.likelihood.wald import fieller_limits
from bquantal.inference.scatter import SIGNIFICANCE, Dispersion, PearsonTest


class ParallelTest(NamedTuple):
    """With extra scatter, P comes from F = statistic / (df * dispersion)."""

    statistic: float
    df: int
    p_value: float
    dispersion: float


@compiled
def _at_slope(line: Line, theta: Array, slope: Any) -> tuple[Array, Quadratic]:
    """The best x = (slope, intercept, asymptotes) for a given slope, and the derivatives there."""

    def swapped(x: Array) -> Array:
        return jnp.concatenate([x[1::-1], x[2:]])

    start = swapped(theta).at[:2].multiply(slope / theta[1]).at[2:].add(0.01)
    search = climb(lambda x: line.expand(x, swapped), start, 1e-14, held=1)
    return search.at, search.local


class CommonSlope:
    def __init__(self, fits: list[Fit], fixed: Dispersion | None) -> None:
        from scipy.optimize import brentq

        self._fits, self._spreads = fits, np.array([fit.found.spread for fit in fits])
        own = np.array([1 / fit.scale for fit in fits])
        margin = 1e-3 * np.abs(own).max()
        slope = brentq(self._score, own.min() - margin, own.max() + margin, xtol=1e-9 * margin)
        self._slope, self._solutions = slope, self._solve(slope)
        lost = sum(
            fit.found.peak - local.value
            for fit, (_, local) in zip(fits, self._solutions, strict=True)
        )
        self._dispersion = fixed or _pooled_dispersion(fits)
        statistic = max(2 * float(lost), 0)
        df = len(fits) - 1
        factor, scatter_df = self._dispersion
        p_value = (
            fdtrc(df, scatter_df, statistic / (df * factor))
            if scatter_df
            else chdtrc(df, statistic / factor)
        )
        self.test = ParallelTest(statistic, df, float(p_value), float(factor))

    def _solve(self, slope: float) -> list[tuple[Floats, Quadratic]]:
        return [
            _at_slope(fit.line, fit.found.theta, slope * fit.found.spread) for fit in self._fits
        ]

    def _score(self, slope: float) -> float:
        return float(self._spreads @ [local.gradient[0] for _, local in self._solve(slope)])

    def potency(self, reference: int, confidence: float) -> pd.DataFrame:
        if abs(self._slope) * self._spreads.max() < FLAT:
            raise FitError(
                "The groups' slopes cancel: the common slope is zero, so no potency exists."
            )
        curvatures = np.array(
            [eliminated(-np.asarray(local.hessian), 2) for _, local in self._solutions]
        )
        (_, mixed), (_, of_intercept) = curvatures.transpose(1, 2, 0)
        slope_variance = 1 / (self._spreads**2 @ [eliminated(each, 1)[0, 0] for each in curvatures])
        # Each group's line at the reference's centre, and how that value moves with the slope.
        offsets = self._fits[reference].found.centre - np.array(
            [fit.found.centre for fit in self._fits]
        )
        heights = np.array([x[1] for x, _ in self._solutions]) + self._slope * offsets
        leverage = offsets - self._spreads * mixed / of_intercept
        rows, notes = [], [WIDENED] * bool(self._dispersion.df)
        if self.test.p_value < SIGNIFICANCE:
            notes.append(
                f"the slopes differ (P = {self.test.p_value:.2g}), so potency depends on p"
            )
        for group in np.delete(np.arange(len(self._fits)), reference):
            theta = np.array([heights[reference] - heights[group], self._slope])
            with_slope = np.array([leverage[reference] - leverage[group], 1])
            covariance = slope_variance * np.outer(with_slope, with_slope)
            covariance[0, 0] += 1 / of_intercept[group] + 1 / of_intercept[reference]
            limits = fieller_limits(theta, covariance, 0, self._dispersion.cutoff(confidence))
            rows.append([-theta[0] / theta[1], *limits[:2]])
        table = pd.DataFrame(
            from_axis(np.array(rows), self._fits[0].log), columns=["estimate", "lower", "upper"]
        )
        table.attrs["method"] = f"a common slope, {100 * confidence:g}% Fieller interval"
        return table.assign(note="; ".join(notes))


def _pooled_dispersion(fits: list[Fit]) -> Dispersion:
    tests = [fit.pearson_test for fit in fits if fit.pearson_test]
    statistic, df = sum(test.statistic for test in tests), sum(test.df for test in tests)
    return PearsonTest(statistic, df, chdtrc(df, statistic)).dispersion if df else Dispersion()
