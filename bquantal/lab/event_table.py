"""Every event of a test, as a table in the test's own words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bquantal.lab.heading import Heading
from bquantal.lab.journal import Event
from bquantal.lab.record import Record, Run, is_earlier_data

if TYPE_CHECKING:
    import pandas as pd

type Row = dict[str, Any]

_NUMBERS: dict[str, Any] = {
    "line": int,
    "run": "Int64",
    "level": float,
    "response": "Int64",
    "asked": float,
}
_COLUMNS = [
    "line", "time", "event", "run", "level", "outcome", "response", "asked", "status", "detail",
    "note", "software",
]  # fmt: skip


def event_table(events: Sequence[Event], heading: Heading) -> pd.DataFrame:
    import pandas as pd

    rows = event_rows(events, heading)
    blank = {name: None if name in _NUMBERS else "" for name in _COLUMNS}
    return pd.DataFrame([blank | row for row in rows]).astype(_NUMBERS)


def event_rows(events: Sequence[Event], heading: Heading) -> list[Row]:
    """A row says what was entered then. Its status says what later became of that."""
    walk, record = _Walk(heading), Record()
    for event in events:
        before, record = record, record.after(event)
        walk.add(event, before, record)
    corrected = {aside.corrected[0] for aside in record.asides if aside.corrected}
    for index in corrected:
        walk.of_run[index]["status"] = "corrected"
    return walk.rows


class _Walk:
    """The rows so far, and among them that of each run that stands and of each line."""

    def __init__(self, heading: Heading) -> None:
        self.heading = heading
        self.rows: list[Row] = []
        self.of_run: list[Row] = []
        self.of_line: dict[int, Row] = {}

    def add(self, event: Event, before: Record, after: Record) -> None:
        common = {name: event.get(name, "") for name in ("line", "time", "note", "software")}
        new = [common | row for row in self._rows(event, before, after)]
        if new[0]["event"] == "earlier run":
            new[1:] = [row | {"note": ""} for row in new[1:]]
        self.rows += new
        self.of_line[event["line"]] = new[-1]
        if event["event"] == "runs":
            self.of_run += new

    def _rows(self, event: Event, before: Record, after: Record) -> list[Row]:
        count, kind = len(before.runs), event["event"]
        match kind:
            case "runs":
                name = "earlier run" if is_earlier_data(event) else "run"
                runs = enumerate(after.runs[count:], count + 1)
                return [self._of(name, number, run) | {"asked": run.asked} for number, run in runs]
            case "undo":
                self.of_run.pop()["status"] = "undone"
                detail = f"takes back run {count}, {self._words(before.runs[-1])}"
                return [{"event": "undo", "run": count, "detail": detail}]
            case "retract":
                row = self.of_line[event["of"]]
                row["status"] = "undone"
                what = f"the correction of run {row['run']}" if "run" in row else "the no-test"
                detail = f"takes back {what} in line {event['of']}"
                return [{"event": "undo", "run": row.get("run"), "detail": detail}]
            case "correct":
                number = event["run"]
                row = self._of("correction", number, after.runs[number - 1])
                return [row | {"detail": f"was {self._words(before.runs[number - 1])}"}]
            case "no test":
                level = event.get("level", event["asked"])
                return [{"event": "no-test", "level": level, "asked": event["asked"]}]
            case "batch":
                levels = ", ".join(f"{level:.10g}" for level in event["levels"])
                return [{"event": kind, "detail": f"{levels} {self.heading.unit}".rstrip()}]
            case "start" | "design":
                name = "switch" if kind == "design" else kind
                return [{"event": name, "detail": _design_name(event["design"])}]
        return [{"event": kind}]

    def _of(self, name: str, number: int, run: Run) -> Row:
        result = {"outcome": self.heading.word(run.response), "response": run.response}
        return {"event": name, "run": number, "level": run.level, **result}

    def _words(self, run: Run) -> str:
        return f"{self.heading.word(run.response)} at {self.heading.amount(run.level)}"


def _design_name(stored: dict[str, Any]) -> str:
    """With its aim and its guess. The journal has every setting."""
    if "design" in stored:
        return f"{stored['type']}({_design_name(stored['design'])})"
    main = {name: stored.get(name) for name in ("p", "location", "scale", "link")}
    shown = [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in main.items()
        if isinstance(value, float | str | list)
    ]
    return stored.get("code") or f"{stored['type']}({', '.join(shown)})"
