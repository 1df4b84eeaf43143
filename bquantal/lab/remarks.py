"""What an operator should be told after a run. None of it needs an estimate."""

import math
from itertools import takewhile

import numpy as np

from bquantal.core import monotony
from bquantal.core.compiling import compiled
from bquantal.core.notes import Note
from bquantal.designs.apparatus import Apparatus
from bquantal.lab.driver import Driver
from bquantal.lab.runs import as_data

_STUCK_RUNS, _UNLIKELY = 3, 0.02
# In standard errors of the trend.
_WRONG_WAY = 2.3

_nearest = compiled(Apparatus.nearest)


def remarks(driver: Driver) -> list[Note]:
    """Signs that the test's settings, or its last entry, are wrong."""
    design = driver.design
    if not driver.runs:
        return []
    data = as_data(driver.runs)
    found = monotony.notes(data)
    if design.apparatus is None:
        return found
    level, (lowest, highest) = driver.runs[-1].level, design.apparatus.limits
    found += [] if design.scale is None else _stalls(driver)
    if not lowest <= level <= highest:
        found.append(Note("outside-limits", f"the last level, {level:g}, is outside the limits"))
    if design.scale is not None and np.sign(design.scale) * data.trend() < -_WRONG_WAY:
        seen, assumed = ("fall", "rising") if design.scale > 0 else ("rise", "falling")
        text = (
            f"responses {seen} with level, but the design assumes a {assumed} curve: "
            "change the sign of its scale"
        )
        found.append(Note("wrong-direction", text))
    return found


def _stalls(driver: Driver) -> list[Note]:
    """The last runs were alike at one level, and the design stays there."""
    design, apparatus = driver.design, driver.design.apparatus
    level, response = last = driver.runs[-1][:2]
    alike = sum(1 for _ in takewhile(lambda run: run[:2] == last, reversed(driver.runs)))
    if alike < _STUCK_RUNS or level != driver.proposal:
        return []
    upward = (response == 0) == (design.scale > 0)
    if level == _nearest(apparatus, math.inf if upward else -math.inf):
        side = "upper" if upward else "lower"
        return [Note("stuck", f"stuck at the {side} limit, {level:g}: L_p may lie beyond it")]
    chance = max(p if response else 1 - p for p in design.targets)
    is_coarse = apparatus.levels is not None or apparatus.resolution > 0
    text = (
        f"{alike} runs alike at {level:g}: the guessed scale may be too small for the gaps "
        "between the levels that can be set"
    )
    return [Note("stuck", text)] if is_coarse and chance**alike < _UNLIKELY else []
