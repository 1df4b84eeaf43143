"""Tables with several columns of responses, turned into one row for each count."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.core.syntax import option
from bquantal.reading import headings
from bquantal.reading.cells import Column
from bquantal.reading.outcomes import holds_fractions
from bquantal.reading.request import Request
from bquantal.reading.sheet import Sheet, level_headings

LEVEL, RESPONSES, ORIGIN = "level", "responses", "column"


def lengthened(sheet: Sheet, request: Request) -> tuple[Sheet, Request, dict[str, list[str]]]:
    """The long table, the request in its terms, and the headings that its new columns stand for."""
    if len(request.responses) > 1:
        return _of_responses(sheet, request)
    levels = level_headings(sheet.header)
    # "Dose" over the names of the rows is only the corner of a table of levels.
    has_level = any(
        sheet.columns[i].holds_numbers for i in headings.candidates(sheet.header, "level")
    )
    if levels and not (has_level or request.level or request.responses):
        return _of_levels(sheet, levels, request)
    return sheet, request, {}


def _of_responses(sheet: Sheet, request: Request) -> tuple[Sheet, Request, dict[str, list[str]]]:
    places = [sheet.find(name, "for the responses") for name in request.responses]
    names = [sheet.header[i] for i in places]
    long, origin = _stacked(sheet, places, names, ORIGIN, request)
    asked = copy.copy(request)
    asked.responses = [long.header[-1]]
    if request.group == []:
        long = replace(long, columns=[each for each in long.columns if each is not origin])
    else:
        named = [name for name in long.header if headings.suggests(name, "group")]
        named = [name for name in named if name not in request.ignore + request.covariates]
        asked.group = [*(request.group or named), origin.name]
    return long, asked, {long.header[-1]: names, origin.name: names}


def _of_levels(
    sheet: Sheet, levels: dict[int, tuple[str, str]], request: Request
) -> tuple[Sheet, Request, dict[str, list[str]]]:
    names, unit = [sheet.header[i] for i in levels], max(unit for _, unit in levels.values())
    numbers = [text for text, _ in levels.values()]
    long, level = _stacked(
        sheet, list(levels), numbers, f"{LEVEL} ({unit})" if unit else LEVEL, request
    )
    results = long.columns[-1]
    is_counts = not request.nondetects and results.holds_numbers and not holds_fractions(results)
    if request.trials is None and is_counts:
        raise InputError(
            f"The headings {listed(names)} seem to be levels, but how many were tested?",
            advice=f"Give the number in each cell, or its column, with {option('trials')}",
        )
    asked = copy.copy(request)
    asked.level, asked.responses = level.name, [results.name]
    asked.trials = request.trials or False
    if request.group is None:
        given = {
            i
            for name in request.ignore + request.covariates
            for i in sheet.find_all(name, "to use")
        }
        asked.group = [
            column.name
            for i, column in enumerate(sheet.columns[: min(levels)])
            if i not in given
            and column.name != request.trials
            and column.varies
            and not holds_fractions(column)
            and not headings.has(column.name, headings.INCIDENTAL)
        ] or None
    return long, asked, {level.name: names, results.name: names}


def _stacked(
    sheet: Sheet, places: list[int], labels: list[str], name: str, request: Request
) -> tuple[Sheet, Column]:
    """The other columns, then one of the cells' labels, and one of the cells. Empty cells go."""
    cells = np.column_stack([sheet.columns[i].cells.to_numpy(object) for i in places])
    is_empty = np.column_stack([sheet.columns[i].is_empty for i in places])
    is_bare = is_empty.all(axis=1, keepdims=True)
    is_untested = is_empty & ~is_bare & (not request.nondetects)
    # A row with no cell at all stays once, to be judged like any other.
    rows, columns = np.nonzero(np.where(is_bare, np.arange(len(places)) == 0, ~is_untested))
    lines = sheet.lines[rows]
    others = [
        (column.filled_down() if i < min(places) and not column.holds_numbers else column).take(
            rows
        )
        for i, column in enumerate(sheet.columns)
        if i not in places
    ]
    taken = [column.name for column in others]
    labelled = np.where(is_bare[rows, 0], "", np.array(labels, object)[columns])
    origin = Column(name + "'" * taken.count(name), pd.Series(labelled, lines, object))
    results = Column(
        RESPONSES + "'" * taken.count(RESPONSES), pd.Series(cells[rows, columns], lines, object)
    )
    count = np.count_nonzero(is_untested)
    remarks = [f"Empty cells, taken as not tested: {count:,}."] * bool(count)
    return replace(
        sheet, columns=[*others, origin, results], remarks=sheet.remarks + remarks
    ), origin
