"""Which column holds what."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.core.syntax import option
from bquantal.reading import headings, patterns
from bquantal.reading.cells import Column, number
from bquantal.reading.outcomes import holds_fractions
from bquantal.reading.request import Request
from bquantal.reading.sheet import Sheet

TALLY = "if so many had the row's result"
_SAMPLE = 1000
_MOST_CHOICES = 6
_PASSES = headings.vocabulary("pass passed passes")


@dataclass
class Roles:
    """The places of a sheet's columns. `each` is a number tested that every row shares."""

    level: int = -1
    responses: int = -1
    trials: int | None = None
    misses: int | None = None
    each: float | None = None
    groups: list[int] = field(default_factory=list)
    covariates: dict[str, int] = field(default_factory=dict)
    where: dict[str, int] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)

    @property
    def counted(self) -> list[int]:
        """The columns of the level and of the counts."""
        places = self.level, self.responses, self.trials, self.misses
        return [i for i in places if i is not None and i >= 0]

    @property
    def used(self) -> list[int]:
        return [*self.counted, *self.groups, *self.covariates.values(), *self.where.values()]

    def open(self, sheet: Sheet) -> list[int]:
        """The columns about which nothing has been decided."""
        taken = {*self.used, *self.ignored}
        return [i for i in range(len(sheet.columns)) if i not in taken]


def named_roles(sheet: Sheet, request: Request) -> Roles:
    """The roles that the user gave."""
    roles = Roles(
        groups=[sheet.find(name, "for the group") for name in request.group or ()],
        covariates={name: sheet.find(name, "for a covariate") for name in request.covariates},
        where={name: sheet.find(name, "to choose rows by") for name in request.where},
        ignored=[i for name in request.ignore for i in sheet.find_all(name, "to ignore")],
    )
    if request.level is not None:
        roles.level = sheet.find(request.level, "for the level")
    if request.responses:
        roles.responses = sheet.find(request.responses[0], "for the responses")
    if request.trials:
        each = number(request.trials)
        if np.isnan(each) or request.trials in sheet.header:
            roles.trials = sheet.find(request.trials, "for the trials")
        elif 1 <= each <= 2**53 and each.is_integer():
            roles.each = each
        else:
            raise InputError(f"{option('trials')} takes a column, or a whole number from 1.")
    taken = [*roles.counted, *roles.groups, *set(roles.ignored)]
    for index in [*taken, *roles.covariates.values()]:
        if taken.count(index) > 1 or (
            index in roles.ignored and index in roles.covariates.values()
        ):
            raise InputError(f"The column {sheet.header[index]!r} is given two roles.")
    return roles


def complete(roles: Roles, sheet: Sheet, request: Request) -> None:
    """Fill in the other roles from the headings. A doubt is a question."""
    head = sheet.take(slice(_SAMPLE)) if len(sheet.lines) > _SAMPLE else sheet
    if roles.responses < 0:
        roles.responses = _responses(head, roles, request)
    if roles.level < 0:
        roles.level = _level(head, roles, request)
    if request.trials is None:
        found = _candidates(head, roles, "trials")
        # A running index, such as "trials" or "N" in a list of shots, is no number tested.
        if patterns.is_single(head.columns[roles.responses]):
            found = [i for i in found if not patterns.is_running(head.columns[i])]
        roles.trials = _only(head, found, "trials", request)
        # If the user counts survivors as the response, the dead are the misses.
        is_reversed = headings.suggests(sheet.header[roles.responses], "misses")
        found = _candidates(head, roles, "responses" if is_reversed else "misses")
        responses = sheet.header[roles.responses]
        found = found or [
            i for i in roles.open(sheet) if headings.negates(sheet.header[i], responses)
        ]
        if len(found) > 1 and roles.trials is None:
            names = listed([sheet.header[i] for i in found])
            cause = f"{names} could each count those that did not respond."
            raise request.question(cause, {"": [{"ignore": sheet.header[i]} for i in found]})
        roles.misses = found[0] if len(found) == 1 else None
    _require_clear_counts(sheet, roles, request)


