"""What a test's events add up to. Live calls and a reopened journal both go through `after`."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from bquantal.core.errors import JournalError
from bquantal.lab.journal import Event

type Batches = tuple[tuple[int, int], ...]


class Run(NamedTuple):
    level: float
    response: int
    asked: float | None = None
    time: str = ""
    note: str = ""


class Aside(NamedTuple):
    """A no-test or a correction, made after so many `runs`, with what its undoing restores."""

    line: int
    runs: int
    corrected: tuple[int, Run] | None = None
    batch: tuple[tuple[float, ...], Batches] | None = None


class Record(NamedTuple):
    """`pending` holds a batch's levels still to be tested; `batched` numbers the runs that were.

    `starts` counts the runs that each design took over, and `batches` has each batch's first run
    and its size.
    """

    runs: tuple[Run, ...] = ()
    pending: tuple[float, ...] = ()
    batched: frozenset[int] = frozenset()
    starts: tuple[int, ...] = (0,)
    batches: Batches = ()
    asides: tuple[Aside, ...] = ()

    @classmethod
    def of(cls, events: Iterable[Event]) -> Record:
        return reduce(cls.after, events, cls())

    @property
    def restart_at(self) -> frozenset[int]:
        """The counts of runs at which the design had not chosen the last from all before it."""
        return frozenset({self.starts[-1], *(index + 1 for index in self.batched)} - {0})

    @property
    def last_aside(self) -> Aside | None:
        """The latest no-test or correction, if no run stands after it."""
        is_last = self.asides and self.asides[-1].runs == len(self.runs)
        return self.asides[-1] if is_last else None

    def after(self, event: Event) -> Record:
        count = len(self.runs)
        match event["event"]:
            case "start" | "note":
                return self
            case "runs":
                return self._with_runs(event)
            case "undo":
                return self._without_last_run()
            case "retract":
                return self._without_last_aside()
            case "correct":
                index = event["run"] - 1
                old = self.runs[index]
                mended = old._replace(level=event["level"], response=event["response"])
                asides = (*self.asides, Aside(event["line"], count, corrected=(index, old)))
                return self._with_run(index, mended)._replace(asides=asides)
            case "no test":
                pending = _without(self.pending, event["asked"])
                aside = Aside(event["line"], count, batch=(self.pending, self.batches))
                batches = _ended_by(self.batches, count + len(pending))
                return self._replace(pending=pending, batches=batches, asides=(*self.asides, aside))
            case "batch":
                batches = (*_ended_by(self.batches, count), (count, len(event["levels"])))
                return self._replanned(pending=tuple(event["levels"]), batches=batches)
            case "design":
                record = self._replanned(pending=(), batches=_ended_by(self.batches, count))
                return record._replace(batched=frozenset(), starts=(*self.starts, count))
        raise JournalError(f"Line {event['line']} holds an unknown event, {event['event']!r}.")

    def _with_runs(self, event: Event) -> Record:
        new = [Run(**run, time=event["time"], note=event.get("note", "")) for run in event["runs"]]
        pending, batched = self.pending, self.batched
        for index, run in enumerate(new, len(self.runs)):
            if run.asked in pending:
                pending, batched = _without(pending, run.asked), batched | {index}
        starts = (len(new),) if is_earlier_data(event) else self.starts
        runs = (*self.runs, *new)
        return self._replace(runs=runs, pending=pending, batched=batched, starts=starts)

    def _without_last_run(self) -> Record:
        last, asked = len(self.runs) - 1, self.runs[-1].asked
        again = (asked, *self.pending) if last in self.batched and asked is not None else ()
        starts = tuple(min(start, last) for start in self.starts)
        batches = self.batches if again else _ended_by(self.batches, last)
        # In format version 1, an undo passed over the asides that followed its run.
        asides = tuple(
            aside if aside.runs <= last else aside._replace(runs=last, batch=None)
            for aside in self.asides
            if not aside.corrected or aside.corrected[0] < last
        )
        return Record(self.runs[:-1], again, self.batched - {last}, starts, batches, asides)

    def _without_last_aside(self) -> Record:
        aside = self.asides[-1]
        record = self._with_run(*aside.corrected) if aside.corrected else self
        pending, batches = aside.batch or (self.pending, self.batches)
        return record._replace(pending=pending, batches=batches, asides=self.asides[:-1])

    def _with_run(self, index: int, run: Run) -> Record:
        return self._replace(runs=(*self.runs[:index], run, *self.runs[index + 1 :]))

    def _replanned(self, pending: tuple[float, ...], batches: Batches) -> Record:
        """The batch that an earlier no-test was part of is over, so its undoing restores none."""
        asides = tuple(aside._replace(batch=None) for aside in self.asides)
        return self._replace(pending=pending, batches=batches, asides=asides)


def is_earlier_data(event: Event) -> bool:
    return not any("asked" in run for run in event["runs"])


def _without(levels: tuple[float, ...], level: float | None) -> tuple[float, ...]:
    index = levels.index(level) if level in levels else len(levels)
    return levels[:index] + levels[index + 1 :]


def _ended_by(batches: Batches, end: int) -> Batches:
    return tuple((first, min(size, end - first)) for first, size in batches if end - first > 1)
