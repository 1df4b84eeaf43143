"""Which rows are data, and which of those the user wants."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bquantal.core.answers import plain
from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.core.spelling import normal
from bquantal.reading import headings
from bquantal.reading.cells import UNSAVED, Column, number
from bquantal.reading.request import Request
from bquantal.reading.roles import Roles, group_candidates
from bquantal.reading.sheet import Sheet

_SUMMARY = re.compile(
    r"(?i)((grand|sub)[ -]?)?totals?:?"
    r"|(sum|mean|average|avg|median|st\.? ?dev|sd|[le][cd]\d\d|v50):?"
)
_SUM = re.compile(r"(?i)(sub[ -]?)?total|sum|pooled|combined")
_SUM_HINTS = ("total", "sum", "pooled", "combined")
_SUMMARY_HINTS = ("total", "sum", "mean", "av", "median", "st", "sd", "lc", "ld", "ec", "ed", "v50")


class Selection:
    """Rows are left out for one reason after another.

    Attributes:
        left_out: For each reason, the runs of line numbers, as `Source` has them.
        unit: The level's, from a row of units.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.kept = sheet, np.ones(len(sheet.lines), bool)
        self.left_out: dict[str, list[list[int]]] = {}
        self.unit = ""

    def leave(self, rows: np.ndarray, reason: str) -> None:
        if (rows := rows & self.kept).any():
            self.kept &= ~rows
            lines = np.unique(self.sheet.lines[rows])
            last = np.append(np.diff(lines) > 1, True)
            self.left_out[reason] = np.column_stack([lines[np.roll(last, 1)], lines[last]]).tolist()

    @property
    def rest(self) -> Sheet:
        return self.sheet if self.kept.all() else self.sheet.take(self.kept)


def select(sheet: Sheet, roles: Roles, request: Request) -> Selection:
    """Leave out what is plainly not data, or not wanted. A row that is partly data stays."""
    rows = Selection(sheet)
    _leave_what_is_not_data(rows, roles, request)
    # Names in merged cells reach down past any row that is left out.
    rows.sheet = sheet = replace(
        sheet,
        columns=[
            column.filled_down() if _may_be_merged(index, sheet, roles) else column
            for index, column in enumerate(sheet.columns)
        ],
    )
    if request.hidden_rows == "skip":
        rows.leave(sheet.lines.isin(sheet.hidden), "hidden in the workbook")
    for name, index in roles.where.items():
        column, wanted = sheet.columns[index], request.where[name]
        _require_no_errors(column, rows.kept, None)
        rows.leave(
            ~_wanted(column, wanted), f"only those where {column.name!r} is {listed(wanted)} count"
        )
    if request.hidden_rows is None and len(sheet.hidden):
        _require_none_hidden(rows, request)
    needed = roles.used + group_candidates(sheet, roles) * (request.group is None)
    for index, column in enumerate(sheet.columns):
        if index not in roles.ignored:
            _require_no_errors(column, rows.kept, None if index in needed else request)
        if column.is_surplus and (extra := rows.kept & ~column.is_empty).any():
            place = column.place(extra.argmax()).capitalize()
            raise InputError(f"{place} has more values than the header has names.")
    if not rows.kept.any():
        reasons = f" These were left out: {'; '.join(rows.left_out)}." * bool(rows.left_out)
        raise InputError(f"There are no rows of data under the header.{reasons}")
    return rows


def _may_be_merged(index: int, sheet: Sheet, roles: Roles) -> bool:
    """Scattered words to the right of the numbers are remarks, not merged names."""
    name = sheet.header[index]
    if index in roles.counted or headings.has(
        name, headings.REMARKS | headings.VALID | headings.INVALID | headings.PRACTICE
    ):
        return False
    return index < roles.level or index in roles.groups or headings.suggests(name, "group")


