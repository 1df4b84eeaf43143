"""The estimate and the interval that a live test had after each of its runs."""

import math
from typing import Any

import jax
import numpy as np
import pandas as pd

from bquantal.core.table import Confidence
from bquantal.designs.estimators import Estimator, interval_for
from bquantal.inference.calibrated.cutoffs import Cutoffs
from bquantal.inference.model_free.inference import OWN
from bquantal.lab.course import Course
from bquantal.lab.driver import Driver
from bquantal.lab.estimating import estimate_by
from bquantal.lab.record import Run
from bquantal.lab.runs import as_rows
from bquantal.simulation.calibration.limits import CalibratedRuns

# Only lengths this far apart are calibrated. Cutoffs change slowly, and are interpolated between.
_RUNG = 1.4


def history_table(course: Course, asked: Confidence, interval: str | None) -> pd.DataFrame:
    runs = course.record.runs
    table = pd.DataFrame(runs, columns=Run._fields)
    table = table.join(_running_estimates(course, asked, interval))
    return table.set_axis(pd.RangeIndex(1, len(runs) + 1, name="run"))


def with_every_event(history: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """The events, with the estimates beside the runs that stand."""
    stands = events["event"].isin(["run", "earlier run"]) & (events["status"] != "undone")
    running = history.drop(columns=list(Run._fields)).set_axis(events.index[stands])
    return events.join(running).fillna({"estimator": ""})


def _running_estimates(course: Course, asked: Confidence, interval: str | None) -> pd.DataFrame:
    """The estimate after each run, its limits, and the estimator that gave them."""
    driver, estimator, whole = course.driver, course.estimator, course.calibrated_runs()
    design, rows = driver.design, []
    interval = interval_for(design, estimator or design.default_estimator, interval)
    limits: Any = {"confidence": asked.level, "interval": interval}
    limits = {} if interval == "calibrated" else limits
    own = Estimator.of(design, estimator, **limits)
    methods = [own]
    if not design.first_crossing:
        instead = limits | {"interval": "credible"} if interval == OWN else limits
        methods.append(Estimator.of(design, "posterior", **instead))
    ladder = None if limits else _Ladder(whole, own.p, asked.miss, len(driver.runs))
    replay = Driver(design, driver.seed)
    for count in range(1, len(driver.runs) + 1):
        replay = replay.following(driver.runs[:count], driver.restart_at)
        runs = as_rows(replay.runs)
        for method in methods:
            found = estimate_by(method, design, replay.state, runs)
            if not math.isnan(found.level):
                break
        bounds = found[1:3]
        if ladder:
            cutoffs = ladder.at(count) if count < len(driver.runs) else None
            bounds = whole._replace(runs=runs).level([own.p], asked, cutoffs)[:2]
        rows.append([found.level, *bounds, method.name])
    table = pd.DataFrame(rows, columns=["estimate", "lower", "upper", "estimator"])
    return table.astype({"estimate": float, "lower": float, "upper": float})


class _Ladder:
    def __init__(self, whole: CalibratedRuns, p: float, miss: float, runs: int) -> None:
        steps = np.arange(math.log(max(runs, 3) / 2, _RUNG) + 1)
        self._runs = np.unique(np.maximum(runs / _RUNG**steps, 2).round())
        # The longest first, since the shorter are its first runs.
        found = [whole.calibration.level_cutoffs(p, miss, int(n)) for n in self._runs[::-1]]
        self._cutoffs = found[::-1]

    def at(self, runs: int) -> Cutoffs:
        place = float(np.interp(runs, self._runs, range(len(self._runs))))
        pair = self._cutoffs[math.floor(place)], self._cutoffs[math.ceil(place)]
        return jax.tree.map(lambda first, second: first + place % 1 * (second - first), *pair)
