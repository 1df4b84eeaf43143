"""A live test's stopping rule, whose calibration is kept in the journal."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bquantal.core.compiling import compiled
from bquantal.core.notes import Note
from bquantal.designs.guess import frame_of
from bquantal.designs.protocol import Driven
from bquantal.designs.stopping import DECISIONS, Stop, Verdict, Watch
from bquantal.inference.calibrated.cutoffs import Chart, Cutoffs
from bquantal.lab.driver import Driver
from bquantal.lab.runs import as_rows
from bquantal.lab.settings import to_json
from bquantal.simulation.calibration.schedule import Schedule

_judge = compiled(Watch.__call__)


@compiled
def _reversals(design: Driven, state: Any) -> Any:
    return design.reversals(state)


class LiveStop:
    """The rule for one design. It is calibrated before the runs, when no batch is foreseen."""

    def __init__(
        self, rule: Stop, estimator: str | None, schedule: Schedule, stored: Any = None
    ) -> None:
        self.rule, self.stored = rule, stored
        self._estimator, self._schedule = estimator, schedule.without_batches()
        self.last_run = rule.last_run(schedule.inherited)

    @cached_property
    def watch(self) -> Watch:
        schedule, stored = self._schedule, self.stored
        design, frame = schedule.design, frame_of(schedule.design)
        if stored is None:
            from bquantal.simulation.calibration.calibration import Calibration

            return Calibration(schedule, frame).watch(self.rule, self._estimator)
        watch = Watch.of(self.rule, design, frame, self._estimator, None, schedule.inherited)
        if "thresholds" in stored:
            watch = replace(watch, thresholds=np.array(stored["thresholds"]))
        if "cutoffs" in stored:
            chart, table, miss = (np.array(stored[name]) for name in ("chart", "cutoffs", "miss"))
            watch = replace(watch, cutoffs=Cutoffs(Chart(*chart), table, 0 * table[:, 0], miss))
        return watch

    def to_json(self) -> dict[str, Any]:
        thresholds, cutoffs = self.watch.thresholds, self.watch.cutoffs
        parts = {} if thresholds is None else {"thresholds": thresholds}
        if cutoffs is not None:
            parts |= {"chart": list(cutoffs.chart), "cutoffs": cutoffs.table, "miss": cutoffs.miss}
        return {name: to_json(values) for name, values in parts.items()}

    def _verdict(self, driver: Driver) -> Verdict:
        # One outcome alone ends no test early, so it need not wait for a calibration.
        if len({run.response for run in driver.runs}) < 2:
            return Verdict(len(driver.runs) >= self.last_run, [0] * len(driver.design.targets))
        # Later runs change nothing: the error rate would not hold.
        if len(driver.runs) > self.last_run:
            driver = driver.following(driver.runs[: int(self.last_run)], driver.restart_at)
        return _judge(self.watch, driver.design, driver.state, as_rows(driver.runs))

    def is_met(self, driver: Driver) -> bool:
        return bool(self._verdict(driver).done)

    def decisions(self, driver: Driver) -> list[str]:
        """One for each p, once a rule with a requirement is met."""
        done, sides = self._verdict(driver)
        return DECISIONS[sides].tolist() if done and self.rule.requirement is not None else []

    def ended_by(self, driver: Driver) -> Watch | None:
        """The rule, if it has just ended the test."""
        return self.watch if len(driver.runs) <= self.last_run and self.is_met(driver) else None

    def notes(self, driver: Driver) -> list[Note]:
        if not self.is_met(driver):
            return []
        text, level = "the stopping rule is met", self.rule.requirement
        if len(driver.runs) >= self.last_run:
            text += f" (it allows {self.last_run:g} runs)"
        elif self.rule.reversals is not None:
            text += f" (after {_reversals(driver.design, driver.state):g} reversals)"
        for p, side in zip(driver.design.targets, self.decisions(driver), strict=False):
            if side == "undecided":
                text += f", but it is undecided whether L{100 * p:g} is below {level:g}"
            else:
                sure = f"{100 * self.rule.chance:g}% confidence"
                text += f", and L{100 * p:g} is {side} {level:g} with {sure}"
        return [Note("done", text)]
