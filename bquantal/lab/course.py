"""The whole state of a live test: its record, its designs and its stopping rule."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bquantal.core import checks
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.syntax import spelled
from bquantal.designs.estimators import Estimator
from bquantal.designs.guess import frame_of
from bquantal.designs.protocol import Driven
from bquantal.designs.seeds import checked_seed
from bquantal.designs.stopping import Stop, Watch
from bquantal.lab.driver import Driver
from bquantal.lab.journal import Event
from bquantal.lab.origin import designs_of, latest_calibration, latest_design, schedule_of
from bquantal.lab.record import Record
from bquantal.lab.runs import as_rows
from bquantal.lab.settings import from_json
from bquantal.lab.stopping import LiveStop
from bquantal.simulation.calibration.schedule import Schedule

if TYPE_CHECKING:
    from bquantal.simulation.calibration.limits import CalibratedRuns


class Course(NamedTuple):
    """Each change gives a new one, so a failed write leaves the test as it was."""

    estimator: str | None
    rule: Stop | None
    designs: tuple[Driven, ...]
    driver: Driver
    record: Record = Record()
    stop: LiveStop | None = None

    @classmethod
    def begun(cls, design: Any, seed: int, estimator: str | None, rule: Stop | None) -> Course:
        driven = _driven(design, estimator, rule)
        return cls(estimator, rule, (driven,), Driver(driven, checked_seed(seed)))

    @classmethod
    def of(cls, events: Sequence[Event], code: Mapping[str, Any]) -> Course:
        """A journal's, with a driver that has yet to follow the record."""
        start, stored = events[0], latest_calibration(events)
        estimator, rule = start["estimator"], from_json(start["stop"], "stop", {})
        *earlier, last = designs_of(events, code)
        if stored is not None and "code" in latest_design(events):
            last = _driven(last.rule, estimator, rule)
        driver = Driver(last, checked_seed(start["seed"]))
        return cls(estimator, rule, (*earlier, last), driver, Record.of(events)).watched(stored)

    def after(self, event: Event) -> Course:
        return self._replace(record=self.record.after(event)).followed()

    def followed(self) -> Course:
        return self._replace(driver=self.driver.following(self.record.runs, self.record.restart_at))

    def handed_to(self, design: Any) -> Course:
        """With a new design, which the next event must announce."""
        driven = _driven(design, self.estimator, self.rule)
        driver = Driver(driven, self.driver.seed)
        return self._replace(designs=(*self.designs, driven), driver=driver, stop=None)

    def watched(self, calibration: Any = None) -> Course:
        """With the stopping rule set up for the latest design."""
        if self.rule is None:
            return self
        return self._replace(stop=LiveStop(self.rule, self.estimator, self.schedule, calibration))

    def keeping(self, announced: float | None) -> Course:
        """The next level that a journal has announced stands, whatever the design now gives."""
        if self.record.pending or announced is None:
            return self
        if not math.isclose(announced, self.driver.proposal, rel_tol=1e-6, abs_tol=1e-12):
            warnings.warn(
                f"The journal's next level is {announced:.10g}, but the design now gives "
                f"{self.driver.proposal:.10g}: its code has changed. The former stands.",
                stacklevel=3,
            )
        return self._replace(driver=self.driver._replace(proposal=announced))

    @property
    def waiting(self) -> list[float]:
        """The levels that are next in line."""
        if not math.isfinite(self.driver.proposal):
            raise BquantalError(
                f"The design proposed {self.driver.proposal} after {len(self.record.runs)} runs."
            )
        return list(self.record.pending) or [self.driver.proposal]

    def checked_level(self, level: Any) -> float:
        level, design = float(checks.number("level", level)), self.driver.design
        if level <= 0 and design.log and not (level == 0 and design.has_controls):
            raise InputError(f"level is {level:g}; with {spelled(log=True)} it must be positive.")
        return level

    def matched(self, applied: Sequence[Any]) -> list[tuple[float | None, float]]:
        """For each level applied, the nearest that was asked for, and itself. None is the next."""
        waiting, pairs = self.waiting, []
        for given in applied:
            level = waiting[0] if given is None else self.checked_level(given)
            distances = np.abs(np.subtract(waiting, level))
            pairs.append((waiting.pop(int(distances.argmin())) if waiting else None, level))
        return pairs

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.record, self.designs)

    def replayed(self) -> tuple[Schedule, Watch | None]:
        """How the levels were chosen, and the stopping rule if it has just ended the test."""
        return self.schedule, self.stop.ended_by(self.followed().driver) if self.stop else None

    def calibrated_runs(self) -> CalibratedRuns:
        from bquantal.simulation.calibration.calibration import Calibration
        from bquantal.simulation.calibration.limits import CalibratedRuns

        (schedule, ended_by), runs = self.replayed(), self.record.runs
        calibration = Calibration(schedule, frame_of(self.driver.design))
        return CalibratedRuns(calibration, as_rows(runs), ended_by or len(runs))


def _driven(design: Any, estimator: str | None, rule: Stop | None) -> Driven:
    driven = Driven.of(design if rule is None else rule.told_to(design))
    Estimator.of(driven, estimator)
    return driven
