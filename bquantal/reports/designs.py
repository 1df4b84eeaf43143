"""A design, a stopping rule or a true curve as a list of its settings."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from bquantal.core.code import arguments_of, as_code
from bquantal.core.data import Data
from bquantal.core.links import Link
from bquantal.reports.page import Facts
from bquantal.reports.tables import number

_MOST_VALUES = 60
_NAMES = {
    "p": "Share aimed at, p",
    "location": "Guessed location",
    "scale": "Guessed scale",
    "log": "In ln(level)",
    "limits": "Limits of the apparatus",
    "levels": "Levels that can be set",
    "half_range": "Half range, in scales",
    "phase3_start": "Runs before phase III",
    "chance": "Confidence of a decision",
    "confidence": "Confidence of the interval",
    "min_runs": "Fewest runs",
    "max_runs": "Most runs",
}


def chosen_by(data: Data) -> list[Any]:
    """The designs that chose a test's levels, in turn, as far as they are known."""
    replayed = data.origin.replay() if data.origin else None
    turns = replayed[0].turns if replayed else ()
    return [turn.design.rule for turn in turns if not turn.stands_in]


def design_facts(design: Any, caption: str = "") -> Facts:
    """Its name, what it does and each setting. Only the user knows the settings of their own."""
    name = type(design).__name__
    if not as_code(design).text.startswith("bq."):
        return Facts([("Design", f"{name}, the user's own code")], caption)
    purpose = " ".join((inspect.getdoc(design) or "").split("\n\n")[0].replace("`", "").split())
    given = arguments_of(design)
    if isinstance(rule := given.get("rule"), float) and rule % 2:
        given["rule"] = "classical" if rule == 1 else f"{(rule + 1) / 2:.0f}-in-a-row"
    return Facts([("Design", f"{name}. {purpose}"), *settings(given)], caption)


def settings(given: Mapping[str, Any], digits: int = 10) -> list[tuple[str, str]]:
    return [
        (_NAMES.get(name, name.replace("_", " ").capitalize()), in_words(value, digits))
        for name, value in given.items()
    ]


def in_words(value: Any, digits: int = 10) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str | int | float):
        return number(value, digits)
    if isinstance(value, Link):
        return value.name
    if type(value) in (list, tuple, np.ndarray) and np.ndim(value) == 1:
        more = len(value) - _MOST_VALUES
        return ", ".join(map(in_words, value[:_MOST_VALUES])) + f" and {more:,} more" * (more > 0)
    return as_code(value).text
