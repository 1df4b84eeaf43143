"""Why a fit has no maximum, in a sentence that names the way on."""

from typing import Any

import numpy as np

from bquantal.core.axis import from_axis
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.inference.likelihood.line import Line, LineFit
from bquantal.inference.likelihood.tangents import Limits, profile_limits
from bquantal.inference.scatter import Dispersion


def level_range(data: Data, log: bool = False) -> tuple[float, float]:
    """The lowest and highest level, controls aside. They must differ."""
    level = data.level[data.level > 0] if log else data.level
    if not len(level):
        raise InputError(f"The data have no trials to fit{' above level 0' if log else ''}.")
    lowest, highest = level.min(), level.max()
    if lowest == highest:
        raise InputError(
            f"Every row, from row 1 to row {len(level)}, has the single level "
            f"{level[0]:.12g}. A curve needs at least two distinct levels."
        )
    return lowest, highest


@compiled
def _median_limits(line: Line, found: LineFit, cutoff: Any) -> Limits:
    return profile_limits(line, found, line.link.quantile(0.5), cutoff)


def no_maximum(data: Data, line: Line, found: LineFit, log: bool) -> str:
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
    if not line.runs_from_0_to_1:
        return (
            "No maximum-likelihood estimate exists: the best curve between the floor and the "
            "ceiling is a step, or is flat. Test more levels where the share changes, or use "
            "bq.posterior."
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
    lower, upper, _ = _median_limits(line, found, Dispersion().cutoff(0.95))
    limits = ""
    if np.isfinite(lower) or np.isfinite(upper):
        digits = 5 + int(np.log10(np.maximum(1, abs(found.centre) / found.spread / 100)))
        limits = (
            f" The 95% profile limits of L50 are {shown(lower, digits)} and {shown(upper, digits)}."
        )
    return (
        f"No maximum-likelihood estimate exists: the data have no overlap ({gap}).{limits} "
        'For an estimate, use method="firth" or bq.posterior.'
    )
