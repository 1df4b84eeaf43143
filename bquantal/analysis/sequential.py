"""Fits of a sequential test's runs, whose limits are calibrated to its design."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bquantal.analysis.result import Fit
from bquantal.core import checks, monotony, notes
from bquantal.core.axis import Axis, to_axis
from bquantal.core.evaluation import host_chances
from bquantal.core.notes import Note
from bquantal.core.origin import Origin
from bquantal.core.rows import Rows
from bquantal.core.table import Confidence, estimate_table, labelled, level_ends
from bquantal.designs.guess import frame_of
from bquantal.designs.protocol import Driven
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.likelihood.parametric import LinkCurve
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import Inference
from bquantal.models.asymptotes import Asymptotes
from bquantal.simulation.calibration.calibration import Calibration
from bquantal.simulation.calibration.limits import CalibratedRuns
from bquantal.simulation.calibration.schedule import Schedule, Turn
from bquantal.simulation.calibration.stand_in import stand_in

_BAND_POINTS = 13
_UNCALIBRATED = Note(
    "uncalibrated",
    "the levels followed the responses, so these limits may be too narrow: only a link's can be "
    "calibrated",
)


class SequentialFit(Fit):
    """For a link, `interval` is by default "calibrated". Every other kind is labelled as not."""

    def __init__(self, inference: Inference, origin: Origin | None) -> None:
        super().__init__(inference)
        self._origin, self._is_link = origin, isinstance(inference, LinkCurve)

    @cached_property
    def _runs(self) -> CalibratedRuns:
        return calibrated_runs(self._origin, self.inference.problem)

    @labelled
    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        if not self._calibrates(interval):
            table = super().quantile(p, confidence, interval=interval, side=side, absolute=absolute)
            return _labelled(table)
        asked, chances = Confidence.of(confidence, side), checks.probabilities("p", p)
        ends = self._asymptote_limits(asked) if absolute else [Asymptotes()]
        general, rows, remarks = self._general(), [], []
        if not self.inference.asymptotes.are_plain:
            general.append(notes.ABSOLUTE if absolute else notes.RELATIVE)
        for chance, estimate in zip(
            chances, self.curve.quantile(chances, absolute=absolute), strict=True
        ):
            found = self._runs.level([each.relative(chance) for each in ends], asked)
            rows.append([np.nan] * 3 if np.isnan(estimate) else [estimate, *found[:2]])
            is_open = found.upper == np.inf or found.lower == level_ends(self.log)[0]
            own = notes.on_level(estimate, self.inference.problem.tested, is_open) + found.notes
            remarks.append(([notes.NEVER_REACHED] if np.isnan(estimate) else own) + general)
        return estimate_table(
            chances, rows, remarks, self._label(asked), side, level_ends(self.log)
        )

    def probability(
        self,
        levels: Any,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
    ) -> pd.DataFrame:
        if not self._calibrates(interval):
            return _labelled(super().probability(levels, confidence, interval=interval, side=side))
        asked, levels = Confidence.of(confidence, side), self._dosed(levels)
        least, most = self._asymptote_limits(asked)
        found = [self._runs.share(level, asked) for level in levels]
        rows = [
            [estimate, least.absolute(each.lower), most.absolute(each.upper)]
            for estimate, each in zip(self.predict(levels), found, strict=True)
        ]
        remarks = [
            notes.on_level(level, self.inference.problem.tested) + each.notes + self._general()
            for level, each in zip(levels, found, strict=True)
        ]
        return estimate_table(levels, rows, remarks, self._label(asked), side, (0.0, 1.0), "level")

    def coefficients(
        self, confidence: float = 0.95, *, side: str = "both", interval: str | None = None
    ) -> pd.DataFrame:
        if not self._calibrates(interval):
            return _labelled(super().coefficients(confidence, side=side, interval=interval))
        table = super().coefficients(confidence, side=side, interval="delta")
        asked, share = Confidence.of(confidence, side), host_chances(self.link, np.zeros(1))[0]
        found = {"location": self._runs.level([share], asked), "scale": self._runs.scale(asked)}
        for limit in ("lower", "upper") if side == "both" else (side,):
            for name, limits in found.items():
                table.loc[name, limit] = getattr(limits, limit)
        others = " (uncalibrated delta limits for the rest)" if len(table) > 2 else ""
        table.attrs["method"] = self._label(asked) + others
        return table

    def band(self, levels: Any = None, confidence: float = 0.95) -> pd.DataFrame:
        table = super().band(levels, confidence)
        if not self._is_link:
            return table
        # Each level takes a table of cutoffs of its own, so many are interpolated from a few.
        wanted = np.unique(self._dosed(table["level"]))
        picks = np.unique(np.linspace(0, len(wanted) - 1, _BAND_POINTS).round().astype(int))
        known = self.probability(wanted[picks], confidence)
        for limit in ("lower", "upper"):
            log_odds = logit(known[limit].to_numpy()).clip(-700, 700)
            table[limit] = expit(np.interp(table["level"], wanted[picks], log_odds))
        return table

    def _calibrates(self, interval: str | None) -> bool:
        if self._is_link and interval is not None:
            checks.one_of("interval", interval, ("calibrated", *self.inference.intervals))
        return self._is_link and interval in (None, "calibrated")

    def _label(self, asked: Confidence) -> str:
        return asked.label(self.inference.description, "calibrated")

    def _asymptote_limits(self, asked: Confidence) -> list[Asymptotes]:
        """The lowest and the highest that the floor and the ceiling may be."""
        given = self.inference.problem.asymptotes
        if not given.estimated:
            return [given, given]
        table: Any = super().coefficients(asked.two_sided, interval="delta")
        return [given.filled(table[limit]) for limit in ("lower", "upper")]

    def _general(self) -> list[Note]:
        found = self._runs.notes + monotony.notes(self.inference.problem.dosed)
        if self.scale * self._runs.calibration.frame.axis.unit < 0:
            text = "the curve runs against the design's direction, so no bound can be calibrated"
            found = [*found, Note("wrong-direction", text)]
        return found

    @property
    def notes(self) -> list[Note]:
        return super().notes + ([] if self._is_link else [_UNCALIBRATED])

    def _scatter_note(self) -> Note:
        if not self._is_link or self.inference.problem.options.dispersion:
            return super()._scatter_note()
        return Note("calibrated", "by default, limits are calibrated to the sequential design")


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    table.attrs["method"] = table.attrs["method"].replace("% ", "% uncalibrated ")
    return table


def origin_in(design: Any) -> Origin:
    driven = Driven.of(design)
    return Origin.of(driven, partial(_alone, driven))


def _alone(design: Driven) -> tuple[Schedule, None]:
    return Schedule.of(design), None


def calibrated_runs(origin: Origin | None, problem: Problem) -> CalibratedRuns:
    data, options = problem.dosed, problem.options
    replayed = origin.replay() if origin else None
    if replayed is None:
        turn = Turn(stand_in(data, options.link, options.log), stands_in=True)
        replayed = Schedule((turn,)), None
    schedule, ended_by = replayed
    axis = _axis(frame_of(schedule.design).axis, problem)
    if schedule.design.first_crossing:
        # Such a design takes no direction.
        axis = axis._replace(unit=float(np.copysign(axis.unit, data.trend())))
    calibration = Calibration(schedule, Frame(options.link, problem.asymptotes, axis))
    runs = Rows.pack(data.level, data.responses, data.trials)
    stretch = np.sqrt(options.dispersion.factor) if options.dispersion else 1.0
    return CalibratedRuns(calibration, runs, ended_by or int(data.trials.sum()), float(stretch))


def _axis(guess: Axis, problem: Problem) -> Axis:
    """The design's guess, on the fit's axis."""
    log = problem.options.log
    if guess.log == log:
        return guess
    rule = "the design runs in the level itself, and could choose one that is not positive"
    checks.require(not log or guess.origin > 0, "log", log, rule)
    level = guess.level_at(0.0)
    return Axis(float(to_axis(level, log)), float(guess.unit * level ** (-1 if log else 1)), log)
