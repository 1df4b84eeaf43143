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

    The first `inherited` runs were earlier data, or were chosen by an earlier design.
    """

    runs: tuple[Run, ...] = ()
    pending: tuple[float, ...] = ()
    batched: frozenset[int] = frozenset()
    inherited: int = 0

    @property
    def restart_at(self) -> frozenset[int]:
        """The counts of runs at which the design had not chosen the last from all before it."""
        return frozenset({self.inherited, *(index + 1 for index in self.batched)} - {0})

    def after(self, event: Event) -> Record:
        runs, pending, batched, inherited = self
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
                    inherited = len(new)
                return Record((*runs, *new), tuple(waiting), batched, inherited)
            case "undo":
                last, asked = len(runs) - 1, runs[-1].asked
                again = (asked, *pending) if last in batched and asked is not None else ()
                return Record(runs[:-1], again, batched - {last}, min(inherited, last))
            case "correct":
                index = event["run"] - 1
                mended = runs[index]._replace(level=event["level"], response=event["response"])
                return self._replace(runs=(*runs[:index], mended, *runs[index + 1 :]))
            case "batch":
                return self._replace(pending=tuple(event["levels"]))
            case "start" | "design":
                return Record(runs, inherited=len(runs))
            case "no test":
                return self._replace(pending=pending[1:])
        raise JournalError(f"Line {event['line']} holds an unknown event, {event['event']!r}.")