def _candidates(sheet: Sheet, roles: Roles, role: str) -> list[int]:
    # Rows may be chosen by the level or the group, which keeps its role.
    taken = {*roles.counted, *roles.groups, *roles.covariates.values(), *roles.ignored}
    header = ["" if i in taken else name for i, name in enumerate(sheet.header)]
    if role == "level":
        numeric = [
            name * each.holds_numbers for name, each in zip(header, sheet.columns, strict=True)
        ]
        return headings.candidates(numeric, role) or headings.candidates(header, role)
    return headings.candidates(header, role)


def group_candidates(sheet: Sheet, roles: Roles) -> list[int]:
    free = {*roles.open(sheet), *roles.where.values()} - {*roles.counted, *roles.ignored}
    free -= set(roles.covariates.values())
    return [i for i in sorted(free) if headings.suggests(sheet.header[i], "group")]


def _only(sheet: Sheet, found: list[int], role: str, request: Request) -> int | None:
    """The one candidate, not counting copies of it."""
    if len(found) < 2:
        return found[0] if found else None
    names = [sheet.header[i] for i in found]
    sheet.find(max(names, key=names.count), "")
    first = sheet.columns[found[0]]
    if len(first) < _SAMPLE and all(patterns.is_copy(first, sheet.columns[i]) for i in found[1:]):
        return found[0]
    cause = f"The columns {listed(names)} could each hold the {role}."
    raise request.question(cause, {"": [{role: name} for name in names[:_MOST_CHOICES]]})


def _level(sheet: Sheet, roles: Roles, request: Request) -> int:
    found = _candidates(sheet, roles, "level")
    # What was held constant, as the temperature often is, was not the stimulus.
    if len(found) > 1 and len(sheet.lines) < _SAMPLE:
        found = [i for i in found if patterns.count_of_numbers(sheet.columns[i]) > 1] or found
    found.sort(key=lambda i: headings.has(sheet.header[i], headings.CONDITIONS | headings.AIMS))
    chosen = _only(sheet, found, "level", request)
    if chosen is None:
        others = [
            i
            for i in roles.open(sheet)
            if sheet.columns[i].holds_numbers and not headings.suggests(sheet.header[i], "trials")
        ]
        others.sort(key=lambda i: patterns.is_running(sheet.columns[i]))
        taken = [sheet.header[i] for i in roles.covariates.values()]
        like = [name for name in taken if headings.suggests(name, "level")]
        if like and not others:
            raise InputError(
                f"{like[0]!r} is named as a covariate, but no other column could be the level.",
                advice="Every curve has the level already: leave it out of covariates and formulas",
            )
        hint = f" {like[0]!r} is named as a covariate, so it is not the level." if like else ""
        raise _none_found(sheet, others, "level", hint, request)
    return chosen


def _responses(sheet: Sheet, roles: Roles, request: Request) -> int:
    free = roles.open(sheet)
    readings = [
        i for i in free if request.nondetects and headings.has(sheet.header[i], headings.READINGS)
    ]
    # "Ct" beside "Ct Mean" is each well's own.
    readings = [i for i in readings if len(headings.words(sheet.header[i])) == 1] or readings
    found = readings or _candidates(sheet, roles, "responses")
    if len(found) > 1:
        found = [i for i in found if _could_respond(sheet.columns[i], request)] or found
        if not headings.suggests(sheet.header[found[0]], "responses"):
            found = [i for i in found if sheet.columns[i].holds_numbers] or found
    found = found or [i for i in free if holds_fractions(sheet.columns[i])]
    chosen = _only(sheet, found, "responses", request)
    if chosen is None:
        shares = [name for name in sheet.header if headings.is_share(name)]
        hint = f" {shares[0]!r} holds shares, but counts are needed." if shares else ""
        taken = {*_candidates(sheet, roles, "level"), *_candidates(sheet, roles, "trials")}
        others = [
            i
            for i in free
            if i not in taken
            and sheet.header[i] not in shares
            and sheet.columns[i].varies
            and _could_respond(sheet.columns[i], request)
        ]
        others.sort(key=lambda i: not sheet.columns[i].holds_numbers)
        raise _none_found(sheet, others, "responses", hint, request)
    passes = [
        sheet.header[i] for i in free if i != chosen and headings.has(sheet.header[i], _PASSES)
    ]
    if passes:
        both = [sheet.header[chosen], passes[0]]
        cause = f"Either {both[0]!r} or {both[1]!r} could be the response."
        raise request.question(cause, {"": [{"responses": name} for name in both]})
    return chosen


