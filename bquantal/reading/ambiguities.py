"""Layouts that would parse, and yet might not mean what they seem to."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bquantal.core.answers import plain
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.reading import cells, columns
from bquantal.reading.sheets import Sheet

_TOTALS = {"total", "totals", "subtotal", "grandtotal", "sum", "mean", "average"}
_LEVELS_OF_A_SERIES = 3


def require_no_totals(sheet: Sheet, roles: Mapping[str, int]) -> None:
    """A totals row has its label at the left, and there it could pass for a group or a remark."""
    for index in range(min(roles["level"], roles["responses"])):
        column = sheet.cells[index]
        words = {cell for cell in column.tolist() if isinstance(cell, str) and not cell.isdigit()}
        if totals := [word for word in words if plain(word).rstrip(":") in _TOTALS]:
            rule = "a row that sums up others is not data, so remove it"
            raise cells.refusal(column.rename(sheet.header[index]), column.isin(totals), rule)


def require_named_counts(sheet: Sheet, roles: Mapping[str, int]) -> None:
    """A heading merged across replicates names only the first of their columns."""
    index = roles["responses"] + 1
    if index < len(sheet.header) and sheet.header[index] == "":
        values = pd.to_numeric(sheet.cells[index], errors="coerce").dropna()
        if len(values) > 1 and (values % 1 == 0).all():
            raise InputError(
                f"The column after {sheet.header[index - 1]!r} holds counts, but has no heading of "
                "its own. Give each replicate its own row, or name the column."
            )


def require_counts(
    sheet: Sheet, roles: Mapping[str, int], responses: Floats, trials: Floats, worded: bool
) -> None:
    """Responses of only 0 and 1 may not be counts out of these trials."""
    if (trials == 1).all() or not (worded or (len(trials) > 2 and responses.max() <= 1)):
        return
    results, tested = (sheet.header[roles[role]] for role in ("responses", "trials"))
    if worded or (np.diff(trials) > 0).all() or columns.is_vague(tested):
        raise InputError(
            f"{results!r} has one result a row, so {tested!r} may not be the number tested. Pass "
            "trials=False if each row is one specimen."
        )
    if sheet.hides_formats and set(responses) == {0, 1} and trials.min() > 1:
        raise InputError(
            f"{results!r} holds only 0 and 1, which is how a workbook stores 0% and 100%. Give "
            f"counts; or, if these are counts, pass trials={tested!r}."
        )


def require_one_spelling(name: str, group: np.ndarray) -> None:
    """Male and male are one group, but the genotypes Aa and aa are two."""
    names = pd.Series(pd.unique(group)).astype(str)
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        raise InputError(
            f"Groups {alike.tolist()[:4]} differ only in letter case. Spell each group one way or, "
            f"if they are distinct, pass group={name!r}."
        )


def require_no_hidden_groups(sheet: Sheet, roles: Mapping[str, int], level: Floats) -> None:
    """An unused column may name groups if several of its values each have a series of levels."""
    for index, name in enumerate(sheet.header):
        if index in roles.values() or columns.is_incidental(name) or columns.is_tally(name):
            continue
        column = sheet.cells[index]
        if column.head(1000).is_unique:
            continue
        # Scattered words to the right of the numbers are remarks, not merged names.
        codes, labels = pd.factorize(
            cells.filled_down(column) if index < roles["level"] else column
        )
        if not 1 < len(labels) <= len(codes) / 2 or (codes < 0).any():
            continue
        pairs = pd.DataFrame({"label": codes, "level": level}).drop_duplicates()
        is_series = pairs["label"].value_counts() >= _LEVELS_OF_A_SERIES
        if all(re.search(r"[^\W\d]", str(label)) for label in labels):
            suspect = is_series.sum() > 1
        else:
            # Numbers, such as hours, can repeat by chance, but hardly with the same levels.
            suspect = all(is_series) and 2 * pairs["level"].nunique() <= len(pairs) + 2
        if suspect:
            raise InputError(
                f"Column {name!r} seems to name groups, which are never pooled unasked. "
                f"Pass group={name!r}, or group=False to pool them."
            )
