"""Columns that mark some rows as not to be counted."""

import re
from typing import Any

import numpy as np

from bquantal.core.answers import answer, plain
from bquantal.reading import headings, patterns
from bquantal.reading.cells import Column
from bquantal.reading.request import OpenQuestionError, Request, one_or_list

_HINTS = (
    *("invalid", "unfair", "void", "exclu", "omit", "reject", "discard", "outlier", "abort"),
    *("practice", "ignore", "disregard", "no test", "no-test", "notest", "bad", "not "),
    *("n't ", "misfire", "too close", "excessive", "contamin", "training", "warm"),
)
_REMARK = re.compile(
    r"(?i)\b(invalid\w*|unfair|void(ed)?|exclu(de|ded)|omit(ted)?|reject(ed)?|discard(ed)?|outlier"
    r"|abort(ed)?|practice|ignore|disregard\w*|no[ -]?test|bad (hit|shot|test|run|trial|data)|^bad$"
    r"|misfire[ds]?|too close|excessive yaw|contaminat(ed|ion)|^training$|^warm[ -]?up$"
    r"|(not|don't) (valid|fair|use|used|usable|count|counted|include|included))\b"
)
# These say that a row counts only as a cell, or over a column of yes and no.
_COUNTED = headings.vocabulary("used counted")
_GOOD = headings.VALID | _COUNTED | headings.vocabulary("pass passed")
_OTHER_SUBSTANCE = re.compile(r"(?i)\bpos(itive|\.)? control|\btoxic (standard|reference)")
_MOST_MARKS = 6


def question_on(
    column: Column, request: Request, by_shape: bool = False
) -> OpenQuestionError | None:
    """By heading or words; with `by_shape`, by a yes, no, OK or positive control in a few rows."""
    flagged = column.matching(_HINTS, _REMARK.search)
    if not flagged.any() or flagged.all():
        flagged = _flagged_by_heading(column)
    if by_shape and not flagged.any():
        flagged = _singled_out(column)
    if not flagged.any() or flagged.all():
        return None
    good, bad = (column.take(rows).distinct for rows in (~flagged, flagged))
    keep = _as_option(good[0]) if len(good) == 1 else [f"not {_as_option(cell)}" for cell in bad]
    count = int(flagged.sum())
    return request.question(
        f"{column.quoted(flagged)}, which may mean that the row should not count"
        + f" ({count:,} such rows)" * (count > 1)
        + ".",
        {
            "to leave such rows out": {
                "where": {column.name: one_or_list(keep) if isinstance(keep, list) else keep}
            },
            "to count them": {"ignore": column.name},
        },
    )


def _as_option(cell: Any) -> str:
    return "blank" if cell == "" else str(cell)


def _flagged_by_heading(column: Column) -> np.ndarray:
    name = column.name
    # PsychoPy fills the counters of a loop, such as practice.thisN, only in that loop's rows.
    if headings.has(name, headings.PRACTICE) and len(column.distinct) > 3:
        return ~column.is_empty & (column.is_empty.mean() > 0.5)
    says_valid = headings.has(name, headings.VALID) or (
        headings.has(name, _COUNTED)
        and all(cell == "" or answer(cell) is not None for cell in column.distinct)
    )
    says_invalid = headings.has(name, headings.INVALID | headings.PRACTICE)
    says_invalid |= plain(name) == "notest"
    says_valid = says_valid and not patterns.is_above_one(column)
    if not (says_valid or says_invalid) or (column.holds_numbers and len(column.distinct) > 3):
        return np.zeros(len(column), bool)

    def is_good(cell: Any) -> bool:
        return plain(cell) in _GOOD or (
            answer(cell) == 1 if says_valid else answer(cell) == 0 or cell == ""
        )

    good = column.mapped(is_good)
    if not good.any():
        good = column.coded[0] == np.bincount(column.coded[0]).argmax()
    return ~good


def _singled_out(column: Column) -> np.ndarray:
    if (is_other := column.matching(("control", "toxic"), _OTHER_SUBSTANCE.search)).any():
        return is_other
    none = np.zeros(len(column), bool)
    if column.is_typed or len(column.take(slice(1000)).distinct) > _MOST_MARKS:
        return none
    is_good = column.mapped(lambda cell: plain(cell) in headings.VALID | _COUNTED)
    if is_good.mean() > 0.5:
        return ~is_good & ~column.is_empty
    kinds = set(map(plain, column.distinct))
    if not (kinds <= {"y", "n", "yes", "no", "true", "false", ""} or kinds <= {"x", "*", ""}):
        return none
    is_yes = column.mapped(lambda cell: plain(cell) in ("y", "yes", "true", "x", "*"))
    rare = is_yes if is_yes.mean() < 0.5 else ~is_yes
    return rare if rare.mean() <= 0.3 else none
