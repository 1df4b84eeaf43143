"""A fitted curve, its intervals and its summary."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import expit, logit

from bquantal.core import checks
from bquantal.core import table as tables
from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.inference import scatter
from bquantal.inference.goodness import Goodness
from bquantal.inference.likelihood.line import Line, LineFit
from bquantal.inference.likelihood.tangents import peak_through, profile_limits
from bquantal.inference.likelihood.wald import fieller_limits
from bquantal.models.evaluation import host_log_tails

if TYPE_CHECKING:
    from bquantal.models.curve import Curve

METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood"}
# An asymptote whose angle is below this lies on its boundary.
_BOUNDARY = 1e-5
_FARTHEST_LOG_ODDS = 36.0

_peak_through = compiled(peak_through)


def _z_p(line: Line, p: Any, absolute: bool) -> Callable[[Array], Array]:
    return lambda theta: line.link.quantile(line.bounded(theta).relative(p) if absolute else p)


@compiled
def _profile(line: Line, found: LineFit, p: float, cutoff: float, absolute: bool) -> Array:
    """The estimate, both limits and the end of any second ray, on the link's axis."""
    z_p = _z_p(line, p, True) if absolute else line.link.quantile(p)
    estimate = found.position(z_p(found.theta) if callable(z_p) else z_p)
    limits = profile_limits(line, found, z_p, jnp.asarray(cutoff), has_maximum=True)
    return jnp.stack([estimate, *limits])


@compiled
def _information(line: Line, theta: Array) -> tuple[Array, Array]:
    """The expected information, and the derivatives of the floor and the ceiling."""
    ends = jax.jacfwd(lambda theta: jnp.array(line.bounded(theta).ends))(theta)
    return line.information(theta), ends


@compiled
def _ratio(line: Line, theta: Array, p: Any, absolute: bool) -> tuple[Array, Array]:
    """(intercept - z_p, slope), whose ratio is minus L_p, and their derivatives."""

    def pair(theta: Array) -> Array:
        return jnp.stack([theta[0] - _z_p(line, p, absolute)(theta), theta[1]])

    return pair(theta), jax.jacfwd(pair)(theta)


