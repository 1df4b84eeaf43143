"""What a test's events add up to. Live calls and a reopened journal both go through `after`."""

from typing import NamedTuple

from bquantal.core.errors import JournalError
from bquantal.lab.journal import Event


class Run(NamedTuple):
    level: float
    response: int
    asked: float | None = None
    time: str = ""
    note: str = ""


class Record(NamedTuple):
    """`pending` holds the levels of a batch that are still to be tested."""

    runs: tuple[Run, ...] = ()
    pending: tuple[float, ...] = ()

    def after(self, event: Event) -> "Record":
        runs, pending = self
        match event["event"]:
            case "runs":
                new = [
                    Run(**run, time=event["time"], note=event.get("note", ""))
                    for run in event["runs"]
                ]
                waiting = list(pending)
                for run in new:
                    if run.asked in waiting:
                        waiting.remove(run.asked)
                return Record((*runs, *new), tuple(waiting))
            case "undo":
                asked = runs[-1].asked
                return Record(runs[:-1], (asked, *pending) if pending and asked is not None else ())
            case "correct":
                index = event["run"] - 1
                mended = runs[index]._replace(level=event["level"], response=event["response"])
                return Record((*runs[:index], mended, *runs[index + 1 :]), pending)
            case "batch":
                return Record(runs, tuple(event["levels"]))
            case "start" | "design":
                return Record(runs)
            case "no test":
                return self
        raise JournalError(f"Line {event['line']} holds an unknown event, {event['event']!r}.")