def _could_respond(column: Column, request: Request) -> bool:
    if not column.holds_numbers:
        is_reading = bool(request.nondetects and column.is_number.any())
        return (
            is_reading
            or holds_fractions(column)
            or len(column.take(~column.is_missing).distinct) <= 4
        )
    values = column.values[column.is_number]
    are_counts = (values >= 0).all() and (values % 1 == 0).all()
    return bool(request.nondetects or are_counts) and not patterns.is_running(column)


def _none_found(sheet: Sheet, others: list[int], role: str, hint: str, request: Request) -> Any:
    cause = f"Found no column for the {role} among {listed(sheet.header)}.{hint}"
    if not others:
        return InputError(cause, advice=f"Name it with {option(role)}")
    names = [sheet.header[i] for i in others]
    replicates = [name for name in names if headings.has(name, headings.REPLICATES)]
    if role == "responses" and len(replicates) > 1:
        return request.question(cause, {"to use each": {role: replicates, "group": False}})
    return request.question(cause, {"": [{role: name} for name in names[:_MOST_CHOICES]]})


def _require_clear_counts(sheet: Sheet, roles: Roles, request: Request) -> None:
    responses = sheet.columns[roles.responses]
    if headings.is_share(responses.name) and not holds_fractions(responses):
        raise InputError(
            f"{responses.name!r} holds shares or percentages. Give counts of responses and trials."
        )
    for index in roles.open(sheet):
        column, name = sheet.columns[index], sheet.header[index]
        if index == roles.responses + 1 and not (column.has_heading or column.is_surplus):
            values = column.values[column.is_number]
            if len(values) > 1 and (values % 1 == 0).all():
                raise request.question(
                    f"The column after {responses.name!r} holds counts, but has no heading of its "
                    "own. Give each replicate its own row, or name the column.",
                    {"to leave it out": {"ignore": name}},
                )
        has_trials = roles.trials is not None or request.trials is not None
        has_counts = (has_trials or roles.misses is not None) and request.trials is not False
        if has_counts and _counts_others(column):
            raise request.question(
                f"It is open whether {name!r} counts as tested, or as responding. If the counts "
                "should change, mend them in the file"
                + ", with a column of totals" * (not has_trials)
                + ".",
                {"if they are right as they stand": {"ignore": name}},
            )
        if roles.trials is not None and request.trials is None and _counts_valid(column):
            _only(sheet, [index, roles.trials], "trials", request)
        if has_trials or roles.misses is not None:
            continue
        if is_frequency(column) and headings.has(name, headings.FREQUENCIES):
            is_single = patterns.is_single(responses)
            is_counted = responses.holds_numbers and request.responded is None
            tally = {"trials": name} | ({"responded": "1"} if is_counted else {})
            raise request.question(
                f"The column {name!r} may count specimens.",
                {
                    TALLY: is_single and tally,
                    "if it is the number tested": is_counted and {"trials": name},
                    "if each row is one specimen": is_single and {"trials": False},
                },
            )


def _counts_others(column: Column) -> bool:
    """Specimens that were neither clearly responses nor misses, in a table of counts."""
    if not headings.has(column.name, headings.OTHER_FATES) or not column.holds_numbers:
        return False
    # A 1 under "Excluded" marks the row.
    least = 1 if headings.has(column.name, headings.INVALID) else 0
    return bool((column.values > least).any())


def _counts_valid(column: Column) -> bool:
    """As "Valid replicates" does, beside "Tested"."""
    return "valid" in headings.words(column.name) and patterns.is_above_one(column)


def is_frequency(column: Column) -> bool:
    """Whether it could say how many specimens had its row's result, as in a tally."""
    parts = headings.words(column.name)
    is_named = len(parts) == 1 and parts[0] in {*headings.FREQUENCIES, "n"}
    return is_named and column.holds_numbers and not patterns.is_running(column)
