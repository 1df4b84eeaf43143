"""`bq.fit`: check the data, fit them, and turn a failure into a sentence."""

from typing import Any

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.compiling import compiled
from bquantal.core.curves import check_log_levels, from_axis, to_axis
from bquantal.core.data import Data
from bquantal.core.errors import FitError, InputError
from bquantal.core.links import LinkLike, as_link
from bquantal.core.rows import Rows
from bquantal.fitting.dispersion import Dispersion
from bquantal.fitting.line import Line, LineFit, fit_line
from bquantal.fitting.result import METHODS, Fit, profile

_fit_line = compiled(fit_line)


def fit(
    data: Data,
    link: LinkLike = "logit",
    *,
    log: bool = False,
    method: str = "mle",
    dispersion: float | None = None,
) -> Fit:
    """Fit P(response) = G((level - location) / scale).

    Args:
        data: One group of observations.
        link: "logit", "probit", "cloglog", "cauchit", or a `Link` of your own.
        log: Fit in ln(level). Rows at level 0 are then controls.
        method: "mle", or "firth" for the Jeffreys penalty, which needs no overlap.
        dispersion: The factor on the binomial variance. By default it is estimated where Pearson's
            test finds extra scatter, and is 1 otherwise.

    Raises:
        FitError: No maximum exists. The message says why, and what to do instead.
    """
    link, method = as_link(link), checks.one_of("method", method, METHODS)
    fixed = None if dispersion is None else Dispersion(checks.positive("dispersion", dispersion))
    used, controls = usable_rows(data, log)
    require_two_levels(used)
    rows = Rows.pack(to_axis(used.level, log), used.responses, used.trials)
    found = _fit_line(link, rows, method == "firth")
    line = Line(link, rows, found.centre, found.spread, method == "firth")
    if not found.found:
        raise FitError(_no_maximum(used, line, found, log))
    if controls and found.theta[1] < 0:
        raise InputError(
            f"The curve falls with level, so it predicts a response at level 0, but none of the "
            f"{controls} controls responded. Fit the rows above level 0 alone."
        )
    return Fit(used, line, found, log=bool(log), dispersion=fixed, controls=controls)


def usable_rows(data: Data, log: bool) -> tuple[Data, int]:
    """The rows that bear on the curve, and the number of controls set aside."""
    if not isinstance(data, Data):
        raise InputError(
            f"data is a {type(data).__name__}; build it with bq.Data(...) or bq.read(...)."
        )
    if len(data.group_names) > 1:
        names = ", ".join(map(str, data.group_names[:5]))
        raise InputError(
            f"The data hold {len(data.group_names)} groups ({names}), and groups are never "
            "pooled. Fit one group at a time."
        )
    keep, controls = data.trials > 0, 0
    if log:
        check_log_levels(data.level)
        is_control = data.level == 0
        checks.require_rows(
            ~is_control | (data.responses == 0),
            "responses",
            data.responses,
            "controls at level 0 responded, which needs a curve with a floor. That is not "
            "supported, and dropping them would bias L_p",
        )
        keep, controls = keep & ~is_control, int(data.trials[is_control].sum())
    if keep.all():
        return data, controls
    return jax.tree.map(lambda values: values[keep], data), controls


def require_two_levels(data: Data) -> None:
    if not len(data):
        raise InputError("The data have no trials to fit.")
    if data.level.min() == data.level.max():
        raise InputError(
            f"Every row, from row 1 to row {len(data)}, has the single level "
            f"{data.level[0]:.12g}. A curve needs at least two distinct levels."
        )


def _no_maximum(data: Data, line: Line, found: LineFit, log: bool) -> str:
    def shown(position: Any, digits: int = 10) -> str:
        return f"{from_axis(position, log):.{digits}g}"

    overlap = found.overlap
    if not overlap.both_outcomes:
        outcome = "responded" if data.responses.any() else "failed to respond"
        return (
            f"No maximum-likelihood estimate exists: all {data.trials.sum():g} trials {outcome}, "
            f"from level {data.level.min():.10g} to {data.level.max():.10g}. Test until both "
            'outcomes appear; method="firth" needs both too. bq.posterior answers from a prior.'
        )
    if found.converged:
        return (
            "The fitted slope is zero: the share responding has no trend with level, so no L_p "
            "exists. Test a wider range of levels."
        )
    if overlap.exists or line.firth:
        return (
            f"The {line.link.name} fit did not converge. Check that the link's log_cdf and log_sf "
            "are finite and smooth, and that no level is mistyped."
        )
    end, start = overlap.edges
    gap = (
        f"both outcomes occur only at level {shown(start)}"
        if start == end
        else f"the outcome changes in the gap from {shown(start)} to {shown(end)}"
    )
    lower, upper, _ = profile(line, found, 0.5, Dispersion().cutoff(0.95))[1:]
    limits = ""
    if np.isfinite(lower) or np.isfinite(upper):
        digits = 5 + int(np.log10(max(1, abs(found.centre) / found.spread / 100)))
        limits = (
            f" The 95% profile limits of L50 are {shown(lower, digits)} and {shown(upper, digits)}."
        )
    return (
        f"No maximum-likelihood estimate exists: the data have no overlap ({gap}).{limits} "
        'For an estimate, use method="firth" or bq.posterior.'
    )
