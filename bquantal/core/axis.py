"""The axis on which a link applies: the level itself, or its logarithm."""

from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module

# Stands in for ln(0): far in the tail, yet finite, so that derivatives stay finite too.
LOG_ZERO = -1e15
_MAX_EXPONENT = 700.0


def to_axis(level: Any, log: bool) -> Any:
    if not log:
        return level
    xp = array_module(level)
    return xp.where(level <= 0, LOG_ZERO, xp.log(xp.where(level <= 0, 1, level)))


def from_axis(position: Any, log: bool) -> Any:
    if not log:
        return position
    xp = array_module(position)
    level = xp.exp(xp.clip(position, -_MAX_EXPONENT, _MAX_EXPONENT))
    return xp.where(xp.isinf(position), xp.maximum(position, 0), level)


def check_log_levels(level: Floats) -> None:
    checks.require_rows(level >= 0, "level", level, "with log=True it cannot be negative")


def checked_levels(levels: Any, log: bool) -> Floats:
    """The levels at which a curve is asked for, flattened."""
    levels = checks.column("level", np.ravel(levels))
    if log:
        check_log_levels(levels)
    return levels
