"""The estimate of a live test, as a table with its caveats."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

from bquantal.core import checks, notes
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import as_link
from bquantal.core.notes import Note
from bquantal.core.syntax import spelled
from bquantal.core.table import Confidence, add_chances, estimate_table, level_ends
from bquantal.designs.estimators import ESTIMATORS, INTERVALS, Estimate, Estimator, interval_for
from bquantal.designs.protocol import Driven
from bquantal.inference.bayes import prior_check
from bquantal.inference.bayes.grid import layered
from bquantal.inference.model_free.catalogue import MODEL_FREE
from bquantal.inference.model_free.inference import OWN, ModelFree
from bquantal.inference.problem import Options, prepare
from bquantal.lab import crossings
from bquantal.lab.driver import Driver
from bquantal.lab.estimating import estimate_by
from bquantal.lab.remarks import remarks
from bquantal.lab.runs import as_data
from bquantal.simulation.calibration.limits import CalibratedRuns


class Choice(NamedTuple):
    """An estimator and its settings. `is_explicit` if it was named in this very call."""

    name: str | None
    settings: Mapping[str, Any] | None
    is_explicit: bool


def table(
    driver: Driver,
    calibrated: CalibratedRuns,
    chosen: Choice,
    asked: Confidence,
    p: Any,
    interval: str | None,
    requirement: float | None,
    absolute: bool,
) -> pd.DataFrame:
    design, state, runs = driver.design, driver.state, calibrated.runs
    data = as_data(driver.runs)
    given = design.targets if p is None else checks.probabilities("p", p).tolist()
    if design.first_crossing:
        methods = [
            Estimator.of(
                design, chosen.name, asked.two_sided, requirement, each, interval, chosen.settings
            )
            for each in given
        ]
        return crossings.table(driver, methods[0], asked, remarks(driver))
    # For each p, its share of the way from floor to ceiling; then the least and the most.
    shares = _shares(driver, given, asked) if absolute else [[each] for each in given]
    name = chosen.name or design.default_estimator
    interval = interval_for(design, name, interval)
    if chosen.name is None and name == "design" and shares != [[each] for each in design.targets]:
        name = "mle" if design.asymptotes.are_plain else "posterior"

    settings = chosen.settings

    def by(name: str, share: float) -> tuple[Estimator, Estimate]:
        # The posterior's own limits show how far the runs have moved it from the prior.
        own = {"posterior": "credible"}.get(name) if interval == "calibrated" else interval
        method = Estimator.of(
            design, name, asked.two_sided if own else None, requirement, share, own, settings
        )
        return method, estimate_by(method, design, state, runs)

    general, working = remarks(driver), None
    if name != "posterior":
        reached = [each[0] for each in shares if 0 < each[0] < 1] or given
        first, found = by(name, design.targets[0] if name == "design" else reached[0])
        if first.method:
            working, of_working = _working(design, first, data, chosen.is_explicit)
            general += of_working
        if math.isnan(found.level):
            text = f"no estimate by {ESTIMATORS[name]} yet, so this is the posterior's"
            general.append(Note("posterior-instead", text))
            name, settings, working = "posterior", None, None
            interval = "credible" if interval == OWN else interval
    kind = f"uncalibrated {MODEL_FREE[name].interval}" if interval == OWN else INTERVALS[interval]
    if not design.asymptotes.are_plain:
        general.append(notes.ABSOLUTE if absolute else notes.RELATIVE)

    if interval == "calibrated":
        general += calibrated.notes

    def row(shares: list[float]) -> tuple[Estimate, list[Note]]:
        if not 0 < shares[0] < 1:
            return Estimate(*[np.nan] * 5), [notes.NEVER_REACHED]
        method, found = by(name, shares[0])
        remarked = _prior_notes(design, method, data, found)
        if interval == "calibrated":
            lower, upper, of_limits = calibrated.level(shares, asked)
            remarked += of_limits
        else:
            edges = level_ends(design.log)[:: 1 if (design.scale or 1) > 0 else -1]
            spans = [by(name, s)[1][1:3] if 0 < s < 1 else [edges[s > 0]] for s in shares[1:]]
            lower, upper = (pick(chain(found[1:3], *spans)) for pick in (min, max))
        found = found._replace(lower=lower, upper=upper)
        if not data.has_both_outcomes:
            return found, [*remarked, notes.ONE_OUTCOME]
        return found, remarked + _on_level(found, data, method.log)

    rows, row_notes = zip(*map(row, shares), strict=True)
    table = estimate_table(
        np.array(given),
        [found[:3] for found in rows],
        [general + own for own in row_notes],
        asked.label(ESTIMATORS[name], kind),
        asked.side,
        level_ends(design.log),
    )
    if requirement is not None:
        add_chances(table, np.array([found.chance_below for found in rows]))
    if working:
        table.attrs["working"] = working
    return table


def _working(
    design: Driven, estimator: Estimator, data: Data, is_explicit: bool
) -> tuple[dict[str, float] | None, list[Note]]:
    """A model-free estimator's values and notes, or why it has none."""
    assert estimator.method is not None
    floor, ceiling = (None if isinstance(end, str) else end for end in design.asymptotes)
    falls = None if design.scale is None else bool(design.scale < 0)
    options = Options(estimator.link, None, estimator.log, floor, ceiling, falls=falls)
    try:
        found = ModelFree(prepare(data, options), estimator.method, estimator.p, estimator.p)
    except BquantalError as error:
        # More runs cannot mend unequal steps. The test's own summary must still print.
        if is_explicit and error.code == "unequal-steps":
            raise
        return None, [Note(error.code, error.cause.rstrip("."))] * data.has_both_outcomes
    return found.working, found.notes


