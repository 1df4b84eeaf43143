"""Which design chose the levels of data that are to be fitted, and what that implies."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bquantal.analysis.result import Fit
from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.origin import Origin
from bquantal.core.row_order import FALSE_ALARMS, followed_responses
from bquantal.core.syntax import option
from bquantal.inference.groups import Groups
from bquantal.inference.protocol import Inference
from bquantal.inference.single_level import SingleLevel

# Of many groups, only the first are searched for signs of a design.
_GROUPS_SEARCHED = 20


def origin_of(data: Any, design: Any = None) -> Origin | None:
    """That of a named design, else the data's own."""
    if design is None or design is False:
        return getattr(data, "origin", None)
    if isinstance(data, Data):
        rule = f"with {option('design')}, give one row for each specimen, in the order of testing"
        checks.require_rows(data.trials == 1, "trials", data.trials, rule)
    from bquantal.analysis.sequential import origin_in

    return origin_in(design)


def curve_settings(origin: Origin | None, has_model: bool, **given: Any) -> dict[str, Any]:
    """The link, log, floor and ceiling: as given, else the design's, else the defaults."""
    of_design = origin.curve if origin else {}
    of_design = {"log": of_design.get("log")} if has_model else of_design
    settings = {"link": "logit", "log": False, "floor": None, "ceiling": None}
    for source in (of_design, given):
        settings |= {name: value for name, value in source.items() if value is not None}
    if isinstance(settings["link"], dict):
        raise InputError(
            f"This test's link is code, which a journal cannot hold. Give {option('link')}."
        )
    return settings


def result_for(groups: Groups, origin: Origin | None) -> Callable[[Inference], Fit]:
    """How to present each group's fit. Without an origin, the rows' order may show a design."""
    return partial(_sequential, origin) if is_sequential(groups, origin) else Fit


def is_sequential(groups: Groups, origin: Origin | None) -> bool:
    return origin is not None or _shows_design(groups)


def _sequential(origin: Origin | None, inference: Inference) -> Fit:
    if isinstance(inference, SingleLevel):
        return Fit(inference)
    # Imported late, so that other fits need not load the designs and the simulator.
    from bquantal.analysis.sequential import SequentialFit

    return SequentialFit(inference, origin)


def _shows_design(groups: Groups) -> bool:
    if len(groups) < 2:
        return followed_responses(groups.data)
    if groups.data.trials[0] != 1:
        return False
    searched = min(len(groups), _GROUPS_SEARCHED)
    return any(followed_responses(groups.part(i), FALSE_ALARMS / searched) for i in range(searched))
