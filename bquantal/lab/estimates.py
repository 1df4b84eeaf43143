"""The estimate of a live test, as a table with its caveats."""

import math
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.rows import Rows
from bquantal.core.table import (
    caveats,
    interval_label,
    keep_side,
    level_ends,
    quantile_table,
    two_sided_confidence,
)
from bquantal.designs.apparatus import Apparatus
from bquantal.designs.estimators import (
    ESTIMATORS,
    Estimate,
    Estimator,
    design_density,
    has_asymptotes,
    targets,
)
from bquantal.designs.stopping import Stop, Watch
from bquantal.inference.bayes import prior_check
from bquantal.lab.driver import Driver
from bquantal.lab.record import as_data, as_rows
from bquantal.models.evaluation import host_quantiles

_STUCK_RUNS, _UNLIKELY = 3, 0.02
# In standard errors of the trend.
_WRONG_WAY = 2.3

_nearest = compiled(Apparatus.nearest)


@compiled
def _estimate(estimator: Estimator, design: Any, state: Any, runs: Rows) -> Estimate:
    return estimator(design, state, runs)


@compiled
def _stops(watch: Watch, design: Any, state: Any, runs: Rows) -> Any:
    return watch(design, state, runs)


def stops(rule: Stop, estimator: str | None, driver: Driver) -> bool:
    return bool(
        _stops(
            rule.watching(driver.design, estimator),
            driver.design,
            driver.state,
            as_rows(driver.runs),
        )
    )


def running_estimates(driver: Driver, estimator: str | None, confidence: float) -> pd.DataFrame:
    """The estimate after each run, its limits, and the estimator that gave them."""
    design, rows = driver.design, []
    own, fallback = (Estimator.of(design, name, confidence) for name in (estimator, "posterior"))
    replay = Driver(design, driver.seed)
    for count in range(1, len(driver.runs) + 1):
        replay = replay.following(driver.runs[:count], driver.out_of_step)
        for method in (own, fallback):
            found = _estimate(method, design, replay.state, as_rows(replay.runs))
            if not math.isnan(found.level):
                break
        rows.append([*found[:3], method.name])
    return pd.DataFrame(rows, columns=["estimate", "lower", "upper", "estimator"])


def estimate_table(
    driver: Driver,
    estimator: str | None,
    confidence: float,
    p: Any,
    requirement: float | None,
    side: str,
) -> pd.DataFrame:
    design, state, runs = driver.design, driver.state, as_rows(driver.runs)
    data = as_data(driver.runs)
    shares = targets(design) if p is None else checks.probabilities("p", p).tolist()
    name = estimator or getattr(design, "default_estimator", "design")
    if estimator is None and name == "design" and shares != targets(design):
        name = "mle"

    def by(name: str) -> tuple[Estimator, list[Estimate]]:
        methods = [
            Estimator.of(design, name, two_sided_confidence(confidence, side), requirement, p)
            for p in shares
        ]
        return methods[0], [_estimate(method, design, state, runs) for method in methods]

    method, found = by(name)
    general = remarks(driver)
    if name != "posterior" and math.isnan(found[0].level):
        general.append(f"no estimate by {ESTIMATORS[name]} yet, so this is the posterior's")
        method, found = by("posterior")
    mixed = 0 < data.responses.sum() < len(data)
    if not mixed:
        general.append("rests on the prior: both outcomes have not been seen")
    rows = zip(found, _prior_notes(design, method, data, shares, found), strict=True)
    notes = [
        general + extra + (_caveats(row, data, method.log) if mixed else []) for row, extra in rows
    ]
    estimate, lower, upper = np.array([row[:3] for row in found]).T
    kind = "credible" if method.name == "posterior" else "profile"
    table = quantile_table(
        np.array(shares),
        estimate,
        lower,
        upper,
        notes=["; ".join(row) for row in notes],
        method=f"{ESTIMATORS[method.name]}, {interval_label(confidence, kind, side)}",
    )
    if requirement is not None:
        below = np.array([row.chance_below for row in found])
        table.insert(4, "chance_below", below)
        table.insert(5, "chance_above", 1 - below)
    return keep_side(table, side, level_ends(method.log))


def remarks(driver: Driver) -> list[str]:
    """Signs that the test's settings, or its last entry, are wrong."""
    design: Any = driver.design
    if not driver.runs or not hasattr(design, "apparatus"):
        return []
    found, level = _stalls(driver), driver.runs[-1].level
    if not design.limits[0] <= level <= design.limits[1]:
        found.append(f"the last level, {level:g}, is outside the limits")
    if np.sign(design.scale) * prior_check.trend(as_data(driver.runs)) < -_WRONG_WAY:
        seen, assumed = ("fall", "rising") if design.scale > 0 else ("rise", "falling")
        found.append(
            f"responses {seen} with level, but the design assumes a {assumed} curve: "
            "change the sign of its scale"
        )
    return found


def _stalls(driver: Driver) -> list[str]:
    """The last runs were alike at one level, and the design stays there."""
    design: Any = driver.design
    level, response = last = driver.runs[-1][:2]
    alike = sum(1 for _ in takewhile(lambda run: run[:2] == last, reversed(driver.runs)))
    if alike < _STUCK_RUNS or level != driver.proposal:
        return []
    upward = (response == 0) == (design.scale > 0)
    if level == _nearest(design.apparatus, math.inf if upward else -math.inf):
        side = "upper" if upward else "lower"
        return [f"stuck at the {side} limit, {level:g}: L_p may lie beyond it"]
    chance = max(p if response else 1 - p for p in targets(design))
    is_coarse = design.levels is not None or design.resolution > 0
    if is_coarse and chance**alike < _UNLIKELY:
        return [
            f"{alike} runs alike at {level:g}: the guessed scale may be too small for the gaps "
            "between the levels that can be set"
        ]
    return []


def _caveats(row: Any, data: Data, log: bool) -> list[str]:
    is_open = row.upper == math.inf or row.lower == (0 if log else -math.inf)
    other_ray = math.nan if row.other_ray is None else row.other_ray
    notes = caveats(row.level, (data.level.min(), data.level.max()), is_open, other_ray)
    if not row.lower <= row.level <= row.upper:
        notes.append('the runs rule this estimate out: use estimator="mle" or "posterior"')
    return notes


def _prior_notes(
    design: Any, method: Estimator, data: Data, shares: list[float], found: list[Any]
) -> list[list[str]]:
    if method.name != "posterior" or not hasattr(design, "guess") or not len(data):
        return [[] for _ in found]
    location, log_scale = design_density(design).draw(np.random.default_rng(0), 4000)
    if not has_asymptotes(design) and prior_check.contradicts(
        data, design.guess, location, log_scale
    ):
        return [[prior_check.CONTRADICTED] for _ in found]
    z = host_quantiles(method.link, np.array(shares))
    before = design.guess.level_at(location + z[:, None] * np.exp(log_scale))
    return [
        [prior_check.BARELY_MOVED]
        * prior_check.barely_moved(levels, row.lower, row.upper, method.confidence, method.log)
        for levels, row in zip(before, found, strict=True)
    ]