def _leave_what_is_not_data(rows: Selection, roles: Roles, request: Request) -> None:
    sheet = rows.sheet
    level, results = sheet.columns[roles.level], sheet.columns[roles.responses]
    is_whole = level.is_number & (~results.is_missing | request.nondetects)
    is_summary = _labelled_as_summary(sheet, roles, is_whole, request)
    is_whole &= ~is_summary
    if is_whole.all():
        return
    odd = _OddRows(sheet, roles, is_whole)
    rows.kept &= ~odd.is_blank
    if is_whole.any():
        first = np.argmax(~odd.is_blank & ~odd.is_empty)
        if odd.is_prose[first] and not odd.is_blank[:first].any():
            rows.unit = str(level.cell(first)).strip("()[]").strip("-")
            rows.leave(np.arange(len(level)) == first, "a row of units")
        is_comment = sheet.columns[0].matching("#", lambda cell: cell.startswith("#"))
        rows.leave(is_comment & odd.is_prose & ~odd.has_error, "a comment")
        is_summary |= odd.under_the_table(is_summary)
        _require_one_table(level, rows.kept & odd.is_prose & ~is_summary)
    rows.leave(is_summary, "a summary, not data")
    rows.leave(odd.is_empty & ~odd.has_error, "neither a level nor a response")


class _OddRows:
    """The rows that lack a level or a response. Only these few are looked at in full.

    Attributes:
        is_blank, is_empty: With nothing at all; with nothing where the level and counts belong.
        is_prose: With words there, none of which is a result.
    """

    def __init__(self, sheet: Sheet, roles: Roles, is_whole: np.ndarray) -> None:
        self._sheet, self._roles, self._is_whole = sheet, roles, is_whole
        counted = [sheet.columns[i] for i in roles.counted]
        self.is_blank = self._in_none(sheet.columns, lambda column: ~column.is_empty)
        self.is_empty = self._in_none(counted, lambda column: ~column.is_missing)
        self.has_error = ~is_whole & ~self._in_none(sheet.columns, lambda column: column.is_error)
        self.is_prose = self._in_none(counted, lambda column: column.is_number | column.is_error)
        self.is_prose &= ~self.is_empty & ~self._has_result(is_whole)

    def _in_none(self, columns: list[Column], test: Any) -> np.ndarray:
        found, odd = ~self._is_whole, np.flatnonzero(~self._is_whole)
        found[odd] = ~np.any([test(column.take(odd)) for column in columns], axis=0)
        return found

    def _has_result(self, table: np.ndarray) -> np.ndarray:
        """Whether the response is one that the rows of the `table` have too."""
        results = self._sheet.columns[self._roles.responses]
        seen = set(map(plain, results.take(table & ~results.is_missing).distinct))
        return results.mapped(lambda cell: plain(cell) in seen)

    def under_the_table(self, is_summary: np.ndarray) -> np.ndarray:
        """Words or sums under the last row of data, and a block under a blank line that starts
        with a label where numbers belong."""
        columns, roles, whole = self._sheet.columns, self._roles, np.flatnonzero(self._is_whole)
        place = np.arange(len(self._is_whole))
        found = (place > whole[-1]) & self.is_prose
        if roles.trials is not None:
            counts = [columns[i].values for i in (roles.responses, roles.trials)]
            are_sums = np.all([each == np.nansum(each[whole]) for each in counts], axis=0)
            found |= (place > whole[-1]) & are_sums & (len(whole) > 1)
        is_apart = np.logical_or.accumulate(self.is_blank & (place > whole[0]))
        table = self._is_whole & ~is_apart
        head = np.flatnonzero(table)[:1000]
        numeric = [each for each in columns if each.take(head).is_number.all()]
        has_label = np.any(
            [~each.is_number & ~each.is_missing & ~each.is_error for each in numeric], axis=0
        )
        could_count = self._has_result(table)
        if roles.trials is not None:
            could_count = columns[roles.responses].is_number & columns[roles.trials].is_number
        last = place[self._is_whole & ~(has_label & is_apart)][-1]
        is_under = np.logical_or.accumulate(self.is_blank & (place > last))
        starts = is_under & (is_summary | (has_label & ~could_count))
        return found | np.logical_or.accumulate(starts)


def _require_one_table(level: Column, is_between: np.ndarray) -> None:
    if (is_between := is_between & ~level.is_missing).any():
        raise InputError(
            f"{level.quoted(is_between)}; it must be a number. If another table starts there, join "
            "the tables, with a column that says which each row is from."
        )


