"""A fitted curve, its intervals and its summary."""

from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import gammaln

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.curves import Curve, from_axis, host_log_tails, host_quantiles
from bquantal.core.data import Data
from bquantal.core.likelihood import log_coefficients, log_terms
from bquantal.fitting import dispersion as scatter
from bquantal.fitting import wald
from bquantal.fitting.line import Line, LineFit
from bquantal.fitting.profile import profile_limits
from bquantal.fitting.table import caveats, format_table, quantile_table

METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood"}
_WALD_LIMITS = {"fieller": wald.fieller_limits, "delta": wald.delta_limits}
_PARAMETERS = 2

_information = compiled(Line.information)


@compiled
def _profile(line: Line, found: LineFit, p: float, cutoff: float) -> Array:
    z_p = line.link.quantile(p)
    return jnp.stack([found.position(z_p), *profile_limits(line, found, z_p, jnp.asarray(cutoff))])


def profile(line: Line, found: LineFit, p: float, cutoff: float) -> Floats:
    """The estimate, both limits and the end of any second ray, on the link's axis."""
    return np.asarray(_profile(line, found, float(p), cutoff))


class Fit:
    """The result of `bq.fit`.

    Attributes:
        data: The rows that were fitted.
        curve: The fitted `Curve`.
        method: "mle" or "firth".
    """

    def __init__(
        self,
        data: Data,
        line: Line,
        found: LineFit,
        *,
        log: bool,
        dispersion: scatter.Dispersion | None,
        controls: int,
    ) -> None:
        self.data, self.link, self.log = data, line.link, log
        self.method = "firth" if line.firth else "mle"
        self.location = float(from_axis(found.position(0.0), log))
        self.scale = float(found.spread / found.theta[1])
        self._line, self._found = line, found
        self._fixed_dispersion, self._controls = dispersion, controls

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.link, self.location, self.scale, self.log)

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        return self.curve.predict(levels)

    def quantile(
        self, p: Any = 0.5, confidence: float = 0.95, *, interval: str = "profile"
    ) -> pd.DataFrame:
        """L_p for each p, with a "profile", "fieller" or "delta" interval.

        The columns are p, estimate, lower, upper and note. An open side is infinite.
        """
        p = checks.probabilities("p", p)
        cutoff = self._dispersion.cutoff(checks.probability("confidence", confidence))
        if checks.one_of("interval", interval, ["profile", *_WALD_LIMITS]) == "profile":
            positions = np.array([profile(self._line, self._found, each, cutoff) for each in p])
        else:
            z = host_quantiles(self.link, p)
            positions = np.array([self._wald(interval, z_p, cutoff) for z_p in z])
        estimate, lower, upper, other_ray = from_axis(positions.T, self.log)
        is_open = np.isinf(positions[:, 1:3]).any(axis=1)
        tested = self.data.level.min(), self.data.level.max()
        widened = ["widened for extra scatter"] if self._dispersion.df else []
        notes = [
            "; ".join(caveats(level, tested, unbounded, ray) + widened)
            for level, unbounded, ray in zip(estimate, is_open, other_ray, strict=True)
        ]
        method = f"{METHODS[self.method]}, {100 * confidence:g}% {interval} interval"
        return quantile_table(p, estimate, lower, upper, notes, method)

    def _wald(self, interval: str, z_p: float, cutoff: float) -> Floats:
        found = self._found
        limits = _WALD_LIMITS[interval](np.asarray(found.theta), self._covariance, z_p, cutoff)
        return np.array([found.position(z_p), *(found.centre + found.spread * limits)])

    @cached_property
    def _covariance(self) -> Floats:
        return np.linalg.inv(np.asarray(_information(self._line, self._found.theta)))

    @property
    def coefficients(self) -> Floats:
        """(intercept, slope), in P = G(intercept + slope * level) or the same in ln(level)."""
        return self._unstandardize @ np.asarray(self._found.theta)

    @property
    def covariance(self) -> Floats:
        """Of `coefficients`: the inverse expected information, times the dispersion."""
        return self.dispersion * self._unstandardize @ self._covariance @ self._unstandardize.T

    @property
    def _unstandardize(self) -> Floats:
        found = self._found
        return np.array([[1, -found.centre / found.spread], [0, 1 / found.spread]])

    @cached_property
    def _log_tails(self) -> Floats:
        position = np.asarray(self._line.rows.level)[: len(self.data)]
        intercept, slope = np.asarray(self._found.theta)
        return host_log_tails(self.link, intercept + slope * self._line.standardize(position))

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, with binomial coefficients and without Firth's penalty."""
        terms = log_terms((self._log_tails[0], self._log_tails[1]), self.data, np)
        return float(np.sum(terms + log_coefficients(self.data, gammaln)))

    @property
    def deviance(self) -> float:
        return scatter.deviance(self.data, self._log_tails)

    @property
    def pearson(self) -> float:
        """Pearson's statistic over the rows as given."""
        return scatter.pearson(self.data, self._log_tails)

    @property
    def df_residual(self) -> int:
        return len(self.data) - _PARAMETERS

    @cached_property
    def pearson_test(self) -> scatter.PearsonTest | None:
        """The test behind the dispersion rule; None where the data are too sparse for it."""
        if not scatter.is_testable(self.data):
            return None
        return scatter.pearson_test(self.data, self._log_tails, _PARAMETERS)

    @property
    def dispersion(self) -> float:
        """The factor on the binomial variance that the intervals use."""
        return self._dispersion.factor

    @cached_property
    def _dispersion(self) -> scatter.Dispersion:
        if self._fixed_dispersion is not None:
            return self._fixed_dispersion
        return self.pearson_test.dispersion if self.pearson_test else scatter.Dispersion()

    def __repr__(self) -> str:
        axis = "ln(level)" if self.log else "level"
        lines = [
            f"{self.link.name.capitalize()} fit in {axis} by {METHODS[self.method]}: "
            f"{self.data.responses.sum():.0f} responses in {self.data.trials.sum():.0f} trials",
            f"location {self.location:.6g}, scale {self.scale:.6g}"
            f"{' (falling)' if self.scale < 0 else ''}, log-likelihood {self.loglik:.6g}",
            self._scatter_sentence(),
        ]
        if self._controls:
            lines.append(f"{self._controls} controls at level 0 did not respond and are left out.")
        return "\n".join([*lines, "95% profile interval:", format_table(self.quantile(0.5))])

    def _scatter_sentence(self) -> str:
        test = self.pearson_test
        if self._fixed_dispersion is not None:
            rule = f"dispersion fixed at {self.dispersion:g}"
        elif self._dispersion.df:
            rule = f"extra scatter, so intervals are widened (dispersion {self.dispersion:.3g})"
        else:
            rule = "intervals assume binomial scatter (dispersion 1)"
        if test is None:
            return f"Too few trials or rows for Pearson's test: {rule}."
        pooled = " after pooling sparse rows" if test.df < self.df_residual else ""
        return (
            f"Deviance {self.deviance:.4g}; Pearson {test.statistic:.4g} on {test.df} df{pooled}, "
            f"P = {test.p_value:.2g}: {rule}."
        )
