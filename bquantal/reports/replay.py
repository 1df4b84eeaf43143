"""A sequential test as code: its journal opened, or each of its events entered again."""

import hashlib
from typing import Any

from bquantal.core.code import MOST_NUMBERS, as_code
from bquantal.core.data import Data
from bquantal.core.errors import JournalError
from bquantal.lab.experiment import Experiment
from bquantal.lab.heading import Heading
from bquantal.lab.journal import Journal
from bquantal.lab.origin import latest_design
from bquantal.lab.record import is_earlier_data
from bquantal.reports.designs import chosen_by
from bquantal.reports.script import Script


def journal_digest(test: Experiment) -> str:
    """Of the journal's bytes, which must hold the events that the test knows and no others."""
    assert test.path is not None
    known = test.last_event["line"]
    if len(Journal(test.path).read()) == known:
        content = test.path.read_bytes()
        # A torn last line has no end, so a further end is that of a further event.
        if content.count(b"\n") <= known:
            return hashlib.sha256(content).hexdigest()
    raise JournalError(f"{test.path} was changed by another writer. Open it again.")


def opened(test: Experiment, path: str) -> Script:
    assert test.path is not None
    stored, script = latest_design(Journal(test.path).read()), Script()
    code = {"design": test.design} if "code" in stored else {}
    for role in ("link", "prior"):
        if isinstance(stored.get(role), dict) and "code" in stored[role]:
            code[role] = getattr(test.design, role)
    script.call("result = bq.Experiment.open", path, **code)
    return script


def entered_again(test: Experiment) -> Script:
    """For a test without a journal."""
    script, (start, *events) = Script(), test.entries
    if sum(len(event.get("runs", [event])) for event in events) > MOST_NUMBERS:
        script.assign_result(None)
        return script
    first, *later = chosen_by(test.data)
    options = {"seed": start["seed"], "estimator": start["estimator"], "stop": test.stop}
    options = {name: value for name, value in options.items() if value}
    plain = Heading()._asdict()
    options |= {name: x for name, x in test.heading._asdict().items() if x != plain[name]}
    if events and events[0]["event"] == "runs" and is_earlier_data(events[0]):
        options["data"] = Data(*reversed(_responses_and_levels(events.pop(0))))
    script.call("result = bq.Experiment", as_code(first, "design"), **options)
    for event in events:
        note = {"note": event["note"]} if "note" in event else {}
        match event["event"]:
            case "runs":
                columns = _responses_and_levels(event)
                script.call("result.tell", *(c if c[1:] else c[0] for c in columns), **note)
            case "undo" | "retract":
                script.call("result.undo", **note)
            case "correct":
                mended = {name: event[name] for name in ("response", "level")}
                script.call("result.correct", event["run"], **mended, **note)
            case "no test":
                script.call("result.no_test", event["level"], **note)
            case "batch":
                script.call("result.ask", len(event["levels"]))
            case "design":
                script.call("result.switch", as_code(later.pop(0), "design"), **note)
            case _:
                script.call("result.note", event["note"])
    return script


def _responses_and_levels(event: dict[str, Any]) -> list[list[Any]]:
    return [[run[name] for run in event["runs"]] for name in ("response", "level")]


def without_origin(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a fit of a test's data, with plain data and `design=` where that is the same."""
    data = arguments["data"]
    replayed = data.origin.replay()
    if arguments.get("design") is not None or replayed is None:
        return arguments
    schedule, ended_by = replayed
    if ended_by or schedule.earlier or schedule.turns[1:] or schedule.turns[0].batches:
        return arguments
    return arguments | {"data": data.regrouped(), "design": schedule.design.rule}