def _labelled_as_summary(
    sheet: Sheet, roles: Roles, is_whole: np.ndarray, request: Request
) -> np.ndarray:
    """A totals row has its label at the left, and there it could pass for a group or a remark.

    Among counts, a subtotal may have it further right, in place of a replicate's name.
    """
    level = sheet.columns[roles.level]
    found = np.zeros(len(level), bool)
    has_counts = len(roles.counted) > 2 or bool(roles.each)
    for index, column in enumerate(sheet.columns):
        if index <= roles.level:
            labelled = column.matching(_SUMMARY_HINTS, _SUMMARY.fullmatch)
        elif has_counts and index not in roles.counted:
            labelled = column.matching(_SUM_HINTS, _SUM.fullmatch) & is_whole
        else:
            continue
        if not labelled.any():
            continue
        found |= labelled & ~is_whole
        doubtful = labelled & is_whole
        below = doubtful & ~np.logical_or.accumulate((is_whole & ~labelled)[::-1])[::-1]
        is_last = len(column.take(doubtful).distinct) == doubtful.sum() == below.sum()
        if is_last and index <= roles.level:
            found |= doubtful
        elif index not in [*roles.ignored, *roles.where.values()] and not (
            request.group and index in roles.groups
        ):
            word = column.cell(doubtful.argmax())
            keep = {"group": [*request.group, column.name] if request.group else column.name}
            raise request.question(
                f"{column.quoted(doubtful)}, and a row that sums up others is not data.",
                {
                    "to leave such rows out": {"where": {column.name: f"not {word}"}},
                    "if they are data": {"ignore": column.name} if request.group == [] else keep,
                },
            )
    return found


def _require_none_hidden(rows: Selection, request: Request) -> None:
    """A filter may have hidden rows that must not count, or only those that were in the way."""
    lines = rows.sheet.lines
    if (hidden := lines.isin(rows.sheet.hidden) & rows.kept).any():
        raise request.question(
            f"The workbook hides the rows {listed(lines[hidden].unique().tolist())}.",
            {"to leave them out": {"hidden_rows": "skip"}, "to count them": {"hidden_rows": "use"}},
        )


def _wanted(column: Column, wanted: list[Any]) -> np.ndarray:
    """The rows that have any of the values, and none of those that follow "not"."""
    chosen, refused = list[np.ndarray](), list[np.ndarray]()
    for value in wanted:
        rows, kind = _equal(column, value), chosen
        if not rows.any() and isinstance(value, str) and value.startswith("not "):
            rows, kind = _equal(column, value[4:]), refused
        if not rows.any() and not _means_blank(str(value).removeprefix("not ")):
            raise InputError(
                f"No cell of {column.name!r} is {value!r}; it holds {listed(column.distinct)}."
            )
        kind.append(rows)
    return (np.any(chosen, axis=0) if chosen else True) & ~np.any(refused, axis=0)


def _means_blank(value: Any) -> bool:
    return value is None or value in ("", "blank")


def _equal(column: Column, value: Any) -> np.ndarray:
    """As typed if any cell is; else in any letter case, or as the same number."""
    for form in (lambda cell: normal(str(cell)).strip(), plain):
        if (rows := column.mapped(form, object) == form(value)).any():
            return rows
    return column.is_missing if _means_blank(value) else column.values == number(value)


def _require_no_errors(column: Column, kept: np.ndarray, if_unused: Request | None) -> None:
    """A column that is not used may have formulas with no saved value."""
    bad = column.is_error & kept
    if if_unused and bad.any():
        bad &= column.mapped(lambda cell: cell != UNSAVED)
    if not bad.any():
        return
    is_unsaved = column.cell(bad.argmax()) == UNSAVED
    cause = f"{column.quoted(bad)}. " + (
        "Open the workbook in a spreadsheet program, and save it."
        if is_unsaved
        else "That is a spreadsheet's error: mend the cell."
    )
    if if_unused:
        raise if_unused.question(cause, {"if the column does not matter": {"ignore": column.name}})
    raise InputError(cause)
