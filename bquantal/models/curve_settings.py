"""Checks of a location and a scale."""

from typing import Any

from bquantal.core import checks
from bquantal.core.advice import on_a_log_axis


def checked_location(location: Any, log: bool, name: str = "location") -> Any:
    location = checks.number(name, location)
    if log:
        checks.require(location > 0, name, location, on_a_log_axis())
    return location


def checked_scale(scale: Any) -> Any:
    scale = checks.number("scale", scale)
    checks.require(
        scale != 0, "scale", scale, "it must be positive, or negative for a falling curve"
    )
    return scale