class Fit(Goodness, tables.Summarised):
    """The result of `bq.fit`.

    Attributes:
        data: The rows that were fitted.
        location, scale, floor, ceiling: The estimates; `curve` is the `Curve` that they define.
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
        tested: tuple[float, float],
    ) -> None:
        self.data, self.link, self.log = data, line.link, log
        self.line, self.found = line, found
        self.method = "firth" if line.firth else "mle"
        self.location = float(from_axis(found.position(0.0), log))
        self.scale = float(found.spread / found.theta[1])
        self._bounded, self._has_asymptotes = line.bounded(found.theta), not line.runs_from_0_to_1
        self.floor, self.ceiling = (round(float(end), 10) for end in self._bounded.ends)
        self._fixed_dispersion, self._controls = dispersion, controls
        self._tested = tested

    @cached_property
    def curve(self) -> "Curve":
        # Equinox takes a tenth of a short command's time to import.
        from bquantal.models.curve import Curve

        return Curve(
            self.link, self.location, self.scale, self.log, floor=self.floor, ceiling=self.ceiling
        )

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        return self.curve.predict(levels)

    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        interval: str = "profile",
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        """L_p for each p, in the columns p, estimate, lower, upper and note.

        Args:
            interval: "profile", "fieller" or "delta". An open side is infinite.
            side: "lower" or "upper" for a one-sided bound.
            absolute: Read p as a probability, not as a share of the way from floor to ceiling.
        """
        p, absolute = checks.probabilities("p", p), bool(absolute) and self._has_asymptotes
        cutoff = self._dispersion.cutoff(tables.two_sided_confidence(confidence, side))
        checks.one_of("interval", interval, ["profile", "fieller", "delta"])
        general = [tables.WIDENED] * bool(self._dispersion.df)
        if self._has_asymptotes:
            general.append("absolute" if absolute else "relative to the floor and ceiling")
        rows, notes = np.full((len(p), 4), np.nan), []
        for row, each in zip(rows, p, strict=True):
            if absolute and not self.floor < each < self.ceiling:
                notes.append("the curve never reaches p")
                continue
            if interval == "profile":
                positions = _profile(self.line, self.found, each, cutoff, absolute)
            else:
                positions = self._wald(interval, each, cutoff, absolute)
            row[:] = from_axis(positions, self.log)
            is_open = math.isinf(positions[2] - positions[1])
            notes.append("; ".join(tables.caveats(row[0], self._tested, is_open, row[3]) + general))
        method = f"{METHODS[self.method]}, {tables.interval_label(confidence, interval, side)}"
        table = tables.quantile_table(p, rows[:, 0], rows[:, 1], rows[:, 2], notes, method)
        return tables.keep_side(table, side, tables.level_ends(self.log))

    def probability(
        self, levels: Any, confidence: float = 0.95, *, side: str = "both"
    ) -> pd.DataFrame:
        """The probability of a response at each level, with its profile interval or bound."""
        from scipy.optimize import brentq

        levels = np.atleast_1d(checks.column("level", levels))
        if self.log:
            checks.require_rows(levels > 0, "level", levels, "with log=True it must be positive")
        cutoff = self._dispersion.cutoff(tables.two_sided_confidence(confidence, side))

        def limit(position: float, estimate: float, sign: float) -> float:
            def excess(log_odds: float) -> float:
                peak = _peak_through(self.line, self.found, position, expit(log_odds))
                return max(float(peak - self.found.peak), -1e6) + cutoff / 2

            start = np.clip(logit(estimate), -_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS)
            end = sign * _FARTHEST_LOG_ODDS
            if excess(start) < 0:
                return estimate
            return (
                float(sign > 0) if excess(end) > 0 else expit(brentq(excess, start, end, xtol=1e-9))
            )

        estimates = self.predict(levels)
        pairs = list(zip(to_axis(levels, self.log), estimates, strict=True))
        limits = {
            name: [limit(*pair, sign) for pair in pairs]
            for name, sign in (("lower", -1), ("upper", 1))
        }
        table = pd.DataFrame({"level": levels, "estimate": estimates, **limits})
        outside = (levels < self._tested[0]) | (levels > self._tested[1])
        table["note"] = [
            "; ".join(["extrapolation"] * int(far) + [tables.WIDENED] * bool(self._dispersion.df))
            for far in outside
        ]
        table.attrs["method"] = (
            f"{METHODS[self.method]}, {tables.interval_label(confidence, 'profile', side)}"
        )
        return tables.keep_side(table, side, (0.0, 1.0))

    def standard_error(
        self, p: float = 0.5, *, absolute: bool = False, observed: bool = False
    ) -> float:
        """Of L_p by the delta method, from the expected information or from the `observed`."""
        covariance = (
            self._inverse(np.asarray(self.found.curvature)) if observed else self._covariance
        )
        position, error, _ = self._delta(checks.probability("p", p), absolute, covariance)
        return math.sqrt(self.dispersion) * error * (math.exp(position) if self.log else 1)

    def _delta(
        self, p: float, absolute: bool, covariance: Floats
    ) -> tuple[float, float, tuple[Floats, Floats]]:
        pair, jacobian = _ratio(self.line, self.found.theta, float(p), absolute)
        u, covariance = -pair[0] / pair[1], jacobian @ covariance @ jacobian.T
        gradient = np.array([1, u]) * self.found.spread / pair[1]
        position = self.found.centre + self.found.spread * u
        return position, math.sqrt(gradient @ covariance @ gradient), (pair, covariance)

    def _wald(self, interval: str, p: float, cutoff: float, absolute: bool) -> Floats:
        position, error, ratio = self._delta(p, absolute, self._covariance)
        if interval == "delta":
            return position + math.sqrt(cutoff) * error * np.array([0, -1, 1, np.nan])
        return np.append(
            position, self.found.centre + self.found.spread * fieller_limits(*ratio, 0, cutoff)
        )

    def _inverse(self, information: Floats) -> Floats:
        """An asymptote on its boundary is taken as fixed."""
        free = np.append([True, True], np.abs(np.sin(self.found.theta[2:])) > _BOUNDARY)
        covariance = np.zeros_like(information)
        covariance[np.ix_(free, free)] = np.linalg.inv(information[np.ix_(free, free)])
        return covariance

    @cached_property
    def _covariance(self) -> Floats:
        return self._inverse(_information(self.line, self.found.theta)[0])

    @property
    def coefficients(self) -> Floats:
        """(intercept, slope) in level or ln(level); then any floor and ceiling."""
        line = [-to_axis(self.location, self.log) / self.scale, 1 / self.scale]
        return np.array(line + [self.floor, self.ceiling] * self._has_asymptotes)

    @property
    def covariance(self) -> Floats:
        """Of `coefficients`: the inverse expected information, times the dispersion."""
        found, ends = self.found, _information(self.line, self.found.theta)[1]
        jacobian = np.vstack([np.zeros_like(ends), ends])[: len(self.coefficients)]
        jacobian[:2, :2] = [[1, -found.centre / found.spread], [0, 1 / found.spread]]
        return self.dispersion * jacobian @ self._covariance @ jacobian.T

    @cached_property
    def _log_tails(self) -> Floats:
        u = self.line.standardize(self.line.rows.level[: len(self.data)])
        return host_log_tails(
            self._bounded, np.asarray(self.found.theta[0] + self.found.theta[1] * u)
        )

    @property
    def df(self) -> int:
        return len(self.found.theta)

    @property
    def df_residual(self) -> int:
        return len(self.data) - self.df

    @property
    def aic(self) -> float:
        return 2 * (self.df - self.loglik)

    def describe(self) -> list[str]:
        """The method, the estimates and the goodness of fit, in a few lines."""
        axis = "ln(level)" if self.log else "level"
        ends = f", floor {self.floor:.4g}, ceiling {self.ceiling:.4g}" * self._has_asymptotes
        lines = [
            f"{self.link.name.capitalize()} fit in {axis} by {METHODS[self.method]}: "
            f"{self.data.responses.sum():.0f} responses in {self.data.trials.sum():.0f} trials",
            f"location {self.location:.6g}, scale {self.scale:.6g}"
            f"{' (falling)' if self.scale < 0 else ''}{ends}, log-likelihood {self.loglik:.6g}",
            self._scatter_sentence(),
        ]
        if self._controls:
            lines.append(
                f"{self._controls} controls at level 0 agree with the curve and are left out."
            )
        return lines

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        return [*self.describe(), "95% profile interval:"], self.quantile(0.5)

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
