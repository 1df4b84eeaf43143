"""A live test's stopping rule, whose calibration is kept in the journal."""

from dataclasses import replace
from typing import Any

import numpy as np

from bquantal.core.compiling import compiled
from bquantal.designs.stopping import Verdict, Watch
from bquantal.inference.calibrated.cutoffs import Chart, Cutoffs
from bquantal.lab.driver import Driver
from bquantal.lab.record import as_rows
from bquantal.lab.settings import to_json

_judge = compiled(Watch.__call__)


def verdict(watch: Watch, driver: Driver) -> Verdict:
    """Runs beyond the last that the rule allows change nothing: its error rate would not hold."""
    if len(driver.runs) > watch.last_run:
        driver = driver.following(driver.runs[: int(watch.last_run)], driver.restart_at)
    return _judge(watch, driver.design, driver.state, as_rows(driver.runs))


def calibration_to_json(watch: Watch) -> dict[str, Any]:
    stored = {"thresholds": to_json(watch.thresholds)}
    if watch.cutoffs is not None:
        chart, table, _, miss = watch.cutoffs
        stored |= {"chart": to_json(list(chart)), "cutoffs": to_json(table), "miss": to_json(miss)}
    return stored


def with_calibration(watch: Watch, stored: dict[str, Any]) -> Watch:
    arrays = {name: None if values is None else np.array(values) for name, values in stored.items()}
    if (table := arrays.get("cutoffs")) is not None:
        chart = Chart(*np.array(stored["chart"]))
        watch = replace(watch, cutoffs=Cutoffs(chart, table, 0 * table[:, 0], arrays["miss"]))
    return replace(watch, thresholds=arrays["thresholds"])
