"""Cells as people type them, turned into numbers."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.answers import answer, plain
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError

_SIGNS = str.maketrans({"\u2212": "-", "\u2019": "'", "\xa0": " ", "\u202f": " "})
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def refusal(column: pd.Series, bad: Any, problem: str) -> InputError:
    """The column's index says where each cell is: its name is "line" or "row"."""
    place = int(np.argmax(bad))
    value = _stripped(column.iloc[place])
    shown = (
        "empty"
        if pd.isna(value) or value == ""
        else repr(value.item() if isinstance(value, np.generic) else value)
    )
    return InputError(
        f"{column.name!r} in {column.index.name} {column.index[place]} is {shown}; {problem}."
    )


def distinct(column: pd.Series, rule: str) -> tuple[np.ndarray, list[Any]]:
    """Each row's place in the list of the column's values. An empty cell breaks the `rule`."""
    codes, found = pd.factorize(column, use_na_sentinel=False)
    values = list(map(_stripped, found.tolist()))
    if (empty := np.array([pd.isna(cell) or cell == "" for cell in values], bool)[codes]).any():
        raise refusal(column, empty, rule)
    return codes, values


def groups(column: pd.Series) -> np.ndarray:
    codes, names = distinct(filled_down(column), "fill in the group of every row")
    return np.array(names, object)[codes]


def filled_down(column: pd.Series) -> pd.Series:
    """Names that each stand once, on the first of their rows, as merged cells leave them."""
    names = column.mask(column.isin([""]))
    given = names.dropna()
    return names.ffill() if len(given) <= len(names) / 2 and given.is_unique else column


def _stripped(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The mark that the numbers themselves show; where they could mean two things, an error."""
    doubtful = None
    for column in (column for column in columns if not is_numeric(column)):
        for cell in column.tolist():
            if not isinstance(cell, str) or not ("," in cell or "." in cell):
                continue
            text = cell.strip()
            mark, other = (",", ".") if text.rfind(",") > text.rfind(".") else (".", ",")
            if not re.fullmatch(_GROUPED.format(re.escape(mark)), text):
                return mark
            if text.count(mark) > 1:
                return other
            if doubtful is None and (mark == "," or separator == ";"):
                problem = f"Pass decimal={mark!r} if that is a decimal mark, else decimal={other!r}"
                doubtful = refusal(column, column == cell, f"it could be thousands. {problem}")
    if doubtful:
        raise doubtful
    return "."


def numbers(column: pd.Series, decimal: str) -> Floats:
    if is_numeric(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = _parsed(column.tolist(), decimal)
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
    codes, found = distinct(column, "every row needs its result")
    kinds = list(dict.fromkeys(map(plain, found)))
    if responded is not None:
        if len(kinds) > 2 or plain(responded) not in kinds:
            raise InputError(f"responded is {responded!r}, but {column.name!r} holds {found[:6]}.")
        return np.array([plain(cell) == plain(responded) for cell in found], float)[codes], True
    worded = np.array([np.isnan(_number(cell, decimal)) for cell in found], bool)
    values = [
        answer(cell) if word else _number(cell, decimal)
        for cell, word in zip(found, worded, strict=True)
    ]
    unknown = np.array([value is None for value in values], bool)
    if unknown.any() and worded.all() and len(kinds) <= 2 and "%" not in str(found[0]):
        raise InputError(
            f"{column.name!r} holds {found[:4]}. Say which is the response, for example "
            f"responded={found[-1]!r}."
        )
    if unknown.any():
        raise refusal(
            column,
            unknown[codes],
            "it must be a count, or 0/1, yes/no, true/false or go/no-go, and not a percentage",
        )
    return np.array(values, float)[codes], bool(worded.any())


def _parsed(cells: list[Any], decimal: str) -> Floats:
    """All at once if the numbers are plain; else each distinct cell by itself."""
    with suppress(TypeError, ValueError):
        text = "\0".join(cells)
        if "_" not in text and (decimal == "." or "." not in text):
            return np.array(text.replace(decimal, ".").split("\0"), float).reshape(len(cells))
    known = {cell: _number(cell, decimal) for cell in set(cells)}
    return np.array([known[cell] for cell in cells], float)


def _number(cell: Any, decimal: str) -> float:
    try:
        if isinstance(cell, str):
            text = cell.strip().translate(_SIGNS).replace("_", "?")
            whole, mark, fraction = text.partition(decimal)
            marks = "[ ',]" if decimal == "." else "[ '.]"
            if re.fullmatch(_GROUPED.format(marks), whole):
                whole = re.sub(marks, "", whole)
            cell = "nan" if "." in whole else whole + "." * bool(mark) + fraction
        return float(cell)
    except TypeError, ValueError:
        return np.nan
