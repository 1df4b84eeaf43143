"""The trimmed Spearman-Karber estimate of L50 (Hamilton, Russo and Thurston, 1977)."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from bquantal.core import checks
from bquantal.core.axis import Axis
from bquantal.core.errors import FitError
from bquantal.core.notes import Note
from bquantal.core.syntax import spelled
from bquantal.inference.model_free.method import TIE, Account, Ask, Method, Sample
from bquantal.inference.model_free.tally import Tally

_SIGN_TEST = Note(
    "no-partial-response",
    "the share leaps from none to all, which leaves no standard error, so the limits are the "
    "tested levels that a sign test rules out",
)


def _checked_trim(trim: Any) -> float:
    """NaN stands for none, so that a stated trim costs no compile."""
    if trim is None:
        return np.nan
    trim = checks.number("trim", trim)
    checks.require(0 <= trim < 0.5, "trim", trim, "give a share, from 0 to less than 0.5")
    return float(trim)


class Working(NamedTuple):
    """`smoothed` shares never fall. `adjusted` are those, as shares from floor to ceiling."""

    estimate: Any
    variance: Any
    trim: Any
    least_trim: Any
    tally: Tally
    smoothed: Any
    adjusted: Any


class SpearmanKarber(Method):
    """The mean threshold under the polygon through the shares, less `trim` of each tail.

    By default the trim is the least that the shares at the two ends allow.
    """

    trim: Any = eqx.field(default=None, converter=_checked_trim)

    name: ClassVar[str] = "spearman-karber"
    title: ClassVar[str] = "trimmed Spearman-Karber"
    interval: ClassVar[str] = "Hamilton"
    median_only: ClassVar[bool] = True
    takes_asymptotes: ClassVar[bool] = True

    def work(self, sample: Sample, p: Any) -> Working:
        tally = Tally.of(sample.rows)
        pool = tally.pools()
        smoothed = tally.pooled(pool).share[pool]
        adjusted = jnp.clip(sample.asymptotes.relative(smoothed), 0, 1)
        least = jnp.maximum(adjusted[0], 1 - adjusted[-1])
        trim = jnp.where(jnp.isnan(self.trim), least, self.trim)

        # The stretch of each side of the polygon that lies between the trims, from 0 to 1 along it.
        start, rise, width = adjusted[:-1], jnp.diff(adjusted), jnp.diff(tally.position)
        enters, leaves = (
            jnp.where(rise > 0, jnp.clip((cut - start) / rise, 0, 1), start < cut + slack)
            for cut, slack in ((trim, TIE), (1 - trim, -TIE))
        )
        length, middle = width * (leaves - enters) / (1 - 2 * trim), (enters + leaves) / 2
        above = length * (1 - trim - start - rise * middle)
        estimate = tally.position[0] + jnp.sum(width * enters + above)

        # Hamilton's variance is the delta method's. These are the slopes in each smoothed share.
        slopes = jnp.pad(length * (1 - middle), (0, 1)) + jnp.pad(length * middle, (1, 0))
        slopes /= sample.ends[1] - sample.ends[0]
        noise = jnp.where(tally.is_used, smoothed * (1 - smoothed) / tally.trials, 0)
        variance = slopes**2 @ noise
        for weights, of_end in zip((1 - adjusted, adjusted), sample.end_variances, strict=True):
            variance += (slopes @ weights) ** 2 * of_end
        variance = jnp.where(((adjusted > 0) & (adjusted < 1)).any(), variance, 0)
        estimate = jnp.where((least < 0.5 - TIE) & (least <= trim + TIE), estimate, jnp.nan)
        return Working(estimate, variance, trim, least, tally, smoothed, adjusted)

    def limits(self, working: Working, ask: Ask) -> tuple[Array, Array]:
        reach = -ndtri(ask.miss) * jnp.sqrt(working.variance)
        # Beyond L50, each trial has at most an even chance of the other side's outcome.
        tally, needed = working.tally, -jnp.log2(ask.miss)
        misses, responses = jnp.where(working.adjusted == jnp.array([[0], [1]]), tally.trials, 0)
        is_below = jnp.cumsum(misses[::-1])[::-1] >= needed
        is_above = jnp.cumsum(responses) >= needed
        lower = jnp.max(jnp.where(is_below, tally.position, -jnp.inf))
        upper = jnp.min(jnp.where(is_above, tally.position, jnp.inf))
        return (
            jnp.where(reach > 0, working.estimate - reach, lower),
            jnp.where(reach > 0, working.estimate + reach, upper),
        )

    def account(self, working: Working, axis: Axis) -> Account:
        self._require_estimate(working)
        tally, trim = working.tally, float(working.trim)
        mean, error = axis.x_at(working.estimate), np.sqrt(working.variance) or np.nan
        values = {"trim": trim, "mean": mean, "se": error}
        how = "the least that the end shares allow" if np.isnan(self.trim) else "as stated"
        lines = [f"Trim {100 * trim:.4g}% of each tail, {how}"]
        if axis.log:
            values |= {"log10": mean / np.log(10), "log10_se": error / np.log(10)}
        text = "log10 of L50 {log10:.6g}" if axis.log else "Mean {mean:.10g}"
        if working.variance:
            text += ", standard error " + ("{log10_se:.4g}" if axis.log else "{se:.4g}")
        notes = [] if working.variance else [_SIGN_TEST]
        share = tally.responses[: tally.count] / tally.trials[: tally.count]
        if not np.allclose(share, working.smoothed[: tally.count]):
            notes.append(Note("smoothed", "shares that went against the trend were pooled"))
        return Account(
            values,
            [*lines, text.format(**values)],
            tally.table(axis, smoothed=working.smoothed, adjusted=working.adjusted),
            notes,
            (tally.position[: tally.count], working.smoothed[: tally.count]),
        )

    def _require_estimate(self, working: Working) -> None:
        span = (
            f"the smoothed shares run from {working.adjusted[0]:.4g} to {working.adjusted[-1]:.4g}"
        )
        if working.least_trim >= 0.5 - TIE:
            raise FitError(
                f"No Spearman-Karber estimate exists: {span}, and so do not pass one half.",
                "not-reached",
                "Test a wider range of levels.",
            )
        if np.isnan(working.estimate):
            least = np.ceil(1e4 * (working.least_trim - TIE)) / 1e4
            raise FitError(
                f"A trim of {self.trim:g} is too small: {span}.",
                "trim",
                f"It needs at least {least:g}: give {spelled(trim=least)}, or leave the trim out.",
            )
