"""`bq.allocate`: the levels of a fixed assay, and the trials at each."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import LINKS
from bquantal.core.notes import Note
from bquantal.core.syntax import option
from bquantal.designs.allocation import MAX_TRIALS, Allocation, as_allocation
from bquantal.designs.apparatus import Apparatus, as_levels, as_resolution
from bquantal.studies.allocation.criterion import Criterion, gains
from bquantal.studies.allocation.curves import Curves
from bquantal.studies.allocation.rounding import Rules, positions_of, rounded
from bquantal.studies.allocation.shares import Search

MAX_LEVELS, MAX_TARGETS = 30, 100
_ONE_LEVEL = Note(
    "too-few-levels",
    "this is best only if the curve is right, and no curve can be fitted to it: ask for a number "
    "of levels, or plan for a prior",
)


def allocate(
    curve: Any,
    p: Any = 0.5,
    *,
    trials: int | None = None,
    levels: Any = None,
    least: int | None = None,
    limits: Any = None,
    resolution: float | None = None,
    available: Any = None,
    floor: Any = None,
    ceiling: Any = None,
    link: Any = None,
    log: bool | None = None,
    plan: Any = None,
) -> pd.DataFrame:
    """The levels, and the whole numbers of trials, that estimate L_p best.

    Args:
        curve: A `Curve` or a link's fit. Or a prior, a posterior or `truths.Drawn` to average over.
        p: One share or several, whose variances are added up; or "curve" for D-optimality.
        trials: In all, with any controls. By default those of `plan`.
        levels: How many, besides controls. They then span at least the curve's interquartile
            range, and none crowds another. By default as many as pay. A list is `available`.
        least: The fewest trials at a level. With `levels`, by default half an even share, unless
            the two levels asked for are the best two.
        limits, resolution, available: The apparatus, as for a design: the lowest and highest level,
            and a step or a list of the levels that can be set.
        floor, ceiling: A number, or "estimate" if the analysis will. By default as in `curve`. With
            `log`, estimating the end that level 0 shows adds controls there.
        link, log: For a prior that does not have them.
        plan: Your own allocation, in any form that `designs.Fixed` takes, to be rated.

    Returns:
        A table of level and trials. Its `attrs` have `efficiency`, and `plan_efficiency` for your
        plan: the share of its trials that the best allocation on this apparatus would need for the
        same precision. They also have `standard_error` for each p, and `notes`.
    """
    curves = Curves.of(curve, link, log, floor, ceiling)
    targets, axis = _targets(p), curves.axis
    own = None if plan is None else as_allocation(plan, axis.log, "plan")
    if np.ndim(levels):
        checks.require(available is None, "levels", levels, "with available, give a number")
        levels, available = None, levels
    apparatus = Apparatus(
        checks.limits("limits", limits), as_resolution(resolution), as_levels(available), axis.log
    )
    apparatus.check()
    criterion = Criterion(curves, targets)
    total = float(own.trials.sum()) if trials is None and own else trials
    count, rules = _rules(criterion, apparatus, total, levels, least)

    search = Search(criterion, *positions_of(np.array(apparatus.ends), axis))
    ideal = search.unconstrained()
    best = rounded(criterion, apparatus, ideal, Rules(MAX_TRIALS))
    _require_informative(criterion, best, apparatus)
    if count is not None:
        if least is None and (count > 2 or len(best.level) < criterion.parameters):
            # Or the levels that do not pay would get one trial each.
            rules = rules._replace(
                least=max(rules.trials // (2 * (count + len(search.controls))), 1)
            )
        quartiles = host_quantiles(curves.link, np.array([0.25, 0.75]))
        rules = rules._replace(gap=min(np.ptp(quartiles), search.width / 2) / (count - 1))
        ideal = search.with_levels(count, rules.gap or 0, rules.least / rules.trials)
    elif len(ideal.shares) * rules.least > rules.trials:
        ideal = search.unconstrained(rules.trials // rules.least - len(search.controls))
    found = rounded(criterion, apparatus, ideal, rules)
    return _table(criterion, targets, found, best, own)


def _targets(p: Any) -> Floats | None:
    if isinstance(p, str):
        checks.one_of("p", p, ["curve"])
        return None
    shares = checks.probabilities("p", p)
    checks.whole("The number of p", len(shares), 1, MAX_TARGETS)
    return shares


def _rules(
    criterion: Criterion, apparatus: Apparatus, trials: Any, levels: Any, least: Any
) -> tuple[int | None, Rules]:
    if trials is None:
        raise InputError(f"Give {option('trials')}, the number of specimens in all.")
    total, controls = checks.whole("trials", trials, 1, MAX_TRIALS), criterion.curves.need_controls
    needed = criterion.parameters - controls
    count = None if levels is None else checks.whole("levels", levels, needed, MAX_LEVELS)
    rows, settable = (count or needed) + controls, apparatus.settings
    rule = f"the apparatus can set only {settable:g} within its limits"
    checks.require(settable >= (count or needed), "The number of levels", count or needed, rule)
    fewest = 1 if least is None else checks.whole("least", least, 1, MAX_TRIALS)
    rule = f"{rows} levels{', controls included,' * controls} need at least {rows * fewest}"
    checks.require(total >= rows * fewest, "trials", total, rule)
    return count, Rules(total, fewest)


def _require_informative(criterion: Criterion, best: Allocation, apparatus: Apparatus) -> None:
    """Most of what is known at the end must come from the trials."""
    scores = criterion.scores(positions_of(best.level, criterion.curves.axis))
    shares = best.trials / best.trials.sum()
    if shares @ gains(scores, criterion.assess(scores, shares)[1]) < 0.5:
        lowest, highest = apparatus.ends
        raise InputError(
            f"Levels that can be set from {lowest:g} to {highest:g} would show almost nothing of "
            "L_p. Check the limits, the resolution and the curve, or narrow the prior."
        )


def _table(
    criterion: Criterion,
    targets: Floats | None,
    found: Allocation,
    best: Allocation,
    own: Allocation | None,
) -> pd.DataFrame:
    curves, axis = criterion.curves, criterion.curves.axis

    def loss(each: Allocation) -> float:
        return criterion.loss(positions_of(each.level, axis), each.trials)

    table = pd.DataFrame({"level": found.level, "trials": found.trials.astype(int)})
    lowest = min(loss(best), loss(found))
    table.attrs["efficiency"] = math.exp(lowest - loss(found))
    if own:
        table.attrs["plan_efficiency"] = math.exp(lowest - loss(own))
    if targets is not None:
        errors = criterion.standard_errors(positions_of(found.level, axis), found.trials)
        table.attrs["standard_error"] = dict(zip(targets.tolist(), errors, strict=True))
    table.attrs["notes"] = [_ONE_LEVEL] * (len(table) < criterion.parameters)
    # What `designs.Fixed` takes as its defaults.
    table.attrs["design"] = {
        "p": 0.5 if targets is None else float(targets[0]),
        "link": curves.link.name if curves.link in LINKS.values() else curves.link,
        "log": axis.log,
        "levels": found.level.tolist(),
        "location": float(axis.level_at(0.0)),
        "scale": axis.unit if curves.rise else -axis.unit,
        **curves.asymptotes._asdict(),
    }
    return table
