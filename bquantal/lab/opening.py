"""How a new test's plan and units fit with its stopping rule and its earlier data."""

from typing import Any

from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.source import LevelLabel
from bquantal.core.syntax import spelled
from bquantal.designs.stopping import Stop
from bquantal.lab.settings import from_json, to_json


def checked_plan(planned: Any, stop: Stop | None, earlier: int) -> tuple[int | None, Stop | None]:
    """The planned runs, and a rule that ends with them: its error rate depends on its last run."""
    checks.require(stop is None or isinstance(stop, Stop), "stop", stop, "give a bq.Stop")
    if planned is not None:
        planned = checks.whole("planned_runs", planned, 1, 10**9)
        _require_room("planned_runs", planned, earlier)
    if stop is None:
        return planned, None
    if planned is not None:
        plan = spelled(planned_runs=planned)
        if stop.max_runs not in (None, planned):
            other = spelled(max_runs=int(stop.last_run()))
            raise InputError(f"{plan} and {other} each end the test. Give one of them.")
        if stop.min_runs > planned:
            raise InputError(f"{plan} ends the test before {spelled(min_runs=int(stop.min_runs))}.")
        return planned, from_json(to_json(stop) | {"max_runs": planned}, "stop", {})
    if stop.max_runs is not None:
        _require_room("max_runs", int(stop.max_runs), earlier)
    return None, stop


def label_of(name: str | None, unit: str | None, earlier: Data | None) -> LevelLabel:
    known = LevelLabel() if earlier is None else earlier.label
    if unit and known.unit and unit != known.unit:
        raise InputError(
            f"The earlier data are in {known.unit}, and the test in {unit}. Convert them, or give "
            f"{spelled(unit=known.unit)}."
        )
    return LevelLabel(str(name or known.name), str(unit or known.unit))


def note_on(earlier: Data | None) -> str:
    """For the journal: which file they came from, and what was used of it."""
    source = None if earlier is None else earlier.source
    return ". ".join(["earlier data", *([" ".join(source.describe())] if source else [])])


def _require_room(name: str, last: int, earlier: int) -> None:
    if last <= earlier:
        raise InputError(
            f"{spelled(**{name: last})} counts the earlier data too, which have {earlier} runs. "
            f"For {last} more, give {spelled(**{name: last + earlier})}."
        )
