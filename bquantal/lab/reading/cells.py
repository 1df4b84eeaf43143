"""Cells as people type them, turned into numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.lab.answers import answer, plain

_SIGNS = str.maketrans({"\u2212": "-", "\u2019": "'", "\xa0": " ", "\u202f": " "})
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def refusal(column: pd.Series, bad: Any, problem: str) -> InputError:
    """The column's index says where each cell is: its name is "line" or "row"."""
    place = int(np.argmax(bad))
    value = column.iloc[place]
    shown = (
        "empty"
        if pd.isna(value) or value == ""
        else repr(value.item() if isinstance(value, np.generic) else value)
    )
    return InputError(
        f"{column.name!r} in {column.index.name} {column.index[place]} is {shown}; {problem}."
    )


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The mark that the numbers themselves show; where they could mean two things, an error."""
    doubtful = None
    for column in (column for column in columns if not is_numeric(column)):
        for text in column.tolist():
            if not isinstance(text, str) or not ("," in text or "." in text):
                continue
            mark, other = (",", ".") if text.rfind(",") > text.rfind(".") else (".", ",")
            if not re.fullmatch(_GROUPED.format(re.escape(mark)), text):
                return mark
            if text.count(mark) > 1:
                return other
            if doubtful is None and (mark == "," or separator == ";"):
                problem = f"Pass decimal={mark!r} if that is a decimal mark, else decimal={other!r}"
                doubtful = refusal(column, column == text, f"it could be thousands. {problem}")
    if doubtful:
        raise doubtful
    return "."


def numbers(column: pd.Series, decimal: str) -> Floats:
    if is_numeric(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        values = np.array([_number(cell, decimal) for cell in distinct.tolist()], float)[codes]
    if not (finite := np.isfinite(values)).all():
        is_percentage = "%" in str(column.iloc[int(np.argmin(finite))])
        raise refusal(
            column,
            ~finite,
            "give counts or plain numbers, not percentages"
            if is_percentage
            else "it must be a number",
        )
    return values


def outcomes(column: pd.Series, decimal: str, responded: Any) -> tuple[Floats, bool]:
    """Counts or answers, and whether any cell was a word."""
    if responded is None and is_numeric(column):
        return numbers(column, decimal), pd.api.types.is_bool_dtype(column)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    if (empty := np.array([pd.isna(cell) or cell == "" for cell in distinct], bool)[codes]).any():
        raise refusal(column, empty, "every row needs its result")
    kinds = list(dict.fromkeys(map(plain, distinct)))
    if responded is not None:
        if len(kinds) > 2 or plain(responded) not in kinds:
            raise InputError(
                f"responded is {responded!r}, but {column.name!r} holds {list(distinct[:6])}."
            )
        return np.array([plain(cell) == plain(responded) for cell in distinct], float)[codes], True
    worded = np.array([np.isnan(_number(cell, decimal)) for cell in distinct], bool)
    values = [
        answer(cell) if word else _number(cell, decimal)
        for cell, word in zip(distinct, worded, strict=True)
    ]
    unknown = np.array([value is None for value in values], bool)
    if unknown.any() and worded.all() and len(kinds) <= 2 and "%" not in str(distinct[0]):
        raise InputError(
            f"{column.name!r} holds {list(distinct[:4])}. Say which is the response, for example "
            f"responded={distinct[-1]!r}."
        )
    if unknown.any():
        raise refusal(
            column,
            unknown[codes],
            "it must be a count, or 0/1, yes/no, true/false or go/no-go, and not a percentage",
        )
    return np.array(values, float)[codes], bool(worded.any())


def _number(cell: Any, decimal: str) -> float:
    try:
        if isinstance(cell, str) and not (
            decimal == "." and cell.isascii() and cell.replace(".", "").isdigit()
        ):
            text = cell.translate(_SIGNS).replace("_", "?")
            whole, mark, fraction = text.partition(decimal)
            marks = "[ ',]" if decimal == "." else "[ '.]"
            if re.fullmatch(_GROUPED.format(marks), whole):
                whole = re.sub(marks, "", whole)
            cell = "nan" if "." in whole else whole + "." * bool(mark) + fraction
        return float(cell)
    except (TypeError, ValueError):
        return np.nan
