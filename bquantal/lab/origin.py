"""How a test's levels were chosen, from its record and its designs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from bquantal.core.errors import InputError, JournalError
from bquantal.core.links import as_link
from bquantal.core.row_order import followed_responses
from bquantal.designs.protocol import Driven
from bquantal.lab.journal import Event
from bquantal.lab.record import Record
from bquantal.lab.runs import as_data
from bquantal.lab.settings import from_json
from bquantal.simulation.calibration.schedule import Schedule, Turn
from bquantal.simulation.calibration.stand_in import stand_in


def latest_design(events: Sequence[Event]) -> dict[str, Any]:
    """Its stored settings. Those of a staged design are the settings of the one inside."""
    stored = next(event["design"] for event in reversed(events) if "design" in event)
    return stored.get("design", stored)


def latest_calibration(events: Sequence[Event]) -> Any:
    """That of the stopping rule for the latest design, if the journal has it."""
    latest = next(e for e in reversed(events) if "design" in e or "calibration" in e)
    return latest.get("calibration")


def require_only_code(events: Sequence[Event], code: Mapping[str, Any]) -> None:
    """What is passed again must be what the journal could not store."""
    stored = latest_design(events)
    for role, given in code.items():
        part = stored if role == "design" else stored.get(role)
        if given is not None and not (isinstance(part, dict) and "code" in part):
            raise InputError(
                f"The journal holds its own {role}. To change it, open the test and use switch."
            )


def designs_of(events: Sequence[Event], code: Mapping[str, Any]) -> list[Driven]:
    """Each design of a journal. The last stands in for any earlier one that is missing code."""
    *earlier, last = (partial(from_json, e["design"], "design") for e in events if "design" in e)
    present = Driven.of(last(code))

    def rebuilt(build: Any) -> Driven:
        try:
            return Driven.of(build(code))
        except JournalError:
            return present

    return [*map(rebuilt, earlier), present]


def schedule_of(record: Record, designs: Sequence[Driven]) -> Schedule:
    ends = (*record.starts[1:], float("inf"))
    turns = tuple(
        Turn(design, first, tuple(batch for batch in record.batches if first <= batch[0] < end))
        for design, first, end in zip(designs, record.starts, ends, strict=True)
    )
    if not record.starts[0]:
        return Schedule(turns)
    earlier, design = as_data(record.runs[: record.starts[0]]), designs[0]
    if followed_responses(earlier):
        first = stand_in(earlier, as_link(design.link).traced(), bool(design.log))
        return Schedule((Turn(first, stands_in=True), *turns))
    return Schedule(turns, tuple(earlier.level.tolist()))
