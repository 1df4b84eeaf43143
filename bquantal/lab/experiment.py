"""`bq.Experiment`: a live sequential test."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import InputError, JournalError
from bquantal.core.notes import Note
from bquantal.core.origin import CURVE_SETTINGS, Origin
from bquantal.core.syntax import option, spelled
from bquantal.core.table import Confidence, Summarised, labelled
from bquantal.designs.protocol import DesignProtocol
from bquantal.designs.stopping import Stop
from bquantal.lab import opening
from bquantal.lab.course import Course
from bquantal.lab.driver import Driver
from bquantal.lab.event_table import Row, event_rows, event_table
from bquantal.lab.heading import OUTCOMES, Heading
from bquantal.lab.journal import Event, Journal, stamped
from bquantal.lab.origin import latest_calibration, latest_design, require_only_code
from bquantal.lab.record import Record
from bquantal.lab.remarks import remarks
from bquantal.lab.runs import as_data, single_trials
from bquantal.lab.settings import to_json

# Tables, estimates and their calibration are imported on use: recording a run needs none.
if TYPE_CHECKING:
    import pandas as pd

MAX_BATCH = 1000


def _of_heading(name: str) -> Any:
    return property(lambda test: getattr(test.heading, name))


class Experiment(Summarised):
    """A live test: `ask` for a level, test a specimen there, and `tell` what happened.

    Args:
        design: The rule that chooses the levels.
        path: A new journal file. Without one the test lives in memory.
        data: Earlier observations to start from. They become the first runs.
        seed: For designs that randomise.
        estimator: "design", "mle", "firth", "posterior", or a model-free method of `bq.fit`. Each
            design has its own default.
        stop: A rule for `done` and `decision`. Calibrating it takes some seconds, once.
        title: What is tested.
        level_name, unit: Of the level, such as "Velocity" and "m/s". By default, those of `data`.
        fields: Whatever else belongs on record, such as {"lot": "A7"}. It is kept as text.
        outcomes: Your words for a response and for none, such as ("CP", "PP").
        planned_runs: The test is `done` at this many runs. Earlier data count; no-tests do not.
    """

    title, level_name, unit = map(_of_heading, ("title", "level_name", "unit"))
    fields, outcomes, planned_runs = map(_of_heading, ("fields", "outcomes", "planned_runs"))

    def __init__(
        self,
        design: DesignProtocol,
        path: str | PathLike[str] | None = None,
        *,
        data: Data | None = None,
        seed: int = 0,
        estimator: str | None = None,
        stop: Stop | None = None,
        title: str = "",
        level_name: str | None = None,
        unit: str | None = None,
        fields: Mapping[str, Any] | None = None,
        outcomes: Sequence[str] | None = None,
        planned_runs: int | None = None,
    ) -> None:
        earlier = [] if data is None else list(single_trials(data))
        planned_runs, stop = opening.checked_plan(planned_runs, stop, len(earlier))
        label = opening.label_of(level_name, unit, data)
        self.heading = Heading.checked(title, label, fields, outcomes, planned_runs)
        self._course = course = Course.begun(design, seed, estimator, stop)
        self._journal: Journal | None = None
        self._events: list[Event] = []
        start = {"event": "start", **self.heading._asdict(), "design": to_json(self.design)}
        self._commit(start | {"stop": to_json(stop), "estimator": estimator, "seed": int(seed)})
        if runs := [{"level": course.checked_level(x), "response": y} for x, y in earlier]:
            self._commit({"event": "runs", "runs": runs}, opening.note_on(data))
        self._course = self._course.watched()
        if path is not None:
            if self._course.stop:
                self._events[0]["calibration"] = self._course.stop.to_json()
            self._journal = Journal.create(path, self._events)

    @classmethod
    def open(
        cls, path: str | PathLike[str], *, design: Any = None, link: Any = None, prior: Any = None
    ) -> Experiment:
        """Go on with a journal. Pass again any design, link or prior written as code."""
        test, code = cls.__new__(cls), {"design": design, "link": link, "prior": prior}
        test._journal = Journal(path)
        test._events = events = test._journal.read()
        require_only_code(events, code)
        test.heading = Heading.of(events[0])
        test._course = Course.of(events, code).followed().keeping(events[-1]["next"])
        return test

    @property
    def design(self) -> Any:
        return self._driver.design.rule

    @property
    def stop(self) -> Stop | None:
        return self._course.rule

    @property
    def p(self) -> list[float]:
        """Each share whose level the design seeks."""
        return self._driver.design.targets

    @property
    def log(self) -> bool:
        """Whether the design runs in ln(level)."""
        return bool(self._driver.design.log)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest level that the design may propose."""
        apparatus = self._driver.design.apparatus
        return apparatus.limits if apparatus else (-math.inf, math.inf)

    @property
    def path(self) -> Path | None:
        return self._journal.path if self._journal else None

    def __len__(self) -> int:
        return len(self._course.record.runs)

    @overload
    def ask(self, n: None = None) -> float: ...
    @overload
    def ask(self, n: int) -> Floats: ...
    def ask(self, n: int | None = None) -> float | Floats:
        """The level to test next, or `n` levels to test together. Asking again changes nothing.

        A batch's levels stay next in line until told, and a further batch starts with them.
        """
        self._require_current()
        if n is None:
            return self._course.waiting[0]
        pending, n = self._course.record.pending, checks.whole("n", n, 1, MAX_BATCH)
        if len(pending) != n and (pending or n > 1):
            levels = [*pending[:n], *self._driver.batch(n)[len(pending) :]]
            self._commit({"event": "batch", "levels": levels})
        return np.array(self._course.waiting)

    def tell(self, response: Any, level: Any = None, *, note: str = "") -> None:
        """Record 1 (a response), 0 or one of `outcomes`, at the level asked for or at the `level`
        really applied.

        Give lists for a batch. With a journal, this returns only once the runs are on disk.
        """
        responses = [self._checked_response(each) for each in _listed(response)]
        applied = [None] * len(responses) if level is None else _listed(level)
        if len(applied) != len(responses) or not responses:
            raise InputError(f"There are {len(responses)} responses but {len(applied)} levels.")
        if level is None and len(responses) > (count := len(self._course.waiting)):
            raise InputError(
                f"There are {len(responses)} responses, but only {count} levels were asked for. "
                f"Give each one's level, with {option('level')}."
            )
        runs = [
            {"asked": asked, "level": x, "response": y}
            for (asked, x), y in zip(self._course.matched(applied), responses, strict=True)
        ]
        self._commit({"event": "runs", "runs": runs}, note)

    def undo(self, *, note: str = "") -> None:
        """Take back the last run, no-test or correction. The journal keeps it and its undoing."""
        if aside := self._course.record.last_aside:
            self._commit({"event": "retract", "of": aside.line}, note)
        elif len(self):
            self._commit({"event": "undo"}, note)
        else:
            raise InputError("There is no run to undo.")

    def correct(self, run: int, *, response: Any = None, level: Any = None, note: str = "") -> None:
        """Mend the response or level of an earlier run, counted from 1."""
        if response is None and level is None:
            raise InputError("Give the corrected response, level or both.")
        if not len(self):
            raise InputError("There is no run to correct.")
        old = self._course.record.runs[checks.whole("run", run, 1, len(self)) - 1]
        mended = {
            "level": old.level if level is None else self._course.checked_level(level),
            "response": old.response if response is None else self._checked_response(response),
        }
        self._commit({"event": "correct", "run": int(run), **mended}, note)

    def no_test(self, level: Any = None, *, note: str = "") -> None:
        """Record a specimen without a valid result. In a batch, that uses up its level."""
        ((asked, applied),) = self._course.matched([level])
        self._commit({"event": "no test", "asked": asked, "level": applied}, note)

    def note(self, text: str) -> None:
        """Put a remark on record between runs, such as a change of operator."""
        checks.require(bool(str(text).strip()), "The note", text, "it must say something")
        self._commit({"event": "note"}, text)

    def switch(self, design: DesignProtocol, *, note: str = "") -> None:
        """Go on with another design, which takes over every run so far."""
        course = self._course.handed_to(design)
        if (driven := course.driver.design).log:
            level = as_data(course.record.runs).level
            is_valid = (level > 0) | ((level == 0) & driven.has_controls)
            rule = f"with {spelled(log=True)} it must be positive"
            checks.require_rows(is_valid, "level", level, rule)
        self._commit({"event": "design", "design": to_json(driven.rule)}, note, course)

    @property
    def data(self) -> Data:
        """The runs so far, in order, without any fake data. `bq.fit` takes the design from them."""
        data = as_data(self._course.record.runs)
        data.label = self.heading.label
        data.origin = Origin.of(self._driver.design, self._course.replayed)
        return data

    @property
    def done(self) -> bool:
        """Whether the planned runs are made or the stopping rule is met. A further run is
        recorded all the same."""
        stop = self._course.stop
        return self.heading.has_ended(len(self)) or (stop is not None and stop.is_met(self._driver))

    @property
    def decision(self) -> str | tuple[str, ...] | None:
        """Where L_p lies from the stopping rule's requirement: "below", "above" or "undecided".

        It is None until the test is `done`. A design with several p has a tuple.
        """
        sides = self._course.stop.decisions(self._driver) if self._course.stop else []
        return sides[0] if len(sides) == 1 else tuple(sides) or None

    @labelled
    def estimate(
        self,
        confidence: float = 0.95,
        *,
        p: Any = None,
        estimator: str | None = None,
        settings: Mapping[str, Any] | None = None,
        side: str = "both",
        interval: str | None = None,
        requirement: float | None = None,
        absolute: bool = False,
    ) -> pd.DataFrame:
        """L_p with its interval, in the same table as `Fit.quantile`.

        A limit is infinite until the runs bound it.

        Args:
            settings: Those of a model-free estimator, such as {"discard": 2}. Its working is in
                the table's `attrs["working"]`.
            interval: "calibrated" to this test's design; or, uncalibrated, "profile", "credible"
                or a model-free estimator's "own". The first is the default, unless you stated a
                prior and estimate by its posterior.
            requirement: Add the posterior chances that L_p is below and above this level.
            absolute: Read p as a probability, not as a share of the way from floor to ceiling.
        """
        from bquantal.lab import estimates

        asked = Confidence.of(confidence, side)
        chosen = estimates.Choice(
            estimator or self._course.estimator, settings, estimator is not None
        )
        if requirement is None and self.stop is not None:
            requirement = self.stop.requirement
        options = p, interval, requirement, bool(absolute)
        return estimates.table(
            self._driver, self._course.calibrated_runs(), chosen, asked, *options
        )

    def history(
        self, confidence: float = 0.95, *, interval: str | None = None, events: bool = False
    ) -> pd.DataFrame:
        """Each run that stands, with its time and note, and the estimate and interval after it.

        With `events=True`, it is the table of every event, with those estimates beside the runs.
        """
        from bquantal.lab.history import history_table, with_every_event

        table = history_table(self._course, Confidence.of(confidence), interval)
        return with_every_event(table, self.events()) if events else table

    def events(self) -> pd.DataFrame:
        """Everything that was entered, in order and in the test's own words.

        `event` is "start", "earlier run", "run", "no-test", "undo", "correction", "batch",
        "switch" or "note". A row keeps what was entered, and its `status` says if that was later
        "undone" or "corrected".
        """
        return event_table(self._events, self.heading)

    @property
    def entries(self) -> tuple[Event, ...]:
        """The events as a journal's lines hold them."""
        return tuple(self._events)

    @property
    def last_event(self) -> Row:
        """The last row of `events`, as a dict without its empty cells."""
        return event_rows(self._events, self.heading)[-1]

    def band(self, levels: Any = None, confidence: float = 0.95) -> pd.DataFrame:
        """The chance of a response, with pointwise limits, by default across the whole range.

        Only a design that keeps a curve of any shape has one, as `designs.Robust` does.
        """
        from bquantal.lab import crossings

        return crossings.band(self._driver, levels, Confidence.of(confidence))

    @property
    def has_band(self) -> bool:
        return self._driver.design.first_crossing is not None

    def remarks(self) -> list[Note]:
        """What an operator should know now: that the test may stop, or that something is amiss."""
        return self._end_notes() + remarks(self._driver)

    def describe(self) -> list[str]:
        runs, heading = self._course.record.runs, self.heading
        planned = f" of {self.planned_runs}" if self.planned_runs else ""
        word = "responses" if self.outcomes == OUTCOMES else self.outcomes[0]
        facts = [f"{len(runs)}{planned} runs, {sum(run.response for run in runs)} {word}"]
        if not heading.has_ended(len(runs)):
            facts.append(f"next level {heading.amount(self._course.waiting[0])}")
        state = "; ".join([*facts, *self._end_notes()])
        return [*heading.describe(), f"Experiment with {self.design!r}", state]

    def _summary_table(self) -> pd.DataFrame:
        return self.estimate()

    def _end_notes(self) -> list[Note]:
        ended = [Note("done", self.heading.ending(len(self)))] * self.heading.has_ended(len(self))
        return ended + (self._course.stop.notes(self._driver) if self._course.stop else [])

    @property
    def _driver(self) -> Driver:
        return self._course.driver

    def _commit(self, event: Event, note: str = "", course: Course | None = None) -> None:
        """Memory changes last, so that it cannot run ahead of the file."""
        event = stamped(event, len(self._events) + 1, note)
        course = (course or self._course).after(event)
        course = course.watched() if event["event"] == "design" else course
        event["next"] = to_json((course.record.pending or [course.driver.proposal])[0])
        if self._journal:
            self._require_current()
            if course.stop and latest_calibration([*self._events, event]) is None:
                event["calibration"] = course.stop.to_json()
            self._journal.append([event])
        self._course = course
        self._events.append(event)

    def _require_current(self) -> None:
        if self._journal:
            self._journal.require_current()
            if len(self._events) != self._journal.lines:
                raise JournalError(f"A write was interrupted; open {self.path} again.")

    def _checked_response(self, response: Any) -> int:
        if isinstance(response, str) and (known := self.heading.response(response)) is not None:
            return known
        is_number = np.ndim(response) == 0 and np.asarray(response).dtype.kind in "biuf"
        rule = "it must be 1 or {!r}, or 0 or {!r}".format(*self.outcomes)
        checks.require(is_number and response in (0, 1), "response", response, rule)
        return int(response)


def journal_data(path: Path) -> Data:
    """A journal's runs with their origin. Its designs are not built until a fit needs them."""
    events = Journal(path).read()
    data, stored = as_data(Record.of(events).runs), latest_design(events)
    curve = {name: stored.get(name) for name in CURVE_SETTINGS}
    data.label = Heading.of(events[0]).label
    data.origin = Origin(curve, partial(_replayed, events))
    return data


def _replayed(events: list[Event]) -> Any:
    try:
        return Course.of(events, {}).replayed()
    except JournalError:
        return None


def _listed(values: Any) -> list[Any]:
    return list(values) if np.ndim(values) else [values]