def _shares(driver: Driver, chances: list[float], asked: Confidence) -> list[list[float]]:
    """Each chance as a share of the way from floor to ceiling. If those are unknown, that is the
    posterior median, followed by the ends of its interval."""
    design = driver.design
    if not design.asymptotes.estimated:
        return [[float(design.asymptotes.relative(chance))] for chance in chances]
    rule = "the design must keep a posterior of its unknown floor or ceiling"
    checks.require(design.posterior is not None, "absolute", True, rule)
    layers = layered(as_link(design.link), design.asymptotes).asymptotes
    weights = softmax(_layer_masses(design, driver.state))
    return [
        np.quantile(
            layers.relative(chance).ravel(), asked.chances, weights=weights, method="inverted_cdf"
        ).tolist()
        for chance in chances
    ]


@compiled
def _layer_masses(design: Driven, state: Any) -> Any:
    return jax.nn.logsumexp(design.posterior(state).layers, axis=(1, 2))


def _on_level(row: Any, data: Data, log: bool) -> list[Note]:
    if math.isnan(row.level):
        return [Note("no-estimate", "this estimator has no answer for this p")]
    is_open = row.upper == math.inf or row.lower == level_ends(log)[0]
    other_ray = math.nan if row.other_ray is None else row.other_ray
    found = notes.on_level(row.level, (data.level.min(), data.level.max()), is_open, other_ray)
    if not row.lower <= row.level <= row.upper:
        others = " or ".join(spelled(estimator=name) for name in ("mle", "posterior"))
        text = f"the runs rule this estimate out: use {others}"
        found.append(Note("ruled-out", text))
    return found


def _prior_notes(design: Driven, method: Estimator, data: Data, found: Any) -> list[Note]:
    if method.name != "posterior" or method.density is None or not len(data):
        return []
    location, log_scale = method.density.draw(np.random.default_rng(0), 4000)
    if design.asymptotes.are_plain and prior_check.contradicts(
        data, design.guess, location, log_scale
    ):
        return [prior_check.CONTRADICTED]
    z = host_quantiles(method.link, np.array([method.p]))
    before = design.guess.level_at(location + z * np.exp(log_scale))
    return [prior_check.BARELY_MOVED] * (
        method.interval == "credible"
        and prior_check.barely_moved(
            before, found.lower, found.upper, method.confidence, method.log
        )
    )
