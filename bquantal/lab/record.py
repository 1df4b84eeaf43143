"""What a test's events add up to. Live calls and a reopened journal both go through `after`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bquantal.core.data import Data
from bquantal.core.errors import JournalError
from bquantal.core.rows import Rows
from bquantal.lab.journal import Event


class Run(NamedTuple):
    level: float
    response: int
    asked: float | None = None
    time: str = ""
    note: str = ""


def as_data(runs: Sequence[Run]) -> Data:
    return Data(*np.reshape([run[:2] for run in runs], (-1, 2)).T)


def as_rows(runs: Sequence[Run]) -> Rows:
    data = as_data(runs)
    return Rows.pack(data.level, data.responses, data.trials)


class Record(NamedTuple):
    """`pending` holds a batch's levels still to be tested; `batched` numbers the runs that were.

    `starts` counts the runs that each design took over, and `batches` has each batch's first run
    and its size.
    """

    runs: tuple[Run, ...] = ()
    pending: tuple[float, ...] = ()
    batched: frozenset[int] = frozenset()
    starts: tuple[int, ...] = (0,)
    batches: tuple[tuple[int, int], ...] = ()

    @property
    def restart_at(self) -> frozenset[int]:
        """The counts of runs at which the design had not chosen the last from all before it."""
        return frozenset({self.starts[-1], *(index + 1 for index in self.batched)} - {0})

    def after(self, event: Event) -> Record:
        runs, pending, batched, starts, batches = self
        match event["event"]:
            case "runs":
                new = [
                    Run(**run, time=event["time"], note=event.get("note", ""))
                    for run in event["runs"]
                ]
                waiting = list(pending)
                for index, run in enumerate(new, len(runs)):
                    if run.asked in waiting:
                        waiting.remove(run.asked)
                        batched |= {index}
                if not any("asked" in run for run in event["runs"]):
                    starts = (len(new),)
                return Record((*runs, *new), tuple(waiting), batched, starts, batches)
            case "undo":
                last, asked = len(runs) - 1, runs[-1].asked
                again = (asked, *pending) if last in batched and asked is not None else ()
                starts = tuple(min(start, last) for start in starts)
                batches = batches if again else _ended_by(batches, last)
                return Record(runs[:-1], again, batched - {last}, starts, batches)
            case "correct":
                index = event["run"] - 1
                mended = runs[index]._replace(level=event["level"], response=event["response"])
                return self._replace(runs=(*runs[:index], mended, *runs[index + 1 :]))
            case "batch":
                batches = (*_ended_by(batches, len(runs)), (len(runs), len(event["levels"])))
                return self._replace(pending=tuple(event["levels"]), batches=batches)
            case "start":
                return self
            case "design":
                batches = _ended_by(batches, len(runs))
                return Record(runs, starts=(*starts, len(runs)), batches=batches)
            case "no test":
                batches = _ended_by(batches, len(runs) + len(pending[1:]))
                return self._replace(pending=pending[1:], batches=batches)
        raise JournalError(f"Line {event['line']} holds an unknown event, {event['event']!r}.")


def _ended_by(batches: tuple[tuple[int, int], ...], end: int) -> tuple[tuple[int, int], ...]:
    return tuple((first, min(size, end - first)) for first, size in batches if end - first > 1)
