"""The estimate of a live test, as a table with its caveats."""

import math
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks, notes
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.evaluation import host_quantiles
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.core.table import Confidence, estimate_table, level_ends
from bquantal.designs.apparatus import Apparatus
from bquantal.designs.estimators import (
    ESTIMATORS,
    Estimate,
    Estimator,
)
from bquantal.designs.protocol import Driven
from bquantal.designs.stopping import Stop, Watch
from bquantal.inference.bayes import prior_check
from bquantal.lab.driver import Driver
from bquantal.lab.record import as_data, as_rows

_STUCK_RUNS, _UNLIKELY = 3, 0.02
# In standard errors of the trend.
_WRONG_WAY = 2.3

_nearest = compiled(Apparatus.nearest)


@compiled
def _estimate(estimator: Estimator, design: Driven, state: Any, runs: Rows) -> Estimate:
    return estimator(design, state, runs)


@compiled
def _stops(watch: Watch, design: Driven, state: Any, runs: Rows) -> Any:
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
        replay = replay.following(driver.runs[:count], driver.restart_at)
        for method in (own, fallback):
            found = _estimate(method, design, replay.state, as_rows(replay.runs))
            if not math.isnan(found.level):
                break
        rows.append([*found[:3], method.name])
    return pd.DataFrame(rows, columns=["estimate", "lower", "upper", "estimator"])


def table(
    driver: Driver,
    estimator: str | None,
    confidence: float,
    p: Any,
    requirement: float | None,
    side: str,
) -> pd.DataFrame:
    design, state, runs = driver.design, driver.state, as_rows(driver.runs)
    data, asked = as_data(driver.runs), Confidence.of(confidence, side)
    shares = design.targets if p is None else checks.probabilities("p", p).tolist()
    name = estimator or design.default_estimator
    if estimator is None and name == "design" and shares != design.targets:
        name = "mle"

    def by(name: str) -> tuple[Estimator, list[Estimate]]:
        methods = [Estimator.of(design, name, asked.two_sided, requirement, p) for p in shares]
        return methods[0], [_estimate(method, design, state, runs) for method in methods]

    method, found = by(name)
    general = remarks(driver)
    if name != "posterior" and math.isnan(found[0].level):
        text = f"no estimate by {ESTIMATORS[name]} yet, so this is the posterior's"
        general.append(Note("posterior-instead", text))
        method, found = by("posterior")
    row_notes = [
        general
        + of_prior
        + (_on_level(row, data, method.log) if data.has_both_outcomes else [notes.ONE_OUTCOME])
        for row, of_prior in zip(
            found, _prior_notes(design, method, data, shares, found), strict=True
        )
    ]
    label = asked.label(
        ESTIMATORS[method.name], "credible" if method.name == "posterior" else "profile"
    )
    limits, ends = [row[:3] for row in found], level_ends(method.log)
    table = estimate_table(np.array(shares), limits, row_notes, label, side, ends)
    if requirement is not None:
        below = np.array([row.chance_below for row in found])
        table.insert(4, "chance_below", below)
        table.insert(5, "chance_above", 1 - below)
    return table


def remarks(driver: Driver) -> list[Note]:
    """Signs that the test's settings, or its last entry, are wrong."""
    design = driver.design
    if not driver.runs or design.apparatus is None:
        return []
    found, level, (lowest, highest) = (
        _stalls(driver),
        driver.runs[-1].level,
        design.apparatus.limits,
    )
    if not lowest <= level <= highest:
        found.append(Note("outside-limits", f"the last level, {level:g}, is outside the limits"))
    if np.sign(design.scale) * as_data(driver.runs).trend() < -_WRONG_WAY:
        seen, assumed = ("fall", "rising") if design.scale > 0 else ("rise", "falling")
        text = (
            f"responses {seen} with level, but the design assumes a {assumed} curve: "
            "change the sign of its scale"
        )
        found.append(Note("wrong-direction", text))
    return found


def _stalls(driver: Driver) -> list[Note]:
    """The last runs were alike at one level, and the design stays there."""
    design, apparatus = driver.design, driver.design.apparatus
    level, response = last = driver.runs[-1][:2]
    alike = sum(1 for _ in takewhile(lambda run: run[:2] == last, reversed(driver.runs)))
    if alike < _STUCK_RUNS or level != driver.proposal:
        return []
    upward = (response == 0) == (design.scale > 0)
    if level == _nearest(apparatus, math.inf if upward else -math.inf):
        side = "upper" if upward else "lower"
        return [Note("stuck", f"stuck at the {side} limit, {level:g}: L_p may lie beyond it")]
    chance = max(p if response else 1 - p for p in design.targets)
    is_coarse = apparatus.levels is not None or apparatus.resolution > 0
    text = (
        f"{alike} runs alike at {level:g}: the guessed scale may be too small for the gaps "
        "between the levels that can be set"
    )
    return [Note("stuck", text)] if is_coarse and chance**alike < _UNLIKELY else []


def _on_level(row: Any, data: Data, log: bool) -> list[Note]:
    is_open = row.upper == math.inf or row.lower == level_ends(log)[0]
    other_ray = math.nan if row.other_ray is None else row.other_ray
    found = notes.on_level(row.level, (data.level.min(), data.level.max()), is_open, other_ray)
    if not row.lower <= row.level <= row.upper:
        text = 'the runs rule this estimate out: use estimator="mle" or "posterior"'
        found.append(Note("ruled-out", text))
    return found


def _prior_notes(
    design: Driven, method: Estimator, data: Data, shares: list[float], found: list[Any]
) -> list[list[Note]]:
    if method.name != "posterior" or method.density is None or not len(data):
        return [[] for _ in found]
    location, log_scale = method.density.draw(np.random.default_rng(0), 4000)
    if design.asymptotes.are_plain and prior_check.contradicts(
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
