"""The library's tables as the tables of a page."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.notes import Notes
from bquantal.core.table import digits_for, rounded
from bquantal.reports.page import Row, Table, capitalised, level_name

MOST_ROWS = 500
NONE = "\N{EN DASH}"
LIMITS = ["estimate", "lower", "upper"]
# What was set or counted is shown in full, and what was estimated to four digits.
_IN_FULL = ("p", "level", "asked", "responses", "trials", "runs", "run", "df")
# In characters. Past these a cell's text is wrapped, so that the table fits the paper.
_LONGEST_WORD, _LONGEST_LINE = 26, 115
_HEADINGS = {
    "p": "p",
    "se": "Standard error",
    "df": "df",
    "p_value": "P",
    "lower": "Lower limit",
    "upper": "Upper limit",
    "slope_se": "Slope's s.e.",
    "pearson": "Pearson \N{GREEK SMALL LETTER CHI}\N{SUPERSCRIPT TWO}",
    "loglik": "Log-likelihood",
}


def number(value: Any, digits: int = 4) -> str:
    """A cell's text. Text stays as it is."""
    if value is None or value is pd.NA or value is pd.NaT:
        return NONE
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return NONE
    if math.isinf(value):
        return "\N{MINUS SIGN}" * bool(value < 0) + "\N{INFINITY}"
    return rounded(float(value), digits)


def printed_limits(table: pd.DataFrame) -> pd.DataFrame:
    """The estimate and its limits, to the digits with which the library prints them."""
    digits = digits_for(table)
    cells = [[number(x, digits) for x in row] for row in table[LIMITS].to_numpy(float)]
    return pd.DataFrame(cells, table.index, LIMITS, object)


def table_of(
    frame: pd.DataFrame,
    caption: str,
    headings: Mapping[str, str] | None = None,
    *,
    digits: int = 4,
    without: Collection[str] = (),
    most: int = MOST_ROWS,
) -> Table:
    """A named index becomes the first columns, and notes become footnotes."""
    method, count = frame.attrs.get("method", ""), len(frame)
    remarks = [
        f"No {level_name(p)} within the tested levels: the curve never crosses {p:g} there."
        for p in frame.attrs.get("unreached", ())
    ]
    if count > most:
        remarks.append(f"Abridged: these are the first {most:,} of {count:,} rows.")
    frame = frame.iloc[:most]
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    limits = printed_limits(frame) if set(LIMITS) <= set(frame) else pd.DataFrame()
    names, styles, columns, notes = [], [], [], [Notes()] * len(frame)
    for name, column in frame.items():
        if name == "note" and all(isinstance(cell, Notes) for cell in column):
            notes = list(column)
        elif name not in without:
            heading = (_HEADINGS | dict(headings or {})).get(str(name)) or _heading(str(name))
            # A heading that is kept as it is names one of the user's covariates.
            shown = 10 if name in _IN_FULL else 7 if heading == name else digits
            cells = list(limits[name]) if name in limits else [number(x, shown) for x in column]
            is_short = max(map(len, cells), default=0) <= _LONGEST_WORD
            styles.append("number" if column.dtype.kind in "fiu" else ("text", "word")[is_short])
            names.append(heading)
            columns.append(cells)
    if sum(max(map(len, cells), default=0) + 2 for cells in columns) > _LONGEST_LINE:
        styles = ["text" if style == "word" else style for style in styles]
    texts = dict.fromkeys(part for cell in notes for part in cell.parts)
    marks = {text: _mark(place) for place, text in enumerate(texts)}
    rows = [
        Row(cells, ",".join(sorted(marks[part] for part in cell.parts)))
        for *cells, cell in zip(*columns, notes, strict=True)
    ]
    footnotes = [(mark, f"{capitalised(text).rstrip('.')}.") for text, mark in marks.items()]
    return Table(caption, names, styles, rows, method, footnotes, remarks)


def _heading(name: str) -> str:
    return capitalised(name.replace("_", " "))


def _mark(place: int) -> str:
    rounds, letter = divmod(place, 26)
    return chr(ord("a") + letter) + str(rounds or "")
