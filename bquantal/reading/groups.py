"""The groups and the covariates of a sheet's rows."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.checks import Floats
from bquantal.core.source import listed
from bquantal.reading import headings, patterns
from bquantal.reading.cells import Column
from bquantal.reading.outcomes import refusal
from bquantal.reading.request import Request, one_or_list
from bquantal.reading.roles import Roles, group_candidates
from bquantal.reading.sheet import Sheet

JOINER = " / "
_DOSE_GROUPS = headings.vocabulary("group treatment")


def guessed_groups(sheet: Sheet, roles: Roles, level: Floats, request: Request) -> list[int]:
    """The column that its heading marks as the group, unless it only numbers the doses."""
    found = [
        i for i in group_candidates(sheet, roles) if not _numbers_doses(sheet.columns[i], level)
    ]
    found = [i for i in found if sheet.columns[i].distinct != [""]]
    found = [i for i in found if sheet.columns[i].varies] or found[:1]
    names = [sheet.header[i] for i in found]
    if len(found) > 1:
        raise request.question(
            f"The columns {listed(names)} could each name the groups.",
            {
                "for a curve for each combination": {"group": names},
                "to pool over the others": [
                    {"group": name, "ignore": one_or_list([n for n in names if n != name])}
                    for name in names
                ],
            },
        )
    for index in found:
        _require_one_spelling(sheet.columns[index], request)
    return found


def _numbers_doses(column: Column, level: Floats) -> bool:
    is_general = headings.has(column.name, _DOSE_GROUPS)
    if not is_general or len(column.distinct) < 3:
        return False
    return patterns.determines(column.coded[0], level) and len(np.unique(level)) >= 3


def _require_one_spelling(column: Column, request: Request) -> None:
    """Male and male are one group, but the genotypes Aa and aa are two."""
    folded = Counter(map(str.casefold, map(str, column.distinct)))
    if len(folded) < len(column.distinct):
        alike = [name for name in column.distinct if folded[str(name).casefold()] > 1]
        raise request.question(
            f"The groups {listed(alike)} differ only in letter case. Spell each one way.",
            {"if they are distinct": {"group": column.name}},
        )


def group_of(columns: list[Column], request: Request) -> pd.Categorical | None:
    """With several columns, a group's name joins its cells."""
    if not columns:
        return None
    for column in columns:
        if "" in column.distinct:
            raise refusal(column, column.is_empty, "every row needs its group", request)
    codes, names = columns[0].coded
    for column in columns[1:]:
        own, labels = column.coded
        codes, pairs = pd.factorize(codes * len(labels) + own)
        names = [
            f"{names[pair // len(labels)]}{JOINER}{labels[pair % len(labels)]}" for pair in pairs
        ]
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object, tupleize_cols=False))


def covariate_of(column: Column, decimal: str, request: Request, keeps_types: bool) -> Any:
    """Numbers if nearly all cells are, else a factor. A missing cell stays missing."""
    if column.is_typed or (keeps_types and column.cells.dtype.name in ("category", "bool")):
        return column.cells.array
    values, is_filled = column.numbers(decimal), ~column.is_missing
    is_word = np.isnan(values) & is_filled
    if is_word.sum() > 0.2 * is_filled.sum():
        return column.mapped(str, object)
    if is_word.any():
        raise refusal(column, is_word, "the other rows hold numbers", request)
    return values
